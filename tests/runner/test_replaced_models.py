"""An endpoint's model may be replaced while its URL and name stay."""

import json
import shutil
from random import Random

import pytest
from support.commands import job, refusal
from support.endpoints import embedding_endpoint, tiny_dataset

from ranktrial.runtime.cache import cache_folder


class Served:
    """Embeds by counting two letters, and keeps what it was sent."""

    def __init__(self):
        self.letters, self.noise, self.sent = "ab", 0, []

    def __call__(self, request, texts):
        self.sent += texts
        jitter = Random(len(self.sent))
        vectors = [[text.count(letter) + jitter.random() * self.noise for letter in self.letters] for text in texts]
        return 200, json.dumps({"data": [{"embedding": [*vector, 1]} for vector in vectors]}).encode()


@pytest.fixture
def dense():
    return [*tiny_dataset(), "search=dense", "metrics.measures=[mrr@10]"]


def test_each_model_has_its_own_vectors_and_index(dense):
    with embedding_endpoint(served := Served()) as model:
        first = job(*dense, *model)
        served.letters = "xa"
        second = job(*dense, *model)
        served.letters, served.noise, served.sent = "ab", 0.01, []
        again = job(*dense, *model)
    assert [summary["metrics"]["mrr@10"] for summary in (first, again)] == [1, 1]
    assert second["index"]["name"] != first["index"]["name"] == again["index"]["name"]
    assert len(served.sent) == 1


def test_an_old_index_is_not_searched_with_a_new_models_vectors_once_the_cache_is_gone(dense):
    with embedding_endpoint(served := Served()) as model:
        job(*dense, *model)
        shutil.rmtree(cache_folder())
        served.letters = "ba"
        assert job(*dense, *model)["metrics"]["mrr@10"] == 1


def test_with_the_endpoint_gone_only_a_wholly_cached_job_runs(dense):
    with embedding_endpoint(Served()) as model:
        job(*dense, *model)
    assert "did not answer" in job(*dense, *model)["warnings"][0]
    assert "Cannot reach" in refusal(*dense, *model, "embedding.query_prefix=new", status=3)
    assert "Cannot reach" in refusal(*dense, *model, "gates.require=[mrr@10>=0.5]", status=3)
