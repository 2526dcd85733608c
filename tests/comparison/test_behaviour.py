"""What is reported of every query that was asked, with labels or without."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import job, ranktrial, read_json, read_lines, refusal, write, write_lines
from support.shops import ranked_by, shop, trec

import ranktrial as api
from ranktrial.comparison.behaviour import jaccard, rank_biased_overlap

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
BEFORE = {"tent": ["a", "b"], "stove": ["c", "d"], "rope": ["e"], "map": []}
AFTER = {"tent": ["a", "b"], "stove": ["d", "c"], "rope": [], "map": []}
TRAFFIC = {"tent": 50, "stove": 45, "rope": 1, "map": 4}
QUERIES = [{"id": text, "text": text, "traffic": traffic} for text, traffic in TRAFFIC.items()]
rankings = st.lists(st.sampled_from("abcdefghijkl"), unique=True, max_size=10)


def webber(first, second, p=0.9):
    """Equation 32, term by term."""
    short, long = sorted((first, second), key=len)
    s, n = len(short), len(long)
    x = [len(set(short[:d]) & set(long[:d])) for d in range(n + 1)]
    sums = sum(x[d] / d * p**d for d in range(1, n + 1)) + sum(
        x[s] * (d - s) / (s * d) * p**d for d in range(s + 1, n + 1)
    )
    return (1 - p) / p * sums + ((x[n] - x[s]) / n + x[s] / s) * p**n


@given(rankings, rankings)
def test_rbo_is_the_extrapolated_form(first, second):
    expected = webber(first, second) if first and second else float(first == second)
    assert rank_biased_overlap(first, second) == pytest.approx(expected, abs=1e-12)
    assert rank_biased_overlap(first, first) == jaccard(first, first) == 1


def compared(*flags, status=0):
    runs = ["--baseline-run", trec("old.trec", BEFORE), "--candidate-run", trec("new.trec", AFTER)]
    outcome = ranktrial("compare", *runs, *flags, "--output-dir", "out", status=status)
    return read_json("out/comparison.json"), outcome


def test_bare_runs_with_no_labels():
    result, outcome = compared("--no-qrels", "--query-file", write_lines("q.jsonl", QUERIES))
    overlap = result["overlap"]
    assert (overlap["zero_results_before"], overlap["zero_results_after"], overlap["changed@10"]) == (0.25, 0.5, 0.5)
    assert (overlap["jaccard@10"], overlap["rbo@10"]) == pytest.approx((0.75, (1 + 0.9 + 0 + 1) / 4))
    assert overlap["weighted"]["changed@10"] == pytest.approx(0.46)
    assert [row["query"] for row in overlap["most_changed"]] == ["stove", "rope"]
    behaviour = result["candidate"]["behaviour"]
    assert (behaviour["n_queries"], behaviour["zero_results"]) == (4, 0.5)
    assert behaviour["weighted"]["zero_results"] == pytest.approx(0.05)
    assert result["selection"]["verdict"] == "unlabelled"
    assert "not whether it is better" in outcome.out
    assert "no results go from 1 to 2 of 4, and from 4.0% to 5.0% of traffic. Newly empty: 'rope'" in outcome.err
    assert [row["changed@10"] for row in read_lines("out/per_query.jsonl")] == [0, 1, 1, 0]


def test_without_traffic_the_largest_change_leads_and_a_missing_query_found_nothing():
    result, outcome = compared("--no-qrels")
    assert [row["qid"] for row in result["overlap"]["most_changed"]] == ["rope", "stove"]
    assert result["overlap"]["zero_results_after"] == pytest.approx(1 / 3)
    assert "candidate lacks 1 query of another run ('rope'), taken as having no results" in outcome.err


def test_only_the_top_ten_count_as_changed():
    hits = list("abcdefghijkl")
    assert api.compare({"q": hits}, {"q": [*hits[:10], "z"]}, no_qrels=True).overlap["changed@10"] == 0
    assert api.compare({"q": hits}, {"q": [*hits[:9], "z"]}, no_qrels=True).overlap["changed@10"] == 1


def test_runs_of_other_queries_are_refused():
    with pytest.raises(api.InputError, match="share no query"):
        api.compare({"1": ["a"]}, {"q1": ["a"]}, no_qrels=True)
    with pytest.raises(api.InputError, match="Keep one"):
        api.compare(BEFORE, AFTER, {"tent": {"a": 1}}, no_qrels=True)


def test_a_rise_in_empty_results_is_warned_of_though_the_measures_hold():
    write("qrels.txt", "tent 0 a 1\n")
    data = [*shop(QUERIES, before=BEFORE, after=AFTER), "dataset.qrels=qrels.txt"]
    job(*data, folder="main")
    outcome = ranktrial(*data, ranked_by("after"), "gates.baseline=main", "output_dir=job", "--verbose")
    assert "PASS" in outcome.out
    assert "4 queries asked, 2 with no results (50.0%; 5.0% of traffic)" in outcome.out
    assert "no results go from 1 to 2 of 4" in outcome.err
    assert "no results go from 1 to 2 of 4" in str(read_json("job/metrics.json")["warnings"])
    assert "| this job | 4 | 1 | 2 |" in Path("job/vs_baseline/report.md").read_text()


def test_so_is_a_rise_in_their_traffic_alone():
    result = api.compare({"tent": ["a"], "rope": []}, {"tent": [], "rope": ["a"]}, no_qrels=True, queries=QUERIES)
    assert "from 50.0% to 99.0% of traffic" in str(result.warnings)


def test_from_queries_alone_to_a_verdict_by_the_commands_that_are_shown():
    data = shop(QUERIES, before=BEFORE, after=AFTER)
    summary = job(*data, "search.depth=10", folder="main")
    assert (summary["metrics"], summary["behaviour"]["zero_results"]) == ({}, 0.25)
    out = ranktrial(*data, ranked_by("after"), "gates.baseline=main", "output_dir=my job").out
    pool, _, compare = (shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  ranktrial "))
    ranktrial(*pool)
    write("sheet.csv", Path("sheet.csv").read_text().replace(",c,", ",c,3").replace(",e,", ",e,3"))
    ranktrial(*compare, "--output-dir", "out")
    assert read_json("out/comparison.json")["deltas"]["mrr@10"] == -0.75


def test_a_sweep_with_no_labels_crowns_nobody():
    data = shop(QUERIES, before=BEFORE, after=AFTER, nothing={})
    out = ranktrial("-m", *data, ranked_by("before,after,nothing"), "output_dir=s").out
    result = read_json("s/matrix.json")
    assert (result["selection"]["verdict"], result["selection"]["best"]) == ("unlabelled", None)
    assert [overlap["zero_results_after"] for overlap in result["overlap"].values()] == [0.5, 1]
    assert "ranktrial matrix s --add-qrels sheet.csv" in out
    assert not Path("s/experiment").exists()
    ranktrial("matrix", "s", "--require", "jaccard@10>=0.7", "--output-dir", "out", status=1)
    assert [gate["passed"] for gate in read_json("out/matrix.json")["gates"]] == [True, False]


def test_unlabelled_query_sets_are_different_datasets():
    data = shop(QUERIES, before=BEFORE)
    write("other.txt", "map\n")
    ranktrial("-m", *data[:-1], "dataset.queries=queries.jsonl,other.txt", "output_dir=s")
    [row] = read_json("s/across_datasets.json")["rows"]
    assert (row["queries.jsonl zero_results"], row["other.txt zero_results"]) == (0.25, 1)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("tent\n\nred, blue shoes\n# 10 nails\n", ["tent", "red, blue shoes", "# 10 nails"]),
        ("query\ntent\n", ["tent"]),
        ("1\tiphone case 12\n2\tlamp cord 3\n", ["iphone case 12", "lamp cord 3"]),
        ("id,query,label\n1,tent,brand\n", ["tent"]),
    ],
)
def test_files_of_bare_queries(content, texts):
    data = [*shop([], before=BEFORE)[:-1], f"dataset.queries={write('q.txt', content)}"]
    assert job(*data)["metrics"] == {}
    assert [query["text"] for query in read_lines("job/queries.jsonl")] == texts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("query,docid,rating\ntent,a,good\n", "not a finite number"),
        ('{"question": "tent", "answers": ["a"]}\n{"question": "x", "answers": [null]}\n', "line 2"),
        ("1 red tent\n2 gas stove\n", "line 1"),
    ],
)
def test_damaged_labels_never_pass_for_bare_queries(content, cause):
    assert cause in refusal(*shop([])[:-1], f"dataset.queries={write('q.txt', content)}")


def test_labels_typed_into_an_unlabelled_job_are_not_passed_over():
    job(*shop(QUERIES, before=BEFORE))
    write("job/qrels.txt", "tent 0 a 1\n")
    assert "--add-qrels" in refusal("evaluate", "--run", "job")


def test_a_function_is_asked_only_the_queries_that_were_given():
    def search(question, depth):
        return AFTER[question]

    labels = write("labels.csv", "query,docid,rating\ntent,a,1\nstove,c,1\n")
    for qrels in (labels, None):
        behaviour = api.evaluate(search, qrels, queries=["tent", "map"]).behaviour
        assert (behaviour["n_queries"], behaviour["zero_results"]) == (2, 0.5)
    assert api.compare(search, search, queries=["tent"]).verdict == "unlabelled"


def test_ids_that_stand_for_other_texts_are_warned_of():
    job(*shop([{"id": "1", "text": "tent"}, {"id": "2", "text": "rope"}], before=BEFORE), folder="main")
    renumbered = shop([{"id": "1", "text": "Tent"}, {"id": "2", "text": "map"}])
    warning = "1 query id has another text in job than in main: '2' is 'map' in place of 'rope'"
    assert warning.replace("in job", "in this job") in str(job(*renumbered, "gates.baseline=main")["warnings"])
    assert warning in str(api.compare("main", "job").warnings)
    assert "another text" not in str(api.compare("main", "main").warnings)


def test_queries_that_are_all_barcodes_are_not_taken_for_counts():
    queries = write("log.tsv", "q1\t4006381\nq2\t73\n")
    assert job(*shop([], before={}), f"dataset.queries={queries}")["behaviour"]["n_queries"] == 2
