"""Fitting a fusion's weights and RRF's constant to labels, and testing the result on queries that the fit never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.advice.listwise import ListwiseLoss, Scores
from ranktrial.analysis.combined_runs import asked_of_any, document_labels, options_of_jobs, runs_to_fuse
from ranktrial.analysis.compare import comparison_findings
from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import check_ids, score_run
from ranktrial.comparison.matched import best_by_measure, common_qids
from ranktrial.comparison.statistics import FOLDS, folds_of
from ranktrial.core.records import IN_MEMORY
from ranktrial.core.run import Ints, Run
from ranktrial.core.scores import Conventions
from ranktrial.core.warnings import collecting, quietly
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.errors import InputError, counted
from ranktrial.retrieval.fusion import Fusion
from ranktrial.scoring.formulas import Columns
from ranktrial.scoring.measures import Measure, parse_measure

RRF_CONSTANTS = (60, 1, 2, 5, 10, 20, 40, 100, 200)
"""The usual one is first, so that it wins a tie."""
POOL_DEPTH = 100
_FEWEST_QUERIES = 2 * FOLDS
_LEAST_WEIGHT = 0.001
"""A run that the fit has no use for still supplies the documents and the queries that the others lack."""


@dataclass(frozen=True)
class TunedFusion:
    fusion: Fusion
    """The fit to all the labelled queries."""
    run: Run
    """Each labelled query is ranked by the fit to the other folds, so that the run's score is not flattered."""
    findings: Findings
    """The comparison of that run with the best single one."""


def tune_fusion(
    sources: Mapping[str, Any], name: str, given: Fusion, fits_k: bool, depth: int | None, qrels: Any, options: Options
) -> TunedFusion:
    """Fit what was not given, and compare the fused run, which is called `name`, with the best of its parts."""
    stored = {part: RunSource(run, options.chosen["order"], options.reading) for part, run in sources.items()}
    jobs = [run.job for run in stored.values() if run.job]
    options = options_of_jobs(options, jobs)
    loaded = asked_of_any(document_labels("--tune", jobs, qrels, options), stored.values())
    runs = runs_to_fuse(list(stored.values()), given)
    with quietly():  # Reading gave the warnings about the files, and the comparison gives the others.
        parts = {part: score_run(run, loaded, options, keep_hits=True) for part, run in stored.items()}
    check_ids(parts, stored, loaded.labels, options)
    qids = common_qids(part.scores for part in parts.values())
    primary, (best, _) = next(iter(best_by_measure({n: part.scores.on(qids) for n, part in parts.items()}).items()))
    assert best is not None

    pools = _Pools(runs, loaded, parse_measure(primary), parts[best].scores.conventions)
    tried = [replace(given, k=k) for k in RRF_CONSTANTS] if fits_k else [given]
    fold_of = folds_of(pools.qids)
    folds = np.array([fold_of[qid] for qid in pools.qids])
    *of_folds, on_all = pools.best_fits(tried, [folds != fold for fold in range(FOLDS + 1)])
    fused = _fused_by_fold(runs, [*of_folds, on_all], fold_of).cut(depth)

    # A fusion is longer than its parts, which alone would raise a measure with no cutoff.
    fair_depth = min(filter(None, [depth, parts[best].scores.cut_at]), default=None)
    both, as_ordered = {}, options.changed(order="score")
    for role, run in ((best, runs[list(parts).index(best)]), (name, fused)):
        with collecting() as warnings:
            scores = score_run(RunSource(run.cut(fair_depth)), loaded, as_ordered, keep_hits=True).scores
        scores = replace(scores.on(qids), depth=fair_depth, is_cross_validated=role == name)
        rerankers = [model for part in parts for model in parts[part].rerankers if role in (name, part)]
        both[role] = ScoredRun(scores, IN_MEMORY, rerankers=rerankers, warnings=warnings)
    findings = comparison_findings("compare", both, best, loaded, options)
    assert findings.comparison is not None
    return TunedFusion(on_all, fused, replace(findings, comparison=findings.comparison.as_held_out()).with_warnings())


def _fused_by_fold(runs: Sequence[Run], fits: Sequence[Fusion], fold_of: Mapping[str, int]) -> Run:
    """Fuse each query by the fit of its fold. The last fit is for the queries that are in none."""
    qids, blocks = list(dict.fromkeys(qid for run in runs for qid in run.qids)), list[Run]()
    for fold, fit in enumerate(fits):
        own = [qid for qid in qids if fold_of.get(qid, FOLDS) == fold]
        blocks += fit.in_blocks([run.of_queries(own) for run in runs]) if own else []
    return Run.joined([block.in_columns() for block in blocks]).of_queries(qids)


class _Pools:
    """The first hits of all the runs, with their gains, for each query that has something relevant among them."""

    def __init__(self, runs: Sequence[Run], loaded: LoadedLabels, measure: Measure, conventions: Conventions) -> None:
        labels, columns = loaded.labels, Columns([], measure.under(conventions))
        gain_of = columns.gain if measure.definition.graded else columns.is_relevant
        asked = sorted({qid for run in runs for qid in run.qids})
        labelled = {qid: own for qid in asked if (own := loaded.other_ids.get(qid, qid)) in labels.qrels}
        self._runs = [run.of_queries(labelled) for run in runs]
        tops = [run.ranked_ids(max(POOL_DEPTH, min(measure.k or 0, 10 * POOL_DEPTH))) for run in self._runs]
        pools = {}
        for qid, own in labelled.items():
            pooled = {doc for top in tops if qid in top for doc in top[qid].as_list()}
            docs, grades = sorted(pooled.difference(labels.excluded.get(own, ()))), labels.qrels[own]
            gains = gain_of(np.array([grades.get(doc, 0) for doc in docs], float))
            if gains.sum() > 0:
                pools[qid] = docs, gains
        if len(pools) < _FEWEST_QUERIES:
            raise InputError(
                f"The runs find something relevant for {counted(len(pools), 'query', 'queries')}, and --tune needs "
                f"{_FEWEST_QUERIES} to fit on some and test on others. Label more, or fuse without it."
            )
        self.qids = list(pools)
        sizes = np.array([len(docs) for docs, _ in pools.values()])
        self._is_filled = np.arange(sizes.max()) < sizes[:, None]
        self._gains = np.zeros(self._is_filled.shape, np.float32)
        self._gains[self._is_filled] = np.concatenate([gains for _, gains in pools.values()])
        self._rows = [_rows_in(run, {qid: docs for qid, (docs, _) in pools.items()}) for run in self._runs]

    def best_fits(self, tried: Sequence[Fusion], trainings: Sequence[NDArray[np.bool_]]) -> list[Fusion]:
        """Fit each fusion to each set of training queries, and return for each set the one with the least loss."""
        fits = []
        for fusion in tried:
            signals = np.zeros((*self._gains.shape, len(self._runs)), np.float32)
            shares = [
                np.append(fusion.normalised(run), 0)[rows] for run, rows in zip(self._runs, self._rows, strict=True)
            ]
            signals[self._is_filled] = np.column_stack(shares)
            fits.append([self._fit(fusion, signals[training], training) for training in trainings])
        return [min(of_training, key=lambda fit: round(fit[0], 4))[1] for of_training in zip(*fits, strict=True)]

    def _fit(self, fusion: Fusion, signals: Scores, training: NDArray[np.bool_]) -> tuple[float, Fusion]:
        """Return the loss and the fitted fusion. Weights that were given stay, and only their sum's scale is fitted."""
        loss = ListwiseLoss(self._gains[training], self._is_filled[training])
        if fusion.weights is not None:
            signals = signals @ np.array(fusion.weights, np.float32)[:, None]
        spreads = np.maximum(loss.spreads(signals), 1e-9).astype(np.float32)
        weights = loss.best_weights(signals / spreads) / spreads * (spreads > 1e-9)
        least = float(loss.by_query(signals @ weights.astype(np.float32)).mean())
        if fusion.weights is not None:
            return least, fusion
        shares = weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
        return least, replace(fusion, weights=[max(_LEAST_WEIGHT, float(f"{share:.2g}")) for share in shares])


def _rows_in(run: Run, pools: Mapping[str, list[str]]) -> Ints:
    """Return the run's row of each pooled document, or -1 where it lacks one."""
    starts = dict(zip(run.qids, zip(run.offsets.tolist(), run.lengths.tolist(), strict=False), strict=True))
    rows = []
    for qid, docs in pools.items():
        start, length = starts.get(qid, (0, 0))
        row_of = {doc: row for row, doc in enumerate(run.docs.taken(slice(start, start + length)).as_list(), start)}
        rows += [row_of.get(doc, -1) for doc in docs]
    return np.array(rows, int)
