"""Judges, which grade a query and a document: a chat model, a cross-encoder or the user's function."""

import math
import numbers
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any, NamedTuple

from ranktrial.core.labels import TOP_GRADE
from ranktrial.core.records import Json, Query
from ranktrial.errors import shorten
from ranktrial.judging.chat import ReplyForm
from ranktrial.judging.paid_work import Outcome
from ranktrial.judging.prompts import REMINDER, REPLY_SCHEMA, Prompt, grade_in
from ranktrial.neural.chat_model import ChatModel
from ranktrial.retrieval.readable import as_text
from ranktrial.retrieval.rerankers import HitText, PassageScorer
from ranktrial.runtime.user_code import UserFunction

_GRADE = ReplyForm("grade", REPLY_SCHEMA, REMINDER, grade_in, usual_tokens=40)


class Task(NamedTuple):
    """A query and a document for a judge to grade."""

    query: Query
    document: HitText


class Judge(ABC):
    """Anything that grades how relevant a document is to a query."""

    name: str
    top: float | None = TOP_GRADE
    """The highest grade of its scale, if that is known."""
    concurrency = 1
    batch = 1
    cached = True
    url: str | None = None

    @abstractmethod
    def identity(self, task: Task) -> Any:
        """Return everything that affects the task's grade, apart from the URL."""

    @abstractmethod
    def grade(self, tasks: Sequence[Task]) -> list[Outcome]: ...

    def tokens(self, task: Task) -> int:
        """Estimate the tokens that the task will be billed for."""
        return 0


class ChatJudge(Judge):
    """A judge that prompts a chat model with one pair at a time."""

    def __init__(self, name: str, model: ChatModel, prompt: Prompt, concurrency: int) -> None:
        self.name, self.concurrency = name, concurrency
        self._model, self._prompt, self.url = model, prompt, model.url

    def identity(self, task: Task) -> Any:
        return ["chat", self._model.identity, self._prompt.rendered(*task)]

    def tokens(self, task: Task) -> int:
        return _GRADE.tokens(self._prompt.rendered(*task))

    def grade(self, tasks: Sequence[Task]) -> list[Outcome]:
        return [_GRADE.ask(self._model, self._prompt.rendered(*task)) for task in tasks]


class CrossEncoderJudge(Judge):
    """A judge that turns a cross-encoder's scores into grades. Grades 1, 2 and 3 start at its `thresholds`."""

    batch = 64

    def __init__(self, name: str, model: PassageScorer, model_identity: Any, thresholds: Sequence[float]) -> None:
        self.name, self._model, self._thresholds = name, model, list(thresholds)
        self._identity = ["cross-encoder", model_identity, self._thresholds]

    def identity(self, task: Task) -> Any:
        return [self._identity, task.query.text, str(task.document)]

    def grade(self, tasks: Sequence[Task]) -> list[Outcome]:
        return [
            Outcome(bisect_right(self._thresholds, score), f"The cross-encoder scores it {score:.2f}.")
            for question, group in groupby(tasks, key=lambda task: task.query.text)
            for score in self._model.score(question, [str(task.document) for task in group])[0]
        ]


class FunctionJudge(Judge):
    """A judge that is the user's function."""

    top = None

    def __init__(self, name: str, function: UserFunction, params: Json, concurrency: int) -> None:
        if mismatch := function.mismatch("", "", **params):
            raise function.signature_error("function(question, document, **params)", mismatch)
        self.name, self.concurrency = name, concurrency
        self._function, self._params = function, params

    def identity(self, task: Task) -> Any:
        return ["function", self._function.identity, self._params, task.query.text, task.document.key]

    def grade(self, tasks: Sequence[Task]) -> list[Outcome]:
        return [_outcome_of(self._function.timed(q, q.text, doc, **deepcopy(self._params))[0]) for q, doc in tasks]


def _outcome_of(result: Any) -> Outcome:
    """Read what a judge function returned: a grade, a pair of a grade and a reason, or a dict of both."""
    grade, reason = result, ""
    if isinstance(result, Mapping):
        grade, reason = result.get("grade"), result.get("reason", "")
    elif isinstance(result, tuple | list) and len(result) == 2:
        grade, reason = result
    grade = grade.item() if type(grade).__module__ == "numpy" and grade.size == 1 else grade
    if isinstance(grade, numbers.Real) and 0 <= float(grade) < math.inf:
        return Outcome(float(grade), as_text(reason))
    return Outcome(None, f"the function gave {shorten(ascii(result), 100)}, which is not a number of 0 or more")
