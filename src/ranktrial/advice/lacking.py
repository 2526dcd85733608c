"""The words of one query that a document lacks, or that the whole index lacks, and what stands in their place."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from rapidfuzz.distance import OSA

from ranktrial.advice.inspection import Inspector, Seen
from ranktrial.advice.words import FUNCTION_WORDS, StandIn, Text, folded, most_edits, splits_of
from ranktrial.core.diagnosis import JOINED_OR_SPLIT, OTHER_WORDS, SPELLING, UNSEARCHED_FIELD, Finding
from ranktrial.core.records import Query
from ranktrial.errors import counted, shorten

_MOST_WORDS = 50
_SHORT_WORD = 3
_TIMES_COMMONER = 20
"""A word that some documents have is taken for a misspelling only of one that is so much more common."""


@dataclass(frozen=True)
class Lack:
    """A word that is lacking, with the likeliest reason."""

    word: str
    cause: str
    term: str
    """The word, with any neighbours that are joined to it."""
    suggestion: str | None = None
    is_in_document: bool = True
    """Whether it is this document that has the suggestion, and not only others."""
    in_field: str | None = None
    """The word as the unsearched field has it."""


class QueryWords:
    """One query's words, and how many documents have each."""

    def __init__(self, query: Query, inspector: Inspector, matters: Callable[[str], bool] | None = None) -> None:
        self._query, self._inspector, self._forms = query, inspector, inspector.forms
        self.written = inspector.words(query)[:_MOST_WORDS]
        counts = inspector.counts(query, filter(matters, self.written))
        self.counts = {word: count for word, count in counts.items() if count is not None}
        """The words that the search does not ignore."""
        self.by_weight = sorted(self.counts, key=lambda word: (folded(word) in FUNCTION_WORDS, self.counts[word]))
        """Those words, from the one that tells the most."""
        self.unknown = [word for word in self.by_weight if not self.counts[word]]

    def lacked_by(self, seen: Seen) -> list[Lack]:
        """Return what the search does not find in a document, the rarest word first."""
        lacks: dict[str, Lack] = {}
        for word in self.by_weight:
            if word not in seen.words and not any(word in term.split() for term in lacks):
                lack = self._lack_of(word, seen)
                lacks[lack.term] = lack
        return list(lacks.values())

    def lacked_by_all(self) -> list[Lack]:
        """Return what is known of each word that is in no document."""
        lacks = (
            self._elsewhere(word) or self._meant.get(word) or Lack(word, OTHER_WORDS, word) for word in self.unknown
        )
        return list({lack.term: lack for lack in lacks}.values())

    def finding(self, lack: Lack, is_guess: bool) -> Finding:
        count = self.counts[lack.word]
        extent = f"`{lack.word}` is in {counted(count, 'document') if count else 'no document'}"
        if lack.cause == OTHER_WORDS:
            is_guess |= not count and self._lookalikes[lack.word] is None  # It may be misspelt.
            evidence = f"The document lacks `{lack.word}`, which {_have(count)}." if count else f"{extent}."
        elif lack.cause == UNSEARCHED_FIELD:
            evidence = f"`{lack.in_field or lack.word}` is in the field {lack.suggestion}, which is not searched."
        elif lack.cause == SPELLING or not lack.is_in_document:
            having = self._count_of(lack.suggestion) if lack.suggestion and lack.suggestion.isalnum() else 0
            evidence = f"{extent}; {_have(having) if having else 'it may stand for'} `{lack.suggestion}`."
        else:
            evidence = f"The query has `{lack.term}`, and the document `{lack.suggestion}`."
        if lack.word not in self._query.text:
            evidence += f" The query was rewritten as {shorten(self._inspector.question(self._query))!r}."
        return Finding(lack.cause, evidence, lack.term.lower(), lack.suggestion, is_guess)

    def own_words(self, lack: Lack, seen: Seen) -> tuple[list[str], list[str]]:
        """Return the document's words that the query lacks, and those that stand where the lacking one would."""
        if lack.word not in self._query.text:  # It is the rewriter's word, which needs no synonym.
            return [], []
        text, place = seen.text, self.written.index(lack.word)
        forms = [set(text.forms_of(word, self._forms)) for word in self.written]
        asked = set().union(*forms)
        own = dict.fromkeys(word.lower() for word in text.words if word.isalpha() and word not in asked)
        before, after = (forms[at] if 0 <= at < len(forms) else set() for at in (place - 1, place + 1))
        in_place = {second.lower() for first, second in pairwise(text.words) if first in before}
        in_place |= {first.lower() for first, second in pairwise(text.words) if second in after}
        telling = [word for word in own if word not in FUNCTION_WORDS]
        return telling, [word for word in telling if word in in_place]

    def _lack_of(self, word: str, seen: Seen) -> Lack:
        text = seen.text
        same = text.same_word(self.written.index(word), self.written, self._forms)
        elsewhere = self._in_another_field(word, seen)
        # With nothing searched in its source, that field may be copied into the searched one.
        if elsewhere and not (same and (seen.searched or elsewhere.in_field != word.lower())):
            return elsewhere
        if same:
            return Lack(word, *same)
        near = self._misspelt_as(word, text.near_words(word, most_edits(word, is_in_document=True)))
        apart = text.both_parts(word, self._forms)
        if apart and not (near and _is_one_slip(word, near)):
            return Lack(word, *apart)
        meant = self._meant.get(word)
        if meant and meant.suggestion and all(text.form_of(part, self._forms) for part in meant.suggestion.split()):
            return Lack(word, meant.cause, meant.term, meant.suggestion)
        if near:
            return Lack(word, SPELLING, word, near)
        related = text.related_word(word, self._forms)
        if related:
            return Lack(word, *related)
        if meant and meant.cause in (SPELLING, JOINED_OR_SPLIT):
            return meant
        return self._run_together(word, text) or Lack(word, OTHER_WORDS, word)

    def _run_together(self, word: str, text: Text) -> Lack | None:
        """Split an unknown word into two that the index has, if the document has one of them."""
        for parts in splits_of(word.lower()) if word in self.unknown and word.isalpha() else []:
            has_a_part = any(len(part) > _SHORT_WORD and text.form_of(part, self._forms) for part in parts)
            if has_a_part and all(map(self._count_of, parts)):
                return Lack(word, JOINED_OR_SPLIT, word, " ".join(parts), is_in_document=False)
        return None

    def _in_another_field(self, word: str, seen: Seen) -> Lack | None:
        """Find the shortest field that has the word and is not searched. One that can be searched is preferred."""
        texts = {name: text for name, text in seen.unsearched.items() if folded(word)[:3] in folded(text)}
        for name in sorted(texts, key=lambda name: (not self._inspector.can_search(name), len(texts[name]))):
            form = Text(texts[name]).form_of(word, self._forms)
            if form:
                return Lack(word, UNSEARCHED_FIELD, word, name, in_field=form.lower())
        return None

    def _misspelt_as(self, word: str, near: Sequence[str]) -> str | None:
        count, asked = self.counts[word], set(map(folded, self.written))
        near = [other for other in near if folded(other) not in asked]
        if not count:
            # Few people mistype the first letter as well as others.
            alike = (other for other in near if folded(other)[0] == folded(word)[0] or _is_one_slip(word, other))
            return next(alike, None)
        one_slip = (other for other in near if _is_one_slip(word, other))
        return next((other for other in one_slip if self._count_of(other) >= _TIMES_COMMONER * count), None)

    def _count_of(self, words: str) -> int:
        return self._inspector.counts(self._query, [words])[words] or 0

    def _elsewhere(self, word: str) -> Lack | None:
        found = (self._in_another_field(word, seen) for seen in self._inspector.with_word_elsewhere(self._query, word))
        return next(filter(None, found), None)

    @cached_property
    def _meant(self) -> dict[str, Lack]:
        """What the index's vocabulary suggests for each word that is in no document."""
        found = {word: self._from_vocabulary(word) for word in self.unknown}
        return {word: Lack(word, *stand_in, is_in_document=False) for word, stand_in in found.items() if stand_in}

    @cached_property
    def _lookalikes(self) -> dict[str, list[Seen] | None]:
        """Those of each unknown word. They have another of the query's words too, since one alone may be chance."""
        known = [word for word, count in self.counts.items() if count]
        return {word: self._inspector.lookalikes(self._query, word, known) for word in self.unknown}

    def _from_vocabulary(self, word: str) -> StandIn | None:
        texts = [seen.text for seen in self._lookalikes[word] or ()]
        same = Counter(
            filter(None, (text.same_word(self.written.index(word), self.written, self._forms) for text in texts))
        )
        if same:
            return same.most_common(1)[0][0]
        near = Counter(other for text in texts for other in text.near_words(word, most_edits(word)))
        nearest = min(
            near, key=lambda other: OSA.distance(folded(word), folded(other)) - near[other] / 100, default=None
        )
        return StandIn(SPELLING, word, nearest) if nearest else None


def _is_one_slip(word: str, other: str) -> bool:
    return OSA.distance(folded(word), folded(other)) == 1


def _have(documents: int) -> str:
    return f"{documents:,} {'has' if documents == 1 else 'have'}"
