"""From runs to findings: one run evaluated, or several compared."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ranktrial.analysis.context_size import on_all_hits, recall_by_k
from ranktrial.analysis.doubts import (
    with_doubts,
    with_doubts_about_audit,
    with_doubts_about_gates,
    with_doubts_about_pairs,
)
from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.gates import audit_decides_gates, check_gates, with_gates
from ranktrial.analysis.inputs import RunLabels, RunSource, named_corpus
from ranktrial.analysis.next_steps import Invocation, with_next_steps
from ranktrial.analysis.options import DIGITS, JOB_CONVENTIONS, Options
from ranktrial.analysis.scored_runs import check_ids, score_function, score_run, shown_ids, with_query_texts
from ranktrial.analysis.truth import approximation_of, name_of_truth, refuse_short_truth
from ranktrial.backends.outside.libraries import as_search
from ranktrial.comparison.behaviour import behaviour_of
from ranktrial.comparison.matched import compare_scores, without_queries
from ranktrial.comparison.pairs import HOLM, all_pairs
from ranktrial.comparison.statistics import test_named
from ranktrial.core.records import Query
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting, note, quietly, warn, warn_of_runs
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.options import JobSettings
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.store.file_names import OUTCOME_FILE, SWEEP_FILE, UNTUNED_FOLDER
from ranktrial.store.job_folder import JobFolder, held_out_twin, is_sweep
from ranktrial.store.schemas import SweepRecord, TrialOutcome, read_stored


def evaluation_findings(name: str, run: ScoredRun, loaded: LoadedLabels, options: Options) -> Findings:
    findings = _findings_without_scores("evaluate", {name: run}, None, loaded, options)
    warn(*run.warnings)
    breakdown = options.slicing.apply({name: run.scores}, loaded.queries)
    curves = recall_by_k(findings.runs, findings.scores)
    return with_gates(replace(findings, breakdown=breakdown, recall_by_k=curves), options)


def comparison_findings(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    loaded: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None = None,
    tuned_on: Collection[str] = (),
) -> Findings:
    """Compare scored runs. The commands that settle the verdict, and then the gates, are still to be added.

    The best run is picked without the `held_out` queries. Those that a run was `tuned_on` are not compared at all.
    """
    if runs[baseline].scores.values:
        runs = on_all_hits(runs)
        findings = _labelled_comparison(kind, runs, baseline, loaded, options, held_out, tuned_on)
        findings = replace(findings, recall_by_k=recall_by_k(runs, findings.scores))
    elif options.tests_all_pairs:
        raise InputError("--against all tests the runs' measures, and there are no labels. Give them as --qrels.")
    else:
        findings = _findings_without_scores(kind, runs, baseline, loaded, options)
    warn_of_runs({name: run.warnings for name, run in runs.items()})
    return findings


def _labelled_comparison(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    loaded: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None,
    tuned_on: Collection[str],
) -> Findings:
    comparison = compare_scores(
        {name: without_queries(run.scores, tuned_on) for name, run in runs.items()},
        baseline,
        test=test_named(options.chosen["test"]),
        k_rank=options.chosen["k_rank"],
        k_recall=options.chosen["k_recall"],
        held_out=held_out,
    )
    if tuned_on:
        note("A run comes from tuning, so the comparison rests on the queries that were held out. Gates use all.")
        comparison = comparison.as_held_out()
    findings = _findings_without_scores(kind, runs, baseline, loaded, options)
    breakdown = options.slicing.apply(comparison.runs, loaded.queries)
    findings = with_doubts(replace(findings, comparison=comparison, breakdown=breakdown), options.chosen["weighted"])
    if not options.tests_all_pairs:
        return findings
    pairs = all_pairs(comparison.runs, comparison.test, options.chosen["correction"] or HOLM)
    return replace(findings, pairs=with_doubts_about_pairs(findings, pairs))


def _findings_without_scores(
    kind: str, runs: dict[str, ScoredRun], baseline: str | None, loaded: LoadedLabels, options: Options
) -> Findings:
    """Return the findings that need no labels."""
    labelled = any(run.scores.values for run in runs.values())
    check_gates(options, list(loaded.queries.values()), labelled, compares=baseline is not None)
    scores = {name: run.scores for name, run in runs.items()}
    behaviour = behaviour_of(scores, baseline, loaded.queries, loaded.listed, options.slicing)
    findings = Findings(kind, runs, loaded.labels, loaded.inputs, behaviour, loaded.queries)
    return replace(findings, spellings=options.spellings, digits=options.chosen["digits"] or DIGITS)


def evaluate_run(
    source: Any, name: str, qrels: Any, options: Options, keep_hits: bool, all_were_asked: bool = False
) -> Findings:
    scoring = ScoredRuns({name: source}, qrels, options, keep_hits, all_were_asked=all_were_asked)
    findings = evaluation_findings(name, scoring.runs[name], scoring.loaded, scoring.options)
    return scoring.with_titles(_with_given_truth(findings, scoring, qrels, options))


def compare_runs(
    kind: str,
    sources: Mapping[str, Any],
    baseline: str | None,
    qrels: Any,
    options: Options,
    *,
    sweep: Invocation | None = None,
    held_out: Collection[str] | None = None,
    all_were_asked: bool = False,
) -> Findings:
    """Score runs and compare them. The jobs of a sweep are each scored as they ran, which may differ on purpose."""
    from ranktrial.analysis.audit import with_audit, with_ratings  # evaluate starts sooner without these.
    from ranktrial.judging.sheets import read_audit_sheets

    if len(sources) < 2:
        raise InputError("A comparison needs two runs or more, each with a name of its own.")
    baseline = next(iter(sources)) if baseline is None else baseline
    if baseline not in sources:
        raise InputError(f"The baseline '{baseline}' is not among the runs. {did_you_mean(baseline, sources)}")
    twins = {name: twin for name, source in sources.items() if (twin := held_out_twin(source))}
    if twins:
        note(f"{some_of(twins)} was fitted to all its queries, so its rankings on held-out queries stand in for it.")
        sources = {**sources, **twins}
    sheets = read_audit_sheets(options.audit_sheets, options.encoding) if options.audit_sheets else []
    scoring = ScoredRuns(
        sources, qrels, options, keep_hits=True, each_as_it_ran=sweep is not None, all_were_asked=all_were_asked
    )
    tuned_on = () if sweep else scoring.tuned_on()
    findings = comparison_findings(kind, scoring.runs, baseline, scoring.loaded, scoring.options, held_out, tuned_on)
    rated = None
    if sheets:
        findings = with_doubts_about_audit(with_audit(findings, sheets, scoring.stored, baseline, options))
        if options.chosen["max_drop"] is not None or options.chosen["max_query_drop"] is not None:
            merged = with_ratings(scoring.loaded, sheets, scoring.options)
            rated = scoring.scored_again(merged)
            if not audit_decides_gates(findings, rated, scoring.options):
                with quietly():
                    again = comparison_findings(kind, rated, baseline, merged, scoring.options, held_out, tuned_on)
                findings = with_doubts_about_gates(findings, again)
    findings = with_next_steps(
        _with_given_truth(findings, scoring, qrels, options), sweep or Invocation(qrels, options)
    )
    return scoring.with_titles(with_gates(findings, scoring.options, for_drops=rated))


def _with_given_truth(findings: Findings, scoring: "ScoredRuns", qrels: Any, options: Options) -> Findings:
    """Add what each run loses against --truth: the true hits, and by the labels too if there are any."""
    if not options.has_truth:
        return findings
    truth, depth = RunSource(options.chosen["truth"], options.chosen["order"], options.reading), options.truth_depth
    refuse_short_truth(findings, depth)
    name = name_of_truth(truth, scoring.stored, taken=findings.runs)
    has_labels = any(run.job and run.job.record.is_labelled for run in scoring.stored.values())
    by_labels: dict[str, Scores] = {}
    if qrels is not None or options.adds_labels or (has_labels and not options.chosen["no_qrels"]):
        if len(scoring.stored) < len(findings.runs):
            raise InputError("A search function is scored by --truth or by labels. Leave one out, or run it as a job.")
        plain = options.without_gates().changed(
            truth=None, truth_depth=None, measures=None, ks_mrr=None, ks_ndcg=None, ks_recall=None
        )
        with quietly():
            labelled = ScoredRuns({**scoring.stored, name: truth}, qrels, plain, keep_hits=False)
        by_labels = {run: scored.scores for run, scored in labelled.runs.items()}
    truths = dict.fromkeys(findings.runs, name)
    return replace(findings, approximation=approximation_of(truths, findings.scores, depth, by_labels))


def held_out_of(job: JobFolder) -> list[str] | None:
    """Return the queries that played no part in choosing this job, if it is a trial of a sweep that held some out."""
    if job.path.name == UNTUNED_FOLDER or not (job.path / OUTCOME_FILE).is_file():
        return None
    with suppress(InputError):  # Only the sweep's own file has this in the oldest folders.
        return read_stored(job.path / OUTCOME_FILE, TrialOutcome).job.held_out
    trials = read_stored(job.path.parent / SWEEP_FILE, SweepRecord).jobs if is_sweep(job.path.parent) else []
    return next((trial.held_out for trial in trials if trial.folder == job.path.name), None)


class ScoredRuns:
    """Several runs, opened and scored. Options that were not given are taken from the job folders among them."""

    def __init__(
        self,
        sources: Mapping[str, Any],
        qrels: Any,
        options: Options,
        keep_hits: bool,
        each_as_it_ran: bool = False,
        all_were_asked: bool = False,
    ) -> None:
        """With `all_were_asked`, a run scores 0 on each labelled query that it lacks."""
        sources = {name: as_search(source) for name, source in sources.items()}
        self.stored = stored = dict[str, RunSource]()
        opening_warnings: dict[str, list[str]] = {}
        for name, source in sources.items():
            with collecting() as opening_warnings[name]:
                if isinstance(source, RunSource):
                    stored[name] = source
                elif not callable(source):
                    stored[name] = RunSource(source, options.chosen["order"], options.reading)
        if stored:  # The first run's checksum is taken while the labels are read.
            next(iter(stored.values())).start_checksum()
        self._titles: dict[str, str] = {}
        self._jobs = [run.job for run in stored.values() if run.job]
        self._keep_hits = keep_hits
        settings = [job.record.settings for job in self._jobs]
        options = options.filled_from(settings, ["test", "conflicts"])
        if qrels is None and not options.names_measures and not options.has_truth:
            options = options.filled_from(settings[:1], ["measures"])
        labels = RunLabels(self._jobs, qrels, options, sources.values())
        if len(stored) < len(sources):
            loaded = [with_query_texts(labels.shared(default=()))] * len(sources)
        else:
            loaded = labels.of_each() if each_as_it_ran else [labels.shared(runs=stored.values())] * len(sources)
        self.loaded = loaded[0]
        self.options = _with_slicing_of(settings, options, list(self.loaded.queries.values()))
        self.runs: dict[str, ScoredRun] = {}
        self._own_options: dict[str, Options] = {}
        for number, (name, source) in enumerate(sources.items()):
            own_settings = [settings[number]] if each_as_it_ran else settings[:1]
            # A job's conventions are about its own labels' grades.
            own = options.filled_from([] if options.has_truth else own_settings, JOB_CONVENTIONS)
            self._own_options[name] = own
            with collecting(opening_warnings[name]) as warnings:
                if name in stored:
                    run = score_run(stored[name], loaded[number], own, keep_hits, all_were_asked)
                else:
                    run, titles = score_function(source, loaded[number], own, keep_hits)
                    self._titles |= titles
            self.runs[name] = replace(run, warnings=warnings)
        check_ids(self.runs, stored, self.loaded.labels, options)
        self.runs = _on_shared_measures(self.runs)

    @quietly()
    def scored_again(self, loaded: LoadedLabels) -> dict[str, ScoredRun]:
        """Score the stored runs with other labels."""
        return {
            name: score_run(run, loaded, self._own_options[name], keep_hits=True) for name, run in self.stored.items()
        }

    def tuned_on(self) -> set[str]:
        """Return the queries on which any of the runs was tuned, and so is flattered."""
        seen: set[str] = set()
        for job in self._jobs:
            held_out = held_out_of(job)
            if held_out is not None:
                seen |= {query.id for query in job.queries}.difference(held_out)
        return seen

    def with_titles(self, findings: Findings) -> Findings:
        if not self._keep_hits:
            return findings
        titles = self._titles | {doc: title for job in self._jobs for doc, title in job.details.titles.items()}
        if findings.labels.spans is not None:  # Each run has its own texts.
            return replace(findings, titles=titles)
        shown = (
            shown_ids((run.scores for run in self.runs.values()), findings.labels)
            if self.options.chosen["corpus"]
            else []
        )
        corpus = named_corpus(self.options, shown)
        if corpus:
            titles |= CorpusDocuments(corpus.read).titles(shown)
        return replace(findings, titles=titles)


def _on_shared_measures(runs: dict[str, ScoredRun]) -> dict[str, ScoredRun]:
    """Keep the measures that all runs have. Only files of answers may differ, as when one lacks the contexts."""
    if not any(run.answers for run in runs.values()):
        return runs
    shared = set.intersection(*(set(run.scores.values) for run in runs.values()))
    return {
        name: replace(
            run, scores=replace(run.scores, values={m: v for m, v in run.scores.values.items() if m in shared})
        )
        for name, run in runs.items()
    }


def _with_slicing_of(jobs: Sequence[JobSettings], options: Options, queries: list[Query]) -> Options:
    options.slicing.check(queries)
    inherited = options.filled_from(jobs, ["segment_by", "weight_field"])
    try:
        inherited.slicing.check(queries)
    except InputError:  # A query file took the place of the queries that had those fields.
        return options
    return inherited
