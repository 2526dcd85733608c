"""Remedies and synonyms: each is pasted into a real job, which must gain what the diagnosis said."""

import json
import shlex
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranktrial, refusal, write
from support.diagnoses import DOCS, LABELS, QUERIES, diagnosed, with_pasted
from support.planted_faults import STRICT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
CLAUSE = STRICT["query"]["bool"]["must"]


def ndcg(*overrides, folder="after"):
    return job(*overrides, folder=folder)["metrics"]["ndcg@10"]


def defined(analysis, **title):
    mappings = {"properties": {"title": {"type": "text", **title}}}
    path = write("index.json", json.dumps({"settings": {"analysis": analysis}, "mappings": mappings}))
    return f"index.definition={path}"


def with_synonyms():
    rules = [line for line in Path("why/synonyms.txt").read_text().splitlines() if line]
    analysis = {
        "filter": {"synonyms": {"type": "synonym_graph", "synonyms": rules}},
        "analyzer": {"synonyms": {"tokenizer": "standard", "filter": ["lowercase", "synonyms"]}},
    }
    return defined(analysis, analyzer="standard", search_analyzer="synonyms")


def test_a_pasted_clause_wins_back_what_was_said():
    words = dataset(DOCS, QUERIES, LABELS)
    before = ndcg(*words, own_search(STRICT), folder="job")
    causes = diagnosed()[0]["causes"]
    for cause in ("spelling", "unsearched_field", "other_words"):
        pasted = with_pasted(STRICT, CLAUSE, causes[cause]["paste"])
        assert cause in causes[cause]["helps"]
        assert ndcg(*words, own_search(pasted)) - before == pytest.approx(causes[cause]["won_back"])
    unfiltered = with_pasted(STRICT, json.loads(causes["filtered"]["paste"]), "[]")
    assert ndcg(*words, own_search(unfiltered)) - before == pytest.approx(causes["filtered"]["won_back"]) == 0.1
    assert causes["not_indexed"]["paste"] == "shovel"
    assert "Tried with no gain: lift" in causes["outranked"]["remedy"]
    ranktrial(*shlex.split(causes["unjudged"]["paste"].splitlines()[0])[1:])
    assert "holder" in Path("unjudged.csv").read_text()


def test_the_clause_for_a_mustache_template_has_its_parameter():
    words = [*dataset(DOCS, QUERIES, LABELS), "search.template=t.mustache", "search.question_param=q"]
    write("t.mustache", json.dumps({"query": CLAUSE}).replace("{{ question }}", "{{q}}"))
    before = ndcg(*words, folder="job")
    remedy = diagnosed()[0]["causes"]["spelling"]
    write("t.mustache", f'{{"query": {remedy["paste"]} }}')
    assert ndcg(*words) - before == pytest.approx(remedy["won_back"])


def test_a_field_that_tells_the_relevant_documents_apart_is_boosted():
    docs = {
        "hook": {"title": "Ladder hook", "kind": "hooks"},
        "ladder": {"title": "Tall step ladder", "kind": "ladders"},
    }
    words = [*dataset(docs, {"q": "ladder"}, {"q": {"ladder": 1, "hook": 0}})]
    template = {"query": CLAUSE}
    before = ndcg(*words, own_search(template), folder="job")
    remedy = diagnosed()[0]["causes"]["outranked"]
    assert "words in kind" in remedy["remedy"]
    assert ndcg(*words, own_search(with_pasted(template, CLAUSE, remedy["paste"]))) == 1
    assert remedy["won_back"] == pytest.approx(1 - before)


@pytest.mark.parametrize(
    ("cause", "analyzers"),
    [
        ("word_form", {"analyzer": "forms"}),
        ("joined_or_split", {"analyzer": "parts", "search_analyzer": "query_parts"}),
    ],
)
def test_a_pasted_analyzer_removes_its_cause(cause, analyzers):
    words = [*dataset(DOCS, QUERIES, LABELS), own_search(STRICT)]
    job(*words)
    job(*words, defined(json.loads(diagnosed()[0]["causes"][cause]["paste"])["analysis"], **analyzers))
    assert diagnosed()[1][cause]["lost"] == 0


def test_the_synonyms_load_in_the_engine_and_do_there_what_was_said():
    docs = DOCS | {"fence": {"title": "1,000 ft fence wire", "in_stock": True}}
    docs["cover"] = {"title": "Soft washable couch cover", "in_stock": True}
    docs["post"] = {"title": "4 in. x 6 in. post", "in_stock": True}
    queries = QUERIES | {"corner": "corner couch", "couch": "couch", "wire": "1,000ft wire", "post": "4x6 post"}
    labels = LABELS | {"corner": {"sofa-3": 1}, "couch": {"cover": 1}, "wire": {"fence": 1}, "post": {"post": 1}}
    words = [*dataset(docs, queries, labels), own_search(STRICT)]
    before = ndcg(*words, "index=standard", folder="job")
    rules = {rule["term"]: rule for rule in diagnosed()[0]["synonyms"]}
    couch = rules["couch"]
    assert (couch["synonym"], sorted(couch["helps"]), couch["hurts"]) == ("sofa", ["corner", "other_words"], ["couch"])
    assert {term for term, rule in rules.items() if not rule["fits_one_query"]} == {"couch"}
    text = Path("why/synonyms.txt").read_text()
    assert "Fits only one query.\nspliter => spliter, splitter\n" in text
    assert "hurts 1 ('couch').\ncouch => couch, sofa\n" in text
    assert r"1\,000ft => " in text
    assert "\n4x6 => 4x6, 4 in x 6\n" in text
    assert ndcg(*words, with_synonyms()) - before == pytest.approx(sum(rule["won_back"] for rule in rules.values()))


def test_a_rule_that_loses_is_shown_and_left_out():
    docs = {"pc0": {"title": "Fast silver Alpha notebook"}, "pc1": {"title": "Beta notebook, light and black"}}
    docs |= {f"paper{n}": {"title": "Notebook"} for n in range(12)} | {"bag": {"title": "Laptop bag"}}
    labels = {"a": {"pc0": 1, "pc1": 1, "bag": 1}, "b": {"pc0": 1, "pc1": 1, "bag": 1}}
    job(*dataset(docs, {"a": "laptop", "b": "Laptop"}, labels))
    summary, rows = diagnosed()
    assert rows["a"]["suggestion"] == "notebook"
    assert summary["synonyms"][0]["won_back"] < 0
    assert all(line.startswith("#") for line in Path("why/synonyms.txt").read_text().splitlines() if line)


def test_edited_synonyms_and_a_users_own_are_never_lost():
    job(*dataset(DOCS, QUERIES, LABELS), own_search(STRICT))
    diagnosed()
    write("why/synonyms.txt", "mine, my own\n")
    for _ in range(3):
        diagnosed()
    [kept] = Path("why").glob("synonyms.edited-*.txt")
    assert kept.read_text() == "mine, my own\n"
    assert "spliter" in Path("why/.previous/synonyms.txt").read_text()
    own = write("conf/synonyms.txt", "tv, television\n")
    assert "would replace a file" in refusal("diagnose", "job", "--output-dir", "conf")
    assert own.read_text() == "tv, television\n"
    assert "a job's folder" in refusal("diagnose", "job", "--output-dir", "job")
