"""A small index on the local engine returns numbers, which give the ranking that its ids would."""

from pathlib import Path

import pytest
from support.commands import job, own_search, refusal, write
from support.tied_corpus import tied_dataset

from ranktrial.backends.elastic.target import NumberedIds

pytestmark = pytest.mark.slow

PASSAGES = ["chunking=fixed", "chunking.size=8", "chunking.overlap=0"]


@pytest.fixture
def translated(monkeypatch):
    lists, original = [], NumberedIds.of
    monkeypatch.setattr(NumberedIds, "of", lambda self, hits: lists.append(hits) or original(self, hits))
    return lists


@pytest.mark.parametrize("way", ["scored", "in passages", "sorted", "all tied"])
def test_numbers_give_what_another_cluster_does_with_ids(engine, translated, way):
    match = {"match": {"text": "{{ question }}"}}
    templates = {
        "sorted": {"query": match, "sort": ["_score"]},
        "all tied": {"query": {"constant_score": {"filter": match}}},
    }
    words = [*tied_dataset(600, 120, seed=31, shuffle=2), "search.depth=100", "cache=false"]
    words += [own_search(templates[way])] if way in templates else PASSAGES if way == "in passages" else []
    job(*words, "cluster=opensearch", f"cluster.url={engine.url}", folder="ids")
    assert not translated
    job(*words)
    assert len(translated) >= 120
    assert Path("job/run.tsv").read_text() == Path("ids/run.tsv").read_text()
    assert "seq_no" not in Path("job/details.json").read_text()


def test_a_cached_job_lists_nothing(engine, translated):
    data = tied_dataset(200, 20, seed=32)
    name = job(*data)["index"]["name"]
    before = engine.totals(name), len(translated)
    job(*data, folder="again")
    assert before[1] >= 20
    assert (engine.totals(name), len(translated)) == before


def test_a_document_written_meanwhile_is_not_taken_for_another(engine, monkeypatch):
    original = NumberedIds._filled

    def fill_and_write(self):
        known = original(self)
        engine.request("POST", f"/{self._index.name}/_update_by_query?refresh=true")
        return known

    monkeypatch.setattr(NumberedIds, "_filled", fill_and_write)
    message = refusal(*tied_dataset(200, 120, seed=33), "cluster.concurrency=1", status=3)
    assert "was written to while it was searched" in message


@pytest.mark.parametrize("numbered", [True, False])
def test_a_pipeline_that_removes_the_id_is_named(engine, numbered):
    write(
        "conf/index/own.yaml", "defaults: [english, _self_]\npipeline: {processors: [{remove: {field: ranktrial_id}}]}"
    )
    cluster = [] if numbered else ["cluster=opensearch", f"cluster.url={engine.url}"]
    assert "index.pipeline must leave" in refusal(*tied_dataset(200, 20, seed=34), "index=own", *cluster, status=3)
