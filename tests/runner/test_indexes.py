"""Which index is built, reused, rebuilt or left alone."""

import json
import math
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, refusal, write, write_lines
from support.live_indexes import direct
from support.servers import proxy

from ranktrial.backends.elastic.indexing import builder

pytestmark = pytest.mark.slow


def fruit(apple="apple", **more):
    return dataset({"a": apple, "b": "pear", **more}, {"q": "apple"}, {"q": {"a": 1}})


def test_whatever_shapes_an_index_names_it(engine):
    def name(*overrides):
        return job(*overrides)["index"]["name"]

    def with_pipeline(value):
        engine.request("PUT", "/_ingest/pipeline/inner", {"processors": [{"set": {"field": "title", "value": value}}]})
        engine.request("PUT", "/_ingest/pipeline/outer", {"processors": [{"pipeline": {"name": "inner"}}]})
        return name(*fruit(), "index.pipeline=outer")

    names = [
        name(*fruit()),
        name(*fruit("apples")),
        name(*fruit(), "index.params.k1=2"),
        name(*fruit(), "index=standard"),
    ]
    names += [name(*fruit(), "chunking=fixed", "chunking.size=3"), with_pipeline("x"), with_pipeline("apple")]
    assert len(set(names)) == len(names)
    assert ranking() == {"q": ["a", "b"]}
    assert name(*fruit(), "search.params.title_boost=3") == names[0]


def test_an_inline_pipeline_that_drops_documents():
    write(
        "conf/index/dropping.yaml",
        "defaults: [english]\npipeline: {processors: [{drop: {if: \"ctx.text == 'pear'\"}}]}",
    )
    assert "dropped 1 document, such as 'b'" in job(*fruit(), "index=dropping")["warnings"][0]
    assert "no pipeline 'nope'" in refusal(*fruit(), "index.pipeline=nope")


def test_rejected_documents_are_named_every_time():
    data = [*fruit(bad={"size": "large"}), "+index.mappings.properties.size.type=long"]
    assert "'bad'" in refusal(*data, status=3)
    for _ in range(2):
        assert "'bad'" in job(*data, "index.max_rejected=1")["warnings"][0]
    assert "'bad'" in refusal(*data, status=3)


def shop(monkeypatch, **first):
    """Its documents bring new fields of every kind, whose later values alone would give other types."""
    monkeypatch.setattr(builder, "WORTH_A_PASS", 10)
    kinds = [(1, "2"), ("x", 3), (1.5, 2), ("2020-01-01", 5), ([], True), ([7], 0.5), ({"size": 1}, {"size": "2"})]
    docs = {"first": {"text": "apple", **first}}
    for number in range(2):
        docs |= {f"{number}-{n}": {f"f{n}-{k}": pair[number] for k, pair in enumerate(kinds)} for n in range(4)}
    return dataset(docs, {"q": "apple"}, {"q": {"first": 1}})


def built_mapping(engine, *overrides):
    """And how often it was changed. The index is deleted again."""
    name = job(*overrides)["index"]["name"]
    [index] = engine.request("GET", f"/_cluster/state/metadata/{name}")["metadata"]["indices"].values()
    engine.request("DELETE", f"/{name}")
    mappings = index["mappings"]["_doc"]
    assert mappings["_meta"]["ranktrial"]["writes"] == mappings["_meta"]["ranktrial"]["stored"]
    return mappings["properties"], index["mapping_version"]


def test_many_new_fields_get_the_same_mapping_in_few_steps(engine, monkeypatch):
    data = shop(monkeypatch, **{f"f{n}-6": {"size": 1} for n in range(4)})
    at_once, steps = built_mapping(engine, *data)
    monkeypatch.setattr(builder, "WORTH_A_PASS", math.inf)
    one_by_one, usual_steps = built_mapping(engine, *data)
    assert at_once == one_by_one
    assert steps <= usual_steps - 5


def test_a_rejected_document_gives_no_field_its_type(engine, monkeypatch):
    data = [*shop(monkeypatch, size="large", stray=1), "+index.mappings.properties.size.type=long"]
    assert "'first'" in refusal(*data, status=3)
    assert "stray" not in built_mapping(engine, *data, "index.max_rejected=1")[0]


def test_repeated_ids_are_named():
    data = fruit()
    write_lines("corpus.jsonl", [{"id": "a", "text": "apple"}, {"id": "b"}, {"id": "a", "text": "plum"}])
    assert "line 3: the id 'a' was used on line 1" in refusal(*data)
    summary = job(*data, "dataset.repeated_ids=keep_first")
    assert (summary["metrics"]["map"], summary["index"]["documents"]) == (1, 2)
    assert "Kept only the first document of 1 repeated id: 'a'" in Path("job/report.md").read_text()


@pytest.mark.parametrize("damage", ["DELETE /", "DELETE /_doc/a?refresh", "PUT /_doc/z?refresh", "PUT /_doc/a?refresh"])
def test_a_damaged_index_is_built_again(engine, damage):
    data = fruit(c=damage)
    method, path = damage.split()
    name = job(*data)["index"]["name"]
    engine.request(method, f"/{name}{path}", {"text": "x", "ranktrial_id": "z"} if method == "PUT" else None)
    summary = job(*data)
    assert (summary["index"]["reused"], summary["metrics"]["map"]) == (False, 1)


@pytest.fixture
def products(engine):
    mappings = {"properties": {"sku": {"type": "keyword"}, "number": {"type": "long"}}}
    engine.request(
        "PUT", "/products-1", {"mappings": mappings, "aliases": {"products": {}}, "settings": {"number_of_shards": 2}}
    )
    for n in range(150):
        source = {
            "sku": f"S{n}",
            "number": n,
            "meta": {"code": f"C-{n}"},
            "title": "red shoes" if n == 7 else "shoes",
            "text": "x",
        }
        engine.request("PUT", f"/products/_doc/id{n}", source)
    engine.request("POST", "/products/_refresh")
    yield ["index=existing", "index.name=products", "dataset=files", "dataset.qrels=quepid.csv"]
    engine.request("DELETE", "/products-1")


@pytest.mark.parametrize(("field", "prefix"), [("_id", "id"), ("sku", "S"), ("number", ""), ("meta.code", "C-")])
def test_a_live_index_is_only_read(engine, products, field, prefix):
    write("quepid.csv", f"query,docid,rating\nred shoes,{prefix}7,3\nred shoes,gone,1\n")
    calls = []

    def watch(method, path, body, forward):
        calls.append((method, path.partition("?")[0].rpartition("/")[2]))
        return forward()

    with proxy(engine.url, watch) as cluster:
        summaries = [job(*cluster, *products, f"index.id_field={field}") for _ in range(2)]
    assert {call for call in calls if call[0] != "GET"} == {("POST", "_msearch")}
    assert (summaries[1]["metrics"]["recall@100"], summaries[1]["latency"]["cached"]) == (0.5, 0)
    assert "lacks 1 of 2 relevant documents: 'gone'" in "".join(summaries[1]["warnings"])
    found = direct(engine, "products", {"query": {"match": {"title": "red shoes"}}, "size": 100})
    assert ranking() == {r"red\u0020shoes": [prefix + doc.removeprefix("id") for doc in found]}


@pytest.mark.parametrize(("kind", "held"), [("long", 2**63 - 1), ("integer", -(2**31))])
def test_a_numeric_id_is_looked_up_over_the_whole_range_of_its_type(engine, kind, held):
    engine.request("PUT", f"/{kind}", {"mappings": {"properties": {"number": {"type": kind}}}})
    engine.request("PUT", f"/{kind}/_doc/a?refresh", {"number": held, "title": "shoes", "text": "x"})
    write("quepid.csv", f"query,docid,rating\nshoes,{held},1\nshoes,{abs(held) + 1},1\n")
    summary = job(
        "index=existing", f"index.name={kind}", "index.id_field=number", "dataset=files", "dataset.qrels=quepid.csv"
    )
    engine.request("DELETE", f"/{kind}")
    assert f"lacks 1 of 2 relevant documents: '{abs(held) + 1}'" in summary["warnings"][0]


def test_a_surprising_zero_is_explained(products):
    write("quepid.csv", "query,docid,rating\nshoes,S7,3\n")
    search = own_search({"query": {"multi_match": {"query": "{{ question }}s", "fields": ["titel", "sku"]}}})
    for command in (["check"], []):
        outcome = ranktrial(*command, *products, search)
        for clue in ("'titel', which the index lacks", "Did you mean 'title'?", "No hits", "index.id_field"):
            assert clue in outcome.err
    assert "Did you mean 'products'?" in refusal(*products, "index.name=prodcts")
    assert "Did you mean 'sku'?" in refusal(*products, "index.id_field=skuu")


def test_somebody_elses_index_is_never_touched(engine, products):
    for name in ("products", "products-1"):
        assert "stays untouched" in refusal(f"index.name={name}")
    ours = job(*fruit(), "index.name=my-fruit")["index"]["name"]
    assert job(*fruit("green apple"), "index.name=my-fruit")["index"]["reused"] is False
    assert ours in ranktrial("engine", "clean", "--dry-run").out
    assert ours in ranktrial("engine", "clean").out
    assert [name for name in engine.request("GET", "/_alias") if name.startswith(("ranktrial", "my-", "products"))] == [
        "products-1"
    ]
    assert ranktrial("engine", "status").out.strip() == ranktrial("engine", "start").out.strip() == engine.url


def test_check_writes_nothing(engine):
    data = dataset({"a": "unseen"}, {"q": "unseen"}, {"q": {"a": 1, "ghost": 1}})
    before = engine.request("GET", "/_alias")
    outcome = ranktrial("check", *data)
    assert json.loads(outcome.out[outcome.out.index("{") :])["query"]["multi_match"]["query"] == "unseen"
    assert "'ghost'" in outcome.err
    assert engine.request("GET", "/_alias") == before
    assert not Path("outputs").exists()


def test_unsearched_text_is_warned_of():
    data = dataset({"a": {"title": "apple", "overview": "pie", "price": "20"}}, {"q": "apple"}, {"q": {"a": 1}})
    assert "reads only the titles, since the index has no field 'text'" in job(*data)["warnings"][0]
