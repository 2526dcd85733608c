"""Write a job's folder."""

import shutil
from dataclasses import replace
from pathlib import Path

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.analysis.scored_runs import input_of
from ranktrial.config.checked_config import as_yaml, saved_form
from ranktrial.config.schema import Config
from ranktrial.core.run import Run
from ranktrial.errors import InputError
from ranktrial.formats.labels.span_questions import questions_json
from ranktrial.formats.labels.trec_qrels import qrels_lines
from ranktrial.formats.queries import query_lines
from ranktrial.formats.runs.span_results import results_json
from ranktrial.formats.runs.trec_run import trec_lines
from ranktrial.formats.text.text_file import TextFile
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.reports.report_files import write_report
from ranktrial.runtime.atomic_files import write_json, write_json_lines, write_text
from ranktrial.scoring.spans import spans_of
from ranktrial.store import job_folder as jobs

COMPARISON_FOLDER = "vs_baseline"
_DATA_FILES = (
    jobs.RUN_FILE,
    jobs.CONFIG_FILE,
    jobs.QUERIES_FILE,
    jobs.QRELS_FILE,
    jobs.QUESTIONS_FILE,
    jobs.SPAN_RESULTS_FILE,
)


def check_inputs_are_safe(config: Config, folder: Path) -> None:
    """A job writes names as common as qrels.txt, so it overwrites only an earlier job's."""
    data = config.dataset
    inputs = {
        Path(path).resolve() for path in (data.queries, data.questions, config.gates.baseline, *data.qrels) if path
    }
    for path in (folder, *(folder / name for name in _DATA_FILES)):
        if path.resolve() in inputs:
            raise InputError(f"output_dir: the job would overwrite {path}, which it reads. Choose another folder.")
    if not (folder / jobs.DETAILS_FILE).exists() and (taken := [n for n in _DATA_FILES if (folder / n).exists()]):
        raise InputError(f"output_dir: {folder} holds a {taken[0]} that no job wrote. Choose another folder.")


def write_job(folder: Path, config: Config, run: Run, findings: Findings, comparison: Findings | None) -> Findings:
    """metrics.json marks a finished job, so an earlier one's goes first and ours comes last."""
    [(name, scored)] = findings.runs.items()
    for stale in (jobs.METRICS_FILE, jobs.QRELS_FILE, jobs.QUESTIONS_FILE, jobs.SPAN_RESULTS_FILE):
        (folder / stale).unlink(missing_ok=True)
    details = {"format_version": FORMAT_VERSION, "titles": findings.titles, "requests": scored.requests}
    write_json_lines(folder / jobs.DETAILS_FILE, [details])
    write_text(folder / jobs.CONFIG_FILE, as_yaml(saved_form(config)))
    write_text(folder / jobs.RUN_FILE, trec_lines(run, "ranktrial"))
    queries = list(findings.queries.values())
    write_text(folder / jobs.QUERIES_FILE, query_lines(queries))
    if findings.judgments.spans is None:
        write_text(folder / jobs.QRELS_FILE, qrels_lines(findings.judgments.qrels))
    else:
        k = max(SHOWN_HITS, *(measure.k or 0 for measure in config.measures()))
        retrieved = {qid: spans_of(doc for doc, _ in hits) for qid, hits in run.hits(k).items()}
        write_json(folder / jobs.SPAN_RESULTS_FILE, results_json(retrieved, queries, k))
        write_json(folder / jobs.QUESTIONS_FILE, questions_json(findings.judgments))
    if (folder / COMPARISON_FOLDER / "comparison.json").exists():
        shutil.rmtree(folder / COMPARISON_FOLDER)
    if comparison is not None:
        write_report(comparison, folder / COMPARISON_FOLDER)
    findings = replace(findings, runs={name: replace(scored, source=input_of(TextFile(folder / jobs.RUN_FILE)))})
    write_report(findings, folder)
    return findings
