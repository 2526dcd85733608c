"""Scoring of retrieved character spans: which of them match a true span, and how much of its text they hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ranktrial.core.labels import Labels, Pair
from ranktrial.core.records import Span, TrueSpan, composed
from ranktrial.core.run import Floats, Run, ids_and_scores
from ranktrial.core.scores import CONTAINS, IOU, Conventions, JudgedList, LabelKind, Scores
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.documents import coverage_of, queries_that_count, warn_of_coverage
from ranktrial.scoring.formulas import SpanCounts
from ranktrial.scoring.measures import DEFAULT_DEPTH, SPAN_MEASURES, Measure, per_query_values, require_kind

Ranked = tuple[int, Span]
Retrieved = Mapping[str, Sequence[Span]]


def shared(first: Span, second: Span) -> int:
    """Count the characters that two spans have in common."""
    return max(0, min(first.end, second.end) - max(first.start, second.start)) if first.path == second.path else 0


def overlap(first: Span, second: Span) -> float:
    """Return the intersection over union of two spans, which is 0 if they are in different files."""
    both = shared(first, second)
    return both / (first.length + second.length - both) if both else 0.0


def holds(outer: Span, inner: Span) -> bool:
    return 0 < shared(outer, inner) == inner.length


def covered(spans: Iterable[Span]) -> int:
    """Count the characters that lie in at least one of the spans."""
    total, path, reached = 0, None, 0
    for span in sorted(spans):
        if span.path != path:
            path, reached = span.path, 0
        total += max(0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total


def spans_of(doc_ids: Iterable[str]) -> list[Span]:
    """Read document ids as spans, and refuse any id that is not one."""
    spans = []
    for doc_id in doc_ids:
        span = Span.from_id(doc_id)
        if span is None:
            raise InputError(
                f"The labels are spans, but the run has the document id '{doc_id}'. "
                "Give span results, or a run whose ids read path:start-end."
            )
        spans.append(span)
    return spans


def span_conventions(chosen: Conventions, labels: Labels, kind: LabelKind = "spans") -> Conventions:
    """Complete the user's conventions, taking the match rule and the lowest rating from the labels if unset."""
    match = chosen.match or (CONTAINS if labels.has_quotes else IOU)
    stated = chosen.min_relevance or labels.scale.relevant_from
    return replace(
        chosen.applied_to(kind),
        match=match,
        min_rating=(stated or _lowest_approving_grade(labels)) if labels.qrels else None,
    )


def _lowest_approving_grade(labels: Labels) -> float:
    """Return the lowest grade above the middle of the scale: 1 is an answer on a scale to 1, but not on one to 3."""
    grades = {grade for rated in labels.qrels.values() for grade in rated.values()}
    model_tops = []
    if not labels.human_grades():
        model_tops = [given.top or 0 for by_doc in labels.model_grades.values() for given in by_doc.values()]
    top = max(0, *grades, *model_tops) or 1
    return min((grade for grade in grades if grade > top / 2), default=top)


class SpanMatch(NamedTuple):
    """Whether, and at which rank, a ranking finds one true span."""

    truth: TrueSpan
    location: Span
    """The location that was found first or, if none was, the one that the hits came closest to."""
    rank: int
    """The rank at which it is first found, or 0 if it never is."""
    finders: frozenset[int]
    """The ranks of the hits that match it, alone or together."""


@dataclass(frozen=True)
class SpanMatcher:
    """Matches retrieved spans with the true spans and rated chunks of the labels."""

    labels: Labels
    conventions: Conventions
    """The conventions as `span_conventions` completes them."""
    tokens_in: Callable[[Span], int] | None = None

    @cached_property
    def truths(self) -> Mapping[str, list[TrueSpan]]:
        return self.labels.spans or {}

    @cached_property
    def _rated(self) -> dict[str, dict[str, float]]:
        """The ratings, under their chunks' ids as a Span spells them."""
        return {qid: {composed(doc): grade for doc, grade in rated.items()} for qid, rated in self.labels.qrels.items()}

    def seen_by(self, measure: Measure, retrieved: Sequence[Span]) -> list[Span]:
        """Return the hits within the measure's cutoff or budget.

        The hit that crosses a budget is cut short, so that every run gets the same amount of text.
        """
        if measure.budget is None:
            return list(retrieved[: measure.k])
        seen, room = list[Span](), measure.budget.size
        for span in retrieved:
            size = self.size_of(span, measure)
            if size >= room:
                return [*seen, span._replace(end=span.start + span.length * room // size)]
            seen.append(span)
            room -= size
        return seen

    def size_of(self, span: Span, measure: Measure) -> int:
        """Return a span's size in the unit of the measure's budget."""
        if measure.budget is None or measure.budget.unit != "tokens":
            return span.length
        assert self.tokens_in is not None
        return self.tokens_in(span)

    def unspent_budgets(self, measure: Measure, retrieved: Retrieved) -> dict[str, int]:
        """Return the size of each ranking that was cut before it filled the measure's budget, if most were.

        A ranking that is shorter than the deepest has run out of matches, as in a small corpus, and is not counted.
        """
        assert measure.budget is not None
        depth = max(map(len, retrieved.values()), default=0)
        uncut = {q: hits for q, hits in retrieved.items() if hits and self.seen_by(measure, hits) == list(hits)}
        sizes = {
            q: sum(self.size_of(span, measure) for span in hits) for q, hits in uncut.items() if len(hits) == depth
        }
        short = {qid: size for qid, size in sizes.items() if size < measure.budget.size}
        return short if 2 * len(short) > len(retrieved) else {}

    def for_measure(self, measure: Measure) -> "SpanMatcher":
        """Return the matcher that shows what a measure misses. To one that counts characters, a part is not all."""
        return (
            self
            if _follows_match_rule(measure)
            else replace(self, conventions=replace(self.conventions, match=CONTAINS))
        )

    def finds(self, qid: str, retrieved: Sequence[Span]) -> list[SpanMatch]:
        """Return, for each true span of the question, whether and where the hits find it."""
        by_path: dict[str, list[Ranked]] = {}
        for rank, span in enumerate(retrieved, 1):
            by_path.setdefault(span.path, []).append((rank, span))
        return [self._found(truth, by_path) for truth in self.truths.get(qid, [])]

    def nearest(self, truth: Span, retrieved: Sequence[Span]) -> Ranked | None:
        """Return the rank and span of the hit that comes closest to a true span, among those in its file."""
        closeness = shared if self.conventions.match == CONTAINS else overlap
        return min(
            ((rank, span) for rank, span in enumerate(retrieved, 1) if span.path == truth.path),
            key=lambda hit: (-closeness(truth, hit[1]), max(0, hit[1].start - truth.end, truth.start - hit[1].end)),
            default=None,
        )

    def approved(self, qid: str) -> list[Span]:
        """Return the chunks that are rated as answering the question."""
        rated, lowest = self._rated.get(qid, {}), self.conventions.min_rating or 0
        return spans_of(doc for doc, grade in rated.items() if grade >= lowest)

    def approved_ranks(self, qid: str, retrieved: Sequence[Span]) -> list[int]:
        """Return the ranks of the hits that contain an approved chunk. If a hit is itself rated, that decides."""
        approved = self.approved(qid)
        if not approved:
            return []
        rated = self._rated[qid]
        return [
            rank
            for rank, span in enumerate(retrieved, 1)
            if (span in approved if span.id in rated else any(_stands_for(span, chunk) for chunk in approved))
        ]

    def matching_ranks(self, qid: str, retrieved: Sequence[Span]) -> set[int]:
        """Return the ranks of the hits that match a true span or contain an approved chunk."""
        finders = (rank for found in self.finds(qid, retrieved) for rank in found.finders)
        return {*finders, *self.approved_ranks(qid, retrieved)}

    def count_unrated(self, qid: str, retrieved: Sequence[Span]) -> int:
        """Count the hits that are misses only because nobody rated them."""
        matching, rated = self.matching_ranks(qid, retrieved), self._rated.get(qid, ())
        return sum(rank not in matching and span.id not in rated for rank, span in enumerate(retrieved, 1))

    def values(self, measure: Measure, retrieved: Retrieved) -> Floats:
        """Return a measure's value for each of these questions."""
        seen = {qid: self.seen_by(measure, spans) for qid, spans in retrieved.items()}
        if formula := measure.definition.spans:
            return np.array([formula(self.counts(qid, spans, measure.k)) for qid, spans in seen.items()])
        judged = [self.judged(qid, spans) for qid, spans in seen.items()]
        return per_query_values(judged, [Measure(measure.name)], Conventions())[measure.name]

    def judged(self, qid: str, retrieved: Sequence[Span]) -> JudgedList:
        """Return the hits as a judged list, in which each true span is one relevant document."""
        ranks, wanted = self._found_ranks(qid, self.finds(qid, retrieved), self.approved_ranks(qid, retrieved))
        return JudgedList(len(retrieved), [(rank, 1.0) for rank in ranks], [1.0] * wanted, [s.id for s in retrieved])

    def counts(self, qid: str, retrieved: Sequence[Span], k: int | None = None) -> SpanCounts:
        """Count the hits, true spans and characters from which the formulas for spans are computed."""
        finds, approved_ranks = self.finds(qid, retrieved), self.approved_ranks(qid, retrieved)
        ranks, wanted = self._found_ranks(qid, finds, approved_ranks)
        # If a question has only ratings, its approved chunks are all that is known of where its answer is.
        true = [found.location for found in finds] or self.approved(qid)
        return SpanCounts(
            hits=k or len(retrieved),
            matching_hits=len(set(approved_ranks).union(*(found.finders for found in finds))),
            true_spans=wanted,
            found_spans=len(ranks),
            retrieved_chars=sum(span.length for span in retrieved),
            shared_chars=_covered_by_both(true, retrieved),
            found_text=_found_text(finds, approved_ranks, retrieved),
        )

    def _found_ranks(self, qid: str, finds: list[SpanMatch], approved_ranks: list[int]) -> tuple[list[int], int]:
        """Return the ranks at which true spans are found, and how many there are to find.

        The approved chunks together stand in for one true span.
        """
        wanted = len(finds) or int(qid in self.labels.qrels)
        others = _further_ranks(finds, approved_ranks)
        return sorted([*(found.rank for found in finds if found.rank), *others[:1]])[:wanted], wanted

    def _found(self, truth: TrueSpan, by_path: Mapping[str, list[Ranked]]) -> SpanMatch:
        outcomes = [
            SpanMatch(truth, location, *self._finders(truth, location, by_path[location.path]))
            for location in truth.locations
            if location.path in by_path
        ]
        found = [outcome for outcome in outcomes if outcome.rank]
        if found:
            finders = frozenset(rank for outcome in found for rank in outcome.finders)
            return min(found, key=lambda outcome: outcome.rank)._replace(finders=finders)
        first = truth.locations[0] if truth.locations else Span("", 0, 0)
        closest = max(
            (outcome.location for outcome in outcomes),
            key=lambda location: sum(shared(location, span) for _, span in by_path[location.path]),
            default=first,
        )
        return SpanMatch(truth, closest, 0, frozenset())

    def _finders(self, truth: TrueSpan, location: Span, hits: list[Ranked]) -> tuple[int, frozenset[int]]:
        """Return the rank at which one location of a true span is found, or 0, and the ranks that match it."""
        if truth.is_whole_file:
            ranks = [rank for rank, _ in hits]
        elif self.conventions.match != CONTAINS:
            ranks = [rank for rank, span in hits if overlap(location, span) > self.conventions.min_overlap]
        else:
            touching = [(rank, span) for rank, span in hits if shared(location, span)]
            ranks = [rank for rank, span in touching if holds(span, location)]
            pieces = [(rank, span) for rank, span in touching if not ranks or rank < ranks[0]]
            for count in range(1, len(pieces) + 1):
                if _cover_together([span for _, span in pieces[:count]], location, truth.text):
                    return pieces[count - 1][0], frozenset([*(rank for rank, _ in pieces[:count]), *ranks])
        return min(ranks, default=0), frozenset(ranks)


def _follows_match_rule(measure: Measure) -> bool:
    return not measure.name.startswith("char_")


def _covered_by_both(first: Sequence[Span], second: Sequence[Span]) -> int:
    return covered(first) + covered(second) - covered([*first, *second])


def _further_ranks(finds: list[SpanMatch], approved_ranks: list[int]) -> list[int]:
    """Return the ranks of the approved chunks that match no true span."""
    return [rank for rank in approved_ranks if not any(rank in found.finders for found in finds)]


def _found_text(finds: list[SpanMatch], approved_ranks: list[int], retrieved: Sequence[Span]) -> float:
    """Return the share of the true text that was retrieved.

    A file's name and a rating do not say where the answer is, so each counts as one true span that is found whole.
    """
    passages = [found.location for found in finds if not found.truth.is_whole_file]
    share = _covered_by_both(passages, retrieved) / max(1, covered(passages))
    wholes = sum(found.truth.is_whole_file and found.rank > 0 for found in finds)
    wholes += bool(_further_ranks(finds, approved_ranks))
    wanted = max(1, len(finds))
    return min(1.0, share * (len(passages) / wanted) + wholes / wanted)


def _stands_for(span: Span, chunk: Span) -> bool:
    """Return whether a hit counts as a rated chunk.

    A rating does not say where in the chunk the answer is, so a chunk that a budget cuts counts if half of it is left.
    """
    return holds(span, chunk) or (span.start == chunk.start and 2 * shared(span, chunk) >= chunk.length > 0)


def without_matches(pairs: list[Pair], labels: Labels, chosen: Conventions) -> list[Pair]:
    """Drop the pairs whose hit matches a true span, since those need no rating."""
    if labels.spans is None:
        return pairs
    matcher = SpanMatcher(labels, span_conventions(chosen, labels))
    return [(qid, doc) for qid, doc in pairs if not any(found.rank for found in matcher.finds(qid, spans_of([doc])))]


def _cover_together(spans: list[Span], location: Span, text: str) -> bool:
    """Return whether the spans together cover a location, except for white space, which a splitter may drop."""
    reached = location.start
    for span in sorted([*spans, Span(location.path, location.end, location.end)]):
        gap = text[reached - location.start : span.start - location.start] if len(text) == location.length else ""
        if span.start > reached and not gap.isspace():
            return False
        reached = max(reached, span.end)
    return True


class SpanScorer:
    """A scorer for runs of spans, with the same two steps as `DocumentScorer`."""

    def __init__(self, matcher: SpanMatcher, measures: Sequence[Measure]) -> None:
        require_kind(measures, SPAN_MEASURES, "spans")
        self.matcher = matcher
        self.measures = measures

    def summarise(self, run: Run) -> dict[str, JudgedList]:
        lists = {}
        for qid, hits in run.hits().items():
            docs, scores = ids_and_scores(hits)
            lists[qid] = self.matcher.judged(qid, spans_of(docs))._replace(scores=scores)
        return lists

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        matcher = self.matcher
        asked = {qid: judged for part in parts for qid, judged in part.items()}
        coverage = coverage_of({qid: j.returned for qid, j in asked.items()}, matcher.labels, asked_is_known)
        queries_that_count(coverage, matcher.labels, "run")  # This refuses a run with nothing to score.
        # Every question of the dataset counts, answered or not.
        qids = (*coverage.positive, *coverage.model_found_nothing)
        lists = {qid: asked.get(qid) or matcher.judged(qid, []) for qid in qids}
        coverage = replace(coverage, no_hits=(*coverage.no_hits, *coverage.qrels_only))
        retrieved = {qid: spans_of(judged.top) for qid, judged in lists.items()}
        values = {str(measure): matcher.values(measure, retrieved) for measure in self.measures}
        scores = Scores(qids, values, lists, coverage, matcher.conventions, asked=asked | lists)
        warn_of_coverage(scores)
        _warn_of_doubts(matcher, self.measures[0], retrieved)
        return scores


def _warn_of_doubts(matcher: SpanMatcher, primary: Measure, retrieved: Retrieved) -> None:
    """Warn of what holds down this run's primary measure, other than its search."""
    seen = {qid: matcher.seen_by(primary, spans) for qid, spans in retrieved.items()}
    if matcher.conventions.match == CONTAINS and matcher.conventions.min_overlap != Conventions().min_overlap:
        warn("min_overlap has no effect, since a hit must hold the quote. It is for metrics.match=iou or --match iou.")
    if _follows_match_rule(primary):
        _warn_of_match_rule(matcher, seen)
    if matcher.labels.qrels:
        _warn_of_unrated_hits(matcher, primary, {qid: retrieved[qid][: len(spans)] for qid, spans in seen.items()})
    if primary.budget and (short := matcher.unspent_budgets(primary, retrieved)):
        depth = max(map(len, retrieved.values()))
        fact = f"For {counted(len(short), 'question')}, the top {depth:,} end before the budget of {primary} is spent."
        if depth < DEFAULT_DEPTH:  # The system itself gives no more.
            note(fact)
        else:
            warn(f"{fact} Raise search.depth, or choose a smaller budget.")


def _warn_of_match_rule(matcher: SpanMatcher, seen: Retrieved) -> None:
    """Warn where the rule for a match favours short chunks or long ones."""
    rules = matcher.conventions
    missed = [(qid, found) for qid, spans in seen.items() for found in matcher.finds(qid, spans) if not found.rank]
    if rules.match != CONTAINS:
        held = [found.location.id for qid, found in missed if any(holds(span, found.location) for span in seen[qid])]
        if held:
            warn(
                f"A hit holds all of {counted(len(held), 'true span')} ({some_of(held, 3)}) and yet counts as a miss: "
                f"it is so much longer that they overlap by {rules.min_overlap:g} or less. That favours short chunks. "
                "To count it, set metrics.match=contains or --match contains."
            )
        return
    longest = max((span.length for spans in seen.values() for span in spans), default=0)
    long = [qid for qid, found in missed if 0 < longest < found.location.length and not found.truth.is_whole_file]
    if long:
        warn(
            f"No hit is long enough to hold {counted(len(long), 'true span')} (of {some_of(dict.fromkeys(long), 3)}), "
            "so all the pieces must be retrieved. That favours long chunks. If a part would do, "
            "set metrics.match=iou or --match iou."
        )


def _warn_of_unrated_hits(matcher: SpanMatcher, primary: Measure, seen: Retrieved) -> None:
    if unrated := sum(matcher.count_unrated(qid, spans) for qid, spans in seen.items()):
        warn(
            f"Chunks are rated, but not {unrated:,} of the {sum(map(len, seen.values())):,} hits that {primary} sees. "
            f"Those count as misses: 'ranktrial pool --depth {max(map(len, seen.values()))}' lists them."
        )
