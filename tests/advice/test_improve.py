"""improve, on a real engine: what it finds, what it leaves alone, and that its verdict is honest."""

import json
import random
from pathlib import Path

import pytest
import yaml
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, refusal, write, write_lines
from support.hardware import TABLE, hardware
from support.live_indexes import existing, live_index
from support.null_labels import null_dataset
from support.planted_faults import STRICT, depot_ratings

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
WINNER = ["--config-dir", "better", "experiment=winner"]
MATCH = '{"match": {"title": {"query": "{{ question }}", "operator": "and"}}}'


def improved(*overrides):
    """Returns the selection, and the signals by name."""
    ranktrial("improve", *overrides, "output_dir=better")
    signals = read_json("better/improvement.json")["signals"]
    return read_json("better/matrix.json")["selection"], {signal["name"]: signal for signal in signals}


def test_the_winner_is_ordinary_config_that_gives_the_improved_job():
    selection, signals = improved(*TABLE)
    assert selection["verdict"] == "better"
    assert "units_sold_high" in signals
    assert len(signals) <= 6
    assert all(
        signal["gain"] > 0 and float(f"{signal['weight']:.2g}") == signal["weight"] for signal in signals.values()
    )
    before = read_json("better/0/metrics.json")["metrics"]["ndcg@10"]
    after = job(*WINNER)["metrics"]["ndcg@10"]
    assert ranking() == ranking("better/1")
    assert after - before == pytest.approx(selection["held_out_delta"], abs=0.02)
    winner = yaml.safe_load(Path("better/experiment/winner.yaml").read_text())
    assert {name: signal["weight"] for name, signal in signals.items()}.items() <= winner["search"]["params"].items()
    subfields = [name for field in winner["index"]["mappings"]["properties"].values() for name in field["fields"]]
    assert all(name == "keyword" or f".{name}" in json.dumps(winner["search"]) for name in subfields)
    ranktrial("-m", *WINNER, "search.params.units_sold_high=0,0.2", "output_dir=sweep")
    assert read_json("sweep/matrix.json")["selection"]["verdict"] == "better"
    report = Path("better/report.md").read_text()
    assert all(part in report for part in ("units_sold_high", "## Got better", "## Got worse", "The index takes"))


def test_the_fitted_job_is_never_compared_on_the_queries_that_it_was_fitted_to():
    selection, _ = improved(*TABLE)
    assert ranking("better/held_out") != ranking("better/1")
    assert api.compare("better/0", "better/1").selection["held_out_delta"] == selection["held_out_delta"]
    plain = api.compare("better/0/run.tsv", "better/held_out/run.tsv", "better/0/qrels.txt").selection
    assert selection["ci_high"] - selection["ci_low"] > 1.1 * (plain["ci_high"] - plain["ci_low"])
    assert "better/1" in refusal("diagnose", "better/held_out")
    assert "better/1" in refusal("ship", "better/held_out")
    ranktrial("diagnose", "better/1")
    job(*TABLE, folder="better")
    assert not Path("better/held_out").exists()
    assert Path("better/.previous/improvement.json").is_file()


def test_no_label_has_a_part_in_how_its_own_query_is_searched():
    docs, queries, labels = hardware()
    improved(*dataset(docs, queries, labels))
    before = read_json("better/held_out/details.json")["requests"]
    by_fold = {}
    for qid, request in before.items():
        by_fold.setdefault(json.dumps(request["search"]["query"]).replace(queries[qid], ""), []).append(qid)
    fold = min((qids for qids in by_fold.values() if len(qids) > 20), key=len)
    assert len(fold) < len(queries) / 4
    upside_down = {qid: {doc: 3 - label for doc, label in labels[qid].items()} for qid in fold}
    improved(*dataset(docs, queries, labels | upside_down))
    after = read_json("better/held_out/details.json")["requests"]
    changed = {qid for qid in queries if before[qid]["search"]["query"] != after[qid]["search"]["query"]}
    assert changed
    assert changed.isdisjoint(fold)


@pytest.mark.parametrize("seed", range(3))
def test_where_nothing_can_help_the_winner_is_the_present_search(seed):
    outcome = ranktrial("improve", *dataset(*null_dataset(seed)), "output_dir=better")
    assert "Keep the present search." in outcome.out
    assert read_json("better/matrix.json")["selection"]["verdict"] != "better"
    job(*WINNER)
    assert ranking() == ranking("better/0")


TEMPLATES = {
    "a filter": ("t.json", json.dumps(STRICT)),
    "a post_filter": ("t.json", f'{{"query": {MATCH}, "post_filter": {{"term": {{"in_stock": true}}}} }}'),
    "Jinja": (
        "t.j2",
        '{"query": {"bool": {"must": [' + MATCH.replace('"{{ question }}"', "{{ question | tojson }}") + "]"
        '{% if query.stocked %}, "filter": {"term": {"in_stock": {{ query.stocked }} }}{% endif %} }}}',
    ),
    "Mustache": ("t.mustache", json.dumps(STRICT).replace("{{ question }}", "{{query}}")),
    "a function_score": (
        "t.json",
        json.dumps(
            {"query": {"function_score": STRICT | {"field_value_factor": {"field": "units_sold", "modifier": "ln2p"}}}}
        ),
    ),
    "a query string": (
        "t.json",
        '{"query": {"query_string": {"query": "({{ question | lucene }}) AND in_stock:true", "fields": ["title"]}}}',
    ),
}


@pytest.mark.parametrize(("file", "text"), TEMPLATES.values(), ids=TEMPLATES)
def test_the_users_filters_always_hold(file, text):
    docs, queries, labels = hardware()
    with_field = {qid: {"text": question, "stocked": True} for qid, question in queries.items()}
    selection, _ = improved(*dataset(docs, with_field, labels), f"search.template={write(file, text)}")
    assert selection["verdict"] == "better"
    job(*WINNER)
    for folder in ("job", "better/held_out"):
        assert all(docs[doc]["in_stock"] for hits in ranking(folder).values() for doc in hits)


@pytest.mark.parametrize(
    "text",
    [
        "({{ question | lucene }}){% if query.get('brand') %} AND brand:{{ query.brand }}{% endif %}",
        "({{ question | lucene }}) AND brand:halden",
    ],
)
def test_a_filter_within_the_clause_holds_though_the_first_query_does_not_show_it(text):
    docs, queries, labels = hardware()
    asked = {qid: {"text": question, "brand": "halden"} for qid, question in queries.items()}
    first = {"first": {"text": "halden brand and drill"}}
    template = {"query": {"query_string": {"query": text, "fields": ["title"]}}}
    improved(*dataset(docs, first | asked, labels), own_search(template))
    hits = {doc for qid, hits in ranking("better/1").items() if qid != "first" for doc in hits}
    assert {docs[doc]["brand"] for doc in hits} == {"Halden"}


@pytest.mark.parametrize("role", ["must", "should"])
def test_a_filter_on_the_querys_words_holds(role):
    docs, queries, labels = null_dataset(0, queries=30)
    for qid, rated in labels.items():
        for number, (doc, label) in enumerate(rated.items()):
            docs[doc] |= {"sales": 10**label, "tags": queries[qid] if number % 4 else "none"}
    clauses = {"filter": {"match": {"tags": "{{ question }}"}}, role: {"match": {"title": "{{ question }}"}}}
    selection, signals = improved(*dataset(docs, queries, labels), own_search({"query": {"bool": clauses}}))
    assert (selection["verdict"], "sales_high" in signals) == ("better", True)
    assert all(docs[doc]["tags"] != "none" for hits in ranking("better/1").values() for doc in hits)


def test_a_template_that_highlights_keeps_its_clause():
    _, signals = improved(
        *dataset(*hardware()), own_search({"query": json.loads(MATCH), "highlight": {"fields": {"title": {}}}})
    )
    assert "present" in signals
    assert 1 < len(signals) <= 6


def test_synonyms_are_learnt_where_only_they_can_help():
    rng, pairs = random.Random(0), {"couch": "sofa", "torch": "flashlight", "cupboard": "cabinet"}
    colours = ["red", "green", "blue", "black", "white", "brown", "grey", "pink", "gold", "teal"]
    things = [*pairs.values(), "lamp", "rug", "vase", "bin", "box", "mat", "pot"]
    docs = {f"{c}-{thing}": {"title": f"{c} {thing} m{rng.randrange(999)}"} for c in colours for thing in things}
    queries = {f"{c}-{word}": f"{c} {word}" for c in colours for word in pairs}
    labels = {
        f"{c}-{word}": {f"{c}-{thing}": int(thing == pairs[word]) for thing in things}
        for c in colours
        for word in pairs
    }
    selection, signals = improved(*dataset(docs, queries, labels))
    assert (selection["verdict"], list(signals)) == ("better", ["synonyms"])
    assert sorted(read_json("better/improvement.json")["synonyms"]) == [
        f"{a} => {a}, {b}" for a, b in sorted(pairs.items())
    ]
    assert job(*WINNER)["metrics"]["ndcg@10"] == 1


def with_vectors():
    """The vectors know how good a document is, and only the words know what it is about."""
    docs, queries, labels = null_dataset(0, queries=30)
    docs = {doc: docs[doc] | {"vector": [label, 1]} for rated in labels.values() for doc, label in rated.items()}
    return dataset(docs, {qid: {"text": text, "vector": [1, 0]} for qid, text in queries.items()}, labels)


def test_the_vector_search_is_a_signal():
    selection, signals = improved(*with_vectors())
    assert selection["verdict"] == "better"
    assert "vector" in signals
    assert "embedding" in refusal("ship", "better")
    assert improved(*with_vectors(), "search=hybrid")[0]["verdict"] == "no_detectable_difference"
    assert "vector" not in read_json("better/improvement.json")["tried"]


def test_a_gain_that_unjudged_hits_may_explain_is_undecided_and_has_no_winner():
    selection, _ = improved(*with_vectors(), "search=dense")
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "unjudged")
    assert selection["held_out_delta"] > 0.5
    assert not Path("better/experiment/winner.yaml").exists()
    assert "its verdict is undecided" in refusal("ship", "better")


def test_a_live_index_gets_no_write_and_its_own_fields_are_used(engine):
    docs, queries, labels = hardware()
    words = dataset(docs, queries, labels)
    with live_index(engine, docs) as name:
        before = engine.request("GET", "/_all/_mapping"), engine.request("GET", f"/{name}/_stats/indexing")["_all"]
        outcome = ranktrial("improve", words[0], *words[2:], *existing(name), own_search(STRICT), "output_dir=better")
        assert before == (
            engine.request("GET", "/_all/_mapping"),
            engine.request("GET", f"/{name}/_stats/indexing")["_all"],
        )
        assert "improved is better" in outcome.out
        assert "ranktrial export" in outcome.out
        assert "No reindex is needed" in ranktrial("ship", "better", "--output-dir", "release").out
        assert before[0] == engine.request("GET", "/_all/_mapping")


def test_a_judge_labels_the_new_hits_first():
    docs, queries, labels = hardware()
    grades = {f"{queries[qid]}|{docs[doc]['title']}": label for qid in labels for doc, label in labels[qid].items()}
    asked = []

    def judge(question, document):
        asked.append(question)
        return grades.get(f"{question}|{document['title']}", 0)

    words = dataset(docs, dict(list(queries.items())[:60]), {})[:-1]
    result = api.improve([*words, own_search(STRICT), "output_dir=better"], judge=judge)
    assert (result.verdict, result.selection["provisional"]) == ("better", True)
    assert result.metrics["improved"]["judged@10"] == result.metrics["present"]["judged@10"] == 1
    assert len(asked) == len(Path("better/1/qrels.txt").read_text().splitlines())
    asked.clear()
    with pytest.warns(api.RanktrialWarning):
        api.improve([*words, own_search(STRICT), "judge.max_pairs=500", "output_dir=better"], judge=judge)
    assert len(asked) == 500


def test_a_winner_can_be_improved_again_and_chunks_too():
    improved(*TABLE)
    ranktrial("improve", *WINNER, "output_dir=again")
    assert ranking("again/0") == ranking("better/1")
    assert read_json("again/matrix.json")["selection"]["verdict"] != "worse"
    assert improved("dataset=spans")[0]["measure"] == "char_recall@4000chars"


def test_what_cannot_be_improved_is_refused():
    words = dataset(*hardware())
    assert "dataset.qrels or a judge" in refusal("improve", *words[:-1])
    assert "outside the engine" in refusal("improve", *words, "search.url=http://127.0.0.1:9/?q={{question}}")
    assert "sorts by a field" in refusal("improve", *words, own_search(STRICT | {"sort": [{"units_sold": "desc"}]}))
    assert "has no match" in refusal("improve", *words, own_search({"query": {"prefix": {"title": "{{ question }}"}}}))


def test_home_depot_gains_on_other_queries_what_was_promised(shared):
    products, (learning, others) = depot_ratings(shared, 1000, 1000)
    write_lines("products.jsonl", products)
    write_lines("learning.jsonl", learning)
    write_lines("others.jsonl", others)
    data = ["dataset=files", "dataset.corpus=products.jsonl", "dataset.scale=[1,3]"]
    selection, signals = improved(*data, "dataset.qrels=learning.jsonl")
    before, after = (job(*words, "dataset.qrels=others.jsonl")["metrics"]["ndcg@10"] for words in (data, WINNER))
    assert (selection["verdict"], len(signals) <= 6) == ("better", True)
    assert after >= 1.08 * before
    assert selection["held_out_delta"] == pytest.approx(after - before, abs=0.02)


@pytest.mark.parametrize("name", ["scifact", "cranfield", "chorus"])
def test_clean_queries_lose_nothing(shared, name):
    chorus = shared / "chorus"
    files = [f"dataset.corpus={chorus}/*.zip", f"dataset.qrels={chorus}/Broad_Query_Set_rated.csv"]
    words = (
        ["dataset=files", *files, f"index.definition={chorus}/schema.json"] if name == "chorus" else [f"dataset={name}"]
    )
    selection, _ = improved(*words)
    assert selection["verdict"] in ("better", "no_detectable_difference")
    assert selection["ci_high"] >= 0
