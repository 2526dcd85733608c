"""export, and index.definition."""

import json
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, read_lines, refusal, write
from support.live_indexes import existing, live_index
from support.servers import proxy

import ranktrial as api
from ranktrial.backends.elastic import target

pytestmark = pytest.mark.slow

DEFINITION = {
    "settings": {
        "number_of_shards": 3,
        "analysis": {"analyzer": {"plain": {"tokenizer": "whitespace", "filter": ["lowercase"]}}},
        "similarity": {"default": {"type": "BM25", "b": 0.1}},
    },
    "mappings": {
        "dynamic": "strict",
        "properties": {
            "id": {"type": "long"},
            "sku": {"type": "keyword"},
            "name": {"type": "text", "analyzer": "plain"},
            "title": {"type": "text"},
            "Body": {"type": "text"},
        },
    },
}
DOCS = {f"d{n}": {"id": n, "sku": f"S{n}", "name": "Shoes é " + "x " * n, "Body": "shoe " * (n % 3)} for n in range(60)}
EVERYWHERE = {"query": {"multi_match": {"query": "{{ question }}", "type": "most_fields", "lenient": True}}}


@pytest.fixture
def shop(engine, monkeypatch):
    monkeypatch.setattr(target, "_PAGE", 7)
    with live_index(engine, DOCS, DEFINITION) as name:
        yield name


def exported(folder="copy"):
    rows = read_lines(f"{folder}/corpus.jsonl")
    assert len({row["_id"] for row in rows}) == len(rows)
    return {row.pop("_id"): row for row in rows}


def test_a_copy_scores_as_the_live_index_and_takes_a_new_analyzer(engine, shop):
    calls = set()

    def watch(method, path, body, forward):
        calls.add((method, path.partition("?")[0].rpartition("/")[2]))
        return forward()

    with proxy(engine.url, watch) as cluster:
        outcome = ranktrial("export", *cluster, f"index.name={shop}", "output_dir=copy")
    assert (exported(), {call for call in calls if call[0] != "GET"}) == (DOCS, {("POST", "_msearch")})
    assert "60 documents" in outcome.out
    assert "uuid" not in Path("copy/index.json").read_text()
    write("labels.csv", "query,docid,rating\nshoe,d3,1\nshoes S7,d7,1\nd5,d5,1\n")
    data = ["dataset=files", "dataset.qrels=labels.csv", own_search(EVERYWHERE)]
    copy = [*data, "dataset.corpus=copy/corpus.jsonl", "index.definition=copy/index.json"]
    job(*copy)
    body = {"query": {"multi_match": EVERYWHERE["query"]["multi_match"] | {"query": "shoe"}}, "size": 100}
    hits = engine.request("POST", f"/{shop}/_search?search_type=dfs_query_then_fetch", body)["hits"]["hits"]
    rows = [line.split("\t") for line in Path("job/run.tsv").read_text().splitlines()]
    assert {row[2]: float(row[4]) for row in rows if row[0] == "shoe"} == {hit["_id"]: hit["_score"] for hit in hits}
    ranktrial("-m", *copy, "+index.mappings.properties.name.analyzer=plain,english", "output_dir=s")
    assert ["d3" in ranking(f"s/{number}")["shoe"] for number in (0, 1)] == [False, True]
    Path("copy/index.json").unlink()
    assert job("--config", "job/config.yaml", folder="again")["index"]["reused"]


@pytest.mark.parametrize("meanwhile", ["nothing", "writes", "a torn file", "a rebuild"])
def test_an_export_resumes(engine, shop, meanwhile):
    pages, expected = [], dict(DOCS)

    def fail_once(method, path, body, forward):
        pages.extend([body] * (b"search_after" in body))
        return (403, b"{}") if len(pages) == 6 and pages[-1] is body else forward()

    with proxy(engine.url, fail_once) as cluster:
        overrides = ["export", *cluster, *existing(shop), "output_dir=copy"]
        refusal(*overrides, status=3)
        assert not Path("copy/corpus.jsonl").exists()
        if meanwhile == "a rebuild":
            engine.request("DELETE", f"/{shop}")
            expected = {}
        if meanwhile in ("writes", "a rebuild"):
            for doc in ("d0", "d59", "new"):
                expected[doc] = {"name": "changed"}
                engine.request("PUT", f"/{shop}/_doc/{doc}?refresh", expected[doc])
        if meanwhile == "a torn file":
            with Path("copy/.export.documents").open("ab") as file:
                file.write(b"0123")
        outcome = ranktrial(*overrides)
    assert exported() == expected
    assert ("Resuming" in outcome.err) == (pages[6] == pages[5]) == (meanwhile != "a rebuild")


def test_a_text_that_was_cut_inside_a_character_and_a_filtered_alias(engine):
    with live_index(engine, {"a": {"title": "x \ud83d \U0001f600 \\ud83d"}, "b": {"title": "y"}}) as name:
        engine.request("PUT", f"/{name}/_alias/only-{name}", {"filter": {"term": {"title": "x"}}})
        assert "filters its index" in ranktrial("export", *existing(f"only-{name}"), "output_dir=copy").err
    assert exported() == {"a": {"title": "x \ufffd \U0001f600 \\ud83d"}}


def test_another_id_field_and_no_edit_is_overwritten(engine, shop):
    overrides = [*existing(shop), "index.id_field=sku", "output_dir=copy"]
    for _ in range(2):
        assert api.export(overrides).documents == 60
    assert exported()["S7"] == DOCS["d7"]
    write("copy/index.json", "{}")
    assert "index.json is not as an export left it" in refusal("export", *overrides)
    assert "index=existing" in refusal("export", "output_dir=copy")
    assert "output_dir" in refusal("export", *existing(shop))


def test_the_reply_to_get_index_is_a_definition_and_its_aliases_stay_out(engine, shop):
    engine.request("PUT", f"/{shop}/_alias/production-{shop}")
    reply = engine.request("GET", f"/{shop}")
    reply[shop]["mappings"]["properties"]["picture"] = {"type": "dense_vector", "dims": 3}
    write("index.json", json.dumps(reply))
    data = dataset(
        {"1": {"name": "Red-Shoes", "picture": [1, 2, 3]}, "2": {"name": "red"}}, {"q": "RED"}, {"q": {"2": 1}}
    )
    job(*data, "index.definition=index.json", own_search(EVERYWHERE))
    assert ranking() == {"q": ["2"]}
    assert "lacks the type of 'picture'" in Path("job/report.md").read_text()
    assert list(engine.request("GET", f"/_alias/production-{shop}")) == [shop]
    assert "index=custom" in refusal(*data, "index.definition=index.json", "index=standard")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[]", "no index definition"),
        ('{"mappings": 3}', "no index definition"),
        ('{"properties": {"a": {"type": "text"}}}', "but no 'properties'"),
        ('{"a": {"mappings": {}}, "b": {"mappings": {}}}', "describes 2 indexes"),
        ('{"mappings": {', "broken JSON"),
    ],
)
def test_what_is_no_definition(text, said):
    write("index.json", text)
    assert said in refusal("index.definition=index.json")
