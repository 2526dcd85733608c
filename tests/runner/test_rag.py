"""Folders of files, judged by spans."""

import json
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import job, ranktrial, read_json, write

from ranktrial.datasets.chunker import Chunker

PIECES = st.sampled_from(
    ["# Título\r\n", "def f():\n    return '😀'\n", "word ", "\r\n\r\n", "日本語", "```\n", "e\u0301"]
)


@given(
    st.lists(PIECES).map("".join),
    st.sampled_from(["fixed", "structure"]),
    st.sampled_from(["a.md", "a.py", "a.txt", "a.ts"]),
)
def test_chunks_are_short_enough_and_lose_no_text(text, method, name):
    spans = Chunker(method, 20, 5).spans(text, name)
    covered = {place for start, end in spans for place in range(start, end)}
    assert all(0 < end - start <= 20 for start, end in spans)
    assert all(char.isspace() or place in covered for place, char in enumerate(text))


def assert_evaluate_spans_agrees(summary, questions):
    ranktrial("evaluate-spans", "job/search_results.json", questions, "--threshold", 0, "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"] == summary["metrics"]


@pytest.mark.parametrize("chunking", ["fixed", "structure"])
def test_offsets_hold_with_crlf_and_non_ascii_text(chunking):
    text = (
        "# Überblick 😀\r\n\r\n" + "naïve filler\r\n" * 40 + "\r\n## Zebra\r\n\r\nThe zebra flag turns on stripes.\r\n"
    )
    write("files/docs/ü.md", text)
    write("files/logo.png", b"\x89PNG\x00\xff")
    write("files/old.txt", "café".encode("cp1252"))
    write("files/build/copy.md", text)
    spans = [("docs/ü.md", text.index("The zebra"), len(text) - 2), ("docs/ü.md", 100, 101), ("gone.md", 0, 9)]
    sources = [{"file_path": p, "first_character_index": a, "last_character_index": b} for p, a, b in spans]
    write(
        "questions.json",
        json.dumps({"rag_questions": [{"question_id": 1, "question": "zebra flag", "sources": sources}]}),
    )
    data = ["dataset=spans", "dataset.root=files", "dataset.questions=questions.json", "dataset.exclude=[build]"]
    summary = job(*data, f"chunking={chunking}", "chunking.size=200")
    [first] = read_json("job/search_results.json")["search_results"][0]["retrieved_sources"]
    assert "zebra flag" in text[first["first_character_index"] : first["last_character_index"]]
    assert summary["metrics"]["recall@1"] == pytest.approx(1 / 3)
    for clue in ("(binary): 'logo.png'", "(not UTF-8): 'old.txt'", "not indexed ('gone.md')", "'docs/ü.md:100-101'"):
        assert clue in "".join(summary["warnings"])
    assert_evaluate_spans_agrees(summary, "questions.json")


def test_smaller_chunks_are_more_precise_on_the_bundled_example():
    ranktrial("-m", "dataset=spans", "chunking.size=500,1000,2000", "output_dir=sweep")
    precisions = [run["metrics"]["char_precision@5"] for run in read_json("sweep/matrix.json")["runs"].values()]
    assert precisions[0] > precisions[1] > precisions[2]
    assert Path("sweep/report.html").exists()


@pytest.mark.parametrize(("kind", "recall"), [("docs", 0.88), ("code", 0.80)])
@pytest.mark.slow
def test_the_recipes_on_a_real_repository(shared, kind, recall):
    with tarfile.open(shared / "spans/corpus.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall("files")
    questions = shared / f"spans/dataset_{kind}_public.json"
    summary = job(f"experiment=rag_{kind}", "dataset.root=files", f"dataset.questions={questions}")
    assert summary["metrics"]["recall@5"] >= recall
    assert_evaluate_spans_agrees(summary, questions)


def test_the_questions_secrets_and_earlier_reports_are_not_indexed():
    write("a.md", "zebra")
    write(".env", "zebra=s3cret")
    source = {"file_path": "a.md", "first_character_index": 0, "last_character_index": 5}
    write(
        "questions.json", json.dumps({"rag_questions": [{"question_id": 1, "question": "zebra", "sources": [source]}]})
    )
    for folder in ("first", "second"):
        assert (
            job("dataset=spans", "dataset.root=.", "dataset.questions=questions.json", folder=folder)["index"][
                "documents"
            ]
            == 1
        )
