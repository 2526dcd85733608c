"""From stored runs to findings: one evaluated, or several compared."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranktrial.analysis.assessment import comparison_findings, evaluation_findings
from ranktrial.analysis.called_runs import score_function, with_query_texts
from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.named_documents import named_corpus
from ranktrial.analysis.next_commands import with_audit_commands
from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.analysis.reworded_queries import reworded
from ranktrial.analysis.run_labels import RunLabels
from ranktrial.analysis.run_source import RunSource
from ranktrial.analysis.scored_runs import score_run, shown_ids
from ranktrial.core.records import Query
from ranktrial.errors import InputError, did_you_mean
from ranktrial.options import JobSettings
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.runtime.short_paths import shortened


def evaluate_run(source: Any, name: str, qrels: Any, options: Options, keep_hits: bool) -> Findings:
    scoring = ScoredRuns({name: source}, qrels, options, keep_hits)
    return scoring.titled(evaluation_findings(name, scoring.runs[name], scoring.loaded, scoring.options))


def compare_runs(
    kind: str,
    sources: Mapping[str, Any],
    baseline: str | None,
    qrels: Any,
    options: Options,
    *,
    each_as_it_ran: bool = False,
    held_out: Collection[str] | None = None,
) -> Findings:
    """Score runs and compare them. `each_as_it_ran` is for a sweep, whose jobs may differ in conventions on purpose."""
    from ranktrial.analysis.audit_findings import with_audit  # evaluate starts sooner without these.
    from ranktrial.judging.audit_sheet import read_audit_sheet

    if len(sources) < 2:
        raise InputError("A comparison needs two runs or more, each with a name of its own.")
    baseline = next(iter(sources)) if baseline is None else baseline
    if baseline not in sources:
        raise InputError(f"The baseline '{baseline}' is not among the runs. {did_you_mean(baseline, sources)}")
    sheet = None if options.chosen["audit"] is None else read_audit_sheet(options.chosen["audit"], options.encoding)
    scoring = ScoredRuns(sources, qrels, options, keep_hits=True, each_as_it_ran=each_as_it_ran)
    findings = comparison_findings(kind, scoring.runs, baseline, scoring.loaded, scoring.options, held_out)
    if sheet is None:
        return scoring.titled(with_audit_commands(findings, qrels, options))
    return scoring.titled(with_audit(findings, sheet, scoring.stored, baseline, options))


class ScoredRuns:
    """Runs, opened and scored. What the options leave open, the job folders among them decide."""

    def __init__(
        self, sources: Mapping[str, Any], qrels: Any, options: Options, keep_hits: bool, each_as_it_ran: bool = False
    ) -> None:
        stored = {
            name: RunSource(source, options.chosen["order"], options.encoding)
            for name, source in sources.items()
            if not callable(source)
        }
        self.stored = stored
        self._titles: dict[str, str] = {}
        self._jobs = [run.job for run in stored.values() if run.job]
        self._keep_hits = keep_hits
        settings = [job.record.settings for job in self._jobs]
        options = options.filled_from(settings, ["test", "conflicts"])
        if qrels is None and not options.names_measures:
            options = options.filled_from(settings[:1], ["measures"])
        labels = RunLabels(self._jobs, qrels, options, sources.values())
        if len(stored) < len(sources):
            loaded = [with_query_texts(labels.shared(default=()))] * len(sources)
        else:
            loaded = labels.of_each() if each_as_it_ran else [labels.shared()] * len(sources)
        warnings = [text for one in loaded for text in one.warnings]
        for job in self._jobs[1:]:
            warnings += reworded(self._jobs[0], job.queries, shortened(job.path))
        self.loaded = replace(loaded[0], warnings=list(dict.fromkeys(warnings)))
        self.options = _with_slicing_of(settings, options, list(self.loaded.queries.values()))
        self.runs: dict[str, ScoredRun] = {}
        for place, (name, source) in enumerate(sources.items()):
            own = options.filled_from([settings[place]] if each_as_it_ran else settings[:1], JOB_CONVENTIONS)
            if name in stored:
                self.runs[name] = score_run(stored[name], loaded[place], own, keep_hits)
            else:
                self.runs[name], titles = score_function(source, loaded[place], own, keep_hits)
                self._titles |= titles
        self.runs = _on_shared_measures(self.runs)

    def titled(self, findings: Findings) -> Findings:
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
        if corpus := named_corpus(self.options, shown):
            titles |= CorpusDocuments(corpus.read).titles(shown)
        return replace(findings, titles=titles, warnings=[*findings.warnings, *(corpus.warnings if corpus else ())])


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
