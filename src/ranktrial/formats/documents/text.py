"""What reading a document gives: its text, or the reason why it has none."""

import re
import unicodedata
from typing import NamedTuple

DAMAGED, ENCRYPTED, TOO_LARGE = "damaged", "encrypted", "too large"
NO_TEXT, TOO_SLOW = "with no text, such as a scan", "too slow to read"
SCANNED = "with pictures and hardly any text, as in a scan"
EMBEDDED = "with text in an embedded file; save it again in Word"
FEW_CHARACTERS = 100
"""A scanner's stamp, a page number or a title is shorter than this."""
PAGE_BREAK = "\n\n"
OUT_OF_MEMORY, OUT_OF_TIME = 70, 71
"""The parsing process ends with one of these statuses when a file passes a limit."""
_GLYPH_FORMS = re.compile("[\u0132\u0133\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]")
"""Fonts put these in place of ordinary letters: ligatures, Arabic letters' shapes and Chinese radicals."""
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u00ad\ufeff\ufffe\uffff]")


class Extracted(NamedTuple):
    text: str = ""
    gap: str | None = None
    """The reason why the text may be only a part of what the file shows, if there is one."""
    fault: str | None = None
    """The reason for skipping the file, if there is one."""


def as_typed(text: str) -> str:
    """Return the text in the characters that somebody who searches for it would type."""
    plain = _GLYPH_FORMS.sub(lambda glyph: unicodedata.normalize("NFKC", glyph[0]), _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", plain).strip()
