"""The data behind the list of queries. The browser builds only the rows that are looked at."""

import json
import math
from collections.abc import Collection

import numpy as np

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.comparison.overlap import JACCARD
from ranktrial.core.records import Json
from ranktrial.errors import counted
from ranktrial.reports.blocks import Paragraph, Section, Widget
from ranktrial.reports.html.buckets import bucket_keys, buckets
from ranktrial.reports.html.names import best_first, short_names
from ranktrial.reports.html.passage_data import PassagePacker, cutoff_of, packed_texts
from ranktrial.reports.html.ranking_data import Numbering, RankingPacker
from ranktrial.reports.terms import meaning_of, relevant_labels
from ranktrial.runtime.atomic_files import compact_json
from ranktrial.scoring.measures import direction, parse_measure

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
        "has_unjudged": findings.judged_measure is not None,
        "buckets": buckets(findings),
        "relevant_means": f"Relevant means {relevant}",
        "packed_runs": packed_runs,
        # With no "<" left, nothing in the data can end its script element or open a comment.
        "json": compact_json(data).replace("<", "\\u003c"),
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
        "segments": _segment_data(findings, packer.qids),
        "documents": documents,
        "titles": {number: title for number, doc in enumerate(documents) if (title := findings.titles.get(doc))},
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
    ordered = dict.fromkeys([*_notable_qids(findings, name), *behaviour.without_results(name), *busiest])
    return [qid for qid in ordered if qid not in scored and all(qid in run.tops for run in behaviour.runs.values())]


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

    def _requests(self, bodies: Json, row: int) -> list[tuple[str, int]]:
        """Number a query's requests. Split at the query's text they are mostly alike, and the browser rejoins them."""
        return [(search, self._request_number(body, self.texts[row])) for search, body in bodies.items()]

    def _request_number(self, body: Json, text: str) -> int:
        shape = tuple(compact_json(body).split(compact_json(text)))
        if shape not in self._shapes:  # Indenting is slow, so each shape is indented once.
            indented, cut = json.dumps(body, ensure_ascii=False, indent=2), json.dumps(text, ensure_ascii=False)
            self._shapes[shape] = self.requests.number(tuple(indented.split(cut)))
        return self._shapes[shape]
