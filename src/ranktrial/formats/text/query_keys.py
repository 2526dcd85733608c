"""What a query is known by, where it came without an id."""

import hashlib
import re
import unicodedata

_NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u202f]")
_LONGEST_TEXT_ID = 64


def has_no_break_space(text: str) -> bool:
    return not text.isascii() and _NO_BREAK_SPACES.search(text) is not None


def query_key(text: str) -> str:
    """Replace no-break spaces with plain ones, since an invisible difference must not make another query."""
    return _NO_BREAK_SPACES.sub(" ", text).strip() if has_no_break_space(text) else text


def id_from_text(text: str) -> str:
    """Return a stable id for a query that has none: its text, shortened with a hash if it is long."""
    text = query_key(text)
    if len(text) <= _LONGEST_TEXT_ID:
        return text
    return f"{text[: _LONGEST_TEXT_ID - 13]}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def folded(text: str) -> str:
    """Return a query's text in a form that ignores case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).lower().split())
