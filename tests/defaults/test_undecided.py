"""Verdicts that the figures cannot carry are undecided, and the printed commands settle them."""

import json
import re
from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, write, write_lines
from support.settling import follow, rate, selection_in
from support.shops import chorus_products, ranked_by, shop, trec

import ranktrial as api

PAIR = ["--baseline-run", "old.trec", "--candidate-run", "new.trec", "--qrels", "qrels.txt"]
QUERIES = [f"q{number}" for number in range(20)]
OLD = {qid: ["fair", "bad", "worse"] for qid in QUERIES}
NEW = {qid: ["best", "good", "fair"] for qid in QUERIES}
JUDGED = [("fair", 0), ("bad", 1), ("worse", 3)]
SYNONYMS = [
    "laptop, notebook", "phone, smartphone, telephone", "tv, television", "camera, camcorder, webcam", "case, cover",
    "headphones, headset, earphones", "tablet, pad", "computer, pc", "battery, batteries", "monitor, display, screen",
    "printer, multifunctional", "bag, case", "cord, cable", "speaker, loudspeaker", "stand, mount",
]  # fmt: skip
TRUTH = {"best": 3, "good": 3, "fair": 2, "bad": 0, "worse": 0}


def true_rating(query, doc):
    return TRUTH[doc]


def qrels(labels, name="qrels.txt"):
    return write(name, "".join(f"{q} 0 {doc} {grade}\n" for q, docs in labels.items() for doc, grade in docs.items()))


def rated_from(run):
    labels = {qid: {doc: TRUTH[doc] for doc in docs} for qid, docs in run.items()}
    qrels(labels)
    return labels


def compare(*flags, status=0):
    printed = ranktrial("compare", *PAIR, *flags, "--output-dir", "out", status=status)
    return selection_in("out"), printed


@pytest.fixture
def labels_of_the_baseline():
    trec("old.trec", OLD)
    trec("new.trec", NEW)
    return rated_from(OLD)


@pytest.fixture
def jobs():
    """The overrides of a job whose labels come from the hits of the ranking 'old'."""
    rated_from(OLD)
    return [*shop([{"id": qid, "text": qid} for qid in QUERIES], old=OLD, new=NEW), "dataset.qrels=qrels.txt"]


def test_labels_from_the_baselines_hits_leave_it_undecided_on_every_surface(labels_of_the_baseline):
    selection, printed = compare("--max-drop", 0.9, status=1)
    [doubt] = selection["doubts"]
    assert (selection["verdict"], selection["best"], doubt["kind"]) == ("undecided", None, "unjudged")
    assert printed.out.startswith("Undecided: the labels favour baseline") and "warning" not in printed.err
    assert "rate 40 unjudged hits" in printed.out
    for text in (
        printed.out,
        selection["sentence"],
        *(Path("out", n).read_text() for n in ("report.html", "junit.xml")),
    ):
        assert doubt["command"] in text
    assert '"badge warn">Undecided' in Path("out/report.html").read_text()
    assert api.compare("old.trec", "new.trec", "qrels.txt").verdict == "undecided"
    piped = ranktrial("compare", *PAIR, "--format", "markdown")
    assert doubt["command"] in piped.err and "Undecided" in piped.out
    assert not re.search(r"\d[↑↓]", piped.out)


def test_the_commands_settle_it_and_repeat_the_gates(labels_of_the_baseline):
    selection, _ = compare("--max-drop", 0, "--measures", "ndcg@5", "map", status=1)
    assert follow(selection["next_commands"], true_rating) == 40
    settled = read_json("settled/comparison.json")
    assert (settled["selection"]["verdict"], settled["selection"]["measure"]) == ("better", "ndcg@5")
    assert [gate["passed"] for gate in settled["gates"]] == [True]


def test_labels_from_the_candidates_hits_pass_no_gate(labels_of_the_baseline):
    trec("old.trec", NEW)
    trec("new.trec", OLD)
    assert compare("--max-drop", 0, status=1)[0]["verdict"] == "undecided"


def test_a_loss_that_rating_could_not_undo_is_still_worse():
    labels = {qid: {"best": 3, "bad": 0, "worse": 0} for qid in QUERIES}
    runs = [dict.fromkeys(QUERIES, docs) for docs in (["best", "bad"], ["worse", "new", "newer", "bad"])]
    trec("old.trec", runs[0]), trec("new.trec", runs[1]), qrels(labels)
    assert compare()[0]["verdict"] == "worse"


def test_many_unjudged_hits_are_settled_by_an_audit():
    many = [f"q{number}" for number in range(250)]
    trec("old.trec", dict.fromkeys(many, OLD["q0"])), trec("new.trec", dict.fromkeys(many, NEW["q0"]))
    rated_from(dict.fromkeys(many, OLD["q0"]))
    selection, _ = compare()
    assert selection["doubts"][0]["command"].startswith("ranktrial audit")
    follow(selection["next_commands"], lambda query, doc: TRUTH[doc] - int(query[1:]) % 2)
    assert selection_in("settled")["verdict"] == "better"


def test_runs_in_memory_are_undecided_with_no_command(labels_of_the_baseline):
    old, new = ({qid: {doc: -rank - 0.5 for rank, doc in enumerate(run[qid])} for qid in run} for run in (OLD, NEW))
    result = api.compare(old, new, labels_of_the_baseline)
    assert (result.verdict, result.selection["doubts"][0]["command"]) == ("undecided", None)


def test_an_undecided_sweep_names_no_winner(jobs):
    printed = ranktrial("-m", *jobs, ranked_by("old,new"), "output_dir=sweep")
    selection = selection_in("sweep")
    assert (selection["verdict"], selection["best"]) == ("undecided", None)
    assert not Path("sweep/experiment/winner.yaml").exists() and "experiment=winner" not in printed.err
    follow(selection["next_commands"], true_rating)
    assert selection_in("settled")["verdict"] == "better"


def test_a_gated_job_and_a_history_are_undecided_too(jobs):
    job(*jobs, ranked_by("old"), folder="jobs/old")
    [gate] = job(*jobs, ranked_by("new"), "gates.baseline=jobs/old", "gates.max_drop=0.9", folder="jobs/new", status=1)[
        "gates"
    ]
    assert "undecided" in gate["detail"]
    ranktrial("history", "jobs", "--max-drop", 0.9, "--output-dir", "history", status=1)
    history = read_json("history/history.json")
    assert history["against_first"]["verdict"] == history["against_best"]["verdict"] == "undecided"
    follow(history["against_first"]["next_commands"], true_rating)
    assert read_json("settled/history.json")["against_first"]["verdict"] == "better"
    Path("sheet.csv").unlink()
    follow(selection_in("jobs/new/vs_baseline")["next_commands"], true_rating)
    assert [gate["passed"] for gate in read_json("settled/comparison.json")["gates"]] == [True]


def test_a_list_of_productions_good_hits_is_no_fair_test():
    trec("old.trec", {qid: ["a", "b", "c"] for qid in QUERIES})
    trec("new.trec", {qid: ["x", "y", "a"] for qid in QUERIES})
    qrels({qid: dict.fromkeys("abc", 1) for qid in QUERIES})
    assert compare()[0]["verdict"] == "undecided"
    qrels({qid: {"a": 1} for qid in QUERIES})  # As in SciFact, where the better run is always the more judged.
    assert compare()[0]["verdict"] == "worse"


def test_splade_against_bm25_on_labels_from_bm25(shared):
    full = {}
    for qid, _, doc, grade in map(str.split, (shared / "dl19/qrels.txt").read_text().splitlines()):
        full[qid, doc] = int(grade)
    bm25, splade = (shared / f"dl19/runs/{name}.trec" for name in ("bm25", "splade_pp_ed"))
    ranktrial("pool", "--run", bm25, "--no-qrels", "--output", "shown.csv")
    rate("shown.csv", lambda qid, doc: full.get((qid, doc), 0))
    ranktrial(
        "compare", "--baseline-run", bm25, "--candidate-run", splade, "--qrels", "shown.csv", "--output-dir", "out"
    )
    assert selection_in("out")["verdict"] == "undecided"
    follow(selection_in("out")["next_commands"], lambda qid, doc: full.get((qid, doc), 0))
    assert selection_in("settled")["verdict"] == "better"


def test_a_file_that_lacks_queries_is_undecided_if_zeros_would_change_the_verdict():
    many = [f"q{number}" for number in range(40)]
    qrels({qid: {"good": 1, "bad": 0} for qid in many})
    trec("old.trec", {qid: ["bad", "good"] for qid in many})
    trec("new.trec", {qid: ["good", "bad"] for qid in many[:10]})
    selection, _ = compare()
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "missing_queries")
    assert read_json("out/comparison.json")["deltas"]["ndcg@10"] == pytest.approx(0.3691, abs=1e-4)
    follow(selection["next_commands"])
    assert selection_in("settled")["verdict"] == "worse"
    trec("new.trec", {qid: ["good", "bad"] for qid in many[:39]})
    assert compare()[0]["verdict"] == "better"


@pytest.fixture
def busiest_query_lost():
    many = [f"q{number}" for number in range(40)]
    qrels({qid: {"good": 1, "bad": 0} for qid in many})
    trec("old.trec", {qid: ["bad", "good"] for qid in many} | {"q0": ["good"]})
    trec("new.trec", {qid: ["good", "bad"] for qid in many} | {"q0": ["bad"]})
    write_lines("queries.jsonl", [{"id": q, "text": q, "traffic": 20_000 if q == "q0" else 1} for q in many])
    return ["--query-file", "queries.jsonl"]


def test_traffic_that_contradicts_the_mean_leaves_it_undecided(busiest_query_lost):
    selection, _ = compare(*busiest_query_lost, "--max-drop", 0.01, status=1)
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "traffic")
    follow(selection["next_commands"], status=1)
    settled = selection_in("settled")
    assert settled["verdict"] == "worse" and settled["sentence"].startswith("By traffic, candidate is worse")
    assert settled["held_out_delta"] == pytest.approx((39 * 0.36907 - 20_000) / 20_039, abs=1e-5)


def test_jobs_that_were_scored_differently_are_not_ranked(jobs):
    ranktrial("-m", *jobs, ranked_by("old"), "metrics.measures=[mrr]", "metrics.min_relevance=3,1", "output_dir=sweep")
    selection = selection_in("sweep")
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "conventions")
    follow(selection["next_commands"])
    assert selection_in("settled")["verdict"] == "no_detectable_difference"


def test_a_judge_that_also_reranked_the_winner_leaves_it_undecided():
    write("mine.py", "def rerank(question, documents, model):\n    return [n * (model == 'M') for n in range(3)]\n")
    rows = [
        {"qid": q, "doc_id": doc, "label": grade, "source": "model:maker/m"} for q in QUERIES for doc, grade in JUDGED
    ]
    data = [*shop([{"id": qid, "text": qid} for qid in QUERIES], before=OLD), "dataset.model_qrels=model.jsonl"]
    write_lines("model.jsonl", rows)
    write_lines("corpus.jsonl", [{"id": doc, "text": doc} for doc in TRUTH])
    reranked = ["dataset.corpus=corpus.jsonl", "rerank.function=mine.py:rerank", "rerank.params.model=other,M"]
    ranktrial("-m", *data, *reranked, "output_dir=sweep")
    selection = selection_in("sweep")
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "own_judge")
    follow(selection["next_commands"], true_rating)
    assert selection_in("settled")["verdict"] == "worse"


@pytest.mark.slow
def test_synonyms_that_bring_in_a_real_shops_unrated_products_are_not_called_worse(shared):
    products = chorus_products(shared)
    write_lines(
        "corpus.jsonl", [{"id": key, "title": doc["title"], "text": doc["name"]} for key, doc in products.items()]
    )
    synonyms = {"type": "synonym_graph", "synonyms": SYNONYMS}
    analyzer = {"tokenizer": "standard", "filter": ["lowercase", "synonyms"]}
    analysis = {"filter": {"synonyms": synonyms}, "analyzer": {"default_search": analyzer}}
    write("conf/index/synonyms.yaml", json.dumps({"settings": {"analysis": analysis}}))
    data = ["dataset=files", "dataset.corpus=corpus.jsonl", f"dataset.qrels={shared}/chorus/Broad_Query_Set_rated.csv"]
    ranktrial("-m", *data, "index=standard,synonyms", "output_dir=sweep")
    selection = selection_in("sweep")
    assert selection["verdict"] == "undecided" and selection["ci_high"] < 0

    def rating_of(query, doc):
        return 3 if any(word in products[doc]["title"].lower() for word in query.split()) else 1

    assert follow(selection["next_commands"], rating_of) > 0
    assert selection_in("settled")["verdict"] != "undecided"


@pytest.mark.parametrize("measure", ["precision@20", "map"])
@pytest.mark.parametrize("lowest_listed", [0, 2], ids=["every hit", "the good hits"])
def test_labels_are_checked_and_pooled_as_deep_as_the_measure_looks(measure, lowest_listed):
    def rating_of(query, doc):
        return 2 if doc.startswith("new") or int(doc[-2:]) % 2 else 0

    shared, old, new = ([f"{name}{number:02}" for number in range(10)] for name in ("both", "old", "new"))
    trec("old.trec", dict.fromkeys(QUERIES, shared + old))
    trec("new.trec", dict.fromkeys(QUERIES, shared + new))
    rated = {doc: rating_of("", doc) for doc in shared + old}
    qrels({key: {doc: grade for doc, grade in rated.items() if grade >= lowest_listed} for key in QUERIES})
    selection, _ = compare("--measures", measure)
    assert selection["verdict"] == "undecided"
    follow(selection["next_commands"], rating_of)
    assert selection_in("settled")["verdict"] == "better"
    assert selection_in("settled")["next_commands"] == []


def test_labels_that_cover_most_of_a_deep_ranking_are_checked_as_deep():
    shared, old, new = ([f"{name}{number}" for number in range(10)] for name in ("both", "old", "new"))
    trec("old.trec", dict.fromkeys(QUERIES, shared + old)), trec("new.trec", dict.fromkeys(QUERIES, shared + new))
    rated = [*shared, *old, *(f"neither{number}" for number in range(5))]
    qrels({qid: {doc: n % 2 for n, doc in enumerate(rated) if (n + at) % 4} for at, qid in enumerate(QUERIES)})
    assert "--depth 20" in compare("--measures", "recall@20")[0]["next_commands"][0]


def test_ratings_of_one_runs_hits_are_not_held_against_the_clicks_on_the_others():
    def rating_of(query, doc):
        return 3 if doc.startswith("old") else 2

    old, new = ([f"{name}{number}" for number in range(3)] for name in ("old", "new"))
    trec("old.trec", dict.fromkeys(QUERIES, old)), trec("new.trec", dict.fromkeys(QUERIES, new))
    pairs = [(qid, doc) for qid in QUERIES for doc in old]
    clicked = {"source": "clicks:coec", "prior_grade": 1}
    labels = [{"qid": q, "doc_id": doc, "label": 1.1 if n else 9, **clicked} for n, (q, doc) in enumerate(pairs)]
    flags = [*PAIR[:4], "--qrels", write_lines("clicks.jsonl", labels), "--max-drop", 0.01]
    ranktrial("compare", *flags, "--output-dir", "out", status=1)
    assert follow(selection_in("out")["next_commands"], rating_of, status=1) == 120
    assert selection_in("settled")["verdict"] == "worse"

    rows = Path("sheet.csv").read_text().splitlines(keepends=True)
    half_rated = write("half.csv", "".join(row for row in rows if "old" not in row))
    ranktrial("compare", *flags, "--qrels", half_rated, "--output-dir", "out", status=1)
    assert "only clicks" in selection_in("out")["sentence"]
    assert follow(selection_in("out")["next_commands"], rating_of, status=1) == 60


@pytest.mark.parametrize(("measure", "command"), [("ndcg@30", "audit"), ("recall@30", "pool")])
def test_many_unjudged_hits_are_sampled_only_for_a_measure_that_an_audit_speaks_of(measure, command):
    old, new = ([f"{name}{number}" for number in range(30)] for name in ("old", "new"))
    trec("old.trec", dict.fromkeys(QUERIES, old)), trec("new.trec", dict.fromkeys(QUERIES, new))
    qrels({qid: {doc: rank % 2 for rank, doc in enumerate(old)} for qid in QUERIES})
    assert compare("--measures", measure)[0]["next_commands"][0].split()[1] == command
