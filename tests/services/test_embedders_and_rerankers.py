"""What embedding and reranking services do with a long text, and what they refuse."""

import json
import re

import pytest
from support.commands import dataset, job, ranking, refusal
from support.endpoints import embedding_endpoint, tiny_dataset, vectors_for
from support.needs import need_module
from support.servers import serving

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("limit", [900, 1100])
def test_an_endpoint_that_truncates_with_status_200_is_found_out(limit):
    with embedding_endpoint(lambda request, texts: vectors_for([text[:limit] for text in texts])) as model:
        summary = job(*tiny_dataset(long="long tale " * 100, whole="whole " * 50), *model, "search=dense")
    assert any("only the start" in one and "'long tale" in one for one in summary["warnings"]) == (limit < 1000)


@pytest.mark.parametrize("dense", ["有給休暇の申請", "2026-12-31 "], ids=["Japanese", "figures"])
def test_a_shorter_text_with_more_tokens_is_found_to_be_truncated(dense):
    def answer(request, texts):
        return vectors_for(["".join(re.findall(r"[a-z]+ ?|.", text)[:250]) for text in texts])

    with embedding_endpoint(answer) as model:
        summary = job(*tiny_dataset(long="lengthy narrative " * 80, dense=dense * 40), *model, "search=dense")
    assert any("only the start" in one and dense in one for one in summary["warnings"])


@pytest.mark.parametrize("takes", ["dimensions", "output_dimension", None])
def test_dimensions_are_asked_for_by_the_name_that_the_endpoint_takes(takes):
    def answer(request, body):
        sent = json.loads(body)
        for name in sent.keys() - {"model", "input", takes}:
            return 400, json.dumps({"detail": f"Argument '{name}' is not supported by our API"}).encode()
        rows = [{"index": n, "embedding": [1, len(text), 2, 3][: sent[takes]]} for n, text in enumerate(sent["input"])]
        return 200, json.dumps({"data": rows}).encode()

    with serving(answer) as url:
        model = ["embedding=openai", f"embedding.url={url}", "embedding.model=m", "embedding.dimensions=3"]
        if takes:
            assert job(*tiny_dataset(), *model, "search=dense")["metrics"]["mrr@10"] > 0
        else:
            assert "Leave embedding.dimensions out" in refusal(*tiny_dataset(), *model, "search=dense", status=3)


def test_voyage_is_sent_no_encoding_format():
    def answer(request, body):
        sent = json.loads(body)
        if sent.get("encoding_format", "base64") != "base64":
            return 400, b'{"detail": "The value for encoding_format is not valid. Accepted values are base64."}'
        return vectors_for(sent["input"])

    with serving(answer) as url:
        model = ["embedding=openai", f"embedding.url={url}", "embedding.model=m"]
        assert job(*tiny_dataset(), *model, "search=dense")["metrics"]["mrr@10"] == 1


def vllm_reranker(batches):
    """It counts the word best, takes 1,000 characters, and quotes a request that it does not understand."""

    def answer(request, body):
        sent = json.loads(body)
        if "documents" not in sent:
            message = str([{"type": "missing", "loc": ("body", "documents"), "msg": "Field required", "input": sent}])
        elif max(map(len, sent["documents"])) > 1000:
            message = "This model's maximum context length is 512 tokens. Please reduce the length of the input."
        else:
            batches.append(sent["documents"])
            rows = [{"index": n, "relevance_score": text.count("best")} for n, text in enumerate(sent["documents"])]
            return 200, json.dumps({"results": rows}).encode()
        return 400, json.dumps({"error": {"message": message, "type": "BadRequestError", "code": 400}}).encode()

    return serving(answer)


@pytest.mark.parametrize("query", ["air max", "air too long"])
def test_an_error_that_quotes_the_query_is_not_read_as_a_limit(query):
    data = dataset({"a": "air air", "b": "air best"}, {"q": query}, {"q": {"b": 1}})
    with vllm_reranker([]) as url:
        job(*data, f"rerank.url={url}")
    assert ranking() == {"q": ["b", "a"]}


def test_a_document_past_the_rerankers_limit_is_truncated_and_shrinks_no_later_batch():
    docs = {"long": "shoe best " + "and so on " * 300, **{f"d{n}": f"shoe sock {n}" for n in range(4)}}
    data = dataset(docs, {"q1": "shoe", "q2": "sock"}, {"q1": {"long": 1}, "q2": {"d0": 1}})
    with vllm_reranker(batches := []) as url:
        summary = job(*data, f"rerank.url={url}", "rerank.concurrency=1")
    assert (ranking()["q1"][0], len(batches[-1])) == ("long", 4)
    assert "The reranker read only the start of 1 text" in "".join(summary["warnings"])


def test_max_length_limits_a_cross_encoder_that_has_no_max_seq_length(monkeypatch):
    need_module("sentence_transformers", "neural")
    monkeypatch.setattr("sentence_transformers.CrossEncoder.max_seq_length", None, raising=False)  # As before 5.4.
    docs = {"late": "At the far end of the long road is a shop for red shoes.", "early": "Shoes need polish."}
    data = [*dataset(docs, {"q": "shop for red shoes"}, {"q": {"late": 1}}), "rerank=minilm"]
    assert job(*data)["metrics"]["mrr@10"] == 1
    assert job(*data, "rerank.max_length=12")["metrics"]["mrr@10"] == 0.5
