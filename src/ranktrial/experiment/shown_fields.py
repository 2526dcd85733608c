"""The document fields that the user wants to see beside the hits of a report's page."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ranktrial.analysis.findings import Findings, ScoredRun, ShownFields
from ranktrial.analysis.options import Options
from ranktrial.analysis.span_runs import MOST_SHOWN_HITS
from ranktrial.core.json_values import field_value
from ranktrial.core.labels import Labels, Pair
from ranktrial.errors import did_you_mean, shorten
from ranktrial.experiment.hit_documents import hit_documents
from ranktrial.retrieval.readable import Documents, as_text
from ranktrial.runtime.progress import Progress
from ranktrial.store.job_folder import JobFolder

_LONGEST_VALUE = 200


def listed_pairs(hits: Mapping[str, Iterable[str]], labels: Labels) -> list[Pair]:
    """Return the hits, and their queries' relevant documents, which a page may list as deeper or missed."""
    relevant = {qid: [doc for doc, grade in labels.qrels.get(qid, {}).items() if grade > 0] for qid in hits}
    return [(qid, doc) for qid, docs in hits.items() for doc in dict.fromkeys([*docs, *relevant[qid]])]


def fields_of(documents: Documents, names: Sequence[str]) -> ShownFields:
    shown: ShownFields = {}
    for (qid, doc), fields in documents.items():
        texts = {name: " ".join(as_text(field_value(fields, name)).split()) for name in names}
        if any(texts.values()):
            shown.setdefault(qid, {})[doc] = {name: shorten(t, _LONGEST_VALUE) for name, t in texts.items() if t}
    return shown


def unknown_fields(key: str, names: Sequence[str], documents: Documents, fix: str) -> list[str]:
    """Warn of each field that no hit has. `fix` is the advice for when nothing is known of any document."""
    if not documents:
        return [f"{key}: nothing is known of the hits but their ids. {fix}"]
    known = {name for fields in documents.values() for name in fields}
    lacking = (name for name in names if not any(as_text(field_value(one, name)) for one in documents.values()))
    return [f"{key}: no hit has the field '{name}'. {did_you_mean(name, known - {name})}" for name in lacking]


def with_shown_fields(findings: Findings, names: Sequence[str], options: Options, progress: Progress) -> Findings:
    """Give stored runs' hits these fields, in place of those that their jobs chose."""
    if not names:
        return findings
    runs, warnings, everything = dict(findings.runs), [], Documents()
    for group in _by_corpus(findings.runs):
        depth = None if findings.labels.spans is None else MOST_SHOWN_HITS
        tops = {name: {q: one.top[:depth] for q, one in runs[name].scores.asked.items()} for name in group}
        pairs = {name: listed_pairs(hits, findings.labels) for name, hits in tops.items()}
        jobs = [JobFolder(Path(run.place)) for run in map(runs.__getitem__, group) if run.job_name and run.place]
        found, doubts = hit_documents(list(set().union(*pairs.values())), options, jobs, progress)
        warnings += doubts
        for name in group:
            stored = runs[name].fields
            own = {(q, doc): stored.get(q, {}).get(doc, {}) | found.get((q, doc), {}) for q, doc in pairs[name]}
            everything |= {pair: fields for pair, fields in own.items() if fields}
            runs[name] = replace(runs[name], fields=fields_of(own, names))
    warnings += unknown_fields("--show-fields", names, everything, "Give the documents as --corpus.")
    return replace(findings, runs=runs, warnings=list(dict.fromkeys([*findings.warnings, *warnings])))


def _by_corpus(runs: Mapping[str, ScoredRun]) -> Iterable[list[str]]:
    """Group the runs that searched the same documents, to read those once. An API's may change between two jobs."""
    groups: dict[str | None, list[str]] = {}
    for name, run in runs.items():
        key = None if run.job is None else run.job.index.name if run.job.index else run.place
        groups.setdefault(key, []).append(name)
    return groups.values()
