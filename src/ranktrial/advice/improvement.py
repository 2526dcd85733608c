"""Finding a better search, and judging the whole method on queries that it has not seen.

The folder is a sweep's. Job 0 is the present search and job 1 the one that was fitted to all the queries. The verdict
compares job 0 with the job held_out, in which each query was searched as fitted without its fold of the queries.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from ranktrial.advice.fitting import PRESENT_ALONE, Fitter, Model
from ranktrial.advice.inspection import open_inspector
from ranktrial.advice.losses import Losses, job_losses
from ranktrial.advice.pools import Pools, PoolSearch, Rule
from ranktrial.advice.signals import SYNONYMS
from ranktrial.advice.synonyms import SynonymLearner
from ranktrial.advice.variants import Variant, Variants, opened_engine
from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep import assess_sweep
from ranktrial.comparison.statistics import FOLDS, folds_of
from ranktrial.config.composer import Composer, Functions, PlannedJob
from ranktrial.core.diagnosis import solr_rule
from ranktrial.core.job_facts import Improvement, KeptSignal
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting, notes_among, quietly
from ranktrial.errors import InputError, counted
from ranktrial.job import backends
from ranktrial.job.inputs import read_inputs
from ranktrial.job.running import judged_together, search_job
from ranktrial.job.saving import SearchedJob, finish_job
from ranktrial.job.searches import OpenBackend
from ranktrial.job.sweep import FinishedSweep, Winner
from ranktrial.reports.output import add_sweep_report
from ranktrial.runtime.cache import bounded_caches
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.files import FileSet
from ranktrial.runtime.work import Progress, awaited, started
from ranktrial.store import file_names as names
from ranktrial.store.job_folder import JobFolder
from ranktrial.store.output_folder import OutputFolder
from ranktrial.store.schemas import SweepRecord, TrialOutcome, TrialRecord, write_stored

_FEWEST_QUERIES = 2 * FOLDS
_SMALLEST_POOL, _LARGEST_POOL = 50, 200
_NAMES = {names.PRESENT_FOLDER: "present", names.IMPROVED_FOLDER: "improved", names.HELD_OUT_FOLDER: "improved"}


def improve_search(
    composer: Composer, words: Sequence[str], present: PlannedJob, functions: Functions, progress: Progress
) -> FinishedSweep:
    with OutputFolder(present.config.output_dir, present.inputs) as output:
        output.clear(names.SWEEP_OUTPUTS)
        present = replace(present, functions=functions, shares_vectors=True)
        _refuse_what_cannot_be_improved(present)
        with bounded_caches(progress), present.shared.holding():
            return _Improver(Variants(composer, words, present), output.path.resolve(), progress).run()


def _refuse_what_cannot_be_improved(job: PlannedJob) -> None:
    if not job.config.search.uses_engine:
        raise InputError(
            "improve changes a search template and an index, and this search runs outside the engine. "
            "'ranktrial diagnose' works on its job."
        )
    with quietly():  # The job gives these warnings.
        dataset = read_inputs(job).dataset
    labelled = set(dataset.labels.positive_qids()).intersection(query.id for query in dataset.queries)
    if len(dataset.queries if job.config.judge.is_chosen else labelled) < _FEWEST_QUERIES:
        raise InputError(
            f"improve learns from labels, and has {counted(len(labelled), 'query', 'queries')} with something "
            f"relevant. Give dataset.qrels or a judge, for {_FEWEST_QUERIES} at least and better hundreds."
        )


@dataclass
class _Improver:
    variants: Variants
    folder: Path
    progress: Progress
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    scores: dict[str, Scores] = field(default_factory=dict)
    """The saved jobs' scores by folder, which need not be read back."""

    def run(self) -> FinishedSweep:
        variants, progress = self.variants, self.progress
        progress.note("Running the present search.")
        present = self._searched(variants.present)
        present.inputs.check_ids(present.retrieved.run, present.titles)
        variants.look_at(present, progress)
        exploring = variants.exploring()
        signals = variants.catalogue.signals
        progress.note(
            f"Trying {counted(len(signals), 'signal')}, on {', '.join(variants.catalogue.sample.text_fields)}."
        )
        first_labels = None
        if present.inputs.config.judge.is_chosen:
            first_labels = judged_together([present, self._searched(exploring.job)], exploring.job.functions, progress)
            present = first_labels.given_to(present)
        self._save(present, names.PRESENT_FOLDER)
        with collecting() as messages:
            models, fold_of, kept = self._fit(exploring)
        progress.note("Searching each fifth of the queries as fitted to the others.")
        held_out = self._searched(*variants.by_fold(models[:FOLDS], fold_of))
        progress.note("Running the search that was fitted to all of them.")
        final = variants.of(models[FOLDS])
        improved = self._searched(final.job)
        jobs = {
            names.PRESENT_FOLDER: self._timed_again(present),
            names.IMPROVED_FOLDER: improved,
            names.HELD_OUT_FOLDER: _with_hits_of(held_out, improved),
        }
        if first_labels:
            jobs |= {name: first_labels.given_to(jobs[name]) for name in (names.IMPROVED_FOLDER, names.HELD_OUT_FOLDER)}
            more = judged_together(jobs.values(), final.job.functions, progress, after=first_labels)
            jobs = {name: more.given_to(job) for name, job in jobs.items()}
        rules = [solr_rule(*rule) for rule in models[FOLDS].rules]
        notes = [*notes_among(messages), *variants.notes()]
        if any(number and signals[number].finds for number in models[FOLDS].weights):
            notes.append("The new clauses match more documents, which changes counts, facets and any other sort order.")
        # This comes first, since it is what marks the improved job as fitted to its queries.
        write_stored(
            self.folder / names.IMPROVEMENT_FILE,
            Improvement(kept, [s.name for s in signals], rules, notes, variants.untried()),
        )
        for name, job in jobs.items():
            if job is not present:
                self._save(job, name)
        return self._report(final)

    def _searched(self, job: PlannedJob, open_backend: OpenBackend = backends.open_backend) -> SearchedJob:
        with Journal(self.progress, job.config.reuses_results, job.config.resume) as journal:
            return search_job(job, self.progress, journal, open_backend)

    def _timed_again(self, present: SearchedJob) -> SearchedJob:
        """Time the present search on the engine as warm as it now is, unless other stages may charge for that."""
        job = self.variants.present
        if job.config.search.searches or job.config.rewrite.function or job.config.rerank.is_chosen:
            return present
        again = self._searched(replace(job, config=job.config.model_copy(update={"cache": False})))
        return replace(present, facts=replace(present.facts, latency=again.facts.latency, index=again.facts.index))

    def _save(self, job: SearchedJob, name: str) -> None:
        with OutputFolder(self.folder / name) as output:
            self.scores[name] = finish_job(replace(job, name=_NAMES[name]), output).bare_scores
        write_stored(self.folder / name / names.OUTCOME_FILE, TrialOutcome(self.token, [], _record(name)))

    def _fit(self, exploring: Variant) -> tuple[list[Model], dict[str, int], list[KeptSignal]]:
        """Return a model for each fold and last one for all queries, each query's fold, and the last one's signals."""
        job, signals = JobFolder(self.folder / names.PRESENT_FOLDER), self.variants.catalogue.signals
        job.own_scores = self.scores[names.PRESENT_FOLDER]
        with quietly():
            losses = job_losses({"job": job}, None, Options())["job"]
        texts = {query.id: " ".join(query.text.casefold().split()) for query in job.queries}
        by_text = folds_of(set(texts.values()))  # Two queries with one text would teach each other.
        fold_of = {qid: by_text[text] for qid, text in texts.items()}
        scored = list(filter(losses.can_be_scored, texts))
        learning = [{qid for qid in scored if fold_of[qid] != fold} for fold in range(FOLDS + 1)]
        # This process has little to do while the engine builds the index, and that saves a tenth of the time.
        learnt = started(partial(self._synonyms, job, losses, learning))
        with opened_engine(exploring.job, self.progress) as engine:
            with self.progress.task("Looking for synonyms"):
                rules = awaited(learnt)
            pools = self._pools(engine, losses, list(dict.fromkeys(rule for some in rules for rule in some)))
        gains = np.zeros(pools.scores.shape[:2], np.float32)
        for row, (qid, docs) in enumerate(zip(pools.qids, pools.docs, strict=True)):
            gains[row, : len(docs)] = [losses.gain(qid, doc) for doc in docs]
        models = []
        with self.progress.task("Fitting the weights", len(learning)) as advance:
            for qids, suggested in zip(learning, rules, strict=True):
                rows = np.array([qid in qids for qid in pools.qids], bool)
                can_learn = gains[rows].any()
                fitter = Fitter(pools, gains, rows, signals, suggested, losses.scored_depth) if can_learn else None
                models.append(fitter.model(self.variants.highlights) if fitter else PRESENT_ALONE)
                advance(1)
        return models, fold_of, self._kept(models[FOLDS], pools, losses)

    def _synonyms(self, job: JobFolder, losses: Losses, learning: Sequence[set[str]]) -> list[list[Rule]]:
        """Return the rules that each set of queries suggests."""
        if not any(signal.name == SYNONYMS for signal in self.variants.catalogue.signals):
            return [[] for _ in learning]
        with open_inspector(job, (), Progress()) as inspector:
            return list(map(SynonymLearner(losses, inspector).rules_from, learning))

    def _pools(self, engine: backends.ElasticBackend, losses: Losses, rules: list[Rule]) -> Pools:
        size = min(max(_SMALLEST_POOL, 2 * losses.scored_depth), _LARGEST_POOL)
        marked, client = self.variants.marked(), engine.cluster.client
        queries = [query for query in engine.queries if losses.can_be_scored(query.id)]
        bodies = [(query, marked.body(client, query, engine.target, losses.depth)) for query in queries]
        search = PoolSearch(engine.cluster, engine.target, self.variants.catalogue.signals, rules, size)
        return search.pools(bodies, losses.rankings, self.progress)

    def _kept(self, model: Model, pools: Pools, losses: Losses) -> list[KeptSignal]:
        """Return the model's signals, each with what the measure loses without it in the pools, largest first."""
        signals, scores = self.variants.catalogue.signals, pools.scores.copy()
        for column in (column for column in model.weights if signals[column].name == SYNONYMS):
            for row, by_rule in enumerate(pools.by_rule):
                for rule in by_rule.keys() & set(model.rules):
                    own = scores[row, : len(by_rule[rule]), column]
                    np.maximum(own, by_rule[rule], out=own)
        scored = sum(map(losses.can_be_scored, losses.rankings))

        def mean_with(weights: Mapping[int, float]) -> float:
            totals = scores[:, :, [*weights, -1]] @ np.array([*weights.values(), 1], np.float32)
            is_hit = scores[:, :, [column for column in weights if signals[column].finds]].sum(axis=2) > 0
            orders = np.argsort(-totals, axis=1, kind="stable")
            hits = (
                [docs[at] for at in order[found[order]]]
                for docs, order, found in zip(pools.docs, orders, is_hit, strict=True)
            )
            return sum(losses.values(list(zip(pools.qids, hits, strict=True)))) / scored

        kept, with_all = [], mean_with(model.weights)
        for column, weight in model.weights.items():
            others = {other: boost for other, boost in model.weights.items() if other != column}
            without = mean_with(
                others if any(signals[other].finds for other in others) else PRESENT_ALONE.weights | others
            )
            kept.append(
                KeptSignal(self.variants.param_of(signals[column]), signals[column].meaning, weight, with_all - without)
            )
        return sorted(kept, key=lambda signal: -signal.gain)

    def _report(self, final: Variant) -> FinishedSweep:
        compared = [_record(names.PRESENT_FOLDER), _record(names.HELD_OUT_FOLDER)]
        write_stored(self.folder / names.SWEEP_FILE, SweepRecord(None, compared))
        findings = assess_sweep(self.folder, None, None, Options(), self.scores)
        [found] = findings.by_dataset.values()
        winners = []
        with FileSet(self.folder) as files:
            if not found.doubts:
                is_better = found.verdict == "better"
                files.add(names.WINNER_FILE, (final if is_better else self.variants.unchanged()).recipe())
                winners.append(Winner(self.folder, is_better, found.is_provisional))
            add_sweep_report(files, findings)
        return FinishedSweep(self.folder, findings, winners)


def _record(folder: str) -> TrialRecord:
    return TrialRecord(folder, {"search": _NAMES[folder]}, name=_NAMES[folder])


def _with_hits_of(held_out: SearchedJob, improved: SearchedJob) -> SearchedJob:
    """Return the improved job with the held-out rankings. Its config, latency and index are those to be shipped."""
    hits = {name: getattr(held_out, name) for name in ("retrieved", "titles", "documents", "fields")}
    return replace(improved, **hits, warnings=list(dict.fromkeys([*improved.warnings, *held_out.warnings])))
