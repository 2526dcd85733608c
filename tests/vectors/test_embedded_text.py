"""How much of the text an embedding model reads, and default chunks that fit it."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from support.commands import dataset, job, ranktrial, read_json
from support.endpoints import embedding_endpoint, tiny_dataset, vectors_for
from support.needs import need_module
from support.vectors import MINILM

from ranktrial.models.local import ModelSource

pytestmark = pytest.mark.slow
DENSE = ["embedding=minilm", "search=dense"]


@pytest.fixture
def model():
    need_module("sentence_transformers", "neural")
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM)


def indexed_texts(engine, summary):
    hits = engine.request("GET", f"/{summary['index']['name']}/_search?size=2000")["hits"]["hits"]
    return [f"{hit['_source'].get('title', '')} {hit['_source']['text']}" for hit in hits]


def test_the_share_is_that_of_the_models_own_tokens(engine, model, monkeypatch):
    words = ["dataset=spans", *DENSE, "chunking.size=4000", "embedding.document_prefix='a long passage: '"]
    summary = job(*words)
    sizes = [len(model.tokenizer.tokenize(text)) for text in indexed_texts(engine, summary)]
    limit = model.max_seq_length - len(model.tokenizer("a long passage: ")["input_ids"])
    share = sum(min(size, limit) for size in sizes) / sum(sizes)
    expected = {"share": pytest.approx(share), "n_texts": len(sizes), "n_cut": sum(n > limit for n in sizes)}
    assert summary["search"]["embedded"] == expected | {"limit": limit}
    monkeypatch.setattr(ModelSource, "load", lambda *_: pytest.fail("a cached job loaded the model"))
    assert f"text embedded {share:.1%}" in " ".join(ranktrial(*words).out.split())


@pytest.mark.parametrize("method", ["fixed", "structure"])
@pytest.mark.parametrize("shorter", [[], ["embedding.max_length=64"]], ids=["256", "64"])
def test_default_chunks_fit_the_model_with_their_titles(engine, model, method, shorter):
    text = "if (x_1[i]>=0.5) { electroencephalographically++; } 有給休暇 " * 60
    docs = {f"d{n}": {"title": "a long title " * n, "text": text[n:]} for n in range(0, 14, 3)}
    summary = job(*dataset(docs, {"q": "x"}, {"q": {"d0": 1}}), *DENSE, f"chunking={method}", *shorter)
    sizes = [len(model.tokenizer(text)["input_ids"]) for text in indexed_texts(engine, summary)]
    limit = 64 if shorter else 256
    assert 0.8 * limit < max(sizes) <= limit
    assert summary["search"]["embedded"]["share"] == 1


def test_a_recipes_size_gives_way_and_a_chosen_one_stays(model):
    ranktrial("-m", "experiment=rag_docs", *DENSE, "chunking.size=null,2000", "output_dir=s")
    fitted, chosen = (run["search"]["embedded"]["share"] for run in read_json("s/matrix.json")["runs"].values())
    assert fitted == 1 > chosen
    assert f"| {chosen:.1%} |" in Path("s/report.md").read_text()
    job("experiment=rag_docs")
    assert yaml.safe_load(Path("job/config.yaml").read_text())["chunking"]["size"] == 2000


def truncating(request, texts):
    return vectors_for([text[:600] for text in texts])


def refusing(request, texts):
    return vectors_for(texts) if max(map(len, texts)) <= 600 else (400, b'{"error": "maximum context length is 99"}')


@pytest.mark.parametrize("answer", [truncating, refusing])
def test_an_endpoints_share_is_estimated_and_its_default_chunks_shrink_to_fit(answer):
    data = tiny_dataset(long="a baba " * 400, longer="b abab " * 800)
    with embedding_endpoint(answer) as endpoint:
        outcome = ranktrial(*data, *endpoint, "search=dense", "output_dir=whole")
        chunked = job(*data, *endpoint, "search=dense", "chunking=fixed")
    assert read_json("whole/metrics.json")["search"]["embedded"]["share"] == pytest.approx(1200 / 8400, abs=0.03)
    assert "text embedded about" in " ".join(outcome.out.split())
    assert (chunked["search"]["embedded"]["share"], chunked["warnings"]) == (1, [])
    assert "562 characters" in "".join(chunked["notes"])


@pytest.mark.parametrize(("limit", "share"), [(600, 1200 / 8400), (None, 1)])
def test_noise_in_an_endpoints_vectors_is_not_taken_for_text_that_it_read(limit, share):
    generator = np.random.default_rng(0)

    def noisy(request, texts):
        counts = [np.bincount([ord(char) % 64 for char in text[:limit]], minlength=64) for text in texts]
        vectors = [one + generator.normal(0, 2e-4 * np.linalg.norm(one), 64) for one in counts]
        return 200, json.dumps(
            {"data": [{"index": n, "embedding": v.tolist()} for n, v in enumerate(vectors)]}
        ).encode()

    with embedding_endpoint(noisy) as endpoint:
        summary = job(*tiny_dataset(long="a baba " * 400, longer="b abab " * 800), *endpoint, "search=dense")
    assert summary["search"]["embedded"]["share"] == pytest.approx(share, abs=0.03)
