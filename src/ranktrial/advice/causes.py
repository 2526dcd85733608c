"""The cause of each part of one query's loss.

A word is blamed if a search without the fault brings the document back. Where no search can show that, it is a guess.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from ranktrial.advice.chunks import ChunkedSpan
from ranktrial.advice.excerpts import marked_excerpt
from ranktrial.advice.inspection import Inspector, Seen
from ranktrial.advice.lacking import Lack, QueryWords
from ranktrial.advice.losses import Losses, Shortfall, SpanLosses
from ranktrial.advice.words import FUNCTION_WORDS, folded, replaced
from ranktrial.backends.elastic.clauses import Filter, SavedRequest, TextClause, in_brief, short_json
from ranktrial.backends.elastic.fields import fields_named
from ranktrial.core import diagnosis as causes
from ranktrial.core.diagnosis import Excerpt, Finding, Miss, QueryDiagnosis
from ranktrial.core.records import Json, Query
from ranktrial.errors import counted

_HITS_LOOKED_AT = 10
_HITS_SHOWN = 3
_MOST_WORDS_DROPPED = 8


def diagnose_query(query: Query, losses: Losses, inspector: Inspector) -> QueryDiagnosis:
    diagnosis = QueryDiagnosis(query.id, query.text, losses.weights[query.id])
    if not losses.counts(query.id):
        return diagnosis
    lost_whole = losses.lost_whole(query.id)
    shortfalls = losses.shortfalls(query.id) if losses.can_be_scored(query.id) else []
    if not lost_whole and not shortfalls:
        return diagnosis
    case = _Case(query, losses, inspector, shortfalls)
    misses = [case.miss(one) for one in case.shortfalls] or [Miss(lost_whole, case.finding_without_document())]
    return replace(diagnosis, misses=misses, first_hits=case.first_hits())


class _Case:
    """One query that loses something, with what has been seen and tried of it."""

    def __init__(self, query: Query, losses: Losses, inspector: Inspector, shortfalls: list[Shortfall]) -> None:
        self._query, self._losses, self._inspector = query, losses, inspector
        self._hits = losses.rankings[query.id]
        self._request = inspector.request(query)
        self._words = QueryWords(query, inspector)
        self._chunked: dict[Shortfall, ChunkedSpan] = {}
        self.shortfalls = [self._as_a_document(one) for one in shortfalls]
        docs = [*self._hits[:_HITS_LOOKED_AT], *(one.doc for one in self.shortfalls)]
        self._seen = inspector.look_at(query, list(self._words.counts), list(dict.fromkeys(docs)))

    def _as_a_document(self, shortfall: Shortfall) -> Shortfall:
        """Put the chunk that should have been found in the place of a true span."""
        if not isinstance(self._losses, SpanLosses) or shortfall.span is None:
            return shortfall
        chunked = ChunkedSpan(self._query.id, shortfall.span, self._losses, self._inspector)
        shortfall = replace(shortfall, doc=chunked.doc)
        self._chunked[shortfall] = chunked
        return shortfall

    def miss(self, shortfall: Shortfall) -> Miss:
        seen, chunked = self._seen.get(shortfall.doc), self._chunked.get(shortfall)
        finding = None if chunked is None or (seen and seen.failed) else chunked.finding()
        finding = finding or self._finding(shortfall, seen)
        if chunked and finding.cause == causes.OUTRANKED:
            finding = chunked.in_the_right_file() or finding
        miss = Miss(shortfall.lost, finding, self._excerpt(shortfall.doc, shortfall.label, finding))
        if seen and finding.cause == causes.OTHER_WORDS and finding.term:
            lack = next(lack for lack in self._lacks[shortfall.doc] if lack.term.lower() == finding.term)
            own, in_place = self._words.own_words(lack, seen)
            return replace(miss, own_words=own, words_in_place=in_place)
        if seen and finding.cause == causes.OUTRANKED:
            return replace(miss, telling_fields=self._telling_fields(shortfall, seen))
        return miss

    def first_hits(self) -> list[Excerpt]:
        """Return the first hits that are worse than something that the query misses."""
        best = max((one.label for one in self.shortfalls), default=math.inf)
        worse = [doc for doc in self._hits[:_HITS_LOOKED_AT] if (self._label(doc) or 0) < best]
        return [self._excerpt(doc, self._label(doc)) for doc in worse[:_HITS_SHOWN]]

    def _finding(self, shortfall: Shortfall, seen: Seen | None) -> Finding:
        doc, is_hit = shortfall.doc, shortfall.doc in self._hits
        if seen is None:
            if is_hit:
                return self._by_the_hits_above(shortfall)
            if self._inspector.sees_documents:
                return Finding(causes.NOT_INDEXED, f"{doc} is not in the {self._inspector.place}.", doc)
            return Finding(causes.UNEXPLAINED, "The document is not among the hits.")
        if not is_hit:
            failed = next(iter(seen.failed), None) or self._limit_that_drops(doc)
            if failed:
                return Finding(
                    causes.FILTERED, f"The document fails {failed.name}.{_values(failed, seen)}", failed.name
                )
        by_a_word = self._confirmed_word(shortfall) or self._guessed_word(shortfall, seen)
        if by_a_word:
            return by_a_word
        if not is_hit and seen.matches is False and self._request and self._request.matching:
            if not self._words.counts:
                return self._emptying_clause()
            clause = _name_of(self._request.matching[0].clause)
            return Finding(causes.TOO_STRICT, f"The document has every word, and fails the {clause}.")
        if not is_hit and len(self._hits) < self._losses.fullest:
            return Finding(causes.UNEXPLAINED, "The hits end without the document, and none of its words shows why.")
        if not is_hit and not self._in_the_way(shortfall):
            evidence = f"The search gives no more than {counted(len(self._hits), 'hit')}, and none is worse."
            return Finding(causes.FILTERED if self._request else causes.UNEXPLAINED, evidence, "size")
        return self._by_the_hits_above(shortfall)

    def _by_the_hits_above(self, shortfall: Shortfall) -> Finding:
        above = self._in_the_way(shortfall)
        unjudged = sum(self._label(doc) is None for doc in above)
        is_unjudged = 2 * unjudged > len(above)
        hits = (
            counted(unjudged, "unjudged hit")
            if is_unjudged
            else f"{counted(len(above) - unjudged, 'hit')} judged worse"
        )
        rank, cutoff = self._rank(shortfall.doc), min(self._losses.cutoff(self._query.id), len(self._hits))
        place = f"at rank {rank:,}" if rank else f"not in the first {len(self._hits):,}"
        where = f"below {hits}" if rank and rank <= cutoff else f"and the top {cutoff:,} has {hits}"
        return Finding(causes.UNJUDGED if is_unjudged else causes.OUTRANKED, f"The document is {place}, {where}.")

    def _confirmed_word(self, shortfall: Shortfall) -> Finding | None:
        """Blame a word whose correction lifts the document, or whose removal does.

        Leaving out any word shuffles the hits. So it must halve those in the way, or be one that most of them have.
        """
        lacks = self._lacks.get(shortfall.doc, [])
        if not lacks or not self._tried:
            return None
        correctable = [lack for lack in lacks if lack.suggestion]
        others = [lack for lack in lacks if not lack.suggestion]
        now, corrected, all_put_right = (self._obstacles(shortfall, some) for some in ([], correctable, lacks))
        rise, further_rise = _closeness(corrected) - _closeness(now), _closeness(all_put_right) - _closeness(corrected)
        telling = [lack for lack in others if _most(lack.word in hit.words for hit in self._seen_above(shortfall))]
        is_confirmed_by_removal = all_put_right < corrected and (all_put_right <= now / 2 or bool(telling))
        if rise > 0 and not (is_confirmed_by_removal and further_rise > rise):
            return self._words.finding(correctable[0], is_guess=False)
        if not is_confirmed_by_removal:
            return None
        blamed = min([*telling, *others], key=lambda lack: folded(lack.word) in FUNCTION_WORDS)
        # Where every word is demanded, a misspelling keeps out even the documents that lack nothing else.
        if not self._hits and lacks[0].word in self._words.unknown:
            blamed = lacks[0]
        return self._words.finding(blamed, is_guess=False)

    def _guessed_word(self, shortfall: Shortfall, seen: Seen) -> Finding | None:
        """Blame a word that no search has cleared."""
        lacks, rank = self._lacks.get(shortfall.doc, []), self._rank(shortfall.doc)
        if not lacks:
            return None
        if not rank and (seen.matches is False or len(self._hits) < self._losses.fullest):
            blamed = next((lack for lack in lacks if lack.suggestion and lack.is_in_document), lacks[0])
            is_sure = seen.matches is False and not seen.words and not self._inspector.why_no_trials
            return self._words.finding(blamed, is_guess=not is_sure)
        is_near = rank is not None and rank <= self._losses.cutoff(self._query.id)
        above = self._seen_above(shortfall)
        for lack in lacks:
            was_cleared = rank is not None and self._was_tried(lack)
            if lack.word in self._words.unknown:
                is_outranked = is_near and self._by_the_hits_above(shortfall).cause == causes.OUTRANKED
                is_suspect = not is_outranked and not self._is_found_anyway(lack, above)
            else:
                # A correction that lifts a document far down the list does not show among the hits.
                is_suspect = (rank is None and lack.cause == causes.SPELLING) or _most(
                    lack.word in hit.words for hit in above
                )
            if is_suspect and not was_cleared and folded(lack.word) not in FUNCTION_WORDS:
                return self._words.finding(lack, is_guess=True)
        return None

    def _was_tried(self, lack: Lack) -> bool:
        """Return whether a search shows what the word costs. Dropping one that no document has lifts nothing."""
        if lack.cause == causes.UNSEARCHED_FIELD:
            return bool(self._tried) and self._inspector.can_search(lack.suggestion or "")
        has_correction = lack.suggestion is not None and lack.is_in_document
        return bool(self._tried) and (has_correction or lack.word not in self._words.unknown)

    def _is_found_anyway(self, lack: Lack, above: Sequence[Seen]) -> bool:
        """Return whether the hits have the suggested word, as they would if an API made the correction itself."""
        if self._request:  # The engine has said that it does not.
            return False
        suggested = (lack.suggestion or "").split() if lack.cause != causes.UNSEARCHED_FIELD else []
        forms = self._inspector.forms
        return bool(suggested) and _most(all(hit.text.form_of(word, forms) for word in suggested) for hit in above)

    def finding_without_document(self) -> Finding:
        """Explain a query for which nothing relevant is known, by its words and by what keeps it empty."""
        lacks = self._words.lacked_by_all()
        if self._hits:
            if lacks:
                return self._words.finding(lacks[0], is_guess=True)
            seen = self._hits[: self._losses.cutoff(self._query.id)]
            unjudged = sum(self._label(doc) is None for doc in seen)
            if 2 * unjudged > len(seen):
                return Finding(
                    causes.UNJUDGED, f"Nothing relevant is known, and {unjudged:,} of the hits are unjudged."
                )
            return Finding(causes.NOTHING_RELEVANT, "No hit is judged relevant, nor is any other document.")
        emptying = self._emptying_filter()
        if emptying:
            return Finding(
                causes.FILTERED, f"Documents have the words, and none passes {emptying.name}.", emptying.name
            )
        if not lacks:
            return self._emptying_clause()
        # A word for which nothing can be suggested keeps the query empty, however well the others are corrected.
        blamed = next((lack for lack in lacks if not lack.suggestion), lacks[0])
        finds = self._finds_something([self._put_right(self._request, lacks)] if self._request else [])
        return self._words.finding(blamed, is_guess=blamed.suggestion is not None and not any(finds))

    def _emptying_filter(self) -> Filter | None:
        request = self._request
        if request is None or not request.filters:
            return None
        bodies = [*(request.without(one) for one in request.filters), request.without(*request.filters)]
        lifted = [*request.filters, request.filters[0]]
        return next((one for one, finds in zip(lifted, self._finds_something(bodies), strict=False) if finds), None)

    def _emptying_clause(self) -> Finding:
        counts, request = self._words.counts, self._request
        if not counts and self._inspector.sees_words:
            return Finding(causes.OTHER_WORDS, "The analyzer leaves no word of the query.")
        if request and request.matching and len(counts) > 1:
            rarest = self._words.by_weight[:_MOST_WORDS_DROPPED]
            bodies = [self._put_right(request, [Lack(word, causes.OTHER_WORDS, word)]) for word in rarest]
            dropped = next((w for w, finds in zip(rarest, self._finds_something(bodies), strict=False) if finds), None)
            evidence = f"Each word is in some document, but none passes the {_name_of(request.matching[0].clause)}."
            evidence += f" Some do without `{dropped}`." if dropped else ""
            return Finding(causes.OTHER_WORDS, evidence, (dropped or rarest[0]).lower(), is_guess=not dropped)
        known = ", though each word is in some document" if counts else ""
        return Finding(causes.UNEXPLAINED, f"The search finds nothing{known}.")

    def _finds_something(self, bodies: Sequence[Json]) -> list[bool]:
        """Return whether each request has a hit, or an empty list if they cannot be tried."""
        return list(map(bool, self._inspector.rankings([(self._query, body) for body in bodies], 1)))

    def _limit_that_drops(self, doc: str) -> Filter | None:
        return next((limit for limit, hits in self._without_limits if doc in hits), None)

    @cached_property
    def _without_limits(self) -> list[tuple[Filter, list[str]]]:
        """The hits without each limit, such as min_score, that only a search can test."""
        request = self._request
        limits = [one for one in request.filters if one.passing is None] if request else []
        searches = [(self._query, request.without(one)) for one in limits if request]
        return list(zip(limits, self._inspector.rankings(searches, self._losses.depth), strict=False))

    @cached_property
    def _lacks(self) -> dict[str, list[Lack]]:
        docs = (one.doc for one in self.shortfalls if one.doc in self._seen)
        return {doc: self._words.lacked_by(self._seen[doc]) for doc in docs}

    @cached_property
    def _tried(self) -> dict[tuple[Lack, ...], list[str]]:
        """The hits with each set of faults put right, and with none. It is empty if nothing can be tried."""
        request = self._request
        sets = [(), *(some for all_ in self._lacks.values() for some in (all_, [x for x in all_ if x.suggestion]))]
        distinct = list(dict.fromkeys(map(tuple, sets)))
        searches = [(self._query, self._put_right(request, some)) for some in distinct if request]
        return dict(zip(distinct, self._inspector.rankings(searches, self._losses.depth), strict=False))

    def _put_right(self, request: SavedRequest, lacks: Sequence[Lack]) -> Json:
        """Return the request with each word corrected, looked for in the field that has it, or else left out."""
        can_search = self._inspector.can_search
        moved = [x for x in lacks if x.cause == causes.UNSEARCHED_FIELD and can_search(x.suggestion or "")]
        corrections = {
            lack.term: "" if lack.cause == causes.UNSEARCHED_FIELD else lack.suggestion or ""
            for lack in lacks
            if lack not in moved
        }
        body = request.reworded(lambda text: replaced(text, corrections)) if corrections else request.body
        corrected = SavedRequest(body, replaced(request.question, corrections), request.constants)
        if not moved or not corrected.matching:
            return body

        def also_in_those_fields(clause: TextClause) -> Json:
            rest = replaced(clause.text, {lack.term: "" for lack in moved}).strip()
            parts = [{"match": {lack.suggestion: lack.term}} for lack in moved]
            parts += [clause.with_text(rest)] if rest else []
            together = {"bool": {"must" if clause.demands else "should": parts}}
            return {"dis_max": {"queries": [clause.with_text(clause.text), together]}}

        return corrected.with_clause(also_in_those_fields)

    def _obstacles(self, shortfall: Shortfall, put_right: Sequence[Lack]) -> float:
        """Count the worse hits above the document, with these faults put right."""
        hits = self._tried[tuple(put_right)]
        return len(self._worse(hits[: hits.index(shortfall.doc)], shortfall)) if shortfall.doc in hits else math.inf

    def _in_the_way(self, shortfall: Shortfall) -> list[str]:
        """Return the worse hits that stand above the document and within the cutoff."""
        above = self._hits[: (self._rank(shortfall.doc) or len(self._hits) + 1) - 1]
        return self._worse(above[: self._losses.cutoff(self._query.id)], shortfall)

    def _seen_above(self, shortfall: Shortfall) -> list[Seen]:
        return [self._seen[doc] for doc in self._in_the_way(shortfall) if doc in self._seen]

    def _worse(self, hits: Sequence[str], shortfall: Shortfall) -> list[str]:
        return [doc for doc in hits if (self._label(doc) or 0) < shortfall.label]

    def _telling_fields(self, shortfall: Shortfall, seen: Seen) -> list[str]:
        stems = [
            min((stem for _, stem in self._inspector.forms.stems_of(word)), key=len) for word in self._words.counts
        ]

        def has_the_words(one: Seen, name: str) -> bool:
            text = folded(one.searched.get(name) or one.unsearched.get(name, ""))
            return all(stem in text for stem in stems)

        above = self._seen_above(shortfall)
        having = [name for name in (*seen.searched, *seen.unsearched) if self._inspector.can_search(name)]
        return [
            name for name in having if has_the_words(seen, name) and _most(not has_the_words(x, name) for x in above)
        ]

    def _excerpt(self, doc: str, label: float | None, finding: Finding | None = None) -> Excerpt:
        seen, instead = self._seen.get(doc), finding.suggestion if finding else None
        text = seen.text.text if seen else self._inspector.title_of(doc)
        if seen and finding and finding.cause == causes.UNSEARCHED_FIELD:
            text, instead = f"{text}\n{instead}: {seen.unsearched[instead or '']}", finding.term
        words = list(self._words.counts) or self._words.written
        return Excerpt(doc, self._rank(doc), label, marked_excerpt(text, words, instead or "", self._inspector.forms))

    def _label(self, doc: str) -> float | None:
        return self._losses.label(self._query.id, doc)

    def _rank(self, doc: str) -> int | None:
        return self._hits.index(doc) + 1 if doc in self._hits else None


def _closeness(obstacles: float) -> float:
    """Return nDCG's discount for a document with so many worse hits above it."""
    return 1 / math.log2(2 + obstacles)


def _most(answers: Iterable[bool]) -> bool:
    listed = list(answers)
    return 2 * sum(listed) > len(listed)


def _name_of(clause: TextClause) -> str:
    return in_brief(clause.with_text(clause.text))


def _values(failed: Filter, seen: Seen) -> str:
    """Say what the document has in the first field that a filter names."""
    name = next(fields_named(failed.written), None)
    if name is None or seen.source is None:
        return ""
    value = seen.value_of(name)
    return f" It has no {name}." if value is None else f" Its {name} is {short_json(value)}."
