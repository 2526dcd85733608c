"""Words as people wrote them, and what a text has in place of a word that it lacks.

These are only proposals. Whether a document lacks a word, and whether that matters, is for the search to say.
"""

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import chardet
import Stemmer
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ranktrial.core.diagnosis import JOINED_OR_SPLIT, WORD_FORM
from ranktrial.scoring.tokens import WITHOUT_SPACES

ENGLISH = "english"
_LANGUAGES = {
    "ar": "arabic", "da": "danish", "de": "german", "el": "greek", "es": "spanish", "fi": "finnish", "fr": "french",
    "hu": "hungarian", "id": "indonesian", "it": "italian", "lt": "lithuanian", "nl": "dutch", "no": "norwegian",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sv": "swedish", "tr": "turkish",
}  # fmt: skip
"""The languages that have a Snowball stemmer, and an analyzer of the same name in the engines."""
STOP_WORDS = {
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no", "not", "of",
    "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to", "was", "will", "with",
}  # fmt: skip
"""The words that Lucene's English analyzer drops."""
FUNCTION_WORDS = STOP_WORDS | {
    "how", "what", "when", "where", "which", "who", "why", "i", "me", "my", "we", "our", "you", "your", "its", "do",
    "does", "did", "can", "could", "should", "would", "must", "have", "has", "get", "many", "much", "some", "any",
    "every", "something", "from", "about", "over", "under", "after", "before", "without",
}  # fmt: skip
"""The words that frame a question, and say nothing of its subject."""
_IRREGULAR_ENDINGS = (
    ("ves", "f"), ("ves", "fe"), ("men", "man"), ("feet", "foot"), ("teeth", "tooth"), ("mice", "mouse"),
    ("children", "child"),
)  # fmt: skip
# To Python, the marks that many scripts write their vowels with are no part of a word.
_MARKS = "".join(char for char in map(chr, range(0x300, 0x3100)) if unicodedata.category(char)[0] == "M")
_CHARACTER = rf"(?:[^\W_]|[{_MARKS}])"
_JOINER = r"[-_./,'\u2019]"
UNSPACED = re.compile(f"[{WITHOUT_SPACES}]+")
WORD = re.compile(rf"{_CHARACTER}+(?:{_JOINER}{_CHARACTER}+)*")
_BETWEEN_PARTS = re.compile(rf"(?<!\d){_JOINER}|{_JOINER}(?!\d)")
_ATOM = re.compile(rf"\d+(?:[./,]\d+)*|(?:[^\W\d_]|[{_MARKS}])+")
_AROUND_A_WORD = ".,;:!?()[]{}<>\"'`*\u2018\u2019\u201c\u201d\u00bf\u00a1\u3001\u3002\uff01\uff0c\uff1f"
_MOST_ATOMS = 6
_MOST_WORDS_JOINED = 3
_WIDEST_GAP = 3
_SHORTEST_PART = 3
_SHORTEST_STEM = 4
_LONGEST_ENDING = 2
_LONGER_ENDINGS = ("ing", "ers", "ern", "ens")
_LONGEST_UNIT = 7


def words_of(question: str) -> list[str]:
    """Split a query at its spaces, and drop the punctuation of sentences. `c++` and `1/2` stay as they are."""
    chunks = (chunk.strip(_AROUND_A_WORD) for chunk in question.split())
    return [chunk for chunk in chunks if WORD.search(chunk)]


@lru_cache(1 << 16)
def folded(word: str) -> str:
    """Return a word in lower case and without accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))


@lru_cache(1 << 16)
def atoms_of(word: str) -> tuple[str, ...]:
    """Split a word into its numbers and its runs of letters, as in `18-Volt`, `2x4` and `getName`."""
    return tuple(map(folded, _ATOM.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word))))


def is_number(atom: str) -> bool:
    return atom[0].isdigit()


def replaced(text: str, replacements: Mapping[str, str]) -> str:
    """Return the text with these words or phrases replaced wherever they stand whole, in any case."""
    lowered = text.lower()
    present = (term for term in replacements if term.lower().split()[0] in lowered)
    by_folded = {" ".join(term.lower().split()): replacements[term] for term in present}
    if not by_folded:
        return text
    pattern = "|".join(map(_pattern_of, sorted(by_folded, key=len, reverse=True)))
    return re.sub(pattern, lambda found: by_folded.get(" ".join(found[0].lower().split()), found[0]), text, flags=re.I)


def _pattern_of(term: str) -> str:
    literal = r"\s+".join(map(re.escape, term.split()))
    return literal if UNSPACED.search(term) else rf"(?<!\w)(?<!\w{_JOINER}){literal}(?!{_JOINER}?\w)"


class Forms:
    """A judge of whether two words are forms of one, in English and in the language of a sample of the documents."""

    def __init__(self, sample: str) -> None:
        self.language = _LANGUAGES.get(chardet.detect(sample.encode(errors="replace"))["language"] or "", ENGLISH)
        self._stemmers = [Stemmer.Stemmer(name) for name in dict.fromkeys([self.language, ENGLISH])]
        self._stemming = threading.Lock()
        self.stems_of = lru_cache(1 << 16)(self._stems_of)

    def _stems_of(self, word: str) -> frozenset[tuple[int, str]]:
        """Return the word's stem in each language, and that of its singular if it may be an irregular plural."""
        words = [word.casefold(), *irregular_singulars(word)]
        with self._stemming:
            stems = (enumerate(stemmer.stemWord(one) for stemmer in self._stemmers) for one in words)
            return frozenset((language, folded(stem)) for some in stems for language, stem in some)

    def are_forms(self, one: str, other: str) -> bool:
        return not self.stems_of(one).isdisjoint(self.stems_of(other))


def irregular_singulars(word: str) -> list[str]:
    """Return what an English word may be the plural of, where no stemmer knows it."""
    word = word.casefold()
    return [word.removesuffix(many) + one for many, one in _IRREGULAR_ENDINGS if word.endswith(many)]


class StandIn(NamedTuple):
    """What a text has in place of one or more neighbouring words of a query."""

    cause: str
    term: str
    suggestion: str


class Text:
    """The words of a text, in the order in which they stand."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._by_stem: dict[tuple[int, str], list[str]] = {}

    @cached_property
    def words(self) -> list[str]:
        return WORD.findall(self.text)

    @cached_property
    def pieces(self) -> list[str]:
        """Each distinct word, and each part of one that has a hyphen or the like."""
        parts = (part for word in self.words if not word.isalnum() for part in _BETWEEN_PARTS.split(word))
        return list(dict.fromkeys([*self.words, *parts]))

    @cached_property
    def _atoms(self) -> list[tuple[str, int]]:
        """Each number and run of letters, with the position of its word."""
        return [(atom, position) for position, word in enumerate(self.words) for atom in atoms_of(word)]

    @cached_property
    def _atoms_by_initial(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, (atom, _) in enumerate(self._atoms):
            places.setdefault(atom[:1], []).append(place)
        return places

    def form_of(self, word: str, forms: Forms) -> str | None:
        """Return the word itself or another form of it, as the text has it."""
        if UNSPACED.search(word):
            return word if word in self.text else None
        return next(iter(self.forms_of(word, forms)), None)

    def forms_of(self, word: str, forms: Forms) -> list[str]:
        if not self._by_stem:
            for piece in self.pieces:
                for stem in forms.stems_of(piece):
                    self._by_stem.setdefault(stem, []).append(piece)
        return [piece for stem in sorted(forms.stems_of(word)) for piece in self._by_stem.get(stem, ())]

    def same_word(self, position: int, query: Sequence[str], forms: Forms) -> StandIn | None:
        """Find the query's word at this position in another form, or joined or split otherwise."""
        word = query[position]
        for piece in self.forms_of(word, forms):
            if piece.lower() != word.lower():
                return StandIn(WORD_FORM, word, piece.lower())
        for own in self.forms_of(word, forms):
            if own != word and own.lower() == word.lower():  # The analyzer keeps the case.
                return StandIn(WORD_FORM, word, own)
        phrases = list(_phrases_around(position, query))
        spelt_together = ((words, self._spelt_together(words, forms)) for words in phrases)
        for words, found in chain(spelt_together, ((words, self._as_a_size(words)) for words in phrases)):
            if found and found != " ".join(words).lower():
                asked, written = _without_shared_ends(words, found.split(), word, forms)
                return StandIn(JOINED_OR_SPLIT, " ".join(asked), " ".join(written))
        return None

    def related_word(self, word: str, forms: Forms) -> StandIn | None:
        """Find a word that differs by an ending that no stemmer removes, or a compound of the word."""
        plain = folded(word)
        if not plain.isalpha():
            return None
        for piece in (piece for piece in self.pieces if plain[:_SHORTEST_STEM] in folded(piece)):
            short, long = sorted([plain, folded(piece)], key=len)
            if len(short) < _SHORTEST_STEM or short == long or not long.isalpha():
                continue
            ending = long.removeprefix(short)
            if len(ending) <= _LONGEST_ENDING or ending in _LONGER_ENDINGS:
                return StandIn(WORD_FORM, word, piece.lower())
            # In English that would mostly be chance, as with `table` and `adjustable`.
            is_compound = forms.language != ENGLISH and (long.startswith(plain) or long.endswith(plain))
            if is_compound and len(long) - len(plain) >= _SHORTEST_PART:
                return StandIn(JOINED_OR_SPLIT, word, piece.lower())
        return None

    def both_parts(self, word: str, forms: Forms) -> StandIn | None:
        """Find two words, anywhere in the text, that make up this one."""
        for parts in splits_of(folded(word)) if word.isalpha() else []:
            if all(self.form_of(part, forms) for part in parts):
                return StandIn(JOINED_OR_SPLIT, word, " ".join(parts))
        return None

    def near_words(self, word: str, most_edits: int) -> list[str]:
        """Return the words and pairs of words that a few slips of the finger turn into this one, nearest first."""
        found = process.extract(folded(word), list(self._spellings), scorer=OSA.distance, score_cutoff=most_edits)
        return [self._spellings[spelling] for spelling, edits, _ in found if edits]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        pairs = (pair for pair in pairwise(self.words) if min(map(len, pair)) >= _SHORTEST_PART)
        singles = {folded(piece): piece.lower() for piece in self.pieces}
        joined = {folded("".join(pair)): " ".join(pair).lower() for pair in pairs}
        return {spelling: words for spelling, words in (joined | singles).items() if not re.search(r"\d", spelling)}

    def _spelt_together(self, words: Sequence[str], forms: Forms) -> str | None:
        """Find the same letters and digits in a row, whatever stands between them."""
        wanted = "".join(atom for word in words for atom in atoms_of(word))
        for start in self._atoms_by_initial.get(wanted[:1], ()):
            run = self._atoms[start : start + _MOST_ATOMS]
            for length in range(1, len(run) + 1):
                if length > 1 and _joins_two_numbers(*run[length - 2 : length]):
                    break
                together = "".join(atom for atom, _ in run[:length])
                if together == wanted or (wanted.isalpha() and forms.are_forms(wanted, together)):
                    return self._words_at(position for _, position in run[:length])
                if not wanted.startswith(together):
                    break
        return None

    def _as_a_size(self, words: Sequence[str]) -> str | None:
        """Find a size whose units are written otherwise or stand between its numbers, as `2 in. x 4 in.` for `2x4`."""
        wanted = [atom for word in words for atom in atoms_of(word)]
        if len(wanted) < 2 or not any(map(is_number, wanted)):
            return None
        for start, (atom, _) in enumerate(self._atoms):
            found = self._size_from(start, wanted) if atom == wanted[0] else None
            # Several words that stay as many are not joined or split, but abbreviated.
            if found and (len(words) == 1 or len(set(found)) < len(words)):
                return self._words_at(range(found[0], found[-1] + 1))
        return None

    def _size_from(self, at: int, wanted: Sequence[str]) -> list[int] | None:
        """Return the positions of the words that hold the wanted atoms, the first of which stands at `at`."""
        positions = [self._atoms[at][1]]
        for before, atom in pairwise(wanted):
            following = [one for one, _ in self._atoms[at + 1 : at + 1 + _WIDEST_GAP]]
            is_unit = (
                is_number(before) and not is_number(atom) and any(_is_one_unit(atom, one) for one in following[:1])
            )
            gap = 0 if is_unit else following.index(atom) if atom in following else None
            if gap is None or any(map(is_number, following[:gap])):
                return None
            at += gap + 1
            positions.append(self._atoms[at][1])
        return positions

    def _words_at(self, positions: Iterable[int]) -> str:
        return " ".join(self.words[position] for position in dict.fromkeys(positions)).lower()


def _without_shared_ends(
    asked: Sequence[str], written: Sequence[str], kept: str, forms: Forms
) -> tuple[Sequence[str], Sequence[str]]:
    """Drop the neighbours that both phrases start or end with, so that `wifi router` becomes `wifi`."""
    while min(len(asked), len(written)) > 1 and asked[0] != kept and forms.are_forms(asked[0], written[0]):
        asked, written = asked[1:], written[1:]
    while min(len(asked), len(written)) > 1 and asked[-1] != kept and forms.are_forms(asked[-1], written[-1]):
        asked, written = asked[:-1], written[:-1]
    return asked, written


def _is_one_unit(asked: str, written: str) -> bool:
    """Return whether two words after a number may be one unit, as `v` and `volt` or `feet` and `ft` are."""
    return written.startswith(asked) or (len(asked) <= _LONGEST_UNIT and abbreviates(asked, written))


def _joins_two_numbers(first: tuple[str, int], second: tuple[str, int]) -> bool:
    """Return whether two atoms are numbers of different words. `4 8` is not `48`."""
    return is_number(first[0]) and is_number(second[0]) and first[1] != second[1]


def _phrases_around(position: int, query: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the runs of a few words that hold the word at this position, longest first."""
    for length in range(_MOST_WORDS_JOINED, 0, -1):
        for start in range(max(0, position - length + 1), min(position, len(query) - length) + 1):
            words = query[start : start + length]
            if not any(one[-1].isdigit() and other[0].isdigit() for one, other in pairwise(words)):
                yield words


def splits_of(word: str, shortest: int = _SHORTEST_PART) -> list[tuple[str, str]]:
    """Return every way to cut a word into two that could be words."""
    return [(word[:at], word[at:]) for at in range(shortest, len(word) - shortest + 1)]


def most_edits(word: str, is_in_document: bool = False) -> int:
    """Return how many slips a misspelling of this length may have. Numbers and model names have none.

    A likeness is less often chance among a relevant document's few words than in the whole vocabulary.
    """
    if not re.fullmatch(rf"(?:[^\W\d]|[-'{_MARKS}])+", word) or UNSPACED.search(word):
        return 0
    return sum(len(word) >= length for length in ((3, 5, 9) if is_in_document else (4, 8)))


def abbreviates(one: str, other: str) -> bool:
    """Return whether either could be short for the other, as `gal` or `ft` or `ac` are."""
    short, long = sorted([folded(one), folded(other)], key=len)
    if " " in long:
        return short == "".join(word[0] for word in long.split())
    is_outline = len(short) == 2 and long[0] + long[-1] == short
    return len(short) >= 2 and len(long) - len(short) >= 2 and (long.startswith(short) or is_outline)
