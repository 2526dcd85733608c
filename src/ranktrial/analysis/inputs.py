"""What the user names to a command: runs and their names, the labels to score them with, and the documents.

The labels are those given, else a job's own, and any that are added.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ranktrial.analysis.job_labels import (
    check_query_ids,
    had_different_labels,
    merged_labels,
    oldest_first,
    readable_labels,
)
from ranktrial.analysis.label_fit import DEFAULT_QRELS, is_mostly_labelled, refuse_other_split, refuse_unlike_ms_marco
from ranktrial.analysis.options import Options
from ranktrial.backends.outside.libraries import as_search
from ranktrial.core.labels import Labels
from ranktrial.core.records import IN_MEMORY, Input, Query
from ranktrial.core.run import Run
from ranktrial.core.warnings import note, quietly, warn
from ranktrial.datasets.labels import ByModel, LoadedLabels, load_labels
from ranktrial.errors import InputError, counted
from ranktrial.formats.inputs import AS_IT_COMES, Reading, open_input
from ranktrial.formats.label_collector import LabelFile
from ranktrial.formats.queries import queries_in
from ranktrial.formats.runs import RunReader
from ranktrial.runtime.work import awaited
from ranktrial.store.file_names import RECORD_FILE
from ranktrial.store.job_folder import JobFolder, read_any_queries, with_known_sources
from ranktrial.store.output_folder import outputs_among
from ranktrial.store.schemas import JobRecord, read_stored

if TYPE_CHECKING:
    from ranktrial.datasets.corpus import Corpus
    from ranktrial.datasets.span_files import SpanFiles


T = TypeVar("T")
_SAMPLED_QUERIES = 200


class _EnoughRead(Exception):
    """Raised to stop reading a run."""


class RunSource:
    """A run that can be read: a file, a job's folder, or a dict or frame in memory."""

    def __init__(self, source: Any, order: str | None = None, reading: Reading = AS_IT_COMES) -> None:
        self._order = order or "score"
        if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
            source = JobFolder(Path(source).expanduser())
        self._source = source if isinstance(source, JobFolder) else RunReader(source, order, reading)
        self.given = source
        self.job = self._source if isinstance(self._source, JobFolder) else None
        self.file = self._source.file if isinstance(self._source, RunReader) else None
        self._checksummed: Future[Input] | None = None
        if reading.columns and not (self.job or isinstance(source, Iterator)):
            self.sample()  # The named columns that it has must be known by the time the labels are read.

    @property
    def name(self) -> str | None:
        """Its path, or None for a run in memory."""
        return str(self.job.path) if self.job else self.file.given if self.file else None

    @property
    def has_grades_for_scores(self) -> bool:
        """Whether its scores look like labels, which is known once it has been read."""
        return isinstance(self._source, RunReader) and self._source.has_grades_for_scores

    @property
    def can_list_empty(self) -> bool:
        """Whether its format can list a query with no hits, which is known once it has been read."""
        return isinstance(self._source, RunReader) and self._source.can_list_empty

    @property
    def tag(self) -> str | None:
        """The last column of its TREC lines, which is known once it has been read."""
        return self._source.tag if isinstance(self._source, RunReader) else None

    def start_checksum(self) -> None:
        """Take a file's checksum on a thread. Taking it after the file is parsed makes a large run a fifth slower."""
        if self.file and self._checksummed is None:
            pool = ThreadPoolExecutor(1)
            self._checksummed = pool.submit(self.file.as_input)
            pool.shutdown(wait=False)

    def as_input(self) -> Input:
        if self._checksummed:
            return awaited(self._checksummed)
        return self.job.run_input if self.job else self.file.as_input() if self.file else IN_MEMORY

    def map(self, consume: Callable[[Run], T]) -> list[T]:
        """Call `consume` on blocks of whole queries, maybe from several threads, and return the results."""

        def consume_rounded(block: Run) -> T:
            return consume(self._rounded(block))

        if isinstance(self._source, JobFolder):
            return self._source.map_run(consume_rounded, self._order)
        return self._source.map(consume_rounded)

    def whole(self) -> Run:
        source = self._source
        return self._rounded(source.whole_run(self._order) if isinstance(source, JobFolder) else source.whole())

    def _rounded(self, run: Run) -> Run:
        return run.in_float32() if self._order == "float32" else run

    @quietly()
    def sample(self) -> Run:
        """Return the first hit of some hundred queries, or of all if there are fewer, and read no further."""
        blocks: list[Run] = []

        def keep(block: Run) -> None:
            blocks.append(block.cut(1))
            if sum(len(kept.qids) for kept in blocks) >= _SAMPLED_QUERIES:
                raise _EnoughRead

        with suppress(_EnoughRead):
            self.map(keep)
        return Run.joined(list(blocks))


_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip", ".lz4"}
_FILE_TYPES = {
    ".trec", ".run", ".runs", ".res", ".result", ".results", ".out", ".txt", ".tsv", ".csv", ".json", ".jsonl",
    ".ndjson", ".parquet", ".xlsx",
}  # fmt: skip
"""Any other ending is part of the name, as in v1.2 or TREC's input.bm25."""


def default_name(path: str | os.PathLike[str]) -> str:
    """Return the name of a file or folder, less the endings that only tell its type."""
    if path == "-":
        return "stdin"
    name = Path(path)
    for endings in (_COMPRESSED, _FILE_TYPES):
        if name.suffix.lower() in endings:
            name = name.with_suffix("")
    return name.name or os.fspath(path)


def split_name(run: Any) -> tuple[str | None, Any]:
    """Split NAME=PATH. Both may hold '=', so the split is the one that leaves a real path."""
    if not isinstance(run, str) or "=" not in run or Path(run).expanduser().exists():
        return None, run
    splits = [(run[:at], run[at + 1 :]) for at, char in enumerate(run) if char == "="]
    name, path = next((split for split in splits if Path(split[1]).expanduser().exists()), splits[0])
    if not name or not path:
        raise InputError(f"Cannot read --run '{run}'. Write it as NAME=PATH.")
    return name, path


def named_runs(given: Mapping[str, Any] | Sequence[Any], baseline: str | None) -> tuple[dict[str, Any], str | None]:
    """Return the runs by name, and the baseline's name among them.

    A run has the name that was typed, or else its job's `name`, or else the shortest part of its path that tells it
    from the others. The baseline may be given by its folder's name as well as its job's.
    """
    if isinstance(given, Mapping):
        return dict(given), baseline
    pairs = [split_name(run) for run in given]
    choices = [[name] if name else _possible_names(run, number) for number, (name, run) in enumerate(pairs, 1)]
    runs, job_names = {}, {}
    for (typed, run), own in zip(pairs, choices, strict=True):
        taken = {name for other in choices if other is not own for name in other}
        name = next((name for name in own if name not in taken), own[-1])
        if name in runs:
            raise InputError(f"Two runs are named '{name}'. Name them apart with --run NAME=PATH.")
        runs[name] = run
        job_names[name] = None if typed else _job_name(run)
    in_use = [*runs, *job_names.values()]
    renamed = {old: new for old, new in job_names.items() if new and in_use.count(new) == 1}
    return {renamed.get(name, name): run for name, run in runs.items()}, renamed.get(baseline or "", baseline)


def _possible_names(run: Any, number: int) -> list[str]:
    if isinstance(run, str | os.PathLike):
        return [default_name(run), Path(run).name, os.fspath(run)]
    return [f"run {number}"]


def _job_name(run: Any) -> str | None:
    if not isinstance(run, str | os.PathLike):
        return None
    record = Path(run).expanduser() / RECORD_FILE
    return read_stored(record, JobRecord).name if os.path.isfile(record) else None  # noqa: PTH113 (Path.is_file raises on some bad names)


def unnamed_runs(given: Any) -> list[Any]:
    """Return one run or several as a list, for a command that has no use for the NAME of NAME=PATH."""
    return [split_name(run)[1] for run in (given if isinstance(given, list | tuple) else [given])]


def named_corpus(options: Options, wanted: Collection[str]) -> "Corpus | None":
    names = options.corpus_names
    if not names:
        return None
    from ranktrial.datasets.corpus import CorpusChoices, file_corpus  # Most commands name none.

    return file_corpus(names, CorpusChoices(encoding=options.encoding, known_ids=lambda: wanted))


def named_files(options: Options, own_files: Iterable[Any] = ()) -> "SpanFiles | None":
    """Return the files to locate spans in, less `own_files`: the command's other inputs, which hold the quotes."""
    names = options.corpus_names
    if not names:
        return None
    from ranktrial.datasets.folders import FolderFilter
    from ranktrial.datasets.span_files import SpanFiles

    inputs = [Path(name).expanduser().resolve() for name in own_files if isinstance(name, str | os.PathLike)]
    chosen = FolderFilter(label_files=inputs, outputs_among=outputs_among)
    return SpanFiles([Path(name).expanduser() for name in names], chosen, options.encoding)


class RunLabels:
    """A loader of the labels and queries that some runs are scored with."""

    def __init__(self, jobs: Sequence[JobFolder], qrels: Any, options: Options, runs: Iterable[Any] = ()) -> None:
        """Read the queries. `runs` name the runs' files, which are no part of the corpus."""
        if callable(as_search(options.chosen["truth"])):
            raise InputError("truth is a search function or a retriever. Give its hits as a run, or run it as a job.")
        self._truth = (
            RunSource(options.chosen["truth"], options.chosen["order"], options.reading) if options.has_truth else None
        )
        asking = [*jobs, self._truth.job] if self._truth and self._truth.job else jobs
        check_query_ids(asking)
        self._jobs = jobs
        self._given = _sources(qrels)
        self._options = options
        self._span_files = named_files(options, [*self._given, *_sources(options.chosen["add_qrels"]), *runs])
        if options.chosen["no_qrels"] and (self._given or options.adds_labels):
            raise InputError("--no-qrels leaves all labels out, and some were given. Keep one of the two.")
        self._asked: list[Query] = []
        if options.chosen["query_file"] is not None:
            file = open_input(options.chosen["query_file"], options.encoding)
            self._asked += read_any_queries(file, options.reading)
        if options.query_texts is not None:
            self._asked += queries_in(options.query_texts)
        options.slicing.refuse_ambiguous_weights(self._asked)
        of_jobs = [query for job in asking for query in job.queries]
        self._queries = list({query.id: query for query in (*of_jobs, *self._asked)}.values())

    def shared(self, default: Sequence[str] = (DEFAULT_QRELS,), runs: Collection[RunSource] = ()) -> LoadedLabels:
        """Load one set of labels for all the runs. `default` is for `runs` that have no job folder."""
        chosen = self._options.chosen
        if self._truth:
            return self._of_truth(self._truth)
        if chosen["no_qrels"]:
            return self._loaded([])
        if self._given:
            loaded = self._loaded(self._given)
            self._tell_of_replaced_labels(loaded.labels)
            return loaded
        if self._jobs:
            return self._of_jobs()
        if chosen["add_qrels"] is not None:
            raise InputError("--add-qrels adds to a job folder's labels. With bare runs, give each file as --qrels.")
        if not default or chosen["model_qrels"] is not None or chosen["audit"]:
            return self._loaded([])
        return self._default_for(runs)

    def of_each(self) -> list[LoadedLabels]:
        """Load the labels of each of a sweep's jobs on one dataset, which may have set different queries aside."""
        if self._given or self._truth or self._options.chosen["no_qrels"] or had_different_labels(self._jobs):
            return [self.shared()] * len(self._jobs)
        for job in self._jobs:
            job.warn_if_labels_changed()
        return [self._loaded(_labels_of(job)) for job in self._jobs]

    def _of_truth(self, truth: RunSource) -> LoadedLabels:
        """Return the top hits of a run as labels."""
        depth = self._options.truth_depth
        blocks = truth.map(lambda block: block.hits(depth))
        qrels = {qid: {doc: 1.0 for doc, _ in hits} for block in blocks for qid, hits in block.items() if hits}
        if not qrels:
            raise InputError(f"--truth: {truth.name or 'the run'} has no hits, so there is nothing to find.")
        loaded = load_labels([], self._queries, self._options.reading)
        labels, asked = Labels(qrels, are_truth=True), [query.id for query in self._asked]
        return replace(loaded, labels=labels, inputs=[truth.as_input()], asked=asked)

    def _of_jobs(self) -> LoadedLabels:
        first = next((job for job in self._jobs if job.record.is_labelled), self._jobs[0])
        alike = [job for job in self._jobs if job.record.is_labelled and job.record.spans == first.record.spans]
        if not had_different_labels(alike):
            first.warn_if_labels_changed()
            return self._loaded(_labels_of(first))
        jobs = oldest_first(alike)
        for job in jobs:
            job.warn_if_labels_changed()
        # The user's scale must reach a job that lacks one before the merge converts the others' labels to that job's.
        is_mixed = len({job.labels.labels.scale.is_known for job in jobs}) > 1
        loaded = self._loaded([merged_labels(jobs, self._options.reading.scale if is_mixed else None)])
        origins = {job.labels.origin.sha256: job.labels.origin for job in jobs}
        return replace(loaded, inputs=[*origins.values(), *loaded.inputs[1:]])

    def _default_for(self, runs: Collection[RunSource]) -> LoadedLabels:
        """Load MS MARCO's labels, and refuse a run that is of something else."""
        samples = [run.sample() for run in runs]
        for run, sample in zip(runs, samples, strict=True):
            refuse_unlike_ms_marco(run.name or "the run", sample)
        loaded = self._loaded([DEFAULT_QRELS])
        for run, sample in zip(runs, samples, strict=True):
            if not is_mostly_labelled(sample.qids, loaded.labels):
                qids = [qid for block in run.map(lambda block: block.qids) for qid in block]
                refuse_other_split(run.name or "the run", qids, loaded.labels)
        return loaded

    def _tell_of_replaced_labels(self, labels: Labels) -> None:
        """Say that the jobs' own labels were set aside. Fewer than those were probably meant to be added."""
        lost = [job for job in self._jobs if not labels.includes(readable_labels(job))]
        if not lost:
            return
        queries = counted(len(labels.judged_qids()), "query", "queries")
        others = " and the other jobs" if len(lost) > 1 else ""
        fact = f"--qrels replaced the labels of {lost[0].path}{others} by labels on {queries}."
        if _number_of(labels) < _number_of(readable_labels(lost[0])):
            warn(f"{fact} To keep a job's own and add to them, use --add-qrels.")
        else:
            note(fact)

    def _loaded(self, sources: Sequence[Any]) -> LoadedLabels:
        options = self._options
        sources = list(map(with_known_sources, [*sources, *_sources(options.chosen["add_qrels"])]))
        sources += map(ByModel, _sources(options.chosen["model_qrels"]))
        loaded = load_labels(sources, self._queries, options.reading, self._span_files)
        options.reading.columns.check_all_found()
        return replace(loaded, asked=[query.id for query in self._asked])


def _sources(qrels: Any) -> list[Any]:
    """Return each source of labels. A list is several files, or else the rows of one table."""
    several = isinstance(qrels, list | tuple) and qrels and all(isinstance(s, str | os.PathLike) for s in qrels)
    return list(qrels) if several else [] if qrels is None else [qrels]


def _labels_of(job: JobFolder) -> list[LabelFile]:
    """Return a job's label file, if it has labels. It is always read, so that labels typed into it are noticed."""
    return [] if job.labels.labels.is_empty and not job.record.spans else [job.labels]


def _number_of(labels: Labels) -> int:
    return sum(map(len, labels.qrels.values())) + sum(map(len, (labels.spans or {}).values()))
