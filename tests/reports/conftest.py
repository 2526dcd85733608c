import json
from contextlib import ExitStack
from dataclasses import replace

import pytest
from support.browser import chromium, watched_page
from support.pages import AFTER, BEFORE, QRELS, QUERIES, as_jobs, scored

from ranktrial.analysis.compare import compare_runs
from ranktrial.analysis.options import Options
from ranktrial.core.warnings import collecting
from ranktrial.reports.html.page import render_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    with ExitStack() as pages:

        def opened(findings, width=1200, address=""):
            path = tmp_path / "report.html"
            path.write_text(render_page(findings), encoding="utf-8")
            return pages.enter_context(watched_page(browser, path, width, address))

        yield opened


@pytest.fixture
def options(tmp_path):
    path = tmp_path / "queries.jsonl"
    path.write_text("".join(json.dumps(query) + "\n" for query in QUERIES))
    return Options(measures=["mrr@10", "fpr@1"], query_file=path, segment_by="type")


@pytest.fixture
def pair(options):
    runs = {"old": scored(BEFORE), "new": scored(AFTER)}
    with collecting():
        findings = compare_runs("compare", runs, "old", QRELS, options).with_warnings()
    return as_jobs(replace(findings, titles={"tent": "Dome Tent", "tarp": "Light Tarp"}))
