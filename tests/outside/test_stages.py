"""rewrite.function, rerank.function and rerank.url."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.commands import dataset, job, ranking, ranktrial, read_json, read_lines, refusal, write
from support.endpoints import embedding_endpoint, vectors_for
from support.search_api import labelled_queries, search_api
from support.servers import serving

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]
DOCS = {"a": {"text": "red red", "price": 9}, "b": {"text": "red shoe x", "price": 5}, "c": {"text": "blue"}}


def test_a_rewrite_is_searched_for_and_the_original_is_kept(engine):
    seen = []
    data = [*dataset(DOCS, {"q": "crimson"}, {"q": {"b": 1}}), "metrics.measures=[mrr]", "output_dir=job"]

    def cheapest(question, documents):
        seen.append((question, list(documents), [(one.id, one["price"]) for one in documents]))
        return [-one["price"] for one in documents]

    result = api.run([*data, "rewrite.params.to=red"], rewrite=lambda question, to: to, rerank=cheapest)
    assert seen == [("crimson", ["red red", "red shoe x"], [("a", 9), ("b", 5)])]
    assert (result.metrics, read_lines("job/queries.jsonl")[0]["text"]) == ({"mrr": 1}, "crimson")
    assert result.to_dict()["latency"]["timed"].endswith("plus rewriting, plus reranking")
    assert "searched for 'red'" in ranktrial("explain", "job", "crimson").out


def test_a_dense_search_embeds_the_rewrite(engine):
    data = dataset({"a": "aaa", "b": "bbb"}, {"q": "a"}, {"q": {"b": 1}})
    with embedding_endpoint(lambda request, texts: vectors_for(texts)) as model:
        api.run([*data, *model, "search=dense", "output_dir=job"], rewrite=lambda question: "bb")
    assert ranking() == {"q": ["b", "a"]}


def test_stages_are_swept_and_the_winner_keeps_them():
    write("stages.py", "def find(q, k): return [q.upper(), q]\ndef lower(q): return q.lower()")
    data = dataset({"x": "x"}, {f"q{n}": f"W{n}" for n in range(8)}, {f"q{n}": {f"w{n}": 1} for n in range(8)})
    ranktrial("-m", *data, "search.function=stages.py:find", "rewrite.function=null,stages.py:lower", "output_dir=s")
    assert read_json("s/matrix.json")["selection"]["verdict"] == "better"
    assert job("--config-dir", "s", "experiment=winner")["metrics"]["mrr@10"] == 0.5
    assert job("--config-dir", "s", "experiment=winner", "rewrite=none")["metrics"]["mrr@10"] == 0


def test_a_reranker_reads_the_chunks_of_this_query_or_else_the_corpus():
    def search(question, depth):
        return [{"id": "a", "text": "x"}, {"id": "b", "text": "y"}, {"id": "b", "text": "long" * (question == "w0")}]

    def longest(question, documents):
        return map(len, documents)

    data = [*labelled_queries(2), "output_dir=job"]
    api.run(data, search=search, rerank=longest)
    assert ranking() == {"q0": ["b", "a"], "q1": ["a", "b"]}
    write("corpus.tsv", "a\tthe longest of all\n")
    api.run([*data, "dataset.corpus=corpus.tsv"], search=search, rerank=longest)
    assert ranking()["q0"] == ["a", "b"]
    assert "got an empty text" in str(api.run(data, search=lambda q, k: ["a"], rerank=longest).warnings)


@pytest.mark.parametrize(
    "rerank",
    [
        lambda question, documents: None,
        lambda question, documents: [1],
        lambda question, documents: [1, float("nan")],
        lambda question, documents: documents,
        lambda question, documents: {"1": 1, "2": 2},
        lambda question, documents: documents.reverse() or [1, 2],
    ],
)
def test_what_is_no_score_for_each_is_refused(rerank):
    with pytest.raises(api.EngineError, match=r"query 'q0'\. Return one number for each"):
        api.run(labelled_queries(1), search=lambda q, k: [{"id": n, "text": n} for n in "12"], rerank=rerank)


def test_a_rewrite_must_be_text():
    with pytest.raises(api.EngineError, match="gave None for query 'q0'"):
        api.run(labelled_queries(1), search=lambda q, k: [], rewrite=lambda question: None)


@contextmanager
def reranker(style, bodies, drop=0):
    """It likes short texts, answers best first as the real ones do, and takes five at most."""

    def answer(request, body):
        bodies.append(sent := json.loads(body) | {"path": request.path, "key": request.headers["authorization"]})
        if (texts := sent.get("texts" if style == "tei" else "documents")) is None:
            return 422, b'{"error": "missing field"}'
        if len(texts) > 5:
            return 413, b'{"error": "batch size 12 > maximum allowed batch size 5"}'
        order = sorted(range(len(texts)), key=lambda place: len(texts[place]))[drop:]
        rows = [{"index": n, "score" if style == "tei" else "relevance_score": -len(texts[n])} for n in order]
        return 200, json.dumps(rows if style == "tei" else {"results" if style == "cohere" else "data": rows}).encode()

    with serving(answer) as url:
        yield url


@pytest.mark.parametrize("model", [[], ["rerank.model=m"]])
@pytest.mark.parametrize("style", ["cohere", "voyage", "tei"])
def test_a_hosted_reranker(style, model, monkeypatch):
    monkeypatch.setenv("RERANK_KEY", "k-5512")
    bodies = []
    with search_api() as server, reranker(style, bodies) as url:
        overrides = [*labelled_queries(), server.search(), f"rerank.url={url}", "rerank.api_key_env=RERANK_KEY", *model]
        assert job(*overrides)["metrics"] == {"mrr@10": 1}
    assert (ranking()["q0"][-1], bodies[-1]["path"], bodies[-1]["key"]) == ("other-w0", "/rerank", "Bearer k-5512")
    assert bodies[-1].get("model") == ("m" if model and style != "tei" else None)
    assert "k-5512" not in Path("job/config.yaml").read_text()


def test_a_hosted_reranker_that_leaves_a_document_out_or_gets_no_text():
    write("finder.py", "def search(question, depth): return ['a']")
    with search_api() as server, reranker("cohere", [], drop=1) as url:
        assert "gave 2 scores for 3" in refusal(*labelled_queries(), server.search(), f"rerank.url={url}", status=3)
        assert "gave 2 scores" in refusal("check", *labelled_queries(), "search=api", f"rerank.url={url}", status=3)
        assert "dataset.corpus" in refusal(*labelled_queries(), "search.function=finder.py:search", f"rerank.url={url}")
        assert "leave one of them out" in refusal("rerank=minilm", "rerank.function=finder.py:search")
