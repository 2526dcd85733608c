import time
from email.utils import formatdate

import pytest

from ranktrial import EngineError
from ranktrial.runtime.retries import TryAgain, retried, retry_for_status


@pytest.fixture
def pauses(monkeypatch):
    """A clock that only pauses move."""
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(slept))
    return slept


def failing(*troubles):
    waiting = list(troubles)

    def attempt(failures):
        if waiting:
            raise waiting.pop(0)
        return failures

    return attempt


def test_it_gives_up_with_the_last_word_when_the_patience_is_spent(pauses):
    with pytest.raises(EngineError, match="still busy"):
        retried(failing(*[TryAgain(EngineError("still busy"))] * 100), patience=30)
    assert sum(pauses) == pytest.approx(30)
    assert pauses[0] <= 0.2 < 2.5 <= max(pauses) <= 5
    assert retried(failing(TryAgain("a reply")), patience=0) == "a reply"


def test_progress_starts_the_patience_anew(pauses):
    assert retried(failing(*[TryAgain("gave up", progressed=True)] * 100), patience=1) == 1
    assert sum(pauses) > 1


def test_a_plain_500_gets_few_tries_and_retry_after_is_kept(pauses):
    assert retried(failing(retry_for_status(429, "7", "gave up"), retry_for_status(503, "soon", "gave up")), 60) == 2
    assert pauses[0] == 7 > pauses[1]
    assert retried(failing(*[retry_for_status(500, None, "gave up")] * 4), 60) == 4
    assert retried(failing(*[retry_for_status(500, None, "gave up")] * 5), 60) == "gave up"


def test_retry_after_may_be_a_date_and_is_never_cut_short(pauses):
    assert retried(failing(retry_for_status(429, formatdate(time.time() + 20, usegmt=True), "gave up")), 60) == 1
    assert pauses == [pytest.approx(19.5, abs=1)]
    assert retried(failing(retry_for_status(429, "61", "gave up")), 60) == "gave up"
    assert len(pauses) == 1


def test_other_errors_are_not_retried(pauses):
    with pytest.raises(EngineError):
        retried(failing(EngineError("refused")), 60)
    assert pauses == []


def test_a_slow_first_attempt_does_not_use_up_the_patience(pauses):
    def attempt(failures):
        if not failures:
            time.sleep(60)
            raise TryAgain("gave up")
        return "answered"

    assert retried(attempt, patience=30) == "answered"
