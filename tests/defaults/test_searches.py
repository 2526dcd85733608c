"""Searches give the right hits with no option set, or the job stops."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, read_lines, refusal, write
from support.live_indexes import direct, existing, live_index
from support.search_api import as_reply, hits_for, labelled_queries, search_api
from support.tied_corpus import tied_dataset

import ranktrial as api

PRODUCTS = {
    "a": {"product_title": "red boots", "blurb": "for long walks", "price": 3},
    "b": {"product_title": "blue tent", "blurb": "it has red poles", "price": 4},
}
MATCH = {"query": {"match": {"text": "{{ question }}"}}}


@pytest.fixture
def products():
    return dataset(PRODUCTS, {"q": "boots", "r": "poles"}, {"q": {"a": 1}, "r": {"b": 1}})


def test_the_default_search_finds_the_text_fields_of_a_corpus(products):
    assert "product_title" in ranktrial("check", *products).out
    summary = job(*products)
    assert (summary["metrics"]["mrr@10"], summary["warnings"]) == (1, [])
    assert job("--config", "job/config.yaml", "search.params.title_boost=3", folder="again")["metrics"]["mrr@10"] == 1
    fields = read_json("again/details.json")["requests"]["q"]["search"]["query"]["multi_match"]["fields"]
    assert fields == ["blurb", "product_title^3"]


@pytest.mark.parametrize("mapped", [{}, {"title": {"type": "text"}}], ids=["unmapped", "empty"])
def test_the_default_search_finds_the_text_fields_of_a_live_index(engine, products, mapped):
    with live_index(engine, PRODUCTS, {"mappings": {"properties": mapped}}) as name:
        summary = job(*products, *existing(name))
        assert "searches only 'text'" in refusal(*products, *existing(name), own_search(MATCH))
    assert (summary["metrics"]["mrr@10"], summary["warnings"]) == (1, [])


def test_an_own_template_with_no_field_of_the_index_is_refused(products):
    cheap = {"query": {"bool": {"must": MATCH["query"], "filter": {"range": {"price": {"lt": 9}}}}}}
    assert "searches only 'text'" in refusal("check", *products, own_search(cheap))
    assert "searches only 'text'" in refusal(*products, own_search(cheap))
    assert "searches only 'text'" in refusal(
        *products, own_search({"query": {"match": {"text": "{{ question | upper }}"}}})
    )


def test_a_field_that_is_copied_to_or_only_one_of_several_is_searched(products):
    copied = "+index.mappings.properties.product_title={type:text,copy_to:text}"
    assert job(*products, copied, own_search(MATCH))["metrics"]["mrr@10"] == 0.5
    either = {"query": {"multi_match": {"query": "{{ question }}", "fields": ["text", "blurb"]}}}
    assert job(*products, own_search(either))["metrics"]["mrr@10"] == 0.5


def test_a_range_on_numbers_that_were_indexed_as_text_is_refused():
    data = dataset({"a": {"text": "red", "price": "20"}}, {"q": "red"}, {"q": {"a": 1}})
    cheap = own_search({"query": {"bool": {"must": MATCH["query"], "filter": {"range": {"price": {"lt": 100}}}}}})
    fix = "+index.mappings.properties.price.type=double"
    assert fix in refusal(*data, cheap)
    assert job(*data, cheap, fix)["metrics"]["mrr@10"] == 1


def test_a_live_index_keeps_its_own_order_of_ties(engine):
    docs = {f"d{n:02}": {"text": "red"} for n in range(30)}
    data = dataset(docs, {"q": "red"}, {"q": {"d00": 1}})
    with live_index(engine, docs) as name:
        summary = job(*data, *existing(name))
    assert (summary["metrics"]["mrr@10"], summary["warnings"], ranking()) == (1, [], {"q": list(docs)})
    for run in (["job"], ["job/run.tsv", "--qrels", "qrels.json"]):
        ranktrial("evaluate", "--run", *run, "--output-dir", "out")
        assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 1


@pytest.mark.parametrize("more", [{}, {"size": 10}, {"sort": [{"n": "asc"}]}], ids=["plain", "size", "sort"])
def test_a_live_index_scores_each_shard_alone_down_to_the_depth(engine, more):
    data = tied_dataset(900, 12, seed=13)
    docs = {doc["id"]: {"text": doc["text"], "n": len(doc["text"]) % 3} for doc in read_lines("corpus.jsonl")}
    with live_index(engine, docs, {"settings": {"number_of_shards": 3, "number_of_replicas": 0}}) as name:
        job(*data, *existing(name), own_search(MATCH | more))
        bodies = {q["id"]: {"query": {"match": {"text": q["text"]}}} for q in read_lines("queries.jsonl")}
        expected = {qid: direct(engine, name, body | more | {"size": 100}) for qid, body in bodies.items()}
        assert api.explain("job", next(iter(bodies))).warnings == []
    assert ranking() == expected
    rows = sorted(
        (line.split("\t") for line in Path("job/run.tsv").read_text().splitlines()),
        key=lambda row: (float(row[4]), row[2]),
    )
    assert {qid: [row[2] for row in reversed(rows) if row[0] == qid] for qid in expected} == expected


def mrr_of(search):
    return api.evaluate(search, {"q": {"b": 1}}, ["mrr"], queries={"q": "red"}).metrics["mrr"]


@pytest.mark.parametrize(
    ("columns", "mrr"),
    [
        ({"rank": [1, 0, 2], "score": [5, 9, 1]}, 1),
        ({"rank": [4, 2, 7], "score": [5, 9, 1]}, 1),
        ({"rank": [2, 1, 3], "score": [0.5, 0.1, 0.9]}, 1),
        ({"rank": [2, 1, 3], "score": [5, 5, 1]}, 1),
        ({"rank": [2, 1, 3]}, 1),
        ({"rank": [2, 1, 3], "score": [9, 5, 1]}, 0.5),
        ({"rank": [3, 2, 1], "score": [9, 5, 1]}, 0.5),
        ({"rank": [900, 17, 350]}, 0.5),
    ],
    ids=["agree", "gaps", "distances", "tie", "no scores", "stale ranks", "reversed ranks", "sales ranks"],
)
def test_a_frame_is_read_in_the_order_of_its_ranks(columns, mrr):
    assert mrr_of(lambda question, depth: pd.DataFrame({"docno": list("abc"), **columns})) == mrr


def test_so_are_its_records():
    frame = pd.DataFrame({"docno": list("abc"), "rank": [1, 0, 2], "score": [5, 9, 1]})
    assert mrr_of(lambda question, depth: frame.to_dict("records")) == 1


@pytest.mark.parametrize("ranks", [{}, {"rank": [0, 1, 2]}])
def test_a_frame_whose_scores_follow_nothing_is_refused(ranks):
    with pytest.raises(api.EngineError, match="Sort the rows by score"):
        mrr_of(lambda question, depth: pd.DataFrame({"docno": list("abc"), "score": [5, 9, 1], **ranks}))


@pytest.mark.parametrize("name", ["size", "n", "count", "top_n", "num_results", "depth", "k", "top_k", "limit"])
def test_a_default_gives_way_to_the_depth_only_under_a_documented_name(name):
    write("mine.py", f"def search(question, {name}=1000):\n    return [str({name})]\n")
    job(*labelled_queries(1), "search.function=mine.py:search")
    assert ranking()["q0"] == ["100" if name in ("depth", "k", "top_k", "limit") else "1000"]


BY_OFFSET = {"q": "{{ question }}", "n": "{{ depth }}", "from": "{{ offset }}"}
BY_PAGE = {"q": "{{ question }}", "p": "{{ page }}"}


def window(sent, start, size=20, count=50):
    return hits_for(sent["q"], count)[start : start + size]


def numbered(hits, start):
    return [hit | {"place": start + place} for place, hit in enumerate(hits)]


@pytest.mark.parametrize(
    ("template", "hits", "said"),
    [
        (BY_OFFSET, lambda sent: window(sent, 0), "ignores the offset"),
        (BY_OFFSET, lambda sent: window(sent, 0, 10), "ignores the offset"),
        (BY_PAGE, lambda sent: window(sent, 0), "ignores the offset"),
        (BY_OFFSET, lambda sent: window(sent, max(0, int(sent["from"]) - 1)), "overlap"),
        (BY_OFFSET, lambda sent: numbered(window(sent, int(sent["from"]) * 3 // 4), int(sent["from"])), "overlap"),
        (BY_PAGE, lambda sent: window(sent, int(sent["p"]) - 1), "overlap"),
        (BY_PAGE, lambda sent: window(sent, int(sent["p"]) * 20), "Send {{ page - 1 }}"),
    ],
    ids=["ignored", "capped and ignored", "page ignored", "off by one", "numbered", "page as offset", "from 0"],
)
def test_pages_that_lose_hits_are_not_scored(template, hits, said):
    with search_api(lambda sent: as_reply(hits(sent))) as server:
        overrides = [*labelled_queries(), server.search(template=template, page_size=20), "search.cache=true"]
        assert said in ranktrial(*overrides, status=3).err
        assert said in ranktrial(*overrides, status=3).err


def test_an_api_may_repeat_its_last_page_past_the_end():
    counts = {"w0": 20, "w1": 40, "w2": 7, "w3": 45}

    def answer(sent):
        count = counts[sent["q"]]
        return as_reply(window(sent, min(max(0, int(sent["p"]) - 1), (count - 1) // 20) * 20, count=count))

    with search_api(answer) as server:
        summary = job(*labelled_queries(), server.search(template=BY_PAGE, page_size=20))
    assert (list(map(len, ranking().values())), summary["warnings"]) == (list(counts.values()), [])


@pytest.mark.parametrize("chunk", [lambda n: {"sku": f"d{n % 30}", "chunk": n}, lambda n: {"sku": f"d{n // 3}"}])
def test_the_chunks_of_a_document_may_lie_on_several_pages(chunk):
    order = [*range(30), *range(89, 29, -1)]
    with search_api(lambda sent: as_reply([chunk(n) for n in order[int(sent["from"]) :][:20]])) as server:
        job(*labelled_queries(1), server.search(template=BY_OFFSET, page_size=20))
    assert len(ranking()["q0"]) == 30


def test_an_index_is_built_again_if_it_reads_a_file_on_the_cluster(engine):
    words = dataset({"a": "red tent", "b": "blue stove"}, {"q": "shelter"}, {"q": {"a": 1}})
    analysis = {
        "filter": {"same": {"type": "synonym", "synonyms_path": "on-the-cluster.txt"}},
        "analyzer": {"same": {"tokenizer": "standard", "filter": ["same"]}},
    }
    mappings = {"properties": {"text": {"type": "text", "analyzer": "same", "search_analyzer": "standard"}}}
    write("index.json", json.dumps({"settings": {"analysis": analysis}, "mappings": mappings}))
    words += ["index.definition=index.json"]
    rules = Path(engine.local.status().folder, "config", "on-the-cluster.txt")

    rules.write_text("hut, shelter\n")
    first = job(*words)
    rules.write_text("tent, shelter\n")
    second = job(*words, "index.name=with-cluster-file")  # The first index would do as a source to clone.
    third = job(*words)
    assert [one["metrics"]["mrr@10"] for one in (first, second, third)] == [0, 1, 1]
    assert third["warnings"] == []

    assert ranktrial("-m", *words, "search.params.title_boost=1,2,3").err.count("Building it again") == 1
    for one in (second, third):
        engine.request("DELETE", f"/{one['index']['name']}")


@pytest.mark.parametrize(("word", "cause"), [("index.params.b=7", "illegal b"), ("index.params.analyzer=en", "[en]")])
def test_check_refuses_an_index_that_the_engine_would(engine, products, word, cause):
    templates = engine.request("GET", "/_index_template")
    told = refusal("check", *products, word)
    assert (cause in told, "Fix index.params" in told) == (True, True), told
    assert engine.request("GET", "/_index_template") == templates


@pytest.mark.slow
def test_a_shop_with_hundreds_of_attributes_is_indexed_whole_and_shipped_so():
    docs = {"a": {"text": "boots", **{f"attribute_{number}": "yes" for number in range(600)}}, "b": "tent"}
    data = dataset(docs, {"q": "boots"}, {"q": {"a": 1}})
    assert job(*data)["metrics"]["mrr@10"] == 1
    ranktrial("ship", "job", "--output-dir", "release", "--no-check")
    assert read_json("release/index.json")["settings"]["mapping"]["total_fields"]["limit"] > 1200
    told = refusal(*data, "+index.settings.mapping.total_fields.limit=50", status=3)
    job(*data, told.split("as with ")[1].strip().rstrip("."))
