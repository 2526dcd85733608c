"""The documents behind hits, and the fields of them that a report shows.

They come from a corpus that is given, or else from what the jobs kept or searched.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ranktrial.analysis.findings import Findings, ScoredRun, ShownFields
from ranktrial.analysis.inputs import named_corpus, named_files
from ranktrial.analysis.options import Options
from ranktrial.analysis.spans import MOST_SHOWN_HITS
from ranktrial.core.labels import Labels, Pair
from ranktrial.core.records import Span, field_value
from ranktrial.core.warnings import warn
from ranktrial.datasets.span_files import SpanTexts
from ranktrial.errors import RanktrialError, did_you_mean, shorten
from ranktrial.retrieval.documents import CorpusDocuments, Documents, as_text, documents_in, readable
from ranktrial.runtime.work import Progress
from ranktrial.store.job_folder import JobFolder


def hit_documents(
    pairs: Sequence[Pair],
    options: Options,
    jobs: Sequence[JobFolder],
    progress: Progress,
    span_texts: Mapping[str, str] | None = None,
) -> Documents:
    """Return the document of each pair that can be found, and warn of those that cannot be read."""
    corpus = named_corpus(options, {doc for _, doc in pairs})
    found = documents_in(CorpusDocuments(corpus.read), pairs) if corpus else {}
    spans = {(qid, doc): Span.from_id(doc) for qid, doc in pairs if (qid, doc) not in found}
    chunks = {pair: span for pair, span in spans.items() if span}
    texts = SpanTexts(named_files(options), known=dict(span_texts or {})).shown(chunks.values())
    found |= {pair: readable([{"path": s.path, "text": texts[s.id]}]) for pair, s in chunks.items() if s.id in texts}
    for job in jobs:
        found = job.documents(pair for pair in pairs if pair not in found) | found
    # The jobs of a sweep mostly share a corpus, which is read only for the first of them.
    job_by_corpus = {_corpus_key(job): job for job in reversed(jobs)}
    for job in reversed(job_by_corpus.values()):
        missing = [pair for pair in pairs if pair not in found]
        if missing:
            from ranktrial.job.connection import searched_documents  # Bare runs need no engine's client.

            try:
                found |= searched_documents(job, missing, progress)
            except RanktrialError as error:
                warn(f"The documents of {job.path} cannot be read, unless you give them as --corpus: {error}")
    return found


def _corpus_key(job: JobFolder) -> str | None:
    """Identify the corpus or the index that a job searched."""
    facts = job.record.facts
    return facts.provenance.fingerprints.corpus_file or (facts.index.name if facts.index else None)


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


def warn_of_unknown_fields(key: str, names: Sequence[str], documents: Documents, fix: str) -> None:
    """Warn of each field that no hit has. `fix` is the advice for when nothing is known of any document."""
    if not documents:
        warn(f"{key}: nothing is known of the hits but their ids. {fix}")
        return
    known = {name for fields in documents.values() for name in fields}
    for name in names:
        if not any(as_text(field_value(fields, name)) for fields in documents.values()):
            warn(f"{key}: no hit has the field '{name}'. {did_you_mean(name, known - {name})}")


def with_shown_fields(findings: Findings, names: Sequence[str], options: Options, progress: Progress) -> Findings:
    """Give stored runs' hits these fields, in place of those that their jobs chose."""
    runs, everything = dict(findings.runs), Documents()
    for group in _by_corpus(findings.runs):
        depth = None if findings.labels.spans is None else MOST_SHOWN_HITS
        tops = {name: {q: one.top[:depth] for q, one in runs[name].scores.asked.items()} for name in group}
        pairs = {name: listed_pairs(hits, findings.labels) for name, hits in tops.items()}
        jobs = [JobFolder(Path(run.place)) for run in map(runs.__getitem__, group) if run.job_name and run.place]
        found = hit_documents(list(set().union(*pairs.values())), options, jobs, progress)
        for name in group:
            stored = runs[name].fields
            own = {(q, doc): stored.get(q, {}).get(doc, {}) | found.get((q, doc), {}) for q, doc in pairs[name]}
            everything |= {pair: fields for pair, fields in own.items() if fields}
            runs[name] = replace(runs[name], fields=fields_of(own, names))
    warn_of_unknown_fields("--show-fields", names, everything, "Give the documents as --corpus.")
    return replace(findings, runs=runs)


def _by_corpus(runs: Mapping[str, ScoredRun]) -> Iterable[list[str]]:
    """Group the runs that searched the same documents, to read those once. An API's may change between two jobs."""
    groups: dict[str | None, list[str]] = {}
    for name, run in runs.items():
        key = None if run.job is None else run.job.index.name if run.job.index else run.place
        groups.setdefault(key, []).append(name)
    return groups.values()
