"""The parameters that several commands have, and how their values become what the layers below take."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias

from ranktrial.analysis.options import CHAT_KEYS, Chosen, Options
from ranktrial.commands.calling import Caller
from ranktrial.errors import InputError
from ranktrial.formats.text_file import PathLike
from ranktrial.options import Flag, declared

RunLike: TypeAlias = Any
"""A path to a run file or job folder, {qid: {doc: score}}, a pandas or Polars frame, or a result of `run` or `fuse`.

Where it is scored, it may also be a search function, called as function(question, depth), or a retriever.
"""
QrelsLike: TypeAlias = Any
"""A path, a list of paths to merge, an ir_datasets id, {qid: {doc: label}}, or a pandas or Polars frame."""
Function: TypeAlias = Callable[..., Any]
SearchLike: TypeAlias = Any
"""A search function, a LangChain or LlamaIndex retriever, or a PyTerrier transformer."""
Words: TypeAlias = Sequence[str] | str
Paths: TypeAlias = Sequence[PathLike] | PathLike

Qrels: TypeAlias = Annotated[
    QrelsLike,
    Flag(
        "Relevance labels: a file or an ir_datasets id. Repeat it to merge several (default: a job folder's own; "
        "other runs are scored on msmarco-passage/dev/small).",
        "FILE|ID",
        repeats=True,
    ),
]
Measures: TypeAlias = Annotated[
    Words | None,
    Flag(
        "Such as ndcg@10 map 'P(rel=2)@10', or 'official' for trec_eval's set. The first is the primary one, which "
        "gives the verdict.",
        "M",
    ),
]
OutputDir: TypeAlias = Annotated[
    PathLike | None, Flag("Where the report goes (default: outputs/<date>/<time>, but nowhere in Python).", "DIR")
]
Output: TypeAlias = Annotated[
    PathLike | None, Flag(metavar="FILE", parse=lambda words: None if words[-1] == ["-"] else words[-1][0])
]
Html: TypeAlias = Annotated[bool, Flag("Write report.html too.")]
Charts: TypeAlias = Annotated[
    Sequence[Literal["svg", "pdf", "png"]] | None,
    Flag(
        "Save the charts as files too. The bare flag means svg; --format markdown and latex imply it.",
        "KIND",
        default=("svg",),
    ),
]
ShowFields: TypeAlias = Annotated[Words, Flag("Document fields that report.html shows beside each hit.", "FIELD")]
Seed: TypeAlias = Annotated[int, Flag("The same seed and input give the same sample.")]
DryRun: TypeAlias = Annotated[bool, Flag("Count the requests and tokens, and send nothing.")]


def options_from(caller: Caller, measures: Words | None, given: Mapping[str, Any], dry_run: bool = False) -> Options:
    """Check a command's options, and open the chat model if they name one."""
    chosen = among(given, Chosen)
    if caller.format == "trec" and chosen.get("queries") is None:
        chosen["queries"] = "judged"  # Lines that look like trec_eval's must have its figures.
    options = Options(measures=measures, **chosen)
    if any(given.get(name) for name in CHAT_KEYS):
        from ranktrial.job.judges import chat_of  # It loads the config's schema.

        options.chat = chat_of(given, caller.progress, dry_run)
    return options


def among(given: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Return the options that belong to a group."""
    return {name: value for name, value in given.items() if name in declared(group)}


def path_list(given: Paths) -> list[PathLike]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not paths:
        raise InputError("The list of paths is empty. Name at least one.")
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"A {type(given).__name__} was given. Give the paths of files or folders.")
    return paths


def word_list(given: Words) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
