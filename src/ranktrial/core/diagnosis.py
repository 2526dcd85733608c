"""Why a job's queries fall short of their best score, and what would win the loss back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ranktrial.errors import some_of

NOT_INDEXED, FILTERED, TOO_STRICT = "not_indexed", "filtered", "too_strict"
UNSEARCHED_FIELD, WORD_FORM, JOINED_OR_SPLIT = "unsearched_field", "word_form", "joined_or_split"
SPELLING, OTHER_WORDS = "spelling", "other_words"
OUTRANKED, UNJUDGED = "outranked", "unjudged"
SPLIT_ACROSS_CHUNKS, WRONG_CHUNK, BELOW_CUTOFF = "split_across_chunks", "wrong_chunk", "below_cutoff"
NOTHING_RELEVANT, UNEXPLAINED = "nothing_relevant", "unexplained"
CAUSES = {
    NOT_INDEXED: "The relevant document is not in the index.",
    FILTERED: "The relevant document fails a filter.",
    UNSEARCHED_FIELD: "The relevant document has the word in a field that is not searched.",
    WORD_FORM: "The relevant document has another form of the word.",
    JOINED_OR_SPLIT: "The relevant document has the words joined, split or hyphenated otherwise.",
    SPELLING: "The query misspells a word.",
    OTHER_WORDS: "The relevant document lacks a word in any form.",
    TOO_STRICT: "The relevant document has every word, but not together as the search demands.",
    OUTRANKED: "The relevant document matches, below hits that are judged worse.",
    UNJUDGED: "The relevant document matches, below hits that nobody judged.",
    SPLIT_ACROSS_CHUNKS: "No one chunk holds the whole quote, and only a part is retrieved.",
    WRONG_CHUNK: "The right file is retrieved, but not the chunk with the quote.",
    BELOW_CUTOFF: "The chunk with the quote comes just after the cutoff.",
    NOTHING_RELEVANT: "The hits are judged not relevant, and no relevant document is known.",
    UNEXPLAINED: "What can be seen of this search shows no cause.",
}


@dataclass(frozen=True)
class Finding:
    """A cause, with the evidence for it."""

    cause: str
    evidence: str
    term: str | None = None
    """The query's word that is to blame, or the filter."""
    suggestion: str | None = None
    """What the document has instead: other words, or the field that holds this one."""
    is_guess: bool = False
    """Whether a word is blamed although no search has shown that it costs the rank."""


class Piece(NamedTuple):
    """A stretch of a document's text. Its mark is `word` for a word of the query, and `instead` for its stand-in."""

    text: str
    mark: str = ""


@dataclass(frozen=True)
class Excerpt:
    """A document as the page shows it."""

    doc: str
    rank: int | None
    label: float | None
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class Miss:
    """A part of a query's loss. It is one relevant document's, or the whole loss if none is known."""

    lost: float
    finding: Finding
    document: Excerpt | None = None
    own_words: Sequence[str] = ()
    """Those of the document's words that could stand for the one that it lacks."""
    words_in_place: Sequence[str] = ()
    """Those of them that stand next to the lacking word's neighbours."""
    telling_fields: Sequence[str] = ()
    """The fields in which the document has the query's words, and most of the hits above it do not."""


@dataclass(frozen=True)
class QueryDiagnosis:
    qid: str
    query: str
    weight: float
    """Its part in the job's mean. The weights add up to 1."""
    misses: Sequence[Miss] = ()
    first_hits: Sequence[Excerpt] = ()
    """The first few hits that stand above a relevant document."""

    @cached_property
    def lost_by_cause(self) -> dict[str, float]:
        """What it loses to each cause, largest first."""
        lost = defaultdict[str, float](float)
        for miss in self.misses:
            lost[miss.finding.cause] += miss.lost
        return dict(sorted(lost.items(), key=lambda entry: -entry[1]))

    @property
    def lost(self) -> float:
        return sum(self.lost_by_cause.values(), 0.0)

    @property
    def cause(self) -> str | None:
        return next(iter(self.lost_by_cause), None)

    def misses_by(self, cause: str | None) -> list[Miss]:
        """Return the misses that have this cause, costliest first."""
        return sorted((miss for miss in self.misses if miss.finding.cause == cause), key=lambda miss: -miss.lost)

    def finding(self, cause: str | None) -> Finding | None:
        """Return the finding of this cause that speaks for the query: the costliest about its costliest word."""
        misses, by_term = self.misses_by(cause), defaultdict[str | None, float](float)
        for miss in misses:
            by_term[miss.finding.term] += miss.lost
        return max((miss.finding for miss in misses), key=lambda finding: by_term[finding.term], default=None)


@dataclass(frozen=True)
class Trial:
    """What a change to the search did to the measure, over all the queries."""

    won_back: float
    helps: Sequence[str]
    hurts: Sequence[str]
    """The ids of the queries, those that change most first."""


@dataclass(frozen=True)
class Remedy:
    text: str
    paste: str = ""
    trial: Trial | None = None
    is_fitted: bool = False
    """Whether what was tried are rules drawn from these very queries, which will gain less on others."""


@dataclass(frozen=True)
class SynonymRule:
    """A rule that lets a query's word find another word as well."""

    term: str
    synonym: str
    cause: str
    suggested_by: Sequence[str]
    trial: Trial | None = None

    @property
    def won_back(self) -> float:
        return self.trial.won_back if self.trial else 0.0

    @property
    def fits_one_query(self) -> bool:
        return len(self.trial.helps if self.trial and self.won_back > 0 else self.suggested_by) < 2

    @property
    def is_harmful(self) -> bool:
        return self.won_back < 0


@dataclass(frozen=True)
class CauseTotal:
    cause: str
    lost: float
    queries: Sequence[QueryDiagnosis]
    """The queries that lose anything to it, costliest first."""

    @property
    def guessed(self) -> float:
        """The part of the loss whose cause is a guess."""
        misses = ((query, miss) for query in self.queries for miss in query.misses_by(self.cause))
        return sum((query.weight * miss.lost for query, miss in misses if miss.finding.is_guess), 0.0)


def totals_of(queries: Sequence[QueryDiagnosis]) -> list[CauseTotal]:
    """Return what each cause loses of the mean, largest first."""
    totals = []
    for cause in CAUSES:
        losing = [query for query in queries if cause in query.lost_by_cause]
        lost = {query.qid: query.weight * query.lost_by_cause[cause] for query in losing}
        if losing:
            totals.append(CauseTotal(cause, sum(lost.values()), sorted(losing, key=lambda query: -lost[query.qid])))
    return sorted(totals, key=lambda total: -total.lost)


@dataclass(frozen=True)
class CauseChange:
    """How the loss to one cause differs from the baseline's, on the queries that both jobs have."""

    cause: str
    before: float
    after: float
    fixed: Sequence[str]
    """The queries that lose less to it, and less in all."""
    worse: Sequence[str]
    """The queries that lose more to it, and more in all."""


@dataclass(frozen=True)
class BaselineChanges:
    job: str
    queries: dict[str, QueryDiagnosis]
    """The baseline's diagnosis of each query that both jobs have."""
    causes: Sequence[CauseChange]


@dataclass(frozen=True)
class Diagnosis:
    job: str
    measure: str
    queries: Sequence[QueryDiagnosis]
    remedies: dict[str, Remedy]
    synonyms: Sequence[SynonymRule]
    weight_field: str | None
    left_out_of_means: Sequence[str]
    """The queries that count here and not in the job's means, since nothing relevant is known for them."""
    unseen: dict[str, Sequence[str]]
    """The causes that cannot be seen in this job, by the reason."""
    why_no_trials: str | None
    baseline: BaselineChanges | None = None
    messages: Sequence[str] = ()
    """The warnings and notes."""

    @cached_property
    def causes(self) -> list[CauseTotal]:
        return totals_of(self.queries)

    @property
    def lost(self) -> float:
        return sum((total.lost for total in self.causes), 0.0)

    def share_of(self, total: CauseTotal) -> float:
        return total.lost / self.lost if self.lost else 0.0

    def some_queries(self, qids: Sequence[str]) -> str:
        """Return the texts of the first few of these queries."""
        return some_of((self._texts[qid] for qid in qids), 3)

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {query.qid: query.query for query in self.queries}


def solr_rule(term: str, synonym: str) -> str:
    """Return a line of a synonym filter, by which the term finds the synonym as well."""
    term, synonym = (re.sub(r"[\\,=#]", r"\\\g<0>", text) for text in (term, synonym))
    return f"{term} => {term}, {synonym}"
