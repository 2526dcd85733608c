"""The tokens by which answers are compared: words, or what stands in for them in a script without spaces."""

import re
import unicodedata
from itertools import pairwise

_SIGNS = "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff\u3400-\u9fff\ua000-\ua48f\uf900-\ufaff\U00020000-\U0003ffff"
"""Chinese, Japanese and Yi. Each character is a token."""
_LETTERS = (
    "\u0e01-\u0e4e\u0e81-\u0ece\u0edc-\u0edf\u1000-\u103f\u1050-\u108f\u1780-\u17d3\u1950-\u19cf\u1a20-\u1a7f"
    "\u1b00-\u1b4f\ua980-\ua9cf\ua9e0-\ua9ef\uaa60-\uaadf"
)
"""Thai, Lao, Burmese, Khmer, the Tai scripts, Balinese and Javanese, without their digits."""
WITHOUT_SPACES = _SIGNS + _LETTERS
"""The characters of all these scripts, as the inside of a regular expression's brackets."""
_PIECE = re.compile(rf"(?P<letters>[{_LETTERS}][{_LETTERS}\s]*)|[{_SIGNS}]|[^\s{WITHOUT_SPACES}]+")
_SEPARATORS = re.compile("[\u0f0b\u0f0c\u1361\u200b]")
"""Tibetan and Ethiopic put these between syllables or words, and any script may use the space of no width."""


def tokens_of(text: str, for_punctuation: str) -> list[str]:
    folded = _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    plain = "".join(for_punctuation if unicodedata.category(char)[0] in "PS" else char for char in folded)
    tokens = []
    for piece in _PIECE.finditer(plain):
        tokens += _pairs(piece[0]) if piece["letters"] else [piece[0]]
    return tokens


def _pairs(text: str) -> list[str]:
    """Return each two neighbouring letters with their marks. Unrelated texts would share most single letters."""
    letters: list[str] = []
    for char in "".join(text.split()):
        if letters and unicodedata.category(char).startswith("M"):
            letters[-1] += char
        else:
            letters.append(char)
    return list(map("".join, pairwise(letters))) or letters
