"""The causes that diagnose finds on a real engine, and the losses that it shares among them."""

import json

import pytest
from support.commands import dataset, job, own_search, ranktrial, read_lines, refusal, write, write_lines
from support.diagnoses import CAUSES, DOCS, LABELS, QUERIES, assert_planted_faults_are_found, causes_of, diagnosed
from support.live_indexes import bulk_lines, existing, live_index
from support.planted_faults import KINDS, STRICT, depot_titles, planted
from support.vectors import vector_dataset

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
ALL_WORDS = {"query": "{{ question }}", "operator": "and"}
IN_STOCK = {"term": {"in_stock": True}}


def strict_job(docs=DOCS, queries=QUERIES, labels=LABELS, *more, template=STRICT):
    return job(*dataset(docs, queries, labels), own_search(template), *more)


def test_each_cause_has_its_evidence_and_the_shares_add_up_to_what_the_job_loses():
    score = strict_job()["metrics"]["ndcg@10"]
    summary, rows = diagnosed()
    assert causes_of(rows) == CAUSES
    assert {qid: (row["term"], row["suggestion"]) for qid, row in rows.items() if row["suggestion"]} == {
        "spelling": ("spliter", "splitter"),
        "word_form": ("knives", "knife"),
        "joined_or_split": ("bifold", "bi-fold"),
        "unsearched_field": ("makita", "brand"),
        "other_words": ("couch", "sofa"),
    }
    assert rows["spelling"]["evidence"] == "`spliter` is in no document; 2 have `splitter`."
    assert rows["other_words"]["evidence"] == (
        "The document lacks `couch`, which 1 has. Every one of the 2 missed documents that lack it says `sofa`."
    )
    assert rows["filtered"]["evidence"] == "The document fails term in_stock true. Its in_stock is false."
    assert not any(row["guess"] for row in rows.values())
    causes = list(summary["causes"].values())
    assert (summary["measure"], summary["lost"]) == ("ndcg@10", pytest.approx(1 - score))
    assert sum(one["lost"] for one in causes) == pytest.approx(summary["lost"])
    assert sum(one["share"] for one in causes) == pytest.approx(1)
    assert [one["lost"] for one in causes] == sorted((one["lost"] for one in causes), reverse=True)
    assert all(one["examples"][0]["qid"] == one["cause"] and one["n_queries"] == 1 and one["remedy"] for one in causes)


@pytest.mark.parametrize(
    "query",
    [
        {
            "bool": {
                "must": {"multi_match": ALL_WORDS | {"fields": ["ti*^2"]}},
                "must_not": {"term": {"in_stock": False}},
            }
        },
        {"function_score": {"query": STRICT["query"], "weight": 2}},
        {"bool": {"filter": IN_STOCK, "should": [{"match": {"title": ALL_WORDS}}], "minimum_should_match": 1}},
        {
            "bool": {
                "must": [
                    IN_STOCK,
                    {
                        "simple_query_string": {
                            "query": "{{ question }}",
                            "fields": ["title"],
                            "default_operator": "and",
                        }
                    },
                ]
            }
        },
    ],
)
def test_the_causes_hold_for_other_templates(query):
    strict_job(template={"query": query})
    assert causes_of(diagnosed()[1]) == CAUSES


def test_a_post_filter_and_a_min_score_are_filters():
    queries, labels = {"a": "patio heater", "b": "hose"}, {"a": {"heater": 1}, "b": {"hose": 1, "holder": 1}}
    template = {"query": {"match": {"title": ALL_WORDS}}, "post_filter": IN_STOCK}
    strict_job(DOCS, queries, labels, template=template)
    assert causes_of(diagnosed()[1]) == {"a": "filtered", "b": None}
    strict_job(DOCS, queries, labels, template={"query": template["query"], "min_score": 1000})
    summary, rows = diagnosed()
    assert rows["b"]["term"] == "min_score 1000"
    assert summary["causes"]["filtered"]["won_back"] == pytest.approx(1)


@pytest.mark.parametrize("strict", [True, False], ids=["all words and a filter", "the default search"])
@pytest.mark.parametrize("index", ["english", "standard"])
def test_faults_planted_in_real_titles_get_their_cause(shared, strict, index):
    kinds = [kind for kind in KINDS if strict or kind != "filtered"]
    docs, queries, labels, faults = planted(depot_titles(shared), kinds, 30, seed=7, stems=index == "english")
    job(*dataset(docs, queries, labels), f"index={index}", *[own_search(STRICT)] * strict)
    assert_planted_faults_are_found(diagnosed()[1], faults)


def test_a_missing_word_that_does_not_cost_the_rank_is_not_blamed():
    docs = {"wanted": "a long steel garden spade with a handle", "worse": "spade", "other": "big box"}
    job(*dataset(docs, {"q": "big spade"}, {"q": {"wanted": 2, "worse": 0, "other": 2}}))
    assert {miss["cause"] for miss in diagnosed()[1]["q"]["misses"]} == {"outranked"}


def test_a_typo_is_blamed_even_if_its_correction_leaves_the_document_far_down():
    docs = {f"fan{n}": "ceiling fan" for n in range(120)} | {"wanted": "brushed nickel ceiling fan with a light"}
    job(*dataset(docs, {"q": "cieling fan"}, {"q": {"wanted": 1}}))
    row = diagnosed()[1]["q"]
    assert (row["cause"], row["guess"]) == ("spelling", True)


def test_what_the_analyzer_or_the_clause_already_handles_is_not_blamed():
    docs = {"wanted": "the long steel cable splitter for a wall", "worse": "cable splitter"}
    queries = {"stem": "cables of splitters", "typo": "cable spliter"}
    fuzzy = {"query": {"match": {"text": ALL_WORDS | {"fuzziness": "AUTO"}}}}
    strict_job(docs, queries, {qid: {"wanted": 1, "worse": 0} for qid in queries}, template=fuzzy)
    assert causes_of(diagnosed()[1]) == {"stem": "outranked", "typo": "outranked"}


def test_sizes_and_units_are_joined_or_split_and_a_typo_is_found_in_the_vocabulary():
    docs = {"stud": "2 in. x 4 in. stud", "drill": "18-Volt drill", "fence": "cedar fence", "gate": "wooden fence gate"}
    queries = {"stud": "2x4 stud", "drill": "18v drill", "fence": "woodebn fence"}
    template = {"query": {"match": {"text": ALL_WORDS}}}
    strict_job(docs, queries, {qid: {qid: 1} for qid in queries}, template=template)
    rows = diagnosed()[1]
    assert causes_of(rows) == {"stud": "joined_or_split", "drill": "joined_or_split", "fence": "spelling"}
    assert (rows["fence"]["suggestion"], rows["fence"]["guess"]) == ("wooden", True)


def test_a_document_with_every_word_can_fail_a_phrase_or_have_them_in_two_fields():
    labels = {"q": {"drill": 1}}
    template = {"query": {"multi_match": ALL_WORDS | {"fields": ["title", "brand"]}}}
    strict_job(DOCS, {"q": "makita drill"}, labels, template=template)
    summary, rows = diagnosed()
    assert rows["q"]["cause"] == "too_strict"
    assert summary["causes"]["too_strict"]["won_back"] == pytest.approx(1)
    strict_job(DOCS, {"q": "drill cordless"}, labels, template={"query": {"match_phrase": {"title": "{{ question }}"}}})
    assert "fails the match_phrase on title" in diagnosed()[1]["q"]["evidence"]


@pytest.mark.parametrize(
    ("analyzer", "docs", "queries"),
    [
        (
            "standard",
            [
                "Die Tische sind aus Holz und für den Garten",
                "Ein Schraubenzieher für die Küche",
                "Das Garten Haus ist groß",
            ],
            {"word_form": "Tischen Holz", "spelling": "Schraubenziher Küche", "joined_or_split": "Gartenhaus groß"},
        ),
        (
            "standard",
            ["Красные книги для детей и взрослых", "Большой холодильник для кухни"],
            {"word_form": "красные книгами", "spelling": "большой холодилник"},
        ),
        ("cjk", ["東京の古い地図", "京都の写真"], {"other_words": "東京の写真"}),
    ],
    ids=["German", "Russian", "Japanese"],
)
def test_other_languages(analyzer, docs, queries):
    mapping = write(
        "index.json", f'{{"mappings": {{"properties": {{"text": {{"type": "text", "analyzer": "{analyzer}"}}}}}}}}'
    )
    labels = {qid: {str(number): 1} for number, qid in enumerate(queries)}
    template = {"query": {"match": {"text": ALL_WORDS}}}
    strict_job(
        {str(n): text for n, text in enumerate(docs)}, queries, labels, f"index.definition={mapping}", template=template
    )
    assert causes_of(diagnosed()[1]) == {qid: qid for qid in queries}


def test_a_field_that_is_copied_or_is_a_keyword_is_searched():
    title = {"type": "text", "copy_to": "all"}
    mappings = {"properties": {"title": title, "all": {"type": "text"}, "brand": {"type": "keyword"}}}
    definition = write("index.json", json.dumps({"mappings": mappings}))
    template = {"query": {"multi_match": ALL_WORDS | {"fields": ["all", "brand"]}}}
    queries, labels = {"a": "patio heaters", "b": "makita"}, {"a": {"heater": 1}, "b": {"drill": 1}}
    strict_job(DOCS, queries, labels, f"index.definition={definition}", template=template)
    rows = diagnosed()[1]
    assert [(row["cause"], row["suggestion"]) for row in rows.values()] == [
        ("word_form", "heater"),
        ("word_form", "Makita"),
    ]


def test_what_any_fused_search_reads_is_searched():
    searches = {name: {"template": {"query": {"match": {name: ALL_WORDS}}}} for name in ("brand", "title")}
    write("conf/search/both.yaml", json.dumps({"searches": searches}))
    job(*dataset(DOCS, QUERIES, LABELS), "search=both")
    row = diagnosed()[1]["word_form"]
    assert (row["cause"], row["guess"]) == ("word_form", True)


def test_a_word_that_frames_a_question_or_lies_within_another_is_not_blamed():
    docs = {"wanted": "adjustable cron schedule", "worse": "cron cron"}
    queries = {"a": "why should I cron at night", "b": "cron table", "c": "to be"}
    strict_job(
        docs, queries, {qid: {"wanted": 1} for qid in queries}, template={"query": {"match": {"text": ALL_WORDS}}}
    )
    assert [(row["cause"], row["term"]) for row in diagnosed()[1].values()] == [
        ("other_words", "night"),
        ("other_words", "table"),
        ("other_words", None),
    ]


def test_a_size_that_cuts_off_relevant_documents_is_named():
    labels = {"q": dict.fromkeys(["sofa", "sofa-2", "sofa-3"], 1)}
    job(*dataset(DOCS, {"q": "sofa"}, labels), own_search(STRICT | {"size": 2}, verbatim=True))
    assert diagnosed()[1]["q"]["evidence"] == "The search gives no more than 2 hits, and none is worse."


def test_traffic_weighs_the_causes():
    traffic = {qid: 100 if qid == "unjudged" else 1 for qid in QUERIES}
    metrics = strict_job(DOCS, {qid: {"text": text, "traffic": traffic[qid]} for qid, text in QUERIES.items()})
    summary, _ = diagnosed()
    scores = {row["qid"]: row["ndcg@10"] for row in read_lines("job/per_query.jsonl")}
    assert summary["lost"] == pytest.approx(sum((1 - scores[qid]) * traffic[qid] for qid in scores) / 109)
    assert summary["lost"] != pytest.approx(1 - metrics["metrics"]["ndcg@10"])
    assert (next(iter(summary["causes"])), summary["weight_field"]) == ("unjudged", "traffic")
    job(*dataset(DOCS, QUERIES, LABELS), folder="unweighted")
    assert diagnosed("--baseline", "unweighted")[0]["lost"] == summary["lost"]


def test_queries_that_the_means_leave_out_are_included():
    queries = {"good": "rake", "all wrong": "couch", "empty": "log spliter", "unknown": "ladder"}
    assert strict_job(DOCS, queries, {"good": {"rake": 1}, "all wrong": {"cover": 0}})["metrics"]["ndcg@10"] == 1
    summary, rows = diagnosed()
    assert causes_of(rows) == {"good": None, "all wrong": "nothing_relevant", "empty": "spelling", "unknown": None}
    assert summary["left_out_of_means"] == ["all wrong", "empty"]
    # Two of the three queries with hits are judged, so the unjudged one with none counts two thirds.
    assert summary["lost"] == pytest.approx((1 + 2 / 3) / (2 + 2 / 3))


@pytest.mark.parametrize(
    ("measure", "best"), [("mrr@10", 1), ("map", 1), ("recall@100", 1), ("precision@10", 0.11), ("ndcg", 1)]
)
def test_any_measure_loses_the_distance_to_its_best(measure, best):
    score = strict_job(DOCS, QUERIES, LABELS, f"metrics.measures=[{measure}]")["metrics"][measure]
    summary, _ = diagnosed()
    assert (summary["measure"], summary["lost"]) == (measure, pytest.approx(best - score))
    assert diagnosed("--measure", "success@1")[0]["lost"] == pytest.approx(0.9)
    assert "--measure ndcg@10" in refusal("diagnose", "job", "--measure", "judged@10")


def test_added_labels_turn_unjudged_into_outranked():
    strict_job()
    more = write("more.txt", "unjudged 0 holder 0\n")
    assert diagnosed("--add-qrels", more)[1]["unjudged"]["cause"] == "outranked"


def test_with_no_labels_it_explains_the_queries_that_find_nothing():
    words = dataset(DOCS, QUERIES | {"stop": "the"}, {})[:-1]
    job(*words, own_search(STRICT))
    summary, rows = diagnosed()
    assert {qid: (row["cause"], row["term"], row["suggestion"]) for qid, row in rows.items() if row["lost"]} == {
        "spelling": ("spelling", "spliter", "splitter"),
        "word_form": ("word_form", "knives", "knife"),
        "joined_or_split": ("joined_or_split", "bifold", "bi-fold"),
        "unsearched_field": ("unsearched_field", "makita", "brand"),
        "filtered": ("filtered", "term in_stock true", None),
        "not_indexed": ("other_words", "shovel", None),
        "other_words": ("other_words", "couch", None),
        "stop": ("other_words", None, None),
    }
    assert "none passes the match on title (operator and)" in rows["other_words"]["evidence"]
    assert (summary["measure"], summary["lost"]) == ("zero_results", pytest.approx(8 / 11))
    assert summary["causes"]["filtered"]["won_back"] == pytest.approx(1 / 11)


def test_a_baseline_shows_which_causes_were_fixed_and_which_made_worse():
    words = dataset(DOCS, QUERIES, LABELS)
    job(*words, own_search({"query": {"match": {"title": ALL_WORDS}}}), folder="before")
    fuzzy = {"match": {"title": ALL_WORDS | {"fuzziness": 1}}}
    job(*words, own_search({"query": {"bool": {"must": fuzzy, "filter": IN_STOCK}}}))
    summary, rows = diagnosed("--baseline", "before")
    changes = {one["cause"]: one for one in summary["baseline"]["causes"]}
    fixed = {cause: one["fixed"] for cause, one in changes.items() if one["fixed"]}
    assert fixed == {"spelling": ["spelling"], "word_form": ["word_form"]}
    assert {cause: one["worse"] for cause, one in changes.items() if one["worse"]} == {"filtered": ["filtered"]}
    assert (changes["spelling"]["before"], changes["spelling"]["after"]) == (pytest.approx(0.1), 0)
    assert (rows["spelling"]["baseline_cause"], rows["spelling"]["cause"]) == ("spelling", None)
    assert "Against before" in ranktrial("diagnose", "job", "--baseline", "before").out


def test_a_live_index_is_only_read_and_a_change_to_it_is_told(engine):
    definition = {"settings": {"number_of_shards": 2}, "mappings": {"properties": {"title": {"type": "text"}}}}
    with live_index(engine, DOCS, definition) as name:
        job(dataset(DOCS, QUERIES, LABELS)[0], *dataset(DOCS, QUERIES, LABELS)[2:], *existing(name), own_search(STRICT))
        engine.request("PUT", f"/{name}/_settings", {"index.blocks.read_only": True})
        try:
            summary, rows = diagnosed()
        finally:
            engine.request("PUT", f"/{name}/_settings", {"index.blocks.read_only": False})
        assert (causes_of(rows), summary["warnings"]) == (CAUSES, [])
        engine.request("POST", f"/{name}/_bulk?refresh", bulk_lines({"heater": DOCS["heater"] | {"in_stock": True}}))
        summary, rows = diagnosed()
        assert rows["filtered"]["cause"] == "unexplained"
        assert "another score than when the job ran" in summary["warnings"][0]


def test_no_cause_is_drawn_from_an_index_that_has_changed_for_the_query(engine):
    words = [word for word in dataset(DOCS, QUERIES, LABELS) if "corpus" not in word]
    with live_index(engine, DOCS) as name:
        job(*words, *existing(name), own_search(STRICT), folder="before")
        engine.request("DELETE", f"/{name}/_doc/ladder?refresh")
        job(*words, *existing(name), own_search(STRICT))
        assert causes_of(diagnosed(folder="before")[1]) == CAUSES | {"outranked": "unexplained"}
        summary, rows = diagnosed("--baseline", "before")
    assert (rows["outranked"]["baseline_cause"], rows["outranked"]["cause"]) == ("unexplained", "not_indexed")
    assert "before" in summary["warnings"][0]


def test_an_unknown_word_is_a_guess_where_the_engine_will_not_look_for_its_spelling(engine):
    job(*dataset(DOCS, {"typo": "cable spliter", "other": "garden hoze"}, {})[:-1], own_search(STRICT))
    engine.request("PUT", "/_cluster/settings", {"transient": {"search.allow_expensive_queries": False}})
    try:
        summary, rows = diagnosed()
    finally:
        engine.request("PUT", "/_cluster/settings", {"transient": {"search.allow_expensive_queries": None}})
    assert [(row["cause"], row["guess"]) for row in rows.values()] == [("other_words", True)] * 2
    assert len(summary["warnings"]) == 1


def test_a_cluster_that_forbids_fuzzy_queries_still_gets_a_diagnosis(engine):
    strict_job()
    engine.request("PUT", "/_cluster/settings", {"transient": {"search.allow_expensive_queries": False}})
    try:
        summary, rows = diagnosed()
    finally:
        engine.request("PUT", "/_cluster/settings", {"transient": {"search.allow_expensive_queries": None}})
    assert causes_of(rows) == CAUSES
    assert "allow_expensive_queries" in summary["warnings"][0]
    assert summary["causes"]["spelling"]["won_back"] is None


def test_a_vector_search_is_not_blamed_for_words():
    words, _ = vector_dataset()
    job(*words, "search=dense")
    write_lines(
        "other.jsonl", [{"qid": row["id"], "doc_id": "gone", "label": 9} for row in read_lines("job/queries.jsonl")]
    )
    summary, _ = diagnosed("--add-qrels", "other.jsonl", "--measure", "ndcg@10")
    assert next(iter(summary["causes"])) == "not_indexed"
    assert "spelling" in summary["unseen"]
    assert not summary["causes"].keys() & summary["unseen"].keys()


def test_a_job_points_to_the_command_and_python_gets_the_same():
    outcome = ranktrial(*dataset(DOCS, QUERIES, LABELS), own_search(STRICT), "output_dir=my job")
    assert [line for line in outcome.err.splitlines() if "diagnose" in line] == [
        "Why queries fail: ranktrial diagnose 'my job'"
    ]
    screen = ranktrial("diagnose", "my job").out
    assert len(screen.splitlines()) < 40
    assert all(cause in screen for cause in filter(None, CAUSES.values()))
    result = api.diagnose("my job")
    assert dict(result.per_query.select("qid", "cause").rows()) == CAUSES
    assert result.lost == diagnosed(folder="my job")[0]["lost"]
