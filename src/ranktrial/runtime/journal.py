"""Results that must not be cached, kept only until their job ends, so that an interrupted one can resume.

What gave them may have changed meanwhile, and nothing shows that. So they are used only if the user asks to resume.
Even then a few are asked for again before the rest are trusted, and none outlives a day.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

import msgspec

from ranktrial.errors import counted
from ranktrial.runtime.cache import Cache, cache_folder, open_cache
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.notes_file import NotesFile
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched, in_threads, spread

Q = TypeVar("Q")
T = TypeVar("T")
_VERSION = 1
_KEPT_SECONDS = 24 * 3600
_ASKED_AGAIN = 3
_AHEAD = 256
HOW_TO_RESUME = "Add resume=true to keep what an API, a function or a live index has answered, if it is unchanged."


@dataclass(frozen=True)
class Work(Generic[Q, T]):
    """Something that is done for each query."""

    place: str
    """The config key that names it."""
    identity: Any
    """All that is known to shape a result, beside the item. With None, nothing is kept."""
    do: Callable[[list[Q]], list[T]]
    shape: type[T]
    agree: Callable[[T, T], bool]
    concurrency: int = 1
    """With 1 it runs on the caller's thread, which a user's function may need."""
    batch: int = 1
    cached: bool = False
    """The user asked for its results to be kept for good."""
    key_of: Callable[[Q], Any] = lambda item: item


class Journal:
    """A context that a job runs in. If that ends well, the notes go."""

    def __init__(self, progress: Progress, enabled: bool = True, resumes: bool = False) -> None:
        self.warnings: list[str] = []
        self._progress = progress
        self._enabled, self._resumes = enabled, resumes
        self._notes_files: list[NotesFile] = []
        self._resources = ExitStack()
        self._finished = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._finished = error is None
        if error is not None and not self._resumes and any(notes.has_new for notes in self._notes_files):
            error.add_note(HOW_TO_RESUME)
        self._resources.close()

    def results(self, work: Work[Q, T], items: Sequence[Q], label: str) -> Iterator[tuple[Q, T, bool]]:
        """Each item in order, its result, and whether that comes from an earlier run."""
        if self._enabled and work.identity is not None:
            identity = fingerprint(_VERSION, work.identity)
            keys = [fingerprint(identity, work.key_of(item)) for item in items]
            store = self._cache() if work.cached else self._notes(work, keys, items)
            step = partial(_kept_or_done, work, store)
        else:
            keys, step = [""] * len(items), partial(_done, work)
        batches = batched(zip(keys, items, strict=True), work.batch)
        ahead = _AHEAD if work.batch == 1 else 0
        with self._progress.task(label, len(items)) as advance:
            for done in (
                in_threads(step, batches, work.concurrency, ahead) if work.concurrency > 1 else map(step, batches)
            ):
                advance(len(done))
                yield from done

    def _cache(self) -> Cache:
        return self._resources.enter_context(open_cache("results", self._progress))

    def _notes(self, work: Work[Q, T], keys: list[str], items: Sequence[Q]) -> Cache | NotesFile:
        path = cache_folder() / "unfinished" / f"{fingerprint(keys)[:32]}.notes"
        try:
            notes = NotesFile(path, _KEPT_SECONDS)
        except OSError:  # Another job is doing the same work right now, or the folder cannot be written.
            return Cache(None, self._progress)
        self._resources.callback(lambda: notes.close(keep=not self._finished))
        self._notes_files.append(notes)
        if notes.earlier and not self._resumes:
            self._progress.note(f"{work.place} may have changed since the unfinished run, so it starts anew.")
            notes.clear()
        elif notes.earlier and not self._still_hold(work, notes.earlier, dict(zip(keys, items, strict=True))):
            notes.clear()
        return notes

    def _still_hold(self, work: Work[Q, T], known: dict[str, str], items: dict[str, Q]) -> bool:
        if len(known) <= _ASKED_AGAIN:
            return False
        sample = {key: known[key] for key in spread([key for key in items if key in known], _ASKED_AGAIN)}
        again = [_decoded(work, _encoded(result)) for result in work.do([items[key] for key in sample])]
        if not all(map(work.agree, (_decoded(work, stored) for stored in sample.values()), again)):
            self._progress.note(f"{work.place} now answers differently than in the unfinished run, so it starts anew.")
            return False
        self.warnings.append(
            f"{work.place} resumed: {len(known):,} of {counted(len(items), 'result')} come from an unfinished run, "
            f"and the {len(sample)} that were asked again agree with it. If it has changed since, run again."
        )
        return True


def _done(work: Work[Q, T], batch: list[tuple[str, Q]]) -> list[tuple[Q, T, bool]]:
    items = [item for _, item in batch]
    return [(item, result, False) for item, result in zip(items, work.do(items), strict=True)]


def _kept_or_done(work: Work[Q, T], store: Cache | NotesFile, batch: list[tuple[str, Q]]) -> list[tuple[Q, T, bool]]:
    known = store.get([key for key, _ in batch], str)
    missing = {key: item for key, item in batch if key not in known}
    fresh = dict(zip(missing, work.do(list(missing.values())), strict=True)) if missing else {}
    store.put({key: _encoded(result) for key, result in fresh.items()})
    return [(item, _decoded(work, known[key]) if key in known else fresh[key], key in known) for key, item in batch]


def _encoded(result: Any) -> str:
    return json.dumps(result, default=str, skipkeys=True)


def _decoded(work: Work[Q, T], stored: str) -> T:
    return msgspec.convert(json.loads(stored), work.shape)
