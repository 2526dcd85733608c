"""A gate on latency never rests on the timings of an earlier run."""

import time

import pytest
from support.commands import job, ranktrial
from support.endpoints import embedding_endpoint, tiny_dataset, vectors_for
from support.search_api import labelled_queries, page_of, search_api

GATE = "p95_ms<=250"


class Delay:
    seconds = 0

    def then(self, reply):
        time.sleep(self.seconds)
        return reply


def test_an_api_whose_results_are_cached_is_timed_again():
    delay = Delay()
    with search_api(lambda sent: delay.then(page_of(sent))) as server:
        words = [*labelled_queries(), server.search(cache=True)]
        job(*words)
        delay.seconds = 0.3
        assert job(*words)["latency"]["cached"] == 4
        assert job(*words, f"gates.require=[{GATE}]", status=1)["latency"]["cached"] == 0


def test_so_are_the_engine_and_the_queries_embeddings():
    delay = Delay()
    with embedding_endpoint(lambda request, texts: delay.then(vectors_for(texts))) as model:
        words = [*tiny_dataset(), *model, "search=dense"]
        job(*words)
        delay.seconds = 0.6
        assert job(*words, f"gates.require=[{GATE}]", status=1)["latency"]["cached"] == 0


@pytest.mark.parametrize("change", [[], ["search.depth=101"]], ids=["the search", "only the embeddings"])
def test_a_stored_job_with_reused_timings_cannot_pass(change):
    gate = ["evaluate", "--run", "job", "--require", "p95_ms<=60000", "--output-dir", "out"]
    with embedding_endpoint(lambda request, texts: vectors_for(texts)) as model:
        words = [*tiny_dataset(), *model, "search=dense"]
        job(*words, "cache=false")
        ranktrial(*gate)
        job(*words)
        job(*words, *change)
    assert "reused timings" in " ".join(ranktrial(*gate, status=1).out.split())
