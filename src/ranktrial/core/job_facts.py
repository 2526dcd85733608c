"""How a run was made, when ranktrial made it. The fields are keys of metrics.json."""

from dataclasses import dataclass, field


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
    """None for an index that was only read."""
    size_bytes: int | None


@dataclass(frozen=True)
class SearchFacts:
    depth: int
    dense: str | None = None


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p95_ms: float
    mean_ms: float
    timed: str
    queries: int
    cached: int
    """The queries whose every search was answered from an earlier run."""
    timed_earlier: int = 0
    """Those for which any part of the time comes from an earlier run. Format 1 did not count them."""

    @property
    def is_fresh(self) -> bool:
        return not (self.cached or self.timed_earlier)

    @property
    def cached_note(self) -> str:
        """To follow a figure."""
        earlier = max(self.cached, self.timed_earlier)
        how_much = "" if earlier >= self.queries else f"for {earlier:,} of {self.queries:,} queries "
        partly = "partly " if self.cached < earlier else ""
        return "" if self.is_fresh else f", {how_much}{partly}from an earlier run"


@dataclass(frozen=True)
class Fingerprints:
    index: str | None
    corpus: str | None
    labels: str
    """Of all the labels, whatever max_queries chose."""
    dataset: str | None = None
    """Of the queries, whatever their labels. Jobs of older releases have none."""
    corpus_file: str | None = None
    """Its checksum, which a search outside the engine has too."""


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
    """Of the working folder."""
    git_dirty: bool | None = None
    """Whether tracked files differed from that commit."""


@dataclass(frozen=True)
class FailedPair:
    qid: str
    doc_id: str
    cause: str


@dataclass(frozen=True)
class JudgeFacts:
    """In a sweep, of the pool of all its jobs."""

    source: str
    n_pairs: int
    n_labelled: int = 0
    n_cached: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failed: list[FailedPair] = field(default_factory=list)


@dataclass(frozen=True)
class JobFacts:
    index: IndexFacts | None
    """None for a search that has no index of which ranktrial knows."""
    search: SearchFacts
    latency: Latency
    provenance: Provenance
    judge: JudgeFacts | None = None
