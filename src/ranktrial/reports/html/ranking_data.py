"""The data behind an opened query: its hits with their scores, labels and fields, and what they missed."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from math import inf
from typing import Generic, TypeVar

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.span_runs import MOST_SHOWN_HITS
from ranktrial.core.records import Json
from ranktrial.core.scores import JudgedList
from ranktrial.errors import shorten
from ranktrial.reports.html.passage_data import cutoff_of
from ranktrial.scoring.measures import parse_measure

BYTES_FOR_REASONS = 3_000_000
_MOST_ABSENT = 5
_UNASKED = JudgedList(0, [], [], [])
_Item = TypeVar("_Item", bound=Hashable)


class Numbering(Generic[_Item]):
    """A table of things that repeat, so that each is stored once and referred to by its number."""

    def __init__(self) -> None:
        self.numbers: dict[_Item, int] = {}

    def number(self, item: _Item) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


class RankingPacker:
    """A packer of rankings. Every list that it makes has one entry for each query, in the order of `qids`."""

    def __init__(self, findings: Findings, qids: Sequence[str]) -> None:
        self._findings, self._qids = findings, qids
        self.documents: Numbering[str] = Numbering()
        self.fields: Numbering[tuple[tuple[str, str], ...]] = Numbering()
        self.labels: list[dict[int, float]] = [{} for _ in qids]
        """Each query's labels, by the document's number."""
        self.origins: list[dict[int, tuple[str, str]]] = [{} for _ in qids]
        """Each query's documents that clicks or a model labelled, with the kind of source and the model's reason."""
        self._reason_bytes = 0

    def run(self, name: str) -> Json:
        asked, fields = self._findings.scores[name].asked, self._findings.runs[name].fields
        lists = [asked.get(qid, _UNASKED) for qid in self._qids]
        cutoffs = {}
        if self._findings.judged_measure:
            cutoffs = {cutoff_of(measure): measure.k for measure in map(parse_measure, self._findings.measures)}
        return {
            "rankings": [self._ranking(row, judged) for row, judged in enumerate(lists)],
            "titles": self._other_titles(self._findings.runs[name].titles),
            "unjudged": {cutoff: [_count_unjudged(judged, k) for judged in lists] for cutoff, k in cutoffs.items()},
            "fields": [self._fields(fields.get(qid, {})) for qid in self._qids] if fields else [],
        }

    def _ranking(self, row: int, judged: JudgedList) -> list[object]:
        """Pack one query's ranking, in the order that rankingOf in data.js unpacks."""
        qid, known, number = self._qids[row], self._findings.labels, self.documents.number
        labels, are_spans = known.qrels.get(qid, {}), known.spans is not None
        hits = judged.top[:MOST_SHOWN_HITS] if are_spans else judged.top
        found = [*hits, *(doc for _, doc, _ in judged.deeper)]
        absent = [] if are_spans else _not_retrieved(labels, found)
        listed = [*found, *absent[:_MOST_ABSENT]]
        self.labels[row].update((number(doc), labels[doc]) for doc in listed if doc in labels)
        self._record_origins(row, listed)
        scores = () if _only_count_down(judged.scores) else judged.scores[: len(hits)]
        return [
            list(map(number, hits)),
            scores,
            judged.returned,
            [(rank, number(doc), score if scores else None) for rank, doc, score in judged.deeper],
            list(map(number, absent[:_MOST_ABSENT])),
            list(Counter(map(labels.__getitem__, absent)).items()) if absent else [],
        ]

    def _other_titles(self, own: dict[str, str]) -> dict[int, str]:
        """Return the titles in which a run differs from those that all the runs share."""
        shared = self._findings.titles
        return {self.documents.number(doc): title for doc, title in own.items() if title and title != shared.get(doc)}

    def _fields(self, by_document: dict[str, dict[str, str]]) -> dict[int, int]:
        return {self.documents.number(doc): self.fields.number(tuple(own.items())) for doc, own in by_document.items()}

    def _record_origins(self, row: int, docs: list[str]) -> None:
        qid, labels = self._qids[row], self._findings.labels
        sources, by_model = labels.sources.get(qid, {}), labels.model_grades.get(qid, {})
        for doc in docs:
            if doc not in sources and doc not in by_model:
                continue
            number = self.documents.number(doc)
            if number not in self.origins[row]:
                given = by_model.get(doc) if self._reason_bytes < BYTES_FOR_REASONS else None
                reason = f"{given.source} graded it {given.grade:g}. {shorten(given.reason, 400)}" if given else ""
                self.origins[row][number] = sources.get(doc, "").partition(":")[0], reason.strip()
                self._reason_bytes += len(reason)


def _not_retrieved(labels: dict[str, float], retrieved: Iterable[str]) -> list[str]:
    """Return the documents with a label above 0 that were not retrieved, the highest label first."""
    found = set(retrieved)
    absent = [doc for doc, label in labels.items() if label > 0 and doc not in found]
    return sorted(absent, key=lambda doc: -labels[doc])


def _count_unjudged(judged: JudgedList, k: int | None) -> int:
    depth = min(k or judged.returned, judged.returned)
    return depth - bisect_right(judged.hits, (depth, inf))


def _only_count_down(scores: Sequence[float]) -> bool:
    """Return whether the scores merely count down, as they do when a search gave an order and no scores."""
    return scores[0] in (-1, 0, 1) if len(scores) == 1 else all(a - b == 1 for a, b in pairwise(scores))
