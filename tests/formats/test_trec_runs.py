"""Runs are written so that trec_eval reads their order, and interleaved ones are read like any other."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ranktrial.core.run import Run
from ranktrial.errors import InputError
from ranktrial.formats.cells import escape_id
from ranktrial.formats.runs import RunReader, trec_lines
from ranktrial.runtime import spill

SCORES = st.sampled_from([0.0, 1.0, 1 + 1e-12, 1e-7, -2.5e22, 0.1 + 0.2])
DOCS = st.sampled_from(["a", "b", "é", "a b", "a!", "#", '"', "a\u2003", "\\u0020"])
RUNS = st.dictionaries(st.sampled_from(["1", "2", "a b"]), st.dictionaries(DOCS, SCORES, max_size=4), min_size=1)


@given(RUNS)
@example({"1": {"a": 1 + 1e-12, "b": 1.0}, "2": {"c": 1.0}})
@example({"1": {"a b": 1.0, "a!": 1.0}})
@settings(max_examples=200)
def test_a_written_run_keeps_its_order_and_its_true_scores(given_hits):
    run, replaced = Run.from_hits({qid: hits.items() for qid, hits in given_hits.items()}), {}
    lines = [line.split("\t") for line in "".join(trec_lines(run, "tag", replaced)).splitlines()]
    for qid, hits in run.hits().items():
        own = [cells for cells in lines if cells[0] == escape_id(qid)]
        assert [cells[2:4] for cells in own] == [[escape_id(doc), str(rank)] for rank, (doc, _) in enumerate(hits, 1)]
        assert own == sorted(own, key=lambda cells: (np.float32(float(cells[4])), cells[2]), reverse=True)
        assert replaced.get(qid, [float(cells[4]) for cells in own]) == [score for _, score in hits]


def test_scores_that_trec_eval_reads_rightly_are_kept():
    run, replaced = Run.from_hits({"1": [("a", 2.5), ("b", 2.5)], "2": [("c", 2.5)]}), {}
    lines = "".join(trec_lines(run, "my run", replaced))
    assert lines == "1\tQ0\tb\t1\t2.5\tmy\\u0020run\n1\tQ0\ta\t2\t2.5\tmy\\u0020run\n2\tQ0\tc\t1\t2.5\tmy\\u0020run\n"
    assert replaced == {}


def interleaved(*more):
    lines = [f"q{query} Q0 d{rank} {rank} {10 - rank} tag" for rank in (1, 2, 3) for query in (9, 3, 7, 1, 5)]
    Path("run").write_text("\n".join([*lines, *more]))
    return RunReader("run")


def test_interleaved_queries_stay_in_the_order_of_the_file():
    assert interleaved().whole().qids == ["q9", "q3", "q7", "q1", "q5"]


def test_a_repeat_is_found_across_temporary_files(monkeypatch):
    monkeypatch.setattr(spill, "HELD_ROWS", 2)
    with pytest.raises(InputError, match="line 16: query 'q3' has the document 'd1' twice, here and on line 2"):
        interleaved("q3 Q0 d1 4 0 tag").whole()
