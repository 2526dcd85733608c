"""Questions that a chat model writes about passages, each with an answer and the quote that supports it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ranktrial.core.records import Span
from ranktrial.datasets.chunks import DrawnPassage
from ranktrial.datasets.quote_finder import FEWEST_LETTERS, QuoteFinder, letters_of
from ranktrial.judging.chat import Chat, Outcome, ReplyForm, Request, object_schema, objects_in, prompt_of

_KEYS = ("question", "answer", "quote")
_SHAPE = '{"question": "<the question>", "answer": "<a short answer>", "quote": "<words of the passage>"}'
_TASK = (
    "You write test questions for a search engine. Read the passage, and write one question that it answers, as "
    "somebody would ask it who has never seen the passage. It must make sense alone: name its subject, and never speak "
    "of 'the passage', 'the text' or 'this file'. Use your own words and not its phrases, in its language. Then give "
    "the answer, and quote the sentence or the lines that support it, letter for letter, with nothing left out. If the "
    "passage says nothing that anyone would ask, leave all three empty."
)
_ALIKE = 90
"""The similarity, in percent of their letters, from which two texts count as alike."""
_MENTIONS_THE_PASSAGE = re.compile(r"\b(the|this) (given |above )?(passage|excerpt)\b(?! of)", re.IGNORECASE)


class Question(NamedTuple):
    text: str
    answer: str
    quote: str
    """The quote as it stands in the file, which may differ from what the model wrote."""
    span: Span


@dataclass
class WrittenQuestions:
    """The questions that were written, and an account of the passages that gave none."""

    questions: list[Question] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """How many questions were dropped for each reason."""
    failures: list[tuple[Span, str]] = field(default_factory=list)
    reached_limit: bool = False


class _Dropped(Exception):
    """A question is not usable, for the reason that the message gives."""


def _question_in(reply: str) -> tuple[list[str], str] | None:
    """Read the last question, answer and quote that a reply gives, or return None if it gives none."""
    given = [
        [found[key] for key in _KEYS]
        for found in objects_in(reply)
        if all(isinstance(found.get(key), str) for key in _KEYS)
    ]
    return ([text.encode(errors="replace").decode().strip() for text in given[-1]], "") if given else None


_SCHEMA = object_schema(**{key: {"type": "string"} for key in _KEYS})
_FORM = ReplyForm("question", _SCHEMA, _SHAPE, _question_in, usual_tokens=100)


def request_for(passage: DrawnPassage) -> Request:
    return prompt_of(_TASK, _SHAPE, file=passage.span.path, passage=passage.text), _FORM


def write_questions(chat: Chat, passages: Sequence[DrawnPassage], count: int) -> WrittenQuestions:
    """Have the model write one question for each passage, until `count` are usable or the passages run out."""
    written = WrittenQuestions()
    known: list[str] = []  # These are the letters of each question that was kept.
    asked = 0
    while not written.reached_limit:
        batch = passages[asked : asked + count - len(written.questions)]
        if not batch:
            break
        asked += len(batch)
        outcomes = chat.outcomes(list(map(request_for, batch)), "Writing questions")
        written.reached_limit = None in outcomes
        for passage, outcome in zip(batch, outcomes, strict=True):
            if outcome is not None:
                _keep_or_drop(written, known, passage, outcome)
    return written


def _keep_or_drop(written: WrittenQuestions, known: list[str], passage: DrawnPassage, outcome: Outcome) -> None:
    """Keep the question that the model wrote for a passage, or count the reason for dropping it."""
    if outcome.value is None:
        written.dropped["no usable reply"] += 1
        written.failures.append((passage.span, outcome.reason))
        return
    try:
        question = _checked(passage, *outcome.value)
        alike = process.extract(letters_of(question.text), known, scorer=fuzz.ratio, score_cutoff=_ALIKE, limit=None)
        if any(_is_repeat(question, written.questions[index]) for _, _, index in alike):
            raise _Dropped("a repeat")
    except _Dropped as reason:
        written.dropped[str(reason)] += 1
    else:
        written.questions.append(question)
        known.append(letters_of(question.text))


def _is_repeat(question: Question, alike: Question) -> bool:
    """Return whether a question repeats a similar one. It does not if both its words and its answer differ."""
    same_words = letters_of(question.text) == letters_of(alike.text)
    return same_words or letters_of(question.answer) == letters_of(alike.answer)


def _checked(passage: DrawnPassage, question: str, answer: str, quote: str) -> Question:
    """Locate the quote in the passage and return the question, or raise `_Dropped` if it is not usable."""
    if not (letters_of(question) and answer and quote):
        raise _Dropped("the model found nothing to ask")
    if _MENTIONS_THE_PASSAGE.search(question) and not _MENTIONS_THE_PASSAGE.search(passage.text):
        raise _Dropped("the question makes no sense without its passage")
    path, start, _ = passage.span
    finder = QuoteFinder({path: passage.text})
    locations = finder.unedited(quote).spans or finder.edited(quote).spans
    if not locations:
        raise _Dropped("the quote is not in the text")
    quote = passage.text[locations[0].start : locations[0].end]
    asked, quoted = letters_of(question), letters_of(quote)
    if len(quoted) < FEWEST_LETTERS:
        raise _Dropped("the quote is too short to mark a place")
    holds_the_quote = len(quoted) > len(asked) / 2 and fuzz.partial_ratio(quoted, asked) >= _ALIKE
    if holds_the_quote or fuzz.partial_ratio(asked, letters_of(passage.text)) >= _ALIKE:
        raise _Dropped("the question copies the text")
    span = Span(path, start + locations[0].start, start + locations[0].end)
    return Question(" ".join(question.split()), answer, quote, span)
