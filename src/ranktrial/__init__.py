"""Did this change make search better?

>>> import ranktrial
>>> ranktrial.evaluate({"q": {"a": 2.0, "b": 1.0}}, {"q": {"b": 1}}, measures=["mrr"]).metrics
{'mrr': 0.5}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranktrial.commands import COMMANDS
from ranktrial.errors import EngineError, InputError, RanktrialError, RanktrialWarning

if TYPE_CHECKING:
    from ranktrial.commands.agree import Agreed, agree
    from ranktrial.commands.check import check
    from ranktrial.commands.diagnose import Diagnosed, diagnose
    from ranktrial.commands.explain import Explained, explain
    from ranktrial.commands.export import export
    from ranktrial.commands.fuse import Fused, fuse
    from ranktrial.commands.improve import Improved, improve
    from ranktrial.commands.jobs import JobResult, run, sweep
    from ranktrial.commands.judge import JudgedRows, judge
    from ranktrial.commands.logs import clicks, queries
    from ranktrial.commands.questions import questions
    from ranktrial.commands.rag import evaluate_answers, evaluate_spans
    from ranktrial.commands.results import Compared, Evaluated, LogRows, Rows, Swept
    from ranktrial.commands.runs import Charted, Tabulated, history, table
    from ranktrial.commands.scores import compare, evaluate, matrix
    from ranktrial.commands.setup import engine, init, local_engine_url
    from ranktrial.commands.sheets import audit, label, pool
    from ranktrial.commands.ship import Shipped, ship
    from ranktrial.evaluator.evaluator import ElasticsearchIrEvaluator
    from ranktrial.evaluator.types import Document, Passage, QandA, Result

__all__ = [
    "Agreed", "Charted", "Compared", "Diagnosed", "Document", "ElasticsearchIrEvaluator", "EngineError", "Evaluated",
    "Explained", "Fused", "Improved", "InputError", "JobResult", "JudgedRows", "LogRows", "Passage", "QandA",
    "RanktrialError", "RanktrialWarning", "Result", "Rows", "Shipped", "Swept", "Tabulated", "agree", "audit", "check",
    "clicks", "compare", "diagnose", "engine", "evaluate", "evaluate_answers", "evaluate_spans", "explain", "export",
    "fuse", "history", "improve", "init", "judge", "label", "local_engine_url", "matrix", "pool", "queries",
    "questions", "run", "ship", "sweep", "table",
]  # fmt: skip

_OTHER_NAMES = {
    "ranktrial.commands.agree": ["Agreed"],
    "ranktrial.commands.diagnose": ["Diagnosed"],
    "ranktrial.commands.explain": ["Explained"],
    "ranktrial.commands.fuse": ["Fused"],
    "ranktrial.commands.improve": ["Improved"],
    "ranktrial.commands.ship": ["Shipped"],
    "ranktrial.commands.jobs": ["JobResult", "run", "sweep"],
    "ranktrial.commands.judge": ["JudgedRows"],
    "ranktrial.commands.results": ["Compared", "Evaluated", "LogRows", "Rows", "Swept"],
    "ranktrial.commands.runs": ["Charted", "Tabulated"],
    "ranktrial.commands.setup": ["local_engine_url"],
    "ranktrial.evaluator.evaluator": ["ElasticsearchIrEvaluator"],
    "ranktrial.evaluator.types": ["Document", "Passage", "QandA", "Result"],
}
_MODULES = {name.replace("-", "_"): f"ranktrial.commands.{module}" for name, module in COMMANDS.items()}
_MODULES |= {name: module for module, names in _OTHER_NAMES.items() for name in names}


def __getattr__(name: str) -> Any:
    """Import a name when it is first used, so that a program loads only what it needs."""
    if name == "__version__":
        return import_module("importlib.metadata").version("ranktrial")
    if name not in _MODULES:
        raise AttributeError(f"module 'ranktrial' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
