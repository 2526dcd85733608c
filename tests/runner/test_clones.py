"""A change of how an index is searched sends no document again."""

import json
from pathlib import Path

import pytest
from support.commands import dataset, job, ranking, ranktrial, read_json, write
from support.servers import proxy
from support.tied_corpus import tied_dataset

from ranktrial.backends.elastic.indexing.definition import search_time_settings

pytestmark = pytest.mark.slow


def sent(engine, summary):
    return engine.totals(summary["index"]["name"])[0]


def is_blocked(engine, summary):
    return summary["index"]["name"] in engine.request("GET", "/_cluster/state/blocks")["blocks"].get("indices", ())


def refusing_clones(method, path, body, forward):
    return (403, b'{"error": "no right to that"}') if "/_clone/" in path else forward()


def synonyms(word, **field):
    analysis = {
        "filter": {"alike": {"type": "synonym", "synonyms": [f"{word}, apple"]}},
        "analyzer": {"wide": {"tokenizer": "standard", "filter": ["alike"]}},
    }
    mappings = {"properties": {"text": field}}
    write(
        "conf/index/own.yaml",
        json.dumps({"defaults": ["standard"], "settings": {"analysis": analysis}, "mappings": mappings}),
    )
    return [*dataset({"a": "apple", "b": "plum"}, {"q": "pomme"}, {"q": {"a": 1}}), "index=own"]


def test_a_clone_ranks_as_an_index_that_was_built_so(engine):
    data = tied_dataset(200, 10, seed=18)
    ranktrial("-m", *data, "index.params.b=0.1,0.9", "output_dir=sweep")
    first, second = (read_json(f"sweep/{number}/metrics.json") for number in (0, 1))
    assert (sent(engine, first), sent(engine, second), second["index"]["reused"]) == (200, 0, False)
    assert Path("sweep/0/run.tsv").read_text() != Path("sweep/1/run.tsv").read_text()
    again = job(*data, "index.params.b=0.1")
    assert (again["index"]["reused"], again["latency"]["cached"]) == (True, 10)
    assert (is_blocked(engine, first), is_blocked(engine, second)) == (False, False)

    engine.request("DELETE", f"/{second['index']['name']}")
    with proxy(engine.url, refusing_clones) as cluster:
        assert sent(engine, job(*data, *cluster, "index.params.b=0.9")) == 200
    assert Path("job/run.tsv").read_text() == Path("sweep/1/run.tsv").read_text()
    assert not is_blocked(engine, first)


def test_synonyms_are_changed_in_a_clone_only_if_no_document_passed_through_them(engine):
    job(*synonyms("apfel", search_analyzer="wide"))
    assert (sent(engine, job(*synonyms("pomme", search_analyzer="wide"))), ranking()) == (0, {"q": ["a"]})
    job(*synonyms("apfel", analyzer="wide", search_analyzer="standard"))
    assert sent(engine, job(*synonyms("pomme", analyzer="wide", search_analyzer="standard"))) == 2
    assert ranking() == {"q": ["a"]}


def test_a_setting_that_the_source_has_and_the_plan_lacks_is_not_inherited(engine):
    data = tied_dataset(30, 2, seed=19)
    job(*data, "+index.settings.query.default_field=title")
    assert "default_field" not in str(engine.request("GET", f"/{job(*data)['index']['name']}/_settings"))
    assert sent(engine, job(*data, "+index.settings.query.default_field=text")) == 0


def test_an_index_that_the_user_named_is_cloned_into_its_own_place(engine):
    data = [*tied_dataset(50, 3, seed=20), "index.name=mine"]
    job(*data[:-1], "index.name=mine-spare", "index=standard")
    job(*data, "index.params.b=0.1", folder="before")
    assert sent(engine, job(*data, "index.params.b=0.9")) == 0
    assert set(engine.request("GET", "/mine*")) == {"mine", "mine-spare"}
    job(*data[:-1], "index.params.b=0.9", folder="built")
    assert Path("job/run.tsv").read_text() == Path("built/run.tsv").read_text() != Path("before/run.tsv").read_text()
    engine.request("DELETE", "/mine,mine-spare")


def test_an_index_that_somebody_wrote_to_is_no_source(engine):
    data = dataset({"a": "quince", "b": "pear"}, {"q": "quince"}, {"q": {"a": 1}})
    engine.request("PUT", f"/{job(*data)['index']['name']}/_doc/a?refresh", {"text": "x", "ranktrial_id": "a"})
    summary = job(*data, "index.params.k1=2")
    assert (sent(engine, summary), ranking()) == (2, {"q": ["a"]})


def test_a_clone_names_the_rejected_documents_too(engine):
    data = dataset({"a": "sloe", "bad": {"size": "large"}}, {"q": "sloe"}, {"q": {"a": 1}})
    data += ["+index.mappings.properties.size.type=long", "index.max_rejected=1"]
    job(*data)
    summary = job(*data, "index.params.k1=2")
    assert (sent(engine, summary), "'bad'" in summary["warnings"][0]) == (0, True)
    assert list(read_json(summary["index"]["checkpoint"])["rejected"]) == ["bad"]


@pytest.mark.parametrize("has_our_alias", [True, False])
def test_a_clone_that_was_left_unfinished_is_ours_and_the_users_own_is_not(engine, monkeypatch, has_our_alias):
    monkeypatch.setattr("ranktrial.backends.elastic.indexing.sharing.STALE_SECONDS", 0)
    data = dataset({"a": f"medlar {has_our_alias}"}, {"q": "medlar"}, {"q": {"a": 1}})
    source = job(*data)["index"]["name"]
    engine.request("PUT", f"/{source}/_block/write")
    engine.request("POST", f"/{source}/_clone/left", {"aliases": {"left-building": {}} if has_our_alias else {}})
    outcome = ranktrial(*data, "index.name=left", "index.params.k1=2", status=0 if has_our_alias else 2)
    assert ("stays untouched" in outcome.err) != has_our_alias
    engine.request("DELETE", "/left")


@pytest.mark.parametrize(
    ("name", "mappings", "is_search_time"),
    [
        ("similarity.default.k1", {}, True),
        ("similarity.default.discount_overlaps", {}, False),
        ("similarity.plugins.weight", {}, False),
        ("number_of_shards", {}, False),
        ("analysis.filter.inner.type", {"search_analyzer": "outer"}, True),
        ("analysis.filter.inner.type", {"analyzer": "outer"}, False),
        ("analysis.filter.inner.type", {"fields": {"raw": {"normalizer": "outer"}}}, False),
        ("analysis.filter.inner.type", {"analyzer": "{name}"}, False),
        ("analysis.filter.inner.type", {"type": "percolator"}, False),
        ("analysis.analyzer.default.type", {}, False),
        ("analysis.analyzer.default_search.type", {}, True),
    ],
)
def test_which_settings_bear_only_on_searches(name, mappings, is_search_time):
    settings = {"similarity.default.type": "BM25", "similarity.plugins.type": "unheard-of", name: 1}
    settings |= {"analysis.analyzer.outer.filter": ["many"], "analysis.filter.many.filters": ["lowercase, inner"]}
    assert (name in search_time_settings(settings, {"properties": {"text": mappings}})) == is_search_time
