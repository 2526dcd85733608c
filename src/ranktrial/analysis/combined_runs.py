"""Several stored runs taken together: fused into one, or pooled with the labels that their first hits have."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ranktrial.analysis.inputs import RunLabels, RunSource
from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.analysis.spans import located_run
from ranktrial.core.records import Span
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions
from ranktrial.core.warnings import collecting, quietly, warn, warnings_among
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.formats.inputs import Reading
from ranktrial.retrieval.fusion import Fusion
from ranktrial.scoring.documents import coverage_of
from ranktrial.scoring.spans import holds
from ranktrial.store.job_folder import JobFolder, SweepFolder, is_sweep


class FusedRuns(NamedTuple):
    blocks: Iterator[Run]
    """Each block is fused when it is asked for."""
    n_queries: int


def fuse_runs(
    sources: Sequence[Any], fusion: Fusion, order: str | None, depth: int | None, reading: Reading
) -> FusedRuns:
    Conventions(order=order or "score")  # It refuses an unknown order.
    runs = runs_to_fuse([RunSource(source, order, reading) for source in sources], fusion)
    reading.columns.check_all_found()
    blocks = (block if depth is None else block.cut(depth) for block in fusion.in_blocks(runs))
    return FusedRuns(blocks, len({qid for run in runs for qid in run.qids}))


def runs_to_fuse(sources: Sequence[RunSource], fusion: Fusion) -> list[Run]:
    """Read the runs whole, and refuse those that have nothing to do with each other."""
    runs = [_read_for_fusion(source, fusion) for source in sources]
    shared = set(runs[0].qids).intersection(*(run.qids for run in runs))
    if not shared:
        samples = "; ".join(some_of(run.qids, 3) for run in runs)
        raise InputError(f"The runs share no query id: {samples}. Fuse runs of the same queries.")
    qids = dict.fromkeys(qid for run in runs for qid in run.qids)
    nested = _nested_spans(runs)
    if nested:
        warn(
            f"The runs seem to be of different chunkings: {nested[0].id} holds {nested[1].id}, "
            "but they are fused as two documents, whose scores do not add up."
        )
    unshared = [qid for qid in qids if qid not in shared]
    if len(unshared) > len(shared):  # A few are ordinary: a run has no line for a query that found nothing.
        warn(f"Only some runs have {counted(len(unshared), 'query', 'queries')} ({some_of(unshared, 3)}).")
    return runs


def _read_for_fusion(stored: RunSource, fusion: Fusion) -> Run:
    """Read a whole run, and start each warning about it with its path."""
    with collecting() as warnings:
        run = stored.whole()
        ranked = _counting_down(run) if stored.name and fusion.method != "rrf" else []
        if ranked:
            warn(
                f"{stored.name}: the scores of {counted(len(ranked), 'query', 'queries')} ({some_of(ranked, 3)}) "
                f"only count down, so {fusion.method} sees their ranks. rrf needs no scores."
            )
    for warning in warnings_among(warnings):
        warn(warning if warning.startswith(stored.name or "") else f"{stored.name}: {warning}")
    return run


def _counting_down(run: Run) -> list[str]:
    """Return the queries whose scores are n, ..., 2, 1, as in a job's run.tsv where the true ones would not do."""
    spans = zip(run.qids, run.offsets.tolist(), run.lengths.tolist(), strict=False)
    return [qid for qid, at, n in spans if n > 2 and np.array_equal(run.scores[at : at + n], np.arange(n, 0, -1))]


def _nested_spans(runs: Sequence[Run]) -> tuple[Span, Span] | None:
    """Find a span of one run that holds a span of another. The first queries' top hits are enough to show it."""
    tops = [block.hits(10) for run in runs for block in islice(run.in_blocks(20), 1)]
    for one, other in permutations(tops, 2):
        for qid in filter(other.__contains__, one):
            outer_spans, inner_spans = ([Span.from_id(doc) for doc, _ in top[qid]] for top in (one, other))
            for outer, inner in product(filter(None, outer_spans), filter(None, inner_spans)):
                if outer != inner and holds(outer, inner):
                    return outer, inner
    return None


@dataclass(frozen=True)
class Pool:
    """The first hits of several runs, and the labels that they already have."""

    runs: list[Run]
    loaded: LoadedLabels
    jobs: list[JobFolder]
    conventions: Conventions
    span_texts: dict[str, str]
    """The texts of the spans that jobs kept, and of contexts that could not be located in the files."""


def pool_runs(sources: Sequence[Any], qrels: Any, options: Options, depth: int) -> Pool:
    """Read the first hits of some runs, and their labels. A sweep's folder stands for its jobs."""
    check_positive("depth", depth)
    stored = [RunSource(one, options.chosen["order"], options.reading) for one in with_sweeps_opened(sources)]
    if not stored:
        raise InputError("There is no run to pool. Give run files, job folders or a sweep's folder.")
    jobs = [run.job for run in stored if run.job]
    options = options.filled_from([job.record.settings for job in jobs], ["conflicts", "match", "min_overlap"])
    loaded = RunLabels(jobs, qrels, options, sources).shared(default=())
    texts: dict[str, str] = {}
    if loaded.labels.spans is None:
        runs = [Run.joined(run.map(lambda block: block.cut(depth))) for run in stored]
    else:
        located = [located_run(run, loaded, options) for run in stored]
        runs = [one.run.cut(depth) for one in located]
        texts = {doc: text for one in located for doc, text in one.texts.known.items()}
    if loaded.labels.qrels:
        for run in runs:  # It refuses a run that shares no query with the labels.
            coverage_of(dict.fromkeys(run.qids, 1), loaded.labels, asked_is_known=False)
    return Pool(runs, loaded, jobs, options.conventions(), texts)


def with_sweeps_opened(sources: Iterable[Any]) -> list[Any]:
    """Return the runs, with a sweep's finished jobs in the place of its folder."""
    return [one for source in sources for one in _jobs_or_itself(source)]


def _jobs_or_itself(source: Any) -> list[Any]:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    return list(SweepFolder(path.expanduser()).finished.values()) if path and is_sweep(path) else [source]


def options_of_jobs(options: Options, jobs: Sequence[JobFolder]) -> Options:
    """Take the options that were not given from the first job that has them."""
    names = ["test", "conflicts", *JOB_CONVENTIONS, *([] if options.names_measures else ["measures"])]
    return options.filled_from([job.record.settings for job in jobs], names)


def document_labels(purpose: str, jobs: Sequence[JobFolder], qrels: Any, options: Options) -> LoadedLabels:
    """Load the labels that were given, or else the jobs' own. `purpose` names what needs them to be of documents."""
    loaded = RunLabels(jobs if qrels is None else [], qrels, options).shared(default=())
    if loaded.labels.spans is not None:
        raise InputError(f"{purpose} needs graded documents, and these labels are quotes or spans.")
    if not loaded.labels.qrels:
        raise InputError(f"{purpose} needs relevance labels, and there are none. Give them as --qrels.")
    return loaded


def asked_of_any(loaded: LoadedLabels, runs: Iterable[RunSource]) -> LoadedLabels:
    """Take each run to have been asked every query that any has, so that it scores 0 where its file has no line."""
    with quietly():  # The runs give their warnings when they are read in earnest.
        qids = [qid for run in runs for block in run.map(lambda block: block.qids) for qid in block]
    return replace(loaded, asked=list(dict.fromkeys(loaded.other_ids.get(qid, qid) for qid in qids)))
