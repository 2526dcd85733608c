"""Jobs in the order that they ran, so that many small losses show as one large one."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ranktrial.analysis.compare import ScoredRuns, comparison_findings
from ranktrial.analysis.findings import Findings, config_differences, config_tree, corpus_differs
from ranktrial.analysis.gates import with_gates
from ranktrial.analysis.next_steps import Invocation, with_next_steps
from ranktrial.analysis.options import Options
from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.matched import Change, moved_queries, without_queries
from ranktrial.comparison.segments import QueryFigures
from ranktrial.comparison.statistics import UNDECIDED, Selection, against_the_best, paired_test, test_named
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import note, warn, warnings_so_far
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.runtime.files import shortened
from ranktrial.scoring.measures import ZERO_RESULTS, direction
from ranktrial.store.job_folder import DatedJob, JobFolder, jobs_in_order


@dataclass(frozen=True)
class Step:
    """One job in a history."""

    dated: DatedJob
    scores: Scores
    """Its scores on the queries that count in every job, by one set of labels."""
    zero_results: float
    changed: list[str]
    """Which of `labels`, `corpus`, `queries`, `index` and `engine` differ from those of the job before."""
    settings: dict[str, tuple[Any, Any]]
    """The keys of the config that differ from the job before, each with its two values."""
    lost: list[tuple[str, float, float]]
    """The queries that it does worse on than the job before, with their two values, the worst first."""


@dataclass(frozen=True)
class History:
    """Jobs in the order that they ran, with the newest compared against the first and the best."""

    steps: list[Step]
    """The jobs, oldest first."""
    against_first: Findings
    against_best: Selection | None
    """The newest job against the best earlier one, or None with no labels."""
    with_the_best: Findings | None
    """The direct comparison of those two, which shows whether that verdict can be trusted."""
    gates: list[GateResult]
    warnings: list[str]

    @property
    def best_verdict(self) -> str | None:
        if self.with_the_best and self.with_the_best.doubts:
            return UNDECIDED
        return self.against_best.verdict if self.against_best else self.against_first.verdict

    @property
    def newest(self) -> str:
        return self.steps[-1].dated.name

    @property
    def figure(self) -> str:
        """The name of the figure that is charted."""
        return self.against_first.primary if self.against_first.is_labelled else ZERO_RESULTS

    @property
    def values(self) -> list[float | None]:
        return [step.scores.mean(self.figure) if step.scores.values else step.zero_results for step in self.steps]

    def since(self, best: Selection) -> Change:
        """Return the measured change from the best earlier job to the newest."""
        before = next(step.scores for step in self.steps if step.dated.name == best.best)
        after, measure = self.steps[-1].scores, self.figure
        plain = paired_test(after.values[measure] - before.values[measure], direction(measure))
        return Change(before.mean(measure), after.mean(measure), best.held_out if best.method == "direct" else plain)


def assess_history(folders: Sequence[PathLike], qrels: Any, options: Options) -> History:
    jobs = _comparable(jobs_in_order(folders))
    # The first of the sources decides the labels, the measures and the conventions.
    scoring = ScoredRuns({dated.name: dated.job for dated in reversed(jobs)}, qrels, options, keep_hits=True)
    again = Invocation(qrels, options, history=[shortened(folder) for folder in folders])
    options, names, scored = scoring.options, [dated.name for dated in jobs], scoring.runs
    tuned_on = scoring.tuned_on()
    scores = _on_common_queries({name: without_queries(scored[name].scores, tuned_on) for name in names})

    def against(earlier: str, chosen: Options) -> Findings:
        runs = {name: scored[name] for name in (earlier, names[-1])}
        findings = comparison_findings("compare", runs, earlier, scoring.loaded, chosen, tuned_on=tuned_on)
        return with_gates(with_next_steps(findings, again), chosen)

    first = against(names[0], options)
    best, rivals = None, {names[0]: first}
    if first.is_labelled:
        earlier = {name: scores[name] for name in names[:-1]}
        best = against_the_best(scores[names[-1]], earlier, first.primary, test_named(options.chosen["test"]))
        leaders = {best.best, *_leaders({name: scored[name].scores for name in names[:-1]}, first)} - {names[0]}
        drops = options.changed(require=())
        rivals |= {name: against(name, drops) for name in names if name in leaders}
    steps: list[Step] = []
    for dated in jobs:
        steps.append(_step(dated, scores[dated.name], steps[-1] if steps else None))
    with_the_best = rivals[best.best] if best else None
    return History(steps, first.with_warnings(), best, with_the_best, _gates(rivals, options), warnings_so_far())


def _comparable(jobs: list[DatedJob]) -> list[DatedJob]:
    """Keep the jobs that resemble the newest. A folder of outputs also holds other datasets, and small trials."""
    newest = jobs[-1].job
    judged: set[str] = set()
    with suppress(InputError):  # Scoring refuses damaged labels, unless others were given.
        judged.update(newest.labels.labels.judged_qids())
    asked = {query.text for query in newest.queries}
    labelled = {query.text for query in newest.queries if query.id in judged} or asked

    def is_alike(job: JobFolder) -> bool:
        own = {query.text for query in job.queries}
        is_trial = (config_tree(job.config_yaml()).get("dataset") or {}).get("max_queries")
        has_half = any(2 * len(own & wanted) >= len(wanted) for wanted in (asked, labelled))
        # Half of its own queries are enough too, since the set may have grown since it ran.
        has_half |= not is_trial and 2 * len(own & asked) >= len(own)
        return has_half and job.record.spans == newest.record.spans

    kept = [dated for dated in jobs if is_alike(dated.job)]
    others = [dated.name for dated in jobs if dated not in kept]
    if others:
        warn(
            f"Left out {counted(len(others), 'job')} ({some_of(others, 3)}) that asked other queries than the "
            f"newest, {jobs[-1].name}, or only a sample of them."
        )
    if len(kept) < 2:
        raise InputError(
            " ".join([f"A history needs two jobs or more, and has only {kept[0].name}.", *warnings_so_far()])
        )
    return kept


def _on_common_queries(runs: dict[str, Scores]) -> dict[str, Scores]:
    counting = [set(scores.qids) for scores in runs.values()]
    common, some = set.intersection(*counting), set.union(*counting)
    if some and not common:
        raise InputError("No query counts in every job. Name the folders of jobs that asked the same queries.")
    if common != some:
        note(f"The chart and the best job rest on the {len(common):,} of {len(some):,} queries that all have.")
    return {name: scores.on(sorted(common)) for name, scores in runs.items()}


def _zero_results(scores: Scores) -> float:
    return sum(not listed.returned for listed in scores.asked.values()) / len(scores.asked)


def _leaders(earlier: dict[str, Scores], findings: Findings) -> Iterator[str]:
    """Yield the best earlier job on each set of queries, by its plain mean and by traffic.

    A job that asked more queries than the first is the only one that can show a loss on those.
    """
    measure, by_queries = findings.primary, dict[frozenset[str], dict[str, QueryFigures]]()
    for name, scores in earlier.items():
        by_queries.setdefault(frozenset(scores.qids), {})[name] = QueryFigures(scores.qids, scores.values)
    for figures in by_queries.values():
        for traffic in (None, findings.behaviour.traffic):
            merits = {name: direction(measure) * (own.mean(measure, traffic) or 0) for name, own in figures.items()}
            yield max(merits, key=merits.__getitem__)


def _step(dated: DatedJob, scores: Scores, earlier: Step | None) -> Step:
    if earlier is None:
        return Step(dated, scores, _zero_results(scores), [], {}, [])
    before, after = earlier.dated.job, dated.job
    differences = config_differences({"before": before.config_yaml(), "after": after.config_yaml()}) or {}
    settings = {key: (values["before"], values["after"]) for key, values in differences.items()}
    measure = next(iter(scores.values), None)
    lost = moved_queries(earlier.scores, scores, measure, -direction(measure)) if measure else []
    return Step(dated, scores, _zero_results(scores), _changes(before, after, settings), settings, lost)


def _changes(before: JobFolder, after: JobFolder, keys: Collection[str]) -> list[str]:
    old, new = before.record.facts.provenance, after.record.facts.provenance
    differs = {
        "labels": old.fingerprints.labels != new.fingerprints.labels,
        "corpus": corpus_differs(before.record.facts, after.record.facts),
        "queries": {(q.id, q.text) for q in before.queries} != {(q.id, q.text) for q in after.queries},
        "engine": old.engine != new.engine,
    }
    # A file of synonyms or a mapping can be edited without a change to the config.
    is_explained = differs["corpus"] or differs["engine"] or any(key.startswith("index.") for key in keys)
    differs["index"] = old.fingerprints.index != new.fingerprints.index and not is_explained
    return [name for name, changed in differs.items() if changed]


def _gates(rivals: dict[str, Findings], options: Options) -> list[GateResult]:
    """Return the results of the gates. Each that depends on an earlier job names it."""
    floors = {str(gate) for gate in options.requirements if not gate.needs_baseline}
    return [
        gate if gate.gate in floors else replace(gate, gate=f"{gate.gate}, against {name}")
        for name, findings in rivals.items()
        for gate in findings.gates
    ]
