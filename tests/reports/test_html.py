"""report.html, as text and in a browser."""

import json
import random
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import matplotlib
import pytest
from support.browser import chromium, watched_page

from ranktrial.analysis.options import Options
from ranktrial.analysis.run_findings import compare_runs, evaluate_run
from ranktrial.comparison.verdict import verdict_sentence
from ranktrial.core.job_facts import EngineInfo, Fingerprints, IndexFacts, JobFacts, Latency, Provenance, SearchFacts
from ranktrial.core.records import Query
from ranktrial.reports.html.page import render_page

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HOSTILE = '</script><script>alert(1)</script><!-- <img src=x onerror=alert(2)> "$\\frac$" {{ 1+1 }} 検索'
QRELS = {
    "q1": {"tent": 2, "tarp": 1, "stove": 0},
    "q2": {"boots": 1, "stove": 0},
    "q3": {"stove": 1},
}
BEFORE = {"q1": ["stove", "map", "tent"], "q2": ["boots", "stove"], "q3": ["stove"]}
AFTER = {"q1": ["tent", "rope", "stove"], "q2": ["stove", "boots"], "q3": ["stove"]}
QUERIES = [
    {"id": "q1", "text": "family tent", "type": "shelter", "weight": 8},
    {"id": "q2", "text": "Hiking boots", "type": "wear", "weight": 1},
    {"id": "q3", "text": "café stove", "type": "shelter", "weight": 1},
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    with ExitStack() as pages:

        def opened(findings, width=1200):
            path = tmp_path / "report.html"
            path.write_text(render_page(findings), encoding="utf-8")
            return pages.enter_context(watched_page(browser, path, width))

        yield opened


def scored(rankings):
    return {qid: {doc: float(-rank) for rank, doc in enumerate(docs)} for qid, docs in rankings.items()}


def request_for(text, boost):
    return {"query": {"multi_match": {"query": text, "fields": [f"title^{boost}", "text"]}}, "size": 100}


def as_jobs(findings, parameters=None):
    """The runs as if ranktrial had made them: with a latency, an index and requests."""
    runs = {}
    for number, (name, run) in enumerate(findings.runs.items(), 1):
        job = JobFacts(
            IndexFacts("shop", documents=9, passages=None, reused=True, checkpoint="log", size_bytes=number * 10**6),
            SearchFacts(depth=100),
            Latency(4.0 * number, 9.0 * number, 5.0 * number, "timed at the client", queries=3, cached=0),
            Provenance(EngineInfo("OpenSearch", "2"), {}, Fingerprints(None, None, "labels"), {}, {}),
        )
        requests = {qid: {"main": request_for(query.text, number)} for qid, query in findings.queries.items()}
        runs[name] = replace(run, job=job, requests=requests, parameters=(parameters or {}).get(name, {}))
    return replace(findings, runs=runs)


@pytest.fixture
def options(tmp_path):
    path = tmp_path / "queries.jsonl"
    path.write_text("".join(json.dumps(query) + "\n" for query in QUERIES))
    return Options(measures=["mrr@10", "fpr@1"], query_file=path, segment_by="type")


@pytest.fixture
def pair(options):
    findings = compare_runs("compare", {"old": scored(BEFORE), "new": scored(AFTER)}, "old", QRELS, options)
    return as_jobs(replace(findings, titles={"tent": "Dome Tent", "tarp": "Light Tarp"}))


def generated(settings, queries=30, documents=200):
    """A sweep with a job for each setting, in which later jobs rank the relevant document higher."""
    chance = random.Random(0)
    docs = [str(10_000_000 + number) for number in range(documents)]
    qrels = {f"q{number}": {chance.choice(docs): 1} for number in range(queries)}
    parameters = {" ".join(f"{key}={value}" for key, value in given.items()): given for given in settings}
    runs = {}
    for place, name in enumerate(parameters):
        rankings = {qid: [doc for doc in chance.sample(docs, 12) if doc not in qrels[qid]] for qid in qrels}
        for qid, [relevant] in qrels.items():
            rankings[qid].insert(chance.randrange(12 - 10 * place // len(parameters)), relevant)
        runs[name] = scored(rankings)
    findings = compare_runs("matrix", runs, None, qrels, Options())
    texts = {qid: Query(qid, f"claim {qid}. " + "a typical scientific claim " * 3) for qid in qrels}
    titles = {doc: f"Paper {doc} " + "on a long subject " * 6 for doc in docs}
    return as_jobs(replace(findings, queries=texts, titles=titles), parameters)


def grid(indexes=("standard", "english"), boosts=("1", "2", "10")):
    return [{"index": index, "search.params.title_boost": boost} for index in indexes for boost in boosts]


def listed(page):
    return page.locator(".question .id").all_text_contents()


def open_query(page, search):
    page.fill("#query-search", search)
    page.locator(".query > summary").first.click()
    return page.locator(".ranking").all()


def column(page, table, number):
    return page.locator(f"#{table} td:nth-child({number}) .value").all_text_contents()


def chart_text(page, key):
    return page.locator(f"#chart-{key} svg text").all_text_contents()


def test_a_comparison_opens_with_its_verdict(show, pair):
    page = show(pair)
    assert page.inner_text(".badge") == "No detectable difference"
    assert page.inner_text(".sentence") == verdict_sentence(pair.comparison)
    assert page.locator(".tiles .big").all_text_contents() == ["0.7778", "0.8333", "+0.0556", "1 / 1"]
    assert page.locator("#runs-table tbody tr").first.locator("td").all_text_contents() == [
        "new", "0.8333", "+0.0556", "0.5000", "0.8889", "8.0", "18.0", "2.0 MB",
    ]  # fmt: skip
    assert {"1 better", "1 worse"} <= set(chart_text(page, "gains"))
    assert "median latency, ms" in chart_text(page, "latency")


def test_a_sweep_headlines_the_held_out_change(show):
    findings = generated([{"seed": str(seed)} for seed in range(40)], queries=20)
    selection = findings.comparison.selection
    assert f"{selection.held_out.delta:.4f}" != f"{selection.in_sample_delta:.4f}"
    assert show(findings).locator(".tiles .big").nth(2).inner_text() == f"{selection.held_out.delta:+.4f}"


def test_search_filters_and_order(show, pair):
    page = show(pair)
    assert listed(page) == ["q1", "q2", "q3"]
    page.select_option("#query-order", "worst")
    assert listed(page) == ["q2", "q3", "q1"]
    for search, found in {"BOOTS hik": ["q2"], "cafe": ["q3"], "q1": ["q1"], ".*": []}.items():
        page.fill("#query-search", search)
        assert listed(page) == found
    assert page.inner_text("#query-count") == "No query matches."
    page.click("[data-bucket=demoted]")
    assert listed(page) == ["q2"]
    for choice, found in {"better": ["q1"], "worse": ["q2"], "same": ["q3"], "unjudged": ["q1"]}.items():
        page.select_option("#query-filter", choice)
        assert listed(page) == found
    page.select_option("#query-filter", "all")
    page.select_option("#query-segment", label="type: shelter")
    assert listed(page) == ["q3", "q1"]


def test_a_fall_in_fpr_is_a_gain_and_an_unknown_one_is_neither(show, pair):
    page = show(pair)
    page.select_option("#query-measure", label="fpr@1")
    assert page.locator(".query").last.locator(".number").all_text_contents() == ["n/a"] * 3
    page.select_option("#query-filter", "better")
    assert listed(page) == ["q1"]
    assert page.inner_text(".query .number.good") == "-1.0000"


def test_a_query_opens_onto_both_rankings(show, pair):
    before, after = open_query(show(pair), "tent")
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    assert before.locator(".hit .title").all_text_contents() == ["stove", "map", "Dome Tent"]
    assert after.locator(".hit .pill").all_text_contents() == ["label 2", "unjudged", "label 0"]
    assert after.locator(".move").all_text_contents() == ["↑2", "new", "↓2"]
    assert after.locator(".missed .title").all_text_contents() == ["Light Tarp"]
    for boost, side in enumerate((before, after), 1):
        side.locator(".request summary").click()
        assert json.loads(side.locator("pre").inner_text()) == request_for("family tent", boost)


def test_relevance_follows_the_threshold(show, options):
    rankings = {"q1": ["tarp", *(f"other{rank}" for rank in range(12)), "tent"]}
    [side] = open_query(
        show(evaluate_run(scored(rankings), "run", QRELS, replace(options, min_relevance=2), True)), "q1"
    )
    assert side.locator(".hit.relevant").count() == 0
    assert side.locator(".missed .title").all_text_contents() == ["tent"]
    assert side.locator(".missed .aside").inner_text() == "Next relevant rank: 14."


def test_users_text_stays_text(show):
    findings = generated([{"a": HOSTILE, "b": "1"}, {"a": "$x^$\x01", "b": "2"}, {"a": "<b>", "b": "2"}])
    findings = replace(
        findings,
        queries={"q0": Query("q0", HOSTILE)},
        titles=dict.fromkeys(findings.titles, HOSTILE),
        warnings=[HOSTILE],
        failures={HOSTILE: HOSTILE},
    )
    page = show(as_jobs(findings, {name: run.parameters for name, run in findings.runs.items()}))
    before, _ = open_query(page, "<script>")
    assert page.text_content(".question .title") == HOSTILE
    assert before.locator(".hit .title").first.text_content() == HOSTILE
    assert json.loads(before.locator("pre").text_content()) == request_for(HOSTILE, 1)
    assert page.text_content("#warnings li") == HOSTILE
    assert {"<b>", "$x^$"} <= {text.strip() for text in chart_text(page, "parameter-0")}
    assert (page.locator("script").count(), page.locator("img, main b").count()) == (2, 0)


def test_tables_sort_by_value_with_blanks_last(show):
    page = show(generated(grid()))
    page.click("#runs-table th:has-text('p50 ms')")
    assert column(page, "runs-table", 8) == ["4.0", "8.0", "12.0", "16.0", "20.0", "24.0"]
    for descending in (True, False):
        page.click("#runs-table th:has-text('change')")
        *changes, of_baseline = column(page, "runs-table", 3)
        assert (changes, of_baseline) == (sorted(changes, key=float, reverse=descending), "")


def test_two_parameters_give_a_heat_map_and_any_candidate_can_be_opened(show):
    findings = generated(grid())
    page = show(findings)
    cells = [text for text in chart_text(page, "heat-map") if re.fullmatch(r"0\.\d{4}", text)]
    assert cells == [f"{scores.mean('ndcg@10'):.4f}" for scores in findings.scores.values()]
    assert {"standard", "english"} <= set(chart_text(page, "parameter-0"))
    assert {"1", "2", "10", "title_boost"} <= set(chart_text(page, "parameter-1"))
    page.select_option("#query-run", label="index=standard title_boost=2")
    _, after = open_query(page, "q7.")
    top = findings.scores["index=standard search.params.title_boost=2"].lists["q7"].top
    assert after.locator(".hit .id").all_text_contents() == top[:10]


def test_a_tuners_values_share_the_cells_of_the_heat_map():
    chance = random.Random(1)
    html = render_page(
        generated([{"k1": str(chance.random()), "b": str(10 ** -chance.uniform(0, 4))} for _ in range(20)])
    )
    assert "A cell shows the best of the runs that fall in it." in html
    assert len(re.findall(r">to [\d.e-]+</text>", html)) == 8


@pytest.mark.parametrize("kind", ["evaluate", "matrix"])
def test_one_run_opens_with_its_figure_gates_and_segments(show, options, kind):
    gated = replace(options, require=["mrr@10>=0.9", "mrr@10>=0.5"])
    findings = as_jobs(evaluate_run(scored(BEFORE), "run", QRELS, gated, keep_hits=True))
    page = show(replace(findings, kind=kind, failures={"k=2": "The engine refused it."}))
    assert page.inner_text("h1") == "mrr@10 0.7778"
    assert page.locator(".badge").all_text_contents() == ["1 gate failed", "1 job failed"]
    assert page.inner_text("#failed-gates li") == "mrr@10>=0.9: mrr@10 is 0.7778"
    assert page.inner_text("#failures li") == "k=2: The engine refused it."
    assert column(page, "segments-table", 3) == ["0.6667", "1.0000", "0.4667"]
    assert column(page, "coverage-table", 3) == ["3"]
    page.click("[data-bucket=near_top]")
    assert listed(page) == ["q1"]
    assert len(open_query(page, "")) == 1


@pytest.mark.parametrize("measure", ["ndcg@10", "fpr"])
def test_one_query_with_nothing_to_tell_still_gives_a_page(show, measure):
    runs = dict.fromkeys("abc", scored({"q3": ["stove"]}))
    findings = compare_runs("matrix", runs, "a", QRELS, Options(measures=measure))
    page = show(as_jobs(findings, {name: {"x": name, "y": str(ord(name))} for name in runs}))
    assert page.inner_text(".badge") == "No verdict"
    assert len(open_query(page, "q3")) == 2


def test_a_phone_needs_no_sideways_scrolling(show):
    page = show(generated(grid(indexes=("standard", "x" * 90))), width=360)
    open_query(page, "q1")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_seven_thousand_queries_are_listed_a_page_at_a_time(show):
    page = show(generated([{"k": "1"}, {"k": "2"}], queries=7000))
    assert page.inner_text("#query-count") == "20 of 7,000 queries"
    assert page.locator("*").count() < 2000
    page.click("#query-more")
    assert len(set(listed(page))) == 120
    assert len(open_query(page, "q6999")) == 2
    assert listed(page) == ["q6999"]


def test_fifty_jobs_the_size_of_scifact_stay_under_three_megabytes():
    html = render_page(generated(grid(list("abcde"), list(map(str, range(10)))), queries=300, documents=5183))
    assert len(html.encode()) < 3_000_000
    assert re.search(r"it holds the baseline and the best \d+ candidates, of 50 runs", html)


def test_charts_neither_heed_nor_change_the_callers_matplotlib_settings(pair):
    usual = render_page(pair)
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "lines.linewidth": 9}):
        assert render_page(pair) == usual
        assert matplotlib.rcParams["svg.fonttype"] == "path"


def test_one_runs_page_does_not_load_matplotlib():
    program = """
import sys
from ranktrial.reports.html.page import render_page
from ranktrial.analysis.run_findings import evaluate_run
from ranktrial.analysis.options import Options

render_page(evaluate_run({"q": {"a": 1.0}}, "run", {"q": {"a": 1}}, Options(), keep_hits=True))
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
