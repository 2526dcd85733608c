"""How a job made its run, and why its documents rank as they do for one query.

The fields of these classes are keys of metrics.json and of `Explained.to_dict`, so they must keep their names.
"""

from dataclasses import dataclass, field

from ranktrial.core.records import Json


@dataclass(frozen=True)
class EngineInfo:
    product: str
    version: str
    serverless: bool = False


@dataclass(frozen=True)
class IndexFacts:
    name: str
    documents: int
    passages: int | None
    reused: bool
    checkpoint: str | None
    """The checkpoint's path, or None for an index that was only read."""
    size_bytes: int | None


@dataclass(frozen=True)
class EmbeddedText:
    """How much of the corpus an embedding model read."""

    share: float
    """The share of all the tokens."""
    n_texts: int
    n_cut: int
    """How many of the texts were longer than it reads."""
    limit: int | None
    """How many tokens of a text it reads. None if that is unknown, and the other figures are then estimates."""

    @property
    def is_estimate(self) -> bool:
        return self.limit is None and self.n_cut > 0


@dataclass(frozen=True)
class SearchFacts:
    depth: int
    dense: str | None = None
    exact: bool | None = None
    """Whether its vector searches scored every vector. None if it has none, or wrote its own."""
    similarity: str | None = None
    embedded: EmbeddedText | None = None


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p95_ms: float
    mean_ms: float
    timed: str
    queries: int
    cached: int
    """How many queries had all their searches answered from an earlier run."""
    timed_earlier: int = 0
    """How many queries have any part of their time from an earlier run. Format 1 did not count them."""

    @property
    def is_fresh(self) -> bool:
        """Whether every query was timed in this run."""
        return not (self.cached or self.timed_earlier)

    @property
    def cached_note(self) -> str:
        """The words to put after a latency that was measured in an earlier run, wholly or in part."""
        earlier = max(self.cached, self.timed_earlier)
        how_much = "" if earlier >= self.queries else f"for {earlier:,} of {self.queries:,} queries "
        partly = "partly " if self.cached < earlier else ""
        return "" if self.is_fresh else f", {how_much}{partly}from an earlier run"


@dataclass(frozen=True)
class Fingerprints:
    """Hashes of a job's inputs, which show whether two jobs had the same ones."""

    index: str | None
    corpus: str | None
    labels: str
    """This covers all the labels, even if max_queries chose only some."""
    dataset: str | None = None
    """This covers the queries without their labels. Jobs of older releases have none."""
    corpus_file: str | None = None
    """The checksum of the corpus file, which is known even for a search outside the engine."""


@dataclass(frozen=True)
class Provenance:
    engine: EngineInfo | None
    versions: dict[str, str]
    fingerprints: Fingerprints
    input_sha256: dict[str, str]
    seconds: dict[str, float]
    time: str | None = None
    """When the job started, in UTC. Jobs of older releases have none."""
    git_commit: str | None = None
    """The commit that the working folder had checked out."""
    git_dirty: bool | None = None
    """Whether tracked files differed from that commit."""


@dataclass(frozen=True)
class FailedPair:
    """A query and document that the judge could not grade, and why."""

    qid: str
    doc_id: str
    cause: str


@dataclass(frozen=True)
class JudgeFacts:
    """What a judge graded, and at what cost. In a sweep, this covers the pooled hits of all its jobs."""

    source: str
    n_pairs: int
    n_labelled: int = 0
    n_cached: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failed: list[FailedPair] = field(default_factory=list)
    depth: int | None = None
    """How many hits of each query it was shown. Older jobs did not record this."""


@dataclass(frozen=True)
class JobFacts:
    """How a job made its run."""

    index: IndexFacts | None
    """None if ranktrial knows of no index behind the search, as with an API or a function."""
    search: SearchFacts
    latency: Latency
    provenance: Provenance
    judge: JudgeFacts | None = None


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


@dataclass(frozen=True)
class KeptSignal:
    """A clause of an improved search."""

    name: str
    meaning: str
    weight: float
    gain: float
    """What it adds to the others, or else to the present search, on the queries that it was fitted to."""


@dataclass(frozen=True)
class Improvement:
    """What `improve` tried and kept."""

    signals: list[KeptSignal]
    tried: list[str]
    synonyms: list[str]
    notes: list[str]
    """What to know of the improved search."""
    untried: list[str]
    """What could not be tried, and why."""


ON_REINDEX, ON_UPDATE, NO_EFFECT = "reindex", "update", "none"


@dataclass(frozen=True)
class Difference:
    """A setting or a field in which a new index differs from production's, and what it takes to apply that."""

    name: str
    old: str
    new: str
    effect: str


@dataclass(frozen=True)
class Shipment:
    """A job's search, as production takes it."""

    job: str
    index: Json | None
    pipeline: str | Json | None
    template: str
    """Its Mustache source."""
    parameters: list[str]
    """The template's parameters beside query, size and from."""
    searched: list[str]
    against: str | None
    differences: list[Difference] | None
    live_index: str | None
    chunking: Json | None
    evidence: list[str]
    improvement: Improvement | None
    n_checked: int | None
    """The number of queries on which the files were checked."""


def script_body(source: str) -> Json:
    """Return the body of the request that stores a Mustache template."""
    return {"script": {"lang": "mustache", "source": source}}
