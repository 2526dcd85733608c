"""Why one run of spans may lead another only because its chunks have another size, or were rated more often."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from statistics import fmean, median_low

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.doubts import WIDEST_FAIR_GAP
from ranktrial.comparison.matched import MEASURE, UNJUDGED, Comparison, Doubt
from ranktrial.comparison.statistics import NOISE
from ranktrial.core.records import Span
from ranktrial.core.warnings import warn
from ranktrial.scoring.measures import Budget, Measure, parse_measure
from ranktrial.scoring.spans import SpanMatcher, spans_of

_MUCH_LONGER = 1.5


@dataclass(frozen=True)
class _Side:
    """One of two compared runs, as the primary measure sees it."""

    name: str
    matcher: SpanMatcher
    retrieved: dict[str, list[Span]]
    measure: Measure

    @cached_property
    def seen(self) -> dict[str, list[Span]]:
        """The hits within the cutoff or the budget. The one that crosses the budget is whole here."""
        return {qid: hits[: len(self.matcher.seen_by(self.measure, hits))] for qid, hits in self.retrieved.items()}

    @property
    def hit_length(self) -> float:
        return fmean([span.length for hits in self.seen.values() for span in hits] or [0])

    @property
    def rated_share(self) -> float:
        unrated = sum(self.matcher.count_unrated(qid, hits) for qid, hits in self.seen.items())
        return 1 - unrated / max(1, sum(map(len, self.seen.values())))

    @property
    def has_whole_files(self) -> bool:
        return any(truth.is_whole_file for qid in self.retrieved for truth in self.matcher.truths.get(qid, ()))

    def cut_to(self, depths: Mapping[str, int]) -> "_Side":
        return replace(self, retrieved={qid: hits[: depths.get(qid)] for qid, hits in self.retrieved.items()})

    def without_ratings(self) -> "_Side":
        return replace(self, matcher=replace(self.matcher, labels=replace(self.matcher.labels, qrels={})))

    def leads(self, other: "_Side") -> bool:
        ours, theirs = (side.matcher.values(side.measure, side.retrieved).mean() for side in (self, other))
        return bool(ours - theirs > NOISE)


def span_doubts(findings: Findings, comparison: Comparison, candidate: str) -> Iterator[Doubt]:
    """Yield the first reason not to trust a significant lead, if the runs are of spans and there is one."""
    leader, sides = comparison.leader(candidate), []
    if leader is None:
        return
    for name in (leader, comparison.baseline if leader == candidate else candidate):
        scores, spans = findings.scores[name], findings.runs[name].spans
        if spans is None or scores.conventions.labels != "spans":
            return
        retrieved = {qid: spans_of(scores.lists[qid].top) for qid in scores.qids}
        sides.append(_Side(name, spans.matcher, retrieved, parse_measure(findings.primary)))
    winner, loser = sides
    _warn_of_longer_hits(winner, loser)
    for check in (_about_unspent_budget, _about_whole_files, _about_unrated_hits):
        if doubt := check(winner, loser, candidate):
            yield doubt
            return


def _has_longer_hits(one: _Side, other: _Side) -> bool:
    return one.hit_length >= _MUCH_LONGER * other.hit_length > 0


def _warn_of_longer_hits(winner: _Side, loser: _Side) -> None:
    """Warn of what a measure with no budget rewards. The user chose it, so its verdict stands."""
    measure = winner.measure
    if measure.budget or measure.name == "char_precision" or winner.has_whole_files:
        return
    if _has_longer_hits(winner, loser):
        warn(
            f"The hits of {winner.name} are {winner.hit_length / loser.hit_length:.1f} times as long as those of "
            f"{loser.name}, which favours it on {measure}. char_recall@4000chars gives each the same amount of text."
        )


def _about_unspent_budget(winner: _Side, loser: _Side, candidate: str) -> Doubt | None:
    """Doubt the lead of long hits over short ones that were cut off before they could fill the budget."""
    measure = winner.measure
    if measure.budget is None or measure.name == "char_precision" or not _has_longer_hits(winner, loser):
        return None
    spent = loser.matcher.unspent_budgets(measure, loser.retrieved)
    depths = {}
    for qid, size in spent.items():
        starts = accumulate((winner.matcher.size_of(span, measure) for span in winner.seen[qid]), initial=0)
        depths[qid] = sum(start < size for start in starts)
    if not spent or winner.cut_to(depths).leads(loser):
        return None
    return Doubt(
        MEASURE,
        candidate,
        f"The hits of {loser.name} end before the budget of {measure} is spent, "
        f"and {winner.name} leads only by retrieving more text.",
        str(measure._replace(budget=Budget(max(1, median_low(spent.values())), measure.budget.unit))),
    )


def _about_whole_files(winner: _Side, loser: _Side, candidate: str) -> Doubt | None:
    """Doubt the lead of short hits where any scrap of a file counts, since more of them fit in a budget."""
    if winner.measure.budget is None or not winner.has_whole_files or not _has_longer_hits(loser, winner):
        return None
    if winner.cut_to({qid: len(hits) for qid, hits in loser.seen.items() if hits}).leads(loser):
        return None
    return Doubt(
        MEASURE,
        candidate,
        f"The labels name whole files, and {winner.name} leads only because more of its short hits fit in the budget.",
        "recall@5",
    )


def _about_unrated_hits(winner: _Side, loser: _Side, candidate: str) -> Doubt | None:
    """Doubt a lead that comes from ratings which cover the winner's chunks much better than the loser's."""
    if not winner.matcher.labels.qrels or winner.rated_share - loser.rated_share <= WIDEST_FAIR_GAP:
        return None
    if winner.without_ratings().leads(loser.without_ratings()):
        return None
    return Doubt(
        UNJUDGED,
        candidate,
        f"The ratings favour {winner.name}: {winner.rated_share:.0%} of its hits are judged, "
        f"and only {loser.rated_share:.0%} of those of {loser.name}.",
        depth=max(map(len, loser.seen.values())),
    )
