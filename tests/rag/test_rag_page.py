"""The text that a RAG report shows."""

import json
from pathlib import Path

import pytest
from support.browser import chromium, serious_findings, watched_page
from support.commands import job, ranktrial, write, write_lines
from support.handbook import (
    FILES,
    FILLER,
    LICENCE,
    RETRY,
    TIMEOUT,
    around,
    evaluated,
    function_job,
    said,
    text_at,
    write_quotes,
    write_results,
)
from support.rated_world import chat_endpoint

MISSES = [
    around("Client"),
    around(TIMEOUT),
    around(LICENCE, path="docs/terms.md"),
    around("Terms", path="docs/terms.md"),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def opened(page):
    page.locator(".query > summary").first.click()
    return page.locator(".ranking")


def test_the_missed_table_has_both_texts_with_their_overlap_marked():
    [miss] = evaluated(write_results(a=[around("Requests are retr", 20)]), write_quotes(a=RETRY))["missed"]
    assert (miss["true_text"], miss["retrieved_text"]) == (RETRY, text_at(around("Requests are retr", 20)))
    report = Path("out/report.md").read_text()
    assert "| <b>Requests are retr</b>ied three times" in report
    assert "the page. <b>Requests are retr</b> |" in report
    assert "| id | question |" in report


def test_a_question_that_has_no_id_is_not_said_twice(browser):
    asked = "How many times does the client send a request again before it gives up on the server for good?"
    results = write_lines("r.jsonl", [{"question": asked, "contexts": [TIMEOUT]}])
    evaluated(results, write_lines("q.jsonl", [{"question": asked, "quote": RETRY}]), "--html")
    assert "\n| question | true span |" in Path("out/report.md").read_text()
    with watched_page(browser, Path("out/report.html").resolve(), 1200) as page:
        assert page.locator(".query .question").all_inner_texts() == [asked]


def test_a_jobs_folder_keeps_the_text():
    write_quotes(a=RETRY)
    job(*function_job(repr([TIMEOUT])))
    write("files/docs/client.md", "All new.")
    ranktrial("evaluate", "--run", "job", "--output-dir", "out")
    assert f"| {RETRY} |" in Path("out/report.md").read_text()
    assert f"| {TIMEOUT} |" in Path("out/report.md").read_text()


def test_a_question_shows_its_true_text_at_the_cutoff_of_the_chosen_measure(browser):
    whole = around(FILES["docs/client.md"])
    results = write_results(a=[*MISSES, around("Requests are", 10), *MISSES * 2, whole])
    evaluated(
        results,
        write_quotes(a=RETRY),
        "--html",
        "--k",
        20,
        "--max-context-length",
        9000,
        "--measures",
        "recall@5",
        "recall@20",
    )
    with watched_page(browser, Path("out/report.html").resolve(), 1200) as page:
        side = opened(page)
        assert side.locator(".truth .passage").inner_text() == RETRY
        assert side.locator(".truth mark").all_inner_texts() == ["Requests are"]
        assert side.locator(".truth .pill").inner_text() == "missed; it is at 14"
        assert side.locator(".hit:not(.unseen)").count() == 5
        assert side.locator(".hit mark").all_inner_texts() == ["Requests are", RETRY]  # An emoji comes before it.
        assert page.locator("#missed-table mark").all_inner_texts() == [RETRY, RETRY]
        page.select_option("#query-measure", label="recall@20")
        page.wait_for_selector(".truth .pill.relevant")
        assert (side.locator(".truth .pill").inner_text(), side.locator(".unseen").count()) == ("found at 14", 0)
        side.locator(".unfold").click()
        assert TIMEOUT in side.locator(".hit").last.inner_text()
        assert "unjudged" not in page.inner_text("main")
        assert serious_findings(page) == []


def test_answers_stand_side_by_side_with_their_claims(browser, own_cache):
    hostile = "</script><img src=x onerror=alert(1)>"
    for name, answer in (("old", "Three times."), ("new", hostile)):
        write_lines(
            f"{name}.jsonl",
            [{"question": "How often?", "response": answer, "reference": "Thrice.", "retrieved_contexts": [RETRY]}],
        )
    with chat_endpoint(
        lambda prompt, _: said(claims=[{"claim": "Thrice", "reason": hostile, "supported": hostile not in prompt}])
    ) as chat:
        runs = ["--baseline-run", "old.jsonl", "--candidate-run", "new.jsonl", "--qrels", "old.jsonl"]
        ranktrial("compare", *runs, "--url", chat.url, "--model", "m", "--output-dir", "out")
    with watched_page(browser, Path("out/report.html").resolve(), 1200) as page:
        assert page.locator("#answers-table td").all_inner_texts()[1:5] == ["Three times.", "1.0000", hostile, "0.0000"]
        before, after = opened(page).all()
        assert [side.locator(".answer .pill").first.inner_text() for side in (before, after)] == [
            "supported",
            "not supported",
        ]
        assert after.locator(".hit .passage").inner_text() == RETRY
        assert serious_findings(page) == []


def test_answers_scored_by_their_words_carry_their_caveat():
    answers = write("a.json", json.dumps({"search_results": [{"question_id": "a", "answer": "Node"}]}))
    ranktrial(
        "evaluate-answers",
        answers,
        write_lines("q.jsonl", [{"id": "a", "question": "?", "answer": "Deno"}]),
        "--html",
        "--output-dir",
        "out",
    )
    assert "These measures count shared words." in Path("out/report.html").read_text()


def test_the_cards_count_within_the_chosen_budget_or_cutoff(browser):
    padding = around(FILLER * 30)
    evaluated(
        write_results(a=[padding, around(RETRY)]),
        write_quotes(a=RETRY),
        "--html",
        "--measures",
        "char_recall@500chars",
        "recall@5",
    )
    with watched_page(browser, Path("out/report.html").resolve()) as page:
        for measure, bucket in (("char_recall@500chars", "absent"), ("recall@5", "near_top")):
            page.select_option("#query-measure", measure)
            assert page.locator("[data-bucket]:enabled").get_attribute("data-bucket") == bucket
            assert f"within the cutoff of {measure}." in page.inner_text("#movement")
        page.click("[data-bucket=near_top]")
        assert page.inner_text("#query-count") == "1 of 1 query"


def test_all_of_a_long_text_can_be_read_or_the_page_says_how_much(browser):
    sizes = {"long.md": 20_000, "huge.md": 250_000}
    for name, size in sizes.items():
        write(f"files/{name}", ("word " * size)[: size - 4] + "END.")
    hits = [{"file_path": name, "first_character_index": 0, "last_character_index": n} for name, n in sizes.items()]
    evaluated(write_results(a=hits), write_quotes(a=RETRY), "--html")
    with watched_page(browser, Path("out/report.html").resolve()) as page:
        long, huge = opened(page).locator(".hit").all()
        long.locator(".unfold").click()
        assert long.locator(".passage").inner_text().endswith("END.")
        assert long.locator(".reason:has-text('holds')").count() == 0
        assert "The page holds the first 200,000 of its 250,000 characters." in huge.inner_text()
