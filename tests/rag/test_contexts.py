"""Hits that come as text."""

from types import SimpleNamespace

import pytest
from support.commands import job, ranking, ranktrial, refusal, write, write_lines
from support.handbook import (
    FILES,
    LICENCE,
    RETRY,
    TIMEOUT,
    around,
    evaluated,
    function_job,
    text_at,
    write_quotes,
    write_results,
)

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
CHUNK = text_at(around(RETRY, 60, 60))
OTHER = FILES["notes.txt"]


@pytest.mark.parametrize(
    "hit",
    [
        CHUNK,
        " ".join(CHUNK.split()),
        f"Client handbook > Retries\n{CHUNK}",
        f"A summary that a model wrote of the whole page, and far longer than the sentence it keeps. {RETRY}",
        {"text": CHUNK, "metadata": {"source": "/srv/kb/docs/client.md"}},
        {"page_content": CHUNK},
    ],
)
def test_a_context_that_holds_the_quote_is_a_hit(hit):
    summary = evaluated(write_results(a=["Words from no file at all, at 10:30-45", OTHER, hit]), write_quotes(a=RETRY))
    assert summary["metrics"]["mrr@10"] == pytest.approx(1 / 3)
    assert "cannot place" in summary["warnings"][0]


def test_a_text_that_stands_twice_is_taken_to_come_from_the_labelled_file():
    dataset = write_lines("q.jsonl", [{"id": "a", "question": "a?", "quote": LICENCE, "file": "old/terms.md"}])
    assert evaluated(write_results(a=[LICENCE]), dataset)["metrics"]["recall@1"] == 1


def test_contexts_that_are_all_foreign_are_refused():
    files = write_results(a=["This is from another collection altogether."]), write_quotes(a=RETRY)
    assert "no hit is a span" in refusal("evaluate-spans", *files, "--corpus", "files")
    assert "its sources are text" in refusal("evaluate", "--run", files[0], "--qrels", write("j.txt", "a 0 d 1\n"))


@pytest.mark.parametrize(
    "hits",
    [
        [OTHER, CHUNK],
        [(OTHER, 2.0), (CHUNK, 1.0)],
        [{"id": "7", "text": OTHER}, {"id": "8", "content": CHUNK}],
        [around("Client"), around(RETRY, 60, 60)],
        ["notes.txt", "docs/client.md"],
        [OTHER, OTHER + " ", CHUNK],
    ],
)
def test_a_python_search_may_return_text(hits):
    write_quotes(a=RETRY, b=LICENCE)
    summary = job(*function_job(repr(hits)))
    assert (summary["metrics"]["mrr@10"], summary["index"]) == (0.25, None)
    assert ranking()["a"][1].startswith("docs/client.md:")
    assert api.evaluate("job").metrics == summary["metrics"]


def test_chunks_of_one_file_stay_apart_and_can_be_reranked():
    documents = [SimpleNamespace(page_content=text, metadata={"source": "docs/client.md"}) for text in (TIMEOUT, CHUNK)]
    scored = api.evaluate(lambda question, depth: documents, write_quotes(a=RETRY), corpus="files")
    assert scored.metrics["mrr@10"] == 0.5
    data = ["dataset=spans", "dataset.root=files", "dataset.questions=quotes.jsonl", "output_dir=job"]
    reranked = api.run(data, search=lambda q, depth: documents, rerank=lambda q, texts: ["retried" in t for t in texts])
    assert reranked.metrics["mrr@10"] == 1


def test_check_shows_where_the_hits_stand():
    write_quotes(a=RETRY)
    assert "docs/client.md:" in ranktrial("check", *function_job(repr([CHUNK]))).out


def test_a_corpus_file_may_stand_for_the_folder():
    write_lines("corpus.jsonl", [{"_id": path, "title": "T", "text": text} for path, text in FILES.items()])
    write_lines("q.jsonl", [{"question": "How often are requests retried?", "quote": RETRY}])
    summary = job("dataset=spans", "dataset.root=corpus.jsonl", "dataset.questions=q.jsonl", "chunking.size=400")
    assert summary["metrics"]["recall@1"] == 1
