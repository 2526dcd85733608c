"""A remedy for each cause, as something to paste, with what it wins back where a search can show that."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from ranktrial.advice.chunks import NEAR_THE_CUTOFF
from ranktrial.advice.inspection import Inspector
from ranktrial.advice.losses import Losses, SpanLosses
from ranktrial.advice.synonyms import expanding
from ranktrial.advice.trials import Change, Trials, trial_of
from ranktrial.advice.words import irregular_singulars
from ranktrial.backends.elastic.clauses import WITH_TYPOS, Filter, TextClause
from ranktrial.backends.elastic.fields import fields_named
from ranktrial.core import diagnosis as causes
from ranktrial.core.diagnosis import CauseTotal, Miss, Remedy, SynonymRule, Trial
from ranktrial.core.records import Json, as_list
from ranktrial.errors import counted
from ranktrial.scoring.measures import ZERO_RESULTS
from ranktrial.store.file_names import CONFIG_FILE, SYNONYMS_FILE

_MOST_FIELDS = 3
_WORD_PARTS = {
    "filter": {
        "parts": {"type": "word_delimiter_graph", "catenate_all": True},
        "query_parts": {"type": "word_delimiter_graph"},
    },
    "analyzer": {
        "parts": {"tokenizer": "whitespace", "filter": ["parts", "flatten_graph", "lowercase"]},
        "query_parts": {"tokenizer": "whitespace", "filter": ["query_parts", "lowercase"]},
    },
}


@dataclass(frozen=True)
class _Clause:
    """A clause to try in place of the one that looks for the query's words."""

    advice: str
    make: Callable[[TextClause], Json]


def _as_it_is(clause: TextClause) -> Json:
    return clause.with_text(clause.text)


def _multi_match(clause: TextClause, more_fields: Sequence[str] = (), **options: object) -> Json:
    """Return a multi_match for the clause's text on its fields, which keep their boosts."""
    fields = [*as_list(clause.options.get("fields") or clause.fields), *more_fields]
    analyzer = {key: value for key, value in clause.options.items() if key in ("analyzer", "lenient")}
    return {"multi_match": {"query": clause.text, "fields": fields, **analyzer, **options}}


def _also(advice: str, other: Callable[[TextClause], Json]) -> _Clause:
    """Return the change that also finds what another clause finds."""
    return _Clause(advice, lambda clause: {"bool": {"should": [_as_it_is(clause), other(clause)]}})


def _boosting(advice: str, other: Callable[[TextClause], Json]) -> _Clause:
    """Return the change that finds the same documents, and lifts those that another clause finds."""
    return _Clause(advice, lambda clause: {"bool": {"must": _as_it_is(clause), "should": other(clause)}})


_FUZZY = _also(
    "Allow typos, at half the weight",
    lambda c: _multi_match(c, **WITH_TYPOS, boost=0.5, **c.demands),
)
_MOST_WORDS = _also("Let most of the words do", lambda c: _multi_match(c, minimum_should_match="2<75%"))
_ANY_WORD = _also("Let any of the words do", _multi_match)
_ACROSS_FIELDS = _also(
    "Let the words stand in any order and field", lambda c: _multi_match(c, type="cross_fields", **c.demands)
)
_ALL_WORDS = _boosting("Lift the hits that have all the words", lambda c: _multi_match(c, operator="and"))
_PHRASE = _boosting("Lift the hits that have the words together", lambda c: _multi_match(c, type="phrase", slop=2))


def _field_boost(name: str) -> _Clause:
    return _boosting(
        f"Lift the hits that have the words in {name}",
        lambda clause: {"match": {name: {"query": clause.text, "operator": "and", "boost": 2}}},
    )


def _more_fields(names: Sequence[str]) -> Iterator[_Clause]:
    advice = f"Search {', '.join(names)} too"
    yield _also(advice, lambda c: _multi_match(c, names, type="cross_fields", **c.demands))
    yield _also(advice, lambda c: {"multi_match": {"query": c.text, "fields": names, "boost": 0.5, **c.demands}})
    # cross_fields keeps fields apart whose analyzers differ.
    yield _also(
        advice, lambda c: {"bool": {"must": [_multi_match(c), {"multi_match": {"query": c.text, "fields": names}}]}}
    )


class Remedies:
    """The remedies for one job, which the commands among them name as `job`."""

    def __init__(
        self, job: str, losses: Losses, inspector: Inspector, trials: Trials, synonyms: Sequence[SynonymRule]
    ) -> None:
        self._job, self._losses, self._inspector, self._trials = job, losses, inspector, trials
        self._synonyms = synonyms
        self._tried: dict[_Clause, Trial | None] = {}

    def of(self, total: CauseTotal) -> Remedy:
        remedies: dict[str, Callable[[CauseTotal], Remedy]] = {
            causes.NOT_INDEXED: self._not_indexed,
            causes.FILTERED: self._filtered,
            causes.UNSEARCHED_FIELD: self._unsearched_field,
            causes.WORD_FORM: self._word_form,
            causes.JOINED_OR_SPLIT: self._joined_or_split,
            causes.SPELLING: self._spelling,
            causes.OTHER_WORDS: self._other_words,
            causes.TOO_STRICT: self._too_strict,
            causes.OUTRANKED: self._outranked,
            causes.UNJUDGED: self._unjudged,
            causes.SPLIT_ACROSS_CHUNKS: self._split_across_chunks,
            causes.WRONG_CHUNK: self._outranked,
            causes.BELOW_CUTOFF: self._below_cutoff,
            causes.NOTHING_RELEVANT: self._nothing_relevant,
            causes.UNEXPLAINED: self._unexplained,
        }
        return remedies[total.cause](total)

    def _not_indexed(self, total: CauseTotal) -> Remedy:
        ids = _costliest(total, lambda miss: [miss.finding.term or ""])
        return Remedy(
            f"Index what is missing ({len(ids):,} in all), or drop the labels of what is gone.", "\n".join(ids)
        )

    def _filtered(self, total: CauseTotal) -> Remedy:
        requests = self._trials.requests
        by_name = {one.name: one for request in requests.values() for one in request.filters}
        kinds = _costliest(total, lambda m: [_kind_of(by_name[m.finding.term])] if m.finding.term in by_name else [])
        if not kinds:
            return Remedy("Loosen the filter or the size that keeps these documents out.")
        blamed = _costliest(total, lambda miss: [miss.finding.term or ""])
        example = next(by_name[name] for name in blamed if name in by_name and _kind_of(by_name[name]) == kinds[0])
        trial = self._trials.of(
            lambda _, sent: sent.without(*(one for one in sent.filters if _kind_of(one) == kinds[0]))
        )
        if example.passing is None:
            return Remedy(f"Loosen {kinds[0]}, or remove this from the template.", _json(example.written), trial)
        advice = f"Correct the documents that fail the filter {kinds[0]}. Or, if they should be found, remove"
        if len({name for name, one in by_name.items() if _kind_of(one) == kinds[0]}) > 1:
            return Remedy(f"{advice} it from the template.", trial=trial)
        return Remedy(f"{advice} this from the template.", _json(example.written), trial)

    def _unsearched_field(self, total: CauseTotal) -> Remedy:
        names = _costliest(total, lambda miss: [miss.finding.suggestion or ""])
        searchable = [name for name in names if self._inspector.can_search(name)][:_MOST_FIELDS]
        if not searchable:
            mapping = {"mappings": {"properties": {names[0]: {"type": "text"}}}}
            return Remedy(f"Index {names[0]} as text, and search it too. That takes a new index.", _json(mapping))
        choices = [searchable[:1], searchable] if len(searchable) > 1 else [searchable]
        clauses = [clause for some in choices for clause in _more_fields(some)]
        return self._best_of(clauses, Remedy(f"Copy what matters from {', '.join(searchable)} into a searched field."))

    def _word_form(self, total: CauseTotal) -> Remedy:
        findings = (miss.finding for query in total.queries for miss in query.misses_by(total.cause))
        pairs = (pair for one in findings for pair in permutations([one.term or "", one.suggestion or ""]))
        irregular = {
            " => ".join(pair) for pair in pairs if "".join(pair).isalpha() and pair[1] in irregular_singulars(pair[0])
        }
        filters: Json = {"irregular": {"type": "synonym", "synonyms": sorted(irregular)}} if irregular else {}
        filters["stems"] = {"type": "stemmer", "language": self._inspector.forms.language}
        analyzer = {"tokenizer": "standard", "filter": ["lowercase", *filters, "asciifolding"]}
        analysis = {"filter": filters, "analyzer": {"forms": analyzer}}
        advice = "Search a field with this analyzer too, which takes a new index."
        return self._by_synonyms(total, advice, _json({"analysis": analysis}))

    def _joined_or_split(self, total: CauseTotal) -> Remedy:
        advice = "Search a field with the analyzer parts and the search_analyzer query_parts too, in a new index."
        return self._by_synonyms(total, advice, _json({"analysis": _WORD_PARTS}))

    def _spelling(self, total: CauseTotal) -> Remedy:
        return self._best_of([_FUZZY], self._by_synonyms(total, "Correct the spelling of queries before searching."))

    def _other_words(self, total: CauseTotal) -> Remedy:
        otherwise = self._by_synonyms(total, "Add a vector search, or index more text for each document.")
        is_strict = self._clause is not None and self._clause.demands
        return self._best_of([_MOST_WORDS, _ANY_WORD] if is_strict else [], otherwise)

    def _too_strict(self, total: CauseTotal) -> Remedy:
        return self._best_of([_ACROSS_FIELDS, _MOST_WORDS], Remedy("Demand less of a document than this clause does."))

    def _outranked(self, total: CauseTotal) -> Remedy:
        if self._inspector.is_reranked:
            return Remedy("The reranker orders the first hits. Compare the job with another, and with none.")
        fields = _costliest(total, lambda miss: miss.telling_fields)[:_MOST_FIELDS]
        otherwise = Remedy("Rerank the first hits, or rank by more than words, such as by popularity or category.")
        return self._best_of([_ALL_WORDS, _PHRASE, *map(_field_boost, fields)], otherwise)

    def _unjudged(self, total: CauseTotal) -> Remedy:
        depth = str(min(self._losses.scored_depth, 10))
        commands = [
            ["pool", "--run", self._job, "--depth", depth, "--limit", "500", "--output", "unjudged.csv"],
            ["label", "unjudged.csv"],
            ["diagnose", self._job, "--add-qrels", "unjudged.csv"],
        ]
        advice = "Rate the unjudged hits. They count as not relevant, so this loss may be the labels' and not real."
        return Remedy(advice, "\n".join(shlex.join(["ranktrial", *words]) for words in commands))

    def _split_across_chunks(self, total: CauseTotal) -> Remedy:
        advice = "Let the chunks overlap, or make them longer."
        if self._inspector.request(self._losses.queries[0]) is None:
            return Remedy(advice)
        command = ["ranktrial", "-m", "--config", f"{self._job}/{CONFIG_FILE}", "chunking.overlap=0,0.2,0.4"]
        return Remedy(f"{advice} That takes a new index, and this sweep measures it.", shlex.join(command))

    def _below_cutoff(self, total: CauseTotal) -> Remedy:
        losses = self._losses
        assert isinstance(losses, SpanLosses)
        measure = losses.measure
        budget = measure.budget and measure.budget._replace(size=NEAR_THE_CUTOFF * measure.budget.size)
        deeper = measure._replace(k=measure.k and NEAR_THE_CUTOFF * measure.k, budget=budget)
        advice = f"Rerank the first hits, or give the model more of them, as {deeper} does."
        if budget and budget.unit == "tokens":  # The job counted the tokens of no further hits.
            return Remedy(advice)
        rankings = [(query.id, losses.rankings[query.id]) for query in self._trials.queries]
        changes = zip(rankings, losses.values(rankings), losses.values_by(deeper, rankings), strict=True)
        return Remedy(advice, trial=trial_of({qid: after - now for (qid, _), now, after in changes}, losses.weights))

    def _nothing_relevant(self, total: CauseTotal) -> Remedy:
        return Remedy("Check whether any document answers these queries. If one does, label it, and else add one.")

    def _unexplained(self, total: CauseTotal) -> Remedy:
        if self._inspector.request(self._losses.queries[0]):
            command = shlex.join(["ranktrial", "explain", self._job, total.queries[0].qid])
            return Remedy("Look at these queries one at a time.", command)
        if self._inspector.sees_documents:
            return Remedy("Look for a filter, a field that is not searched or a stale index behind the search.")
        return Remedy("Run the job with dataset.corpus, so that the documents' words can be seen.")

    def _by_synonyms(self, total: CauseTotal, otherwise: str, paste: str = "") -> Remedy:
        rules = [rule for rule in self._synonyms if rule.cause == total.cause and not rule.is_harmful]
        if not rules:
            return Remedy(otherwise, paste)
        trial = self._trials.of(expanding(rules, self._inspector))
        advice = (
            f"Add the {counted(len(rules), 'rule')} for this in {SYNONYMS_FILE}. For other words, {_lower(otherwise)}"
        )
        return Remedy(advice, paste, trial, is_fitted=True)

    @cached_property
    def _clause(self) -> TextClause | None:
        """The clause by which most requests look for the query's words, with the template's placeholder as its text."""
        tag = self._inspector.question_tag
        sent = (request.matching[0].clause for request in self._trials.requests.values() if request.matching)
        # Another kind of clause would take a query string's operators for words.
        clauses = [c._replace(text=tag, options=c.options | {"query": tag}) for c in sent if not c.has_syntax]
        if 2 * len(clauses) <= len(self._trials.requests):
            return None
        counts = Counter(map(repr, clauses))
        return max(clauses, key=lambda clause: counts[repr(clause)], default=None)

    def _best_of(self, clauses: Sequence[_Clause], otherwise: Remedy) -> Remedy:
        """Return the clause that wins back the most, or `otherwise` if none wins anything."""
        own = self._clause
        if own is None or not clauses:
            return otherwise
        for clause in clauses:
            if clause not in self._tried:
                self._tried[clause] = self._trials.of(_replacing(clause))
        trials = {clause: trial for clause in clauses if (trial := self._tried[clause])}
        best = max(trials, key=lambda clause: trials[clause].won_back, default=clauses[0])
        if trials and trials[best].won_back <= 0:
            tried = dict.fromkeys(_lower(clause.advice) for clause in trials)
            return replace(otherwise, text=f"{otherwise.text} Tried with no gain: {'; '.join(tried)}.")
        advice = f"{best.advice}: put this in place of the template's {own.kind} on {', '.join(own.fields)}."
        requests = self._trials.requests.values()
        if any(one.matching and one.matching[0].clause.text != one.question for one in requests):
            advice += f" Where it has {own.text}, keep what your clause has."
        if self._losses.name == ZERO_RESULTS:
            advice += " Without labels, it is not known whether the new hits are good."
        return Remedy(advice, _json(best.make(own)), trials.get(best))


def _replacing(clause: _Clause) -> Change:
    return lambda _, request: request.with_clause(clause.make) if request.matching else request.body


def _costliest(total: CauseTotal, names_in: Callable[[Miss], Sequence[str]]) -> list[str]:
    """Return what the misses of a cause name, with the name that loses the most first."""
    lost: dict[str, float] = {}
    for query in total.queries:
        for miss in query.misses_by(total.cause):
            for name in names_in(miss):
                lost[name] = lost.get(name, 0) + query.weight * miss.lost
    return sorted(lost, key=lambda name: -lost[name])


def _kind_of(one: Filter) -> str:
    """Name a filter without its values, which may differ from query to query."""
    if one.passing is None:
        return str(next(iter(one.written)))
    fields = ", ".join(dict.fromkeys(fields_named(one.written)))
    return f"on {fields}" if fields else one.name


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _json(value: object) -> str:
    """Write JSON on one line, which is YAML too."""
    return json.dumps(value, ensure_ascii=False)
