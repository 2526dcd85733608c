"""One config to one job folder."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from ranktrial.analysis.findings import ShownFields
from ranktrial.analysis.run_source import RunSource
from ranktrial.config.composer import PlannedJob
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.labels import Pair
from ranktrial.core.records import Input
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.datasets.unreachable import absent_documents
from ranktrial.experiment import job_backend
from ranktrial.experiment.backend import Backend, OpenBackend
from ranktrial.experiment.finished_job import FinishedJob, bare_scores_of, finish_job
from ranktrial.experiment.job_inputs import JobInputs, read_inputs
from ranktrial.experiment.judged_jobs import judged_together
from ranktrial.experiment.judges import check_judge
from ranktrial.experiment.models import idle_model_warnings, open_reranker, reranker_names
from ranktrial.experiment.pipeline import searcher_of, with_rewrites
from ranktrial.experiment.searched_job import SearchedJob, first_hits
from ranktrial.experiment.shown_fields import fields_of, listed_pairs, unknown_fields
from ranktrial.retrieval.documents import CorpusDocuments, SpanDocuments
from ranktrial.retrieval.readable import Documents, documents_in, is_worth_reading, readable
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.cache_eviction import bounded_caches
from ranktrial.runtime.disk_limits import CACHE_LIMIT, disk_limit
from ranktrial.runtime.git import working_commit
from ranktrial.runtime.journal import Journal
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.runtime.stopwatch import Stopwatch
from ranktrial.runtime.versions import versions
from ranktrial.store.file_names import job_outputs
from ranktrial.store.output_folder import OutputFolder


def run_job(
    job: PlannedJob,
    progress: Progress,
    folder: Path | None = None,
    open_backend: OpenBackend = job_backend.open_backend,
) -> FinishedJob:
    with bounded_caches(progress):
        return start_job(job, progress, folder, open_backend).finish()


@dataclass(frozen=True)
class JobFinisher:
    """A job whose searches are done, ready to be scored and saved on any thread."""

    searched: SearchedJob
    output: OutputFolder
    held: ExitStack
    """Its folder and its journal, which are let go when it is finished."""

    def finish(self) -> FinishedJob:
        with self.held:
            return finish_job(self.searched, self.output)

    def finish_in(self, helper: SecondProcess) -> Scores:
        """Finish it in the second process and return its scores. A job on spans stays here, with its files."""
        with self.held:
            portable = not self.searched.inputs.dataset.span_files
            searched = self.searched.portable() if portable else self.searched
            return helper.start(partial(bare_scores_of, searched, self.output), portable)()


def start_job(
    job: PlannedJob, progress: Progress, folder: Path | None, open_backend: OpenBackend = job_backend.open_backend
) -> JobFinisher:
    with ExitStack() as started:
        output = started.enter_context(cleared_folder(job, folder))
        disk_limit(CACHE_LIMIT)  # A mistake in it should cost no work.
        journal = started.enter_context(Journal(progress, job.config.reuses_results, job.config.resume))
        searched = search_job(job, progress, journal, open_backend)
        if job.config.judge.is_chosen:
            searched = judged_together([searched], job.functions, progress).given_to(searched)
        return JobFinisher(searched, output, started.pop_all())


@contextmanager
def cleared_folder(job: PlannedJob, folder: Path | None) -> Iterator[OutputFolder]:
    config, gates = job.config, job.config.gates
    with OutputFolder(folder or config.output_dir, job.inputs) as output:
        output.clear(job_outputs(config.dataset.kind == "spans", gates.are_set, gates.baseline is not None))
        yield output


def search_job(job: PlannedJob, progress: Progress, journal: Journal, open_backend: OpenBackend) -> SearchedJob:
    config, clock = job.config, Stopwatch()
    started = datetime.now(UTC).isoformat(timespec="milliseconds")
    commit, dirty = job.shared.once("commit", Path.cwd(), working_commit)
    inputs = read_inputs(job)
    idle = [] if job.shares_vectors else idle_model_warnings(config)
    for warning in idle:
        progress.note(f"warning: {warning}")  # Now, since embedding may take hours.
    # A user's function may change the working directory, which output_dir starts from.
    with chdir(Path.cwd()), open_reranker(inputs, progress) as reranker:
        check_judge(config.judge, job.functions, progress)
        as_sent, rewrites = with_rewrites(inputs, journal)
        with open_backend(as_sent, progress, journal) as backend:
            clock.lap("preparing")
            backend.build()
            clock.lap("indexing")
            searcher = searcher_of(config, backend, rewrites, reranker, journal)
            retrieved = searcher.search(inputs.dataset.queries, config.depth)
            clock.lap("retrieval")
            searched = _gathered(job.name, inputs, backend, retrieved, clock)
    provenance = replace(searched.facts.provenance, time=started, git_commit=commit, git_dirty=dirty)
    facts = replace(searched.facts, provenance=provenance)
    return replace(searched, facts=facts, early_warnings=[*job.warnings, *idle, *journal.warnings])


def _gathered(name: str, inputs: JobInputs, backend: Backend, retrieved: Retrieved, clock: Stopwatch) -> SearchedJob:
    """Read the titles, documents and facts that are needed after the backend is closed."""
    dataset, system = inputs.dataset, backend.facts()
    relevant = dataset.labels.relevant_ids() if dataset.labels.spans is None else []  # A span is no indexed id.
    listed = retrieved.run.cut(inputs.listed_depth)
    titles = backend.titles(shown := list(dict.fromkeys([*listed.docs.as_list(), *relevant])))
    absent = absent_documents(relevant, titles, backend.id_setting) if backend.id_setting else []
    titles |= retrieved.titles_of(doc for doc in shown if not titles.get(doc))
    files = [dataset.corpus and Input(dataset.corpus.name, dataset.corpus.sha256), dataset.query_input]
    provenance = Provenance(
        system.engine,
        versions(),
        Fingerprints(
            system.index_fingerprint,
            system.corpus_fingerprint,
            inputs.labels_fingerprint,
            dataset.identity,
            dataset.corpus.sha256 if dataset.corpus else None,
        ),
        {file.path: file.sha256 for file in files if file and file.sha256},
        clock.seconds,
    )
    facts = JobFacts(system.index, SearchFacts(inputs.config.depth, system.dense), retrieved.latency(), provenance)
    documents = _documents(inputs, backend, retrieved) if inputs.keeps_documents else {}
    fields, unknown = _shown_fields(inputs, backend, retrieved, listed) if inputs.config.show_fields else ({}, [])
    warnings = [*absent, *system.warnings, *retrieved.warnings, *unknown]
    retrieved, rerankers = replace(retrieved, passages={}), reranker_names(inputs.config)
    return SearchedJob(name, inputs, retrieved, facts, titles, documents, rerankers, [], warnings, fields)


def _shown_fields(
    inputs: JobInputs, backend: Backend, retrieved: Retrieved, listed: Run
) -> tuple[ShownFields, list[str]]:
    """Return each hit's fields, and a warning for each field that no hit has. What came with a hit wins."""
    names = inputs.config.show_fields
    pairs = listed_pairs({qid: dict(hits) for qid, hits in listed.hits().items()}, inputs.dataset.labels)
    came = _with_the_hits(retrieved, pairs)
    stored = {} if backend.prefers_hits else documents_in(backend.documents(), pairs)
    documents = {pair: stored.get(pair, {}) | came.get(pair, {}) for pair in pairs if pair in stored or pair in came}
    fix = "Have the search give their fields, or name dataset.corpus."
    return fields_of(documents, names), unknown_fields("show_fields", names, documents, fix)


def _with_the_hits(retrieved: Retrieved, pairs: list[Pair]) -> Documents:
    return {(qid, doc): readable(found) for qid, doc in pairs if (found := retrieved.passages.get(qid, {}).get(doc))}


def _documents(inputs: JobInputs, backend: Backend, retrieved: Retrieved) -> Documents:
    """Return what came with the first hits and, for a judge, what the index or the corpus holds of them."""
    config, corpus = inputs.config, inputs.dataset.corpus
    runs = first_hits(inputs, retrieved.run)
    pairs = list(dict.fromkeys((qid, doc) for run in runs for qid, hits in run.hits().items() for doc, _ in hits))
    came = {pair: fields for pair, fields in _with_the_hits(retrieved, pairs).items() if is_worth_reading(fields)}
    if not config.judge.is_chosen:
        return came
    if config.gates.baseline is not None and (baseline := RunSource(config.gates.baseline).job):
        came = baseline.documents(pairs) | came
    source = backend.documents()
    if corpus and inputs.dataset.labels.spans is not None:  # Its index lacks the baseline's chunks.
        source = SpanDocuments(CorpusDocuments(corpus.read))
    elif corpus and config.chunking.method != "none":  # An index holds a chunked document in pieces.
        source = CorpusDocuments(corpus.read)
    return came | documents_in(source, [pair for pair in pairs if not (backend.prefers_hits and pair in came)])
