"""The page's queries that nobody judged, in a browser."""

import csv
from pathlib import Path

import pytest
from support.browser import serious_findings, watched_page
from support.commands import job, own_search, ranking, read_json, write, write_lines
from support.shops import chorus_products

import ranktrial as api
from ranktrial.formats.cells import escape_id
from ranktrial.reports.html import queries as query_data

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")


def listed(page):
    return page.locator(".question .title").all_text_contents()


def test_a_real_shop_with_no_labels_fails_on_empty_results_and_shows_which(browser, shared):
    write_lines("corpus.jsonl", [{"id": key, **doc} for key, doc in chorus_products(shared).items()])
    with (shared / "chorus/Broad_Query_Set_rated.csv").open() as file:
        texts = list(dict.fromkeys(row["query"] for row in csv.DictReader(file)))
    match = {"query": "{{ question }}", "fields": ["title", "short_description"]}
    template = {"query": {"multi_match": match | {"minimum_should_match": "{{ params.minimum_should_match }}"}}}
    data = [
        own_search(template, params={"minimum_should_match": 1}),
        *("dataset=files", "dataset.corpus=corpus.jsonl", f"dataset.queries={write('q.txt', chr(10).join(texts))}"),
        "gates.require=[zero_results<=0.05]",
    ]
    job(*data, folder="main")
    summary = job(*data, "search.params.minimum_should_match=100%", "gates.baseline=main", status=1)
    before, after = ({text for text in texts if escape_id(text) not in ranking(folder)} for folder in ("main", "job"))
    assert summary["gates"][0]["value"] == len(after) / 135 > len(before) / 135
    assert read_json("job/vs_baseline/comparison.json")["selection"]["verdict"] == "unlabelled"
    with watched_page(browser, Path("job/vs_baseline/report.html").resolve()) as page:
        assert set(page.locator("#empty-table tbody th").all_text_contents()) == after
        page.select_option("#query-filter", "emptied")
        assert set(listed(page)) == after - before
        page.locator(".query > summary").first.click()
        baseline, candidate = page.locator(".ranking").all()
        assert (baseline.locator(".hit .title").count(), candidate.locator(".hit").count()) == (10, 0)
        assert serious_findings(page) == []
        assert "Nothing was retrieved" in candidate.inner_text()


def test_unjudged_queries_stand_after_the_scored_ones_the_most_changed_first(browser, monkeypatch):
    monkeypatch.setattr(query_data, "MOST_UNSCORED", 2)
    before = {"same": ["a"], "<b>swapped": ["a", "b"], "gone": ["a"], "judged": ["a"]}
    after = before | {"<b>swapped": ["b", "a"], "gone": []}
    folder = api.compare(before, after, {"judged": {"a": 1}}).save("out")
    with watched_page(browser, folder.resolve() / "report.html", width=400) as page:
        assert listed(page) == ["judged", "gone", "<b>swapped"]
        assert "leaves out 1 unscored query" in page.inner_text("#queries")
        page.select_option("#query-filter", "unscored")
        page.locator(".query > summary").last.click()
        assert page.locator(".hit .title").all_text_contents() == ["a", "b", "b", "a"]
