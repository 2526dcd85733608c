"""A judge's labels for the unjudged hits of stored runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ranktrial.analysis.options import Options
from ranktrial.analysis.pooled_runs import pool_runs
from ranktrial.config.checked_config import explained, prompt_text
from ranktrial.config.judge_schema import JudgeConfig
from ranktrial.config.secrets import refuse_secret
from ranktrial.core.job_facts import FailedPair
from ranktrial.core.records import Json
from ranktrial.errors import InputError, counted, some_of
from ranktrial.experiment.hit_documents import hit_documents
from ranktrial.experiment.judges import open_judge
from ranktrial.judging.chat import naming_flags
from ranktrial.judging.judged_pool import PoolJudging, pairs_to_judge
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.user_code import name_of


@dataclass(frozen=True)
class JudgedRuns:
    rows: list[Json]
    """Those of a label file. A dry run has none."""
    summary: str
    failed: list[FailedPair]
    warnings: list[str]


def judge_runs(
    sources: Sequence[Any], qrels: Any, options: Options, keys: Json, dry_run: bool, progress: Progress
) -> JudgedRuns:
    """`keys` are those of the judge group, where `function` may be the function itself."""
    function: Callable[..., Any] | None = keys["function"] if callable(keys.get("function")) else None
    with naming_flags(JudgeConfig.model_fields):
        config = judge_config(keys | ({"function": name_of(function)} if function else {}), dry_run)
        with open_judge(config, function, progress) as judge:
            pool = pool_runs(sources, qrels, options, config.depth)
            queries = pool.loaded.queries
            every = pairs_to_judge(pool.runs, pool.loaded.labels, pool.conventions, config.depth, config.shared_pairs)
            pairs, textless = [p for p in every if p[0] in queries], {q: None for q, _ in every if q not in queries}
            lacking = f"There is no text for {counted(len(textless), 'query', 'queries')} ({some_of(textless, 3)})"
            if textless and not pairs:
                raise InputError(f"{lacking}, and a judge needs it. Give it with --query-file.")
            documents, warnings = hit_documents(pairs, options, pool.jobs, progress, pool.span_texts)
            warnings = [*pool.loaded.warnings, *warnings, *[f"{lacking}, so they stay unjudged."] * bool(textless)]
            for warning in warnings if pairs and not documents else ():
                progress.note(f"warning: {warning}")  # It is why there will be nothing to read.
            judging = PoolJudging(judge, pairs, queries, documents, config.fields, config.max_pairs, progress)
            if dry_run:
                return JudgedRuns([], f"{judging.forecast()} Nothing was sent.", [], warnings)
            progress.note(judging.forecast())
            judged = judging.run()
    rows = [
        {"qid": qid, "query": queries[qid].text, "doc_id": doc, "label": _plain(given.grade), "source": given.source}
        | {"reason": given.reason, "top_grade": given.top}
        for (qid, doc), given in judged.grades.items()
    ]
    return JudgedRuns(rows, judged.summary(), judged.facts.failed, [*warnings, *judged.warnings])


def _plain(grade: float) -> float:
    return int(grade) if grade.is_integer() else grade


def judge_config(keys: Json, dry_run: bool) -> JudgeConfig:
    """A dry run needs no key."""
    given = {name: value for name, value in keys.items() if value is not None}
    if dry_run:
        given.pop("api_key_env", None)
    if given.keys().isdisjoint(["url", "model", "function"]):
        raise InputError(
            "No judge is chosen, so nothing was sent. Give --url and --model for a chat endpoint, "
            "--model minilm for a local cross-encoder, or --function."
        )
    refuse_secret("judge", given)
    try:
        config = JudgeConfig.model_validate(given)
    except ValidationError as error:
        raise explained(error, ["judge"]) from None
    config.prompt = prompt_text(config.prompt, [Path.cwd(), Path("conf/judge")])
    return config
