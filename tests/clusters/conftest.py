import os
from contextlib import ExitStack

import pytest
from support.conda_servers import meilisearch_server, solr_server
from support.elasticsearch_server import elasticsearch_server
from support.maven import Refused, Unavailable
from support.needs import lacking
from support.opensearch_knn import opensearch_with_knn


def _running(server):
    with ExitStack() as stack:
        try:
            started = stack.enter_context(server)
        except Refused as reason:
            pytest.skip(str(reason))
        except Unavailable as reason:
            lacking(str(reason))
        yield started


@pytest.fixture(scope="module", params=["8.11.4", "9.1.4"])
def es(request):
    yield from _running(elasticsearch_server(request.param))


@pytest.fixture(scope="module")
def knn_node():
    yield from _running(opensearch_with_knn())


@pytest.fixture(scope="module")
def solr():
    yield from _running(solr_server())


@pytest.fixture
def meilisearch(monkeypatch):
    monkeypatch.setenv("MEILI_KEY", "a-key-for-this-test-only")
    yield from _running(meilisearch_server(os.environ["MEILI_KEY"]))
