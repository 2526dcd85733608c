"""Finding a quote in many texts: as it is, then with other spacing and punctuation, then with small edits.

Texts are compared by their letters and digits alone.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from ranktrial.core.records import Span
from ranktrial.core.run import Ints
from ranktrial.formats.documents.text import PAGE_BREAK

_Codes = NDArray[np.uint32]
_UNSEEN, _DROPPED = 0, 1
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


def _folded_codes(text: str) -> _Codes:
    """Return a code for each character, without case or accents. What is not a letter or digit gets _DROPPED."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    folded: _Codes = _FOLDED[codes]
    if folded.all():
        return folded
    for code in set(codes[folded == _UNSEEN].tolist()):
        _FOLDED[code] = _folded_code(chr(code))
    return _folded_codes(text)


def _folded_code(char: str) -> int:
    parts = unicodedata.normalize("NFKD", char)
    letter = parts[0] if all(map(unicodedata.combining, parts[1:])) else char
    return ord(letter.lower()[0]) if letter.isalnum() or unicodedata.category(letter) == "Mc" else _DROPPED


def _as_string(codes: _Codes) -> str:
    return codes.tobytes().decode("utf-32-le")


def letters_of(text: str) -> str:
    """Return only the letters and digits, so that spacing, punctuation, case and accents make no difference."""
    codes = _folded_codes(text)
    return _as_string(codes[codes != _DROPPED])


def _without_typography(text: str) -> str:
    """Return a form that is equal for two texts that differ only in white space and typography."""
    return _SPACE.sub("", text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY)))


_GRAM, _STEP = 8, 3
FEWEST_LETTERS = _GRAM + _STEP - 1
"""A string of this many letters is sure to hold an indexed n-gram."""
_WEIGHTS = np.array([pow(0x9E3779B1, power + 1, 1 << 32) for power in range(_GRAM)], np.uint32)
_HALF = np.uint64(32)
_BLOCK = 1024
_MOST_VOTES = 2000
_MOST_CANDIDATES = 50


class _LetterRange(NamedTuple):
    """A part of the text with that number, counted in letters and not in characters."""

    number: int
    start: int
    end: int


def _gram_keys(codes: _Codes, step: int) -> NDArray[np.uint64]:
    """Return a key for every `step`-th n-gram. Its hash is the upper half, and the lower is left for its position."""
    if len(codes) < _GRAM:
        return np.zeros(0, np.uint64)
    keys: NDArray[np.uint64] = (sliding_window_view(codes, _GRAM)[::step] @ _WEIGHTS).astype(np.uint64) << _HALF
    return keys


class _LetterIndex:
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
            all_codes = _folded_codes(text)
            kept = all_codes != _DROPPED
            codes = all_codes[kept]
            self._letters.append(_as_string(codes))
            self._before_blocks.append([0, *kept.cumsum(dtype=np.uint32)[_BLOCK - 1 :: _BLOCK].tolist()])
            keys = _gram_keys(codes, _STEP)
            positions = np.arange(len(keys), dtype=np.uint64) * np.uint64(_STEP) + np.uint64(self._starts[-1])
            entries.append(keys + positions)
            self._starts.append(self._starts[-1] + len(codes))
        self._entries = np.concatenate(entries)
        self._entries.sort()

    def offsets(self, match: _LetterRange) -> tuple[int, int]:
        """Return the character offsets of a match, from its first letter to its last."""
        return self._offset(match.number, match.start), self._offset(match.number, match.end - 1) + 1

    def exact_matches(self, letters: str, number: int | None) -> Iterator[_LetterRange]:
        """Yield the exact matches in the text with that number, or in all texts."""
        first, last = self._rows(letters, number)
        for phase in range(_STEP):  # Only one phase lines up with the indexed n-grams of a given match.
            rarest = phase + _STEP * int((last - first)[phase::_STEP].argmin())
            for position in self._positions(first[rarest], last[rarest]).tolist():
                found, at = self._text_and_offset(position)
                if at >= rarest and self._letters[found].startswith(letters, at - rarest):
                    yield _LetterRange(found, at - rarest, at - rarest + len(letters))

    def near_matches(self, letters: str, most_edits: int, number: int | None) -> Iterator[tuple[int, _LetterRange]]:
        """Yield the number of edits and the range of each match within `most_edits`."""
        for position, offset in self._candidates(letters, most_edits, number):
            found, at = self._text_and_offset(position)
            aligned = _best_alignment(letters, self._letters[found], at - offset, most_edits)
            if aligned:
                edits, start, end = aligned
                yield edits, _LetterRange(found, start, end)

    def trimmed(self, letters: str, match: _LetterRange) -> _LetterRange:
        """Trim a match to the first and last long block that it shares with the letters. Short ones match by chance."""
        number, start, end = match
        blocks = Levenshtein.editops(letters, self._letters[number][start:end]).as_matching_blocks()
        long_blocks = [block for block in blocks if block.size >= _GRAM]
        if not long_blocks:
            return match
        first, last = long_blocks[0], long_blocks[-1]
        return _LetterRange(number, start + first.b, start + last.b + last.size)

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
        codes = _folded_codes(self._texts[number][block * _BLOCK : (block + 1) * _BLOCK])
        return block * _BLOCK + int(np.flatnonzero(codes != _DROPPED)[letter - before[block]])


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


MOST_LOCATIONS = 1000
_QUOTE_EDITS, _CONTEXT_EDITS = 0.15, 0.3
"""A quote and a retrieved context may differ from the file in these shares of their letters."""
_EDITABLE = range(20, 20_001)
"""Edits are allowed at these lengths in letters. Shorter quotes match other sentences, and longer ones align slowly."""
_ELLIPSIS = re.compile(r"\s*[\[(]?(?:\.{3}|\u2026)[\])]?\s*")
_LONGEST_OMISSION = 2000
_REST_OF_WORD = re.compile(r"[0-9A-Za-z\u00c0-\u052f]{1,15}(?!\w)")


def _is_pdf(path: str) -> bool:
    return path.lower().endswith(".pdf")


def _across_lines(word: str) -> str:
    """Return a pattern for a word. In a script without spaces, a line may end after any character."""
    return re.escape(word) if word.isascii() else r"\n?".join(map(re.escape, word))


class Locations(NamedTuple):
    """The spans where a text was found, and whether its words differ there."""

    spans: list[Span]
    """A list of more than MOST_LOCATIONS is incomplete."""
    is_edited: bool = False


class QuoteFinder:
    """A search for quotes in some texts, which are given by path. With `paths`, a method looks only in those."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts, self._paths = texts, list(texts)
        self._numbers = {path: number for number, path in enumerate(texts)}
        self._index = _LetterIndex(list(texts.values()))
        self._has_pdfs = any(map(_is_pdf, texts))

    def unedited(self, quote: str, paths: Sequence[str] | None = None) -> Locations:
        """Find the spans with the same letters, and keep those that are closest in punctuation and word boundaries."""
        quote = quote.strip()
        codes = _folded_codes(quote)
        kept = np.flatnonzero(codes != _DROPPED)
        if len(kept) < FEWEST_LETTERS:
            spans = list(islice(self._verbatim(quote, paths), MOST_LOCATIONS + 1))
        else:
            letters, before, after = _as_string(codes[kept]), quote[: kept[0]], quote[kept[-1] + 1 :]
            matches = chain.from_iterable(self._index.exact_matches(letters, n) for n in self._text_numbers(paths))
            found = map(self._span, islice(matches, MOST_LOCATIONS + 1))
            spans = [self._with_punctuation(span, before, after) for span in found]
        if not spans and not unicodedata.is_normalized("NFKC", quote):  # A PDF viewer copies a ligature as one letter.
            return self.unedited(unicodedata.normalize("NFKC", quote), paths)
        if not 1 < len(spans) <= MOST_LOCATIONS:
            return Locations(spans)
        wanted = _without_typography(quote)
        distances = {}
        for span in spans:
            cuts_a_word, text = self._whole_words(span) != span, self._texts[span.path][span.start : span.end]
            distances[span] = cuts_a_word, Levenshtein.distance(wanted, _without_typography(text))
        fewest = min(distances.values())
        return Locations(sorted(span for span, distance in distances.items() if distance == fewest))

    def edited(self, quote: str, paths: Sequence[str] | None = None) -> Locations:
        """Find the spans that the quote abridges, or else those that need the fewest edits."""
        spans = self._abridged(quote, paths) or self._across_pages(quote, paths)
        nearest = [] if spans else self._nearest(letters_of(quote), paths, _QUOTE_EDITS)
        return Locations(spans or sorted({self._whole_words(self._span(one)) for one in nearest}), is_edited=True)

    def in_part(self, context: str, paths: Sequence[str] | None = None) -> Locations:
        """Find a context whose ends may not be in the file, as when a title was put before a chunk."""
        spans, letters = self._abridged(context, paths), letters_of(context)
        nearest = [] if spans else self._nearest(letters, paths, _CONTEXT_EDITS)
        trimmed = {self._span(self._index.trimmed(letters, one)) for one in nearest}
        return Locations(spans or sorted(trimmed), is_edited=True)

    def _nearest(self, letters: str, paths: Sequence[str] | None, share: float) -> list[_LetterRange]:
        numbers = self._text_numbers(paths) if len(letters) in _EDITABLE else []
        most_edits = int(share * len(letters))
        found = [one for number in numbers for one in self._index.near_matches(letters, most_edits, number)]
        fewest = min((edits for edits, _ in found), default=0)
        return [match for edits, match in found if edits == fewest]

    def _abridged(self, quote: str, paths: Sequence[str] | None) -> list[Span]:
        """Find a quote in which dots stand for omissions. Each span reaches from its first part to its last."""
        parts = [part for part in _ELLIPSIS.split(quote) if any(map(str.isalnum, part))]
        spans = self.unedited(parts[0], paths).spans if len(parts) > 1 else []
        for part in parts[1:]:
            later = {path: self.unedited(part, [path]).spans for path in {span.path for span in spans}}
            ends = [
                (span, [one.end for one in later[span.path] if 0 <= one.start - span.end <= _LONGEST_OMISSION])
                for span in spans
            ]
            spans = [span._replace(end=min(found)) for span, found in ends if found]
        return spans

    def _across_pages(self, quote: str, paths: Sequence[str] | None) -> list[Span]:
        """Find a quote that goes on over a PDF's page break, where a footer and a header stand between its parts."""
        if not self._has_pdfs:
            return []
        end = bisect_left(range(len(quote)), True, 1, key=lambda at: not self.unedited(quote[: at + 1], paths).spans)
        if min(len(letters_of(part)) for part in (quote[:end], quote[end:])) < FEWEST_LETTERS:
            return []
        spans = self._abridged(f"{quote[:end]}\u2026{quote[end:]}", paths)
        return [one for one in spans if _is_pdf(one.path) and PAGE_BREAK in self._texts[one.path][one.start : one.end]]

    def _text_numbers(self, paths: Sequence[str] | None) -> list[int | None]:
        return [None] if paths is None else [self._numbers[path] for path in paths]

    def _verbatim(self, quote: str, paths: Sequence[str] | None) -> Iterator[Span]:
        """Yield the spans with the same characters and words, wherever their lines end."""
        pattern = re.compile(r"\s+".join(map(_across_lines, quote.split())))
        for path in self._paths if paths is None else paths:
            start = -1
            while quote and (found := pattern.search(self._texts[path], start + 1)):
                start = found.start()
                yield Span(path, *found.span())

    def _span(self, match: _LetterRange) -> Span:
        return Span(self._paths[match.number], *self._index.offsets(match))

    def _with_punctuation(self, span: Span, before: str, after: str) -> Span:
        """Extend a span over the punctuation around the quote's letters, where the file has it too."""
        text, (path, start, end) = self._texts[span.path], span
        leading, trailing = text[start - len(before) : start], text[end : end + len(after)]
        if len(before) <= start and _without_typography(leading) == _without_typography(before):
            start -= len(leading.lstrip())
        if _without_typography(trailing) == _without_typography(after):
            end += len(trailing.rstrip())
        return Span(path, start, end)

    def _whole_words(self, span: Span) -> Span:
        """Extend a span to whole words. Scripts that are written without spaces are left as they are."""
        text, (path, start, end) = self._texts[span.path], span
        if text[start].isalnum() and (rest := _REST_OF_WORD.match(text[max(0, start - 16) : start][::-1])):
            start -= rest.end()
        if text[end - 1].isalnum() and (rest := _REST_OF_WORD.match(text, end)):
            end = rest.end()
        return Span(path, start, end)
