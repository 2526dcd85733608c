"""--format, the table of systems by datasets, and the charts as files."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.commands import dataset, ranktrial, read_json, refusal, write

import ranktrial as api

QUERIES = [f"q{n}" for n in range(12)]
PAIR = ["compare", "--baseline-run", "a/base", "--candidate-run", "a/good", "--qrels", "qrels", "--output-dir", "out"]


@pytest.fixture(autouse=True)
def runs():
    write("qrels", "".join(f"{qid} 0 hit 1\n" for qid in QUERIES))
    for name, rank in {"a/base": 3, "a/good": 1, "a/bad": 6, "b/base": 1, "b/good": 1}.items():
        lists = {qid: [*map(str, range(rank - 1 + n % 2)), "hit"] for n, qid in enumerate(QUERIES)}
        write(name, json.dumps(lists))


def test_json_is_the_reports_and_all_that_is_printed():
    done = ranktrial(*PAIR, "--format", "json", "--per-query", "--require", "mrr@10>=0.9", status=1)
    printed = json.loads(done.out)
    assert len(printed.pop("per_query")) == 24
    assert printed == read_json("out/comparison.json")
    assert "FAIL mrr@10" in done.err
    assert "candidate is better" in done.err


def test_tsv():
    out = ranktrial(*PAIR, "--format", "tsv", "--per-query", "--measures", "mrr", "--candidate-name", "=a\tb").out
    rows = list(csv.DictReader(out.splitlines(), delimiter="\t"))
    assert len(rows) == 26
    assert [rows[-1][key] for key in ("run_name", "qid", "mrr")] == [" =a b", "all", "0.75"]
    assert float(rows[-1]["delta_mrr"]) == pytest.approx(0.75 - 7 / 24)


def test_the_terminal_adds_each_query():
    assert "q11" in ranktrial("evaluate", "--run", "a/good", "--qrels", "qrels", "--per-query").out


def test_systems_by_datasets_from_run_files():
    words = [
        "table",
        "--dataset",
        "A",
        "qrels",
        "a/base",
        "a/good",
        "a/bad",
        "--dataset",
        "B",
        "qrels",
        "b/good",
        "b/base",
    ]
    lines = ranktrial(*words, "--measures", "mrr", "--format", "markdown").out.splitlines()
    assert lines[0] == "| run | A mrr | B mrr | mean |"
    assert lines[2:5] == [
        "| base | 0.2917 | 0.7500 | 0.5208 |",
        "| good | **0.7500**↑ | 0.7500 | **0.7500** |",
        "| bad | 0.1548↓ | n/a | n/a |",
    ]
    assert "better than base" in lines[-1]
    given = {"A": ("qrels", ["a/base", "a/good", "a/bad"]), "B": ("qrels", ["b/good", "b/base"])}
    latex = api.table(measures="mrr", dataset=given).to_latex()
    assert latex == ranktrial(*words, "--measures", "mrr", "--format", "latex").out
    assert r"good & \textbf{0.7500}\rlap{$^\uparrow$} & 0.7500 & \textbf{0.7500} \\" in latex
    assert "B: The baseline 'bad'" in refusal(*words, "--baseline-name", "bad")


def test_a_name_stays_text_in_latex():
    out = ranktrial(*PAIR, "--format", "latex", "--candidate-name", r"[k_1] 5% & \input{x}").out
    assert r"{[}k\_1{]} 5\% \& \textbackslash{}input\{x\} &" in out


def test_charts_are_files_that_go_with_their_report():
    ranktrial(*PAIR, "--charts", "svg", "pdf", "png")
    assert ElementTree.parse("out/charts/gains.svg").getroot().tag == "{http://www.w3.org/2000/svg}svg"
    assert Path("out/charts/gains.pdf").read_bytes().startswith(b"%PDF")
    assert Path("out/charts/intervals.png").read_bytes().startswith(b"\x89PNG")
    write("out/charts/mine.svg", "")
    ranktrial("evaluate", "--run", "a/good", "--qrels", "qrels", "--output-dir", "out")
    assert [path.name for path in Path("out/charts").iterdir()] == ["mine.svg"]


def test_jobs_go_by_their_names():
    words = dataset({"a": "tents", "b": "stove"}, {"q": "tent", "r": "stove"}, {"q": {"a": 1}, "r": {"b": 1}})
    named = ["index=standard,english", "name=BM25-${index.params.analyzer}"]
    ranktrial("-m", *words, *named, "baseline=index=english", "output_dir=sweep")
    report = read_json("sweep/matrix.json")
    assert (report["run_order"], report["baseline"]) == (["BM25-standard", "BM25-english"], "BM25-english")
    assert "| BM25-standard | 0.5000 |" in ranktrial("table", "sweep", "--format", "markdown").out
    assert "BM25-english & " in ranktrial("matrix", "sweep", "--format", "latex").out
    ranktrial("matrix", "--run", "mine=sweep/0", "sweep/1", "--baseline-name", "1", "--output-dir", "out")
    assert list(read_json("out/matrix.json")["deltas_vs_baseline"]) == ["mine"]
    assert read_json("out/matrix.json")["baseline"] == "BM25-english"
    assert (
        "The candidate is BM25-english"
        in ranktrial("compare", "--baseline-run", "sweep/0", "--candidate-run", "sweep/1").out
    )
    assert len(ranktrial("history", "sweep/0", "sweep/1", "--format", "tsv").out.splitlines()) == 3
