"""The runs of an audit, and the sample that a draw gives on them. Drawing and reading a sheet share this."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

from ranktrial.analysis.run_source import RunSource
from ranktrial.comparison.audit_estimate import AuditDesign
from ranktrial.comparison.audit_sample import (
    Rankings,
    Weights,
    draw_sample,
    larger_weights,
    pair_weights,
    picked_rankings,
)
from ranktrial.core.labels import Labels, Pair
from ranktrial.core.run import Run
from ranktrial.judging.audit_sheet import Draw, unpacked
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.scoring.measures import Measure, parse_measure

_HASH_LENGTH = 8


class AuditedPairs(NamedTuple):
    """The two differ only where some fold picks another run than the candidate."""

    qids: list[str]
    of_picks: Weights
    of_candidate: Weights

    def weights(self) -> Weights:
        return larger_weights(self.of_picks, self.of_candidate)

    def design(self, draw: Draw) -> tuple[AuditDesign, list[Pair]]:
        """Return the sample's design, and the pairs whose labels were already known."""
        weights = self.weights()
        known = list(compress(weights, unpacked(draw.known, len(weights))))
        return AuditDesign(self.qids, weights, draw_sample(weights, set(known), draw.budget, draw.seed)), known


class AuditedRuns:
    def __init__(self, runs: Mapping[str, RunSource], measure: Measure, labels: Labels) -> None:
        def first_hits(block: Run) -> Rankings:
            hits = (block.without(labels.excluded) if labels.excluded else block).hits(measure.k)
            return {qid: [doc for doc, _ in listed] for qid, listed in hits.items()}

        self.rankings = {
            name: {qid: docs for block in run.map(first_hits) for qid, docs in block.items()}
            for name, run in runs.items()
        }
        # Without empty lists, so that a job's folder and its run file are the same run.
        found = {name: {qid: docs for qid, docs in ranked.items() if docs} for name, ranked in self.rankings.items()}
        self.hashes = {name: fingerprint(ranked)[:_HASH_LENGTH] for name, ranked in found.items()}
        self.all_runs = fingerprint(sorted(self.hashes.values()))[:_HASH_LENGTH]
        self.qids = sorted({qid for ranked in found.values() for qid in ranked})

    def name_of(self, run_hash: str) -> str:
        return next(name for name, own in self.hashes.items() if own == run_hash)

    def compared(self, draw: Draw) -> AuditedPairs:
        qids, measure = list(compress(self.qids, unpacked(draw.queries, len(self.qids)))), parse_measure(draw.measure)
        runs = draw.baseline, draw.candidate, *draw.picks
        baseline, candidate, *picks = (self.rankings[self.name_of(run)] for run in runs)
        picked = picked_rankings(picks, qids)
        return AuditedPairs(qids, *(pair_weights(baseline, after, qids, measure) for after in (picked, candidate)))
