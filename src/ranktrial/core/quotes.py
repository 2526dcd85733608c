"""The ways in which labels say where an answer is: by offsets, by a quote or by a file's name."""

from typing import NamedTuple

from ranktrial.core.records import Span
from ranktrial.errors import shorten

_BEFORE_TEXT = "\x1f"


class Quote(NamedTuple):
    """A passage as somebody gave it, not yet located in the files. With no text, it stands for the whole file."""

    text: str | None
    file: str | None = None

    @property
    def id(self) -> str:
        """The quote as a document id, so that a run can hold a context that is not located yet."""
        return f"{self.file or ''}{_BEFORE_TEXT}{self.text or ''}"

    def __str__(self) -> str:
        return repr(shorten(" ".join((self.text or self.file or "").split()), 60))

    @classmethod
    def from_id(cls, doc_id: str) -> "Quote":
        """Read a quote back from its id. Any other string is taken as the text of a quote with no file."""
        file, mark, text = doc_id.partition(_BEFORE_TEXT)
        return cls(text or None, file or None) if mark else cls(doc_id)


class TrueSpan(NamedTuple):
    """One passage that a search should find. If it occurs in several locations, any of them will do."""

    locations: tuple[Span, ...] = ()
    given: Quote | None = None
    """The quote or file's name that it was given as. None if it was given as offsets."""
    text: str = ""
    """The file's own text at a quote's first location."""

    @property
    def is_whole_file(self) -> bool:
        return self.given is not None and self.given.text is None


class Unlocated(NamedTuple):
    """A quote or file's name that was not found in the files."""

    qid: str
    given: Quote
    cause: str

    def __str__(self) -> str:
        return f"{self.given} for {shorten(self.qid, 40)!r} ({self.cause})"


def is_context(doc_id: str) -> bool:
    """Return whether a hit is a text or a file's name that must still be located, and not the id of a span."""
    span = Span.from_id(doc_id)
    return span is None or _BEFORE_TEXT in doc_id or "\n" in doc_id or span.length < 0
