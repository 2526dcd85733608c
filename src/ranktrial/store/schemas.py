"""What the JSON files of job and sweep folders hold, and how they are checked when read.

The record of a job that has no job_record.json is rebuilt from its other files.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ranktrial.comparison.gates import GateResult
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.labels import Labels, ModelGrade
from ranktrial.core.records import Json
from ranktrial.core.scale import UNKNOWN, Scale
from ranktrial.datasets.labels import labels_fingerprint
from ranktrial.errors import InputError, shorten
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.options import JobSettings
from ranktrial.runtime.files import json_text, write_text
from ranktrial.store.file_names import CONFIG_FILE, METRICS_FILE, RUN_FILE

T = TypeVar("T")


@dataclass(frozen=True)
class JobRecord:
    settings: JobSettings
    facts: JobFacts
    gates: list[GateResult]
    warnings: list[str]
    spans: bool
    label_files: list[str]
    """Where its labels came from. Empty for a job that had none."""
    checksums: dict[str, str] = field(default_factory=dict)
    """The checksums of the files that figures are computed from."""
    true_scores: str | None = None
    """A fingerprint of the scores in `JobDetails`."""
    label_sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """Who gave each label that no person gave."""
    model_grades: dict[str, dict[str, ModelGrade]] = field(default_factory=dict)
    rerankers: list[str] = field(default_factory=list)
    """All that may name its reranker: a model, a function and the function's params."""
    shadowed_fields: dict[str, Json] = field(default_factory=dict)
    """Each query's own fields named id or text, for which queries.jsonl has no room."""
    name: str | None = None
    """The job's name, if its config gave one."""
    scale: Scale = UNKNOWN

    @property
    def is_labelled(self) -> bool:
        return bool(self.label_files)


@dataclass(frozen=True)
class StoredRunName:
    """The name of a job's run, which only metrics.json holds."""

    run_name: str


@dataclass(frozen=True)
class StoredMeans:
    """The figures in a job's metrics.json."""

    metrics: dict[str, float | None]


@dataclass(frozen=True)
class _Selection:
    best: str | None
    verdict: str | None
    sentence: str


@dataclass(frozen=True)
class StoredVerdict:
    """The verdict in a matrix.json or a comparison.json."""

    selection: _Selection | None


@dataclass(frozen=True)
class JobDetails:
    """What is large, and needed only by some commands."""

    titles: dict[str, str] = field(default_factory=dict)
    requests: Mapping[str, Json] = field(default_factory=dict)
    scores: dict[str, list[float]] = field(default_factory=dict)
    """The true scores of each query whose scores count down in run.tsv."""
    milliseconds: dict[str, float] = field(default_factory=dict)
    span_texts: dict[str, str] = field(default_factory=dict)
    """The texts of the first hits and the true spans, by id."""
    span_tokens: dict[str, int] = field(default_factory=dict)
    """The number of tokens in each hit that a budget counted."""
    fields: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)
    """The values of show_fields, by query, document and field."""


@dataclass(frozen=True)
class TrialRecord:
    folder: str
    overrides: dict[str, str]
    error: str | None = None
    status: int = 0
    held_out: list[str] | None = None
    name: str | None = None


@dataclass(frozen=True)
class SweepRecord:
    baseline: str | None
    jobs: list[TrialRecord]


@dataclass(frozen=True)
class TrialOutcome:
    """What a sweep's job leaves for the sweep, which may run on another machine."""

    token: str
    """The random token of the sweep that ran it."""
    arguments: list[str]
    job: TrialRecord


def stored_form(record: object) -> Json:
    return {"format_version": FORMAT_VERSION, **msgspec.to_builtins(record, enc_hook=str)}


def write_stored(path: Path, record: object) -> None:
    write_text(path, json_text(stored_form(record)))


def read_stored(path: Path, schema: type[T], decode: Callable[[str], Any] = msgspec.json.decode) -> T:
    try:
        stored = decode(path.read_text(encoding="utf-8-sig"))
        if (version := msgspec.convert(stored, _Versioned).format_version) <= FORMAT_VERSION:
            return msgspec.convert(stored, schema)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({shorten(str(error))}). Restore it, or run it again.") from None
    raise InputError(f"{path} has format_version {version}; this release reads up to {FORMAT_VERSION}. Upgrade.")


class _Requests(Mapping[str, Json]):
    """Each query's requests, decoded when they are asked for. As objects they take six times the memory."""

    def __init__(self) -> None:
        self.texts: dict[str, msgspec.Raw] = {}

    def __getitem__(self, qid: str) -> Json:
        return msgspec.json.decode(self.texts[qid], type=dict)

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)


def read_details(path: Path) -> JobDetails:
    requests = _Requests()

    def decode(text: str) -> Json:
        parts = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        requests.texts = msgspec.json.decode(parts.pop("requests", b"{}"), type=dict[str, msgspec.Raw])
        return {name: msgspec.json.decode(part) for name, part in parts.items()}

    return replace(read_stored(path, JobDetails, decode), requests=requests)


@dataclass(frozen=True)
class _Versioned:
    format_version: int


class _Settings(JobSettings, total=False):
    labels: str


@dataclass(frozen=True)
class _Counts:
    n_positive_qrels_qids: int


@dataclass(frozen=True, kw_only=True)
class _Summary(JobFacts):
    settings: _Settings
    coverage: _Counts
    gates: list[GateResult]
    warnings: list[str]
    inputs: dict[str, str]
    input_sha256: dict[str, str]


class FolderWithoutRecord:
    """A job folder with no record. Only run.tsv has a checksum, so counts and a fingerprint check the other files."""

    def __init__(self, folder: Path) -> None:
        self._summary = read_stored(folder / METRICS_FILE, _Summary)
        self._metrics, self._dataset = _groups(folder / CONFIG_FILE, "metrics", "dataset")

    def record(self) -> JobRecord:
        summary, scored = self._summary, self._summary.settings
        settings = JobSettings(
            measures=scored["measures"],
            min_relevance=scored.get("min_relevance"),
            gain=scored.get("gain"),
            min_overlap=scored.get("min_overlap"),
            test=None if self._metrics.get("test") == "t" else self._metrics.get("test"),
            segment_by=self._dataset.get("segment_by") or None,
            weight_field=self._dataset.get("weight_field"),
        )
        run_checksum = summary.input_sha256.get(summary.inputs.get("run", ""))
        return JobRecord(
            settings,
            JobFacts(summary.index, summary.search, summary.latency, summary.provenance),
            summary.gates,
            summary.warnings,
            spans=scored.get("labels") == "spans",
            label_files=summary.inputs.get("qrels", "").split(" + "),
            checksums={RUN_FILE: run_checksum} if run_checksum else {},
        )

    def lacks_queries(self, labels: Labels) -> bool:
        return len(labels.positive_qids()) < self._summary.coverage.n_positive_qrels_qids

    def had_other_labels(self, labels: Labels) -> bool:
        """Return whether the labels have changed. With max_queries the folder holds too few of them to tell."""
        holds_all = self._dataset.get("max_queries", 0) is None
        return holds_all and labels_fingerprint(labels) != self._summary.provenance.fingerprints.labels


def _groups(config: Path, *names: str) -> list[Json]:
    import yaml

    try:
        tree = yaml.safe_load(config.read_bytes()) if config.is_file() else {}
        return [dict(tree.get(name) or {}) for name in names]
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        raise InputError(f"{config} is damaged. Restore it, or run the job again.") from None
