"""A corpus is a stream of records that can be read again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ranktrial.core.records import Record

Place = int | str
"""Where a record is: its line or row number, or a description that also names its file."""


@dataclass(frozen=True)
class Corpus:
    """A stream of documents that can be read more than once."""

    name: str
    read: Callable[[], Iterator[tuple[Place, Record]]]
    stamp: object = None
    """Equal stamps mean equal records, which saves reading a large corpus to find that out."""
    sha256: str | None = None
    warnings: list[str] = field(default_factory=list)
    """The warnings are filled in while the corpus is read."""
    is_large: Callable[[], bool] = lambda: False
    """Whether it is too much to download for titles alone."""
