"""Escape codes in users' data take effect nowhere."""

import re
from pathlib import Path

from support.commands import dataset, own_search, ranktrial, refusal, write

CODES = "\x1b[2J\x9b31m"


def assert_harmless(*texts):
    assert [found[0] for text in texts if (found := re.search(".{0,40}[\x1b\x9b]", text))] == []


def test_in_a_sweep_its_check_and_its_reports():
    docs = {f"a{CODES}": {"title": f"apple {CODES}", "text": "pie"}}
    queries = {f"q{n}{CODES}": {"text": f"apple {CODES}", f"kind{CODES}": f"{n}{CODES}"} for n in range(2)}
    data = dataset(docs, queries, {qid: {f"a{CODES}": 1, f"ghost{CODES}": 1} for qid in queries})
    swept = ranktrial("-m", *data, "index=english,standard", "gates.require=[map>0]", "output_dir=sweep")
    checked = ranktrial("check", *data)
    assert "ghost" in swept.err
    assert "apple" in checked.out
    reports = [path for path in Path("sweep").rglob("*.*") if path.suffix in (".md", ".html", ".xml", ".csv", ".json")]
    assert_harmless(swept.out, swept.err, checked.out, checked.err, *(path.read_text() for path in reports))


def test_in_errors():
    bad_label = refusal(
        "evaluate", "--run", write("run", "q d 1\n"), "--qrels", write("qrels", f"q 0 d 1\nq 0 e {CODES}\n")
    )
    missing_file = refusal("evaluate", "--run", f"gone{CODES}", "--qrels", "qrels")
    from_the_engine = refusal(own_search({"query": {"match\x1b[2J": {"text": "{{ question }}"}}}), status=3)
    assert_harmless(bad_label, missing_file, from_the_engine)
