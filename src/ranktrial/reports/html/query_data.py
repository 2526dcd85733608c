"""The data behind the list of queries. The browser builds only the rows that are looked at."""

import json
import math
from collections.abc import Hashable
from typing import Generic, TypeVar

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.core.records import Json, Span
from ranktrial.core.scores import Scores
from ranktrial.reports.html.buckets import bucket_keys, relevant_ranks
from ranktrial.reports.html.names import best_first, short_names
from ranktrial.scoring.measures import direction, parse_measure
from ranktrial.scoring.spans import overlap, spans_of

BYTES_FOR_RUNS = 1_000_000
"""Past this no further run is carried. The baseline and its challenger always are."""
_MOST_MISSED = 5
_Item = TypeVar("_Item", bound=Hashable)


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


class _Pool(Generic[_Item]):
    """Things that repeat, stored once and referred to by number."""

    def __init__(self) -> None:
        self.numbers: dict[_Item, int] = {}

    def number(self, item: _Item) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


def query_data(findings: Findings) -> Json:
    packer = _Packer(findings)
    runs: list[Json] = []
    sizes: list[int] = []
    for name in _by_interest(findings):
        if len(runs) >= 2 and sum(sizes) + packer.request_bytes > BYTES_FOR_RUNS:
            break
        runs.append(packer.run(name))
        sizes.append(len(compact_json(runs[-1])))
    documents = list(packer.documents.numbers)
    return {
        "measures": [{"name": measure, "direction": direction(measure)} for measure in findings.measures],
        "primary": findings.primary,
        "cutoff": parse_measure(findings.primary).k,
        "shownHits": SHOWN_HITS,
        "spans": findings.labels.spans is not None,
        "qids": packer.qids,
        "texts": packer.texts,
        "labels": packer.labels,
        "segments": _segments(findings, packer.qids),
        "documents": documents,
        "titles": {number: title for number, doc in enumerate(documents) if (title := findings.titles.get(doc))},
        "requests": list(packer.requests.numbers),
        "runs": runs,
    }


def _by_interest(findings: Findings) -> list[str]:
    comparison = findings.comparison
    always = [comparison.baseline, comparison.challenger] if comparison else []
    return list(dict.fromkeys([*always, *best_first(findings)]))


def _segments(findings: Findings, qids: tuple[str, ...]) -> list[Json]:
    row_of = {qid: row for row, qid in enumerate(qids)}
    return [
        {"name": f"{name}: {value}", "rows": [row_of[qid] for qid in segment.qids]}
        for name, segments in findings.breakdown.segments.items()
        for value, segment in segments.items()
    ]


class _Packer:
    """Every list that it makes has one entry a query, in the order of `qids`."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.names = short_names(findings)
        self.qids = next(iter(findings.scores.values())).qids
        self.texts = [findings.queries[qid].text if qid in findings.queries else "" for qid in self.qids]
        self.labels: list[dict[int, float]] = [{} for _ in self.qids]
        """By document: its label, or for a span that matches, its overlap."""
        self.documents: _Pool[str] = _Pool()
        self.requests: _Pool[tuple[str, ...]] = _Pool()

    @property
    def request_bytes(self) -> int:
        return len(compact_json(list(self.requests.numbers)).encode())

    def run(self, name: str) -> Json:
        scores, sent = self.findings.scores[name], self.findings.runs[name].requests
        return {
            "name": self.names[name],
            "minRelevance": scores.conventions.min_relevance,
            "values": {
                measure: [None if math.isnan(value) else value for value in values.round(9).tolist()]
                for measure, values in scores.values.items()
            },
            "buckets": bucket_keys(self.findings, name),
            "rankings": [self._ranking(scores, row, ranks) for row, ranks in enumerate(relevant_ranks(scores))],
            "requests": [self._requests(sent.get(qid, {}), row) for row, qid in enumerate(self.qids)] if sent else [],
        }

    def _ranking(self, scores: Scores, row: int, relevant_at: list[int]) -> list[object]:
        """The hits, the first few missed documents, how many are missed, and the next relevant ranks."""
        qid, known = self.qids[row], self.findings.labels
        hits = scores.lists[qid].top[:SHOWN_HITS]
        if known.spans is None:
            labels = known.qrels.get(qid, {})
            rules = scores.conventions
            missed = [doc for doc, label in labels.items() if rules.is_relevant(label) and doc not in hits]
            missed.sort(key=lambda doc: -labels[doc])
        else:
            labels, missed = _matches(known.spans.get(qid, []), hits, scores.conventions.min_overlap)
        number, listed = self.documents.number, missed[:_MOST_MISSED]
        self.labels[row].update((number(doc), labels[doc]) for doc in (*hits, *listed) if doc in labels)
        further_down = [rank for rank in relevant_at if rank > SHOWN_HITS][:_MOST_MISSED]
        return [list(map(number, hits)), list(map(number, listed)), len(missed), further_down]

    def _requests(self, bodies: Json, row: int) -> list[tuple[str, int]]:
        """Cut at the query's text, a run's bodies are mostly alike. The browser joins the pieces again."""
        cut = json.dumps(self.texts[row], ensure_ascii=False)
        return [
            (search, self.requests.number(tuple(json.dumps(body, ensure_ascii=False, indent=2).split(cut))))
            for search, body in bodies.items()
        ]


def _matches(truths: list[Span], hits: list[str], needed: float) -> tuple[dict[str, float], list[str]]:
    """The overlap of each hit that matches, and the true spans that none does."""
    retrieved = spans_of(hits)
    closest = (max((overlap(truth, span) for truth in truths), default=0.0) for span in retrieved)
    matching = {hit: round(share, 4) for hit, share in zip(hits, closest, strict=True) if share > needed}
    return matching, [truth.id for truth in truths if all(overlap(truth, span) <= needed for span in retrieved)]
