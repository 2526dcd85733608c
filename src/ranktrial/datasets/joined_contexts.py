"""Separating contexts that were joined by |, as DeepEval saves them.

It escapes nothing, so only the files can tell a | between two contexts from one in a table or in code.
"""

import re
from collections.abc import Collection
from itertools import pairwise

from ranktrial.core.records import Quote
from ranktrial.datasets.quote_finder import FEWEST_LETTERS, letters_of
from ranktrial.formats.cells import BadValue

_REACH = 20
"""A | is recognised by up to this many characters on each side."""
_NEAR_BARS = re.compile(rf"\|(?:[^|]{{0,{2 * _REACH}}}\|)*")


class ContextSplitter:
    def __init__(self, texts: Collection[str]) -> None:
        self._texts = [text.replace("\r\n", "\n") for text in texts]
        self._around_bars = "\0".join(
            text[max(0, bars.start() - _REACH) : bars.end() + _REACH]
            for text in self._texts
            for bars in _NEAR_BARS.finditer(text)
        )

    def split(self, cell: str) -> list[str]:
        """Split a cell at each | that the files lack, or raise BadValue if one of those may be a context's own."""
        first, *pieces = cell.replace("\r\n", "\n").split("|")
        contexts = [first]
        for piece in pieces:
            if f"{contexts[-1][-_REACH:]}|{piece[:_REACH]}" in self._around_bars:
                contexts[-1] += f"|{piece}"
            else:
                contexts.append(piece)
        for before, after in pairwise(contexts):
            if not self._are_two(before, after):
                raise BadValue(
                    f"the | in {Quote(f'{before[-_REACH:]}|{after[:_REACH]}')} may join two contexts or be part of "
                    "one, and the files do not show which. Give a list, as DeepEval does with file_type='json'."
                )
        return contexts

    def _are_two(self, before: str, after: str) -> bool:
        """Return whether two texts can be trusted to be contexts, and not parts of one that differs from its file."""
        if not (letters_of(before) and letters_of(after)):
            return False
        if not after.startswith("|") and f"|{after[:_REACH]}" in self._around_bars:
            return False
        if f"{before.split()[-1][-_REACH:]}|{after.split()[0][:_REACH]}" in self._around_bars:
            return False
        is_padded = before.endswith((" ", "\t")) or after.startswith((" ", "\t"))
        doubtful = [text for text in (before, after) if is_padded or len(letters_of(text)) < FEWEST_LETTERS]
        return all(any(context in text for text in self._texts) for context in doubtful)
