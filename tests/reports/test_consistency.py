"""Every table of a page follows the reader's choice or names what it shows, and names are links."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.browser import serious_findings, watched_page
from support.commands import job, ranktrial, read_json, write
from support.pages import chart_text, column, generated, scored
from support.rated_world import NEW, OLD, PAIR, TEXTS, rate, truth, write_qrels, write_world
from support.shops import ranked_by, shop

from ranktrial.analysis.compare import compare_runs
from ranktrial.analysis.options import Options
from ranktrial.reports.html import queries as query_data

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
TEXTS_OF_QUERIES = [f"query {number}" for number in range(20)]


def rows(page, table):
    return page.eval_on_selector_all(
        f"#{table}-table tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def rankings(rank_of):
    """The relevant document at this rank, or no hits for 0."""
    lists = {text: rank_of(number) for number, text in enumerate(TEXTS_OF_QUERIES)}
    return {text: [*(f"other{n}" for n in range(1, rank)), "good"] if rank else [] for text, rank in lists.items()}


@pytest.fixture
def data():
    """`half` has the first 11 queries at rank 2, `third` has those at 3, and `empty` finds nothing for two others."""
    queries = [{"id": text[6:], "text": text, "kind": "ab"[number % 2]} for number, text in enumerate(TEXTS_OF_QUERIES)]
    write("qrels.json", json.dumps({query["id"]: {"good": 1, "other1": 0, "other2": 0} for query in queries}))
    runs = {
        "best": rankings(lambda n: 1),
        "half": rankings(lambda n: 2 if n < 11 else 1),
        "third": rankings(lambda n: 3 if n < 11 else 1),
        "empty": rankings(lambda n: 0 if n > 17 else 1),
    }
    return [*shop(queries, **runs), "dataset.qrels=qrels.json", "metrics.measures=[ndcg@10,mrr@10]"]


def test_the_tables_and_their_links_follow_the_candidate_and_the_measure(browser, data):
    ranktrial("-m", *data, ranked_by("half,best,third,empty"), "output_dir=sweep")
    with watched_page(browser, Path("sweep/report.html").resolve()) as page:
        assert page.inner_text("#worst .section-head p") == "0 queries, with rankings=best."
        assert page.locator("#worst-table").is_hidden()
        page.select_option("#query-run", "rankings=third")
        page.select_option("#query-measure", "mrr@10")
        assert page.inner_text("#worst .section-head p") == "11 queries, the largest drop first, with rankings=third."
        assert page.locator("#worst-table thead th").nth(1).inner_text() == "mrr@10 before"
        assert {tuple(row[1:]) for row in rows(page, "worst")} == {("0.5000", "0.3333", "-0.1667")}
        assert page.locator("#segments-table thead th").all_inner_texts() == [
            "mrr@10", "queries", "rankings=half", "rankings=third", "change",
        ]  # fmt: skip
        assert rows(page, "segments")[0] == ["kind: a", "10", "0.7000", "0.6000", "-0.1000"]
        assert (len(rows(page, "changed")), rows(page, "empty")) == (11, [])

        page.select_option("#query-run", "rankings=empty")
        assert rows(page, "empty") == [["query 18", "1"], ["query 19", "1"]]
        assert [row[3] for row in rows(page, "behaviour-segments")] == ["1 (10.0%)", "1 (10.0%)"]
        page.click("#empty-table a:has-text('query 19')")
        assert [page.input_value(f"#query-{name}") for name in ("run", "measure")] == ["rankings=empty", "mrr@10"]
        assert page.locator(".query[open] .measured").all_inner_texts() == ["mrr@10 1.0000", "mrr@10 0.0000"]
        assert serious_findings(page) == []
        page.locator("#verdict a", has_text="rankings=best").first.click()
        assert page.url.endswith("/sweep/1/report.html")


def test_a_sort_outlasts_a_reload_a_link_and_another_choice(show):
    page = show(generated([{"k": "1"}, {"k": "2"}, {"k": "3"}]))
    page.click("#runs-table th:has-text('p50 ms')")
    page.click("#worst-table th:has-text('after')")
    page.click("nav a:text('Coverage')")
    page.select_option("#query-run", "k=2")
    page.reload()
    assert column(page, "runs-table", 1) == ["k=1", "k=2", "k=3"]
    after = column(page, "worst-table", 3)
    assert after == sorted(after, reverse=True) != sorted(after)
    assert page.input_value("#query-run") == "k=2"


def test_a_gated_job_links_each_failing_query_to_its_comparison(browser, data):
    job(*data, ranked_by("best"), folder="main")
    [_, gate] = job(*data, ranked_by("half"), "gates.baseline=main", "gates.max_query_drop=0.1", status=1)["gates"]
    assert (len(gate["failing"]), gate["baseline"]) == (11, "main")
    with watched_page(browser, Path("job/report.html").resolve()) as page:
        assert [row[:2] for row in rows(page, "failed-gates")] == [[text, "-0.3691"] for text in TEXTS_OF_QUERIES[:11]]
        assert serious_findings(page) == []
        page.click("#baseline a")
        assert page.url.endswith("/job/vs_baseline/report.html")
        page.go_back()
        page.locator("#failed-gates-table a").last.click()
        assert "/job/vs_baseline/report.html#" in page.url
        assert page.locator(".query[open] .number").all_inner_texts() == ["1.0000", "0.6309", "-0.3691"]


def test_a_gated_sweep_names_the_baseline_of_its_gates(browser, data):
    job(*data, ranked_by("best"), folder="main")
    gates = ["gates.baseline=main", "gates.max_drop=1", "gates.max_query_drop=0.1"]
    out = ranktrial("-m", *data, ranked_by("third,half"), *gates, "output_dir=sweep", status=1).out
    assert "FAIL ndcg@10 worsens by at most 0.1 on any query, against main: the worst change is -0.3691" in out
    with watched_page(browser, Path("sweep/report.html").resolve()) as page:
        assert "+0.1309" in page.inner_text("#query-rows")
        assert rows(page, "failed-gates")[-1][1:] == [
            "-0.3691", "ndcg@10 worsens by at most 0.1 on any query, against main", "rankings=half",
        ]  # fmt: skip
        assert page.locator("#failed-gates li a").last.get_attribute("href") == "1/report.html"
        page.click("#failed-gates .all-rows")
        page.locator("#failed-gates-table th a").last.click()
        assert page.locator(".query[open] .number").last.inner_text() == "-0.3691"


def test_a_history_shows_what_changed_and_what_was_lost_and_sorts_by_time(browser, data):
    for folder, name in (("c", "best"), ("a", "empty"), ("b", "best")):
        job(*data, ranked_by(name), folder=f"jobs/{folder}")
    assert "search.params.rankings" in ranktrial("history", "jobs", "--output-dir", "out").out
    step = read_json("out/history.json")["jobs"][1]
    assert step["config_changes"] == {"search.params.rankings": {"before": "best", "after": "empty"}}
    assert step["lost_queries"] == [{"qid": qid, "before": 1, "after": 0} for qid in ("18", "19")]
    with watched_page(browser, Path("out/report.html").resolve()) as page:
        assert rows(page, "settings")[0] == ["a", "search.params.rankings", "best", "empty"]
        page.click("#jobs-table th:has-text('time')")
        page.click("nav a:text('Method')")
        page.wait_for_url("**/report.html#at=method&sort=*")
        page.reload()
        assert column(page, "jobs-table", 1) == ["b", "a", "c"]
        assert serious_findings(page) == []
        page.click("#worst-table a:has-text('query 19')")
        assert page.locator(".query[open] .measured").all_inner_texts() == ["ndcg@10 0.0000"]


def test_a_history_says_that_the_index_changed_when_only_its_file_did():
    for analyzer in ("english", "standard"):
        write("index.json", json.dumps({"mappings": {"properties": {"text": {"type": "text", "analyzer": analyzer}}}}))
        job("index=custom", "index.definition=index.json", folder=f"jobs/{analyzer}")
    [row] = [line for line in ranktrial("history", "jobs").out.splitlines() if line.startswith("standard ")]
    assert "index" in row


def test_what_an_audit_overturns_is_marked_and_folded_and_people_stand_beside_the_hits(browser):
    write_world()
    flags = [*PAIR, "--model-qrels", write_qrels("gpt.txt", lambda qid, doc: 3 * (doc in OLD[qid]))]
    ranktrial("audit", *flags, *TEXTS, "--output", "audit.csv")
    sheet = rate()
    out = ranktrial("compare", *flags, "--audit", "audit.csv", "--output-dir", "out").out
    assert ("Audited: candidate is better" in out, "Got worse" in out, "win/tie" in out) == (True, False, False)
    assert "## Got worse (on the model's labels, not audited)" in Path("out/report.md").read_text()
    with watched_page(browser, Path("out/report.html").resolve()) as page:
        for key in ("runs", "changes", "worst"):
            assert page.inner_text(f"#{key} .caveat") == "on the model's labels, not audited"
            assert page.locator(f"#{key}-table").is_hidden()
        assert page.locator("#queries .caveat").is_visible()
        assert page.locator("#chart-gains").is_hidden()
        assert len(rows(page, "ratings")) == len(sheet)
        qid, doc, before, after, people, model = rows(page, "ratings")[0]
        assert abs(int(people) - int(model)) == 3
        assert [before, after] == [str(run[qid].index(doc) + 1) if doc in run[qid] else "" for run in (OLD, NEW)]
        page.locator("#ratings-table a").first.click()
        hit = page.locator(".query[open] .hit", has=page.locator(f".title:text-is('{doc}')")).first
        assert hit.locator(".pill").all_inner_texts() == [f"model {model}", f"people {truth(qid, doc)}"]
        assert hit.get_attribute("class") == f"hit {'relevant' if people == '3' else 'irrelevant'}"
        page.click("#runs summary:has-text('overrules')")
        assert page.locator("#runs-table").is_visible()
        assert serious_findings(page) == []


def timed(*latencies):
    findings, runs = generated([{"k": str(k)} for k in range(len(latencies))]), {}
    for (name, run), (median, cached) in zip(findings.runs.items(), latencies, strict=True):
        runs[name] = replace(run, job=replace(run.job, latency=replace(run.job.latency, p50_ms=median, cached=cached)))
    return replace(findings, runs=runs)


def test_latency_is_shown_only_past_noise_and_a_cached_one_is_marked(show):
    page = show(timed((0, 0), (0.5, 0), (7, 0)))
    assert ("p50 ms" in page.inner_text("#runs-table"), chart_text(page, "latency")) == (False, [])
    assert "The tables leave out latency" in page.inner_text("#method")
    page = show(timed((100, 0), (112, 0)))
    assert ("p50 ms" in page.inner_text("#runs-table"), chart_text(page, "latency")) == (True, [])
    page = show(timed((20, 3), (60, 0)))
    assert {"20.0 (cached)", "60.0"} < {cell for row in rows(page, "runs") for cell in row}
    assert "A ring marks a cached timing" in page.inner_text("#chart-latency")


def test_a_list_that_was_cut_gives_the_true_count_and_holds_what_the_tables_link_to(show, monkeypatch):
    monkeypatch.setattr(query_data, "MOST_UNSCORED", 10)
    qids = [f"q{number:03}" for number in range(125)]
    runs = {"old": dict.fromkeys(qids, "abc"), "new": dict.fromkeys(qids, "cab")}
    runs["other"] = {qid: "bac" if qid > "q120" else "abc" for qid in qids}
    page = show(
        compare_runs("matrix", {name: scored(run) for name, run in runs.items()}, "old", None, Options(no_qrels=True))
    )
    page.select_option("#query-filter", "changed")
    assert page.inner_text("#query-count") == "20 of 125 queries; the page holds 54 of them"
    page.select_option("#query-run", "other")
    assert page.inner_text("#query-count") == "4 of 4 queries"
    page.locator("#changed-table a").last.click()
    assert page.inner_text(".query[open] .question") == "q124"
    page.fill("#query-search", "q11")
    assert page.inner_text("#query-count") == "No query matches. (the page leaves out 71 others)"
