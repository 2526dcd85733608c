"""Folders of files, judged by spans."""

import json
import random
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import job, ranking, ranktrial, read_json, write

from ranktrial.datasets import chunks
from ranktrial.datasets.chunks import Chunker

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
    at_cutoffs = {name: value for name, value in summary["metrics"].items() if not name.endswith("chars")}
    assert at_cutoffs.items() <= read_json("out/metrics.json")["metrics"].items()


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
    for clue in ("(not UTF-8): 'old.txt'", "not indexed ('gone.md')"):
        assert clue in "".join(summary["warnings"])
    for clue in ("'logo.png'", "'docs/ü.md:100-101'"):
        assert clue in "".join(summary["notes"])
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


def folder_job(*more):
    write("quepid.csv", "query,docid,rating\nzebra,a.md,1\n")
    summary = job("dataset=files", "dataset.corpus=files", "dataset.qrels=quepid.csv", *more, folder="files/job")
    return set(ranking("files/job")["zebra"]), "".join(summary["notes"])


def test_linked_folders_are_read_once():
    write("files/a.md", "zebra")
    write("elsewhere/b.md", "zebra")
    Path("files/linked").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../files")
    found, notes = folder_job()
    assert found == {"a.md", "linked/b.md"}
    assert "'linked/back'" in notes


def test_a_link_to_a_folder_that_is_not_included_by_its_own_name():
    write("files/v2/a.md", "zebra")
    Path("files/latest").symlink_to("v2")
    assert folder_job("dataset.include=['latest/*']")[0] == {"latest/a.md"}


def test_only_ranktrials_own_reports_are_skipped_and_they_are_named():
    write("files/a.md", "zebra")
    write("files/study/report.md", "zebra")
    write("files/study/metrics.json", '{"zebra": 1}')
    folder_job()
    ranktrial("evaluate", "--run", "files/job", "--output-dir", "files/earlier")
    write("files/earlier/notes.md", "zebra")
    found, notes = folder_job()
    assert found == {"a.md", "study/report.md", "study/metrics.json", "earlier/notes.md"}
    assert "own output): 'earlier/metrics.json'" in notes


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_a_long_line_reaches_the_splitter_in_parts_and_is_cut_as_if_whole(monkeypatch, name):
    """The splitter's time grows with the square of what it is given."""
    words = random.Random(0).choices(["tent", "a", "waterproof", "déjà", "stove."], k=30_000)
    text, lengths = " ".join(words), []
    splitter = chunks._splitter(Path(name).suffix, 500, 50)

    def chunk_indices(part):
        lengths.append(len(part))
        return splitter.chunk_indices(part)

    monkeypatch.setattr(chunks, "_splitter", lambda *_: SimpleNamespace(chunk_indices=chunk_indices))
    spans = Chunker("structure", 500, 50).spans(text, name)
    assert spans == [(start, start + len(chunk)) for start, chunk in splitter.chunk_indices(text)]
    assert max(lengths) < len(text) / 10


@pytest.mark.parametrize(("terms", "read_as"), [(900, ".js"), (1100, "")])
def test_code_that_nests_too_deeply_is_split_as_text(monkeypatch, terms, read_as):
    kinds, splitter = [], chunks._splitter
    monkeypatch.setattr(chunks, "_splitter", lambda suffix, *sizes: kinds.append(suffix) or splitter(suffix, *sizes))
    Chunker("structure", 5000, 0).spans('var s = ""\n' + '+ "some more text"\n' * terms, "a.js")
    assert kinds == [read_as]
