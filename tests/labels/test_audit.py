"""Drawing an audit, and reading its sheet in whatever state it comes back."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, refusal, write, write_lines
from support.rated_world import (
    NEW,
    OLD,
    PAIR,
    POOL,
    QIDS,
    TEXTS,
    dcg_difference,
    noise,
    ranking,
    rate,
    read_sheet,
    save_sheet,
    truth,
    write_qrels,
)
from support.shops import trec

from ranktrial import InputError, audit, compare, evaluate, matrix, pool
from ranktrial.comparison.audit import draw_sample, pair_weights
from ranktrial.comparison.statistics import folds_of
from ranktrial.judging.page.sheet_file import SheetFile
from ranktrial.scoring.measures import Measure

pytestmark = [pytest.mark.usefixtures("world"), pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]


def draw(**options):
    audit("old.trec", "new.trec", query_file="queries.jsonl", corpus="corpus.jsonl", output="audit.csv", **options)


def compared(sheet="audit.csv", **options):
    return compare("old.trec", "new.trec", audit=sheet, **options)


def audited(**options):
    return compared(**options).to_dict()["audit"]


def width(result):
    return result["ci_high"] - result["ci_low"]


def test_rating_every_pair_gives_the_all_human_test():
    for measure, options in (("dcg@10", {}), ("dcg@5", {"gain": "exponential"}), ("precision@5", {"min_relevance": 2})):
        Path("audit.csv").unlink(missing_ok=True)
        draw(budget=10_000, measures=measure)
        rate()
        exact = compare("old.trec", "new.trec", write_qrels("people.txt"), measure, **options).significance[measure]
        result = audited(model_qrels=write_qrels("gpt.txt", lambda *pair: int(noise(pair) * 4)), **options)
        assert [result[key] for key in ("delta", "ci_low", "ci_high")] == pytest.approx(
            [exact[key] for key in ("delta", "ci_low", "ci_high")]
        )
        assert result["measure"] == measure


def test_it_overturns_a_judge_that_favours_its_own_run():
    write_qrels("gpt.txt", lambda qid, doc: 3 * (doc in OLD[qid]))
    flags = [*PAIR, "--model-qrels", "gpt.txt"]
    assert "candidate is worse" in ranktrial("compare", *flags).out
    ranktrial("audit", *flags, *TEXTS, "--output", "audit.csv")
    rows = rate()
    assert (
        "Audited: candidate is better" in ranktrial("compare", *flags, "--audit", "audit.csv", "--output-dir", "o").out
    )
    document = read_json("o/comparison.json")
    result, selection = document["audit"], document["selection"]
    assert result["ci_low"] < dcg_difference() < result["ci_high"]
    assert (selection["verdict"], selection["best"], selection["ci_low"]) == ("better", "candidate", result["ci_low"])
    assert (result["n_labels"], result["kappa"] < 0) == (len(rows), True)
    assert "<h1>Audited: candidate is better than baseline" in Path("o/report.html").read_text()


def test_a_good_model_narrows_the_interval_on_any_scale_and_none_is_needed():
    draw(budget=60)
    rate()
    alone, helped = audited(), audited(model_qrels=write_qrels("gpt.txt", lambda *pair: truth(*pair) / 3))
    assert (alone["kappa"], helped["kappa"], compared().verdict) == (None, 1, "better")
    assert helped["delta"] == pytest.approx(dcg_difference())
    assert width(helped) < width(alone) / 1.5


def test_the_sheet_is_blind_and_seeded():
    draw()
    plain = Path("audit.csv").read_text()
    draw(model_qrels=write_qrels("gpt.txt"))
    assert Path("audit.csv").read_text() == plain
    rows = read_sheet()
    assert list(rows[0]) == ["qid", "query", "docid", "title", "text", "rating", "row", "key", "draw", "rating_scale"]
    assert (abs(len(rows) - 200) < 10, {row["rating"] for row in rows}) == (True, {""})
    assert rows[0]["text"] == f"about <{rows[0]['docid']}>"
    draw(seed=1)
    assert read_sheet()[:5] != rows[:5]


def test_pairs_are_drawn_as_often_as_is_recorded_and_as_in_every_release():
    weights = pair_weights(OLD, NEW, QIDS[:2], Measure("dcg", 10))
    samples = [draw_sample(weights, (), 12, seed) for seed in range(2000)]
    for (_, probability), times in Counter(drawn for sample in samples for drawn in sample).items():
        assert times / 2000 == pytest.approx(probability, abs=0.04)
    assert sum(dict(drawn for sample in samples for drawn in sample).values()) == pytest.approx(12)
    assert (
        " ".join(qid + doc for (qid, doc), _ in samples[0])
        == "q0d14 q1d21 q1d18 q0d22 q0d23 q1d4 q0d19 q1d22 q1d1 q0d9 q0d5 q1d20"
    )


def test_the_sheet_survives_a_spreadsheet():
    ids = {f"d{n}": [f"00{n}", f"8567510020{n:02}", f"{n}E5", f"MAR{n + 1}", f"茶{n}"][n % 5] for n in range(25)}
    true = {(qid, ids[doc]): truth(qid, doc) for qid, doc in POOL}
    for name, run in (("old.trec", OLD), ("new.trec", NEW)):
        trec(name, {qid: [ids[doc] for doc in docs] for qid, docs in run.items()})
    write_lines("corpus.jsonl", [{"id": doc, "title": "=1+1", "text": 'é, "a";\nb'} for doc in ids.values()])
    draw()
    rows = rate(grade=lambda *pair: true[pair])
    clean, as_labels = audited(), evaluate("new.trec", "audit.csv").to_dict()
    assert rows[0]["title"] == " =1+1"

    def saved(doc):
        if doc.startswith("MAR"):
            return f"{doc[3:]}-Mar"
        return doc if doc[0] == "茶" else str(int(doc)) if doc.startswith("00") else f"{float(doc):.2E}"

    random.Random(0).shuffle(rows)
    rows = [row | {"docid": saved(row["docid"]), "rating": f"{row['rating']},0", "note": "ok"} for row in rows]
    save_sheet(rows, "back.csv", "cp1252", delimiter=";")
    assert audited(sheet="back.csv") == clean
    assert evaluate("new.trec", "back.csv").metrics == pytest.approx(as_labels["metrics"])
    assert "segments" not in as_labels


@pytest.mark.parametrize("added", ["label", "Relevance", "docno", "id"])
def test_an_added_column_takes_the_place_of_none(added):
    draw()
    rows = rate()
    save_sheet([{added: 3 - row["rating"]} | row for row in rows], "more.csv")
    assert audited(sheet="more.csv") == audited()
    as_rows = [{added: 3 - row["rating"]} | row for row in rows]
    scored = [evaluate("new.trec", labels).metrics for labels in ("more.csv", as_rows, "audit.csv")]
    assert scored[0] == scored[1] == scored[2]
    first, *_ = SheetFile(Path("more.csv"), None, None).read().answers().values()
    assert first.rating == str(rows[0]["rating"])


def test_a_measure_that_the_audit_does_not_speak_for_is_warned_of():
    draw()
    rate()
    assert "drawn for dcg@10, so the audit says nothing of precision@10" in compared(measures="P@10").warnings[0]
    assert compared(measures="ndcg@10").warnings == []


def test_a_part_filled_sheet_gives_a_wider_interval_or_says_what_remains():
    draw()
    rows = rate()
    whole = audited()
    rate(wanted=lambda row: int(row["row"]) <= 50)
    part = audited()
    assert (part["n_labels"], width(part) > width(whole)) == (50, True)
    assert part["ci_low"] < dcg_difference() < part["ci_high"]
    assert abs(part["delta"] - dcg_difference()) < dcg_difference() / 2
    assert f"{len(rows) - 50} of the sheet's {len(rows)} rows remain" in str(compared().to_dict()["notes"])
    save_sheet(rows[:50], "cut.csv")
    assert audited(sheet="cut.csv") == part
    for wanted in (lambda row: False, lambda row: row["qid"] < "q2", lambda row: row["docid"] in NEW[row["qid"]]):
        left = sum(row["rating"] == "" for row in rate(wanted=wanted))
        assert f"{left} of the audit's {len(rows)} rows remain" in refusal("compare", *PAIR, "--audit", "audit.csv")


def test_the_interval_allows_for_skipped_rows():
    draw()
    rows = rate()
    whole = audited()
    favouring = [row["row"] for row in rows[:-1] if row["rating"] == 3 and row["docid"] not in OLD[row["qid"]]][:20]
    rate(wanted=lambda row: row["row"] not in favouring)
    part = audited()
    assert (part["n_skipped"], part["delta"] < whole["delta"]) == (20, True)
    assert part["ci_low"] < whole["ci_low"] < whole["ci_high"] < part["ci_high"] + 0.01
    assert "20 rows of the sheet were skipped" in str(compared().to_dict()["notes"])


def test_known_labels_cost_nothing_and_later_ones_stand_in_for_nothing():
    known = {pair for pair in POOL if noise("known", pair) < 0.5}
    draw(qrels=write_qrels("known.txt", pairs=known), budget=80)
    drawn = {(row["qid"], row["docid"]) for row in rate()}
    assert known.isdisjoint(drawn)
    result = audited(qrels="known.txt")
    assert result["ci_low"] < dcg_difference() < result["ci_high"]
    picked = write_qrels("picked.txt", lambda qid, doc: 3 * (doc in OLD[qid]), POOL - known - drawn)
    assert audited(qrels=["known.txt", picked, "audit.csv"]) == result
    assert "those labels are missing" in refusal("compare", *PAIR, "--audit", "audit.csv")
    assert "People have labelled all" in refusal("audit", *PAIR, "--qrels", write_qrels("all.txt"))


def test_a_sheet_is_for_its_own_runs_in_either_order():
    draw()
    rate()
    swapped = compare("new.trec", "old.trec", audit="audit.csv").to_dict()["audit"]
    assert (swapped["verdict"], swapped["delta"]) == ("worse", pytest.approx(-audited()["delta"]))
    with pytest.raises(InputError, match="drawn for other runs"):
        matrix(["old.trec", "new.trec", trec("third.trec", ranking(0, "third"))], audit="audit.csv")
    trec("new.trec", NEW | {"q0": NEW["q0"][::-1]})
    assert "drawn for other runs" in refusal("compare", *PAIR, "--audit", "audit.csv")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda rows: [rows[0] | {"rating": "33"}, *rows[1:]], "line 2: the rating 33"),
        (lambda rows: [rows[0] | {"rating": "-1"}, *rows[1:]], "line 2: the rating -1"),
        (lambda rows: [row | {"Source": "model:gpt"} for row in rows], "line 2: this rating is from model:gpt"),
        (lambda rows: [rows[0] | {"rating": "good"}, *rows[1:]], "line 2: the rating is no number"),
        (lambda rows: [*rows, rows[0] | {"rating": 3 - rows[0]["rating"]}], "another rating"),
        (lambda rows: [rows[0] | {"docid": "other"}, *rows[1:]], "only some columns"),
        (lambda rows: [row | {"draw": row["draw"][:-9]} for row in rows], "damaged"),
        (lambda rows: [{name: row[name] for name in ("qid", "docid", "rating")} for row in rows], "no random sample"),
    ],
)
def test_a_spoilt_sheet_is_refused(change, expected):
    draw()
    save_sheet(change(rate()))
    assert expected in refusal("compare", *PAIR, "--audit", "audit.csv")


def test_ratings_are_never_overwritten():
    draw()
    rate(wanted=lambda row: row["row"] == "7")
    assert "would be lost" in refusal("audit", *PAIR, "--output", "audit.csv")


def test_of_many_runs_each_query_is_audited_on_a_pick_made_without_it():
    # Each candidate is perfect on one query and the baseline elsewhere, so a pick on the others never differs there.
    best = ranking(9, "best")
    runs = {"old": "old.trec"} | {qid: trec(f"{qid}.trec", OLD | {qid: best[qid]}) for qid in QIDS[:12]}
    everything = [(qid, f"d{number}") for qid in QIDS for number in range(25)]
    write_qrels("gpt.txt", pairs=everything)
    with pytest.raises(InputError, match="nothing to audit"):
        audit(runs, model_qrels="gpt.txt")
    runs["new"] = "new.trec"
    audit(runs, model_qrels="gpt.txt", output="audit.csv")
    rate()
    result = matrix(runs, model_qrels="gpt.txt", audit="audit.csv").to_dict()["audit"]
    assert (result["candidate"], result["method"], result["verdict"]) == ("new", "cross_validation", "better")
    direct = compare("old.trec", "new.trec", write_qrels("people.txt"), "dcg@10").significance["dcg@10"]
    assert width(result) == pytest.approx(width(direct) * 1.25**0.5)
    with pytest.raises(InputError, match="no labels"):
        audit(runs)


def test_a_run_is_not_called_better_for_what_another_folds_pick_gained():
    # The model's favourite leads by little, so without any of three folds it picks the run that people prefer.
    liked, good, fold_of = {qid: docs[::-1] for qid, docs in OLD.items()}, ranking(9, "good"), folds_of(QIDS)
    runs = {"old": "old.trec", "liked": trec("liked.trec", liked), "good": trec("good.trec", good)}
    everything = [(qid, f"d{number}") for qid in QIDS for number in range(25)]

    def grade(qid, doc):
        return 3 * (doc == liked[qid][0]) if fold_of[qid] < 3 else 4 * (doc == good[qid][0])

    options = {"model_qrels": write_qrels("gpt.txt", grade, everything), "measures": "dcg@1"}
    audit(runs, **options, budget=10_000, output="audit.csv")
    rate()
    result = matrix(runs, **options, audit="audit.csv")
    exact = compare("old.trec", "liked.trec", write_qrels("people.txt", pairs=everything), "dcg@1")
    document = result.to_dict()
    assert (document["audit"]["candidate"], document["audit"]["ci_low"] > 0) == ("liked", True)
    assert (result.verdict, exact.verdict) == ("no_detectable_difference",) * 2
    assert document["selection"]["in_sample_delta"] == pytest.approx(exact.deltas["dcg@1"])
    assert f"{exact.deltas['dcg@1']:+.4f}" in document["selection"]["sentence"]
    assert "some folds picked 'good'" in str(document["notes"])


def test_a_pool_sheet_shows_its_documents_and_goes_to_quepid_and_back():
    write("few.trec", "q0 Q0 d1 1 2 t\nq0 Q0 007 2 1 t\n")
    write_lines(
        "corpus.jsonl", [{"id": d, "name": "Tent", "body": "Dry.", "rating": 5, "img": ["x"]} for d in ("d1", "007")]
    )
    flags = ["pool", "--run", "few.trec", *TEXTS, "--fields", "rating", "--picture", "img", "--output"]
    for name in ("pool.csv", "pool.csv", "book.json", "book.json"):
        ranktrial(*flags, name)
    first, second = read_sheet("pool.csv")
    assert list(first.values())[:-2] == ["need <q0>", "d1", "", "Tent", "Dry.", "5", "x"]
    save_sheet([first, second | {"docid": "7", "rating": 2}], "pool.csv")
    assert evaluate("few.trec", "pool.csv", "cg", query_file="queries.jsonl").metrics == {"cg": 2}
    book = read_json("book.json")
    assert (book["scale"], book["query_doc_pairs"][0]["query_text"]) == ([0, 1, 2, 3], "need <q0>")
    assert book["query_doc_pairs"][0]["document_fields"] == {
        "title": "Tent",
        "text": "Dry.",
        "rating": "5",
        "image": "x",
    }
    book["query_doc_pairs"][0]["judgements"] = [{"rating": 3.0}, {"rating": "2"}, {"rating": None, "unrateable": True}]
    write("book.json", json.dumps(book))
    assert evaluate("few.trec", "book.json", "cg", query_file="queries.jsonl").metrics == {"cg": 2.5}
    assert "would be lost" in refusal(*flags, "book.json")
    assert [row["docid"] for row in pool("few.trec", "book.json", query_file="queries.jsonl")] == ["007"]


def test_a_carriage_return_in_a_query_starts_no_row_of_a_sheet():
    query = "tent\r=1+1"
    write("run.json", json.dumps({query: ["d1", "d2"]}))
    write_lines("queries.jsonl", [{"id": query, "text": query}])
    ranktrial("pool", "--run", "run.json", "--query-file", "queries.jsonl", "--no-qrels", "--output", "pool.csv")
    assert [(row["query"], row["docid"]) for row in read_sheet("pool.csv")] == [(query, "d1"), (query, "d2")]
    save_sheet([row | {"rating": 3 * (row["docid"] == "d2")} for row in read_sheet("pool.csv")], "pool.csv")
    ranktrial("evaluate", "--run", "run.json", "--qrels", "pool.csv", "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 0.5
