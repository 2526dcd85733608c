"""report.html, as text and in a browser."""

import json
import random
import re
import subprocess
import sys
from dataclasses import replace

import matplotlib
import pytest
from support.pages import (
    BEFORE,
    HOSTILE,
    QRELS,
    as_jobs,
    chart_text,
    column,
    generated,
    grid,
    listed,
    open_query,
    request_for,
    scored,
)

from ranktrial.analysis.compare import compare_runs, evaluate_run
from ranktrial.analysis.options import Options
from ranktrial.core.records import Query
from ranktrial.reports.html.page import render_page

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::ranktrial.RanktrialWarning")


def test_a_comparison_opens_with_its_verdict(show, pair):
    page = show(pair)
    assert page.inner_text(".badge") == "No detectable difference"
    lead = "No detectable difference between new and old: mrr@10 rises by 7.1%, which could be chance."
    assert page.inner_text("h1") == lead
    assert "mrr@10 is one over the rank of the first relevant" in page.inner_text(".sentence")
    assert page.locator(".tiles .big").all_text_contents() == ["0.7778", "0.8333", "+0.0556", "1 / 1"]
    assert page.locator("#runs-table tbody tr").first.locator("th, td").all_text_contents() == [
        "new", "0.8333", "+0.0556", "0.5000", "0.8889", "80.0", "180.0", "2.0 MB",
    ]  # fmt: skip
    assert page.inner_text("#chart-gains .summary").endswith("Of 3 queries, 1 better, 1 worse.")
    page.click("#runs .terms summary")
    assert page.locator("#runs .terms dt").all_inner_texts()[:4] == ["mrr@10", "change", "fpr@1", "judged@10"]
    assert "median latency, ms" in chart_text(page, "latency")


def test_a_sweeps_tiles_subtract_and_its_gain_has_one_interval(show):
    findings = generated([{"seed": str(seed)} for seed in range(40)], queries=20)
    selection, page = findings.comparison.selection, show(findings)
    before, after, change = map(float, page.locator(".tiles .big").all_inner_texts()[:3])
    assert after - before == pytest.approx(change, abs=1.1e-4)
    assert abs(change - selection.held_out.delta) > 1e-3
    assert f"on new queries, expect {selection.held_out.delta:+.4f}" in page.inner_text(".sentence")
    assert page.inner_text("header").count("confidence interval") == 1
    assert column(page, "changes-table", 3)[0] == "see the verdict"


def test_the_chart_and_the_cards_follow_the_candidate_and_the_measure(show):
    findings = generated([{"k": "1"}, {"k": "2"}, {"k": "3"}])
    page, shapes = show(findings), set()
    for name, measure in (("k=3", "ndcg@10"), ("k=2", "ndcg@10"), ("k=2", "mrr@10")):
        page.select_option("#query-run", name)
        page.select_option("#query-measure", measure)
        test, means = (
            findings.comparison.tests[name][measure],
            [findings.scores[n].mean(measure) for n in ("k=1", name)],
        )
        assert page.inner_text("#chart-gains .summary") == (
            f"{name}: {measure} goes from {means[0]:.4f} to {means[1]:.4f}. "
            f"Of 30 queries, {test.wins} better, {test.losses} worse."
        )
        widths = [page.eval_on_selector(f"path.{tone}", "path => path.getBBox().width") for tone in ("good", "bad")]
        assert widths == [test.wins, test.losses]
        shapes.add(page.get_attribute("path.good", "d"))
        for bucket, count in findings.comparison.movements[name].summary()["buckets"].items():
            assert page.inner_text(f"[data-bucket={bucket}] .big") == str(count)
    assert len(shapes) == 3
    page.click("[data-bucket=promoted]")
    assert page.input_value("#query-run") == "k=2"
    assert len(listed(page)) == findings.comparison.movements["k=2"].summary()["buckets"]["promoted"]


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
        show(evaluate_run(scored(rankings), "run", QRELS, options.changed(min_relevance=2), True)), "q1"
    )
    assert side.locator(".hit.relevant").count() == 0
    assert side.locator(".missed .title").all_text_contents() == ["tent"]
    assert side.locator(".missed .place").inner_text() == "at rank 14"


def test_a_ranking_goes_down_to_the_chosen_measures_cutoff(show):
    hits = {f"d{rank}": 1000 / rank for rank in range(1, 301)} | {"d1": 1767003600.5}
    qrels = {"q": {"d2": 1, "d15": 0, "d70": 2, "d200": 1, "gone": 1}}
    page = show(evaluate_run({"q": hits}, "run", qrels, Options(measures="ndcg@5,ndcg@20,recall@100,map"), True))
    [side] = open_query(page, "")
    for measure, ranks, gaps, missed in (
        ("ndcg@5", range(1, 11), [], ["at rank 70", "at rank 200", "not retrieved"]),
        ("ndcg@20", range(1, 21), [], ["at rank 70", "at rank 200", "not retrieved"]),
        ("recall@100", [*range(1, 21), 70], ["21 to 69", "71 to 100"], ["at rank 200", "not retrieved"]),
        ("map", [*range(1, 21), 70, 200], ["21 to 69", "71 to 199", "201 to 300"], ["not retrieved"]),
    ):
        page.select_option("#query-measure", measure)
        assert side.locator(".hit .rank").all_inner_texts() == list(map(str, ranks))
        assert side.locator(".hit .title").all_inner_texts() == [f"d{rank}" for rank in ranks]
        assert side.locator(".hit .score").all_text_contents() == [
            "score 1767003600.5",
            *(f"score {1000 / rank:.5g}" for rank in ranks[1:]),
        ]
        assert [re.search(r"\d+ to \d+", text)[0] for text in side.locator(".gap").all_inner_texts()] == gaps
        assert side.locator(".missed .place").all_inner_texts() == missed
        assert side.locator(".hit.unseen").count() == (5 if measure == "ndcg@5" else 0)


def test_the_unjudged_filter_sees_the_baseline_and_every_rank_that_the_measure_does(show):
    judged = [f"d{rank}" for rank in range(12)]
    before = {"old": ["x", *judged], "deep": judged, "none": judged}
    after = {"old": judged, "deep": [*judged, "x"], "none": judged}
    qrels, runs = {qid: dict.fromkeys(judged, 1) for qid in before}, {"a": scored(before), "b": scored(after)}
    page = show(compare_runs("compare", runs, "a", qrels, Options(measures="ndcg@10,recall@100")))
    page.select_option("#query-filter", "unjudged")
    assert page.locator(".question").all_text_contents() == ["oldunjudged: 1 before, 0 after"]
    page.select_option("#query-measure", "recall@100")
    assert sorted(page.locator(".question .title").all_inner_texts()) == ["deep", "old"]


def test_users_text_stays_text(show):
    findings = generated([{"a": HOSTILE, "b": "1"}, {"a": "$x^$\x01", "b": "2"}, {"a": "<b>", "b": "2"}])
    findings = replace(
        findings,
        queries={"q0": Query("q0", HOSTILE)},
        titles=dict.fromkeys(findings.titles, HOSTILE),
        messages=[HOSTILE, f"Note: {HOSTILE}"],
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
    assert column(page, "runs-table", 8) == ["40.0", "80.0", "120.0", "160.0", "200.0", "240.0"]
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
    gated = options.changed(require=["mrr@10>=0.9", "mrr@10>=0.5"])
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


def test_on_a_phone_a_row_keeps_its_name_and_a_finger_can_hit_every_link(show):
    page = show(generated(grid()), width=360)
    open_query(page, "q1")
    name, last = (page.locator("#runs-table tbody tr").first.locator("> *").nth(place) for place in (0, -1))
    left = name.bounding_box()["x"]
    last.scroll_into_view_if_needed()
    assert last.bounding_box()["x"] < 360
    assert name.bounding_box()["x"] == left
    heights = page.eval_on_selector_all(
        "a, button, select, input, summary",
        "all => all.filter(one => one.checkVisibility()).map(one => [one.offsetHeight, one.textContent])",
    )
    assert len(heights) > 50
    assert [text for height, text in heights if height < 44] == []


def test_a_long_table_says_how_many_rows_it_holds(show):
    page = show(generated([{"seed": str(seed)} for seed in range(16)]))
    rows = page.locator("#runs-table tbody tr:visible")
    assert rows.count() == 13  # The first twelve, and the baseline.
    page.get_by_role("button", name="Show all 16 rows").first.click()
    assert rows.count() == 16
    assert page.eval_on_selector_all(".scroll", "all => all.every(one => one.scrollHeight <= one.clientHeight)")


def test_seven_thousand_queries_are_listed_a_page_at_a_time(show):
    page = show(generated([{"k": "1"}, {"k": "2"}], queries=7000))
    assert page.inner_text("#query-count") == "20 of 7,000 queries"
    assert page.locator("*").count() < 3000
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
from ranktrial.analysis.compare import evaluate_run
from ranktrial.analysis.options import Options

render_page(evaluate_run({"q": {"a": 1.0}}, "run", {"q": {"a": 1}}, Options(), keep_hits=True))
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_documents_past_those_that_are_numbered_and_data_in_pieces_look_the_same(show, pair, monkeypatch):
    def texts():
        page = show(pair, address="#query=q1&query=q2&query=q3")
        return page.inner_text("#queries")

    numbered = texts()
    assert "Dome Tent" in numbered
    monkeypatch.setattr("ranktrial.reports.html.queries.MOST_NUMBERED", 1)
    monkeypatch.setattr("ranktrial.runtime.files._ITEMS_AT_ONCE", 2)
    assert '"=tent"' in render_page(pair)
    assert texts() == numbered
