"""Every command, as one typed function that is both the Python API and the source of the command's flags.

To add one, write the function with `@command` (see calling.py), list it here, and export it from `ranktrial`.
This module imports nothing, so that a command loads only what it needs.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

GROUPS = {
    "Set up": {"init": "setup", "check": "check", "export": "export", "engine": "setup"},
    "Score and compare runs, made here or elsewhere": {
        "evaluate": "scores",
        "compare": "scores",
        "matrix": "scores",
        "fuse": "fuse",
        "agree": "agree",
    },
    "Look into results": {"diagnose": "diagnose", "explain": "explain", "history": "runs", "table": "runs"},
    "Find a better search": {"improve": "improve", "ship": "ship"},
    "Get queries and relevance labels": {
        "queries": "logs",
        "clicks": "logs",
        "judge": "judge",
        "pool": "sheets",
        "audit": "sheets",
        "label": "sheets",
    },
    "Evaluate RAG": {"questions": "questions", "evaluate-spans": "rag", "evaluate-answers": "rag"},
}
"""Each command's module, under the heading that `ranktrial --help` lists it by."""
COMMANDS = {name: module for group in GROUPS.values() for name, module in group.items()}
ALIASES = {"evaluate_student_search_results": "evaluate-spans", "evaluate_student_answers": "evaluate-answers"}
DEFAULTS_OF_ALIAS = {"evaluate_student_search_results": {"criteria": "code"}}
"""Under Moulinette's name for it, the command keeps Moulinette's limits."""
PRINT_SCORES = ("evaluate", "compare", "matrix", "agree", "history", "table", "evaluate-spans", "evaluate-answers")
"""On the command line, these also have --format and --per-query."""
TAKE_OVERRIDES = ("check", "export", "improve")
"""These take Hydra's key=value words, as a job does."""


def function_of(name: str) -> Callable[..., Any]:
    """Import a command's function."""
    function: Callable[..., Any] = getattr(import_module(f"{__name__}.{COMMANDS[name]}"), name.replace("-", "_"))
    return function
