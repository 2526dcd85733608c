"""Hits that a judge could not grade count as not relevant, and that must not decide a verdict."""

import pytest
from support.commands import write_lines

from ranktrial import compare

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QIDS = [f"q{number}" for number in range(30)]


def selection(old_grade, new_grade, ungraded):
    """The runs share no hit, and each gives all its hits one grade."""
    runs = [{qid: {f"{run}{rank}": -rank for rank in range(10)} for qid in QIDS} for run in ("old", "new")]
    rows = [
        {"qid": qid, "doc_id": doc, "label": grade, "source": "model:m", "top_grade": 3}
        for run, grade in zip(runs, (old_grade, new_grade), strict=True)
        for qid in QIDS
        for doc in run[qid]
        if doc not in ungraded
    ]
    return compare(*runs, model_qrels=write_lines("labels.jsonl", rows), measures=["ndcg@10"]).selection


@pytest.mark.parametrize("ungraded", [["new3"], ["old3"], ["new1", "new3", "new5", "new7", "new9"]])
def test_gaps_that_alone_separate_two_runs_leave_the_verdict_undecided(ungraded):
    assert selection(2, 2, ungraded)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("old_grade", "new_grade", "ungraded", "verdict"),
    [(1, 3, ["new3"], "better"), (3, 1, ["new3"], "worse"), (2, 2, ["old3", "new3"], "no_detectable_difference")],
)
def test_gaps_that_change_nothing_leave_the_verdict(old_grade, new_grade, ungraded, verdict):
    assert selection(old_grade, new_grade, ungraded)["verdict"] == verdict
