"""The embedding group, beside searches on the engine and off it."""

import json

import pytest
from support.commands import job, refusal, write
from support.endpoints import embedding_endpoint, tiny_dataset, vectors_for
from support.search_api import as_reply, search_api

from ranktrial.core.warnings import warn
from ranktrial.models.embedding import Embedder, EndpointEncoder

SLOW = 100_000


def near(api):
    return {"url": api.url, "method": "POST", "template": {"near": "{{ vector }}"}, "hits": "data.items", "id": "sku"}


@pytest.fixture
def api():
    with search_api(lambda sent: as_reply([{"sku": "a"}, {"sku": "b"}])) as served:
        yield served


@pytest.fixture
def model():
    with embedding_endpoint(lambda request, texts: vectors_for(texts)) as overrides:
        yield overrides


@pytest.mark.parametrize("on_engine", [False, True])
def test_a_fusion_counts_the_time_of_embedding_once(api, model, monkeypatch, on_engine):
    embed = Embedder.queries
    monkeypatch.setattr(Embedder, "queries", lambda *given: [one._replace(milliseconds=SLOW) for one in embed(*given)])
    other = {"template": "{{ nearest(vector) }}"} if on_engine else near(api)
    write("conf/search/both.yaml", json.dumps({"searches": {"api": near(api), "other": other}}))
    assert SLOW <= job(*tiny_dataset(), *model, "search=both")["latency"]["p50_ms"] < 2 * SLOW


def test_the_models_warnings_reach_a_job_with_no_engine(api, model, monkeypatch):
    monkeypatch.setattr(EndpointEncoder, "warn_of_truncation", lambda self: warn("It embedded only the start."))
    assert "It embedded only the start." in job(*tiny_dataset(), *model, api.search(**near(api)))["warnings"]


def test_a_model_with_no_fields_is_refused(model):
    assert "embedding.fields is empty" in refusal(*tiny_dataset(), *model, "search=dense", "embedding.fields=[]")
