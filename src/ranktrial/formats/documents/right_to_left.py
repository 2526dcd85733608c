"""The order of the letters in a PDF's Arabic and Hebrew words.

PDFium reverses the letters of a ligature, and many whole words of a page that a browser printed. Their places on the
page are right.
"""

import re
from collections import defaultdict, deque
from ctypes import c_double
from itertools import groupby

import pypdfium2
from pypdfium2 import raw

_LETTERS = "\u05d0-\u05f2\u0620-\u064a\u066e\u066f\u0671-\u06d3\u06d5\u0750-\u077f"
_VOWEL_MARKS = "\u05b0-\u05bd\u05c1\u05c2\u064b-\u065f\u0670"
_LETTER = re.compile(f"[{_LETTERS}]")
_WORD = re.compile(f"[{_LETTERS}][{_LETTERS}{_VOWEL_MARKS}]*")
_IN_ORDER = ("\u0644", "\u0627\u0644\u0644\u0647")
"""PDFium gets a ligature right if the font gives it as one character. The usual ones start with lam, or spell Allah."""


def in_reading_order(text: str, characters: pypdfium2.PdfTextPage) -> str:
    """Return a page's text with the letters of each such word in their order from right to left."""
    if not _LETTER.search(text):
        return text
    # The text has other line breaks than the list of characters, so its words are matched by spelling and turn.
    listed = "".join(chr(raw.FPDFText_GetUnicode(characters, at)) for at in range(characters.count_chars()))
    ordered: dict[str, deque[str]] = defaultdict(deque)
    for word in _WORD.finditer(listed):
        ordered[word[0]].append(_ordered(word, characters))
    return _WORD.sub(lambda word: ordered[word[0]].popleft() if ordered[word[0]] else word[0], text)


def _ordered(word: re.Match[str], characters: pypdfium2.PdfTextPage) -> str:
    places = {
        letter.start(): _place(characters, letter.start()) for letter in _LETTER.finditer(word.string, *word.span())
    }
    letters: list[str] = []
    for _, indexes in groupby(sorted(places, key=places.__getitem__, reverse=True), places.__getitem__):
        glyph = "".join(word.string[at] for at in indexes)
        letters += glyph if glyph.startswith(_IN_ORDER) else reversed(glyph)
    return _LETTER.sub(lambda _: letters.pop(0), word[0])


def _place(characters: pypdfium2.PdfTextPage, at: int) -> tuple[float, float]:
    """Return how far to the reader's right a letter's glyph starts, and how far its own box does."""
    x, y, matrix = c_double(), c_double(), raw.FS_MATRIX()
    raw.FPDFText_GetCharOrigin(characters, at, x, y)
    raw.FPDFText_GetMatrix(characters, at, matrix)
    left, bottom, _, _ = characters.get_charbox(at)
    # The right is a quarter turn from the letter's top. Its baseline would not do, since OCR programs mirror that.
    return x.value * matrix.d - y.value * matrix.c, left * matrix.d - bottom * matrix.c
