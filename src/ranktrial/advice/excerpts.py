"""The part of a document that the page shows, with the query's words marked."""

import re
from collections.abc import Sequence

from ranktrial.advice.words import UNSPACED, WORD, Forms, Text, folded
from ranktrial.core.diagnosis import Piece

_WIDTH = 220
_LEAD = 50
_START_OF_A_WORD = 4


def marked_excerpt(text: str, words: Sequence[str], instead: str, forms: Forms) -> list[Piece]:
    """Return the stretch of a text that has the most of the words, or else what it has `instead` of one."""
    stretch = _stretch(" · ".join(" ".join(line.split()) for line in text.splitlines() if line.strip()), words, instead)
    stand_ins = set(map(folded, instead.split()))
    unspaced = [re.escape(word) for word in (*instead.split(), *words) if UNSPACED.search(word)]
    pieces, end = [], 0
    for found in re.finditer("|".join(unspaced), stretch) if unspaced else WORD.finditer(stretch):
        if stand_ins.intersection(map(folded, Text(found[0]).pieces)):
            mark = "instead"
        elif any(Text(found[0]).form_of(word, forms) for word in words):
            mark = "word"
        else:
            continue
        pieces += [Piece(stretch[end : found.start()]), Piece(found[0], mark)]
        end = found.end()
    return [piece for piece in (*pieces, Piece(stretch[end:])) if piece.text]


def _stretch(text: str, words: Sequence[str], instead: str) -> str:
    if len(text) <= _WIDTH:
        return text
    lowered = text.lower()
    starts = [lowered.find(instead)] if instead else []
    if not starts or starts[0] < 0:
        starts = [lowered.find(word.lower()[:_START_OF_A_WORD]) for word in words]
    starts = [start for start in starts if start >= 0]
    best = max(starts, key=lambda start: (sum(0 <= one - start < _WIDTH - _LEAD for one in starts), -start), default=0)
    start = text.find(" ", best - _LEAD, best) + 1 or best if best > _LEAD else 0
    return ("…" if start else "") + text[start : start + _WIDTH] + ("…" if start + _WIDTH < len(text) else "")


def marking_too(pieces: Sequence[Piece], instead: str) -> list[Piece]:
    """Return the pieces with a further word marked as a stand-in."""
    marked = []
    for piece in pieces:
        parts = [piece.text] if piece.mark else re.split(rf"(?i)\b({re.escape(instead)})\b", piece.text)
        marked += [Piece(text, "instead" if number % 2 else piece.mark) for number, text in enumerate(parts) if text]
    return marked
