"""explain, against the scores and the matches of the engine itself."""

import re

import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, read_lines, refusal
from support.live_indexes import existing, live_index

import ranktrial as api

pytestmark = pytest.mark.slow

DOCS = {
    "a": {"title": "Red running shoes", "text": "red shoe \x1b[31m", "price": 80, "brand": "Acme"},
    "b": {"title": "Blue shoe", "text": "shoes in red", "price": 20, "brand": "Zed"},
    "c": {"title": "Socks", "text": "wool", "price": 5, "brand": "Zed"},
}
TITLE = {"match": {"title": "{{ question }}"}}
BOTH = {"query": "{{ question }}", "fields": ["title^2", "text"]}
BY_PRICE = {"field": "price", "modifier": "log1p"}


@pytest.fixture
def data(engine):
    return [*dataset(DOCS, {"q": "red shoes"}, {"q": {"a": 2, "c": 1}}), "index.settings.number_of_shards=2"]


def reason(doc, folder="job"):
    [document] = api.explain(folder, "q", doc).documents
    return document.jobs["job"].searches["search"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query": {"multi_match": BOTH | {"tie_breaker": 0.3}}}, "text: shoe"),
        ({"query": {"multi_match": BOTH | {"type": "cross_fields"}}}, "title: shoe"),
        (
            {"query": {"function_score": {"query": TITLE, "field_value_factor": BY_PRICE}}},
            "times 1.91: log1p(price)",
        ),
        ({"query": {"function_score": {"query": TITLE, "field_value_factor": BY_PRICE, "boost_mode": "sum"}}}, "price"),
        ({"query": {"script_score": {"query": TITLE, "script": {"source": "_score * 2 + 1"}}}}, "script _score * 2"),
        (
            {"query": {"boosting": {"positive": TITLE, "negative": {"match_all": {}}, "negative_boost": 0.2}}},
            "boosting",
        ),
        (
            {"query": {"bool": {"must": TITLE, "should": {"constant_score": {"filter": {"term": {"price": 80}}}}}}},
            "price: 80.0 (constant score)",
        ),
        (
            {
                "query": TITLE,
                "rescore": {"query": {"rescore_query": {"match_phrase": {"text": "red shoe"}}, "query_weight": 0.5}},
            },
            'text: "red shoe"',
        ),
    ],
)
def test_the_parts_add_up_to_the_score_in_the_run(data, body, named):
    job(*data, own_search(body))
    explained = api.explain("job", "q", "a")
    standing = explained.documents[0].jobs["job"]
    parts = standing.searches["search"].parts
    assert sum(part.score for part in parts) == pytest.approx(standing.score, rel=1e-5)
    assert standing.rank == ranking()["q"].index("a") + 1
    assert "title: red" in [part.name for part in parts]
    assert any(named in part.name for part in parts), parts
    assert (explained.warnings, standing.searches["search"].notes) == ([], [])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (
            {"query": {"match": {"title": {"query": "{{ question }}", "operator": "and"}}}},
            "(operator and). Its title lacks 'red'.",
        ),
        ({"query": {"match_phrase": {"text": "{{ question }}"}}}, "not together as needed"),
        (
            {
                "query": {
                    "function_score": {"query": {"bool": {"must": TITLE, "filter": {"range": {"price": {"gte": 50}}}}}}
                }
            },
            'It fails the filter range price {"gte": 50}. Its price is 20.',
        ),
        ({"query": {"bool": {"must": TITLE, "must_not": {"term": {"brand.keyword": "Zed"}}}}}, "shut out by must_not"),
        (
            {"query": {"bool": {"should": [TITLE, {"term": {"price": 80}}], "minimum_should_match": 2}}},
            "meets 1 of the 2",
        ),
        ({"query": TITLE, "post_filter": {"term": {"price": 80}}}, "It fails the post_filter term price 80."),
        ({"query": TITLE, "min_score": 0.4}, "below min_score"),
    ],
)
def test_a_missed_document_shows_the_clause_that_it_fails(data, body, said):
    job(*data, own_search(body))
    assert (ranking()["q"], reason("a").failures) == (["a"], [])
    assert said in reason("b").failures[0]


def test_two_jobs_stand_side_by_side(data):
    job(*data)
    job(*data, "index=standard", folder="before")
    out = ranktrial("explain", "job", "RED  shoes", "a", "--baseline", "before").out
    assert "job: In title, the query is [red, shoe]; the document has [red, run, shoe]." in out
    assert "baseline: In text, the query is [red, shoes]; the document has [red, shoe, 31m]. Missing: [shoes]." in out
    [row] = [line.split() for line in out.splitlines() if line.startswith("title: red")]
    shares = [
        part.score / one.score
        for one in (reason("a"), reason("a", "before"))
        for part in one.parts
        if part.name == "title: red"
    ]
    assert [row[3], row[5], *row[6:]] == [*(f"{share:.0%}" for share in shares), "1", "1", "3"]
    brief = ranktrial("explain", "job", "q", "--baseline", "before").out
    assert "c (job): It fails the query multi_match on title, text" in brief
    assert "\x1b" not in out + brief


def test_a_chunked_document_shows_its_best_passage(engine):
    data = dataset({"a": "blue sock " * 9 + "red shoe " * 4}, {"q": "red"}, {"q": {"a": 1}})
    job(*data, "chunking=fixed", "chunking.size=40")
    assert reason("a").parts[0].name == "text: red"
    assert "passages, this is the best." in ranktrial("explain", "job", "q", "a").out


def test_a_token_is_missing_only_if_the_index_says_so(engine):
    synonyms = {"tokenizer": "standard", "filter": ["lowercase", "same"]}
    definition = {
        "settings": {
            "analysis": {
                "analyzer": {"wide": synonyms},
                "filter": {"same": {"type": "synonym", "synonyms": ["shoe, boot"]}},
            }
        },
        "mappings": {
            "properties": {
                "title": {"type": "text", "copy_to": "all"},
                "all": {"type": "text", "analyzer": "standard", "search_analyzer": "wide"},
            }
        },
    }
    data = dataset(DOCS, {"q": "blue boot sandal"}, {"q": {"b": 1}})
    with live_index(engine, DOCS, definition) as name:
        job(
            *data,
            *existing(name),
            own_search({"query": {"match": {"all": {"query": "{{ question }}", "operator": "and"}}}}),
        )
        assert reason("b").failures == ["It fails the query match on all (operator and). Its all lacks 'sandal'."]
        job(
            *data,
            *existing(name),
            own_search({"query": {"match": {"title": {"query": "{{ question }} shoo", "fuzziness": 1}}}}),
        )
        assert reason("b").tokens[0].missing == ["boot", "sandal"]
        job(*data, *existing(name), own_search({"query": {"query_string": {"query": "{{ question }} -brand:zed"}}}))
        assert reason("b").failures == ['It fails the query query_string "blue boot sandal -brand:zed" on *.']
        job(
            *data,
            *existing(name),
            own_search({"query": {"multi_match": {"query": "{{ question }}", "fields": ["titel", "brand"]}}}),
        )
        assert "The index has no field 'titel'" in reason("b").failures[0]


def test_past_a_rescore_window_and_after_a_sort(engine):
    docs = {f"d{n:02}": {"title": "red " + "x " * n, "price": n} for n in range(30)}
    data = dataset(docs, {"q": "red"}, {"q": {"d29": 1}})
    job(
        *data,
        own_search(
            {"query": TITLE, "rescore": {"window_size": 5, "query": {"rescore_query": TITLE, "query_weight": 0.1}}}
        ),
    )
    explained = api.explain("job", "q", "d29")
    standing = explained.documents[0].jobs["job"]
    assert (standing.searches["search"].score, explained.warnings) == (pytest.approx(standing.score), [])
    assert re.search(r"past the rescore window .* -90%", ranktrial("explain", "job", "q", "d29").out)
    job(*data, own_search({"query": TITLE, "sort": [{"price": "desc"}]}))
    out = ranktrial("explain", "job", "q", "d29").out
    assert "Rank 1 of 30.\n" in out
    assert "sorted by price" in out


def test_span_labels_mark_the_chunks_that_match(engine):
    job("dataset=spans")
    job("dataset=spans", "chunking.size=400", folder="small")
    row = next(row for row in read_lines("job/per_query.jsonl") if 0 < row["mrr@10"] < 1)
    explained = api.explain("job", row["qid"], baseline="small")
    first = next(document for document in explained.documents if document.label)
    assert first.jobs["job"].rank == round(1 / row["mrr@10"])
    assert first.jobs["baseline"].searches["search"].tokens
    assert "has the chunk" in ranktrial("explain", "job", row["qid"], first.id.partition(":")[0]).out


def test_a_live_index_with_a_search_analyzer_and_a_change_since(engine):
    title = {"type": "text", "analyzer": "english", "search_analyzer": "whitespace"}
    data = dataset(DOCS, {"q": "red shoes"}, {"q": {"Acme": 1}})
    with live_index(engine, DOCS, {"mappings": {"properties": {"title": title}}}) as name:
        job(*data, *existing(name), "index.id_field=brand", own_search({"query": TITLE}), "search.verbatim=true")
        [tokens] = reason("Acme").tokens
        assert (tokens.query, tokens.missing) == (["red", "shoes"], ["shoes"])
        engine.request("PUT", f"/{name}/_doc/d?refresh", {"title": "red", "brand": "New"})
        assert "has changed since it ran" in ranktrial("explain", "job", "q", "Acme").err


def test_what_cannot_be_explained(engine, data):
    name = job(*data, "index.params.k1=0.77")["index"]["name"]
    assert "Did you mean 'red shoes'" in refusal("explain", "job", "red shoos")
    assert "no document 'z'" in refusal("explain", "job", "q", "z")
    engine.request("DELETE", f"/{name}")
    assert "ranktrial --config job/config.yaml" in refusal("explain", "job", "q")
