"""Scoring of generated answers: by their words, by the sources that they cite, and by a chat model's verdicts."""

from collections.abc import Mapping, Sequence

import numpy as np

from ranktrial.core.labels import Labels
from ranktrial.core.records import Span
from ranktrial.core.scores import Answers, Scores
from ranktrial.core.warnings import warn
from ranktrial.errors import counted, some_of
from ranktrial.scoring.documents import coverage_of, warn_of_coverage
from ranktrial.scoring.formulas import DEFINITIONS, FAITHFULNESS
from ranktrial.scoring.spans import SpanMatcher

CAVEAT = (
    "These measures count shared words. They cannot tell whether an answer is true: a right answer in other "
    "words scores low, and a wrong one that adds 'not' scores high. Use them to compare systems on the same "
    "questions, and read the answers that moved. With --url and --model, a chat model judges their meaning."
)


def score_answers(
    answers: Answers, cited: Mapping[str, list[Span]], matcher: SpanMatcher, qids: Sequence[str]
) -> Scores:
    """Score the answers to the given questions. A question that lacks what a measure needs gets NaN for it."""
    labels, texts = matcher.labels, answers.texts
    # Coverage counts the queries that have a relevant label, so each of these questions is given one.
    stand_in = Labels({qid: {} for qid in labels.judged_qids()} | {qid: {"": 1.0} for qid in qids})
    coverage = coverage_of(dict.fromkeys(cited, 1), stand_in, asked_is_known=True)
    qids = coverage.positive
    claims = answers.verdicts.claims if answers.verdicts else {}
    sources = [matcher.counts(qid, cited.get(qid, [])) for qid in qids]
    values = {}
    for name, definition in DEFINITIONS.items():
        if definition.claims and name in claims:
            column = [definition.claims(claims[name][qid]) if qid in claims[name] else np.nan for qid in qids]
        elif definition.answer and any(labels.answers.values()):
            column = [max(definition.answer(texts.get(qid, ""), one) for one in labels.answers[qid]) for qid in qids]
        elif definition.sources:
            column = [definition.sources(counts) if counts.true_spans else np.nan for counts in sources]
        else:
            continue
        values[name] = np.array(column)
    lists = {qid: matcher.judged(qid, cited.get(qid, [])) for qid in qids}
    scores = Scores(qids, values, lists, coverage, matcher.conventions, asked=lists)
    warn_of_coverage(scores)
    unanswered = [qid for qid in qids if not texts.get(qid, "").strip()]
    if unanswered:
        but = ", with no faithfulness" if FAITHFULNESS in values else ""
        warn(f"No answer to {counted(len(unanswered), 'question')} ({some_of(unanswered, 3)}), scored as 0{but}.")
    return scores
