"""Job folders and sweep folders, read back."""

from dataclasses import dataclass
from pathlib import Path

from ranktrial.core.records import Json, Query
from ranktrial.errors import InputError
from ranktrial.formats.queries import read_queries
from ranktrial.formats.text.json_files import read_object
from ranktrial.formats.text.text_file import TextFile
from ranktrial.formats.version import FORMAT_VERSION

RUN_FILE = "run.tsv"
METRICS_FILE = "metrics.json"
CONFIG_FILE = "config.yaml"
QUERIES_FILE = "queries.jsonl"
QRELS_FILE = "qrels.txt"
QUESTIONS_FILE = "questions.json"
SPAN_RESULTS_FILE = "search_results.json"
DETAILS_FILE = "details.json"
SWEEP_FILE = "sweep.json"


def read_stored(path: Path, key: str, what: str) -> Json:
    stored = read_object(TextFile(path), key, what)
    version = stored.get("format_version")
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}; this release reads up to {FORMAT_VERSION}. Upgrade.")
    return stored


@dataclass(frozen=True)
class JobFolder:
    path: Path
    summary: Json

    @classmethod
    def open(cls, path: Path) -> "JobFolder":
        if (path / SWEEP_FILE).is_file() and not (path / RUN_FILE).is_file():
            raise InputError(f"{path} is a sweep's folder. Name one of its jobs, such as {path / '0'}.")
        if not (path / RUN_FILE).is_file() or not (path / METRICS_FILE).is_file():
            raise InputError(f"{path} is not a finished job's folder: it lacks {RUN_FILE} or {METRICS_FILE}.")
        return cls(path, read_stored(path / METRICS_FILE, "metrics", "a job's metrics"))

    @property
    def has_hits(self) -> bool:
        return (self.path / RUN_FILE).stat().st_size > 0

    @property
    def labels_path(self) -> Path:
        return self.path / (QUESTIONS_FILE if (self.path / QUESTIONS_FILE).is_file() else QRELS_FILE)

    def queries(self) -> list[Query]:
        """Every query that the job asked, found or not."""
        return read_queries(TextFile(self.path / QUERIES_FILE))

    def details(self) -> Json:
        """`titles` by document and `requests` by query, for reports."""
        path = self.path / DETAILS_FILE
        return read_stored(path, "titles", "a job's details") if path.is_file() else {"titles": {}, "requests": {}}
