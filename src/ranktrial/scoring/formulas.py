"""The document measures, for all queries at once. The reference is trec_eval 10."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.ids import Floats, Ints
from ranktrial.core.scores import Conventions, JudgedList
from ranktrial.errors import InputError
from ranktrial.scoring.measures import Measure

RBP_PERSISTENCE = 0.9
ERR_TOP_GRADE = 4
_LARGEST_EXPONENT = 1000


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
        """Each query's sum over its judged hits within k."""
        return np.bincount(self.query, per_hit * (self.rank <= k), self.size).astype(float)

    def count_labels(self, per_label: NDArray[Any]) -> Floats:
        return np.bincount(self.ideal_query, per_label, self.size).astype(float)

    def above(self, per_hit: NDArray[Any]) -> Floats:
        """For each hit, the sum over the judged hits ranked above it."""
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
    """Järvelin and Kekäläinen 2002. The ideal list holds every judgment and is cut only at k."""
    rank = np.arange(len(c.ideal_query)) - _first_of_group(c.ideal_query) + 1
    within = rank <= k
    ideal = c.gain(c.ideal_label[within]) / np.log2(rank[within] + 1)
    return _ratio(_dcg(c, k), np.bincount(c.ideal_query[within], ideal, c.size).astype(float))


def _bpref(c: Columns, k: float) -> Floats:
    """Buckley and Voorhees 2004. trec_eval takes a negative label as unjudged here."""
    n_wrong = c.count_labels((c.ideal_label >= 0) & ~c.is_relevant(c.ideal_label))
    wrong_above = c.above((c.label >= 0) & ~c.relevant)
    penalty = _ratio(np.minimum(wrong_above, c.n_relevant[c.query]), np.minimum(n_wrong, c.n_relevant)[c.query])
    return _ratio(c.total(c.relevant * (1 - penalty), k), c.n_relevant)


def _fpr(c: Columns, k: float) -> Floats:
    return _ratio(c.total(~c.relevant, k), c.count_labels(~c.is_relevant(c.ideal_label)), undefined=np.nan)


def _judged(c: Columns, k: float) -> Floats:
    """A query with no hits has no unjudged one, and is left out."""
    return _ratio(c.total(np.ones(len(c.rank)), k), np.minimum(c.returned, k), undefined=np.nan)


def _err(c: Columns, k: float) -> Floats:
    """Chapelle et al. 2009, on gdeval's scale of 0 to 4 unless a label is higher."""
    top = max(ERR_TOP_GRADE, c.ideal_label.max(initial=0))
    stop = np.exp2(np.maximum(c.label, 0) - top) - np.exp2(-top)
    reached = np.exp(c.above(np.log(np.maximum(1 - stop, 1e-300))))
    return c.total(stop * reached / c.rank, k)


def _rbp(c: Columns, k: float, p: float = RBP_PERSISTENCE) -> Floats:
    """Moffat and Zobel 2008. As in trec_eval, each query's gains are scaled to at most 1."""
    largest = np.ones(c.size)
    np.maximum.at(largest, c.ideal_query, c.gain(c.ideal_label))
    return (1 - p) * c.total(c.gain(c.label) * p ** (c.rank - 1), k) / largest


def _iprec(c: Columns, k: float, p: float) -> Floats:
    """The best precision at the recall `p` or more. trec_eval 10 rounds that to a number of documents."""
    found, best = c.above(c.relevant) + 1, np.zeros(c.size)
    reached = c.relevant & (found >= np.floor(p * c.n_relevant + 0.5)[c.query])
    np.maximum.at(best, c.query[reached], (found / c.rank)[reached])
    return best


_FORMULAS: dict[str, Callable[..., Floats]] = {
    "precision": _precision, "recall": _recall, "f1": _f1, "map": _map, "mrr": _mrr,
    "success": _success, "rprec": _rprec, "cg": _cg, "dcg": _dcg, "ndcg": _ndcg,
    "bpref": _bpref, "fpr": _fpr, "judged": _judged, "err": _err, "rbp": _rbp, "iprec": _iprec, "gm_map": _map,
    "num_q": lambda c, _: np.ones(c.size), "num_ret": lambda c, k: np.minimum(c.returned, k),
    "num_rel": lambda c, _: c.n_relevant, "num_rel_ret": lambda c, k: c.total(c.relevant, k),
}  # fmt: skip


def per_query_values(
    lists: Sequence[JudgedList], measures: Iterable[Measure], conventions: Conventions
) -> dict[str, Floats]:
    values, columns = {}, dict[object, Columns]()
    for measure in measures:
        if (key := (measure.rel, measure.gain, measure.judged_only)) not in columns:
            ranked = list(map(_condensed, lists)) if measure.judged_only else lists
            columns[key] = Columns(ranked, measure.under(conventions), gains_by_threshold=measure.rel is not None)
        p = () if measure.p is None else (measure.p,)
        values[str(measure)] = _FORMULAS[measure.name](columns[key], measure.k or np.inf, *p)
    return values


def _condensed(judged: JudgedList) -> JudgedList:
    """As trec_eval -J, which takes a negative label as none."""
    hits = list(enumerate((label for _, label in judged.hits if label >= 0), 1))
    return judged._replace(returned=len(hits), hits=hits)
