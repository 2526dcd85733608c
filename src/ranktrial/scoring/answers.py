"""Score generated answers against reference ones, by word overlap."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np

from ranktrial.core.labels import Labels
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions, Scores
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.coverage import coverage_of, with_coverage_warnings
from ranktrial.scoring.measures import Measure
from ranktrial.scoring.spans import SpanScorer, path_warnings, spans_of

CAVEAT = (
    "These measures count shared words. They cannot tell whether an answer is true: a right answer in other "
    "words scores low, and a wrong one that adds 'not' scores high. Use them to compare systems on the same "
    "questions, and read the answers that moved."
)
_ARTICLES = {"a", "an", "the"}
# Chinese and Japanese have no spaces, so each of their characters is a token.
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff])")


def _tokens(text: str, for_punctuation: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    plain = "".join(for_punctuation if unicodedata.category(char)[0] in "PS" else char for char in folded)
    return _UNSPACED.sub(r" \1 ", plain).split()


def _squad_tokens(text: str) -> list[str]:
    """Rajpurkar et al. 2016: no case, punctuation or articles."""
    return [token for token in _tokens(text, "") if token not in _ARTICLES] or text.casefold().split()


def _f_measure(shared: int, first: int, second: int) -> float:
    return 2 * shared / (first + second) if shared else 0.0


def exact_match(answer: str, reference: str) -> float:
    return float(_squad_tokens(answer) == _squad_tokens(reference))


def token_f1(answer: str, reference: str) -> float:
    given, wanted = Counter(_squad_tokens(answer)), Counter(_squad_tokens(reference))
    return _f_measure((given & wanted).total(), given.total(), wanted.total())


def rouge_l(answer: str, reference: str) -> float:
    """Lin 2004: F1 of the longest common subsequence, found bit-parallel (Hyyrö 2004)."""
    given, wanted = _tokens(answer, " "), _tokens(reference, " ")
    places: dict[str, int] = {}
    for place, token in enumerate(wanted):
        places[token] = places.get(token, 0) | 1 << place
    row = ones = (1 << len(wanted)) - 1
    for token in given:
        matched = row & places.get(token, 0)
        row = ((row + matched) | (row - matched)) & ones
    return _f_measure(len(wanted) - row.bit_count(), len(given), len(wanted))


def score_answers(answers: Mapping[str, str], cited: Run, labels: Labels, conventions: Conventions) -> Scores:
    """Every question with a reference answer counts; source measures need true spans as well."""
    references = {qid: texts for qid, texts in labels.answers.items() if texts}
    if not references:
        raise InputError("The dataset holds no reference answer. Give each of its questions an 'answer'.")
    # For coverage, a question is positive when it has a reference answer.
    stand_in = Labels({qid: {"": 1.0} if qid in references else {} for qid in labels.judged_qids()})
    coverage = coverage_of(dict.fromkeys(cited.qids, 1), stand_in, asked_is_known=True)
    qids = coverage.positive
    values = {
        measure.__name__: np.array([max(measure(answers.get(q, ""), text) for text in references[q]) for q in qids])
        for measure in (exact_match, token_f1, rouge_l)
    }
    scorer = SpanScorer(labels, [], conventions)
    cited_ids = {qid: [doc for doc, _ in hits] for qid, hits in cited.hits().items()}
    lists = {qid: scorer.judge_list(qid, cited_ids.get(qid, [])) for qid in qids}
    retrieved = {qid: spans_of(judged.top) for qid, judged in lists.items()}
    values["source_precision"] = np.array(
        [scorer.value(Measure("precision"), q, retrieved[q]) if lists[q].labels else np.nan for q in qids]
    )
    values["source_recall"] = np.array([len(j.hits) / len(j.labels) if j.labels else np.nan for j in lists.values()])
    warnings = path_warnings(scorer.truth, retrieved)
    if unanswered := [qid for qid in qids if not answers.get(qid, "").strip()]:
        warnings += (f"No answer to {counted(len(unanswered), 'question')} ({some_of(unanswered, 3)}), scored as 0.",)
    used = conventions.applied_to("answers")
    return with_coverage_warnings(Scores(qids, values, lists, coverage, used, warnings, asked=lists))
