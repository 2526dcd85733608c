"""Every measure of documents, spans and answers: its formula and its entry in `DEFINITIONS`.

To add a measure, write its formula and add an entry. Parsing, scoring, comparisons, gates and reports all read that
table. The reference for the document measures is trec_eval 10.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.run import Floats, Ints
from ranktrial.core.scores import Claim, Conventions, JudgedList
from ranktrial.errors import InputError
from ranktrial.scoring.tokens import tokens_of

CORRECTNESS, FAITHFULNESS = "correctness", "faithfulness"
RBP_PERSISTENCE = 0.9
ERR_TOP_GRADE = 4
_LARGEST_EXPONENT = 1000
_LEAST_AP = 1e-5
_ARTICLES = {"a", "an", "the"}


class Columns:
    """The judged hits and the labels of many queries, as flat arrays."""

    def __init__(self, lists: Sequence[JudgedList], conventions: Conventions, gains_by_threshold: bool = False) -> None:
        self.conventions, self.gains_by_threshold = conventions, gains_by_threshold
        self.size = len(lists)
        self.returned = np.array([judged.returned for judged in lists], float)
        self.query = np.repeat(np.arange(self.size), [len(judged.hits) for judged in lists])
        hits = np.fromiter(chain.from_iterable(chain.from_iterable(j.hits for j in lists)), float).reshape(-1, 2)
        self.rank, self.label = hits[:, 0], hits[:, 1]
        self.relevant = self.is_relevant(self.label)
        self.ideal_query = np.repeat(np.arange(self.size), [len(judged.labels) for judged in lists])
        self.ideal_label = np.fromiter(chain.from_iterable(sorted(j.labels, reverse=True) for j in lists), float)
        self.n_relevant = self.count_labels(self.is_relevant(self.ideal_label))

    def is_relevant(self, labels: Floats) -> NDArray[np.bool_]:
        threshold = self.conventions.min_relevance
        return labels > 0 if threshold is None else labels >= threshold

    def gain(self, labels: Floats) -> Floats:
        positive = np.maximum(labels, 0)
        if self.conventions.gain == "binary":
            return (self.is_relevant(labels) if self.gains_by_threshold else positive > 0).astype(float)
        if self.conventions.gain == "linear":
            return positive
        if positive.max(initial=0) > _LARGEST_EXPONENT:
            raise InputError(f"The label {positive.max():g} is too large for exponential gain. Use linear gain.")
        return np.exp2(positive) - 1

    def total(self, per_hit: NDArray[Any], k: float) -> Floats:
        """Sum a value over each query's judged hits within the cutoff."""
        return np.bincount(self.query, per_hit * (self.rank <= k), self.size).astype(float)

    def count_labels(self, per_label: NDArray[Any]) -> Floats:
        """Sum a value over each query's labels, whether or not their documents were retrieved."""
        return np.bincount(self.ideal_query, per_label, self.size).astype(float)

    def above(self, per_hit: NDArray[Any]) -> Floats:
        """Return, for each judged hit, the sum of a value over the judged hits that rank above it."""
        before = np.cumsum(per_hit, dtype=float) - per_hit
        return np.asarray(before - before[_first_of_group(self.query)], float)


def _first_of_group(groups: Ints) -> Ints:
    return np.searchsorted(groups, groups)


def _ratio(top: Floats, bottom: Floats, undefined: float = 0.0) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), undefined), where=bottom > 0), float)


def _precision(c: Columns, k: float) -> Floats:
    return _ratio(c.total(c.relevant, k), c.returned if k == np.inf else np.full(c.size, k))


def _recall(c: Columns, k: float) -> Floats:
    return _ratio(c.total(c.relevant, k), c.n_relevant)


def _f1(c: Columns, k: float) -> Floats:
    precision, recall = _precision(c, k), _recall(c, k)
    return _ratio(2 * precision * recall, precision + recall)


def _map(c: Columns, k: float) -> Floats:
    return _ratio(c.total(c.relevant * (c.above(c.relevant) + 1) / c.rank, k), c.n_relevant)


def _mrr(c: Columns, k: float) -> Floats:
    return c.total((c.relevant & (c.above(c.relevant) == 0)) / c.rank, k)


def _success(c: Columns, k: float) -> Floats:
    return (c.total(c.relevant, k) > 0).astype(float)


def _rprec(c: Columns, k: float) -> Floats:
    return _ratio(c.total(c.relevant & (c.rank <= c.n_relevant[c.query]), k), c.n_relevant)


def _cg(c: Columns, k: float) -> Floats:
    return c.total(c.gain(c.label), k)


def _dcg(c: Columns, k: float) -> Floats:
    return c.total(c.gain(c.label) / np.log2(c.rank + 1), k)


def _ndcg(c: Columns, k: float) -> Floats:
    """The ideal list holds every judgment and is cut only at k."""
    rank = np.arange(len(c.ideal_query)) - _first_of_group(c.ideal_query) + 1
    within = rank <= k
    ideal = c.gain(c.ideal_label[within]) / np.log2(rank[within] + 1)
    return _ratio(_dcg(c, k), np.bincount(c.ideal_query[within], ideal, c.size).astype(float))


def _bpref(c: Columns, k: float) -> Floats:
    """A negative label counts as unjudged here, as it does in trec_eval."""
    n_wrong = c.count_labels((c.ideal_label >= 0) & ~c.is_relevant(c.ideal_label))
    wrong_above = c.above((c.label >= 0) & ~c.relevant)
    penalty = _ratio(np.minimum(wrong_above, c.n_relevant[c.query]), np.minimum(n_wrong, c.n_relevant)[c.query])
    return _ratio(c.total(c.relevant * (1 - penalty), k), c.n_relevant)


def _fpr(c: Columns, k: float) -> Floats:
    return _ratio(c.total(~c.relevant, k), c.count_labels(~c.is_relevant(c.ideal_label)), undefined=np.nan)


def _judged(c: Columns, k: float) -> Floats:
    """A query with no hits has no share of judged hits, and is left out."""
    return _ratio(c.total(np.ones(len(c.rank)), k), np.minimum(c.returned, k), undefined=np.nan)


def _err(c: Columns, k: float) -> Floats:
    """The grades are on gdeval's scale of 0 to 4, unless a label is higher."""
    top = max(ERR_TOP_GRADE, c.ideal_label.max(initial=0))
    stop = np.exp2(np.maximum(c.label, 0) - top) - np.exp2(-top)
    reached = np.exp(c.above(np.log(np.maximum(1 - stop, 1e-300))))
    return c.total(stop * reached / c.rank, k)


def _rbp(c: Columns, k: float, p: float = RBP_PERSISTENCE) -> Floats:
    """As in trec_eval, each query's gains are scaled to at most 1."""
    largest = np.ones(c.size)
    np.maximum.at(largest, c.ideal_query, c.gain(c.ideal_label))
    return (1 - p) * c.total(c.gain(c.label) * p ** (c.rank - 1), k) / largest


def _iprec(c: Columns, k: float, p: float) -> Floats:
    """As in trec_eval 10, the recall level `p` is rounded to a number of documents."""
    found, best = c.above(c.relevant) + 1, np.zeros(c.size)
    reached = c.relevant & (found >= np.floor(p * c.n_relevant + 0.5)[c.query])
    np.maximum.at(best, c.query[reached], (found / c.rank)[reached])
    return best


def _whole_sum(values: Sequence[float]) -> float:
    return round(sum(values))


def _geometric_mean(values: Sequence[float]) -> float:
    return math.exp(math.fsum(math.log(max(value, _LEAST_AP)) for value in values) / len(values))


class SpanCounts(NamedTuple):
    """How the spans that were retrieved for one question compare with its true spans."""

    hits: int
    """The measure's cutoff, or with no cutoff the number of hits."""
    matching_hits: int
    true_spans: int
    found_spans: int
    retrieved_chars: int
    """Characters that are retrieved twice are paid for twice in a prompt, so they count twice here."""
    shared_chars: int
    found_text: float
    """The share of the true text that was retrieved. A label that names no passage is found whole or not at all."""


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


def _squad_tokens(text: str) -> list[str]:
    """Split a text into words as SQuAD does, ignoring case, punctuation and articles."""
    return [token for token in tokens_of(text, "") if token not in _ARTICLES] or text.casefold().split()


def _f_measure(shared: int, first: int, second: int) -> float:
    return 2 * shared / (first + second) if shared else 0.0


def exact_match(answer: str, reference: str) -> float:
    return float(_squad_tokens(answer) == _squad_tokens(reference))


def token_f1(answer: str, reference: str) -> float:
    given, wanted = Counter(_squad_tokens(answer)), Counter(_squad_tokens(reference))
    return _f_measure((given & wanted).total(), given.total(), wanted.total())


def rouge_l(answer: str, reference: str) -> float:
    """Return the F1 of the longest common subsequence, which Hyyrö's (2004) bit-parallel method finds."""
    given, wanted = tokens_of(answer, " "), tokens_of(reference, " ")
    positions: dict[str, int] = {}
    for position, token in enumerate(wanted):
        positions[token] = positions.get(token, 0) | 1 << position
    row = ones = (1 << len(wanted)) - 1
    for token in given:
        matched = row & positions.get(token, 0)
        row = ((row + matched) | (row - matched)) & ones
    return _f_measure(len(wanted) - row.bit_count(), len(given), len(wanted))


def supported_share(claims: Sequence[Claim]) -> float:
    return sum(claim.supported for claim in claims) / len(claims)


@dataclass(frozen=True)
class Definition:
    """Everything that ranktrial knows about a measure. It needs at least one formula."""

    name: str
    description: str
    """What reports say that it is. `{hits}` stands for the hits within its cutoff, as in "the top 10 hits"."""
    _: KW_ONLY
    documents: Callable[..., Floats] | None = None
    """The formula for all queries at once. It is given their `Columns`, the cutoff, and `p` if the measure has one."""
    spans: Callable[[SpanCounts], float] | None = None
    """The formula for the spans that were retrieved for one question."""
    spans_as_documents: bool = False
    """Whether spans are scored by the formula for documents, with each true span as one relevant document."""
    answer: Callable[[str, str], float] | None = None
    """The formula for an answer and a reference answer. The best of a question's references counts."""
    sources: Callable[[SpanCounts], float] | None = None
    """The formula for the spans that an answer cites."""
    claims: Callable[[Sequence[Claim]], float] | None = None
    """The formula for a chat model's verdicts on the claims of an answer."""
    total: Callable[[Sequence[float]], float] | None = None
    """What replaces the mean over the queries. Such a measure is reported, but never tested or gated."""
    shown_per_query: bool = True
    """Whether a total's value for a single query is worth listing."""
    lower_is_better: bool = False
    can_exceed_one: bool = False
    graded: bool = False
    """Whether it ignores `min_relevance`, which a binary measure does not."""
    needs_only_hits: bool = False
    """Whether the labels of documents that were not retrieved play no part in it."""
    unjudged_can_reverse: bool = True
    """Whether labels that favour one run can leave a verdict on it undecided."""
    parameters: tuple[str, ...] = ("rel", "judged_only")
    trec_eval: str | None = None
    """trec_eval's name for it on the whole ranking."""
    trec_eval_cut: str | None = None
    """trec_eval's name for it at a cutoff."""
    spellings: tuple[str, ...] = ()
    """Its other names in ir_measures and ranx."""
    citation: str | None = None


_GAIN_PARAMETERS = ("gain", "dcg", "judged_only")
DEFINITIONS = {definition.name: definition for definition in (
    Definition("precision", "the share of {hits} that are relevant",
               documents=_precision, spans=lambda s: _share(s.matching_hits, s.hits),
               needs_only_hits=True, trec_eval="set_P", trec_eval_cut="P", spellings=("SetP",)),
    Definition("recall", "the share of the relevant documents, or of the true spans, found in {hits}",
               documents=_recall, spans_as_documents=True,
               trec_eval="set_recall", trec_eval_cut="recall", spellings=("R", "SetR")),
    Definition("map", "mean average precision: how early each relevant document comes in {hits}, from 0 to 1",
               documents=_map, trec_eval="map", trec_eval_cut="map_cut", spellings=("AP",)),
    Definition("mrr", "one over the rank of the first relevant one of {hits}: 1 if it is first, 0.5 if second",
               documents=_mrr, spans_as_documents=True, needs_only_hits=True,
               trec_eval="recip_rank", spellings=("RR",)),
    Definition("success", "the share of queries with something relevant in {hits}",
               documents=_success, spans_as_documents=True, needs_only_hits=True,
               trec_eval="success", trec_eval_cut="success", spellings=("hit_rate",)),
    Definition("rprec", "precision at the rank that equals the number of relevant documents",
               documents=_rprec, trec_eval="Rprec", spellings=("r-precision",)),
    Definition("f1", "the harmonic mean of precision and recall in {hits}",
               documents=_f1, trec_eval="set_F", spellings=("SetF",)),
    Definition("err", "expected reciprocal rank: how soon a reader who goes down {hits} is satisfied, from 0 to 1",
               documents=_err, graded=True, parameters=("judged_only",), citation="Chapelle et al. 2009"),
    Definition("rbp", "rank-biased precision: the gain per hit of a reader who may stop at any of {hits}",
               documents=_rbp, graded=True, parameters=("p", "rel", "judged_only"),
               trec_eval="rbp", citation="Moffat and Zobel 2008"),
    Definition("cg", "the sum of the grades of {hits}",
               documents=_cg, graded=True, needs_only_hits=True, can_exceed_one=True, parameters=_GAIN_PARAMETERS),
    Definition("dcg", "the sum of the grades of {hits}, in which a lower rank counts less",
               documents=_dcg, graded=True, needs_only_hits=True, can_exceed_one=True, parameters=_GAIN_PARAMETERS),
    Definition("ndcg", "how close {hits} come to the ideal ranking, from 0 to 1; higher ranks count more",
               documents=_ndcg, graded=True, parameters=_GAIN_PARAMETERS,
               trec_eval="ndcg", trec_eval_cut="ndcg_cut", citation="Järvelin and Kekäläinen 2002"),
    Definition("bpref", "how seldom a judged non-relevant hit ranks above a relevant one, from 0 to 1",
               documents=_bpref, trec_eval="bpref", citation="Buckley and Voorhees 2004"),
    Definition("fpr", "the share of the judged non-relevant documents that are in {hits}",
               documents=_fpr, lower_is_better=True, unjudged_can_reverse=False),
    Definition("judged", "the share of {hits} that have a label; the others count as not relevant",
               documents=_judged, graded=True, unjudged_can_reverse=False, parameters=()),
    Definition("iprec", "the best precision at that recall or more",
               documents=_iprec, trec_eval="iprec_at_recall"),

    Definition("num_q", "the number of queries that count",
               documents=lambda c, _: np.ones(c.size), total=_whole_sum, shown_per_query=False,
               trec_eval="num_q", spellings=("NumQ",)),
    Definition("num_ret", "the number of hits, summed over the queries",
               documents=lambda c, k: np.minimum(c.returned, k), total=_whole_sum,
               trec_eval="num_ret", spellings=("NumRet",)),
    Definition("num_rel", "the number of relevant documents, summed over the queries",
               documents=lambda c, _: c.n_relevant, total=_whole_sum, trec_eval="num_rel", spellings=("NumRel",)),
    Definition("num_rel_ret", "the number of relevant documents in {hits}, summed over the queries",
               documents=lambda c, k: c.total(c.relevant, k), total=_whole_sum,
               trec_eval="num_rel_ret", spellings=("NumRelRet",)),
    Definition("gm_map", "the geometric mean of average precision, in which the worst queries count most",
               documents=_map, total=_geometric_mean, shown_per_query=False, trec_eval="gm_map"),

    Definition("char_precision", "the share of the characters in {hits} that belong to the true text",
               spans=lambda s: _share(s.shared_chars, s.retrieved_chars)),
    Definition("char_recall", "the share of the true text's characters that are in {hits}",
               spans=lambda s: s.found_text),

    Definition(CORRECTNESS, "the share of the reference's claims that the answer conveys", claims=supported_share),
    Definition(FAITHFULNESS, "the share of the answer's claims that the retrieved text supports",
               claims=supported_share),
    Definition("exact_match", "the share of answers that equal the reference",
               answer=exact_match, citation="Rajpurkar et al. 2016"),
    Definition("token_f1", "how far the answer and the reference use the same words, from 0 to 1",
               answer=token_f1, citation="Rajpurkar et al. 2016"),
    Definition("rouge_l", "how far the answer and the reference use the same words in the same order, from 0 to 1",
               answer=rouge_l, citation="Lin 2004"),
    Definition("source_precision", "the share of the retrieved spans that match a true one",
               sources=lambda s: _share(s.matching_hits, s.hits)),
    Definition("source_recall", "the share of the true spans that were retrieved",
               sources=lambda s: _share(s.found_spans, s.true_spans)),
)}  # fmt: skip
