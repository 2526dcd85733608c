"""The command that has a judge label the unjudged hits of stored runs."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Unpack

from ranktrial.analysis.combined_runs import pool_runs
from ranktrial.analysis.inputs import unnamed_runs
from ranktrial.analysis.options import Chosen, Options
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import DryRun, Function, Output, Qrels, RunLike, Words, among
from ranktrial.commands.results import Rows, frame_of
from ranktrial.config.checking import judge_config
from ranktrial.config.groups import JudgeConfig
from ranktrial.core.job_facts import FailedPair
from ranktrial.core.labels import Pair
from ranktrial.core.records import Json, Query
from ranktrial.core.warnings import warn, warnings_so_far
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.job.documents import hit_documents
from ranktrial.job.judges import open_judge
from ranktrial.judging.chat import naming_flags
from ranktrial.judging.judges import PoolJudging, pairs_to_judge
from ranktrial.options import EndpointOptions, Flag, LabelOptions, MatchOptions, OrderOption
from ranktrial.runtime.files import json_lines
from ranktrial.runtime.work import Progress
from ranktrial.store.output_files import model_labels_path


class JudgeOptions(LabelOptions, OrderOption, MatchOptions, EndpointOptions, total=False):
    """The options of `judge`. Its own are the keys of the config's judge group."""

    depth: Annotated[int, Flag("How far down each ranking to look.", default=10)]
    prompt: Annotated[PathLike | None, Flag("Your own prompt for the endpoint, as a Jinja file.", "FILE")]
    thresholds: Annotated[Sequence[float] | None, Flag("A cross-encoder's scores where grades 1, 2 and 3 start.")]
    function: Annotated[
        str | Function | None, Flag("A function of your own, called as function(question, document).", "FILE.py:NAME")
    ]
    fields: Annotated[Words | None, Flag("The document fields that it reads (default: title and text).", "FIELD")]
    max_pairs: Annotated[int | None, Flag("Send at most this many pairs. Cached ones do not count.")]
    shared_pairs: Annotated[
        int, Flag("Also grade this many pairs that people labelled, to measure agreement.", default=0)
    ]
    cache: Annotated[bool | None, Flag("Keep and reuse a function's grades, as a model's are.")]
    params: Annotated[Json | None, Flag("Further arguments of the endpoint or the function.", python_only=True)]
    revision: Annotated[str | None, Flag("The revision of a local cross-encoder.", python_only=True)]
    device: Annotated[str | None, Flag("The device that a local cross-encoder runs on.", python_only=True)]


class JudgedRows(Rows):
    """A judge's labels, which can be passed as `model_qrels`. A dry run has none."""

    def __init__(self, rows: list[Json], summary: str, failed: list[FailedPair]) -> None:
        super().__init__(partial(frame_of, rows), summary)
        self._rows = rows
        self.failed = list(map(asdict, failed))
        """The pairs that got no grade, each with its cause."""


@command
def judge(
    caller: Caller,
    run: Sequence[RunLike] | RunLike,
    qrels: Qrels = None,
    *,
    dry_run: DryRun = False,
    output: Output = None,
    **options: Unpack[JudgeOptions],
) -> JudgedRows:
    """Have a model label the unjudged hits.

        $ ranktrial judge --run old new --url http://localhost:11434/v1 --model llama3.1 --output labels.jsonl
        $ ranktrial judge --run old new --model minilm --output labels.jsonl
        >>> ranktrial.compare("old", "new", model_qrels=ranktrial.judge(["old", "new"], model="minilm"))

    The judge is a chat endpoint (`url` and `model`), a local cross-encoder (`model` alone) or a `function`.

    Args:
        run: Run files, job folders or a sweep's folder.
        output: The labels, as JSON Lines (default: standard output).
    """
    chosen = Options(**among(options, Chosen))
    path = None if output is None else model_labels_path(output, caller.inputs)
    done = _judge_runs(unnamed_runs(run), qrels, chosen, options, dry_run, caller.progress)
    if done._rows:
        caller.write(json_lines(done._rows), path)
    for pair in done.failed:
        caller.say(f"No grade for query {pair['qid']!r}, document {pair['doc_id']!r}: {pair['cause']}")
    caller.show_warnings(done.warnings)
    if dry_run:
        caller.print(done._summary)
    elif output and done._rows:
        caller.say(f"{done._summary} Score with them as --model-qrels {shlex.quote(str(output))}")
    else:
        caller.say(done._summary)
    return done


def _judge_runs(
    sources: Sequence[Any], qrels: Any, options: Options, flags: Mapping[str, Any], dry_run: bool, progress: Progress
) -> JudgedRows:
    """Grade the runs' unjudged hits with the judge that `flags` choose."""
    function = flags["function"] if callable(flags.get("function")) else None
    with naming_flags(JudgeConfig.model_fields):
        config = judge_config(flags, dry_run)
        with open_judge(config, function, progress) as judge:
            pool = pool_runs(sources, qrels, options, config.depth)
            queries = pool.loaded.queries
            every = pairs_to_judge(pool.runs, pool.loaded.labels, pool.conventions, config.depth, config.shared_pairs)
            pairs = _with_query_text(every, queries)
            documents = hit_documents(pairs, options, pool.jobs, progress, pool.span_texts)
            if pairs and not documents:  # Now, since they tell why the judge will have nothing to read.
                for warning in warnings_so_far():
                    progress.note(f"warning: {warning}")
            judging = PoolJudging(judge, pairs, queries, documents, config.fields, config.max_pairs, progress)
            if dry_run:
                return JudgedRows([], f"{judging.forecast()} Nothing was sent.", [])
            progress.note(judging.forecast())
            judged = judging.run()
    rows = [
        {"qid": qid, "query": queries[qid].text, "doc_id": doc, "label": _plain(given.grade), "source": given.source}
        | {"reason": given.reason, "top_grade": given.top}
        for (qid, doc), given in judged.grades.items()
    ]
    return JudgedRows(rows, judged.summary(), judged.facts.failed)


def _with_query_text(pairs: list[Pair], queries: Mapping[str, Query]) -> list[Pair]:
    """Return the pairs whose query has a text, and warn of the others."""
    kept = [(qid, doc) for qid, doc in pairs if qid in queries]
    textless = dict.fromkeys(qid for qid, _ in pairs if qid not in queries)
    if textless:
        lacking = f"There is no text for {counted(len(textless), 'query', 'queries')} ({some_of(textless, 3)})"
        if not kept:
            raise InputError(f"{lacking}, and a judge needs it. Give it with --query-file.")
        warn(f"{lacking}, so they stay unjudged.")
    return kept


def _plain(grade: float) -> float:
    return int(grade) if grade.is_integer() else grade
