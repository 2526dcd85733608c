"""Why documents rank as they do for one query. The fields are the keys of `Explained.to_dict`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ScorePart:
    """One of the parts that add up to a document's score."""

    name: str
    """`field: term`, or the name of whatever else adds to the score."""
    score: float
    frequency: float | None = None
    """How often the term occurs in the document's field."""
    documents: int | None = None
    """How many documents contain the term."""
    field_length: float | None = None


@dataclass(frozen=True)
class FieldTokens:
    """The tokens that one field's analyzer makes of the query and of the document."""

    field: str
    query: list[str]
    document: list[str] | None
    """Its tokens in order of appearance. None if the engine does not list them, as for nested and copy_to fields."""
    missing: list[str] | None
    """The query's tokens that match nothing in the document, even as synonyms. None if that is unknown."""


@dataclass(frozen=True)
class Reason:
    """Why one search gives one document its score, or does not match it."""

    score: float | None = None
    """None if the document does not match, or if the search cannot be explained."""
    parts: list[ScorePart] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The reasons why the document does not match."""
    tokens: list[FieldTokens] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    passages: int = 1
    """How many passages the document has in the index. The best is explained, or the first if none matches."""


@dataclass(frozen=True)
class ExplainedRank:
    """Where one job ranks a document, and why."""

    rank: int | None
    score: float | None
    """None if the run's scores only stand for the ranks, as they do after a sort."""
    searches: dict[str, Reason]


@dataclass(frozen=True)
class ExplainedDocument:
    id: str
    title: str
    label: float | None
    jobs: dict[str, ExplainedRank]


@dataclass(frozen=True)
class Explanation:
    """Why documents rank as they do for one query, in one or more jobs."""

    qid: str
    query: str
    hits: dict[str, int]
    """How many hits each job kept."""
    documents: list[ExplainedDocument]
    in_detail: bool
    notes: list[str]
    warnings: list[str]
