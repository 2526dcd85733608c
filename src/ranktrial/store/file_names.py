"""The names of everything that ranktrial writes into an output folder."""

LOCK_FILE = ".ranktrial.lock"
PREVIOUS_FOLDER = ".previous"

RUN_FILE = "run.tsv"
CONFIG_FILE = "config.yaml"
QUERIES_FILE = "queries.jsonl"
QRELS_FILE = "qrels.txt"
QUESTIONS_FILE = "questions.json"
SPAN_RESULTS_FILE = "search_results.json"
DETAILS_FILE = "details.json"
DOCUMENTS_FILE = "hit_documents.jsonl"
RECORD_FILE = "job_record.json"
BASELINE_FOLDER = "vs_baseline"

SWEEP_FILE = "sweep.json"
OUTCOME_FILE = "outcome.json"
WINNER = "winner"
WINNER_FILE = f"experiment/{WINNER}.yaml"
UNTUNED_FOLDER = "untuned"
IMPROVEMENT_FILE = "improvement.json"
PRESENT_FOLDER, IMPROVED_FOLDER, HELD_OUT_FOLDER = "0", "1", "held_out"
DATASETS_FOLDER = "datasets"
HYDRA_FILE = "multirun.yaml"
TUNER_FILE = "optimization_results.yaml"

MARKDOWN_FILE = "report.md"
PAGE_FILE = "report.html"
CHARTS_FOLDER = "charts"
CHART_KINDS = ("svg", "pdf", "png")
_CHARTS = (
    r"intervals|gains|latency|heat-map|(parameter|agreement)-\d+|history|truth-(latency|size|labels)|context-(k|tokens)"
)
CHART_FILE = rf"({_CHARTS})\.({'|'.join(CHART_KINDS)})"
FAULTS_FILE = "faults.txt"
FAULTS_HEADING = "The faults that ranktrial found:"
JUNIT_FILE = "junit.xml"
METRICS_FILE = "metrics.json"
COMPARISON_FILE = "comparison.json"
PER_QUERY_FILE = "per_query.jsonl"
MATRIX_FILE = "matrix.json"
MATRIX_CSV_FILE = "matrix.csv"
PAIRWISE_FILE = "pairwise_deltas.jsonl"
HISTORY_FILE = "history.json"
AGREEMENT_FILE = "agreement.json"
DIAGNOSIS_FILE = "diagnosis.json"
SYNONYMS_FILE = "synonyms.txt"
CHANGES_FILE, INDEX_FILE, TEMPLATE_FILE, PIPELINE_FILE = "changes.md", "index.json", "template.json", "pipeline.json"
CHANGES_MARK = "<!-- Written by ranktrial ship. -->"
OVERVIEW_FILE = "across_datasets.json"
OVERVIEW_CSV_FILE = "across_datasets.csv"


def job_files(spans: bool) -> list[str]:
    """Return the names of the files that a job writes beside its report."""
    labels = [QUESTIONS_FILE, SPAN_RESULTS_FILE] if spans else [QRELS_FILE]
    return [RUN_FILE, CONFIG_FILE, QUERIES_FILE, *labels, DOCUMENTS_FILE, RECORD_FILE, DETAILS_FILE]


def job_outputs(spans: bool, gated: bool, compared: bool) -> list[str]:
    """Return the names of all the files that a job writes, including its report."""
    report = [MARKDOWN_FILE, PAGE_FILE, PER_QUERY_FILE]
    if gated:
        report.append(JUNIT_FILE)
    comparison = [f"{BASELINE_FOLDER}/{name}" for name in (*report, COMPARISON_FILE)] if compared else []
    return [*job_files(spans), *report, METRICS_FILE, *comparison]


SWEEP_OUTPUTS = (
    SWEEP_FILE, HYDRA_FILE, TUNER_FILE, WINNER_FILE, MARKDOWN_FILE, PAGE_FILE, JUNIT_FILE, MATRIX_FILE,
    MATRIX_CSV_FILE, PAIRWISE_FILE, OVERVIEW_FILE, OVERVIEW_CSV_FILE, IMPROVEMENT_FILE,
)  # fmt: skip
"""The names of all the files that a sweep may write beside its jobs."""
