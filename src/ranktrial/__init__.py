"""Did this change make search better?

>>> import ranktrial
>>> ranktrial.evaluate({"q": {"a": 2.0, "b": 1.0}}, {"q": {"b": 1}}, measures=["mrr"]).metrics
{'mrr': 0.5}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranktrial.errors import EngineError, InputError, RanktrialError, RanktrialWarning

if TYPE_CHECKING:
    from ranktrial.api import (
        audit,
        clicks,
        compare,
        evaluate,
        evaluate_answers,
        evaluate_spans,
        explain,
        export,
        fuse,
        history,
        judge,
        label,
        local_engine_url,
        matrix,
        pool,
        queries,
        questions,
        run,
        sweep,
        table,
    )
    from ranktrial.evaluator.evaluator import ElasticsearchIrEvaluator
    from ranktrial.evaluator.types import Document, Passage, QandA, Result
    from ranktrial.results import (
        Charted,
        Compared,
        Evaluated,
        Explained,
        Fused,
        JobResult,
        JudgedRows,
        LogRows,
        Rows,
        Swept,
        Tabulated,
    )

__all__ = [
    "Charted", "Compared", "Document", "ElasticsearchIrEvaluator", "EngineError", "Evaluated", "Explained", "Fused",
    "InputError", "JobResult", "JudgedRows", "LogRows", "Passage", "QandA", "RanktrialError", "RanktrialWarning",
    "Result", "Rows", "Swept", "Tabulated", "audit", "clicks", "compare", "evaluate", "evaluate_answers",
    "evaluate_spans", "explain", "export", "fuse", "history", "judge", "label", "local_engine_url", "matrix", "pool",
    "queries", "questions", "run", "sweep", "table",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that the command starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("ranktrial")
    if name in __all__:
        for module in ("api", "evaluator.types", "evaluator.evaluator"):
            if hasattr(found := import_module(f"ranktrial.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'ranktrial' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
