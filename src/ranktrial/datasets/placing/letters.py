"""A text as its letters and digits alone, so that spacing, punctuation, markup, case and accents make no difference."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint32]
_UNSEEN, DROPPED = 0, 1
_FOLDED = np.zeros(0x110000, np.uint32)
"""The folded form of each code point, which is filled in when the character first occurs."""
_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201a\u2032", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    }
)
_SPACE = re.compile(r"[\s\u00ad\u200b\ufeff]+")


def folded_codes(text: str) -> Codes:
    """Return a code for each character, without case or accents. What is not a letter or digit is DROPPED."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    folded: Codes = _FOLDED[codes]
    if folded.all():
        return folded
    for code in set(codes[folded == _UNSEEN].tolist()):
        _FOLDED[code] = _folded_code(chr(code))
    return folded_codes(text)


def _folded_code(char: str) -> int:
    parts = unicodedata.normalize("NFKD", char)
    letter = parts[0] if all(map(unicodedata.combining, parts[1:])) else char
    return ord(letter.lower()[0]) if letter.isalnum() or unicodedata.category(letter) == "Mc" else DROPPED


def as_string(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le")


def letters_of(text: str) -> str:
    """Return only the letters and digits, so that spacing, punctuation, case and accents make no difference."""
    codes = folded_codes(text)
    return as_string(codes[codes != DROPPED])


def without_typography(text: str) -> str:
    """Return a form that is equal for two texts that differ only in white space and typography."""
    return _SPACE.sub("", text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY)))
