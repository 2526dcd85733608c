"""From a sweep's folder to findings for each dataset, and findings on several datasets for one table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ranktrial.analysis.compare import ScoredRuns, compare_runs, evaluate_run
from ranktrial.analysis.findings import Findings, ScoredRun, config_tree, gated_against
from ranktrial.analysis.next_steps import Invocation, sweep_flags
from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.analysis.truth import approximation_of, exact_twins, is_exact, truth_depth_of
from ranktrial.comparison.gates import GateResult, Requirement, needs_a_baseline, needs_no_labels
from ranktrial.core.records import as_list
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting, quietly, warn, warn_of_runs
from ranktrial.errors import InputError, did_you_mean, rounded, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.options import DropGateOptions, declared
from ranktrial.scoring.measures import ZERO_RESULTS, named_cutoffs
from ranktrial.scoring.spans import span_conventions
from ranktrial.store.file_names import CONFIG_FILE
from ranktrial.store.job_folder import JobFolder, SweepFolder, is_sweep
from ranktrial.store.schemas import TrialRecord


def varying_keys(jobs: list[TrialRecord]) -> list[str]:
    keys = dict.fromkeys(key for job in jobs for key in job.overrides)
    return [key for key in keys if len({job.overrides.get(key) for job in jobs}) > 1]


def by_row_name(
    jobs: list[TrialRecord], keys: list[str] | None = None, among: list[TrialRecord] | None = None
) -> dict[str, TrialRecord]:
    """Name each job by its `name`, if that is one row on every dataset of `among`, or else by what it varies."""
    keys = varying_keys(jobs) if keys is None else keys
    pairs = {(_label(job, keys), job.name) for job in among or jobs if not job.error}
    uses = Counter(part for label, name in pairs for part in {label, name})
    names = {label: name for label, name in pairs if name and uses[label] == uses[name] == 1}
    found: dict[str, TrialRecord] = {}
    for job in jobs:
        label = names.get(_label(job, keys)) or _label(job, keys)
        found[f"{label} (job {job.folder})" if label in found else label] = job
    return found


def _label(job: TrialRecord, keys: list[str]) -> str:
    return " ".join(f"{key}={rounded(job.overrides[key])}" for key in keys if key in job.overrides) or "defaults"


def baseline_among(jobs: dict[str, TrialRecord], wanted: str | None) -> TrialRecord:
    """Find the baseline by its name or label, by its number, or by some of its overrides."""
    if wanted is None:
        return next(iter(jobs.values()))
    parts = set(re.split(r"[\s,]+", wanted))
    keys = varying_keys(list(jobs.values()))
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


def baseline_row(base: TrialRecord, jobs: dict[str, TrialRecord], dataset_keys: list[str]) -> str:
    """Return the label of the baseline's row on one dataset, and warn if another must stand in."""
    done = {label: job for label, job in jobs.items() if not job.error}
    alike = [label for label, job in done.items() if set(varying_keys([base, job])) <= set(dataset_keys)]
    if alike:
        return next((label for label in alike if done[label] is base), alike[0])
    stand_in = next(iter(done))
    warn(f"The baseline, job {base.folder}, has no result here. {stand_in} stands in.")
    return stand_in


@dataclass(frozen=True)
class SweepFindings:
    """The findings on each dataset of a sweep, and the errors of its failed jobs."""

    by_dataset: dict[str, Findings]
    failures: dict[str, str]
    jobs: dict[str, dict[str, TrialRecord]]
    """The finished jobs, by dataset and then by the name of their row."""

    @property
    def gates(self) -> list[GateResult]:
        return [gate for findings in self.by_dataset.values() for gate in findings.gates]

    def across_datasets(self) -> dict[str, dict[str, float | None]]:
        """Return each run's primary measure, or else its empty results, on each dataset, and any mean."""
        rows: dict[str, dict[str, float | None]] = {}
        shown = {dataset: f.primary if f.is_labelled else ZERO_RESULTS for dataset, f in self.by_dataset.items()}
        for dataset, findings in self.by_dataset.items():
            for name, figures in findings.per_query.items():
                rows.setdefault(name, {})[f"{dataset} {shown[dataset]}"] = figures.mean(shown[dataset])
        if len(set(shown.values())) == 1:
            for row in rows.values():
                values = [value for value in row.values() if value is not None]
                row["mean"] = sum(values) / len(values) if len(values) == len(self.by_dataset) else None
        return rows


def assess_sweep(
    folder: Path, baseline: str | None, qrels: Any, options: Options, known: Mapping[str, Scores] | None = None
) -> SweepFindings:
    """Compare a sweep's jobs on each dataset. `known` holds, by folder, the scores of jobs that have just run."""
    sweep = SweepFolder(folder)
    for name, job_folder in sweep.finished.items():
        job_folder.own_scores = (known or {}).get(name)
    jobs = sweep.record.jobs
    base = baseline_among(by_row_name(jobs), sweep.record.baseline if baseline is None else baseline)
    failures = {name: job.error for name, job in by_row_name(jobs).items() if job.error}
    groups = _by_dataset(sweep)
    if len(groups) > 1 and (options.adds_labels or options.chosen["audit"]):
        raise InputError(
            f"The sweep has results on {len(groups)} datasets. To add labels or an audit, give the job folders of one."
        )
    # What differs between datasets but never within one names the dataset; the rest names the row.
    dataset_keys = [
        k for k in varying_keys(jobs) if k.split(".")[0] in ("dataset", "experiment", "judge") and len(groups) > 1
    ]
    dataset_keys = [k for k in dataset_keys if not any(k in varying_keys(group) for group in groups)]
    row_keys = [key for key in varying_keys(jobs) if key not in dataset_keys]
    by_dataset, finished = {}, {}
    for number, group in enumerate(groups, 1):
        dataset = " ".join(group[0].overrides[key] for key in dataset_keys if key in group[0].overrides)
        dataset = dataset if dataset and dataset not in by_dataset else f"dataset {number}"
        rows = by_row_name(jobs if len(groups) == 1 else group, row_keys, among=jobs)
        finished[dataset] = {name: job for name, job in rows.items() if not job.error}
        with collecting():
            chosen = baseline_row(base, rows, dataset_keys)
            own_options, truth = options, _only_truth(sweep, finished[dataset], qrels, options)
            if truth:
                job = sweep.finished[rows[truth].folder]
                own_options = options.changed(truth=job.path, truth_depth=truth_depth_of(job))
                chosen = truth if baseline is None and sweep.record.baseline is None else chosen
            words = sweep_flags(folder, baseline) if len(groups) == 1 else None
            findings = _findings(sweep, finished[dataset], chosen, qrels, own_options, words).with_warnings()
        by_dataset[dataset] = replace(findings, failures=failures if len(groups) == 1 else {})
    return SweepFindings(by_dataset, failures, finished)


def _only_truth(sweep: SweepFolder, rows: dict[str, TrialRecord], qrels: Any, options: Options) -> str | None:
    """Return the exact job whose hits serve as labels, if there are no others and all the jobs are its kind."""
    jobs = {name: sweep.finished[row.folder] for name, row in rows.items()}
    is_chosen = qrels is not None or options.has_truth or options.adds_labels or options.chosen["audit"]
    if is_chosen or options.chosen["no_qrels"] or any(job.record.is_labelled for job in jobs.values()):
        return None
    truths = exact_twins(jobs)
    return next(iter(truths.values())) if len(truths) == len(jobs) and len(set(truths.values())) == 1 else None


def _with_exact_twins(findings: Findings, jobs: dict[str, JobFolder]) -> Findings:
    """Add what each approximate job loses against the sweep's exact search of the same vectors."""
    truths = {name: truth for name, truth in exact_twins(jobs).items() if name == truth or not is_exact(jobs[name])}
    if findings.approximation or not truths:
        return findings
    depth = min(truth_depth_of(jobs[truth]) for truth in truths.values())
    by_truth: dict[str, Scores] = {}
    for truth in dict.fromkeys(truths.values()):
        members = {name: jobs[name] for name in truths if truths[name] == truth}
        with quietly():
            scoring = ScoredRuns(members, None, Options(truth=jobs[truth], truth_depth=depth), keep_hits=False)
        by_truth |= {name: run.scores for name, run in scoring.runs.items()}
    by_labels = findings.scores if findings.is_labelled else {}
    return replace(findings, approximation=approximation_of(truths, by_truth, depth, by_labels))


def _by_dataset(sweep: SweepFolder) -> list[list[TrialRecord]]:
    """Group the jobs that have the same labels, or the same queries and label files, however those files grew."""
    group_of: dict[object, int] = {}
    groups: dict[int, list[TrialRecord]] = {}
    for job in (job for job in sweep.record.jobs if not job.error):
        record = sweep.finished[job.folder].record
        known = record.facts.provenance.fingerprints
        keys = [
            *([known.labels] if record.is_labelled else []),
            *([(known.dataset, record.settings.get("conflicts"), *record.label_files)] if known.dataset else []),
        ]
        number = next((group_of[key] for key in keys if key in group_of), len(groups))
        group_of = dict.fromkeys(keys, number) | group_of
        groups.setdefault(number, []).append(job)
    return list(groups.values())


def _findings(
    sweep: SweepFolder,
    rows: dict[str, TrialRecord],
    baseline: str,
    qrels: Any,
    options: Options,
    words: list[str] | None,
) -> Findings:
    given = options
    jobs = {name: sweep.finished[row.folder] for name, row in rows.items()}
    if not options.names_measures and not options.has_truth:
        depth = min(job.record.facts.search.depth for job in jobs.values())
        wanted = jobs[baseline].record.settings["measures"]
        options = options.changed(measures=[m for m in wanted if (named_cutoffs(m)[0].k or 0) <= depth] or wanted)
    against_baseline: list[object] = []
    if len(jobs) == 1:
        alone = options.changed(require=[str(gate) for gate in options.requirements if not gate.needs_baseline])
        findings = replace(evaluate_run(jobs[baseline], baseline, qrels, alone, keep_hits=True), kind="matrix")
        against_baseline += [gate for gate in options.requirements if gate.needs_baseline]
        against_baseline += options.drop_gates(findings.primary) if findings.is_labelled else []
    else:
        held_out = next(iter(rows.values())).held_out
        again = Invocation(qrels, given, words, jobs_have_gates=any(map(_has_a_baseline, jobs.values())))
        findings = compare_runs("matrix", jobs, baseline, qrels, options, sweep=again, held_out=held_out)
    findings = _with_exact_twins(findings, jobs)
    keys = varying_keys(list(rows.values()))
    runs = {
        name: replace(run, parameters={key: rows[name].overrides.get(key, "default") for key in keys})
        for name, run in findings.runs.items()
    }
    unmet = (GateResult(baseline, str(gate), None, False, "no other job finished") for gate in against_baseline)
    gates = [*findings.gates, *unmet]
    same_labels = qrels is None and not options.adds_labels and not options.chosen["no_qrels"]
    own = []
    for name, job in jobs.items():
        as_it_ran = same_labels and (options.has_truth or _is_scored_as_it_ran(job, runs[name]))
        # A job's own gates are about labels, and never about a truth.
        results = (
            job.record.gates if as_it_ran else _applied_again(job, qrels, given.changed(truth=None, truth_depth=None))
        )
        own += [
            replace(gate, run_name=name, baseline=gated_against(runs[name]) if needs_a_baseline(gate.gate) else None)
            for gate in results
        ]
    if (
        options.chosen["weighted"]
        and own
        and not gates
        and not (findings.comparison and findings.comparison.by_traffic)
    ):
        raise InputError(
            "--weighted weighs the gates that come with it, and the jobs' own are repeated as they ran. "
            "Give --require or --max-drop too."
        )
    if same_labels:
        warn_of_runs({name: job.record.warnings for name, job in jobs.items()})
    return replace(findings, runs=runs, gates=own + gates, improvement=sweep.improvement)


def _has_a_baseline(job: JobFolder) -> bool:
    return bool(job.record.gates and (config_tree(job.config_yaml()).get("gates") or {}).get("baseline"))


def _applied_again(job: JobFolder, qrels: Any, options: Options) -> list[GateResult]:
    """Apply a job's own gates under other labels or conventions. A gate that cannot be applied again fails."""
    kept = [gate for gate in job.record.gates if needs_no_labels(gate.gate)]
    stale = [gate for gate in job.record.gates if gate not in kept]
    if not stale:
        return kept
    stored = config_tree(job.config_yaml()).get("gates") or {}
    gates = {name: stored[name] for name in declared(DropGateOptions) if stored.get(name) is not None}
    gates["require"] = [gate for gate in as_list(gates.get("require")) if Requirement.parse(gate).measure]
    options = options.without_gates().changed(
        **gates, measures=job.record.settings["measures"], ks_mrr=None, ks_ndcg=None, ks_recall=None, audit=None
    )
    options = options.filled_from([job.record.settings], JOB_CONVENTIONS)
    try:
        with quietly():
            if stored.get("baseline"):
                runs = {"this job": job, "baseline": stored["baseline"]}
                options = options.changed(max_drop=options.chosen["max_drop"] or 0.0)
                results = compare_runs("compare", runs, "baseline", qrels, options).gates
            else:
                results = evaluate_run(job, "this job", qrels, options, keep_hits=False).gates
        cause = f"{CONFIG_FILE} no longer has it"
    except InputError as error:
        results, cause = [], str(error)
    fresh = {gate.gate: gate for gate in results}
    detail = f"it cannot be applied to these figures: {cause}"
    return [*kept, *(fresh.get(gate.gate) or GateResult("", gate.gate, None, False, detail) for gate in stale)]


def _is_scored_as_it_ran(job: JobFolder, run: ScoredRun) -> bool:
    scale = job.labels.labels.scale
    own = Options().filled_from([job.record.settings], [*JOB_CONVENTIONS, "measures"]).conventions()
    used = run.scores.conventions
    return used == (
        span_conventions(own, run.spans.matcher.labels) if run.spans else own.on(scale).applied_to(used.labels)
    )


class RunsOn(NamedTuple):
    """The runs and the labels of one dataset in a table."""

    name: str
    qrels: Any
    runs: Mapping[str, Any]


def tabled_runs(
    sweeps: Sequence[PathLike], datasets: Sequence[RunsOn], baseline: str | None, options: Options
) -> dict[str, Findings]:
    """Return the findings on each dataset of a table, from sweeps and from runs."""
    if not (sweeps or datasets):
        raise InputError("There is nothing to table. Give sweeps' folders, or --dataset NAME QRELS RUN... for each.")
    found: list[tuple[str, Findings]] = []
    failures = []
    for folder in (Path(sweep).expanduser() for sweep in sweeps):
        if not is_sweep(folder):
            raise InputError(f"{folder} is not a finished sweep's folder. Give runs as --dataset NAME QRELS RUN...")
        sweep = assess_sweep(folder, baseline, None, options)
        failures += [f"{label} failed in {folder}: {error}" for label, error in sweep.failures.items()]
        alone = len(sweep.by_dataset) == 1
        found += [(folder.resolve().name if alone else name, findings) for name, findings in sweep.by_dataset.items()]
    for name, qrels, runs in datasets:
        baseline = baseline or next(iter(runs), None)
        try:
            with collecting():
                found.append((name, _dataset_findings(qrels, runs, baseline, options).with_warnings()))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if not found:
        raise InputError(f"No job finished. {failures[0]}")
    by_dataset = dict(found)
    if len(by_dataset) < len(found):
        raise InputError(f"Two datasets have one name, among {some_of(name for name, _ in found)}. Rename one.")
    warn(*failures)
    for name, findings in found:
        for warning in findings.warnings:
            warn(f"{name}: {warning}" if len(found) > 1 else warning)
    return by_dataset


def _dataset_findings(qrels: Any, runs: Mapping[str, Any], baseline: str | None, options: Options) -> Findings:
    """Score each run on all the labelled queries, so that no row of a table depends on which others stand in it."""
    if len(runs) == 1:
        [(name, run)] = runs.items()
        return replace(evaluate_run(run, name, qrels, options, keep_hits=False, all_were_asked=True), kind="matrix")
    return compare_runs("matrix", runs, baseline, qrels, options, all_were_asked=True)
