"""Warnings about whatever makes the figures of a run of spans misleading."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ranktrial.core.quotes import TrueSpan
from ranktrial.core.records import Span
from ranktrial.core.scores import CONTAINS, Conventions
from ranktrial.errors import counted, some_of
from ranktrial.scoring.measures import Measure
from ranktrial.scoring.span_matches import SpanMatcher, holds

Retrieved = Mapping[str, Sequence[Span]]


def span_warnings(matcher: SpanMatcher, measures: Sequence[Measure], retrieved: Retrieved) -> Iterator[str]:
    """Yield a warning for each thing that makes the figures of this run misleading."""
    yield from path_warnings(matcher.truths, (span.path for spans in retrieved.values() for span in spans))
    primary = measures[0]
    seen = {qid: matcher.seen_by(primary, spans) for qid, spans in retrieved.items()}
    yield from _match_rule_warnings(matcher, seen)
    if matcher.labels.qrels:
        yield from _unrated_warnings(matcher, primary, retrieved, seen)
    for measure in {measure.budget: measure for measure in measures if measure.budget}.values():
        yield from _budget_warnings(matcher, measure, retrieved)


def _match_rule_warnings(matcher: SpanMatcher, seen: Retrieved) -> Iterator[str]:
    """Warn where the rule for a match favours short chunks or long ones."""
    rules = matcher.conventions
    missed = [(qid, found) for qid, spans in seen.items() for found in matcher.finds(qid, spans) if not found.rank]
    if rules.match != CONTAINS:
        held = [found.location.id for qid, found in missed if any(holds(span, found.location) for span in seen[qid])]
        if held:
            yield (
                f"A hit holds all of {counted(len(held), 'true span')} ({some_of(held, 3)}) and yet counts as a miss: "
                f"it is so much longer that they overlap by {rules.min_overlap:g} or less. That favours short chunks. "
                "To count it, set metrics.match=contains or --match contains."
            )
        return
    if rules.min_overlap != Conventions().min_overlap:
        yield "min_overlap has no effect, since a hit must hold the quote. It is for metrics.match=iou or --match iou."
    longest = max((span.length for spans in seen.values() for span in spans), default=0)
    long = [qid for qid, found in missed if 0 < longest < found.location.length and not found.truth.is_whole_file]
    if long:
        yield (
            f"No hit is long enough to hold {counted(len(long), 'true span')} (of {some_of(dict.fromkeys(long), 3)}), "
            "so all the pieces must be retrieved. That favours long chunks. If a part would do, "
            "set metrics.match=iou or --match iou."
        )


def _unrated_warnings(matcher: SpanMatcher, primary: Measure, retrieved: Retrieved, seen: Retrieved) -> Iterator[str]:
    """Warn of hits that count as misses only because nobody rated them."""
    unrated = 0
    for qid, spans in seen.items():
        hits, rated = retrieved[qid][: len(spans)], matcher.labels.qrels.get(qid, ())
        matching = matcher.matching_ranks(qid, hits)
        unrated += sum(rank not in matching and span.id not in rated for rank, span in enumerate(hits, 1))
    if unrated:
        yield (
            f"Chunks are rated, but not {unrated:,} of the {sum(map(len, seen.values())):,} hits that {primary} sees. "
            "Those count as misses: 'ranktrial pool' lists them."
        )


def _budget_warnings(matcher: SpanMatcher, measure: Measure, retrieved: Retrieved) -> Iterator[str]:
    """Warn if most rankings were cut at a depth that does not fill the budget.

    A ranking that is shorter than the deepest has run out of matches, as in a small corpus, and is not counted.
    """
    assert measure.budget is not None
    depth, size = max(map(len, retrieved.values()), default=0), measure.budget.size
    short = [
        qid
        for qid, spans in retrieved.items()
        if len(spans) == depth
        and matcher.seen_by(measure, spans) == list(spans)
        and sum(matcher.size_of(s, measure) for s in spans) < size
    ]
    if 2 * len(short) > len(retrieved):
        yield (
            f"For {counted(len(short), 'question')}, the {counted(depth, 'hit')} end before the budget of {measure} "
            "is spent. Retrieve more, or choose a smaller budget."
        )


def path_warnings(truths: Mapping[str, Sequence[TrueSpan]], retrieved: Iterable[str]) -> tuple[str, ...]:
    """Warn of the first retrieved path and true path that probably mean the same file, but do not match."""
    true_paths = {location.path for listed in truths.values() for truth in listed for location in truth.locations}
    retrieved_paths = set(retrieved)
    some_agree = not true_paths.isdisjoint(retrieved_paths)
    by_name: dict[str, list[str]] = {}
    for path in sorted(retrieved_paths - true_paths):
        by_name.setdefault(posixpath.basename(_normal_path(path)), []).append(path)
    for true_path in sorted(true_paths):
        for path in by_name.get(posixpath.basename(_normal_path(true_path)), []):
            shorter, longer = sorted((_normal_path(path), _normal_path(true_path)), key=len)
            # Where other paths agree, docs/README.md and README.md are simply two files.
            if shorter == longer or (not some_agree and longer.endswith("/" + shorter.lstrip("/"))):
                return (
                    f"The paths '{path}' (retrieved) and '{true_path}' (true) differ only by ./, backslashes "
                    "or a prefix, and so do not match. Write both from the same root.",
                )
    return ()


def _normal_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))
