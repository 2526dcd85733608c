"""OpenSearch beyond the local engine, and the hosted kinds that cannot run here."""

import base64
import itertools
import json
from pathlib import Path

import pytest
from support.commands import job, ranking
from support.servers import proxy
from support.three_nodes import three_nodes
from support.tied_corpus import tied_dataset
from support.vectors import hard_dataset, recall_of, vector_dataset

from ranktrial.backends.elastic.client import cloud_url
from ranktrial.backends.elastic.indexing import bulk as feeder


@pytest.mark.parametrize(
    "extra", [None, [], ["+index.mappings.properties.passages.type=nested"]], ids=["whole", "flat", "nested"]
)
@pytest.mark.slow
def test_the_knn_plugin(knn_node, extra):
    data, nearest = vector_dataset(passages=extra is not None)
    summary = job("cluster=opensearch", f"cluster.url={knn_node.url}", *data, *(extra or []), "search=dense")
    assert "knn_vector" in summary["search"]["dense"]
    assert ranking() == nearest


@pytest.mark.slow
def test_three_nodes_lose_one_and_give_the_one_node_ranking(monkeypatch):
    data = tied_dataset(20_000, 100, seed=30)
    job(*data, folder="one")
    monkeypatch.setattr(feeder, "BULK_DOCUMENTS", 500)
    with three_nodes() as cluster:
        bulks, write_all = itertools.count(), feeder.bulks

        def kill_midway(units):
            for bulk in write_all(units):
                if next(bulks) == 15:
                    cluster.kill(0)
                yield bulk

        monkeypatch.setattr(feeder, "bulks", kill_midway)
        shape = ["index.settings.number_of_shards=3", "index.settings.number_of_replicas=1"]
        job("cluster=opensearch", f"cluster.url=[{','.join(cluster.urls)}]", *data, *shape)
        assert cluster.request("GET", "/_cluster/health")[1]["number_of_nodes"] == 2
    assert Path("job/run.tsv").read_text() == Path("one/run.tsv").read_text()


def test_a_cloud_id_names_its_host():
    assert (
        cloud_url("name:" + base64.b64encode(b"cloud.example$abc$kibana").decode()) == "https://abc.cloud.example:443"
    )


def test_serverless_is_asked_only_what_it_has(engine):
    def serverless(method, path, body, forward):
        if path == "/":
            return 200, json.dumps({"version": {"number": "8.11.0", "build_flavor": "serverless"}}).encode()
        if (
            any(api in path.partition("?")[0] for api in ("_stats", "_segments", "_nodes", "_cluster", "_flush"))
            or b"number_of_" in body
        ):
            return 410, b'{"error": "not available in serverless mode"}'
        return forward()

    with proxy(engine.url, serverless) as cluster:
        first, second = job(*cluster), job(*cluster)
    assert (first["index"]["size_bytes"], second["index"]["reused"]) == (None, True)
    assert second["metrics"] == job()["metrics"]


@pytest.mark.slow
def test_exact_search_on_a_cluster_and_on_its_live_index(knn_node):
    data, nearest = hard_dataset("l2_norm")
    cluster = ["cluster=opensearch", f"cluster.url={knn_node.url}"]
    small = "+index.mappings.properties.vector={similarity:l2_norm,index_options:{m:2}}"
    name = job(*cluster, *data, small, "search.params.num_candidates=10")["index"]["name"]
    assert recall_of("job", nearest) < 0.9
    live = ["index=existing", f"index.name={name}", "index.id_field=ranktrial_id"]
    for index in ([small], live):
        assert job(*cluster, *data, *index, "search.params.exact=true")["search"]["exact"]
        assert ranking() == nearest
