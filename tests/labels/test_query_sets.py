"""A query set drawn from a log."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import ranktrial, read_lines, refusal, start, write

import ranktrial as api
from ranktrial.logs.queries import chances_of, systematic_draw

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
SEARCHES = ["Laptop", "laptop ", "Laptop", "red,  shoes", "RED, shoes", "red, shoes", "LAPTOP", "c++"]
UBI = [
    record
    for n, text in enumerate(SEARCHES)
    for record in [{"query_id": n, "user_query": text}] * 2 + [{"query_id": n, "action_name": "x", "user_query": text}]
]
LOGS = {
    "lines": "\n".join(SEARCHES),
    "a row for each search": "time;Search term\n" + "".join(f"1;{text}\n" for text in SEARCHES),
    "counts": 'Query,Searches\nLaptop,3\nlaptop,1\n"red, shoes",3\nc++,1\nunasked,0\n,5\n',
    "counts and their total": 'query,count\nLaptop,4\n"red, shoes",3\nc++,1\nGrand Total,8\n',
    "Google Analytics": "# ---\n# Search terms\n# ---\n#\n# All Users\n# Start date: 1\n# End date: 2\n"
    'Search term,Event count,Total users\nLaptop,4,1\n"red, shoes",3,1\n(not set),9,1\nc++,1,1\n',
    "Algolia": 'search,count,nbHits\nLaptop,4,70\n"red, shoes",3,0\nc++,1,2\n',
    "lines under a comment": "# From the shop\n" + "\n".join(SEARCHES),
    "counts with no header": "Laptop\t4\nred, shoes\t3\nc++\t1\n",
    "uniq -c": "      4 Laptop\n      3 red, shoes\n      1 c++\n",
    "JSON Lines": "".join(json.dumps({"query": text}) + "\n" for text in SEARCHES),
    "UBI": "".join(json.dumps(record) + "\n" for record in UBI),
    "impressions": "session\tquery\tdoc\n" + "".join(f"{n}\t{q}\t{d}\n" for n, q in enumerate(SEARCHES) for d in "ab"),
}


@pytest.mark.parametrize("log", LOGS)
def test_every_shape_of_log_gives_the_same_set(log):
    assert list(api.queries(write("log", LOGS[log]))) == [
        {"id": "laptop", "text": "Laptop", "count": 4, "traffic": 4, "segment": "head"},
        {"id": "red, shoes", "text": "red, shoes", "count": 3, "traffic": 3, "segment": "torso"},
        {"id": "c++", "text": "c++", "count": 1, "traffic": 1, "segment": "tail"},
    ]


def test_counts_as_spreadsheets_write_them():
    assert [row["count"] for row in api.queries(write("log", "query;count\na;1.200\nb;1,100\nc;7\n"))] == [
        1200,
        1100,
        7,
    ]
    assert "how many searches" in refusal("queries", write("log", "query,doc_id,impressions\na,x,12\n"))


def test_it_says_what_it_took_for_the_number_of_searches():
    assert "by the column 'Searches'" in repr(api.queries(write("log", LOGS["counts"])))
    assert api.queries(write("log", "query,count\ntent,120\nzzz,0\n")).dropped == {"rows with a count of 0": 1}
    assert [row["id"] for row in api.queries(write("log", "Search terms\nSearch term,Anzahl\ntent,4\n"))] == ["tent"]
    assert not api.queries(write("log", "time,query,result_count\n1,map,4\n2,map,4\n")).warnings


def test_a_frame_is_no_log():
    with pytest.raises(api.InputError, match="Give the paths"):
        api.queries(pl.DataFrame({"query": ["tent"]}))


def test_a_query_may_be_named_total():
    assert "total" in [row["id"] for row in api.queries(write("log", "query,count\ntotal,5\ntent,4\nmap,2\n"))]


def test_a_printed_set_keeps_its_letters_in_any_locale():
    process = start("queries", write("log", "café\n"), env=os.environ | {"PYTHONIOENCODING": "ascii"}, encoding="utf-8")
    assert json.loads(process.communicate()[0])["text"] == "café"


def zipf_log():
    counts = {f"q{rank}": 3000 // rank for rank in range(1, 1001)}
    return write("log", "query,count\n" + "".join(f"{text},{count}\n" for text, count in counts.items())), counts


def test_a_draw_is_seeded_and_its_traffic_adds_up_to_the_log():
    log, counts = zipf_log()
    drawn = list(api.queries(log, size=50, seed=1))
    assert len({row["id"] for row in drawn}) == 50
    assert sum(row["traffic"] for row in drawn) == pytest.approx(sum(counts.values()))
    assert all(row["count"] == counts[row["text"]] for row in drawn)
    by_segment = Counter()
    for row in drawn:
        by_segment[row["segment"]] += row["traffic"] / sum(counts.values())
    assert list(by_segment.values()) == pytest.approx([1 / 3] * 3, abs=0.04)
    header, *lines = log.read_text().splitlines()
    assert list(api.queries(write("other", "\n".join([header, *lines[::-1]])), size=50, seed=1)) == drawn
    assert list(api.queries(log, size=50, seed=2)) != drawn


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=30), st.integers(1, 30), st.integers(-9, 9))
def test_a_draw_has_the_size_and_no_repeat(counts, size, seed):
    counts = np.array(sorted(counts, reverse=True), float)
    drawn = systematic_draw(chances_of(counts, size), counts, seed)
    assert len(set(drawn)) == len(drawn) == min(size, len(counts))


def test_each_query_is_drawn_as_often_as_its_traffic_assumes():
    counts = np.array([100, 20, 10, 5, 2, 1, 1, 1.0])
    chances = chances_of(counts, 3)
    assert chances == pytest.approx([1, *(counts[1:] / 20)])
    draws = np.concatenate([systematic_draw(chances, counts, seed) for seed in range(2000)])
    assert np.bincount(draws) / 2000 == pytest.approx(chances, abs=0.025)


@pytest.mark.parametrize(
    "qrels",
    [
        "query,docid,rating\nlaptop,a,1\n",
        "query,docid,rating\nLAPTOP,b,0\nlapTop,a,1\n",
        "query,docid,rating\nlaptop,a,1\nLaptop,b,0\n",
        "qid,query,docid,rating\n7,laptop,a,1\n",
        "laptop 0 a 1\n",
    ],
)
def test_a_logged_query_finds_its_labels_in_any_case(qrels):
    drawn = api.queries(write("log", LOGS["lines"]))
    result = api.evaluate(lambda question, depth: ["a"], write("qrels", qrels), "mrr", queries=drawn)
    assert result.per_query.filter(qid="laptop")["mrr"].to_list() == [1]
    assert result.to_dict()["weighted"]["metrics"] == {"mrr": 1}


def test_a_set_that_somebody_added_to_is_not_overwritten():
    log = write("log", "=1+1\ntent\n")
    for output in ("set.jsonl", "set.csv") * 2:
        ranktrial("queries", log, "--output", output)
    assert "\n =1+1, =1+1," in Path("set.csv").read_text()
    write("set.jsonl", json.dumps(read_lines("set.jsonl")[0] | {"must_win": "yes"}))
    assert "would be lost" in refusal("queries", log, "--output", "set.jsonl")
