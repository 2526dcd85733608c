"""Diagnoses of chunks, and of searches that run outside the engine."""

import shlex

import pytest
from support.commands import dataset, job, ranking, ranktrial, read_lines, refusal, write, write_lines
from support.diagnoses import DOCS, LABELS, QUERIES, causes_of, diagnosed

FINDS_ALL_WORDS = """
import json

def search(question, depth):
    docs = [json.loads(line) for line in open("corpus.jsonl")]
    found = [doc for doc in docs if doc["in_stock"] and set(question.split()) <= set(doc["title"].lower().split())]
    return [doc["id"] for doc in sorted(found, key=lambda doc: len(doc["title"]))]
"""
FUNCTION = ["search=python", "search.function=mine.py:search"]


def test_a_function_gets_the_causes_that_the_corpus_shows_and_is_told_the_others():
    write("mine.py", FINDS_ALL_WORDS)
    job(*dataset(DOCS, QUERIES, LABELS), *FUNCTION)
    summary, rows = diagnosed()
    unseen = {"filtered": "unexplained", "unsearched_field": "unexplained", "perfect": None}
    assert causes_of(rows) == {qid: qid for qid in QUERIES} | unseen
    assert summary["unseen"].keys() == {"filtered", "unsearched_field", "too_strict"}
    assert (rows["spelling"]["suggestion"], rows["spelling"]["guess"]) == ("splitter", True)
    assert all(cause["won_back"] is None for cause in summary["causes"].values())
    assert "Not seen: filtered" in " ".join(ranktrial("diagnose", "job").out.split())


def test_a_corpus_that_has_changed_since_the_job_is_refused():
    write("mine.py", FINDS_ALL_WORDS)
    job(*dataset(DOCS, QUERIES, LABELS), *FUNCTION)
    dataset({doc: fields for doc, fields in DOCS.items() if doc != "ladder"}, QUERIES, LABELS)
    assert "corpus.jsonl has changed" in refusal("diagnose", "job")


def test_with_no_corpus_only_the_hits_speak():
    write("mine.py", FINDS_ALL_WORDS)
    words = [word for word in dataset(DOCS, QUERIES, LABELS) if "corpus" not in word]
    job(*words, *FUNCTION)
    summary, _ = diagnosed()
    assert summary["causes"].keys() == {"unexplained", "outranked", "unjudged"}
    assert {"not_indexed", "spelling"} < summary["unseen"].keys()


def test_what_is_no_job_is_refused():
    assert "not a finished job's folder" in refusal("diagnose", "nowhere")


def chunk(text):
    return text.ljust(99) + "\n"


@pytest.fixture
def manual(engine):
    """Files whose chunks of 100 characters are their lines."""
    lines = {
        "pump": ["Check the seals weekly. " * 3 + "Prime the impeller by", "opening the brass vent until water runs."],
        "router": ["Router reset: on reset of the router", "Other matters", "Hold the pin for ten seconds to reset."],
        "kettle": ["Descale a kettle with vinegar, which takes about an hour and some patience as well."],
        "leave": ["Staff get thirty days of annual leave."],
        **{f"kettles{n}": [f"Descale kettle {n}"] for n in range(3)},
        **{f"resets{n}": [f"Reset number {n}"] for n in range(9)},
    }
    for name, texts in lines.items():
        write(f"files/{name}.md", "".join(map(chunk, texts)))
    questions = {
        "split_across_chunks": ("prime impeller", "Prime the impeller by opening the brass vent"),
        "wrong_chunk": ("router reset", "Hold the pin for ten seconds"),
        "below_cutoff": ("descale kettle", "with vinegar"),
        "other_words": ("how much vacation", "thirty days"),
        "found": ("annual leave", "thirty days"),
    }
    write_lines("quotes.jsonl", [{"id": qid, "question": q, "quote": quote} for qid, (q, quote) in questions.items()])
    data = ["dataset=spans", "dataset.root=files", "dataset.questions=quotes.jsonl"]
    return [*data, "chunking=fixed", "chunking.size=100", "chunking.overlap=0"]


RAG_CAUSES = {qid: qid for qid in ("split_across_chunks", "wrong_chunk", "below_cutoff", "other_words")} | {
    "found": None
}


@pytest.mark.slow
@pytest.mark.parametrize("measure", ["recall@3", "char_recall@300chars", "mrr@3"])
def test_the_causes_of_missed_quotes(manual, measure):
    score = job(*manual, f"metrics.measures=[{measure}]")["metrics"][measure]
    summary, rows = diagnosed()
    assert causes_of(rows) == RAG_CAUSES
    assert summary["lost"] == pytest.approx(1 - score)
    assert "below_cutoff" in summary["causes"]["below_cutoff"]["helps"]


@pytest.mark.slow
def test_the_sweep_that_it_gives_for_split_quotes_runs_and_helps(manual):
    job(*manual, "metrics.measures=[recall@3]")
    command = shlex.split(diagnosed()[0]["causes"]["split_across_chunks"]["paste"])
    ranktrial(*command[1:], "output_dir=sweep")
    assert diagnosed(folder="sweep/2")[1]["split_across_chunks"]["lost"] == 0


@pytest.mark.slow
def test_a_retriever_outside_the_engine_gets_the_causes_of_chunks_too(manual):
    job(*manual, "metrics.measures=[recall@3]", folder="engine")
    by_text = {row["text"]: ranking("engine").get(row["id"], []) for row in read_lines("engine/queries.jsonl")}
    write("mine.py", f"def search(question, depth):\n    return {by_text!r}[question]\n")
    job(*manual[:3], *FUNCTION, "metrics.measures=[recall@3]")
    assert causes_of(diagnosed()[1]) == RAG_CAUSES
