"""Keeps results that must not be cached until their job ends, so that an interrupted job can resume.

An API, a function or a live index may have changed meanwhile, and nothing shows that. So the results are used only if
the user asks to resume. Even then a few are requested again before the rest are trusted, and none outlives a day.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, Self

import msgspec

from ranktrial.errors import counted
from ranktrial.runtime.cache import cache_folder, open_cache
from ranktrial.runtime.cached_work import CachedWork, Q, Store, T
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.notes_file import NotesFile
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched, spread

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
    """Says whether an earlier result and a fresh one are close enough to resume."""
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

    def _open_notes(self, stage: Stage[Q, T], keys: list[str], items: Sequence[Q]) -> NotesFile | None:
        """Open the notes of this stage for these items, and clear them unless they can be resumed."""
        path = cache_folder() / "unfinished" / f"{fingerprint(keys)[:32]}.notes"
        try:
            notes = NotesFile(path, _KEPT_SECONDS)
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
        self.warnings.append(
            f"{stage.config_key} resumed: {len(earlier):,} of {counted(len(items), 'result')} come from an unfinished "
            f"run, and the {len(sample)} that were asked again agree with it. If it has changed since, run again."
        )
        return True
