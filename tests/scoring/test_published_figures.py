"""trec_eval's own expected outputs, and published runs."""

import pytest
from support.commands import ranktrial, read_json, read_lines

from ranktrial import InputError
from ranktrial.scoring.measures import parse_measure


@pytest.mark.parametrize(
    ("expected", "run", "qrels", "flags"),
    [
        ("out.test.aq", "results.test", "qrels.test", []),
        ("out.test.aqc", "results.trunc", "qrels.test", ["--queries", "all"]),
        ("out.test.aql", "results.test", "qrels.rel_level", ["--min-relevance", "2"]),
    ],
)
def test_trec_eval_outputs(shared, expected, run, qrels, flags):
    folder, wanted = shared / "trec_eval", {}
    for name, qid, value in map(str.split, (folder / expected).read_text().splitlines()):
        try:
            measure = str(parse_measure(name))
        except InputError:
            continue  # Not a measure that we share.
        wanted[measure, qid] = float(value)
    measures = sorted({measure for measure, _ in wanted})
    assert len(measures) >= 48
    ranktrial(
        "evaluate",
        "--run",
        folder / run,
        "--qrels",
        folder / qrels,
        "--output-dir",
        "out",
        *flags,
        "--measures",
        *measures,
    )
    rows = [*read_lines("out/per_query.jsonl"), {"qid": "all", **read_json("out/metrics.json")["metrics"]}]
    assert {(m, row["qid"]): row[m] for row in rows for m in measures if m in row} == pytest.approx(wanted, abs=5.1e-5)


def test_dl19_matrix(shared):
    runs = [word for path in sorted((shared / "dl19/runs").iterdir()) for word in ("--run", path)]
    ranktrial("matrix", *runs, "--qrels", shared / "dl19/qrels.txt", "--baseline-name", "bm25", "--output-dir", "out")
    matrix = read_json("out/matrix.json")
    assert {name: round(run["metrics"]["ndcg@10"], 4) for name, run in matrix["runs"].items()} == {
        "bm25": 0.5058, "bm25_rm3": 0.5216, "tasb": 0.7210, "splade_pp_ed": 0.7308,
        "bm25_rankgpt35": 0.6799, "repllama": 0.7384, "bm25_top1000": 0.5058,
    }  # fmt: skip
    for name, (interval, p_value) in {
        "bm25_rm3": ([-0.0189, 0.0504], 0.364),
        "tasb": ([0.1320, 0.2984], 5.2e-6),
        "splade_pp_ed": ([0.1420, 0.3079], 2.3e-6),
    }.items():
        test = matrix["significance"][name]["ndcg@10"]
        assert [round(test["ci_low"], 4), round(test["ci_high"], 4)] == interval
        assert test["p_value"] == pytest.approx(p_value, rel=0.03)
    assert matrix["diagnostics_vs_baseline"]["bm25_rm3"]["buckets"] == {
        "unchanged_hit": 30, "promoted": 4, "demoted": 6, "lost_hit": 2, "unchanged_miss": 1, "new_hit": 0,
    }  # fmt: skip
    assert matrix["selection"]["verdict"] == "better"


def test_dl19_at_relevance_two(shared):
    files = ["--run", shared / "dl19/runs/bm25_top1000.trec.gz", "--qrels", shared / "dl19/qrels.txt"]
    ranktrial("evaluate", *files, "--min-relevance", 2, "--measures", "AP", "R@1000", "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"] == pytest.approx({"map": 0.3013, "recall@1000": 0.7501}, abs=5e-5)


def test_ms_marco_is_the_default_qrels(shared):
    run = shared / "msmarco-bm25-top1.tsv"
    qrels = (shared / "ir_datasets/msmarco-passage/dev/small/qrels").read_text().splitlines()
    relevant = {tuple(line.split()[::2]) for line in qrels}
    firsts = [tuple(line.split()[:2]) for line in run.read_text().splitlines()]
    ranktrial("evaluate", "--run", run, "--output-dir", "out")
    summary = read_json("out/metrics.json")
    assert summary["metrics"]["mrr@10"] == pytest.approx(sum(pair in relevant for pair in firsts) / len(firsts))
    assert summary["coverage"]["n_positive_qrels_qids"] == 6980


def test_published_span_results(shared):
    files = [shared / "spans/results_docs.json", shared / "spans/dataset_docs_public.json"]
    outcome = ranktrial(
        "evaluate_student_search_results", *files, "--k", 10, "--max_context_length", 2000, "--output_dir", "out"
    )
    metrics = read_json("out/metrics.json")["metrics"]
    assert [metrics[f"recall@{k}"] for k in (1, 3, 5, 10)] == pytest.approx([0.59, 0.76, 0.82, 0.85])
    assert outcome.out.splitlines()[-1] == "True"
