"""Vectors, hybrids and rerankers."""

import json
import sys
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.commands import dataset, job, ranking, ranktrial, read_json, refusal
from support.needs import need_module
from support.servers import serving
from support.vectors import vector_dataset

from ranktrial import fuse
from ranktrial.models.embedding import PROBE

NESTED = "+index.mappings.properties.passages.type=nested"


@pytest.mark.parametrize(
    ("passages", "extra"), [(False, []), (True, []), (True, [NESTED])], ids=["whole", "flat", "nested"]
)
def test_exact_search_finds_the_nearest_parents(passages, extra):
    data, nearest = vector_dataset(passages)
    summary = job(*data, *extra, "search=dense")
    assert ranking() == nearest
    assert "exact" in summary["search"]["dense"] in Path("job/report.md").read_text()


@pytest.mark.parametrize("verbatim", [False, True])
def test_k_bounds_the_list(verbatim):
    data, nearest = vector_dataset()
    job(*data, "search=dense", "search.params.k=3", f"search.verbatim={verbatim}")
    assert ranking() == {qid: ranked[:3] for qid, ranked in nearest.items()}


def test_hybrid_equals_fusing_its_searches_and_new_weights_search_nothing(engine):
    data, _ = vector_dataset(seed=1)
    name = job(*data, folder="bm25")["index"]["name"]
    job(*data, "search=dense", folder="dense")
    before = engine.totals(name)
    for method, weight in (("rrf", 1), ("minmax", 3)):
        job(*data, "search=hybrid", f"search.fusion.method={method}", f"search.fusion.weights.dense={weight}")
        expected = fuse(["bm25", "dense"], method, [1, weight], depth=10).to_dict()
        assert ranking() == {qid: list(hits) for qid, hits in expected.items()}
    assert engine.totals(name) == before


def test_wrong_vectors_are_refused_before_indexing(engine, monkeypatch):
    before = engine.request("GET", "/_alias")
    qrels, docs = {"q": {"a": 1}}, {"a": {"vector": [1, 0]}}
    assert "the documents 2" in refusal(*dataset(docs, {"q": {"text": "x", "vector": [1]}}, qrels), "search=dense")
    assert "none for 1 query" in refusal(*dataset(docs, {"q": "x"}, qrels), "search=dense")
    assert "document 'b'" in refusal(*dataset(docs | {"b": {"vector": [1]}}, {"q": "x"}, qrels))
    assert "3 dimensions" in refusal(*dataset(docs, {"q": "x"}, qrels), "+index.mappings.properties.vector.dims=3")
    assert "embedding=minilm" in refusal("search=dense")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "extra 'neural'" in refusal("embedding=minilm")
    assert engine.request("GET", "/_alias") == before


@contextmanager
def endpoint(monkeypatch, fail_after=None):
    """Embeds by hashing words, and answers out of order."""
    monkeypatch.setenv("TEST_EMBEDDING_KEY", "s3cret")
    embedded, calls = [], []

    def answer(request, body):
        calls.append(request.path)
        if request.headers["authorization"] != "Bearer s3cret":
            return 401, b"{}"
        if len(calls) == 2 or (fail_after and len(calls) == fail_after):
            return (429, b"{}") if len(calls) == 2 else (400, b"no more for key s3cret")
        texts = json.loads(body)["input"]
        embedded.extend([] if any(PROBE in text for text in texts) else texts)
        buckets = [[zlib.crc32(word.encode()) % 256 for word in text.lower().split()] for text in texts]
        rows = [{"index": n, "embedding": [float(i in hit) for i in range(256)]} for n, hit in enumerate(buckets)]
        return 200, json.dumps({"data": rows[::-1]}).encode()

    with serving(answer) as url:
        yield (
            [
                "embedding=openai",
                f"embedding.url={url}/v1",
                "embedding.model=m",
                "embedding.api_key_env=TEST_EMBEDDING_KEY",
            ],
            embedded,
        )


def test_an_endpoint_resumes_and_embeds_nothing_twice(monkeypatch):
    with endpoint(monkeypatch, fail_after=6) as (embedding, embedded):
        dense = [*embedding, "search=dense", "embedding.query_prefix='find '"]
        assert "s3cret" not in refusal(*dense, status=3)
        assert job(*dense)["metrics"]["ndcg@10"] > 0.1
        job(*dense, "index=standard")
        assert len(embedded) == len(set(embedded)) == 235 + 58 + 1
        assert sum(text.startswith("find ") for text in embedded) == 58
        assert "gives 256" in refusal(*dense, "embedding.dimensions=8")
        monkeypatch.setenv("TEST_EMBEDDING_KEY", "wrong")
        assert "refused the key" in refusal(*dense, "embedding.revision=2", status=3)
    assert not any("s3cret" in path.read_text() for path in Path("job").rglob("*") if path.is_file())


def test_without_the_cache_queries_are_embedded_and_timed_again_but_no_document(monkeypatch):
    with endpoint(monkeypatch) as (embedding, embedded):
        dense = [*embedding, "search=dense", "embedding.query_prefix='again '"]
        before = job(*dense)["metrics"]
        embedded.clear()
        assert job(*dense, "cache=false")["metrics"] == before
    assert len(embedded) == sum(text.startswith("again ") for text in embedded) == 58


def test_many_chunks_of_one_parent_do_not_shorten_the_list():
    docs = {"long": "red red " * 400, **{f"d{n:02}": "red hat" for n in range(30)}}
    data = dataset(docs, {"q": "red"}, {"q": {"long": 1}})
    job(*data, "chunking=fixed", "chunking.size=8", "chunking.overlap=0", "metrics.measures=[mrr]", "search.depth=5")
    assert ranking() == {"q": ["long", "d29", "d28", "d27", "d26"]}


@pytest.mark.slow
def test_the_real_models_on_the_sample():
    need_module("sentence_transformers", "neural")
    ranktrial("-m", "embedding=minilm", "experiment=bm25,dense,hybrid,reranked", "output_dir=sweep")
    runs = list(read_json("sweep/matrix.json")["runs"].values())
    bm25, dense, hybrid, reranked = (run["metrics"]["ndcg@10"] for run in runs)
    assert dense > 0.55
    assert min(hybrid, reranked) > bm25
    assert runs[3]["latency"]["p50_ms"] > runs[2]["latency"]["p50_ms"]
    before, after = ranking("sweep/2"), ranking("sweep/3")
    assert before != after
    assert all(after[q][20:] == before[q][20:] and set(after[q]) == set(before[q]) for q in before)
