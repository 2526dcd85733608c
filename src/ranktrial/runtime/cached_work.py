"""Cached, resumable work: look up what is stored, do the rest, and store each result as it comes.

Searches, rerankers, embeddings and judges all go through `CachedWork`. They differ in their keys and in their store.

Results that must not be cached go to a journal, which keeps them until their job ends. An API, a function or a live
index may have changed meanwhile, and nothing shows that. So they are used only if the user asks to resume. Even then a
few are requested again before the rest are trusted, and none outlives a day.
"""

import json
import time
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import msgspec
from filelock import FileLock

from ranktrial.core.warnings import note
from ranktrial.errors import counted
from ranktrial.runtime.cache import cache_folder, open_cache
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.work import Progress, batched, in_threads, spread

Q = TypeVar("Q")
T = TypeVar("T")


class Store(Protocol):
    """A place that keeps results by their keys, such as a cache or the notes of an unfinished job."""

    def get(self, keys: Sequence[str], shape: Any) -> Mapping[str, Any]: ...

    def put(self, entries: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class CachedWork(Generic[Q, T]):
    """A function of a batch of items, wrapped so that a stored result is not computed again."""

    do: Callable[[list[Q]], Sequence[T]]
    key: Callable[[Q], str | None]
    """A function that hashes all that an item's result depends on, or returns None if it must not be stored."""
    store: Store | None
    shape: Any
    """The type of a stored entry. An entry of another type is computed again."""
    encode: Callable[[T], Any] = lambda result: result
    decode: Callable[[Any], T] = lambda entry: entry
    batch: int = 1
    concurrency: int = 1
    """With 1, the work runs on the caller's thread, which a user's function may need."""
    ahead: int = 0
    """How many more batches may finish while a slow one is awaited."""

    def results(self, items: Sequence[Q]) -> Iterator[tuple[Q, T, bool]]:
        """Yield each item in order, with its result and whether that was stored already."""
        keyed = self._keyed(items)
        stored = self.store.get([key for key, _ in keyed if key], self.shape) if self.store else {}
        with closing(self._compute([(key, item) for key, item in keyed if key not in stored])) as fresh:
            for key, item in keyed:
                if key and key in stored:
                    yield item, self.decode(stored[key]), True
                else:
                    yield item, next(fresh), False

    def fresh_results(self, items: Sequence[Q]) -> Iterator[T]:
        """Yield each item's result in order, computed anew and stored in place of any earlier one."""
        return self._compute(self._keyed(items))

    def _keyed(self, items: Sequence[Q]) -> list[tuple[str | None, Q]]:
        return [(self.key(item) if self.store else None, item) for item in items]

    def _compute(self, keyed: list[tuple[str | None, Q]]) -> Generator[T, None, None]:
        batches = batched(keyed, self.batch)
        if self.concurrency > 1:
            for results in in_threads(self._do_and_store, batches, self.concurrency, self.ahead):
                yield from results
        else:
            for batch in batches:
                yield from self._do_and_store(batch)

    def _do_and_store(self, batch: list[tuple[str | None, Q]]) -> Sequence[T]:
        # The worker's own thread stores them, so an earlier batch that is slow or fails cannot lose them.
        results = self.do([item for _, item in batch])
        entries = {key: self.encode(result) for (key, _), result in zip(batch, results, strict=True) if key}
        if self.store:
            self.store.put(entries)
        return results


class _NotesFile:
    """A file of an unfinished job's results, held by one process. A torn line or a full disk costs only time."""

    def __init__(self, path: Path, kept_seconds: float) -> None:
        """Open the file, or raise OSError if another process holds it. Files older than `kept_seconds` are deleted."""
        path.parent.mkdir(parents=True, exist_ok=True)
        for other in path.parent.iterdir():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > kept_seconds:
                    other.unlink()
        self._path = path
        self.has_new = False
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        self._lock.acquire()
        self._file = path.open("ab", buffering=0)
        with path.open(encoding="ascii", errors="replace") as lines:
            rows = (line.rstrip("\n").split("\t") for line in lines)
            self.earlier = {row[0]: row[1] for row in rows if len(row) == 3 and row[2] == _checksum(row[1])}

    def get(self, keys: Sequence[str], shape: type[str]) -> dict[str, str]:
        """Return the notes under these keys. It takes a shape so that it can stand in for a cache."""
        return {key: self.earlier[key] for key in keys if key in self.earlier}

    def put(self, entries: Mapping[str, str]) -> None:
        """Append notes, which are JSON in ASCII. Each starts with a line end, so that it never joins a torn line."""
        self.has_new = self.has_new or bool(entries)
        with suppress(OSError, ValueError):
            self._file.write("".join(f"\n{key}\t{text}\t{_checksum(text)}" for key, text in entries.items()).encode())

    def clear(self) -> None:
        self.earlier = {}
        self._file.truncate(0)

    def close(self, keep: bool) -> None:
        self._file.close()
        if not keep:
            self._path.unlink(missing_ok=True)
        self._lock.release()


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"


_JOURNAL_VERSION = 1
_KEPT_SECONDS = 24 * 3600
_RESULTS_CHECKED = 3
_QUERIES_AHEAD = 256
_CACHED_QUERIES_IN_MEMORY = 1000
HOW_TO_RESUME = "Add resume=true to keep what an API, a function or a live index has answered, if it is unchanged."


@dataclass(frozen=True)
class Stage(Generic[Q, T]):
    """A step that a job takes for each query, such as rewriting, searching or reranking."""

    config_key: str
    identity: Any
    """Everything known to affect a result, apart from the item. With None, no result is kept."""
    do: Callable[[list[Q]], list[T]]
    shape: type[T]
    agree: Callable[[T, T], bool]
    """A test of whether an earlier result and a fresh one are close enough to resume."""
    concurrency: int = 1
    batch: int = 1
    cached: bool = False
    """Whether the user asked to keep its results after the job has finished."""
    item_identity: Callable[[Q], Any] = lambda item: item

    def encode(self, result: T) -> str:
        return json.dumps(result, default=str, skipkeys=True)

    def decode(self, stored: str) -> T:
        return msgspec.convert(json.loads(stored), self.shape)


class Journal:
    """The context that a job runs in. It chooses each stage's store, and deletes its notes if the job succeeds."""

    def __init__(self, progress: Progress, enabled: bool = True, resumes: bool = False) -> None:
        self._progress = progress
        self._enabled, self._resumes = enabled, resumes
        self._notes_files: list[_NotesFile] = []
        self._resources = ExitStack()
        self._finished = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._finished = error is None
        if error is not None and not self._resumes and any(notes.has_new for notes in self._notes_files):
            error.add_note(HOW_TO_RESUME)
        self._resources.close()

    def results(self, stage: Stage[Q, T], items: Sequence[Q], label: str) -> Iterator[tuple[Q, T, bool]]:
        """Yield each item in order, with its result and whether that comes from an earlier run."""
        identity = fingerprint(_JOURNAL_VERSION, stage.identity) if self._enabled else None

        def key(item: Q) -> str:
            return fingerprint(identity, stage.item_identity(item))

        store: Store | None
        if not self._enabled or stage.identity is None:
            store = None
        elif stage.cached:
            store = self._resources.enter_context(open_cache("results", self._progress))
        else:
            store = self._open_notes(stage, list(map(key, items)), items)
        ahead = _QUERIES_AHEAD if stage.batch == 1 else 0
        work = CachedWork(stage.do, key, store, str, stage.encode, stage.decode, stage.batch, stage.concurrency, ahead)
        with self._progress.task(label, len(items)) as advance:
            for block in batched(items, _CACHED_QUERIES_IN_MEMORY if stage.cached else len(items)):
                for result in work.results(block):
                    advance(1)
                    yield result

    def _open_notes(self, stage: Stage[Q, T], keys: list[str], items: Sequence[Q]) -> _NotesFile | None:
        """Open the notes of this stage for these items, and clear them unless they can be resumed."""
        path = cache_folder() / "unfinished" / f"{fingerprint(keys)[:32]}.notes"
        try:
            notes = _NotesFile(path, _KEPT_SECONDS)
        except OSError:  # Another job is doing the same work right now, or the folder cannot be written.
            return None
        self._resources.callback(lambda: notes.close(keep=not self._finished))
        self._notes_files.append(notes)
        if notes.earlier and not self._resumes:
            self._progress.note(f"{stage.config_key} may have changed since the unfinished run, so it starts over.")
            notes.clear()
        elif notes.earlier and not self._can_resume(stage, notes.earlier, dict(zip(keys, items, strict=True))):
            notes.clear()
        return notes

    def _can_resume(self, stage: Stage[Q, T], earlier: dict[str, str], items: dict[str, Q]) -> bool:
        """Compute a few of the earlier results again, and return whether they are unchanged."""
        if len(earlier) <= _RESULTS_CHECKED:
            return False
        sample = spread([key for key in items if key in earlier], _RESULTS_CHECKED)
        before = [stage.decode(earlier[key]) for key in sample]
        # A fresh result goes through JSON too, which turns tuples into lists.
        now = [stage.decode(stage.encode(result)) for result in stage.do([items[key] for key in sample])]
        if not all(map(stage.agree, before, now)):
            self._progress.note(
                f"{stage.config_key} now answers differently than in the unfinished run, so it starts over."
            )
            return False
        note(
            f"{stage.config_key} resumed: {len(earlier):,} of {counted(len(items), 'result')} come from an unfinished "
            f"run, and the {len(sample)} that were asked again agree with it."
        )
        return True
