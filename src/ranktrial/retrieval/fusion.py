"""Fuses several rankings into one, and several searches into one."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ranktrial.core.records import Json, Query
from ranktrial.core.run import Floats, Ids, Run, queries_at_once
from ranktrial.core.warnings import note
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.retrieval.searcher import Retrieved, Searcher
from ranktrial.runtime.work import batched

METHODS = ("rrf", "minmax", "zscore")


def method_named(spelling: str) -> str:
    """Return a method's name in its usual spelling, so that min-max and z_score are accepted too."""
    return spelling.lower().replace("-", "").replace("_", "")


@dataclass(frozen=True)
class Fusion:
    """Reciprocal rank fusion (Cormack et al. 2009), or a weighted sum of normalised scores.

    A document that a list lacks gets nothing from that list.
    """

    method: str = "rrf"
    weights: Sequence[float] | None = None
    k: float = 60

    def check(self, lists: int) -> None:
        if self.method not in METHODS:
            raise InputError(f"Unknown fusion method '{self.method}'. {did_you_mean(self.method, METHODS)}")
        if lists < 2:
            raise InputError(f"Fusion needs two rankings or more, and got {lists}.")
        if not 0 <= self.k < math.inf:
            raise InputError(f"The RRF constant is {self.k}. Give a number of 0 or more.")
        if self.weights is None:
            return
        if len(self.weights) != lists:
            raise InputError(f"There are {lists} rankings but {len(self.weights)} weights. Give one for each.")
        if not all(0 <= weight < math.inf for weight in self.weights) or not any(self.weights):
            raise InputError(f"The weights are {list(self.weights)}. Give numbers of 0 or more, not all 0.")

    def apply(self, runs: Sequence[Run]) -> Run:
        return Run.joined(list(self.in_blocks(runs)))

    def in_blocks(self, runs: Sequence[Run]) -> Iterator[Run]:
        """Yield the fused run a few queries at a time, so that memory holds little besides the inputs."""
        self.check(len(runs))
        qids = list(dict.fromkeys(qid for run in runs for qid in run.qids))
        size = queries_at_once(len(qids), sum(len(run.scores) for run in runs))
        return (self._fused([run.of_queries(block) for run in runs], block) for block in batched(qids, size))

    def _fused(self, runs: Sequence[Run], qids: list[str]) -> Run:
        import polars as pl

        number_of = {qid: number for number, qid in enumerate(qids)}
        shares = [
            pl.DataFrame(
                {
                    "query": np.repeat(np.array([number_of[qid] for qid in run.qids], int), run.lengths),
                    "doc": run.docs.column(),
                    "score": weight * self.normalised(run),
                }
            )
            for run, weight in zip(runs, self.weights or [1.0] * len(runs), strict=True)
            if weight
        ]
        # Rounding makes sums that differ only by the order of their terms tie.
        summed = pl.concat(shares).group_by("query", "doc").agg(pl.col("score").sum().round_sig_figs(12))
        fused = summed.sort("query", "score", descending=[False, True])
        offsets = np.searchsorted(fused["query"].to_numpy(), np.arange(len(qids) + 1))
        return Run(qids, offsets, Ids(fused["doc"]), fused["score"].to_numpy())

    def normalised(self, run: Run) -> Floats:
        """Return what each hit adds to its document's fused score, before weighting."""
        import polars as pl

        if self.method == "rrf":
            return np.asarray(1 / (self.k + run.ranks_of(np.arange(len(run.scores)))), float)
        score = pl.col("score")
        if self.method == "minmax":
            scaled, all_equal = (score - score.min()) / (score.max() - score.min()), 1.0
        else:
            scaled, all_equal = (score - score.mean()) / score.std(ddof=0), 0.0
        guarded = pl.when(score.max() > score.min()).then(scaled).otherwise(all_equal)
        frame = pl.DataFrame({"query": np.repeat(np.arange(len(run.qids)), run.lengths), "score": run.scores})
        return frame.select(guarded.over("query")).to_series().to_numpy()


@dataclass(frozen=True)
class FusedSearcher:
    parts: Sequence[tuple[Searcher, int | None]]
    """The searches, each with its own depth if it has one."""
    fusion: Fusion

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        parts = [searcher.search(queries, own_depth or depth) for searcher, own_depth in self.parts]
        qids = [query.id for query in queries]
        unscored = [qid for qid in qids if any(qid in part.unscored for part in parts)]
        if unscored and self.fusion.method != "rrf":
            note(
                f"For {counted(len(unscored), 'query', 'queries')} ({some_of(unscored, 3)}), a search's scores do not "
                f"match its order, as after a sort, so {self.fusion.method} used its ranks."
            )
        first, *others = dict.fromkeys(phrase for part in parts for phrase in part.timed)
        requests: dict[str, Json] = {qid: {} for qid in qids}
        for part in parts:
            for qid in qids:
                requests[qid] |= part.requests.get(qid, {})
        return Retrieved(
            run=self.fusion.apply([part.run for part in parts]).cut(depth),
            milliseconds={qid: sum(part.milliseconds[qid] for part in parts) for qid in qids},
            timed=(f"{first}, added up over the searches", *others),
            requests=requests,
            cached=set.intersection(*(part.cached for part in parts)),
            titles={doc: title for part in reversed(parts) for doc, title in part.titles.items()},
            passages={qid: dict(ChainMap(*(part.passages.get(qid, {}) for part in parts))) for qid in qids},
            timed_earlier={qid for part in parts for qid in part.timed_earlier},
        )
