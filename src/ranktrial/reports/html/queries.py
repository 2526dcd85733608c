"""The page's list of queries, and the data behind each: its hits with their scores, labels, fields and text.

The browser builds only the rows that are looked at.
"""

import json
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Raw

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.analysis.spans import MOST_SHOWN_HITS
from ranktrial.comparison.behaviour import CHANGED, JACCARD, ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.matched import bucket_of
from ranktrial.core.records import Json
from ranktrial.core.scores import Conventions, JudgedList, Scores
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Paragraph, Section, Widget, meaning_of, relevant_labels
from ranktrial.reports.html.chosen import ChosenTables
from ranktrial.reports.html.passages import PassagePacker, cutoff_of, packed_texts
from ranktrial.reports.query_lists import MOST_ON_PAGE, Candidate
from ranktrial.reports.runs import best_first, has_other_sources, short_names
from ranktrial.reports.tables import MOVES
from ranktrial.runtime.files import compact_json, json_pieces
from ranktrial.scoring.measures import direction, parse_measure

_RANK_BUCKETS = {
    "first": ("At rank 1", "good"),
    "near_top": ("At rank 2 or 3", ""),
    "shown": (f"At rank 4 to {SHOWN_HITS}", ""),
    "deep": ("Further down", ""),
    "absent": ("Not retrieved", "bad"),
}


@dataclass(frozen=True)
class Bucket:
    key: str
    label: str
    tone: str


def buckets(findings: Findings) -> list[Bucket]:
    """Return the groups of queries by their first relevant hit: its rank in a single run, or how it moved."""
    if not findings.labels_hits:
        return []
    groups = MOVES if findings.comparison else _RANK_BUCKETS
    if findings.labels.spans is not None and not findings.comparison:
        groups = groups | {"absent": ("Not within the cutoff", "bad")}
    return [Bucket(key, label.capitalize(), tone) for key, (label, tone) in groups.items()]


def _span_bucket_keys(questions: list[Json], of_baseline: list[Json] | None) -> dict[str, list[str]]:
    """Return each scored question's bucket, for each cutoff or budget."""

    def firsts(run: list[Json], cutoff: str) -> list[int | None]:
        return [question["views"][cutoff]["first"] for question in run]

    cutoffs = questions[0]["views"] if questions else ()
    if of_baseline is None:
        return {cutoff: list(map(_rank_bucket, firsts(questions, cutoff))) for cutoff in cutoffs}
    return {cutoff: list(map(bucket_of, firsts(of_baseline, cutoff), firsts(questions, cutoff))) for cutoff in cutoffs}


def bucket_keys(findings: Findings, name: str) -> list[str]:
    """Return each query's bucket in a run. A baseline has none, since movement is measured from it."""
    if comparison := findings.comparison:
        return comparison.movements[name].buckets if name in comparison.movements else []
    scores = findings.scores[name]
    return [_rank_bucket(_first_relevant_rank(scores, qid)) for qid in scores.qids]


def _first_relevant_rank(scores: Scores, qid: str) -> int | None:
    return next((rank for rank, label in scores.lists[qid].hits if scores.conventions.is_relevant(label)), None)


def _rank_bucket(rank: int | None) -> str:
    if rank is None:
        return "absent"
    if rank == 1:
        return "first"
    if rank <= 3:
        return "near_top"
    return "shown" if rank <= SHOWN_HITS else "deep"


BYTES_FOR_REASONS = 3_000_000
MOST_NUMBERED = 50_000
_MOST_ABSENT = 5
_UNASKED = JudgedList(0, [], [], [])
_Item = TypeVar("_Item", bound=Hashable)


class Numbering(Generic[_Item]):
    """A table of things that repeat, so that each is stored once and referred to by its number."""

    def __init__(self) -> None:
        self.numbers: dict[_Item, int] = {}

    def number(self, item: _Item) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


class Documents(Numbering[str]):
    """The documents of a page. Past the first many few repeat, so those are called by their id, after an =."""

    def __init__(self, most: float) -> None:
        super().__init__()
        self._most = most

    def name(self, doc: str) -> int | str:
        return self.number(doc) if len(self.numbers) < self._most or doc in self.numbers else f"={doc}"


def _as_text(value: object) -> Raw:
    """Return a value as JSON already, in which form a query's data takes least memory."""
    return Raw(compact_json(value).encode(errors="replace"))


class RankingPacker:
    """A packer of rankings. Every list that it makes has one entry for each query, in the order of `qids`."""

    def __init__(self, findings: Findings, qids: Sequence[str]) -> None:
        self._findings, self._qids, has_sources = findings, qids, has_other_sources(findings)
        self.documents = Documents(MOST_NUMBERED if findings.labels.spans is None else inf)  # Texts go by the number.
        self.titles: dict[int | str, str] = {}
        self.fields: Numbering[tuple[tuple[str, str], ...]] = Numbering()
        self.labels = [_as_text({})] * len(qids)
        """Each query's labels, by the document's name."""
        self.origins: list[dict[int | str, tuple[str, str]]] = [{} for _ in qids if has_sources]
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

    def _ranking(self, row: int, judged: JudgedList) -> Raw:
        """Pack one query's ranking, in the order that rankingOf in data.js unpacks."""
        qid, known, name = self._qids[row], self._findings.labels, self.documents.name
        labels, are_spans = known.qrels.get(qid, {}), known.spans is not None
        hits = judged.top[:MOST_SHOWN_HITS] if are_spans else list(judged.top)
        deeper = list(judged.deeper)
        found = [*hits, *(doc for _, doc, _ in deeper)]
        absent = [] if are_spans else _not_retrieved(labels, found)
        listed = [*found, *absent[:_MOST_ABSENT]]
        earlier = msgspec.json.decode(self.labels[row])
        self.labels[row] = _as_text(earlier | {str(name(doc)): labels[doc] for doc in listed if doc in labels})
        self.titles |= {name(doc): title for doc in listed if (title := self._findings.titles.get(doc))}
        self._record_origins(row, listed)
        scores = () if _only_count_down(judged.scores) else list(judged.scores[: len(hits)])
        ranking = [
            list(map(name, hits)),
            scores,
            judged.returned,
            [(rank, name(doc), score if scores else None) for rank, doc, score in deeper],
            list(map(name, absent[:_MOST_ABSENT])),
            list(Counter(map(labels.__getitem__, absent)).items()) if absent else [],
        ]
        return _as_text(ranking)

    def ratings(self) -> dict[int, dict[int | str, tuple[float, bool]]]:
        """Return an audit's ratings and whether each is relevant, by the query's place and the document's name."""
        audit, row_of = self._findings.audit, {qid: row for row, qid in enumerate(self._qids)}
        ratings: dict[int, dict[int | str, tuple[float, bool]]] = {}
        if audit is None:
            return ratings
        rules = Conventions(min_relevance=audit.relevant_from)
        for (qid, doc), grade in audit.ratings.items():
            if qid in row_of:
                ratings.setdefault(row_of[qid], {})[self.documents.name(doc)] = (
                    round(grade, 2),
                    rules.is_relevant(grade),
                )
        return ratings

    def _other_titles(self, own: dict[str, str]) -> dict[int | str, str]:
        """Return the titles in which a run differs from those that all the runs share."""
        shared = self._findings.titles
        return {self.documents.name(doc): title for doc, title in own.items() if title and title != shared.get(doc)}

    def _fields(self, by_document: dict[str, dict[str, str]]) -> dict[int | str, int]:
        return {self.documents.name(doc): self.fields.number(tuple(own.items())) for doc, own in by_document.items()}

    def _record_origins(self, row: int, docs: list[str]) -> None:
        qid, labels = self._qids[row], self._findings.labels
        sources, by_model = labels.sources.get(qid, {}), labels.model_grades.get(qid, {})
        for doc in docs:
            if doc not in sources and doc not in by_model:
                continue
            name = self.documents.name(doc)
            if name not in self.origins[row]:
                given = by_model.get(doc) if self._reason_bytes < BYTES_FOR_REASONS else None
                reason = f"{given.source} graded it {given.grade:g}. {shorten(given.reason, 400)}" if given else ""
                self.origins[row][name] = sources.get(doc, "").partition(":")[0], reason.strip()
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


BYTES_FOR_RUNS = 1_500_000
"""No further run is packed once the runs take this much. The baseline and its challenger always are."""
MOST_UNSCORED = 3000


def queries_section(findings: Findings) -> Section:
    """Return the page's searchable list of queries, with a note on what it leaves out."""
    data = _query_data(findings)
    packed_runs = len(data["runs"])
    rankings = "both rankings" if findings.pair else "its ranking"
    note = f"Open one to see {rankings}. The page's address keeps what you choose, so it can be shared."
    if data["leftOut"]:
        left_out = counted(data["leftOut"], "unscored query", "unscored queries")
        note += f" To keep this page small it leaves out {left_out}: those with the least change and traffic."
    if packed_runs < len(findings.runs):
        best = "the best " if findings.is_labelled else ""
        note += (
            f" To keep this page small it holds the baseline and {best}{counted(packed_runs - 1, 'candidate')},"
            f" of {len(findings.runs)} runs. To see another, give its run and the baseline's to ranktrial compare."
        )
    conventions = next(iter(findings.scores.values())).conventions
    relevant = relevant_labels(conventions) if conventions.labels == "documents" else "that it finds a true span"
    variables = {
        "comparison": findings.comparison,
        "labelled": findings.is_labelled,
        "is_overturned": findings.is_overturned,
        "of_spans": findings.labels.spans is not None,
        "has_unjudged": findings.judged_measure is not None,
        "buckets": buckets(findings),
        "relevant_means": f"Relevant means {relevant}",
        "packed_runs": packed_runs,
        # With no "<" left, nothing in the data can end its script element or open a comment.
        "json": (piece.replace("<", "\\u003c") for piece in json_pieces(data)),
    }
    return Section("Queries", [Paragraph(note)], key="queries", widget=Widget("queries.html.j2", variables))


def _query_data(findings: Findings) -> Json:
    """Pack the data that the page's scripts read."""
    packer = _RunPacker(findings)
    runs: list[Json] = []
    sizes: list[int] = []
    for name in _runs_by_priority(findings):
        if len(runs) >= 2:
            sizes += [len(compact_json(run)) for run in runs[len(sizes) :]]
            if sum(sizes) + packer.request_bytes > BYTES_FOR_RUNS:
                break
        runs.append(packer.run(name))
    chosen = ChosenTables(findings, packer.qids)
    for name, run in zip(_runs_by_priority(findings), runs, strict=False):
        if name != findings.behaviour.baseline:
            run |= {"tables": chosen.of(name), "totals": packer.totals(name)}
    rankings = packer.rankings
    documents = list(rankings.documents.numbers)
    return {
        "measures": list(map(_measure_data, findings.measures)),
        "scored": packer.scored,
        "leftOut": packer.left_out,
        "shownHits": SHOWN_HITS,
        "spans": findings.labels.spans is not None,
        "qids": packer.qids,
        "texts": packer.texts,
        "labels": rankings.labels,
        "origins": rankings.origins if any(rankings.origins) else [],
        "ratings": rankings.ratings(),
        "segments": _segment_data(findings, packer.qids),
        "documents": documents,
        "titles": rankings.titles,
        "fields": list(rankings.fields.numbers),
        "requests": list(packer.requests.numbers),
        "runs": runs,
        **(_passage_data(findings, packer, runs) if findings.labels.spans is not None else {}),
    }


def _measure_data(name: str) -> Json:
    measure = parse_measure(name)
    about = {"name": name, "direction": direction(name), "meaning": meaning_of(name)}
    return about | {"cutoff": cutoff_of(measure), "k": None if measure.judged_only else measure.k, "rel": measure.rel}


def _passage_data(findings: Findings, packer: "_RunPacker", runs: list[Json]) -> Json:
    """Return the texts of the spans and the reference answers, for the questions that matter most first."""
    names = _runs_by_priority(findings)
    spans = [findings.runs[name].spans for name in names]
    priorities = [0.0] * len(packer.qids)
    if findings.is_labelled:  # The largest changes come first, or a single run's lowest values.
        values = np.nan_to_num([findings.scores[name].values[findings.primary] for name in names[:2]])
        priorities[: packer.scored] = (-np.abs(values[1] - values[0]) if findings.pair else values[0]).tolist()
    questions = [(own, run["questions"]) for own, run in zip(spans, runs, strict=False) if own]
    rows = sorted(range(len(priorities)), key=priorities.__getitem__)
    scored = [run["questions"][: packer.scored] for run in runs]
    for run, own in zip(runs, scored, strict=True):
        if findings.labels_hits and all(question["views"] for question in (*own, *scored[0])):
            run["bucketsByCutoff"] = _span_bucket_keys(own, scored[0] if findings.pair else None)
    return {
        "passages": packed_texts(questions, list(packer.rankings.documents.numbers), rows),
        "references": packer.passages.references(packer.qids),
    }


def _runs_by_priority(findings: Findings) -> list[str]:
    """Return the baseline and its challenger, and then the other runs from best to worst."""
    return list(dict.fromkeys([*(findings.pair or ()), *best_first(findings)]))


def _unscored_qids(findings: Findings, scored: Collection[str]) -> list[str]:
    """Return the queries that every run was asked and that have no score, the most notable first."""
    behaviour, name = findings.behaviour, _runs_by_priority(findings)[1 if findings.pair else 0]
    busiest = behaviour.by_traffic(dict.fromkeys(behaviour.runs[name].tops, 1))
    audited = [qid for qid, _ in findings.audit.ratings] if findings.audit else []
    ordered = dict.fromkeys([*audited, *_notable_qids(findings, name), *behaviour.without_results(name), *busiest])
    return [qid for qid in ordered if qid not in scored and all(qid in run.tops for run in behaviour.runs.values())]


def _listed_qids(findings: Findings) -> Iterator[str]:
    for name in findings.behaviour.overlaps:
        yield from findings.behaviour.most_changed(name)[:MOST_ON_PAGE]
        yield from Candidate(findings, name, on_page=True).empty_queries()[:MOST_ON_PAGE]


def _notable_qids(findings: Findings, name: str) -> list[str]:
    """Return a candidate's most changed queries, or any other run's queries with no results."""
    behaviour = findings.behaviour
    return behaviour.most_changed(name) if name in behaviour.overlaps else behaviour.without_results(name)


def _segment_data(findings: Findings, qids: tuple[str, ...]) -> list[Json]:
    row_of = {qid: row for row, qid in enumerate(qids)}
    scored = {
        name: {value: segment.qids for value, segment in segments.items()}
        for name, segments in findings.breakdown.segments.items()
    }
    return [
        {"name": f"{name}: {value}", "rows": [row_of[qid] for qid in members if qid in row_of]}
        for name, segments in (scored | findings.behaviour.segments).items()
        for value, members in segments.items()
    ]


class _RunPacker:
    """A packer of each run's data. Every list that it makes has one entry for each query, in the order of `qids`."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.names = short_names(findings)
        scored = next(iter(findings.scores.values())).qids
        others = _unscored_qids(findings, set(scored))
        kept = set(others[:MOST_UNSCORED])
        if len(others) > MOST_UNSCORED:  # Each query in a candidate's tables must be there to open.
            kept |= set(others).intersection(_listed_qids(findings))
        self.qids = (*scored, *(qid for qid in next(iter(findings.behaviour.runs.values())).tops if qid in kept))
        self.scored, self.left_out = len(scored), len(others) - len(kept)
        """The scored queries come first, and only they have values and buckets."""
        self.texts = [findings.queries[qid].text if qid in findings.queries else "" for qid in self.qids]
        self.rankings = RankingPacker(findings, self.qids)
        self.passages = PassagePacker(findings, self.rankings.documents.number)
        self.requests: Numbering[tuple[str, ...]] = Numbering()
        self._shapes: dict[tuple[str, ...], int] = {}

    @property
    def request_bytes(self) -> int:
        return len(compact_json(list(self.requests.numbers)).encode())

    def run(self, name: str) -> Json:
        run, scores = self.findings.runs[name], self.findings.scores[name]
        sent = run.requests
        row_of = {qid: row for row, qid in enumerate(self.qids)}
        overlap = self.findings.behaviour.overlaps.get(name)
        jaccard = overlap.by_query(JACCARD) if overlap else {}
        return {
            "name": self.names[name],
            "minRelevance": scores.conventions.min_relevance,
            "values": {
                measure: [None if math.isnan(value) else value for value in values.round(9).tolist()]
                for measure, values in scores.values.items()
            },
            "buckets": bucket_keys(self.findings, name),
            "overlaps": [round(jaccard.get(qid, 0), 4) for qid in self.qids] if jaccard and not scores.values else [],
            "notable": [row_of[qid] for qid in _notable_qids(self.findings, name) if qid in row_of],
            **self.rankings.run(name),
            "requests": [self._requests(sent.get(qid, {}), row) for row, qid in enumerate(self.qids)] if sent else [],
            "questions": [self.passages.question(name, qid) for qid in self.qids] if run.spans else [],
        }

    def totals(self, name: str) -> dict[str, int]:
        """Count the queries that pass each filter that needs no labels, with those that the page leaves out."""
        if not self.left_out:
            return {}
        behaviour, everything = self.findings.behaviour, len(self.qids) + self.left_out
        totals = {
            "all": everything,
            "unscored": everything - self.scored,
            "empty": len(behaviour.without_results(name)),
        }
        if overlap := behaviour.overlaps.get(name):
            emptied = overlap.values[ZERO_AFTER] > overlap.values[ZERO_BEFORE]
            totals |= {"changed": int(overlap.values[CHANGED].sum()), "emptied": int(emptied.sum())}
        return totals

    def _requests(self, bodies: Json, row: int) -> list[tuple[str, int]]:
        """Number a query's requests. Split at the query's text they are mostly alike, and the browser rejoins them."""
        return [(search, self._request_number(body, self.texts[row])) for search, body in bodies.items()]

    def _request_number(self, body: Json, text: str) -> int:
        shape = tuple(compact_json(body).split(compact_json(text)))
        if shape not in self._shapes:  # Indenting is slow, so each shape is indented once.
            indented, cut = json.dumps(body, ensure_ascii=False, indent=2), json.dumps(text, ensure_ascii=False)
            self._shapes[shape] = self.requests.number(tuple(indented.split(cut)))
        return self._shapes[shape]
