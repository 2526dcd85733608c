"""Labels from click logs."""

import json
import random
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import kendalltau
from support.click_simulation import PEOPLE, simulated_clicks
from support.commands import job, ranktrial, read_json, read_lines, refusal, write, write_lines
from support.needs import PROJECT
from support.shops import ranked_by, shop

import ranktrial as api
from ranktrial.runtime import spill

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
# The text, the hits and the clicks of each search.
SEARCHES = [("Tent", "abc", "b"), (" tent", "bac", "bc"), ("tent", "abc", ""), ("gas  stove", "xy", "x")]
SDBN = {("tent", "a"): 0, ("tent", "b"): 1, ("tent", "c"): 1, ("gas stove", "x"): 1}
# The ranks have click rates of 2/4, 1/4 and 1/3.
COEC = {("tent", "a"): 0, ("tent", "b"): 2, ("tent", "c"): 1, ("gas stove", "x"): 2, ("gas stove", "y"): 0}


def labels(logs, **options):
    return {(row["query"], row["doc_id"]): row["label"] for row in api.clicks(logs, **{"prior_weight": 0} | options)}


def rows(first=1):
    return [
        {"session_id": f"visit-{n}", "query": text, "position": rank, "doc_id": doc, "clicked": doc in clicked}
        for n, (text, hits, clicked) in enumerate(SEARCHES)
        for rank, doc in enumerate(hits, first)
    ]


def event(action, search, doc, rank, **more):
    about = {"object": {"object_id": doc}, "position": {"ordinal": rank}}
    return {"action_name": action, "query_id": search, "client_id": "visit-x", "event_attributes": about, **more}


def ubi(impressions=True):
    """Every other search is of an application that counts from 0."""
    records = []
    for n, (text, hits, clicked) in enumerate(SEARCHES):
        search = f"visit-{n}"
        records.append({"query_id": search, "user_query": text, "query_response_hit_ids": list(hits)})
        for rank, doc in enumerate(hits, n % 2):
            actions = ["impression"] * impressions + ["click"] * (doc in clicked)
            records += [event(action, search, doc, rank, application=f"app {n % 2}") for action in actions]
    random.Random(0).shuffle(records)
    return records


def table(listed, **options):
    return write("log.csv", pl.DataFrame(listed).write_csv(**options))


def zipped():
    with zipfile.ZipFile("log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_lines("events", [record for record in ubi() if "action_name" in record]))
        archive.write(write_lines("queries", [record for record in ubi() if "action_name" not in record]))
        archive.writestr("__MACOSX/._events", b"\0")
    return "log.zip"


def parquet():
    pl.DataFrame(rows()).write_parquet("log.parquet")
    return "log.parquet"


def two_files():
    """Each numbers its sessions from the start, and its positions in its own way."""
    second = [row | {"session_id": "visit-0"} for row in rows(0)[3:6]]
    return [write_lines("a", rows()[:3] + rows()[6:]), write_lines("b", second)]


LOGS = {
    "a table": lambda: table(rows()),
    "from 0, with semicolons": lambda: table(rows(0)[::-1], separator=";"),
    "all quoted": lambda: table(rows(), quote_style="always"),
    "with a note that spans lines": lambda: table([row | {"note": "a\nb" * row["clicked"]} for row in rows()]),
    "with one quoted cell": lambda: table([row | {"note": 'a,"b' if row["doc_id"] == "y" else "-"} for row in rows()]),
    "two joined": lambda: write("log", "".join(table(part).read_text() for part in (rows()[:6], rows()[6:]))),
    "flat JSON Lines": lambda: write_lines("log", rows()),
    "Parquet": parquet,
    "two files": two_files,
    "a table of actions": lambda: table(
        [
            {key: row[key] for key in row if key != "clicked"} | {"action": action}
            for row in rows()
            for action in ["Impression", "hover", *["Click"] * row["clicked"]]
        ]
    ),
    "UBI": lambda: write_lines("log", ubi()),
    "UBI, loosely spelt": lambda: write("log", json.dumps(ubi()).replace('"click"', '" Click "')),
    "UBI twice over": lambda: write_lines("log", ubi() * 2),
    "UBI with hits and no impressions": lambda: write_lines("log", ubi(impressions=False)),
    "UBI in bulk": lambda: write_lines("log", [row for record in ubi() for row in ({"index": {}}, record)]),
    "UBI as an array": lambda: write("log", json.dumps(ubi(), indent=1)),
    "UBI as a reply": lambda: write("log", json.dumps({"hits": {"hits": [{"_source": r} for r in ubi()]}})),
    "UBI zipped": zipped,
}


@pytest.mark.parametrize("log", LOGS)
def test_every_shape_of_log_gives_the_same_labels(log):
    assert labels(LOGS[log](), model="sdbn") == SDBN
    assert labels(LOGS[log]()) == pytest.approx(COEC)


def test_counts_by_position_get_coec():
    counts = pl.DataFrame(rows(0)).group_by("query", "doc_id", "position")
    counts = counts.agg(impressions=pl.format("{},000", pl.len()), clicks=pl.col("clicked").sum() * 1000)
    assert labels(table(counts)) == pytest.approx(COEC)
    assert "took every impression as seen" in str(api.clicks("log.csv", model="sdbn").warnings)
    assert "no position" in str(api.clicks(table(counts.drop("position"))).warnings)


def test_priors_and_the_least_views():
    log = table([*rows(), {"session_id": "v", "query": "map", "position": 1, "doc_id": "m", "clicked": False}])
    assert labels(log, model="sdbn", prior_grade=0.3, prior_weight=10)["tent", "b"] == pytest.approx((3 + 2) / (10 + 2))
    assert labels(log, model="sdbn", prior_weight=10)["tent", "a"] == pytest.approx(10 * 4 / 6 / 12)
    assert labels(log, model="coec", prior_weight=2)["gas stove", "x"] == pytest.approx((2 + 1) / (2 + 0.4))
    assert ("map", "m") not in labels(log, model="coec", prior_weight=2)
    assert list(labels(log, model="sdbn", min_views=2)) == [("tent", "b"), ("tent", "a")]


def test_what_is_dropped_is_told_and_no_id_of_a_visit_gets_out():
    stray = [
        event("hover", "visit-0", "a", 1),
        event("click", "visit-9", "a", 1),
        event("click", "visit-8", "a", 1, user_query="tent"),
        event("click", None, "a", 1),
        event("click", "visit-0", None, 1),
        event("impression", "visit-0", "a", "top"),
    ]
    write("log", "".join(json.dumps(record) + "\n" for record in [*stray, *ubi()]) + '{"client_id": "visit-')
    outcome = ranktrial("clicks", "log", "--model", "sdbn", "--prior-weight", "0")
    assert {(row["query"], row["doc_id"]): row["label"] for row in map(json.loads, outcome.out.splitlines())} == SDBN
    assert "visit-" not in outcome.out + outcome.err
    assert "events with no document: 1. The first is in log, line 5." in outcome.err
    assert api.clicks("log", model="sdbn").dropped == {
        "events of other actions": 1,
        "events whose query is empty or unknown": 1,
        "clicks with no position, or no record of what was shown": 1,
        "events with no id of their search": 1,
        "events with no document": 1,
        "impressions with no position": 1,
        "lines that are broken or of another shape": 1,
        "pairs shown only where nobody clicked or looked further": 1,
    }


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("visit-1,tent,1,a,1\n", [], "no such header"),
        ("query,doc_id,clicks\ntent,a,7\n", [], "not impressions"),
        ("query,doc_id,impressions,clicks\ntent,a,1.200,7\n", [], "thousands or a fraction"),
        ("session,query,rank,doc,clicked\nvisit-1,tent,1,a,x\nvisit-1,tent,2,b,\n", [], "line 2"),
        ("query,doc_id,impressions,clicks\ntent,a,9,7\n", ["--min-views", "10"], "No label is left"),
        ("query,doc_id,impressions,clicks\ntent,a,9,7\n", ["--model", "sdbn", "--prior-grade", "2"], "end at 1"),
        ("query\n", ["--model", "dbn"], "Did you mean 'sdbn'"),
        (b"PK\x03\x04cut", [], "damaged"),
    ],
)
def test_refusals(content, flags, cause):
    message = refusal("clicks", write("log", content), *flags, "--output", "labels")
    assert cause in message
    assert "visit-" not in message
    assert not Path("labels").exists()


def test_nobodys_ratings_are_overwritten():
    for _ in range(2):
        ranktrial("clicks", table(rows()), "--output", "labels")
    write_lines("labels", [*read_lines("labels"), {"qid": "tent", "doc_id": "z", "label": 1}])
    assert "would be lost" in refusal("clicks", "log.csv", "--output", "labels")
    assert "one of the logs" in refusal("clicks", "log.csv", "--output", "log.csv")


def test_a_log_that_does_not_fit_in_memory_gives_the_same_labels(monkeypatch):
    log = table(simulated_clicks(queries=5, searches=20)[0].sample(fraction=1, shuffle=True, seed=0))
    whole = labels(log, model="coec")
    monkeypatch.setattr("ranktrial.logs.reading._BLOCK_BYTES", 2000)
    monkeypatch.setattr(spill, "HELD_ROWS", 20)
    monkeypatch.setattr(spill, "PARTS", 4)
    assert labels(log, model="coec") == whole


def test_a_verdict_on_clicks_is_provisional():
    ranktrial("clicks", table(rows()), "--output", "labels.jsonl")
    data = shop(["TENT", "Gas stove"], before={"TENT": ["a", "b"]}, after={"TENT": ["b", "a"]})
    summary = job(*data, "dataset.qrels=labels.jsonl", folder="main")
    assert summary["coverage"]["n_evaluable_qids"] == 2
    assert summary["metrics"]["mrr@10"] == 0.25
    assert job(*data, "dataset.qrels=labels.jsonl", ranked_by("after"))["metrics"]["mrr@10"] == 0.5
    out = ranktrial("compare", "--baseline-run", "main", "--candidate-run", "job", "--output-dir", "out").out
    assert "clicks, which favour the system that was logged" in out
    assert read_json("out/comparison.json")["selection"]["provisional"] is True


@pytest.mark.slow
@pytest.mark.parametrize("informed", [False, True])
@pytest.mark.parametrize("people", PEOPLE)
def test_the_models_recover_the_true_order_better_than_click_rates(people, informed):
    """Where position itself tells of relevance, SDBN throws that away and may not. The manual says so."""
    log, truth = simulated_clicks(people, informed)

    def agreement(grades):
        found = np.array([[grades.get((str(q), str(d)), 0) for d in range(10)] for q in range(len(truth))])
        return np.mean([kendalltau(*pair).statistic for pair in zip(found, truth, strict=True)])

    rates = log.group_by("query", "doc_id").agg(pl.col("clicked").mean())
    raw = agreement({(str(query), str(doc)): rate for query, doc, rate in rates.iter_rows()})
    sdbn, coec = (agreement(labels(table(log), model=model, prior_weight=None)) for model in ("sdbn", "coec"))
    assert coec > raw
    assert sdbn > raw or informed
    order = "Partly right" if informed else "Random"
    assert f"| {people} | {order} | {raw:.2f} | {sdbn:.2f} | {coec:.2f} |" in (PROJECT / "docs/logs.md").read_text()


@pytest.mark.slow
def test_the_published_sdbn_figures(shared):
    log, pair = shared / "clicks/dryer_sessions.csv.gz", ("dryer", "856751002097")
    assert round(labels(log, model="sdbn")[pair], 6) == 0.411765
    assert round(labels(log, model="sdbn", prior_grade=0.3, prior_weight=100)[pair], 6) == 0.385343


@pytest.mark.slow
def test_a_real_ubi_export_is_read_as_it_comes(shared):
    found = api.clicks(shared / "clicks/ubi.ndjson.gz", model="coec", prior_weight=0)
    assert (len(found), found.warnings) == (1427, [])
    assert "in 281 searches" in repr(found)
    assert sum(row["count"] for row in api.queries(shared / "clicks/ubi.ndjson.gz")) == 289


def test_a_log_of_clicks_alone_is_refused():
    assert "only clicks" in refusal("clicks", table([row for row in rows() if row["clicked"]]))
