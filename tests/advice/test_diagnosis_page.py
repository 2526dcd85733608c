"""The page of a diagnosis, in a browser."""

from pathlib import Path

import pytest
from support.browser import chromium, serious_findings, watched_page
from support.commands import dataset, job, own_search, ranktrial
from support.diagnoses import DOCS, LABELS, QUERIES, diagnosed
from support.planted_faults import STRICT

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.mark.parametrize("width", [1200, 375])
def test_each_cause_has_a_bar_that_opens_its_queries_with_the_words_marked(browser, engine, width):
    docs = DOCS | {"splitter": DOCS["splitter"] | {"title": f"Cable splitter {MARKUP}"}}
    words = dataset(docs, QUERIES | {"not_indexed": f"shovel {MARKUP} \x1b[31m"}, LABELS)
    job(*words, folder="before")
    job(*words, own_search(STRICT))
    summary, _ = diagnosed("--baseline", "before")
    with watched_page(browser, Path("why/report.html").resolve(), width) as page:
        assert page.locator(".cause .name b").all_inner_texts() == list(summary["causes"])
        bars = [bar.bounding_box()["width"] for bar in page.locator(".cause .bar span").all()]
        losses = [one["lost"] for one in summary["causes"].values()]
        assert [bar / bars[0] for bar in bars] == pytest.approx([lost / losses[0] for lost in losses], abs=0.01)
        spelling = page.locator("#cause-spelling")
        assert not spelling.locator("h3").is_visible()
        for cause in page.locator(".cause > summary").all():
            cause.click()
        assert spelling.locator("h3").inner_text().startswith("cable spliter")
        assert spelling.locator(".sides mark.word").all_inner_texts() == ["Cable"]
        assert spelling.locator(".sides mark.instead").all_inner_texts() == ["splitter"]
        assert page.locator("#cause-other_words .sides mark.instead").all_inner_texts() == ["sofa", "sofa"]
        assert MARKUP in spelling.inner_text()
        assert page.locator("#synonyms tbody th").first.inner_text() == "spliter => splitter"
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert serious_findings(page) == []
    assert "\x1b" not in ranktrial("diagnose", "job").out
