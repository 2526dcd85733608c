"""Hits that come as text."""

import json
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
from ranktrial import compare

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
    assert "cannot locate" in summary["warnings"][0]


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


def test_a_text_that_ends_like_the_id_of_a_span():
    verse = write("files/verse.md", "The blessings stand in Matthew 5:3-12").read_text()
    write_quotes(a="The blessings stand in Matthew")
    assert job(*function_job(repr([verse])))["metrics"]["recall@1"] == 1


def test_a_chunk_that_ends_in_a_link_is_not_the_linked_file():
    link = write("files/see.md", "For more on this, read ../docs/client.md").read_text()
    write_quotes(a=RETRY)
    assert job(*function_job(repr([link])))["metrics"]["recall@5"] == 0


def test_a_hit_is_never_quietly_widened_to_its_file():
    write_quotes(a=RETRY)
    assert job(*function_job(repr([{"source": "docs/client.md", "chunk_text": TIMEOUT}])))["metrics"]["recall@5"] == 0
    by_other_offsets = function_job(repr([{"path": "docs/client.md", "start": 0, "end": 9}]))
    assert "'start', 'end' may mark a chunk" in refusal(*by_other_offsets, status=3)
    as_in_qdrant = function_job(repr([{"payload": {"source": "docs/client.md", "document": TIMEOUT}}]))
    assert "'document' may mark a chunk" in refusal(*as_in_qdrant, status=3)
    assert "stands for the whole file" in job(*function_job(repr([{"id": "docs/client.md"}])))["warnings"][0]


BEFORE = "The client speaks to one server at a time. It opens a connection on first use, and keeps it while it lives. "
AFTER = (
    " Each wait is twice the last, up to a minute. A reply that names its own delay is obeyed in place of that rule."
)


@pytest.mark.parametrize("changed", [RETRY.replace("three", "nine"), "", "..."])
def test_a_context_that_lost_the_quote_on_its_way_is_a_miss(changed):
    write("files/docs/client.md", BEFORE + RETRY + AFTER)
    summary = evaluated(write_results(a=[context := BEFORE + changed + AFTER]), write_quotes(a=RETRY))
    assert (summary["metrics"]["recall@5"], summary["missed"][0]["retrieved_text"]) == (0, context)
    assert "lacks its words" in summary["warnings"][0]


def test_a_title_before_a_chunk_does_not_widen_it():
    write("files/docs/client.md", BEFORE + RETRY + AFTER)
    chunk = (RETRY + AFTER).partition("three ")[2]
    titled = write_results(a=[f"Client handbook > Retries\n{chunk}"], b=[f"Requests and their retries\n{chunk}"])
    summary = evaluated(titled, write_quotes(a=RETRY, b=RETRY))
    assert summary["metrics"]["recall@5"] == 0
    assert summary["missed"][0]["nearest"]["first_character_index"] == (BEFORE + RETRY).index("times before")


def test_fusing_runs_of_two_chunkings_warns():
    small, large = (write(f"{end}.trec", f"a Q0 docs/client.md:0-{end} 1 1 run\n") for end in (200, 400))
    beside = write("beside.trec", "a Q0 docs/client.md:150-350 1 1 run\n")
    assert "different chunkings" in ranktrial("fuse", "--run", small, large, "--output", "both.trec").err
    assert "chunkings" not in ranktrial("fuse", "--run", small, beside, "--output", "same.trec").err


@pytest.mark.parametrize("above", ["", "sep=,\n", "Results of the first trial\n\n"])
def test_a_table_of_contexts_may_have_lines_above_its_header(above):
    table = write("results.csv", f"{above}question,retrieved_contexts\na?,{RETRY}\n")
    assert evaluated(table, write_quotes(a=RETRY))["metrics"]["recall@1"] == 1


def test_a_table_with_other_columns_is_told_what_it_has():
    table = write("results.csv", f"asked,found\na?,{RETRY}\n")
    assert "it has 'asked', 'found'" in refusal("evaluate-spans", table, write_quotes(a=RETRY), "--corpus", "files")


def test_a_winner_that_finds_only_corners_of_the_spans_loses_by_default():
    def source(number, start, end):
        return {"file_path": f"f{number}", "first_character_index": start, "last_character_index": end}

    questions = [{"question_id": f"q{n}", "question": "?", "sources": [source(n, 0, 1000)]} for n in range(30)]
    truth = write("truth.json", json.dumps({"rag_questions": questions}))
    whole = {f"q{n}": [f"f{n}:0-1000" if n < 20 else "other:0-1000"] for n in range(30)}
    corners = {f"q{n}": [f"f{n}:0-100"] for n in range(30)}
    assert compare(whole, corners, truth).verdict == "worse"
    assert compare(whole, corners, truth, "recall@2000chars").verdict == "better"
