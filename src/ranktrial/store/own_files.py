"""Which files of a folder an earlier command wrote."""

import filecmp
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from ranktrial.runtime.atomic_files import PARTIAL_NAME
from ranktrial.runtime.checksums import has_checksum
from ranktrial.store import file_names as names


@dataclass(frozen=True)
class _Marker:
    """A file whose content shows that ranktrial wrote it, by its JSON keys or by a text near its start."""

    keys: Sequence[str] = ()
    text: str = ""
    companions: Sequence[str] = ()
    """The report's other files that are written with it."""
    title: str = ""
    """A pattern for the start of the title of its report.md."""


_REPORT_MARKERS = {
    names.METRICS_FILE: _Marker(
        keys=["format_version", "run_name", "metrics"], companions=[names.MARKDOWN_FILE, names.PER_QUERY_FILE]
    ),
    names.COMPARISON_FILE: _Marker(
        keys=["format_version", "deltas", "selection"],
        companions=[names.MARKDOWN_FILE, names.PER_QUERY_FILE],
        title=".* against ",
    ),
    names.MATRIX_FILE: _Marker(
        keys=["format_version", "run_order"],
        companions=[names.MARKDOWN_FILE, names.MATRIX_CSV_FILE, names.PAIRWISE_FILE],
    ),
    names.HISTORY_FILE: _Marker(
        keys=["format_version", "jobs", "against_first"], companions=[names.MARKDOWN_FILE], title="History of "
    ),
    names.OVERVIEW_FILE: _Marker(
        keys=["format_version", "datasets", "rows"],
        companions=[names.MARKDOWN_FILE, names.OVERVIEW_CSV_FILE],
        title="Sweep",
    ),
    names.JUNIT_FILE: _Marker(text='<testsuites name="ranktrial">', companions=[names.MARKDOWN_FILE]),
    names.PAGE_FILE: _Marker(text=" · ranktrial</title>"),
    names.FAULTS_FILE: _Marker(text=names.FAULTS_HEADING),
}
_JOB_MARKERS = {
    names.DETAILS_FILE: _Marker(keys=["format_version", "titles", "requests"]),
    names.RECORD_FILE: _Marker(keys=["format_version", "facts", "checksums"]),
}
_SWEEP_MARKERS = {
    names.SWEEP_FILE: _Marker(keys=["format_version", "baseline", "jobs"]),
    names.HYDRA_FILE: _Marker(text="provider: ranktrial:"),
    names.OUTCOME_FILE: _Marker(keys=["token", "arguments", "job"]),
}
_MARKERS = _REPORT_MARKERS | _JOB_MARKERS | _SWEEP_MARKERS


class OwnFiles:
    """The files in a folder that ranktrial wrote, as opposed to the user's.

    A name alone proves nothing, since other tools write metrics.json too. A file is ours if it is a marker, or is
    written with a marker that is there. Each list has a marker after the files that depend on it, so that the next
    command can finish an interrupted move. A list may name files that do not exist.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._markers = [name for name in _MARKERS if _is_marker(folder / name)]

    @property
    def is_job(self) -> bool:
        return self._has(*_JOB_MARKERS)

    @property
    def is_sweep(self) -> bool:
        return self._has(names.SWEEP_FILE)

    def swept_jobs(self) -> list[Path]:
        """Return the subfolders that hold a sweep's jobs."""
        return [
            path
            for path in _subfolders(self.folder)
            if (path.name.isdecimal() or path.name == names.UNTUNED_FOLDER) and _is_marker(path / names.OUTCOME_FILE)
        ]

    def report(self) -> list[Path]:
        """Return the files of the folder's report, and any that were left half written."""
        paths = [path for folder in self._dataset_folders() for path in OwnFiles(folder).report()]
        paths += [path for path in self.folder.glob(".*.partial") if PARTIAL_NAME.fullmatch(path.name)]
        if self._has(names.PAGE_FILE):
            charts = (self.folder / names.CHARTS_FOLDER).glob("*")
            paths += [path for path in charts if re.fullmatch(names.CHART_FILE, path.name)]
        markers = [name for name in self._markers if name in _REPORT_MARKERS]
        companions = [companion for name in markers for companion in _MARKERS[name].companions]
        return paths + self._paths([*companions, *markers])

    def everything(self, keeping: Collection[Path]) -> list[Path]:
        """Return the files of the folder's job, report and sweep.

        `keeping` holds the resolved paths that a command reads. A sweep's job that is among them is left out whole.
        """
        return [*self._job_files(keeping), *self.report(), *self._sweep_files(keeping)]

    def edited_labels(self) -> list[Path]:
        """Return the job's label files that somebody has edited, which may hold the only copy of some ratings."""
        if not self._has(names.RECORD_FILE):
            return []
        checksums = json.loads((self.folder / names.RECORD_FILE).read_bytes())["checksums"]
        written = (self.folder / name for name in (names.QRELS_FILE, names.QUESTIONS_FILE) if name in checksums)
        return [path for path in written if path.is_file() and not has_checksum(path, checksums[path.name])]

    def _job_files(self, keeping: Collection[Path]) -> list[Path]:
        if not self.is_job:
            return []
        own = [names.MARKDOWN_FILE, names.PER_QUERY_FILE, *names.job_files(self._has_spans())]
        if any((self.folder / name).resolve() in keeping for name in own):
            own.remove(names.DETAILS_FILE)  # A file that stays needs a marker, or it would count as the user's.
        if not self._has(names.RECORD_FILE, names.METRICS_FILE):
            # The job was moved to .previous, and only copies of what a failed command read were left here.
            own = [name for name in own if name == names.DETAILS_FILE or self._is_also_in_previous(name)]
        return OwnFiles(self.folder / names.BASELINE_FOLDER).report() + self._paths(own)

    def _sweep_files(self, keeping: Collection[Path]) -> list[Path]:
        jobs = self.swept_jobs()
        paths = []
        has_winner = self.is_sweep and any((job / names.RUN_FILE).is_file() for job in jobs)
        if has_winner or self._is_also_in_previous(names.WINNER_FILE):
            paths += [folder / names.WINNER_FILE for folder in (self.folder, *self._dataset_folders())]
        for job in jobs:
            if job.resolve() not in keeping:
                paths += OwnFiles(job).everything(keeping)
        if self._has(names.SWEEP_FILE, names.HYDRA_FILE):
            paths.append(self.folder / names.TUNER_FILE)
        return paths + self._paths([name for name in self._markers if name in _SWEEP_MARKERS])

    def _has(self, *markers: str) -> bool:
        """Return whether the folder has any of these markers."""
        return any(name in self._markers for name in markers)

    def _paths(self, file_names: list[str]) -> list[Path]:
        """Return the paths of these files, leaving out a report.md that is the user's."""
        return [self.folder / name for name in file_names if name != names.MARKDOWN_FILE or self._has_own_markdown]

    @cached_property
    def _has_own_markdown(self) -> bool:
        """Whether report.md has the title that goes with the marker beside it. Users write files of that name too."""
        pattern = next(filter(None, (_MARKERS[name].title for name in self._markers)), "")
        try:
            with (self.folder / names.MARKDOWN_FILE).open(errors="replace", encoding="utf-8") as file:
                title = file.readline()
            if self._has(names.METRICS_FILE):
                # The title is the run's name. Escaping changes its punctuation, but keeps its letters in order.
                name = json.loads((self.folder / names.METRICS_FILE).read_bytes())["run_name"]
                pattern = "".join(f"[^{letter}]*{letter}" for letter in re.findall("[a-zA-Z0-9]", str(name)))
        except OSError:
            return False
        return re.match(f"# {pattern}", title) is not None

    def _is_also_in_previous(self, name: str) -> bool:
        with suppress(OSError):
            return filecmp.cmp(self.folder / name, self.folder / names.PREVIOUS_FOLDER / name, shallow=False)
        return False

    def _dataset_folders(self) -> list[Path]:
        is_swept = self._has(names.SWEEP_FILE, names.OVERVIEW_FILE)
        return _subfolders(self.folder / names.DATASETS_FOLDER) if is_swept else []

    def _has_spans(self) -> bool:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return "labels" in json.loads((self.folder / names.METRICS_FILE).read_bytes())["settings"]
        return (self.folder / names.SPAN_RESULTS_FILE).exists() and not (self.folder / names.QRELS_FILE).exists()


def outputs_among(files: list[Path]) -> set[Path]:
    """Return those of the files that ranktrial wrote as a job, a sweep or a report."""
    folders = {file.parent for file in files}
    return {path for folder in folders for path in OwnFiles(folder).everything(keeping=())}.intersection(files)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_dir() and not path.is_symlink()]


def _is_marker(path: Path) -> bool:
    if not path.is_file():
        return False
    marker = _MARKERS[path.name]
    try:
        if marker.text:
            with path.open("rb") as file:
                return marker.text.encode() in file.read(1 << 16)
        found = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    except (OSError, ValueError, RecursionError):
        return False
    return all(key in found for key in marker.keys)
