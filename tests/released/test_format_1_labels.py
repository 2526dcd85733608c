"""The grades, ratings and exports that format 1 stored still open whole."""

from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, read_lines, write
from support.rated_world import chat_endpoint
from support.released import INCIDENTAL, assert_holds, copy_released

PAIR = ["--baseline-run", "unjudged-job", "--candidate-run", "judged-job", "--model-qrels", "labels.jsonl"]


@pytest.fixture(autouse=True)
def released_project(in_an_empty_folder):
    copy_released("format_1_labels")


@pytest.fixture
def stored_grades(monkeypatch, tmp_path):
    monkeypatch.setenv("RANKTRIAL_HOME", str(tmp_path / "home"))
    write("home/judgments.sqlite", Path("judgments.sqlite").read_bytes())


def judge(chat, *more):
    ranktrial("judge", "--run", "unjudged-job", "--url", chat.url, "--model", "m", "--output", "again.jsonl", *more)


def test_a_judged_job_gives_its_figures():
    released = read_json("judged-job/metrics.json")
    ranktrial("evaluate", "--run", "judged-job", "--run-name", released["run_name"], "--output-dir", "out")
    assert_holds(read_json("out/metrics.json"), released)
    assert read_lines("out/per_query.jsonl") == read_lines("judged-job/per_query.jsonl")


@pytest.mark.parametrize(("name", "words"), [("provisional", []), ("audited", ["--audit", "audit.csv"])])
def test_a_label_file_and_a_rated_sheet_give_their_verdicts(name, words):
    """That release took a judge's grade of 1 as relevant, and had no exact test for six queries."""
    ranktrial("compare", *PAIR, *words, "--min-relevance", 1, "--output-dir", "out")
    changed = {"min_relevance", "next_commands", "p_value", "p_adjusted", "evidence"}
    assert_holds(read_json("out/comparison.json"), read_json(f"{name}.json"), but=INCIDENTAL | changed)


def test_stored_grades_are_not_paid_for_again(stored_grades):
    # Under another home the job's index is gone, so the corpus gives the documents.
    with chat_endpoint() as chat:
        judge(chat, "--corpus", "corpus.jsonl")
    assert chat.bodies == []
    assert read_lines("again.jsonl") == read_lines("labels.jsonl")


def test_they_go_to_the_first_endpoint_that_asks_and_a_dry_run_does_not_ask(stored_grades):
    with chat_endpoint() as tried, chat_endpoint() as first, chat_endpoint() as second:
        judge(tried, "--corpus", "corpus.jsonl", "--dry-run")
        for chat in (first, second, first):
            judge(chat, "--corpus", "corpus.jsonl")
    assert (len(first.bodies), len(second.bodies)) == (0, len(read_lines("labels.jsonl")))
    assert read_lines("again.jsonl") == read_lines("labels.jsonl")


def test_the_same_job_differs_in_no_setting_from_the_released_one():
    job("dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "index=standard")
    ranktrial("compare", "--baseline-run", "unjudged-job", "--candidate-run", "job", "--output-dir", "out")
    assert read_json("out/comparison.json")["config_differences"] == {}


def test_an_export_is_indexed_and_can_be_renewed():
    copy = ["dataset=files", "dataset.corpus=export/corpus.jsonl", "index.definition=export/index.json"]
    summary = job(*copy, "dataset.queries=queries.jsonl", "dataset.qrels=judged-job/qrels.txt")
    assert summary["metrics"] == read_json("judged-job/metrics.json")["metrics"]
    exported = read_lines("export/corpus.jsonl")
    ranktrial("export", f"index.name={summary['index']['name']}", "output_dir=export")
    assert read_lines("export/corpus.jsonl") == exported
