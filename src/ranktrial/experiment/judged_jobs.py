"""A judge labels the hits of several jobs as one pool, so that all are scored on the same labels."""

from collections.abc import Iterable
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

from ranktrial.config.composer import Functions
from ranktrial.core.records import Input, Query, title_of
from ranktrial.errors import EngineError, counted
from ranktrial.experiment.judges import FUNCTION_KEY, open_judge
from ranktrial.experiment.searched_job import SearchedJob, first_hits
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.judging.judged_pool import Judged, PoolJudging, pairs_to_judge
from ranktrial.retrieval.readable import Documents
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress

_NO_EFFECT_ON_GRADES = {"api_key_env", "concurrency", "cache", "device"}


def pool_key(job: SearchedJob) -> str:
    """Return a key that is equal for the jobs that share a pool."""
    inputs = job.inputs
    return fingerprint(inputs.dataset.identity, inputs.labels_fingerprint, _judge_key(job))


def _judge_key(job: SearchedJob) -> str:
    return fingerprint(job.inputs.config.judge.model_dump(exclude=_NO_EFFECT_ON_GRADES))


@dataclass(frozen=True)
class PoolLabels:
    """The labels that a judge gave to the pool of several jobs."""

    judged: Judged
    titles: dict[str, str]
    """The titles of the relevant documents, since a job's report also names those that only other jobs found."""

    def given_to(self, job: SearchedJob) -> SearchedJob:
        """Return the job with these labels added to its own."""
        facts, config = self.judged.facts, job.inputs.config
        added = LabelFile(self.judged.labels(), origin=Input(f"{facts.source} (judge {_judge_key(job)[:6]})"))
        inputs = job.inputs.with_labels(added) if self.judged.grades else job.inputs
        if not inputs.dataset.labels.positive_qids():
            raise EngineError(
                f"{facts.source} found nothing relevant in the {counted(facts.n_labelled, 'pair')} that it labelled, "
                "so there is nothing to score. Check the searches, judge.fields and judge.max_pairs."
            )
        warnings, primary = [*job.late_warnings, *self.judged.warnings], config.measures()[0]
        if not primary.budget and (primary.k or config.depth) > config.judge.depth:
            warnings.append(
                f"{primary} looks past judge.depth, {config.judge.depth}, where most hits are unjudged. "
                "Raise that, or put a shallower measure first."
            )
        provenance = job.facts.provenance
        provenance = replace(
            provenance, fingerprints=replace(provenance.fingerprints, labels=inputs.labels_fingerprint)
        )
        return replace(
            job,
            inputs=inputs,
            facts=replace(job.facts, judge=facts, provenance=provenance),
            titles=self.titles | {doc: title for doc, title in job.titles.items() if title},
            late_warnings=warnings,
        )


def judged_together(jobs: Iterable[SearchedJob], functions: Functions, progress: Progress) -> PoolLabels:
    """Judge the pool of jobs that have one `pool_key`. They may be read from disk, so they are iterated once."""
    runs, widest = [], None
    queries: dict[str, Query] = {}
    documents: Documents = {}
    for job in jobs:
        runs += first_hits(job.inputs, job.retrieved.run)
        queries |= {query.id: query for query in job.inputs.dataset.queries}
        documents = job.documents | documents
        if widest is None or len(job.inputs.dataset.queries) > len(widest.dataset.queries):
            widest = job.inputs
    assert widest is not None
    config = widest.config.judge
    pairs = pairs_to_judge(runs, widest.dataset.labels, widest.options.conventions(), config.depth, config.shared_pairs)
    with chdir(Path.cwd()), open_judge(config, functions.get(FUNCTION_KEY), progress) as judge:
        judging = PoolJudging(judge, pairs, queries, documents, config.fields, config.max_pairs, progress)
        progress.note(judging.forecast())
        judged = judging.run()
    progress.note(judged.summary())
    titles = {doc: title_of(documents[qid, doc]) for (qid, doc), given in judged.grades.items() if given.grade}
    return PoolLabels(judged, titles)
