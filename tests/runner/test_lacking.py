"""Definitions and searches that need a plugin or a field type which the engine lacks."""

import json

import pytest
from elasticsearch import Elasticsearch
from support.commands import dataset, job, own_search, ranking, refusal, write

from ranktrial import Document, ElasticsearchIrEvaluator, InputError
from ranktrial.backends.elastic.indexing.foreign_types import StandIns
from ranktrial.backends.elastic.vectors import EXACT


def copy_of(definition, **fields):
    write("index.json", json.dumps(definition))
    docs = {"a": {"text": "red", **fields}, "b": {"text": "red red"}}
    return [*dataset(docs, {"q": "red"}, {"q": {"a": 1}}), "index.definition=index.json"]


def analysis(kind, **part):
    return {"settings": {"analysis": {kind: {"mine": part}}}}


def text_field(**mapping):
    return {"mappings": {"properties": {"text": {"type": "text", **mapping}}}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("definition", "plugin"),
    [
        (analysis("analyzer", tokenizer="kuromoji_tokenizer"), "kuromoji"),
        (analysis("analyzer", tokenizer="standard", filter=["icu_folding"]), "icu"),
        (analysis("tokenizer", type="sudachi_tokenizer"), "sudachi"),
        (analysis("filter", type="phonetic"), "phonetic"),
        (text_field(analyzer="nori"), "nori"),
        (text_field(analyzer="standard", search_analyzer="smartcn"), "smartcn"),
        (text_field(analyzer="polish"), "stempel"),
        (text_field(type="icu_collation_keyword"), "icu"),
    ],
)
def test_a_missing_plugin_is_named(definition, plugin):
    message = refusal(*copy_of(definition))
    assert f"the plugin analysis-{plugin}" in message
    assert ("index=cjk" in message) == (plugin not in ("phonetic", "stempel"))


@pytest.mark.slow
def test_so_is_one_that_only_a_document_or_a_search_needs_and_a_typo_is_none():
    dynamic = {"dynamic_templates": [{"texts": {"match": "text", "mapping": {"type": "text", "analyzer": "nori"}}}]}
    assert "analysis-nori" in refusal(*copy_of({"mappings": dynamic}), status=3)
    search = own_search({"query": {"match": {"text": {"query": "{{ question }}", "analyzer": "kuromoji"}}}})
    assert "analysis-kuromoji" in refusal(*copy_of(text_field()), search, status=3)
    assert "plugin" not in refusal(*copy_of(text_field(analyzer="kuromoji_mine")))


@pytest.mark.slow
def test_the_evaluator_names_it_too(engine):
    evaluator = ElasticsearchIrEvaluator(Elasticsearch(engine.url))
    evaluator.set_text_field_config({"analyzer": "kuromoji"})
    with pytest.raises(InputError, match="the plugin analysis-kuromoji"):
        evaluator.index([Document(id="a", text="電気ケトル")])


MAPPINGS = {
    "dynamic_templates": [{"models": {"path_match": "ml.*", "mapping": {"type": "sparse_vector"}}}],
    "properties": {
        "text": {"type": "text", "copy_to": "meaning", "fields": {"deep": {"type": "semantic_text"}}},
        "meaning": {"type": "semantic_text", "inference_id": "elser"},
        "summary": {"type": "semantic_text", "fields": {"words": {"type": "text"}}},
        "terms": {"type": "sparse_vector"},
        "labels": {"type": "flattened"},
        "tags": {"type": "alias", "path": "labels"},
        "short": {"type": "flattened", "ignore_above": 3},
        "parts": {"type": "nested", "properties": {"vector": {"type": "dense_vector", "dims": 2}}},
    },
}
RED = {"term": {"labels.colour": "red"}}
SPOILT = {
    "a match on semantic text": ({"match": {"meaning": "x"}}, "meaning"),
    "a multi-field": ({"multi_match": {"query": "x", "fields": ["text", "text.deep^2"]}}, "text.deep"),
    "a wildcard": ({"multi_match": {"query": "x", "fields": ["mean*"]}}, "meaning"),
    "no fields": ({"simple_query_string": {"query": "x"}}, "text.deep"),
    "a field in the text": ({"query_string": {"query": "terms:x", "fields": ["text"]}}, "terms"),
    "a sparse query": ({"sparse_vector": {"field": "terms", "inference_id": "elser", "query": "x"}}, "terms"),
    "a dynamic field": ({"term": {"ml.tokens": "x"}}, r"ml\.\*"),
    "a filter on what is not indexed": ({"bool": {"filter": {"exists": {"field": "parts.vector"}}}}, "parts.vector"),
    "a filter on a flattened field with options": ({"bool": {"filter": {"term": {"short.a": "x"}}}}, "short"),
    "a score from a flattened field": ({"bool": {"should": [RED]}}, "labels"),
    "an alias": ({"term": {"tags": "red"}}, "labels"),
    "a script's param": ({"script": {"script": {"source": "doc[params.f].size()", "params": {"f": "terms"}}}}, "terms"),
    "a script": ({"bool": {"filter": {"script": {"script": "doc['labels.size'].value == 'x'"}}}}, "labels"),
}


@pytest.mark.parametrize(("query", "name"), SPOILT.values(), ids=SPOILT)
def test_a_search_that_would_rank_differently_is_refused_by_name(query, name):
    stand_ins = StandIns()
    stand_ins.replace_in({}, MAPPINGS, EXACT)
    with pytest.raises(InputError, match=f"searches '{name}'"):
        stand_ins.refuse_searches([{"query": query}], ["*"], "search")


@pytest.mark.slow
def test_the_other_searches_run_on_the_copy():
    settings = {"index.mapping.exclude_source_vectors": True, "index.query.default_field": ["summary.words"]}
    fields = {"summary": "red", "terms": {"a.b": 1}, "labels": {"colour": "red"}, "ml": {"tokens": {"x": 2}}}
    copy = copy_of({"settings": settings, "mappings": MAPPINGS}, parts=[{"vector": [1, 2]}], **fields)
    words = {"match": {"text": "{{ question }}"}}
    for query, found in [
        (words, ["b", "a"]),
        ({"bool": {"must": words, "filter": RED}}, ["a"]),
        ({"multi_match": {"query": "{{ question }}"}}, ["a"]),
    ]:
        job(*copy, own_search({"query": query}))
        assert sorted(ranking()["q"]) == sorted(found)
    assert "its type, semantic_text" in refusal(*copy, own_search({"query": {"match": {"meaning": "{{ question }}"}}}))
