"""A Mac's file names are decomposed, and what people type is composed."""

import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.commands import job, ranktrial, read_json, write, write_lines

import ranktrial as api
from ranktrial.core import records
from ranktrial.core.run import FEW
from ranktrial.core.warnings import collecting
from ranktrial.datasets.corpus import CorpusChoices, file_corpus
from ranktrial.datasets.folders import FolderFilter
from ranktrial.datasets.span_files import SpanFiles

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
TYPED = "café/ガイド 한글.md"
MAC = unicodedata.normalize("NFD", TYPED)
TEXT = "Descale the kettle once a month."
BOTH_WAYS = pytest.mark.parametrize(("one", "other"), [(MAC, TYPED), (TYPED, MAC)], ids=["mac", "typed"])


def offsets(path):
    return {"file_path": path, "first_character_index": 0, "last_character_index": len(TEXT)}


def questions(*sources):
    return {"rag_questions": [{"question_id": "q", "question": "kettle", "sources": list(sources)}]}


def ids(name, **chosen):
    with collecting():
        return [record.id for _, record in file_corpus([name], CorpusChoices(chosen=FolderFilter(**chosen))).read()]


@BOTH_WAYS
def test_globs_and_ignore_files_match_either_form(one, other):
    write(f"kb/{one}", TEXT)
    folder = other.partition("/")[0]
    assert ids("kb", include=[f"{folder}/*"]) == ids(f"kb/**/{Path(other).name}") == [one]
    assert ids("kb", exclude=[folder]) == []
    write("kb/.gitignore", f"{folder}/")
    assert ids("kb") == []
    assert ids("kb", include=[other]) == [one]


@BOTH_WAYS
@pytest.mark.parametrize("label", [offsets, lambda path: {"file_path": path}], ids=["offsets", "file"])
@pytest.mark.parametrize("hit", [offsets, str], ids=["offsets", "file"])
def test_labels_hits_and_files_match_in_either_form(one, other, label, hit):
    write(f"kb/{one}", TEXT)
    for labelled, retrieved in ((one, other), (other, one), (other, other)):
        results = {"search_results": [{"question_id": "q", "retrieved_sources": [hit(retrieved)]}]}
        assert api.evaluate_spans(results, questions(label(labelled)), corpus="kb").metrics["recall@5"] == 1


@BOTH_WAYS
def test_a_rating_names_its_chunk_in_either_form(one, other):
    rated = questions(offsets("elsewhere.md"))
    rated["rag_questions"][0]["rated_chunks"] = {f"{one}:0-9": 1, f"{one}:0-32": 0}
    run = {"q": {f"{other}:0-32": 2.0, f"{other}:0-9": 1.0}}
    assert api.evaluate(run, rated, measures=["mrr@10"]).metrics["mrr@10"] == 0.5


@BOTH_WAYS
@pytest.mark.parametrize("others", [1, pytest.param(FEW, marks=pytest.mark.slow)])
def test_files_that_are_documents_match_in_either_form(one, other, others):
    run = {"q": {one: 2.5} | {f"d{number}": 1.5 for number in range(others)}}
    assert api.evaluate(run, {"q": {other: 1}}, measures=["mrr"]).metrics["mrr"] == 1


@BOTH_WAYS
@pytest.mark.parametrize("id_of", [str, lambda path: Path(path).stem], ids=["path", "stem"])
def test_a_files_id_takes_the_form_that_the_labels_have(one, other, id_of):
    write(f"kb/{one}", TEXT)
    corpus = file_corpus(["kb"], CorpusChoices(known_ids=lambda: [id_of(other)]))
    assert [record.id for _, record in corpus.read()] == [id_of(other)]


def test_where_one_side_has_both_forms_they_are_two_documents():
    both, measures = {"q": {MAC: 2.5, TYPED: 1.5}}, ["mrr", "recall@10"]
    assert api.evaluate(both, {"q": {TYPED: 1}}, measures=measures).metrics == {"mrr": 0.5, "recall@10": 1}
    assert api.evaluate({"q": {MAC: 2.5}}, {"q": {MAC: 0, TYPED: 1}}, measures=measures).metrics["mrr"] == 0


def test_of_two_files_with_one_name_the_second_is_named():
    write(f"kb/{TYPED}", TEXT)
    if Path("kb", MAC).exists():
        pytest.skip("this file system takes both forms for one file")
    write(f"kb/{MAC}", "Another text")
    with collecting() as warnings:
        assert [record.fields["text"] for _, record in SpanFiles([Path("kb")], FolderFilter()).corpus().read()] == [
            TEXT
        ]
    assert "in another Unicode form" in warnings[0]


@pytest.mark.slow
def test_a_job_that_stored_decomposed_names_equals_a_new_one(monkeypatch):
    write(f"kb/{MAC}", TEXT)
    write(f"kb/{MAC}.txt", "This hit on the kettle is to be rated, and only once.")
    write_lines("q.jsonl", [{"question": "kettle", "quote": TEXT}])
    data = ["dataset=spans", "dataset.root=kb", "dataset.questions=q.jsonl"]
    with monkeypatch.context() as earlier:
        earlier.setattr(records, "unicodedata", SimpleNamespace(normalize=lambda form, text: text))
        job(*data, folder="old")
    assert MAC.partition("/")[0] in Path("old/run.tsv").read_text()
    assert job(*data, "gates.baseline=old", folder="new")["metrics"]["mrr@10"] == 1
    compared = ranktrial("compare", "--baseline-run", "old", "--candidate-run", "new", "--output-dir", "out")
    assert set(read_json("out/comparison.json")["deltas"].values()) == {0}
    assert "labels" not in compared.err
    assert api.evaluate("old").metrics == read_json("old/metrics.json")["metrics"]
    assert ranktrial("pool", "--run", "old", "new").out == ranktrial("pool", "--run", "new").out
