"""The documents behind stored runs' hits: from a corpus that is given, or else what their jobs kept or searched."""

from collections.abc import Mapping, Sequence

from ranktrial.analysis.named_documents import named_corpus, named_files
from ranktrial.analysis.options import Options
from ranktrial.core.labels import Pair
from ranktrial.core.records import Span
from ranktrial.datasets.placing.span_texts import SpanTexts
from ranktrial.errors import RanktrialError
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.retrieval.readable import Documents, documents_in, readable
from ranktrial.runtime.progress import Progress
from ranktrial.store.job_folder import JobFolder


def hit_documents(
    pairs: Sequence[Pair],
    options: Options,
    jobs: Sequence[JobFolder],
    progress: Progress,
    span_texts: Mapping[str, str] | None = None,
) -> tuple[Documents, list[str]]:
    """Return the document of each pair that can be found, and warnings about those that cannot be read."""
    corpus = named_corpus(options, {doc for _, doc in pairs})
    found = documents_in(CorpusDocuments(corpus.read), pairs) if corpus else {}
    chunks = {(qid, doc): span for qid, doc in pairs if (qid, doc) not in found and (span := Span.from_id(doc))}
    texts = SpanTexts(named_files(options), known=dict(span_texts or {})).shown(chunks.values())
    found |= {pair: readable([{"path": s.path, "text": texts[s.id]}]) for pair, s in chunks.items() if s.id in texts}
    for job in jobs:
        found = job.documents(pair for pair in pairs if pair not in found) | found
    places = {_searched(job): job for job in reversed(jobs)}  # The first job of each: a sweep's mostly share one.
    warnings = list(corpus.warnings) if corpus else []
    for job in reversed(places.values()):
        if missing := [pair for pair in pairs if pair not in found]:
            from ranktrial.experiment.stored_jobs import searched_documents  # Bare runs need no engine's client.

            try:
                found |= searched_documents(job, missing, progress)
            except RanktrialError as error:
                warnings.append(f"The documents of {job.path} cannot be read: {error}")
    return found, warnings


def _searched(job: JobFolder) -> str | None:
    """Identify the corpus or the index that a job searched."""
    facts = job.record.facts
    return facts.provenance.fingerprints.corpus_file or (facts.index.name if facts.index else None)
