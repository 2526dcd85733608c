"""The user's own code: loading and calling its functions, and tracing an error to the user's line.

A result also records the commit of that code, and the versions of the libraries around it.
"""

import asyncio
import hashlib
import importlib
import importlib.metadata
import inspect
import platform
import re
import subprocess
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from ranktrial.core.records import Json, Query
from ranktrial.errors import EngineError, InputError, RanktrialError, did_you_mean, shorten

_PACKAGE = Path(__file__).parents[1]
_LOOP_LOCK = threading.Lock()
NO_NAME = "<object>"
"""This stands for the module of a function that was passed from Python and cannot be imported."""


class Question(str):
    """A query's text, as a user's function gets it. It also has the query's `id` and its other `fields`."""

    id: str
    fields: Json

    @classmethod
    def of(cls, query: Query) -> Self:
        question = cls(query.text)
        question.id, question.fields = query.id, deepcopy(dict(query.fields))
        return question


@dataclass(frozen=True)
class UserFunction:
    """A function of the user's, with the name and the config key by which messages refer to it."""

    key: str
    name: str
    function: Callable[..., Any]
    named_file: str | None = None
    """The file that a search's name points into. A retriever is set up there, though its code is a library's."""

    @cached_property
    def identity(self) -> list[str | None]:
        """The function's name and a hash of its files, which is as much of its code as we can see."""
        return [self.name, hashlib.sha256(self._code).hexdigest() if self._code else None]

    @cached_property
    def _code(self) -> bytes:
        files = [self.named_file]
        with suppress(TypeError, OSError):
            files.append(inspect.getfile(_unwrapped(self.function)))
        paths = dict.fromkeys(Path(file).resolve() for file in files if file)
        return b"".join(path.read_bytes() for path in paths if path.is_file())

    def query_identity(self, query: Query, is_cached: bool) -> list[Any]:
        """Return what its result may depend on in a query, apart from the text.

        A cached result may have been paid for, so it outlasts a change in an id or a field that the code never names.
        """
        return [query.id, query.fields] if self._reads_query or not is_cached else []

    @cached_property
    def _reads_query(self) -> bool:
        first = next(iter(self.signature.parameters), "question") if self.signature else "question"
        return re.search(rf"\b({first}|question)\.(id|fields)\b".encode(), self._code) is not None

    @cached_property
    def signature(self) -> inspect.Signature | None:
        with suppress(TypeError, ValueError):
            return inspect.signature(self.function)
        return None

    def mismatch(self, *arguments: Any, **keywords: Any) -> str | None:
        """Return why the function cannot be called with these arguments, or None if it can."""
        try:
            if self.signature:
                self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            return str(error)
        return None

    def signature_error(self, call: str, mismatch: str) -> InputError:
        return InputError(f"{self.key}: {self.name} cannot be called as {call}: {mismatch}. Make the two agree.")

    def timed(self, query: Query, /, *arguments: Any, **keywords: Any) -> tuple[Any, float]:
        """Call the function with the question first, and return its result and the milliseconds taken.

        The time includes any awaiting and iterating.
        """
        question = Question.of(query)
        lead = f"{self.key} failed on query '{query.id}' ({shorten(query.text, 60)!r})"
        with _explaining_user_errors(EngineError, lead):
            started = time.perf_counter()
            result = self.function(question, *arguments, **keywords)
            if inspect.isasyncgen(result):
                result = _async_list(result)
            if inspect.isawaitable(result):
                result = _run_on_event_loop(result)
            if isinstance(result, Iterator):
                result = list(result)
            return result, (time.perf_counter() - started) * 1000


def name_of(function: Callable[..., Any]) -> str:
    """Return the name by which a config refers to the function."""
    module, name = getattr(function, "__module__", None) or "__main__", getattr(function, "__qualname__", "")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is function:
        return f"{module}:{name}"
    return f"{NO_NAME}:{getattr(_unwrapped(function), '__name__', 'function').strip('<>')}"


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return inspect.unwrap(function) if inspect.isroutine(function) else type(function)


def load_function(key: str, name: str, adapt: Callable[[Any], Any] | None = None) -> UserFunction:
    """Import the function that is named as package.module:name or file.py:name. `adapt` makes one of another object."""
    source, _, path = name.rpartition(":")
    if source == NO_NAME:
        raise InputError(f"{key}: '{path}' was passed from Python, and cannot be found by name. Give file.py:{path}.")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{key}: there is no file {source}. Check the path.")
    with _explaining_user_errors(InputError, f"{key}: cannot import {source}"):
        module = _file_module(Path(source)) if source.endswith(".py") else _named_module(source)
    found: Any = module
    for part in path.split("."):
        if not hasattr(found, part):
            members = getattr(found, "__dict__", {})
            known = [member for member, value in members.items() if callable(value) and not member.startswith("_")]
            raise InputError(f"{key}: {source} has no '{part}'. {did_you_mean(part, known or ['a function'])}")
        found = getattr(found, part)
    found = adapt(found) if adapt else found
    if not callable(found):
        raise InputError(f"{key}: {name} is a {type(found).__name__}, not a function. Name one, or one of its methods.")
    return UserFunction(key, name, found, getattr(module, "__file__", None) if adapt else None)


def _named_module(name: str) -> ModuleType:
    _prepend_to_import_path(Path.cwd())
    return importlib.import_module(name)


def _file_module(path: Path) -> ModuleType:
    """Run the file once for each version of its content, so a sweep's jobs share its state and no edit is missed."""
    code = path.read_bytes()
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + code).hexdigest()[:12]}"
    if name not in sys.modules:
        _prepend_to_import_path(path.parent)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(code, str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _prepend_to_import_path(folder: Path) -> None:
    """Put the folder first on sys.path, as Python does for a script, so that the user's code finds its neighbours."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


@contextmanager
def _explaining_user_errors(kind: type[RanktrialError], lead: str) -> Iterator[None]:
    """Turn an error in the user's code into one of ours. That includes sys.exit, which could pass for success."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = shorten(" ".join(f"{type(error).__name__}: {error}".split()), 300)
        raise kind(f"{lead}: {cause}{_user_traceback_line(error)}") from error


def _user_traceback_line(error: BaseException) -> str:
    """Describe the traceback's deepest line outside any library, or else its first line in an installed package."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not (Path(frame.filename).is_relative_to(_PACKAGE) or frame.filename.startswith("<frozen"))
    ]
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    own = [
        frame for frame in frames if not frame.filename.startswith(libraries) and "site-packages" not in frame.filename
    ]
    installed = [frame for frame in frames if "site-packages" in frame.filename]
    if not (own or installed):
        return ""
    frame = own[-1] if own else installed[0]
    return f'\n  File "{frame.filename}", line {frame.lineno}, in {frame.name}: {shorten(frame.line or "", 160)}'


async def _async_list(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _run_on_event_loop(awaitable: Awaitable[Any]) -> Any:
    async def outcome() -> Any:
        try:
            return await awaitable
        except SystemExit as error:  # Raised here, it would stop the loop and leave the caller waiting.
            return error

    with _LOOP_LOCK:
        loop = _event_loop()
    result = asyncio.run_coroutine_threadsafe(outcome(), loop).result()
    if isinstance(result, SystemExit):
        raise result
    return result


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """Return the one loop that all calls share, since an async client is bound to a loop.

    It has its own thread, because a notebook already runs a loop on the main one.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


_GIT_STATUS = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]


def working_commit() -> tuple[str | None, bool | None]:
    """Return the working folder's commit, and whether tracked files differ from it.

    Both are None without git, a repository or a first commit.
    """
    try:
        git = subprocess.run(_GIT_STATUS, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None, None
    commit = re.match(rb"# branch\.oid ([0-9a-f]+)\n", git.stdout)
    if commit is None:
        return None, None
    return commit[1].decode(), any(not line.startswith(b"#") for line in git.stdout.splitlines())


_LIBRARIES = ("ranktrial", "elastic-transport", "hydra-core", "ir_datasets", "jinja2")
_version_of = cache(importlib.metadata.version)


def versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that can affect a result."""
    return {"python": platform.python_version(), **{name: _version_of(name) for name in _LIBRARIES}}
