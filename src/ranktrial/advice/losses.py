"""What each query loses, and to which of its relevant documents or true spans.

A query loses the difference between its score and that of the best ranking that its labels allow.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

from ranktrial.analysis.compare import ScoredRuns
from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.comparison.segments import Slicing, Traffic
from ranktrial.core.labels import Labels
from ranktrial.core.records import TrueSpan, composed
from ranktrial.core.scores import JudgedList
from ranktrial.core.warnings import warn_of_runs, warnings_among
from ranktrial.errors import InputError
from ranktrial.runtime.work import spread
from ranktrial.scoring.measures import ZERO_RESULTS, Measure, parse_measure, per_query_values
from ranktrial.scoring.spans import SpanMatch, SpanMatcher, covered, shared, spans_of
from ranktrial.store.job_folder import JobFolder

Rankings = Sequence[tuple[str, list[str]]]
"""Pairs of a query's id and some hits for it."""
NEGLIGIBLE = 1e-9
_MOST_DOCUMENTS = 40
_SPAN_MEASURES = ("recall", "char_recall", "mrr", "success")


@dataclass(frozen=True)
class Shortfall:
    """A relevant document or a true span, and what the query loses by where it stands."""

    doc: str
    label: float
    lost: float
    span: SpanMatch | None = None


class Losses(ABC):
    """One job's rankings, held against the labels."""

    def __init__(self, job: JobFolder, run: ScoredRun, labels: Labels, traffic: Traffic | None) -> None:
        self.labels, self.traffic = labels, traffic
        self.queries = [replace(query, excluded=frozenset(labels.excluded.get(query.id, ()))) for query in job.queries]
        self.depth = job.record.facts.search.depth
        self._scores = run.scores
        ranked = job.whole_run().ranked_ids(None)
        self.rankings = {q.id: [doc for doc in ranked[q.id].as_list() if doc not in q.excluded] for q in self.queries}
        self.fullest = max(1, *map(len, self.rankings.values()))
        """The most hits that a query has. One with fewer has run out of matches."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The measure's name."""

    @property
    def scored_depth(self) -> int:
        """How many hits it takes to score a ranking."""
        return self.depth

    @abstractmethod
    def can_be_scored(self, qid: str) -> bool:
        """Return whether some ranking would score above 0."""

    @abstractmethod
    def values(self, rankings: Rankings) -> list[float]:
        """Return the scores of queries that can be scored, where higher is better."""

    def shortfalls(self, qid: str) -> list[Shortfall]:
        """Share a query's loss among what it should find."""
        return []

    def lost_whole(self, qid: str) -> float:
        """Return what a query loses for which nothing relevant is known."""
        return 1.0

    def cutoff(self, qid: str) -> int:
        """Return how many of the query's hits the measure sees."""
        return self.scored_depth

    def label(self, qid: str, doc: str) -> float | None:
        """Return a hit's label, or None if nobody judged it."""
        return None

    def gain(self, qid: str, doc: str) -> float:
        """Return what a hit is worth to the measure, on any scale."""
        return self.label(qid, doc) or 0

    @cached_property
    def weights(self) -> dict[str, float]:
        """Each query's part in the mean, which is 0 for one that has hits and no labels.

        If only a tenth of the queries with hits were judged, an unjudged one with no hits counts a tenth, or those
        would crowd out the rest.
        """
        judged = set(self.labels.judged_qids()) | set(self._scores.qids) if self._scores.qids else set(self.rankings)
        traffic = {qid: self.traffic.by_query.get(qid, 0.0) if self.traffic else 1.0 for qid in self.rankings}
        with_hits = [qid for qid, hits in self.rankings.items() if hits]
        in_all = sum(traffic[qid] for qid in with_hits)
        judged_share = sum(traffic[qid] for qid in with_hits if qid in judged) / in_all if in_all else 1.0
        counts = {qid: 1.0 if qid in judged else 0.0 if hits else judged_share for qid, hits in self.rankings.items()}
        total = sum(traffic[qid] * count for qid, count in counts.items())
        if not total:
            raise InputError("Every judged query has a weight of 0, so none can lose anything. Check the weights.")
        return {qid: traffic[qid] * count / total for qid, count in counts.items()}

    def counts(self, qid: str) -> bool:
        """Return whether anything is known of how well the query does."""
        return bool(self.weights[qid]) or self.can_be_scored(qid)

    @property
    def left_out_of_means(self) -> list[str]:
        """The queries that count here, and not in the job's own means."""
        in_means = set(self._scores.qids)
        return [qid for qid, weight in self.weights.items() if weight and in_means and qid not in in_means]


class EmptyResults(Losses):
    """The losses of a job with no labels, in which a query that finds nothing loses 1."""

    name = ZERO_RESULTS
    scored_depth = 1

    def can_be_scored(self, qid: str) -> bool:
        return True

    def values(self, rankings: Rankings) -> list[float]:
        return [float(bool(hits)) for _, hits in rankings]

    def lost_whole(self, qid: str) -> float:
        return float(not self.rankings[qid])


class _Measured(Losses, ABC):
    @cached_property
    def measure(self) -> Measure:
        return parse_measure(next(iter(self._scores.values)))

    @property
    def name(self) -> str:
        return str(self.measure)

    @property
    def scored_depth(self) -> int:
        return self.depth if self.measure.judged_only else min(self.measure.k or self.depth, self.depth)


class DocumentLosses(_Measured):
    """The losses of a ranking of documents."""

    def can_be_scored(self, qid: str) -> bool:
        return any(map(self._worth, self.labels.qrels.get(qid, {}).values()))

    def label(self, qid: str, doc: str) -> float | None:
        return self._grades[qid].get(composed(doc))

    def gain(self, qid: str, doc: str) -> float:
        label = self.label(qid, doc)
        return self._worth(label) if label else 0

    def shortfalls(self, qid: str) -> list[Shortfall]:
        """Put the relevant documents in their places one after another, best first. Each loses what its move gains.

        Where there are very many, a few move at once, and the last of them stands for the others.
        """
        ranking, wanted = self.rankings[qid], self._in_best_order(qid)
        ends = [position + 1 for position in spread(range(len(wanted)), _MOST_DOCUMENTS)]
        moved = [list(dict.fromkeys([*wanted[:end], *ranking])) for end in ends]
        values = self.values([(qid, hits) for hits in (ranking, *moved)])
        gains = {wanted[end - 1]: after - before for end, (before, after) in zip(ends, pairwise(values), strict=True)}
        gains = {doc: gain for doc, gain in gains.items() if gain > NEGLIGIBLE}
        scale = (values[-1] - values[0]) / sum(gains.values()) if gains else 0.0
        return [Shortfall(doc, self.label(qid, doc) or 0, gain * scale) for doc, gain in gains.items() if scale > 0]

    def lost_whole(self, qid: str) -> float:
        return 0.0 if self.can_be_scored(qid) else self._mean_best

    @cached_property
    def _mean_best(self) -> float:
        """The best score that the other queries allow on average, which is 1 for nDCG."""
        best = self.values([(qid, self._in_best_order(qid)) for qid in self.rankings if self.can_be_scored(qid)])
        return fmean(best) if best else 1.0

    @cached_property
    def _grades(self) -> dict[str, dict[str, float]]:
        """The labels, by ids in one Unicode form, as scoring matches them."""
        qrels = self.labels.qrels
        return {qid: {composed(doc): grade for doc, grade in qrels.get(qid, {}).items()} for qid in self.rankings}

    def _worth(self, label: float) -> float:
        """Return a number that orders labels as the measure does, and is 0 for one that it gives nothing for."""
        measure = self.measure
        rules = measure.under(self._scores.conventions)
        if not measure.definition.graded or measure.rel is not None:
            return float(rules.is_relevant(label))
        return float(label > 0) if rules.gain == "binary" and measure.name != "err" else max(label, 0)

    def _in_best_order(self, qid: str) -> list[str]:
        """Return the documents of the best ranking. Of equally good ones, those that rank higher now come first."""
        hits = {composed(doc): doc for doc in self.rankings[qid]}
        docs = [*hits.values(), *(doc for doc in self.labels.qrels[qid] if composed(doc) not in hits)]
        worths = {doc: self._worth(self.label(qid, doc) or 0) for doc in docs}
        return sorted(filter(worths.__getitem__, docs), key=lambda doc: -worths[doc])[: self.measure.k]

    def values(self, rankings: Rankings) -> list[float]:
        lists = []
        for qid, hits in rankings:
            seen = hits if self.measure.judged_only else hits[: self.measure.k]
            labels = ((rank, self.label(qid, doc)) for rank, doc in enumerate(seen, 1))
            judged = [(rank, label) for rank, label in labels if label is not None]
            lists.append(JudgedList(len(hits), judged, list(self._grades[qid].values()), []))
        lists.append(self._of_the_top_label)
        return list(per_query_values(lists, [self.measure], self._scores.conventions)[self.name][:-1].tolist())

    @cached_property
    def _of_the_top_label(self) -> JudgedList:
        """A list that has the highest label of any query, from which ERR takes its scale."""
        return JudgedList(0, [], [max(max(grades.values(), default=0) for grades in self._grades.values())], [])


class SpanLosses(_Measured):
    """The losses of a ranking of chunks."""

    def __init__(self, job: JobFolder, run: ScoredRun, matcher: SpanMatcher, traffic: Traffic | None) -> None:
        super().__init__(job, run, matcher.labels, traffic)
        self._scorer = matcher
        self.matcher = matcher.for_measure(self.measure)

    def can_be_scored(self, qid: str) -> bool:
        return bool(self._truths(qid))

    def values(self, rankings: Rankings) -> list[float]:
        return self.values_by(self.measure, rankings)

    def values_by(self, measure: Measure, rankings: Rankings) -> list[float]:
        return [float(self._scorer.values(measure, {qid: spans_of(hits)})[0]) for qid, hits in rankings]

    def label(self, qid: str, doc: str) -> float:
        """True spans say where the answer is, so a hit that matches none counts as judged."""
        return float(bool(self.matcher.matching_ranks(qid, spans_of([doc]))))

    def cutoff(self, qid: str) -> int:
        return self.measure.k or len(self.matcher.seen_by(self.measure, spans_of(self.rankings[qid]))) or self.depth

    def shortfalls(self, qid: str) -> list[Shortfall]:
        """Share the loss among the missed true spans. If the measure needs only one, the nearest loses it all."""
        lost = 1 - self.values([(qid, self.rankings[qid])])[0]
        if lost <= NEGLIGIBLE:
            return []
        hits = spans_of(self.rankings[qid])
        matcher = replace(self.matcher, labels=Labels(spans={qid: self._truths(qid)}))
        seen, finds = self.matcher.seen_by(self.measure, hits), matcher.finds(qid, hits)
        missed = [found for found, within in zip(finds, matcher.finds(qid, seen), strict=True) if not within.rank]
        if self.measure.name in ("mrr", "success") or not missed:
            missed = [min(finds, key=lambda found: found.rank or len(hits) + 1)]
        sizes = [1.0] * len(missed)
        if self.measure.name == "char_recall":
            near = ([hit for hit in seen if shared(hit, found.location)] for found in missed)
            sizes = [
                1 if found.truth.is_whole_file else max(1, covered([found.location, *some]) - covered(some))
                for found, some in zip(missed, near, strict=True)
            ]
        return [
            Shortfall(found.location.id, 1.0, lost * size / sum(sizes), found)
            for found, size in zip(missed, sizes, strict=True)
        ]

    def lost_whole(self, qid: str) -> float:
        return float(not self.can_be_scored(qid))

    def _truths(self, qid: str) -> list[TrueSpan]:
        """Return the true spans. With none, the chunks that are rated as answers stand for one."""
        approved = tuple(self.matcher.approved(qid))
        return self.matcher.truths.get(qid) or ([TrueSpan(approved)] if approved else [])


def job_losses(jobs: dict[str, JobFolder], qrels: Any, options: Options) -> dict[str, Losses]:
    """Score the jobs with the same labels, in the primary measure of the one named `job` unless another was chosen."""
    job = jobs["job"]
    if job.record.settings["measures"] and not options.names_measures:
        options = options.changed(measures=job.record.settings["measures"][:1])
    slicing = Slicing(weight_field=options.filled_from([job.record.settings], ["weight_field"]).chosen["weight_field"])
    sources = dict(jobs)
    scored = ScoredRuns(sources, qrels, options.changed(weight_field=None), keep_hits=False)
    # A job gave its warnings when it ran. Its notes say which queries its means leave out, and most count here.
    given = {text for one in jobs.values() for text in one.record.warnings}
    warn_of_runs(
        {role: [w for w in warnings_among(run.warnings) if w not in given] for role, run in scored.runs.items()}
    )
    # The traffic is the job's, whatever the baseline's queries say.
    has_other_queries = options.chosen["query_file"] is not None or options.query_texts is not None
    queries = [scored.loaded.queries.get(query.id, query) if has_other_queries else query for query in job.queries]
    slicing.check(queries)
    slicing.warn_of_weights(queries)
    traffic = slicing.traffic(queries)
    return {role: _losses_of(one, scored.runs[role], scored.loaded.labels, traffic) for role, one in jobs.items()}


def _losses_of(job: JobFolder, run: ScoredRun, labels: Labels, traffic: Traffic | None) -> Losses:
    """Return the losses in the run's primary measure, or refuse one in which no missed document is to blame."""
    if not run.scores.values:
        return EmptyResults(job, run, labels, traffic)
    measure = parse_measure(next(iter(run.scores.values)))
    if run.spans is None and measure.definition.unjudged_can_reverse:
        return DocumentLosses(job, run, labels, traffic)
    if run.spans is not None and measure.name in _SPAN_MEASURES:
        return SpanLosses(job, run, run.spans.matcher, traffic)
    raise InputError(
        f"What {measure} loses cannot be put down to something relevant that ranks too low. "
        f"Choose another, such as --measure {'recall@5' if run.spans else 'ndcg@10'}."
    )
