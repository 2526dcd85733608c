"""What a sweep's jobs are called in its tables, and which of them is the baseline."""

import re
from collections import Counter

from ranktrial.errors import InputError, did_you_mean
from ranktrial.store.schemas import TrialRecord


def varying(jobs: list[TrialRecord]) -> list[str]:
    keys = dict.fromkeys(key for job in jobs for key in job.overrides)
    return [key for key in keys if len({job.overrides.get(key) for job in jobs}) > 1]


def by_row_name(
    jobs: list[TrialRecord], keys: list[str] | None = None, among: list[TrialRecord] | None = None
) -> dict[str, TrialRecord]:
    """Name each job by its `name`, if that is one row on every dataset of `among`, or else by what it varies."""
    keys = varying(jobs) if keys is None else keys
    pairs = {(_label(job, keys), job.name) for job in among or jobs if not job.error}
    uses = Counter(part for label, name in pairs for part in {label, name})
    names = {label: name for label, name in pairs if name and uses[label] == uses[name] == 1}
    found: dict[str, TrialRecord] = {}
    for job in jobs:
        label = names.get(_label(job, keys)) or _label(job, keys)
        found[f"{label} (job {job.folder})" if label in found else label] = job
    return found


def _label(job: TrialRecord, keys: list[str]) -> str:
    return " ".join(f"{key}={_short(job.overrides[key])}" for key in keys if key in job.overrides) or "defaults"


def _short(value: str) -> str:
    """Round a long number. A tuner's 17 digits say no more in a label than four."""
    return f"{float(value):.4g}" if re.fullmatch(r"-?\d+\.\d{9,}", value) else value


def baseline_among(jobs: dict[str, TrialRecord], wanted: str | None) -> TrialRecord:
    """Find the baseline by its name or label, by its number, or by some of its overrides."""
    if wanted is None:
        return next(iter(jobs.values()))
    parts = set(re.split(r"[\s,]+", wanted))
    keys = varying(list(jobs.values()))
    matches = [job for name, job in jobs.items() if wanted in (name, job.folder, job.name, _label(job, keys))] or [
        job
        for job in jobs.values()
        if parts <= {text for key, value in job.overrides.items() for text in (f"{key}={value}", value)}
    ]
    if not matches:
        raise InputError(
            f"The baseline '{wanted}' matches no job. {did_you_mean(wanted, jobs)} The jobs are saved: "
            "'ranktrial matrix FOLDER --baseline-name NAME' reports them."
        )
    return matches[0]


def counterpart(base: TrialRecord, jobs: dict[str, TrialRecord], dataset_keys: list[str]) -> tuple[str, list[str]]:
    """Return the label of the baseline's row on one dataset, and a warning if another must stand in."""
    done = {label: job for label, job in jobs.items() if not job.error}
    alike = [label for label, job in done.items() if set(varying([base, job])) <= set(dataset_keys)]
    if alike:
        return next((label for label in alike if done[label] is base), alike[0]), []
    return next(iter(done)), [f"The baseline, job {base.folder}, has no result here. {next(iter(done))} stands in."]
