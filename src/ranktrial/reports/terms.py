"""What the words of a report mean, for a reader who has not met them."""

from functools import cache

from ranktrial.comparison.overlap import JACCARD, RBO
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError
from ranktrial.scoring.measures import parse_measure

_COLUMNS = {
    "change": "the candidate's figure minus the baseline's",
    "95% interval": "the confidence interval: where the true change likely lies",
    "p": "the chance of so large a change by luck alone; under 0.05 is significant",
    "p (Holm)": "the chance of so large a change by luck alone, corrected for the number of candidates",
    "better": "the number of queries that improved",
    "p50 ms": "the median time of a query, in milliseconds",
    "p95 ms": "the time within which 95% of the queries finish",
    "index": "the size of the index on disk",
    "top ten changed": "the queries whose first ten hits, or their order, differ from the baseline's",
    JACCARD: "the share of documents that are in both top tens, in any order; 1 is the same documents",
    RBO: "rank-biased overlap: how alike the two top tens are, where the first ranks count most; 1 is equal",
    "step": "the change since the job before",
    "changed": "which of the labels, the corpus and the queries differ from those of the job before",
    "not in the run": "queries that have labels and no line in the run",
    "never judged": "queries with no label, which cannot be scored",
    "nothing relevant": "queries whose labels are all 0",
}


@cache
def meaning_of(term: str) -> str | None:
    """Explain a column's title or a measure, or return None if the term is neither."""
    if term in _COLUMNS:
        return _COLUMNS[term]
    try:
        return parse_measure(term.partition(" (depth")[0]).description
    except InputError:
        return None


def relevant_labels(conventions: Conventions) -> str:
    """Say which labels count as relevant."""
    lowest = conventions.min_relevance
    return "a label above 0" if lowest is None else f"a label of {lowest:g} or more"
