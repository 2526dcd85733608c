"""Finding a string of letters in many texts, exactly or with a few edits."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from ranktrial.core.ids import Ints
from ranktrial.datasets.placing.letters import DROPPED, Codes, as_string, folded_codes

_GRAM, _STEP = 8, 3
FEWEST_LETTERS = _GRAM + _STEP - 1
"""A string of this many letters is sure to hold an indexed n-gram."""
_WEIGHTS = np.array([pow(0x9E3779B1, power + 1, 1 << 32) for power in range(_GRAM)], np.uint32)
_HALF = np.uint64(32)
_BLOCK = 1024
_MOST_VOTES = 2000
_MOST_CANDIDATES = 50


class LetterRange(NamedTuple):
    """A part of the text with that number, counted in letters and not in characters."""

    number: int
    start: int
    end: int


def _gram_keys(codes: Codes, step: int) -> NDArray[np.uint64]:
    """Return a key for every `step`-th n-gram. Its hash is the upper half, and the lower is left for its position."""
    if len(codes) < _GRAM:
        return np.zeros(0, np.uint64)
    keys: NDArray[np.uint64] = (sliding_window_view(codes, _GRAM)[::step] @ _WEIGHTS).astype(np.uint64) << _HALF
    return keys


class LetterIndex:
    """An index of every third 8-gram of the letters of many texts.

    A quote is looked up by its rarest n-grams, and the texts are read only where those occur.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._letters: list[str] = []
        self._before_blocks: list[list[int]] = []
        """For each text, the number of letters before each block of its characters."""
        self._starts = [0]
        entries = [np.zeros(0, np.uint64)]
        for text in texts:
            all_codes = folded_codes(text)
            kept = all_codes != DROPPED
            codes = all_codes[kept]
            self._letters.append(as_string(codes))
            self._before_blocks.append([0, *kept.cumsum(dtype=np.uint32)[_BLOCK - 1 :: _BLOCK].tolist()])
            keys = _gram_keys(codes, _STEP)
            positions = np.arange(len(keys), dtype=np.uint64) * np.uint64(_STEP) + np.uint64(self._starts[-1])
            entries.append(keys + positions)
            self._starts.append(self._starts[-1] + len(codes))
        self._entries = np.concatenate(entries)
        self._entries.sort()

    def offsets(self, match: LetterRange) -> tuple[int, int]:
        """Return the character offsets of a match, from its first letter to its last."""
        return self._offset(match.number, match.start), self._offset(match.number, match.end - 1) + 1

    def exact_matches(self, letters: str, number: int | None) -> Iterator[LetterRange]:
        """Yield the exact matches in the text with that number, or in all texts."""
        first, last = self._rows(letters, number)
        for phase in range(_STEP):  # Only one phase lines up with the indexed n-grams of a given match.
            rarest = phase + _STEP * int((last - first)[phase::_STEP].argmin())
            for position in self._positions(first[rarest], last[rarest]).tolist():
                found, at = self._text_and_offset(position)
                if at >= rarest and self._letters[found].startswith(letters, at - rarest):
                    yield LetterRange(found, at - rarest, at - rarest + len(letters))

    def near_matches(self, letters: str, most_edits: int, number: int | None) -> Iterator[tuple[int, LetterRange]]:
        """Yield the number of edits and the range of each match within `most_edits`."""
        for position, offset in self._candidates(letters, most_edits, number):
            found, at = self._text_and_offset(position)
            aligned = _best_alignment(letters, self._letters[found], at - offset, most_edits)
            if aligned:
                edits, start, end = aligned
                yield edits, LetterRange(found, start, end)

    def trimmed(self, letters: str, match: LetterRange) -> LetterRange:
        """Trim a match to the first and last long block that it shares with the letters. Short ones match by chance."""
        number, start, end = match
        blocks = Levenshtein.editops(letters, self._letters[number][start:end]).as_matching_blocks()
        long_blocks = [block for block in blocks if block.size >= _GRAM]
        if not long_blocks:
            return match
        first, last = long_blocks[0], long_blocks[-1]
        return LetterRange(number, start + first.b, start + last.b + last.size)

    def _candidates(self, letters: str, slack: int, number: int | None) -> Iterator[tuple[int, int]]:
        """Let the rarest n-grams vote for where the quote starts, and yield the winners.

        Each is the position of an n-gram in the texts, and its offset in the quote.
        """
        first, last = self._rows(letters, number)
        counts = last - first
        rarest = [offset for offset in counts.argsort(kind="stable").tolist() if counts[offset]]
        voters = rarest[: max(1, int(counts[rarest].cumsum().searchsorted(_MOST_VOTES)))]
        if not voters:
            return
        positions = [
            self._positions(first[offset], min(last[offset], first[offset] + _MOST_VOTES)) for offset in voters
        ]
        offsets = np.repeat(voters, list(map(len, positions)))
        starts = np.concatenate(positions) - offsets
        order = starts.argsort(kind="stable")
        starts, offsets = starts[order], offsets[order]
        votes = starts.searchsorted(starts + slack, "right") - starts.searchsorted(starts - slack)
        least = votes.max() / 2
        for _ in range(_MOST_CANDIDATES):
            best = votes.argmax()
            if votes[best] < least:
                return
            yield int(starts[best] + offsets[best]), int(offsets[best])
            votes[np.abs(starts - starts[best]) <= slack] = 0

    def _rows(self, letters: str, number: int | None) -> tuple[Ints, Ints]:
        """Return the first and the end row in the index for each n-gram of the letters."""
        keys = _gram_keys(np.frombuffer(letters.encode("utf-32-le"), np.uint32), 1)
        low, high = (0, self._starts[-1]) if number is None else self._starts[number : number + 2]
        return self._entries.searchsorted(keys + np.uint64(low)), self._entries.searchsorted(keys + np.uint64(high))

    def _positions(self, first: int, last: int) -> Ints:
        return self._entries[first:last].astype(np.uint32).astype(np.int64)

    def _text_and_offset(self, position: int) -> tuple[int, int]:
        number = bisect_right(self._starts, position) - 1
        return number, position - self._starts[number]

    def _offset(self, number: int, letter: int) -> int:
        """Return the character offset of a text's letter with that number."""
        before = self._before_blocks[number]
        block = bisect_right(before, letter) - 1
        codes = folded_codes(self._texts[number][block * _BLOCK : (block + 1) * _BLOCK])
        return block * _BLOCK + int(np.flatnonzero(codes != DROPPED)[letter - before[block]])


def _best_alignment(quote: str, text: str, start: int, most_edits: int) -> tuple[int, int, int] | None:
    """Return the edits, start and end of the best match near `start`, or None if it needs too many edits.

    The ends move by ever smaller steps, as long as that saves an edit or else shortens the match.
    """

    def cost(start: int, end: int) -> tuple[int, int, int, int]:
        start, end = max(0, start), min(len(text), max(0, end))
        return Levenshtein.distance(quote, text[start:end], score_cutoff=3 * most_edits), end - start, start, end

    best, step = cost(start, start + len(quote)), most_edits
    while step and best[0] <= 3 * most_edits:
        _, _, start, end = best
        moved = min(cost(start + early, end + late) for early, late in ((step, 0), (-step, 0), (0, step), (0, -step)))
        if moved[:2] < best[:2]:
            best = moved
        else:
            step //= 2
    edits, _, start, end = best
    return (edits, start, end) if edits <= most_edits else None
