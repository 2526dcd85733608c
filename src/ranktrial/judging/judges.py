"""Judges, which grade a query and a document, their prompts, and the judging of the pooled hits of runs.

A user's text is only ever a value in a prompt's template, and never part of the template.
"""

import math
import numbers
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import groupby
from typing import Any, NamedTuple

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ranktrial.comparison.matched import unjudged_pairs
from ranktrial.comparison.statistics import shuffled
from ranktrial.core.job_facts import FailedPair, JudgeFacts
from ranktrial.core.labels import CLICKS, HUMAN, MODEL, Labels, ModelGrade, Pair
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.core.scale import GRADES, TOP_GRADE
from ranktrial.core.scores import Conventions
from ranktrial.core.warnings import note, warn
from ranktrial.errors import EngineError, InputError, counted, did_you_mean, shorten, some_of
from ranktrial.judging.chat import (
    MOST_FAILURES_IN_A_ROW,
    Outcome,
    PaidWork,
    ReplyForm,
    Worker,
    about_tokens,
    object_schema,
    objects_in,
)
from ranktrial.models.chat_model import ChatModel
from ranktrial.retrieval.documents import MOST_CHARACTERS, Documents, as_text, check_fields, document_text
from ranktrial.retrieval.reranking import HitText, PassageScorer
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.user_code import UserFunction
from ranktrial.runtime.work import Progress
from ranktrial.scoring.spans import without_matches

_QUERY_VARIABLES, _DOCUMENT_VARIABLES = {"query", "question"}, {"document", "title", "text"}
_VARIABLES = {*_QUERY_VARIABLES, *_DOCUMENT_VARIABLES, "fence", "grades"}


def default_prompt() -> str:
    return (files("ranktrial.judging") / "prompt.j2").read_text(encoding="utf-8")


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Make `document.title` the document's field and not the string method, and make a missing field empty."""
        if isinstance(obj, HitText) and (attribute in obj.fields or not hasattr(str, attribute)):
            return obj.get(attribute, "")
        return super().getattr(obj, attribute)


class Prompt:
    """A chat judge's prompt template, checked when it is made."""

    def __init__(self, text: str) -> None:
        environment = _Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        try:
            used = meta.find_undeclared_variables(environment.parse(text))
            self._template = environment.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"judge.prompt, line {error.lineno}: {error.message} Fix it there.") from None
        if unknown := used - _VARIABLES:
            name = min(unknown)
            raise InputError(f"judge.prompt: there is no variable '{name}'. {did_you_mean(name, _VARIABLES)}")
        if used.isdisjoint(_QUERY_VARIABLES) or used.isdisjoint(_DOCUMENT_VARIABLES):
            raise InputError("judge.prompt must show the model the pair. Put {{ query }} and {{ document }} in it.")

    def rendered(self, query: Query, document: HitText) -> str:
        asked = HitText(query.text, query.id, dict(query.fields))
        parts = {name: as_text(document.get(name)) for name in ("title", "text")}
        # The fence is a hash of the two texts, so neither can contain it and close its own tag.
        fence = fingerprint(query.text, str(document))[:10]
        try:
            return self._template.render(
                parts, query=asked, question=asked, document=document, fence=fence, grades=GRADES
            )
        except Exception as error:  # A filter may raise anything.
            raise InputError(f"judge.prompt fails on document '{document.id}': {error}. Fix it.") from None


def grade_in(reply: str) -> tuple[int, str] | None:
    """Read the grade and its reason from a reply. Return None unless it gives exactly one grade of the scale.

    A second grade could have been quoted from the document that is being judged.
    """
    answers = [found for found in objects_in(reply) if "grade" in found]
    grades = {str(answer["grade"]).strip().removesuffix(".0") for answer in answers}
    if len(grades) != 1 or not grades <= set(map(str, GRADES)):
        return None
    return int(grades.pop()), as_text(answers[-1].get("reason"))


_SCHEMA = object_schema(reason={"type": "string"}, grade={"type": "integer", "enum": list(GRADES)})
_GRADE = ReplyForm("grade", _SCHEMA, '{"reason": "<one sentence>", "grade": <0, 1, 2 or 3>}', grade_in, usual_tokens=40)


class Task(NamedTuple):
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
    top = None

    def __init__(self, name: str, function: UserFunction, params: Json, concurrency: int) -> None:
        if mismatch := function.mismatch("", "", **params):
            raise function.signature_error("function(question, document, **params)", mismatch)
        self.name, self.concurrency = name, concurrency
        self._function, self._params = function, params

    def identity(self, task: Task) -> Any:
        query, function = task.query, self._function
        asked = function.query_identity(query, self.cached)
        return ["function", function.identity, self._params, query.text, task.document.key, *asked]

    def grade(self, tasks: Sequence[Task]) -> list[Outcome]:
        return [_outcome_of(self._function.timed(q, doc, **deepcopy(self._params))[0]) for q, doc in tasks]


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


def pairs_to_judge(
    runs: Sequence[Run], labels: Labels, rules: Conventions, depth: int, shared_pairs: int
) -> list[Pair]:
    """Return the pairs to judge, query by query, so that a limit leaves whole queries.

    Up to `shared_pairs` that people have labelled come first, to measure the judge's agreement with them.
    """
    hits = [(qid, doc) for qid, doc, _ in unjudged_pairs(runs, {}, depth) if doc not in labels.excluded.get(qid, ())]
    hits = without_matches(hits, labels, rules)
    by_people, unjudged = set(), []
    for qid, doc in hits:
        source = labels.source_of(qid, doc) if doc in labels.qrels.get(qid, ()) else None
        if source is None or source.startswith(CLICKS):  # A model's grade wins over one from clicks.
            unjudged.append((qid, doc))
        elif source == HUMAN and doc not in labels.model_grades.get(qid, ()):
            by_people.add((qid, doc))
    position = {qid: number for number, qid in enumerate(shuffled({qid for qid, _ in hits}))}
    shared = sorted(by_people, key=fingerprint)[:shared_pairs]
    return [*shared, *sorted(unjudged, key=lambda pair: position[pair[0]])]


@dataclass(frozen=True)
class Judged:
    facts: JudgeFacts
    grades: dict[Pair, ModelGrade] = field(default_factory=dict)

    def labels(self) -> Labels:
        nested: dict[str, dict[str, ModelGrade]] = {}
        for (qid, doc), given in self.grades.items():
            nested.setdefault(qid, {})[doc] = given
        return Labels(model_grades=nested).models_alone()

    def summary(self) -> str:
        facts = self.facts
        tokens = f"{facts.prompt_tokens:,} prompt and {facts.completion_tokens:,} completion tokens"
        return (
            f"{facts.source} labelled {facts.n_labelled:,} of {counted(facts.n_pairs, 'pair')}, "
            f"{facts.n_cached:,} from the cache{f', and used {tokens}' if facts.prompt_tokens else ''}."
        )


class PoolJudging:
    """A pool of pairs, ready for its judge. Nothing is sent until `run`."""

    def __init__(
        self,
        judge: Judge,
        pairs: Sequence[Pair],
        queries: Mapping[str, Query],
        documents: Documents,
        fields: Sequence[str],
        max_pairs: int | None,
        progress: Progress,
    ) -> None:
        check_fields("judge.fields", fields, documents)
        self._judge, self._pairs = judge, pairs
        self._source = f"{MODEL}:{judge.name}"
        self._tasks: dict[Pair, Task] = {}
        for qid, doc in pairs:
            text = document_text(documents.get((qid, doc), {}), fields)
            if text:
                self._tasks[qid, doc] = Task(queries[qid], HitText(text, doc, documents[qid, doc]))
        if pairs and not self._tasks:
            raise InputError(
                f"There is no title or text for any hit ({some_of((doc for _, doc in pairs), 3)}), so a judge has "
                "nothing to read. Give the documents as --corpus or dataset.corpus, or name their text in judge.fields."
            )
        self._keys = {pair: fingerprint(judge.identity(task)) for pair, task in self._tasks.items()}
        worker = Worker(judge.grade, "pairs", self._broken, judge.concurrency, judge.batch, judge.cached, judge.url)
        self._work = PaidWork(worker, {key: self._tasks[pair] for pair, key in self._keys.items()}, max_pairs, progress)
        self._n_cached = sum(key in self._work.cached for key in self._keys.values())

    def forecast(self) -> str:
        """Say how many of the pairs are cached, and what the rest will cost."""
        work = self._work
        return (
            f"{self._source}: {counted(len(self._pairs), 'pair')} to label, {self._n_cached:,} in the cache, "
            f"{len(work.to_send):,} to judge now{about_tokens(sum(map(self._judge.tokens, work.to_send.values())))}"
            + (f". max_pairs leaves {work.n_past_limit:,}." if work.n_past_limit else ".")
        )

    def run(self) -> Judged:
        """Send the pairs that are not cached, and return all the grades."""
        fresh = self._work.run("Judging")
        results = self._work.cached | fresh
        grades, failed = {}, []
        for pair, key in self._keys.items():
            result = results.get(key)
            if result is None:  # It is past max_pairs.
                continue
            if result.value is None:
                failed.append(FailedPair(*pair, result.reason))
            else:
                grades[pair] = ModelGrade(float(result.value), self._source, result.reason, self._judge.top)
        if failed and not grades:
            raise self._broken(_describe_pairs([(pair.qid, pair.doc_id) for pair in failed]), failed[-1].cause)
        tokens = sum(one.prompt_tokens for one in fresh.values()), sum(one.completion_tokens for one in fresh.values())
        facts = JudgeFacts(self._source, len(self._pairs), len(grades), self._n_cached, *tokens, failed)
        self._warn_of_gaps(grades, failed)
        return Judged(facts, grades)

    def _broken(self, pairs: str, cause: str) -> EngineError:
        resuming = "; the same command resumes" if self._judge.cached else ""
        return EngineError(f"{self._source} gave no grade for {pairs}: {cause.rstrip('.')}. Check the judge{resuming}.")

    def _warn_of_gaps(self, grades: dict[Pair, ModelGrade], failed: list[FailedPair]) -> None:
        if failed:
            warn(
                f"{self._source} gave no grade for {_describe_pairs([(p.qid, p.doc_id) for p in failed])}, "
                "so they stay unjudged. The same command asks for them again."
            )
        textless = [pair for pair in self._pairs if pair not in self._tasks]
        if textless:
            warn(f"There is no text to judge for {_describe_pairs(textless)}, so they stay unjudged.")
        if self._work.n_past_limit:
            warn(
                f"The judge stopped at max_pairs, and left {counted(self._work.n_past_limit, 'pair')} unjudged. "
                + ("The same command continues with the next ones." if self._judge.cached else "Raise it.")
            )
        cut = [pair for pair in grades if len(str(self._tasks[pair].document.get("text"))) == MOST_CHARACTERS]
        if cut:
            note(f"The judge read only the first {MOST_CHARACTERS:,} characters for {_describe_pairs(cut)}.")
        given = {one.grade for one in grades.values()}
        if len(grades) >= MOST_FAILURES_IN_A_ROW and len(given) == 1:
            warn(f"{self._source} gave every pair the grade {given.pop():g}, which cannot distinguish the runs.")


def _describe_pairs(pairs: Sequence[Pair]) -> str:
    return f"{counted(len(pairs), 'pair')} ({some_of((f'{qid}: {doc}' for qid, doc in pairs), 3)})"
