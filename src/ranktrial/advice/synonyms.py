"""Synonym rules, from the query words that relevant documents lack and the words that they have instead."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations, islice

from ranktrial.advice.excerpts import marking_too
from ranktrial.advice.inspection import Inspector
from ranktrial.advice.lacking import QueryWords
from ranktrial.advice.losses import Losses
from ranktrial.advice.trials import Change, Trials
from ranktrial.advice.words import FUNCTION_WORDS, abbreviates, folded, replaced, words_of
from ranktrial.backends.elastic.clauses import SavedRequest
from ranktrial.core.diagnosis import (
    JOINED_OR_SPLIT,
    OTHER_WORDS,
    SPELLING,
    WORD_FORM,
    Excerpt,
    Finding,
    Miss,
    QueryDiagnosis,
    SynonymRule,
)
from ranktrial.core.records import Json, Query
from ranktrial.runtime.work import in_threads

_Misses = Sequence[tuple[QueryDiagnosis, Miss]]
_CORRECTED = (SPELLING, WORD_FORM, JOINED_OR_SPLIT)
_MOST_TERMS = 200
_MOST_COUNTED = 12
_FEW_WORDS = 2
_MANY_QUERIES = 4


def proposed_synonyms(diagnoses: Sequence[QueryDiagnosis], trials: Trials, inspector: Inspector) -> list[SynonymRule]:
    """Return a rule for each of the costliest words, with what it does to the queries that have the word.

    It is the best supported rule, and not the one that gains the most, which would often be a product's name. One that
    gains nothing is kept only if several queries suggest it.
    """
    misses = _misses_by_term(diagnoses)
    queries = {query.id: query for query in trials.queries}
    likeliest = (_likeliest_rule(term, misses[term], queries, inspector) for term in misses)
    rules = list(islice(filter(None, likeliest), _MOST_TERMS))
    texts = [(query, inspector.question(query).lower()) for query in trials.queries]
    tried = trials.of_each(
        [(expanding([rule], inspector), [q for q, text in texts if rule.term.split()[0] in text]) for rule in rules]
    )
    rules = [replace(rule, trial=trial) for rule, trial in zip(rules, tried, strict=True)]
    kept = [rule for rule in rules if rule.trial is None or rule.won_back > 0 or len(rule.suggested_by) > 1]
    return sorted(kept, key=lambda rule: (rule.is_harmful, rule.fits_one_query, -rule.won_back))


def _misses_by_term(diagnoses: Iterable[QueryDiagnosis]) -> dict[str, _Misses]:
    """Return the misses for which a synonym may be found, by their word. The costliest word comes first."""
    misses = defaultdict[str, list[tuple[QueryDiagnosis, Miss]]](list)
    for query in diagnoses:
        for miss in query.misses:
            if miss.finding.term and (miss.own_words or miss.finding.cause in _CORRECTED):
                misses[miss.finding.term].append((query, miss))
    return dict(sorted(misses.items(), key=lambda entry: -sum(query.weight * miss.lost for query, miss in entry[1])))


class SynonymLearner:
    """A source of the rules that two queries or more suggest, among any of a job's queries.

    It tries nothing, and looks only at the words that recur, so it takes a fraction of a diagnosis's time.
    """

    def __init__(self, losses: Losses, inspector: Inspector) -> None:
        self._losses, self._inspector = losses, inspector
        self._queries = {query.id: query for query in losses.queries if losses.can_be_scored(query.id)}
        words = (set(map(folded, words_of(inspector.question(query)))) for query in self._queries.values())
        self._uses = Counter(word for some in words for word in some)
        self._lacking = list(in_threads(self._lacking_words, self._queries.values(), inspector.concurrency))

    def rules_from(self, qids: Collection[str]) -> list[tuple[str, str]]:
        """Return each word with its synonym. Only the labels of these queries have a part in them."""
        by_term = _misses_by_term(query for query in self._lacking if query.qid in qids)
        recurring = ((term, misses) for term, misses in by_term.items() if len(_qids(one for one, _ in misses)) > 1)
        rules = (_likeliest_rule(term, misses, self._queries, self._inspector) for term, misses in recurring)
        general = (rule for rule in rules if rule and _is_general(rule, by_term[rule.term]))
        return [(rule.term, rule.synonym) for rule in islice(general, _MOST_TERMS)]

    def _recurs(self, word: str) -> bool:
        return self._uses[folded(word)] > 1 and folded(word) not in FUNCTION_WORDS

    def _lacking_words(self, query: Query) -> QueryDiagnosis:
        losses, misses = self._losses, []
        shortfalls = {one.doc: one for one in losses.shortfalls(query.id) if one.span is None}
        if shortfalls:
            words = QueryWords(query, self._inspector, self._recurs)
            documents = self._inspector.look_at(query, list(words.counts), list(shortfalls)) if words.counts else {}
            for doc, seen in documents.items():
                for lack in words.lacked_by(seen):
                    own = words.own_words(lack, seen) if lack.cause == OTHER_WORDS else ([], [])
                    finding = Finding(lack.cause, "", lack.term.lower(), lack.suggestion)
                    misses.append(Miss(shortfalls[doc].lost, finding, Excerpt(doc, None, None, []), *own))
        return QueryDiagnosis(query.id, query.text, losses.weights[query.id], misses)


def _is_general(rule: SynonymRule, misses: _Misses) -> bool:
    """Return whether several queries suggest a rule. For another word, they must not just share their documents."""
    if rule.cause != OTHER_WORDS or len(rule.suggested_by) >= _MANY_QUERIES:
        return len(rule.suggested_by) > 1
    documents = defaultdict[str, set[str]](set)
    for query, miss in misses:
        if miss.document and rule.synonym in miss.own_words:
            documents[query.qid].add(miss.document.doc)
    return any(one.isdisjoint(other) for one, other in combinations(documents.values(), 2))


def expanding(rules: Iterable[SynonymRule], inspector: Inspector) -> Change:
    """Return a change that scores as these rules would in a search analyzer, which takes a write to set up.

    The engine weighs a word and its synonym alike, as the commoner of the two. So the wording that has the rarer one
    is scaled down, by the share of its words' weight that it would lose. A synonym of several words is a phrase,
    and keeps its weight.
    """
    synonyms = {rule.term: rule.synonym for rule in rules}
    blending = {term: synonym for term, synonym in synonyms.items() if synonym.isalnum()}
    phrases = {term: synonym for term, synonym in synonyms.items() if term not in blending}

    def change(query: Query, request: SavedRequest) -> Json:
        if replaced(request.question, synonyms) == request.question:
            return request.body
        words = inspector.words(query)
        others = [blending.get(word.lower(), word) for word in words]
        counts = inspector.counts(query, [*words, *others])
        own, new = ([counts[word] or 0 for word in some] for some in (words, others))
        blended = _weight(map(max, own, new), inspector.size)
        boosts = [blended / max(blended, _weight(some, inspector.size)) if blended > 0 else 1 for some in (own, new)]
        applying = (term for term in phrases if replaced(request.question, {term: ""}) != request.question)
        return request.also_worded(lambda text: replaced(text, synonyms), boosts, [phrases[term] for term in applying])

    return change


def _weight(counts: Iterable[int], size: int) -> float:
    """Return the sum of BM25's inverse document frequencies for words that so many documents have."""
    return sum(math.log((size + 1) / (count + 0.5)) for count in counts if count)


def _likeliest_rule(term: str, misses: _Misses, queries: dict[str, Query], inspector: Inspector) -> SynonymRule | None:
    """Return the word's commonest correction, or else the word that the missed documents have in its place."""
    corrected = [(query, miss.finding) for query, miss in misses if miss.finding.cause in _CORRECTED]
    corrections = Counter((finding.suggestion or term, finding.cause) for _, finding in corrected)
    for (text, cause), _ in corrections.most_common():
        if text.lower() != term:  # An analyzer that keeps the case is not for synonyms to put right.
            return SynonymRule(term, text, cause, _qids(query for query, one in corrected if one.suggestion == text))
    lacking = [(query, miss) for query, miss in misses if miss.own_words]
    if not lacking or any(map(str.isdigit, term)):
        return None
    support = _support(term, lacking)
    counts = inspector.counts(queries[lacking[0][0].qid], [word for word, _ in support.most_common(_MOST_COUNTED)])
    scores = {word: support[word] * _weight([count], inspector.size) for word, count in counts.items() if count}
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    return SynonymRule(term, best, OTHER_WORDS, _qids(query for query, miss in lacking if best in miss.own_words))


def _support(term: str, lacking: _Misses) -> Counter[str]:
    """Count the signs that each word means the term, for the words that at least half of the missed documents have.

    Documents of one brand or series share many words. So a word must also be short or long for the term, stand where
    the term would, or be in the documents of a query that has no other word.
    """
    having, in_place = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for _, miss in lacking:
        doc = miss.document.doc if miss.document else ""
        for word in miss.own_words:
            having[word].add(doc)
        # In one long document, any word may stand there.
        for word in miss.words_in_place if len(lacking) > 1 or len(miss.own_words) <= _FEW_WORDS else ():
            in_place[word].add(doc)
    documents = len(set().union(*having.values()))
    is_alone = any(len(query.query.split()) == 1 for query, _ in lacking)
    support = Counter[str]()
    for word, docs in having.items():
        is_abbreviation = abbreviates(term, word)
        has_sign = is_abbreviation or 2 * len(in_place[word]) >= len(docs) or (is_alone and len(docs) > 1)
        if has_sign and len(word) > 1 and 2 * len(docs) >= documents:
            support[word] = len(docs) * (1 + is_abbreviation) + len(in_place[word])
    return support


def _qids(queries: Iterable[QueryDiagnosis]) -> list[str]:
    return list(dict.fromkeys(query.qid for query in queries))


def with_synonyms(query: QueryDiagnosis, synonyms: dict[str | None, str]) -> QueryDiagnosis:
    """Say what the documents that lack a word have instead, where that is the word's proposed synonym."""
    misses = []
    for miss in query.misses:
        term, synonym = miss.finding.term, synonyms.get(miss.finding.term)
        if synonym not in miss.own_words or miss.document is None:
            misses.append(miss)
            continue
        lacking = [other for other in query.misses_by(OTHER_WORDS) if other.finding.term == term]
        saying = sum(synonym in other.own_words for other in lacking)
        if len(lacking) == 1:
            evidence = f"The document says `{synonym}`."
        else:
            how_many = "Every one" if saying == len(lacking) else f"{saying:,}"
            verb = "says" if saying in (1, len(lacking)) else "say"
            evidence = f"{how_many} of the {len(lacking):,} missed documents that lack it {verb} `{synonym}`."
        document = replace(miss.document, pieces=marking_too(miss.document.pieces, synonym or ""))
        finding = replace(miss.finding, suggestion=synonym, evidence=f"{miss.finding.evidence} {evidence}")
        misses.append(replace(miss, finding=finding, document=document))
    return replace(query, misses=misses)
