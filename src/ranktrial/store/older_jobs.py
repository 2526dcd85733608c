"""The record of a job that has no job_record.json, from what its other files tell."""

from dataclasses import dataclass
from pathlib import Path

from ranktrial.comparison.gates import GateResult
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.labels import Labels
from ranktrial.core.records import Json
from ranktrial.datasets.label_loader import labels_fingerprint
from ranktrial.errors import InputError
from ranktrial.options import JobSettings
from ranktrial.store.file_names import CONFIG_FILE, METRICS_FILE, RUN_FILE
from ranktrial.store.schemas import JobRecord, read_stored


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
    """Its metrics.json has a checksum of run.tsv alone. For the other files, counts and a fingerprint must do."""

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
