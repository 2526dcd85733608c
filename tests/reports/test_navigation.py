"""Links, reload, Back and the keyboard."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from support.browser import serious_findings, watched_page
from support.commands import ranktrial
from support.pages import HOSTILE, generated, listed, scored

from ranktrial.analysis.compare import compare_runs
from ranktrial.analysis.options import Options


@pytest.fixture(scope="module")
def sweep():
    return generated([{"k": "1"}, {"k": "2"}, {"k": "3"}], queries=150)


def all_that_shows(page):
    controls = page.eval_on_selector_all("select, input", "all => all.map(one => one.value)")
    return controls, page.inner_text("#queries"), page.get_attribute("path.good", "d")


def focused(page):
    return page.evaluate("document.activeElement.querySelector('.id')?.textContent ?? document.activeElement.id")


def is_on_screen(locator):
    return 0 <= locator.bounding_box()["y"] < 900


def test_back_forward_a_reload_and_a_copied_address_show_what_was_shown(show, sweep):
    page = show(sweep)
    steps = [
        lambda: page.select_option("#query-run", "k=2"),
        lambda: page.select_option("#query-measure", "mrr@10"),
        lambda: page.select_option("#query-filter", "worse"),
        lambda: page.select_option("#query-order", "given"),
        lambda: page.locator("#query-search").press_sequentially("claim q1"),
        lambda: page.locator(".query > summary").nth(1).click(),
    ]
    seen = [all_that_shows(page)]
    for step in steps:
        step()
        assert all_that_shows(page) not in seen
        seen.append(all_that_shows(page))
    assert parse_qs(urlsplit(page.url).fragment) == {
        "candidate": ["k=2"], "measure": ["mrr@10"], "show": ["worse"], "order": ["given"], "search": ["claim q1"],
        "query": [listed(page)[1]],
    }  # fmt: skip
    assert all_that_shows(show(sweep, address="#" + urlsplit(page.url).fragment)) == seen[-1]
    page.reload()
    for earlier in reversed(seen[1:]):
        assert all_that_shows(page) == earlier
        page.go_back()
    assert all_that_shows(page) == seen[0]
    page.go_forward()
    assert all_that_shows(page) == seen[1]


@pytest.mark.parametrize(("qid", "rows"), [("q35", 120), ("q599", 21)])
def test_a_link_opens_a_query_however_far_down_it_is(show, qid, rows):
    page = show(generated([{"k": "1"}, {"k": "2"}], queries=600), address=f"#order=given&query={qid}")
    opened = page.locator(".query[open]")
    assert (opened.locator(".question .id").inner_text(), opened.locator(".ranking").count()) == (qid, 2)
    assert is_on_screen(opened)
    assert focused(page) == qid
    assert page.inner_text("#query-count") == f"{rows} of 600 queries"
    page.reload()
    assert is_on_screen(opened)
    for _ in range(2):  # The second time, the address stays as it is.
        opened.locator(".query-link a").press("Enter")
        page.wait_for_function("document.activeElement.tagName == 'SUMMARY'")
        assert page.url.endswith(f"#measure=ndcg@10&query={qid}")
        assert is_on_screen(opened)


def test_a_table_links_to_its_query_with_the_candidate_that_it_is_about(show, sweep):
    page = show(sweep, address="#candidate=k%3D2&show=better")
    link = page.locator("#worst-table a").first
    link.click()
    [worst, *_] = sweep.comparison.worsened("k=2")[0]
    assert (page.input_value("#query-run"), focused(page)) == ("k=2", worst)
    assert is_on_screen(page.locator(".query[open]"))
    page.go_back()
    assert (page.input_value("#query-run"), page.locator(".query[open]").count()) == ("k=2", 0)
    assert link.evaluate("link => link == document.activeElement")


def test_any_id_survives_the_address(show):
    qids = [HOSTILE, "a&b=c #+%20", "__proto__"]
    runs = {name: scored({qid: list(docs) for qid in qids}) for name, docs in (("a", "xy"), ("b", "yx"))}
    page = show(compare_runs("compare", runs, "a", {qid: {"x": 1} for qid in qids}, Options()))
    for place, qid in enumerate(qids):
        page.locator("#worst-table a").nth(place).click()
        page.reload()
        assert page.locator(".query[open] .question .title").all_text_contents() == [qid]


def test_a_link_to_a_section_keeps_the_choices(show, sweep):
    page = show(sweep, address="#candidate=k%3D2")
    page.click("nav a:text('Coverage')")
    assert page.url.endswith("#candidate=k%3D2&measure=ndcg@10&at=coverage")
    for one in (page, show(sweep, address="#" + urlsplit(page.url).fragment)):
        assert one.input_value("#query-run") == "k=2"
        assert is_on_screen(one.locator("#coverage"))


def test_a_link_to_what_the_page_lacks_says_so(show, sweep):
    page = show(sweep, address="#candidate=k%3D9&query=<b>&constructor=1")
    assert page.inner_text("#query-stale").endswith("does not hold: candidate “k=9”, query “<b>”.")
    assert is_on_screen(page.locator("#query-stale"))
    page.select_option("#query-run", "k=2")
    assert page.locator("#query-stale").is_hidden()


def test_the_keyboard_never_loses_its_place(show, sweep):
    page = show(sweep)
    page.focus("[data-bucket=promoted]")
    page.keyboard.press("Enter")
    assert focused(page) == listed(page)[0]
    page.keyboard.press("Enter")
    assert page.locator(".query[open] .hit").count() == 20
    page.go_back()
    assert (focused(page), page.locator(".query[open]").count()) == (listed(page)[0], 0)
    page.select_option("#query-filter", "all")
    for first_new in (20, 120):  # The second time, the button goes away.
        page.focus("#query-more")
        page.keyboard.press("Space")
        assert focused(page) == listed(page)[first_new]
    page.keyboard.press("Tab")
    assert focused(page) == listed(page)[121]
    page.focus("#query-run")
    page.keyboard.press("ArrowDown")
    assert (focused(page), page.input_value("#query-run")) == ("query-run", "k=2")
    page.select_option("#query-filter", "worse")
    page.select_option("#query-filter", "better")
    page.locator(".query > summary").first.focus()
    page.go_back()  # That query is no longer listed.
    assert focused(page) == "query-filter"


@pytest.mark.parametrize("width", [1200, 360])
def test_axe_finds_nothing_serious(show, sweep, width):
    page = show(replace(sweep, messages=["A warning."], failures={"k=4": "It failed."}), width, "#query=q1")
    page.eval_on_selector_all("details:not(.query)", "all => all.forEach(one => one.open = true)")
    assert serious_findings(page) == []


def test_a_sweep_links_to_its_jobs_wherever_it_is_moved(browser):
    ranktrial("-m", "index=standard,english", "search.params.title_boost=1,2", "output_dir=sweep")
    with watched_page(browser, Path("sweep").rename("a #1?").resolve() / "report.html") as page:
        page.select_option("#query-run", "index=standard title_boost=2")
        chosen = all_that_shows(page)
        page.click("#runs-table a:has-text('index=english title_boost=1')")
        assert page.title() == "index=english search.params.title_boost=1 · ranktrial"
        assert serious_findings(page) == []
        page.go_back()
        assert all_that_shows(page) == chosen
    ranktrial("history", *sorted(Path("a #1?").glob("[0-9]")), "--output-dir", "history")
    with watched_page(browser, Path("history/report.html").resolve()) as page:
        assert serious_findings(page) == []
        page.locator("#jobs-table a").first.click()
        assert page.title() == "index=standard search.params.title_boost=1 · ranktrial"
