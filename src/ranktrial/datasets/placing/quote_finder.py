"""The places of a quote in some files: as it is, then with other spacing and punctuation, then with small edits."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from ranktrial.core.records import Span
from ranktrial.datasets.placing.letter_index import FEWEST_LETTERS, LetterIndex, LetterRange
from ranktrial.datasets.placing.letters import DROPPED, as_string, folded_codes, letters_of, without_typography

MOST_LOCATIONS = 1000
_QUOTE_EDITS, _CONTEXT_EDITS = 0.15, 0.3
"""A quote and a retrieved context may differ from the file in these shares of their letters."""
_EDITABLE = range(20, 20_001)
"""Edits are allowed at these lengths in letters. Shorter quotes match other sentences, and longer ones align slowly."""
_ELLIPSIS = re.compile(r"\s*[\[(]?(?:\.{3}|\u2026)[\])]?\s*")
_LONGEST_OMISSION = 2000
_REST_OF_WORD = re.compile(r"[0-9A-Za-z\u00c0-\u052f]{1,15}(?!\w)")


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
        self._index = LetterIndex(list(texts.values()))

    def unedited(self, quote: str, paths: Sequence[str] | None = None) -> Locations:
        """Find the spans with the same letters, and keep those that are closest in punctuation and word boundaries."""
        quote = quote.strip()
        codes = folded_codes(quote)
        kept = np.flatnonzero(codes != DROPPED)
        if len(kept) < FEWEST_LETTERS:
            spans = list(islice(self._verbatim(quote, paths), MOST_LOCATIONS + 1))
        else:
            letters, before, after = as_string(codes[kept]), quote[: kept[0]], quote[kept[-1] + 1 :]
            matches = (
                one for number in self._text_numbers(paths) for one in self._index.exact_matches(letters, number)
            )
            spans = [
                self._with_punctuation(self._span(one), before, after) for one in islice(matches, MOST_LOCATIONS + 1)
            ]
        if not 1 < len(spans) <= MOST_LOCATIONS:
            return Locations(spans)
        wanted = without_typography(quote)
        distances = {
            span: (self._cuts_a_word(span), Levenshtein.distance(wanted, without_typography(self._text_at(span))))
            for span in spans
        }
        fewest = min(distances.values())
        return Locations(sorted(span for span, distance in distances.items() if distance == fewest))

    def edited(self, quote: str, paths: Sequence[str] | None = None) -> Locations:
        """Find the spans that the quote abridges, or else those that need the fewest edits."""
        spans = self._abridged(quote, paths)
        nearest = [] if spans else self._nearest(letters_of(quote), paths, _QUOTE_EDITS)
        return Locations(spans or sorted({self._whole_words(self._span(one)) for one in nearest}), is_edited=True)

    def in_part(self, context: str, paths: Sequence[str] | None = None) -> Locations:
        """Find a context whose ends may not be in the file, as when a title was put before a chunk."""
        spans, letters = self._abridged(context, paths), letters_of(context)
        nearest = [] if spans else self._nearest(letters, paths, _CONTEXT_EDITS)
        return Locations(
            spans or sorted({self._span(self._index.trimmed(letters, one)) for one in nearest}), is_edited=True
        )

    def _nearest(self, letters: str, paths: Sequence[str] | None, share: float) -> list[LetterRange]:
        numbers = self._text_numbers(paths) if len(letters) in _EDITABLE else []
        found = [
            one for number in numbers for one in self._index.near_matches(letters, int(share * len(letters)), number)
        ]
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

    def _text_numbers(self, paths: Sequence[str] | None) -> list[int | None]:
        return [None] if paths is None else [self._numbers[path] for path in paths]

    def _verbatim(self, quote: str, paths: Sequence[str] | None) -> Iterator[Span]:
        for path in self._paths if paths is None else paths:
            start = -1
            while quote and (start := self._texts[path].find(quote, start + 1)) >= 0:
                yield Span(path, start, start + len(quote))

    def _span(self, match: LetterRange) -> Span:
        return Span(self._paths[match.number], *self._index.offsets(match))

    def _text_at(self, span: Span) -> str:
        return self._texts[span.path][span.start : span.end]

    def _with_punctuation(self, span: Span, before: str, after: str) -> Span:
        """Extend a span over the punctuation around the quote's letters, where the file has it too."""
        text, (path, start, end) = self._texts[span.path], span
        leading, trailing = text[start - len(before) : start], text[end : end + len(after)]
        if len(before) <= start and without_typography(leading) == without_typography(before):
            start -= len(leading.lstrip())
        if without_typography(trailing) == without_typography(after):
            end += len(trailing.rstrip())
        return Span(path, start, end)

    def _cuts_a_word(self, span: Span) -> bool:
        return self._whole_words(span) != span

    def _whole_words(self, span: Span) -> Span:
        """Extend a span to whole words. Scripts that are written without spaces are left as they are."""
        text, (path, start, end) = self._texts[span.path], span
        if text[start].isalnum() and (rest := _REST_OF_WORD.match(text[max(0, start - 16) : start][::-1])):
            start -= rest.end()
        if text[end - 1].isalnum() and (rest := _REST_OF_WORD.match(text, end)):
            end = rest.end()
        return Span(path, start, end)
