"""A run that the user names: a job's folder, or else a file, a dict or a frame."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ranktrial.core.records import IN_MEMORY, Input
from ranktrial.core.run import Run
from ranktrial.formats.runs.run_reader import RunReader
from ranktrial.store.job_folder import JobFolder

T = TypeVar("T")


class RunSource:
    def __init__(self, source: Any, order: str | None = None, encoding: str | None = None) -> None:
        self._order = order or "score"
        if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
            source = JobFolder(Path(source).expanduser())
        self._source = source if isinstance(source, JobFolder) else RunReader(source, self._order, encoding)
        self.given = source
        self.job = self._source if isinstance(self._source, JobFolder) else None
        self.file = self._source.file if isinstance(self._source, RunReader) else None

    @property
    def name(self) -> str | None:
        """Its path, or None for a run in memory."""
        return str(self.job.path) if self.job else self.file.given if self.file else None

    @property
    def warnings(self) -> list[str]:
        """The reader's warnings, which are known once the run has been read."""
        return self._source.warnings if isinstance(self._source, RunReader) else []

    @property
    def has_grades_for_scores(self) -> bool:
        """Whether its scores look like labels, which is known once it has been read."""
        return isinstance(self._source, RunReader) and self._source.has_grades_for_scores

    @property
    def can_list_empty(self) -> bool:
        """Whether its format can list a query with no hits, which is known once it has been read."""
        return isinstance(self._source, RunReader) and self._source.can_list_empty

    @property
    def tag(self) -> str | None:
        """The last column of its TREC lines, which is known once it has been read."""
        return self._source.tag if isinstance(self._source, RunReader) else None

    def as_input(self) -> Input:
        return self.job.run_input if self.job else self.file.as_input() if self.file else IN_MEMORY

    def map(self, consume: Callable[[Run], T]) -> list[T]:
        """Call `consume` on blocks of whole queries, maybe from several threads, and return the results."""
        if isinstance(self._source, JobFolder):
            return self._source.map_run(consume, self._order)
        return self._source.map(consume)

    def whole(self) -> Run:
        return self._source.whole_run(self._order) if isinstance(self._source, JobFolder) else self._source.whole()
