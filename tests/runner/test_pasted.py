"""What people bring from a cluster, and searches that are no plain words."""

import json
import random
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, refusal, write, write_lines


@pytest.fixture
def shop():
    return dataset({"a": "red tent", "b": "blue stove"}, {"q": "shelter", "r": "stove"}, {"q": {"a": 1}, "r": {"b": 1}})


def test_a_console_request(shop):
    body = """{
      // Only the text.
      "query": {"script_score": {"query": {"match": {"text": "{{ question }}"}}, /* all alike */
        "script": {"source": \"""
          String s = "// no comment";
          return 7;\"""}}}}"""
    words = [*shop, "search=custom", "search.template=search.json"]
    write("search.json", f"# Production\nPOST /shop/_search?pretty\n{body}")
    job(*words)
    assert ranking() == {"r": ["b"]}
    write("search.json", f"GET shop/_search?search_pipeline=hybrid\n{body}")
    assert "'search_pipeline', which would be lost" in refusal(*words)


def test_the_users_synonyms_are_part_of_the_index(shop):
    analysis = {
        "filter": {"same": {"type": "synonym_graph", "synonyms_path": "analysis/synonyms.txt", "updateable": True}},
        "analyzer": {"same": {"tokenizer": "standard", "filter": ["same"]}},
    }
    mappings = {"properties": {"text": {"type": "text", "analyzer": "standard", "search_analyzer": "same"}}}
    write("index/shop.json", "PUT shop\n" + json.dumps({"settings": {"analysis": analysis}, "mappings": mappings}))
    assert "neither here nor on the cluster" in refusal(*shop, "index.definition=index/shop.json")
    results = []
    for rules in ("# Ours\r\n\r\nshelter, tent\r\n", "shelter, hut\n"):
        write("index/analysis/synonyms.txt", rules)
        results.append(job(*shop, "index.definition=index/shop.json", folder=f"job{len(results)}"))
    assert [result["metrics"]["mrr@10"] for result in results] == [1, 0.5]
    assert results[0]["index"]["name"] != results[1]["index"]["name"]
    assert job("--config", "job0/config.yaml")["index"]["name"] == results[0]["index"]["name"]


def test_rank_evals_requests_can_be_sent_as_they_are(shop):
    request = {"id": "r", "request": {"query": {"ids": {"values": ["b"]}}}, "ratings": [{"_id": "b", "rating": 1}]}
    write("rated.json", json.dumps({"requests": [request]}))
    job(*shop[:2], "dataset.qrels=rated.json", "search=custom", "search.template='{{ query.request }}'")
    assert ranking() == {"r": ["b"]}


@pytest.mark.parametrize("text", ["{{ query | lower }}", "{{ query ~ '*' }}"])
def test_the_query_object_is_never_searched_for_as_text(shop, text):
    assert "{{ question }}" in refusal(*shop, own_search({"query": {"match": {"text": text}}}))


def test_word_labels_in_a_config(shop):
    write("qrels.json", json.dumps({"r": {"b": "Exact", "a": "No"}}))
    for mapped in (["dataset.label_map={Exact:2,No:0}"], ["dataset.label_map.Exact=2", "dataset.label_map.No=0"]):
        assert job(*shop, *mapped, "metrics.measures=[cg]")["metrics"] == {"cg": 2}


def test_a_query_of_thousands_of_words(shop):
    write_lines("queries.jsonl", [{"id": "r", "text": " ".join(f"w{n}" for n in range(9000)) + " stove"}])
    assert job(*shop)["metrics"]["mrr@10"] == 1


@pytest.mark.parametrize("as_words", [False, True])
def test_sparse_vectors_score_by_their_dot_product(as_words):
    rng, terms = random.Random(1), [".", "u.s.", "##ing", '"', "{{x}}", "*", "é", *(f"t{n}" for n in range(9))]
    docs = {f"d{n}": {term: rng.randrange(300) for term in rng.sample(terms, 6)} for n in range(20)}
    asked = {term: rng.randrange(1, 90) for term in [*terms, "absent"]}
    words = dataset({doc: {"contents": "", "vector": vector} for doc, vector in docs.items()}, {}, {"q": {"d1": 1}})
    repeated = " ".join(term for term, weight in asked.items() for _ in range(weight))
    write("queries.jsonl", f"q\t{repeated}\n" if as_words else json.dumps({"qid": "q", "vector": asked}))
    assert "warning" not in ranktrial(*words, "search=sparse", "output_dir=job").err
    scores = {line.split("\t")[2]: float(line.split("\t")[4]) for line in Path("job/run.tsv").read_text().splitlines()}
    assert scores == {doc: sum(asked[term] * weight for term, weight in vector.items()) for doc, vector in docs.items()}


def test_a_missing_field_of_features_is_refused(shop):
    write("queries.jsonl", "q\ta red tent\n")
    assert "searches only 'vector_terms', which" in refusal(*shop, "search=sparse")
