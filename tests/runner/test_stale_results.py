"""A cached result is the one that a search would give now."""

import json
import random
import re

import pytest
from support.commands import dataset, job, own_search, ranking, write
from support.servers import proxy

from ranktrial.backends.elastic.searcher import is_pure

pytestmark = pytest.mark.slow
MATCH = {"match": {"text": "{{ question }}"}}


def two_shoes(tag):
    """The tag gives a test its own index."""
    docs = {
        "a": {"text": "shoes", "price": 1, "stock": 9, "tag": tag},
        "b": {"text": "shoes", "price": 2, "stock": 3, "tag": "other"},
    }
    return [*dataset(docs, {"q": "shoes"}, {"q": {"a": 1}}), "metrics.measures=[mrr@10]"]


def mrr(*overrides):
    return job(*overrides)["metrics"]["mrr@10"]


def store_script(engine, name, source):
    engine.request("PUT", f"/_scripts/{name}", {"script": {"lang": "painless", "source": source}})


def filter_pipeline(engine, name, query):
    engine.request("PUT", f"/_search/pipeline/{name}", {"request_processors": [{"filter_query": {"query": query}}]})


def test_an_edited_stored_script(engine):
    write("body.json", '{"query":{"script_score":{"query":{"match":{"text":"{{question}}"}},"script":{"id":"by"}}}}')
    words = [*two_shoes("script"), "search.template=body.json"]
    store_script(engine, "by", "doc['stock'].value")
    assert mrr(*words) == 1
    store_script(engine, "by", "doc['price'].value")
    assert mrr(*words) == 0.5


def test_an_edited_terms_lookup(engine):
    lookup = {"terms": {"price": {"index": "promoted", "id": "1", "path": "prices"}}}
    write("body.json", json.dumps({"query": {"bool": {"must": MATCH, "should": lookup}}}, separators=",:"))
    for price, expected in ((1, 1), (2, 0.5)):
        engine.request("PUT", "/promoted/_doc/1?refresh", {"prices": [price]})
        assert mrr(*two_shoes("lookup"), "search.template=body.json") == expected


def test_a_default_search_pipeline_is_not_cached_and_does_not_upset_the_count(engine):
    words = [*two_shoes("pipeline"), "index.settings.search.default_pipeline=only"]
    filter_pipeline(engine, "only", {"term": {"price": 1}})
    assert mrr(*words) == 1
    filter_pipeline(engine, "only", {"term": {"price": 2}})
    summary = job(*words)
    assert (summary["metrics"]["mrr@10"], summary["index"]["reused"]) == (0, True)


def test_the_order_of_a_sorts_keys():
    for keys, expected in ((("price", "stock"), 1), (("stock", "price"), 0.5)):
        assert mrr(*two_shoes("sort"), own_search({"query": MATCH, "sort": dict.fromkeys(keys, "asc")})) == expected


def test_a_date_decay_with_no_origin_is_searched_again_and_the_word_now_in_text_is_not():
    docs = {"a": {"text": "now", "day": "2020-01-01"}}
    data = dataset(docs, {"q": "now"}, {"q": {"a": 1}})

    def cached(*words):
        return [job(*data, *words)["latency"]["cached"] for _ in range(2)][1]

    def decay(**keys):
        search = {"query": {"function_score": {"query": {"exists": {"field": "day"}}, "gauss": {"day": keys}}}}
        return own_search(search), "+index.mappings.properties.day.type=date"

    assert cached(*decay(scale="9d")) == cached(*decay(scale="9d", origin="now-1d")) == 0
    assert cached(*decay(scale="9d", origin="2020-01-02")) == cached() == 1


def scored_by(script):
    return {"query": {"script_score": {"query": MATCH, "script": script}}}


@pytest.mark.parametrize(
    "body",
    [
        {"query": MATCH, "rescore": {"query": {"rescore_query": {"sltr": {"model": "m", "params": {}}}}}},
        {"query": MATCH, "rescore": [{"learning_to_rank": {"model_id": "m"}, "window_size": 100}]},
        {"query": {"rule": {"organic": MATCH, "ruleset_ids": ["r"]}}},
        {"query": {"bool": {"should": [MATCH, {"neural": {"v": {"model_id": "m"}}}]}}},
        {"query": {"wrapper": {"query": "e30="}}},
        {"query": {"function_score": {"functions": [{"random_score": {}}]}}},
        {"query": {"function_score": {"functions": [{"filter": {"terms": {"a": {"index": "i"}}}, "weight": 2}]}}},
        {"query": {"terms_set": {"a": {"terms": ["x"], "minimum_should_match_script": {"id": "s"}}}}},
        {"knn": {"field": "v", "query_vector_builder": {"text_embedding": {"model_id": "m"}}}},
        {"retriever": {"rule": {"retriever": {"standard": {"query": MATCH}}}}},
        {"query": MATCH, "sort": [{"_script": {"type": "number", "script": {"id": "s"}}}]},
        {"query": MATCH, "runtime_mappings": {"age": {"type": "long"}}},
        scored_by("Math.random()"),
        scored_by({"source": "new Date().time"}),
        scored_by({"source": "System.currentTimeMillis() - doc['day'].value"}),
        scored_by({"source": "expert", "lang": "plugin"}),
    ],
    ids=lambda body: json.dumps(body)[-45:],
)
def test_what_the_request_does_not_hold_is_not_pure(body):
    assert not is_pure(body, has_dates=False)


def test_arithmetic_in_place_is_pure():
    assert is_pure(scored_by({"source": "_score * Math.log(2 + doc['Stock.Now'].value) // new idea"}), has_dates=False)


def test_indexes_with_a_hidden_uuid_do_not_share_results(engine):
    def hide(method, path, body, forward):
        if "_stats" in path:
            return 410, b'{"error": "not available in serverless mode"}'
        status, reply = forward()
        return status, re.sub(rb'"index\.uuid":"[^"]*",', b"", reply)

    data = dataset({"a": "hidden shoes"}, {"q": "shoe"}, {"q": {"a": 1}})
    with proxy(engine.url, hide) as cluster:
        assert [mrr(*cluster, *data, f"index={name}") for name in ("standard", "english")] == [0, 1]
        again = job(*cluster, *data)
        assert again["latency"]["cached"] == 1
        engine.request("PUT", f"/{again['index']['name']}/_doc/a?refresh", {"text": "hat", "ranktrial_id": "a"})
        assert mrr(*cluster, *data) == 0


def reopened_with(engine, name, settings):
    engine.request("POST", f"/{name}/_close")
    engine.request("PUT", f"/{name}/_settings", settings)
    engine.request("POST", f"/{name}/_open")


def test_an_index_that_somebody_changed_is_built_again(engine):
    data = dataset({"a": "red shoes", "b": "shoes shoes " + "x " * 20}, {"q": "shoe"}, {"q": {"a": 1}})
    name = job(*data)["index"]["name"]
    mapping = {"properties": {"text": {"type": "text", "analyzer": "english", "search_analyzer": "keyword"}}}

    def replace_and_merge():
        engine.request("PUT", f"/{name}/_doc/a?refresh", {"text": "hat", "ranktrial_id": "a"})
        engine.request("POST", f"/{name}/_forcemerge?max_num_segments=1")

    for change in (
        lambda: reopened_with(engine, name, {"similarity.default.b": 0}),
        lambda: engine.request("PUT", f"/{name}/_mapping", mapping),
        replace_and_merge,
    ):
        change()
        summary = job(*data, "cache=false")
        assert (summary["index"]["reused"], summary["metrics"]["mrr@10"]) == (False, 1)
    engine.request("PUT", f"/{name}/_settings", {"refresh_interval": "9s", "number_of_replicas": 1})
    assert job(*data)["index"]["reused"]


def test_what_an_index_template_adds_is_no_change(engine):
    template = {"index_patterns": ["templated"], "template": {"settings": {"query.default_field": "text"}}}
    engine.request("PUT", "/_index_template/adds", template)
    assert [job(*two_shoes("t"), "index.name=templated")["index"]["reused"] for _ in range(2)] == [False, True]


def test_a_stored_script_of_an_ingest_pipeline_shapes_the_index(engine):
    store_script(engine, "retitle", "return")
    engine.request("PUT", "/_ingest/pipeline/scripted", {"processors": [{"script": {"id": "retitle"}}]})
    for price, expected in ((1, 1), (2, 0.5)):
        store_script(engine, "retitle", f"if (ctx.price == {price}) ctx.title = 'shoes'")
        assert mrr(*two_shoes("ingest"), "index.pipeline=scripted") == expected


class World:
    """A corpus, an index, a template and a cluster, each of which can be edited."""

    def __init__(self, engine, seed):
        self.engine, self.random, self.name = engine, random.Random(seed), f"world{seed}"
        self.docs = {f"d{n}": self.document() for n in range(12)}
        self.index, self.built = {}, None
        self.edit_cluster()
        self.edit_template()

    def document(self):
        words = self.random.choices(["red", "shoe", "shoes", "hat", self.name], k=self.random.randint(2, 6))
        return {"text": " ".join(words), "price": self.random.randint(1, 4), "stock": self.random.randint(1, 4)}

    def edit_corpus(self):
        self.docs[self.random.choice(list(self.docs))] = self.document()

    def edit_index(self):
        choices = {
            "index": ["standard", "english"],
            "index.params.b": [0, 0.75],
            "index.name": ["null", self.name],
            "index.settings.search.default_pipeline": ["_none", self.name],
        }
        key = self.random.choice(list(choices))
        self.index[key] = self.random.choice(choices[key])

    def edit_template(self):
        lookup = {"terms": {"price": {"index": "lists", "id": self.name, "path": "prices"}}}
        self.template = self.random.choice(
            [
                {"query": MATCH},
                {"query": MATCH, "sort": dict.fromkeys(self.random.sample(["price", "stock"], 2), "asc")},
                {"query": {"bool": {"must": MATCH, "should": lookup}}},
                {"query": MATCH, "search_pipeline": self.name},
                scored_by({"id": self.name}),
                scored_by({"source": "_score * doc[params.f].value", "params": {"f": self.field()}}),
            ]
        )

    def field(self):
        return self.random.choice(["price", "stock"])

    def edit_cluster(self):
        store_script(self.engine, self.name, f"doc['{self.field()}'].value * {self.random.random()} + _score")
        filter_pipeline(self.engine, self.name, {"range": {self.field(): {"gte": self.random.randint(1, 3)}}})
        self.engine.request("PUT", f"/lists/_doc/{self.name}?refresh", {"prices": self.random.sample(range(1, 5), 2)})

    def edit_built_index(self):
        if self.random.random() < 0.5:
            reopened_with(self.engine, self.built, {"similarity.default.k1": self.random.random()})
        else:
            self.engine.request("PUT", f"/{self.built}/_doc/d0?refresh", self.document() | {"ranktrial_id": "d0"})

    def run(self, *more):
        data = dataset(self.docs, {"q1": "red shoes", "q2": "hat"}, {"q1": {"d0": 1}, "q2": {"d1": 1}})
        write("body.json", json.dumps(self.template, separators=(",", ":")))
        summary = job(*data, "search.template=body.json", *(f"{k}={v}" for k, v in self.index.items()), *more)
        self.built = summary["index"]["name"]
        return summary["latency"]["cached"], (ranking(), summary["metrics"])


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_a_cached_job_equals_an_uncached_one(engine, seed):
    world, from_cache = World(engine, seed), 0
    edits = [
        world.edit_corpus,
        world.edit_index,
        world.edit_built_index,
        *[world.edit_template, world.edit_cluster] * 3,
    ]
    world.run()
    for edit in world.random.sample(edits * 2, 2 * len(edits)):
        edit()
        cached, result = world.run()
        assert result == world.run("cache=false")[1], (edit.__name__, world.template, world.index)
        from_cache += cached
    assert from_cache
