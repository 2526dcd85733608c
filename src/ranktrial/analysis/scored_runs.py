"""Open runs and their labels, and score them."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ranktrial.analysis.findings import SHOWN_HITS, Input, ScoredRun
from ranktrial.analysis.options import DEFAULT_QRELS, Options
from ranktrial.core.records import Json, Judgments, Query, title_of
from ranktrial.core.scores import Conventions, Scores
from ranktrial.errors import InputError
from ranktrial.formats.corpora.corpus_files import FieldMap, read_corpus
from ranktrial.formats.labels.qrels_reader import QrelsReader, keyed_like, merged
from ranktrial.formats.queries import read_queries
from ranktrial.formats.runs.run_reader import RunReader
from ranktrial.formats.runs.span_results import read_results
from ranktrial.formats.text.text_file import PathLike, TextFile
from ranktrial.scoring.answers import score_answers
from ranktrial.scoring.documents import DocumentScorer
from ranktrial.scoring.measures import ANSWER_MEASURES, Measure, require_kind
from ranktrial.scoring.spans import SpanScorer

JOB_KEYS = ("index", "search", "latency", "provenance")
_MOST_KEPT_HITS = 100


@dataclass(frozen=True)
class LoadedLabels:
    judgments: Judgments
    sources: list[Input]
    queries: dict[str, Query]


def load_labels(qrels: Any, readers: Sequence[RunReader], options: Options) -> LoadedLabels:
    """With no qrels given: those of the first job folder among the runs, else MS MARCO's."""
    jobs = [reader.job for reader in readers if reader.job]
    if qrels is None:
        qrels = jobs[0].labels_path if jobs else DEFAULT_QRELS
    several = isinstance(qrels, list | tuple) and qrels and all(isinstance(s, str | os.PathLike) for s in qrels)
    opened = [QrelsReader(source, options.query_param) for source in (qrels if several else [qrels])]
    queries = {query.id: query for job in jobs for query in job.queries()}
    if options.query_file is not None:
        queries |= {query.id: query for query in read_queries(TextFile(options.query_file))}
    judgments = merged([keyed_like(reader.read(), list(queries.values())) for reader in opened])
    sources = [input_of(reader.file) if reader.file else Input(reader.dataset_id or "(in memory)") for reader in opened]
    return LoadedLabels(judgments, sources, {query.id: query for query in judgments.queries} | queries)


def input_of(file: TextFile) -> Input:
    return Input(file.name, file.sha256())


def scorer_for(
    judgments: Judgments, measures: Sequence[Measure], conventions: Conventions, keep_hits: bool
) -> DocumentScorer | SpanScorer:
    if judgments.spans is not None:
        return SpanScorer(judgments, measures, conventions)
    kept = min(max(SHOWN_HITS, measures[0].k or 0), _MOST_KEPT_HITS)
    return DocumentScorer(judgments, measures, conventions, kept if keep_hits else 0)


def score_run(
    reader: RunReader, judgments: Judgments, measures: Sequence[Measure], conventions: Conventions, keep_hits: bool
) -> ScoredRun:
    with ThreadPoolExecutor(1) as pool:
        source = pool.submit(input_of, reader.file) if reader.file else None
        if measures[0].name in ANSWER_MEASURES:
            scores = _answer_scores(reader, judgments, measures, conventions)
        else:
            scorer = scorer_for(judgments, measures, conventions, keep_hits)
            parts = reader.map(scorer.judge)
            try:
                scores = scorer.finish(parts, asked_is_known=reader.job is not None)
            except InputError as error:
                raise (reader.file.error(None, str(error)) if reader.file else error) from None
    recorded = source.result() if source else Input("(in memory)")
    if (job := reader.job) is None:
        return ScoredRun(replace(scores, warnings=(*reader.warnings, *scores.warnings)), recorded)
    depth = job.summary["search"]["depth"]
    too_deep = [f"The job kept {depth} hits a query, too few for {m}." for m in measures if (m.k or 0) > depth]
    return ScoredRun(
        replace(scores, warnings=(*too_deep, *scores.warnings)),
        replace(recorded, path=str(job.path)),
        {key: job.summary[key] for key in JOB_KEYS},
        job.details()["requests"] if keep_hits else {},
    )


def _answer_scores(
    reader: RunReader, judgments: Judgments, measures: Sequence[Measure], conventions: Conventions
) -> Scores:
    require_kind(measures, ANSWER_MEASURES, "answers")
    if reader.file is None or any(measure.k for measure in measures):
        raise InputError("Answer measures take no cutoff, and are scored from a results file with answers.")
    results = read_results(reader.file, None, None, need_answers=True)
    scores = score_answers(results.answers, results.run, judgments, conventions)
    return replace(scores, values={measure.name: scores.values[measure.name] for measure in measures})


def job_settings(reader: RunReader) -> Json:
    return reader.job.summary["settings"] if reader.job else {}


def load_titles(
    readers: Sequence[RunReader], runs: Mapping[str, ScoredRun], judgments: Judgments, corpus: PathLike | None
) -> dict[str, str]:
    titles = {doc: title for reader in readers if reader.job for doc, title in reader.job.details()["titles"].items()}
    if corpus is None:
        return titles
    wanted = {doc for run in runs.values() for judged in run.scores.lists.values() for doc in judged.top[:SHOWN_HITS]}
    wanted |= {doc for labels in judgments.qrels.values() for doc, label in labels.items() if label > 0}
    path = Path(corpus)
    records = read_corpus(TextFile(path / "corpus.jsonl" if path.is_dir() else corpus), FieldMap())
    return titles | {record.id: title_of(record.fields) for _, record in records if record.id in wanted}
