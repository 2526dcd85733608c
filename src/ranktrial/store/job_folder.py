"""Writing the folders of jobs and sweeps, finding them, and reading them back.

Their files never go through a reader that guesses the format.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ranktrial.core.job_facts import Improvement
from ranktrial.core.labels import Labels, Pair
from ranktrial.core.records import Input, Json, Query
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.formats.inputs import Reading
from ranktrial.formats.label_collector import LabelFile
from ranktrial.formats.label_tables import qrels_lines, read_written_qrels
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.queries import WRITTEN_KEYS, query_lines, read_queries, read_written_queries
from ranktrial.formats.questions import questions_json, read_questions
from ranktrial.formats.rag_results import results_json
from ranktrial.formats.runs import map_written_run, trec_lines
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.retrieval.documents import Documents
from ranktrial.runtime.files import FileSet, Text, compact_json, fingerprint, has_checksum, json_lines, json_text
from ranktrial.runtime.work import SharedWork
from ranktrial.scoring.spans import spans_of
from ranktrial.store.file_names import (
    CONFIG_FILE,
    DETAILS_FILE,
    DOCUMENTS_FILE,
    HELD_OUT_FOLDER,
    IMPROVED_FOLDER,
    IMPROVEMENT_FILE,
    METRICS_FILE,
    OUTCOME_FILE,
    QRELS_FILE,
    QUERIES_FILE,
    QUESTIONS_FILE,
    RECORD_FILE,
    RUN_FILE,
    SPAN_RESULTS_FILE,
    SWEEP_FILE,
)
from ranktrial.store.schemas import (
    FolderWithoutRecord,
    JobDetails,
    JobRecord,
    StoredRunName,
    SweepRecord,
    TrialOutcome,
    read_details,
    read_stored,
    stored_form,
)

T = TypeVar("T")


@dataclass(frozen=True)
class JobContents:
    """Everything that a job writes to its folder, apart from its record and its report."""

    config_yaml: str
    queries: list[Query]
    labels: Labels
    run: Run
    span_depth: int
    """The number of spans that each question gets in search_results.json."""
    documents: Documents
    details: JobDetails
    """Its details, without the true scores, which are found while the run is written."""


def add_job(files: FileSet, record: JobRecord, contents: JobContents) -> JobRecord:
    """Add a job's files to the set, and return its record with their checksums.

    The caller adds the report, whose metrics.json marks the job as finished.
    """
    labels, queries = contents.labels, contents.queries
    true_scores: dict[str, list[float]] = {}
    texts: dict[str, Text] = {
        RUN_FILE: trec_lines(contents.run, "ranktrial", true_scores),
        QUERIES_FILE: query_lines(queries),
    }
    if labels.spans is None:
        texts[QRELS_FILE] = qrels_lines(labels)
    else:
        texts[QUESTIONS_FILE] = json_text(questions_json(labels, queries))
        found = {qid: spans_of(doc for doc, _ in hits) for qid, hits in contents.run.hits(contents.span_depth).items()}
        files.add(SPAN_RESULTS_FILE, json_text(results_json(found, queries, contents.span_depth)))
    if contents.documents:
        texts[DOCUMENTS_FILE] = json_lines(_document_rows(contents.documents))
    for name, text in texts.items():
        files.add(name, text)
    record = replace(
        record,
        checksums={name: files.sha256(name) for name in texts},
        true_scores=fingerprint(true_scores),
        label_sources=labels.sources,
        model_grades=labels.model_grades,
        scale=labels.scale,
        shadowed_fields=_shadowed_fields(queries),
    )
    files.add(CONFIG_FILE, contents.config_yaml)
    milliseconds = {qid: round(float(spent), 3) for qid, spent in contents.details.milliseconds.items()}
    details = replace(contents.details, scores=true_scores, milliseconds=milliseconds)
    files.add(DETAILS_FILE, [compact_json(stored_form(details)), "\n"])
    files.add(RECORD_FILE, json_text(stored_form(record)))
    return record


def _shadowed_fields(queries: list[Query]) -> dict[str, Json]:
    """Return each query's fields whose names clash with the keys of queries.jsonl."""
    shadowed: dict[str, Json] = {}
    for query in queries:
        fields = {name: value for name, value in query.fields.items() if name in WRITTEN_KEYS}
        if fields:
            shadowed[query.id] = fields
    return shadowed


def _document_rows(documents: Documents) -> Iterable[Json]:
    """Return one row for each version of a document, with all the queries that retrieved that version."""
    rows: dict[tuple[str, str], Json] = {}
    for (qid, doc), fields in documents.items():
        rows.setdefault((doc, fingerprint(fields)), {"id": doc, "qids": [], "fields": fields})["qids"].append(qid)
    return rows.values()


class JobFolder:
    """A finished job's folder. Each file is checked against the job's record when it is first read."""

    def __init__(self, path: Path, shared: SharedWork | None = None) -> None:
        """Open the folder. A sweep's jobs mostly have the same queries and labels, which `shared` then holds once."""
        if (path / SWEEP_FILE).is_file() and not (path / RUN_FILE).is_file():
            raise InputError(f"{path} is a sweep's folder. Name one of its jobs, such as {path / '0'}.")
        if not (path / RUN_FILE).is_file() or not (path / METRICS_FILE).is_file():
            raise InputError(f"{path} is not a finished job's folder: it lacks {RUN_FILE} or {METRICS_FILE}.")
        self.path, self._shared = path, shared or SharedWork()
        self.own_scores: Scores | None = None
        """The job's scores, if it has just run in this process."""
        self._older = None if (path / RECORD_FILE).is_file() else FolderWithoutRecord(path)
        self.record = self._older.record() if self._older else read_stored(path / RECORD_FILE, JobRecord)

    @cached_property
    def queries(self) -> list[Query]:
        """Every query that the job searched for, whether or not it found anything."""
        file, origin = self._intact(QUERIES_FILE)
        queries = self._shared.once("queries", origin.sha256, lambda: read_written_queries(file))
        if len(queries) != self.record.facts.latency.queries:
            raise self._damaged(QUERIES_FILE)
        shadowed = self.record.shadowed_fields
        return [replace(q, fields={**q.fields, **shadowed[q.id]}) if q.id in shadowed else q for q in queries]

    @cached_property
    def labels(self) -> LabelFile:
        name = QUESTIONS_FILE if self.record.spans else QRELS_FILE
        file, origin = self._intact(name)
        stored = _recorded_labels(file, origin, self.record, self._shared)
        if self._older and self._older.lacks_queries(stored.labels):
            raise self._damaged(name)
        return stored

    @cached_property
    def run_name(self) -> str:
        return read_stored(self.path / METRICS_FILE, StoredRunName).run_name

    @property
    def is_cross_validated(self) -> bool:
        """Whether it is the job in which `improve` searched each fold of the queries in another way."""
        return _is_of_improve(self.path.resolve(), HELD_OUT_FOLDER)

    def config_yaml(self) -> str:
        """Return the text of config.yaml, or an empty string if it is gone, since no figure depends on it."""
        path = self.path / CONFIG_FILE
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""

    def warn_if_labels_changed(self) -> None:
        if self._older and self._older.had_other_labels(self.labels.labels):
            warn(f"{self.labels.origin.path} seems to have changed since the job wrote it.")

    @cached_property
    def details(self) -> JobDetails:
        path = self.path / DETAILS_FILE
        return read_details(path) if path.is_file() else JobDetails()

    def documents(self, pairs: Iterable[Pair]) -> Documents:
        if DOCUMENTS_FILE not in self.record.checksums or not (self.path / DOCUMENTS_FILE).is_file():
            return {}
        wanted = set(pairs)
        file, _ = self._intact(DOCUMENTS_FILE)
        rows = map(json.loads, file.lines())
        return {(qid, row["id"]): row["fields"] for row in rows for qid in row["qids"] if (qid, row["id"]) in wanted}

    @cached_property
    def _run_file(self) -> tuple[TextFile, Input]:
        return self._intact(RUN_FILE)

    @property
    def run_input(self) -> Input:
        return Input(str(self.path), self._run_file[1].sha256)

    def map_run(self, consume: Callable[[Run], T], order: str = "score") -> list[T]:
        """Call `consume` on blocks of whole queries, and last on the queries with no hits, and return its results."""
        found = map_written_run(self._run_file[0], order, lambda run: (run.qids, consume(run)))
        answered = {qid for qids, _ in found for qid in qids}
        unanswered = Run.from_hits({query.id: [] for query in self.queries if query.id not in answered})
        return [*(result for _, result in found), consume(unanswered)]

    def whole_run(self, order: str = "score") -> Run:
        """Return the whole run. When it is ordered by score, it has the scores that the search gave."""
        if self.record.true_scores not in (None, fingerprint(self.details.scores)):
            raise self._damaged(DETAILS_FILE)
        true_scores = self.details.scores if order == "score" else {}
        run = Run.joined(self.map_run(lambda block: block, order))
        scores = run.scores.copy()
        for qid, start, end in zip(run.qids, run.offsets, run.offsets[1:], strict=False):
            if qid in true_scores:
                scores[start:end] = true_scores[qid]
        return Run(run.qids, run.offsets, run.docs, scores)

    def _intact(self, name: str) -> tuple[TextFile, Input]:
        """Open one of the job's files, and raise if it does not match its recorded checksum."""
        file = TextFile(self.path / name)
        origin = file.as_input()
        expected = self.record.checksums.get(name, origin.sha256)
        if expected != origin.sha256 and not has_checksum(file.path, expected or ""):
            raise self._damaged(name)
        return file, origin

    def _damaged(self, name: str) -> InputError:
        other_labels = " To score with other labels, give them as --qrels or --add-qrels."
        return InputError(
            f"{self.path / name} is not as the job wrote it: it was cut short or changed. "
            f"Restore it, or run the job again.{other_labels if name in (QRELS_FILE, QUESTIONS_FILE) else ''}"
        )


def _recorded_labels(file: TextFile, origin: Input, record: JobRecord, shared: SharedWork) -> LabelFile:
    if record.spans:
        labels = read_questions(file).labels
    else:
        labels = Labels(shared.once("qrels", origin.sha256, lambda: read_written_qrels(file)))
    labels = replace(labels, sources=record.label_sources, model_grades=record.model_grades, scale=record.scale)
    return LabelFile(labels, origin=origin, is_scaled=True)


def with_known_sources(source: T) -> T | LabelFile:
    """Return a job's own qrels.txt with what the record knows of its labels, and any other source unchanged.

    Only the record has a model's own grades and its reasons.
    """
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else Path()
    if path.name != QRELS_FILE or not (path.is_file() and path.with_name(RECORD_FILE).is_file()):
        return source
    record = read_stored(path.with_name(RECORD_FILE), JobRecord)
    if not record.label_sources:
        return source
    if has_checksum(path, record.checksums.get(QRELS_FILE) or ""):
        file = TextFile(path)
        return _recorded_labels(file, file.as_input(), record, SharedWork())
    edited = QrelsReader(path).read()
    sources = {}
    for qid, by_document in record.label_sources.items():
        remaining = edited.labels.qrels.get(qid, ())
        sources[qid] = {doc: given_by for doc, given_by in by_document.items() if doc in remaining}
    return replace(edited, labels=replace(edited.labels, sources=sources))


def read_any_queries(file: TextFile, reading: Reading) -> list[Query]:
    """Read a query file that the user names. A job's own queries.jsonl is read exactly as it was written."""
    is_in_a_job = file.path.name == QUERIES_FILE and all(
        file.path.with_name(name).is_file() for name in (RUN_FILE, DETAILS_FILE)
    )
    if is_in_a_job and not reading.query_field:
        return read_written_queries(file)
    return read_queries(file, reading)


def is_sweep(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and (Path(path).expanduser() / SWEEP_FILE).is_file()


def held_out_twin(job: Any) -> Path | None:
    """Return the job that has this one's rankings on held-out queries, if `improve` fitted it to all of its own."""
    path = Path(job).expanduser().resolve() if isinstance(job, str | os.PathLike) else None
    return path.with_name(HELD_OUT_FOLDER) if path and _is_of_improve(path, IMPROVED_FOLDER) else None


def refuse_held_out(job: JobFolder) -> None:
    """Refuse the job of `improve` whose rankings come from several searches, where one is to be asked again."""
    if job.is_cross_validated:
        improved = job.path.parent / IMPROVED_FOLDER
        raise InputError(f"{job.path} was searched in another way for each fold of the queries. Give {improved}.")


def _is_of_improve(job: Path, name: str) -> bool:
    return job.name == name and (job / OUTCOME_FILE).is_file() and (job.parent / IMPROVEMENT_FILE).is_file()


def read_outcomes(folder: Path, token: str) -> list[TrialOutcome]:
    """Read, in order, the outcomes of the sweep with this token. A job that was kept as an input has another."""
    paths = (path for path in folder.glob(f"*/{OUTCOME_FILE}") if token.encode() in path.read_bytes())
    outcomes = sorted(
        (read_stored(path, TrialOutcome) for path in paths),
        key=lambda outcome: int(outcome.job.folder) if outcome.job.folder.isdecimal() else -1,
    )
    numbers = [outcome.job.folder for outcome in outcomes if outcome.job.folder.isdecimal()]
    if not numbers or numbers != [str(number) for number in range(len(numbers))]:
        raise EngineError(
            f"Some jobs left nothing in {folder}. On several machines, output_dir must be a shared folder."
        )
    return outcomes


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.record = read_stored(path / SWEEP_FILE, SweepRecord)
        is_improved = (path / IMPROVEMENT_FILE).is_file()
        self.improvement = read_stored(path / IMPROVEMENT_FILE, Improvement) if is_improved else None
        shared = SharedWork()
        self.finished = {job.folder: JobFolder(path / job.folder, shared) for job in self.record.jobs if not job.error}
        for job in self.finished.values():
            if (job.path / RECORD_FILE).is_file() and not (job.path / OUTCOME_FILE).is_file():
                raise InputError(
                    f"{job.path} was run again outside the sweep, whose overrides no longer describe it. "
                    "Run the sweep again, or give its jobs as --run NAME=PATH."
                )


@dataclass(frozen=True)
class DatedJob:
    """A stored job, with the name that a history shows for it and the time that it ran."""

    name: str
    job: JobFolder
    time: datetime


def jobs_in_order(folders: Sequence[PathLike]) -> list[DatedJob]:
    """Return the folders' jobs, oldest first. Each job is named by its path within its folder."""
    found: dict[Path, tuple[str, Path]] = {}
    sweeps: list[Path] = []
    for folder in (Path(given).expanduser() for given in folders):
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. Give job folders, or a folder that holds them.")
        paths = list(_jobs_under(folder, sweeps))
        if not paths:
            raise InputError(f"{folder} holds no finished job. Give job folders, or a folder that holds them.")
        for path in paths:
            name = str(path if path == folder else path.relative_to(folder))
            found.setdefault(path.resolve(), (name, path))
    names_differ = len({name for name, _ in found.values()}) == len(found)
    jobs = [_dated(name if names_differ else str(path), JobFolder(path)) for name, path in found.values()]
    if sweeps:
        warn(
            f"Left out {counted(len(sweeps), 'sweep')} ({some_of(sweeps, 3)}): its jobs are trials, and not steps. "
            "Name a job's folder to add it."
        )
    undated = [dated.name for dated in jobs if dated.job.record.facts.provenance.time is None]
    if undated:
        warn(
            f"{some_of(undated, 3)} recorded no time, so the date of {METRICS_FILE} stands in. "
            "Copying changes that date, so check the order."
        )
    return sorted(jobs, key=lambda dated: dated.time)


def _jobs_under(root: Path, sweeps: list[Path]) -> Iterator[Path]:
    """Yield the job folders under the root. A sweep below the root is skipped, and added to `sweeps`."""
    for parent, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if RUN_FILE in files and METRICS_FILE in files:
            yield Path(parent)
        elif SWEEP_FILE in files and Path(parent) != root:
            sweeps.append(Path(parent))
            subfolders.clear()


def _dated(name: str, job: JobFolder) -> DatedJob:
    recorded = job.record.facts.provenance.time
    if recorded is None:
        return DatedJob(name, job, datetime.fromtimestamp((job.path / METRICS_FILE).stat().st_mtime, UTC))
    try:
        return DatedJob(name, job, datetime.fromisoformat(recorded).astimezone(UTC))
    except ValueError:
        raise InputError(f"{job.path} has a damaged time. Restore it, or run the job again.") from None
