"""The page's data for RAG: each question's hits, true spans and answer, and their texts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ranktrial.analysis.findings import SHOWN_HITS, Findings, RunSpans
from ranktrial.analysis.spans import shown_depth
from ranktrial.core.records import Json, Span
from ranktrial.datasets.span_files import CUTS_OF_SHOWN_TEXTS
from ranktrial.errors import shorten
from ranktrial.scoring.measures import Measure, parse_measure
from ranktrial.scoring.spans import SpanMatch, shared, spans_of

CHARACTERS_FOR_TEXTS = 3_000_000
_LONGEST_ANSWER = 30_000
_MOST_TRUTHS = 10


def cutoff_of(measure: Measure) -> str:
    """Return a measure's cutoff as text. Measures with the same cutoff share their data in the page."""
    return str(measure.budget or measure.k or "")


@dataclass(frozen=True)
class PassagePacker:
    """A packer of each RAG question's hits, true spans and answer."""

    findings: Findings
    number: Callable[[str], int]
    """A function that returns the number of a span's id."""

    def question(self, name: str, qid: str) -> Json:
        """Pack a question's hits with their true parts, and for each cutoff the hits within it and the true spans."""
        run, scores = self.findings.runs[name], self.findings.scores[name]
        assert run.spans is not None
        matcher, retrieved = run.spans.matcher, spans_of(scores.asked[qid].top if qid in scores.asked else ())
        truths = [truth for truth in matcher.truths.get(qid, ()) if not truth.is_whole_file]
        true_spans = [span for truth in truths for span in truth.locations]
        measures, depth = {}, None
        if qid in scores.lists:
            measures = {cutoff_of(measure): measure for measure in map(parse_measure, scores.values)}
            depth = shown_depth(matcher, scores, retrieved)
        ranks = [found.rank for found in matcher.finds(qid, retrieved)]
        views = {}
        for cutoff, measure in measures.items():
            seen, own = matcher.seen_by(measure, retrieved), matcher.for_measure(measure)
            finds = zip(own.finds(qid, seen)[:_MOST_TRUTHS], ranks, strict=False)
            views[cutoff] = {
                "seen": len(seen),
                "first": min((rank for rank, _ in own.judged(qid, seen).hits), default=None),
                "cut": seen[-1].length if seen and seen[-1] != retrieved[len(seen) - 1] else None,
                "matching": sorted(own.matching_ranks(qid, seen)),
                "truths": [self._truth(found, seen, rank) for found, rank in finds],
            }
        data: Json = {
            "hits": [[self.number(hit.id), _marks(hit, true_spans)] for hit in retrieved[: depth or SHOWN_HITS]],
            "matching": sorted(matcher.matching_ranks(qid, retrieved[: depth or 0])),
            "truths": len(ranks),
            "views": views,
        }
        if run.answers:
            data["answer"] = shorten(run.answers.texts.get(qid, ""), _LONGEST_ANSWER)
            data["claims"] = run.answers.claims_of(qid)
        return data

    def _truth(self, found: SpanMatch, seen: Sequence[Span], rank_at_any_depth: int) -> Json:
        marks = [] if found.truth.is_whole_file else _marks(found.location, seen)
        packed = {"doc": self.number(found.location.id), "marks": marks, "rank": found.rank, "later": rank_at_any_depth}
        return packed | {"places": len(found.truth.locations), "file": found.truth.is_whole_file}

    def references(self, qids: Iterable[str]) -> list[list[str]]:
        answers = self.findings.labels.answers
        return [[shorten(text, _LONGEST_ANSWER) for text in answers.get(qid, ())] for qid in qids]


def _marks(span: Span, others: Iterable[Span]) -> list[tuple[int, int]]:
    """Return the parts of a span that the others overlap, as offsets from its start."""
    touching = (other for other in others if shared(span, other))
    return sorted({(max(0, other.start - span.start), min(span.end, other.end) - span.start) for other in touching})


def packed_texts(runs: Sequence[tuple[RunSpans, list[Json]]], ids: Sequence[str], rows: Sequence[int]) -> Json:
    """Pack each text once, with each run's numbers for them. Questions are taken in the order of `rows`, until full."""
    texts: dict[str, int] = {}
    numbers: list[dict[int, int]] = [{} for _ in runs]
    lengths: dict[int, int] = {}  # The whole length of each span whose text was cut.
    size = 0
    for run, doc in _spans_by_priority([questions for _, questions in runs], rows):
        text = runs[run][0].texts.get(ids[doc])
        if text and text not in texts and size < CHARACTERS_FOR_TEXTS:
            texts[text] = len(texts)
            size += len(text)
        if text in texts:
            numbers[run][doc] = texts[text]
            span = Span.from_id(ids[doc])
            if span and len(text) in CUTS_OF_SHOWN_TEXTS and len(text) < span.length:
                lengths[doc] = span.length
    return {"texts": list(texts), "numbers": numbers, "lengths": lengths, "isWhole": size < CHARACTERS_FOR_TEXTS}


def _spans_by_priority(runs: Sequence[list[Json]], rows: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield a run's index and a span's number. The baseline and its challenger come before the other runs."""
    for group in (range(len(runs))[:2], range(2, len(runs))):
        for row in rows:
            for run in group:
                question = runs[run][row]
                yield from ((run, truth["doc"]) for view in question["views"].values() for truth in view["truths"])
                yield from ((run, doc) for doc, _ in question["hits"])
