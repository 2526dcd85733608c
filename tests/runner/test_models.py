"""Endpoints' limits and logins, and local models' own prompts and code."""

import json
import time
from pathlib import Path

import pytest
from support.commands import dataset, job, ranking, refusal, start, write
from support.endpoints import embedding_endpoint, tiny_dataset, vectors_for
from support.needs import need_module
from support.servers import Dripping

pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (413, "batch size 64 > maximum allowed batch size 32"),
        (422, "batch size 64 > maximum allowed batch size 32"),
        (400, "Requested 400000 tokens, max 300000 tokens per request"),
    ],
)
def test_batches_shrink_to_the_endpoints_limit(status, said):
    sizes = []

    def answer(request, texts):
        sizes.append(len(texts))
        return vectors_for(texts) if len(texts) <= 32 else (status, json.dumps({"error": said}).encode())

    with embedding_endpoint(answer) as model:
        summary = job(*tiny_dataset(**{f"d{n}": f"other {n}" for n in range(200)}), *model, "search=dense")
    assert summary["metrics"]["mrr@10"] == 1
    assert sum(size > 32 for size in sizes) == 1
    assert "only the start" not in "".join(summary["warnings"])


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_past_the_limit_of_tokens_is_shortened_and_named(status):
    embedded = []

    def answer(request, texts):
        if max(map(len, texts)) > 1000:
            return status, b'{"error": {"message": "This model\'s maximum context length is 8192 tokens"}}'
        embedded.extend(texts)
        return vectors_for(texts)

    with embedding_endpoint(answer) as model:
        summary = job(*tiny_dataset(long="long story " * 500, whole="whole " * 160), *model, "search=dense")
    assert "only the start of 1 text" in "".join(summary["warnings"])
    assert sorted(len(text) // 250 for text in embedded)[-2:] == [3, 3]
    assert set(ranking()["q1"]) == {"a", "b", "long", "whole"}


def test_an_azure_deployment(monkeypatch):
    monkeypatch.setenv("TEST_KEY", "s3cret")
    path = "/openai/deployments/small/embeddings?api-version=2024-10-21"

    def answer(request, texts):
        if request.path != path:
            return 404, b"{}"
        return vectors_for(texts) if request.headers["api-key"] == "s3cret" else (401, b"{}")

    for given in (path, path.replace("/embeddings", "")):
        with embedding_endpoint(answer, given) as model:
            summary = job(*tiny_dataset(), *model, "embedding.api_key_env=TEST_KEY", "search=dense")
        assert summary["metrics"]["mrr@10"] == 1


@pytest.mark.parametrize(("status", "advice"), [(404, "Check embedding.url"), (501, "Once it has recovered")])
def test_the_advice_fits_the_refusal(status, advice):
    with embedding_endpoint(lambda request, texts: (status, b"no")) as model:
        assert advice in refusal(*tiny_dataset(), *model, "search=dense", status=3)


@pytest.mark.parametrize("part", ["headers", "body"])
def test_an_endpoint_that_drips_is_given_up(monkeypatch, part):
    def answer(request, texts):
        if part == "body":
            return 200, Dripping(vectors_for(texts)[1])
        Dripping(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").write_to(request.wfile)
        return None

    monkeypatch.setattr("ranktrial.models.hosted._TIMEOUT_SECONDS", 0.5)
    with embedding_endpoint(answer) as model:
        assert "no whole reply within 0.5 s" in refusal(*tiny_dataset(), *model, "search=dense", status=3)


def saved_model(folder, **keys):
    need_module("sentence_transformers", "neural")
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(MINILM, **keys).save(folder)
    return f"embedding.model={folder}"


@pytest.mark.parametrize("name", ["document", "passage"])
def test_a_models_own_prompts_are_used_unless_a_prefix_replaces_them(name):
    def scores(*model):
        job(*tiny_dataset(), "embedding=minilm", "search=dense", *model)
        return [float(line.split()[4]) for line in Path("job/run.tsv").read_text().splitlines()]

    prompted = saved_model("model", prompts={"query": "find: ", name: "text: "})
    prefixes = ["embedding.query_prefix='find: '", "embedding.document_prefix='text: '"]
    expected = pytest.approx(scores(*prefixes), abs=1e-5)
    assert scores(prompted) == expected
    assert scores(prompted, *prefixes) == expected
    assert scores() != expected
    assert scores(prompted, "embedding.query_prefix=''", "embedding.document_prefix=''") == pytest.approx(scores())
    always = saved_model("always", prompts={"query": "always: "}, default_prompt_name="query")
    assert scores(always, *prefixes) == expected


def test_a_models_own_code_runs_only_when_trusted(monkeypatch, tmp_path):
    model = saved_model("model")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    write(
        "model/own.py",
        "from transformers import BertConfig, BertModel\n"
        "class OwnConfig(BertConfig): model_type = 'own'\n"
        "class OwnModel(BertModel): config_class = OwnConfig\n",
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}}
    write("model/config.json", json.dumps(json.loads(Path("model/config.json").read_text()) | own))
    words = [*tiny_dataset(), model, "search=dense"]
    assert "embedding.trust_remote_code=true" in refusal(*words)
    assert job(*words, "embedding.trust_remote_code=true")["metrics"]["recall@100"] == 1


def reranked_shoes():
    need_module("sentence_transformers", "neural")
    return [*dataset({"a": "red shoes", "b": "old shoes"}, {"q": "shoes"}, {"q": {"a": 1}}), "rerank=minilm"]


def test_a_reranker_is_timed_again_only_without_the_cache(monkeypatch):
    words = reranked_shoes()
    job(*words)
    asked = []

    def predict(self, pairs, **options):
        asked.append(pairs)
        time.sleep(0.5)
        return [0.0] * len(pairs)

    monkeypatch.setattr("sentence_transformers.CrossEncoder.predict", predict)
    job(*words)
    assert not asked
    assert job(*words, "cache=false")["latency"]["p50_ms"] >= 500
    assert asked


def test_a_command_that_loaded_a_model_leaves_no_notice_of_leaks():
    process = start(*reranked_shoes(), "cache=false")
    assert "leaked" not in process.communicate()[1]
    assert process.returncode == 0
