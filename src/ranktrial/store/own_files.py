"""Which files of a folder an earlier run wrote. A name alone is no proof: other tools write metrics.json too."""

import filecmp
import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from ranktrial.runtime.atomic_files import PARTIAL_NAME
from ranktrial.runtime.checksums import has_checksum
from ranktrial.store import file_names as names

_KEYS = {
    names.METRICS_FILE: {"format_version", "run_name", "metrics"},
    names.COMPARISON_FILE: {"format_version", "deltas", "selection"},
    names.MATRIX_FILE: {"format_version", "run_order"},
    names.OVERVIEW_FILE: {"format_version", "datasets", "rows"},
    names.HISTORY_FILE: {"format_version", "jobs", "against_first"},
    names.DETAILS_FILE: {"format_version", "titles", "requests"},
    names.RECORD_FILE: {"format_version", "facts", "checksums"},
    names.SWEEP_FILE: {"format_version", "baseline", "jobs"},
    names.OUTCOME_FILE: {"token", "arguments", "job"},
}
_SIGNATURES = {
    names.PAGE_FILE: " · ranktrial</title>",
    names.JUNIT_FILE: '<testsuites name="ranktrial">',
    names.FAULTS_FILE: names.FAULTS_HEADING,
    names.HYDRA_FILE: "provider: ranktrial:",
}
_REPORT_COMPANIONS = {
    names.METRICS_FILE: [names.MARKDOWN_FILE, names.PER_QUERY_FILE],
    names.COMPARISON_FILE: [names.MARKDOWN_FILE, names.PER_QUERY_FILE],
    names.MATRIX_FILE: [names.MARKDOWN_FILE, names.MATRIX_CSV_FILE, names.PAIRWISE_FILE],
    names.OVERVIEW_FILE: [names.MARKDOWN_FILE, names.OVERVIEW_CSV_FILE],
    names.HISTORY_FILE: [names.MARKDOWN_FILE],
    names.JUNIT_FILE: [names.MARKDOWN_FILE],
    names.PAGE_FILE: [],
    names.FAULTS_FILE: [],
}
_TITLES = {names.COMPARISON_FILE: ".* against ", names.HISTORY_FILE: "History of ", names.OVERVIEW_FILE: "Sweep"}


class OwnFiles:
    """Some files show by their content who wrote them. These proofs vouch for the files written with them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._proofs = {name for name in (*_KEYS, *_SIGNATURES) if _is_proof(folder / name)}

    @property
    def is_job(self) -> bool:
        return not self._proofs.isdisjoint([names.DETAILS_FILE, names.RECORD_FILE])

    @property
    def is_sweep(self) -> bool:
        return names.SWEEP_FILE in self._proofs

    def swept_jobs(self) -> list[Path]:
        numbered = (
            path for path in _subfolders(self.folder) if path.name.isdecimal() or path.name == names.UNTUNED_FOLDER
        )
        return [path for path in numbered if _is_proof(path / names.OUTCOME_FILE)]

    def report(self) -> list[Path]:
        """Each proof after those that it vouches for, so that an interrupted removal can be finished."""
        proofs = [name for name in _REPORT_COMPANIONS if name in self._proofs]
        own = self._vouched_for([*(companion for name in proofs for companion in _REPORT_COMPANIONS[name]), *proofs])
        nested = [path for folder in self._dataset_folders() for path in OwnFiles(folder).report()]
        partial = [path for path in self.folder.glob(".*.partial") if PARTIAL_NAME.fullmatch(path.name)]
        drawn = (self.folder / names.CHARTS_FOLDER).glob("*") if names.PAGE_FILE in self._proofs else ()
        charts = [path for path in drawn if re.fullmatch(names.CHART_FILE, path.name)]
        return [*nested, *partial, *charts, *(self.folder / name for name in own)]

    def everything(self, keeping: Collection[Path]) -> list[Path]:
        """`keeping` holds resolved paths of files, and of job folders to leave whole. Proofs come last here too."""
        paths = self.report()
        if self.is_job:
            paths = [*OwnFiles(self.folder / names.BASELINE_FOLDER).report(), *self._job_files(keeping), *paths]
        has_winner = self.is_sweep and any((job / names.RUN_FILE).is_file() for job in self.swept_jobs())
        if has_winner or self._is_also_in_previous(names.WINNER_FILE):
            paths += [folder / names.WINNER_FILE for folder in (self.folder, *self._dataset_folders())]
        for job in self.swept_jobs():
            paths += [] if job.resolve() in keeping else OwnFiles(job).everything(keeping)
        if self.is_sweep or names.HYDRA_FILE in self._proofs:
            paths.append(self.folder / names.TUNER_FILE)
        last = (names.SWEEP_FILE, names.HYDRA_FILE, names.OUTCOME_FILE)
        return [*paths, *(self.folder / name for name in last if name in self._proofs)]

    def _job_files(self, keeping: Collection[Path]) -> list[Path]:
        own = [names.MARKDOWN_FILE, names.PER_QUERY_FILE, *names.job_files(self._has_spans())]
        if any((self.folder / name).resolve() in keeping for name in own):
            own.remove(names.DETAILS_FILE)  # A file that stays needs its proof, or it would be taken for the user's.
        if self._proofs.isdisjoint([names.RECORD_FILE, names.METRICS_FILE]):
            # The job has moved away, and left only what a failed command read.
            own = [name for name in own if name == names.DETAILS_FILE or self._is_also_in_previous(name)]
        return [self.folder / name for name in self._vouched_for(own)]

    def edited_labels(self) -> list[Path]:
        """A job's labels that somebody has changed since, and that may hold their only copy of some ratings."""
        if names.RECORD_FILE not in self._proofs:
            return []
        checksums = json.loads((self.folder / names.RECORD_FILE).read_bytes())["checksums"]
        written = (self.folder / name for name in (names.QRELS_FILE, names.QUESTIONS_FILE) if name in checksums)
        return [path for path in written if path.is_file() and not has_checksum(path, checksums[path.name])]

    def _vouched_for(self, written: list[str]) -> list[str]:
        return [name for name in written if name != names.MARKDOWN_FILE or self._has_own_markdown]

    @cached_property
    def _has_own_markdown(self) -> bool:
        """Whether report.md has the title that goes with the JSON file beside it, and so is not the user's own."""
        try:
            with (self.folder / names.MARKDOWN_FILE).open(errors="replace", encoding="utf-8") as file:
                title = file.readline()
            pattern = next((_TITLES[name] for name in _TITLES if name in self._proofs), "")
            if names.METRICS_FILE in self._proofs:
                # Escaping changes the punctuation of a run's name, but keeps its letters in their order.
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
        swept = self.is_sweep or names.OVERVIEW_FILE in self._proofs
        return _subfolders(self.folder / names.DATASETS_FOLDER) if swept else []

    def _has_spans(self) -> bool:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return "labels" in json.loads((self.folder / names.METRICS_FILE).read_bytes())["settings"]
        return (self.folder / names.SPAN_RESULTS_FILE).exists() and not (self.folder / names.QRELS_FILE).exists()


def outputs_among(files: list[Path]) -> set[Path]:
    """Those that some run wrote."""
    folders = {file.parent for file in files}
    return {path for folder in folders for path in OwnFiles(folder).everything(keeping=())}.intersection(files)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_dir() and not path.is_symlink()]


def _is_proof(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        if path.name in _SIGNATURES:
            with path.open("rb") as file:
                return _SIGNATURES[path.name].encode() in file.read(1 << 16)
        return _KEYS[path.name] <= msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw]).keys()
    except (OSError, ValueError, RecursionError):
        return False
