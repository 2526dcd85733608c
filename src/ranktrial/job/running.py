"""From one config to one job folder.

A command whose config is refused must not leave an earlier run's results in its folder either.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from ranktrial.analysis.findings import ShownFields
from ranktrial.analysis.inputs import RunSource
from ranktrial.config.composer import Composer, Functions, PlannedJob, named_inputs, named_output
from ranktrial.config.schema import Config
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.labels import Pair
from ranktrial.core.records import Input, Query, title_of
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting, quietly, warn
from ranktrial.datasets.dataset import warn_of_absent_documents
from ranktrial.errors import EngineError, RanktrialError, counted
from ranktrial.formats.label_collector import LabelFile
from ranktrial.formats.text_file import PathLike
from ranktrial.job import backends
from ranktrial.job.documents import fields_of, listed_pairs, warn_of_unknown_fields
from ranktrial.job.faults import reporting_all_config_faults, reporting_all_input_faults
from ranktrial.job.inputs import JobInputs, read_inputs
from ranktrial.job.judges import FUNCTION_KEY, check_judge, open_judge
from ranktrial.job.saving import FinishedJob, SearchedJob, bare_scores_of, finish_job, first_hits
from ranktrial.job.searches import (
    Backend,
    OpenBackend,
    open_reranker,
    reranker_names,
    searcher_of,
    warn_of_idle_models,
    with_rewrites,
)
from ranktrial.judging.judges import Judged, PoolJudging, pairs_to_judge
from ranktrial.retrieval.documents import CorpusDocuments, Documents, documents_in, is_worth_reading, readable
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.cache import CACHE_LIMIT, bounded_caches, disk_limit
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.runtime.user_code import versions, working_commit
from ranktrial.runtime.work import Progress, Stopwatch
from ranktrial.store.file_names import job_outputs
from ranktrial.store.output_folder import OutputFolder


@contextmanager
def planning(words: Sequence[str], config_dir: PathLike | None, config_name: str | None = None) -> Iterator[Composer]:
    """Yield the composer for a job's or a sweep's words, and move earlier results aside if the block fails."""
    composer = None
    try:
        composer = Composer(config_dir, config_name)
        with reporting_all_config_faults(composer, words):
            yield composer
    except Exception as error:
        _withdraw_earlier_run(words, composer, error)
        raise


def _withdraw_earlier_run(words: Sequence[str], composer: Composer | None, error: Exception) -> None:
    """Clear the output folder, if the words and the config still name it. Only the command's own error is reported."""
    if not all("=" in word or word.startswith("~") for word in words):
        return  # A stray word, such as a late 'check', may mean that no run was wanted.
    with suppress(RanktrialError, OSError):
        folder = named_output(words, composer)
        if folder is not None:
            with OutputFolder(folder, named_inputs(words, composer)) as output:
                output.clear()
                output.tell_of_earlier_results(error)


_NO_EFFECT_ON_GRADES = {"api_key_env", "concurrency", "cache", "device"}


def pool_key(job: SearchedJob) -> str:
    """Return a key that is equal for the jobs that share a pool."""
    inputs = job.inputs
    return fingerprint(inputs.dataset.identity, inputs.labels_fingerprint, _judge_key(job))


def _judge_key(job: SearchedJob) -> str:
    return fingerprint(job.inputs.config.judge.model_dump(exclude=_NO_EFFECT_ON_GRADES))


@dataclass(frozen=True)
class PoolLabels:
    """The labels that a judge gave to the pool of several jobs."""

    judged: Judged
    titles: dict[str, str]
    """The titles of the relevant documents, since a job's report also names those that only other jobs found."""
    warnings: list[str]
    """The judge's warnings, which each of the jobs gives."""

    def given_to(self, job: SearchedJob) -> SearchedJob:
        facts, config = self.judged.facts, job.inputs.config
        added = LabelFile(self.judged.labels(), origin=Input(f"{facts.source} (judge {_judge_key(job)[:6]})"))
        with collecting([*job.warnings, *self.warnings]) as warnings:
            inputs = job.inputs.with_labels(added) if self.judged.grades else job.inputs
            _warn_if_deeper_than_judged(config)
        if not inputs.dataset.labels.positive_qids():
            raise EngineError(
                f"{facts.source} found nothing relevant in the {counted(facts.n_labelled, 'pair')} that it labelled, "
                "so there is nothing to score. Check the searches, judge.fields and judge.max_pairs."
            )
        fingerprints = replace(job.facts.provenance.fingerprints, labels=inputs.labels_fingerprint)
        provenance = replace(job.facts.provenance, fingerprints=fingerprints)
        return replace(
            job,
            inputs=inputs,
            facts=replace(job.facts, judge=replace(facts, depth=config.judge.depth), provenance=provenance),
            titles=self.titles | {doc: title for doc, title in job.titles.items() if title},
            warnings=warnings,
        )


def _warn_if_deeper_than_judged(config: Config) -> None:
    primary = config.measures()[0]
    if not primary.budget and (primary.k or config.depth) > config.judge.depth:
        warn(
            f"{primary} looks past judge.depth, {config.judge.depth}, where most hits are unjudged. "
            "Raise that, or put a shallower measure first."
        )


def judged_together(
    jobs: Iterable[SearchedJob], functions: Functions, progress: Progress, after: PoolLabels | None = None
) -> PoolLabels:
    """Judge the pool of jobs that have one `pool_key`. They may be read from disk, so they are iterated once.

    `after` are labels that the jobs have been given already, which count towards judge.max_pairs.
    """
    runs, widest = [], None
    queries: dict[str, Query] = {}
    documents: Documents = {}
    for job in jobs:
        runs += first_hits(job.inputs, job.retrieved.run)
        queries |= {query.id: query for query in job.inputs.dataset.queries}
        documents = job.documents | documents
        if widest is None or len(job.inputs.dataset.queries) > len(widest.dataset.queries):
            widest = job.inputs
    assert widest is not None
    config = widest.config.judge
    if after:
        left = config.max_pairs and max(0, config.max_pairs - len(after.judged.grades))
        config = config.model_copy(update={"max_pairs": left, "shared_pairs": 0})
    pairs = pairs_to_judge(runs, widest.dataset.labels, widest.options.conventions(), config.depth, config.shared_pairs)
    with (
        collecting() as warnings,
        chdir(Path.cwd()),
        open_judge(config, functions.get(FUNCTION_KEY), progress) as judge,
    ):
        judging = PoolJudging(judge, pairs, queries, documents, config.fields, config.max_pairs, progress)
        progress.note(judging.forecast())
        judged = judging.run()
    progress.note(judged.summary())
    titles = {doc: title_of(documents[qid, doc]) for (qid, doc), given in judged.grades.items() if given.grade}
    return PoolLabels(judged, titles, warnings)


def run_job(
    job: PlannedJob, progress: Progress, folder: Path | None = None, open_backend: OpenBackend = backends.open_backend
) -> FinishedJob:
    with bounded_caches(progress):
        return start_job(job, progress, folder, open_backend).finish()


@dataclass(frozen=True)
class JobFinisher:
    """A job whose searches are done, ready to be scored and saved on any thread."""

    searched: SearchedJob
    output: OutputFolder
    held: ExitStack
    """Its folder and its journal, which are released when it is finished."""

    def finish(self) -> FinishedJob:
        with self.held:
            return finish_job(self.searched, self.output)

    def finish_in(self, helper: SecondProcess) -> Scores:
        """Finish the job in the second process and return its scores. A job on spans stays here, with its files."""
        with self.held:
            portable = not self.searched.inputs.dataset.span_files
            searched = self.searched.portable() if portable else self.searched
            return helper.start(partial(bare_scores_of, searched, self.output), portable)()


def start_job(
    job: PlannedJob, progress: Progress, folder: Path | None, open_backend: OpenBackend = backends.open_backend
) -> JobFinisher:
    with ExitStack() as started:
        output = started.enter_context(cleared_folder(job, folder))
        disk_limit(CACHE_LIMIT)  # A mistake in it should cost no work.
        journal = started.enter_context(Journal(progress, job.config.reuses_results, job.config.resume))
        searched = search_job(job, progress, journal, open_backend)
        if job.config.judge.is_chosen:
            searched = judged_together([searched], job.functions, progress).given_to(searched)
        if folder is None:  # A sweep's jobs are checked together, since one of them may just be bad.
            searched.inputs.check_ids(searched.retrieved.run, searched.titles)
        return JobFinisher(searched, output, started.pop_all())


@contextmanager
def cleared_folder(job: PlannedJob, folder: Path | None) -> Iterator[OutputFolder]:
    config, gates = job.config, job.config.gates
    with OutputFolder(folder or config.output_dir, job.inputs) as output:
        output.clear(job_outputs(config.dataset.kind == "spans", gates.are_set, gates.baseline is not None))
        yield output


def search_job(job: PlannedJob, progress: Progress, journal: Journal, open_backend: OpenBackend) -> SearchedJob:
    """Run a job's searches, and keep their warnings apart from those of any other job."""
    config, clock = job.config, Stopwatch()
    started = datetime.now(UTC).isoformat(timespec="milliseconds")
    with collecting(job.warnings) as warnings, reporting_all_input_faults(config):
        commit, dirty = job.shared.once("commit", Path.cwd(), working_commit)
        inputs = read_inputs(job)
        if not job.shares_vectors:
            with progress.noting_warnings():  # Embedding may take hours.
                warn_of_idle_models(config)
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
                searched = _searched_job(job.name, inputs, backend, retrieved, clock)
    provenance = replace(searched.facts.provenance, time=started, git_commit=commit, git_dirty=dirty)
    return replace(searched, facts=replace(searched.facts, provenance=provenance), warnings=warnings)


def _searched_job(
    name: str, inputs: JobInputs, backend: Backend, retrieved: Retrieved, clock: Stopwatch
) -> SearchedJob:
    """Read the titles, documents and facts that are needed after the backend is closed."""
    dataset, system = inputs.dataset, backend.facts()
    relevant = inputs.task.ids_to_find()
    listed = retrieved.run.cut(inputs.task.listed_depth)
    shown = list(dict.fromkeys([*listed.docs.as_list(), *relevant]))
    titles = backend.titles(shown)
    if backend.id_setting:
        warn_of_absent_documents(relevant, titles, backend.id_setting)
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
    search = system.dense or SearchFacts(inputs.config.depth)
    facts = JobFacts(system.index, search, retrieved.latency(), provenance)
    documents = _documents(inputs, backend, retrieved) if inputs.keeps_documents else {}
    fields = _shown_fields(inputs, backend, retrieved, listed) if inputs.config.show_fields else {}
    retrieved, rerankers = replace(retrieved, passages={}), reranker_names(inputs.config)
    return SearchedJob(name, inputs, retrieved, facts, titles, documents, rerankers, fields)


def _shown_fields(inputs: JobInputs, backend: Backend, retrieved: Retrieved, listed: Run) -> ShownFields:
    """Return each hit's fields, and warn of each field that no hit has. What came with a hit wins."""
    names = inputs.config.show_fields
    pairs = listed_pairs({qid: dict(hits) for qid, hits in listed.hits().items()}, inputs.dataset.labels)
    from_hits = _documents_from_hits(retrieved, pairs)
    stored = {} if backend.prefers_hits else documents_in(backend.documents(), pairs)
    documents = {
        pair: stored.get(pair, {}) | from_hits.get(pair, {}) for pair in pairs if pair in stored or pair in from_hits
    }
    fix = "Have the search give their fields, or name dataset.corpus."
    warn_of_unknown_fields("show_fields", names, documents, fix)
    return fields_of(documents, names)


def _documents_from_hits(retrieved: Retrieved, pairs: list[Pair]) -> Documents:
    """Return the fields that the search itself gave with these hits."""
    passages = {(qid, doc): retrieved.passages.get(qid, {}).get(doc) for qid, doc in pairs}
    return {pair: readable(found) for pair, found in passages.items() if found}


def _documents(inputs: JobInputs, backend: Backend, retrieved: Retrieved) -> Documents:
    """Return what came with the first hits and, for a judge, what the index or the corpus holds of them."""
    config, corpus = inputs.config, inputs.dataset.corpus
    runs = first_hits(inputs, retrieved.run)
    pairs = list(dict.fromkeys((qid, doc) for run in runs for qid, hits in run.hits().items() for doc, _ in hits))
    from_hits = {
        pair: fields for pair, fields in _documents_from_hits(retrieved, pairs).items() if is_worth_reading(fields)
    }
    if not config.judge.is_chosen:
        return from_hits
    with quietly():  # The baseline gave its warnings when it was scored.
        baseline = (
            None
            if config.gates.baseline is None
            else RunSource(config.gates.baseline, reading=config.dataset.reading).job
        )
    if baseline:
        from_hits = baseline.documents(pairs) | from_hits
    source = backend.documents()
    # An index holds a chunked document in pieces, and lacks the chunks of a baseline that was cut differently.
    if corpus and (inputs.task.hits_are_spans or config.chunking.method != "none"):
        source = inputs.task.documents_of(CorpusDocuments(corpus.read_quietly))
    to_read = [pair for pair in pairs if not (backend.prefers_hits and pair in from_hits)]
    return from_hits | documents_in(source, to_read)
