"""Every config key, its type and its default."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ranktrial.analysis.options import Options
from ranktrial.comparison.gates import Requirement
from ranktrial.core.scores import Conventions
from ranktrial.errors import did_you_mean
from ranktrial.retrieval.fusion import Fusion
from ranktrial.scoring.measures import Measure, parse_measures

DEFAULT_DEPTH = 100
Positive = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
Tree = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]

_KEYS_OF_KIND = {
    "sample": {"queries", "qrels", "fields"},
    "ir_datasets": {"id", "queries", "qrels", "fields", "id_field", "query_field"},
    "beir": {"path", "split", "queries", "qrels", "fields", "id_field"},
    "files": {"corpus", "queries", "qrels", "fields", "id_field", "include", "exclude"},
    "spans": {"root", "questions", "include", "exclude"},
}


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)

    def changed(self) -> set[str]:
        return set(self.model_dump(exclude_defaults=True))


class ClusterConfig(Group):
    """With neither url nor cloud_id, the local engine."""

    url: Texts = []
    cloud_id: str | None = None
    username: str | None = None
    password_env: str | None = None
    api_key_env: str | None = None
    ca_certs: str | None = None
    verify_certs: bool = True
    timeout: Seconds = 60
    retry_seconds: Annotated[float, Field(ge=0)] = 90
    concurrency: Annotated[int, Field(gt=0, le=256)] | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if any(not re.match(r"https?://[^/]", url) for url in self.url):
            raise ValueError("url must start with http:// or https://")
        if self.url and self.cloud_id:
            raise ValueError("give url or cloud_id, not both")
        if bool(self.username) != bool(self.password_env):
            raise ValueError("username and password_env go together; set both")
        if self.api_key_env and self.password_env:
            raise ValueError("give api_key_env or password_env, not both")
        if (self.api_key_env or self.username) and not (self.url or self.cloud_id):
            raise ValueError("the local engine takes no login; give a url too")
        return self


class DatasetConfig(Group):
    kind: Literal["sample", "ir_datasets", "beir", "files", "spans"] | None = None
    id: str | None = None
    path: str | None = None
    split: str = "test"
    corpus: str | None = None
    queries: str | None = None
    qrels: Texts = []
    root: str | None = None
    questions: str | None = None
    include: Texts = ["*"]
    exclude: Texts = [".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".env*", "*.pem", "*.key"]
    id_field: str | None = None
    fields: dict[str, Texts] = {}
    query_field: str | None = None
    query_param: str | None = None
    conflicts: Literal["error", "last", "mean"] = "error"
    repeated_ids: Literal["error", "keep_first"] = "error"
    max_queries: Positive | None = None
    exclude_self: bool = False
    segment_by: Texts = []
    weight_field: str | None = None

    @model_validator(mode="after")
    def _fit_kind(self) -> Self:
        if self.kind is None:
            self.kind = "ir_datasets" if self.id else "beir" if self.path else "spans" if self.root else "files"
        for key in sorted(self.changed() & set().union(*_KEYS_OF_KIND.values()) - _KEYS_OF_KIND[self.kind]):
            kind = next(kind for kind in reversed(_KEYS_OF_KIND) if key in _KEYS_OF_KIND[kind])
            raise ValueError(f"{key} means nothing to dataset={self.kind}; choose dataset={kind}, or leave it out")
        needed = {"ir_datasets": self.id, "beir": self.path, "files": self.qrels or self.queries}
        if self.kind in needed and not needed[self.kind]:
            key = {"ir_datasets": "id", "beir": "path", "files": "qrels"}[self.kind]
            raise ValueError(f"dataset.{key} is not set; give it")
        if bool(self.root) != bool(self.questions):
            raise ValueError("root and questions go together; set both")
        return self


class IndexConfig(Group):
    existing: bool = False
    name: str | None = None
    id_field: str = "_id"
    vector_field: str = "vector"
    params: Tree = {}
    resolved_params: Tree = {}
    """In a job's config.yaml: the params whose values already stand in the settings and mappings."""
    settings: Tree = {}
    mappings: Tree = {}
    pipeline: str | dict[str, Any] | None = None
    max_rejected: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _fit_kind(self) -> Self:
        if self.existing and not self.name:
            raise ValueError("index=existing needs index.name; give it")
        building, reading = {"params", "settings", "mappings", "pipeline", "max_rejected"}, {"id_field", "vector_field"}
        for key in sorted(self.changed() & (building if self.existing else reading)):
            raise ValueError(
                f"index=existing is only read, so {key} has no effect; leave it out"
                if self.existing
                else f"{key} is for index=existing; choose that, or leave it out"
            )
        if self.name and not self.existing and not re.fullmatch(r'(?![-_+.])[^\sA-Z\\/*?"<>|,#:]{1,200}', self.name):
            raise ValueError("name is no valid name for a new index; use lower-case letters, digits and dashes")
        return self


class OneSearch(Group):
    template: dict[str, Any] | str | None = None
    params: Tree = {}
    depth: Positive | None = None


class FusionConfig(Group):
    method: Literal["rrf", "minmax", "zscore"] = "rrf"
    k: float = 60
    weights: dict[str, float] | list[float] = {}


class SearchConfig(OneSearch):
    searches: dict[str, OneSearch] = {}
    fusion: FusionConfig = FusionConfig()

    @model_validator(mode="after")
    def _one_or_several(self) -> Self:
        if self.searches:
            if self.template is not None:
                raise ValueError("give a template or several searches, not both")
            self.fusion_rule().check(len(self.searches))
        elif self.fusion.changed():
            raise ValueError("fusion needs several searches; choose search=hybrid")
        if any(search.template is None for search in self.searches.values() or [self]):
            raise ValueError("there is no template; give one")
        return self

    def named(self) -> dict[str, OneSearch]:
        return self.searches or {"search": self}

    def fusion_rule(self) -> Fusion:
        weights = self.fusion.weights
        if isinstance(weights, dict):
            for name in weights.keys() - self.searches.keys():
                raise ValueError(
                    f"fusion.weights names '{name}', which is no search. {did_you_mean(name, self.searches)}"
                )
            weights = [weights.get(name, 1.0) for name in self.searches]
        return Fusion(self.fusion.method, weights, self.fusion.k)


class ModelConfig(Group):
    model: str | None = None
    revision: str | None = None
    device: str | None = None
    max_length: Positive | None = None
    trust_remote_code: bool = False
    batch_size: Positive = 16
    fields: Texts = ["title", "text"]

    @model_validator(mode="after")
    def _has_model(self) -> Self:
        # The configs that format 1 stored spell an unset prefix as ''.
        idle = {key for key in self.changed() - {"similarity"} if getattr(self, key) != ""}
        if self.model is None and idle:
            raise ValueError(f"{min(idle)} has no effect without a model; choose one, such as minilm")
        return self


class EmbeddingConfig(ModelConfig):
    url: str | None = None
    api_key_env: str | None = None
    query_prefix: str | None = None
    document_prefix: str | None = None
    dimensions: Positive | None = None
    similarity: Literal["cosine", "dot_product", "l2_norm"] = "cosine"


class RerankConfig(ModelConfig):
    top_n: Positive = 20


class ChunkingConfig(Group):
    method: Literal["none", "fixed", "structure", "markdown"] = "none"
    size: Positive | None = None
    overlap: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.method == "none" and self.changed():
            raise ValueError("size and overlap have no effect with chunking=none; choose chunking=fixed")
        if self.method != "none" and self.overlap_characters >= (self.size or 0):
            raise ValueError(f"the size ({self.size}) must be above the overlap ({self.overlap_characters})")
        return self

    @property
    def overlap_characters(self) -> int:
        return int(self.overlap * (self.size or 0) if self.overlap < 1 else self.overlap)


class MetricsConfig(Group):
    measures: Texts = ["ndcg@10", "mrr@10", "map", "precision@10", "recall@100", "judged@10"]
    min_relevance: float | None = None
    gain: str = "linear"
    min_overlap: float = 0.05
    test: Literal["t", "randomisation", "randomization"] = "t"

    @field_validator("measures")
    @classmethod
    def _spelt_right(cls, measures: list[str]) -> list[str]:
        return list(map(str, parse_measures(measures)))

    @model_validator(mode="after")
    def _known_conventions(self) -> Self:
        Conventions(self.min_relevance, self.gain, min_overlap=self.min_overlap)
        return self


class GatesConfig(Group):
    require: Texts = []
    baseline: str | None = None
    max_drop: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for text in self.require:
            Requirement.parse(text)
        if self.max_drop is not None and self.baseline is None:
            raise ValueError("max_drop needs gates.baseline, a job folder or a run file")
        return self


class Config(Group):
    cluster: ClusterConfig = ClusterConfig()
    dataset: DatasetConfig
    index: IndexConfig
    search: SearchConfig
    embedding: EmbeddingConfig = EmbeddingConfig()
    rerank: RerankConfig = RerankConfig()
    chunking: ChunkingConfig = ChunkingConfig()
    metrics: MetricsConfig = MetricsConfig()
    gates: GatesConfig = GatesConfig()
    name: str | None = None
    output_dir: str | None = None
    baseline: str | None = None
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.3
    cache: bool = True

    @model_validator(mode="after")
    def _groups_agree(self) -> Self:
        for measure in self.measures():
            if (measure.k or 0) > self.depth:
                raise ValueError(
                    f"the cutoff of {measure} is past search.depth, {self.depth}; "
                    "choose metrics.measures within it, or leave the depth out"
                )
        if self.index.existing and self.dataset.kind != "spans" and self.chunking.method != "none":
            raise ValueError("index=existing is only read, so chunking has no effect; leave it out")
        if self.dataset.kind == "files" and not self.index.existing and not self.dataset.corpus:
            raise ValueError("dataset.corpus is not set; give it, or evaluate a live index with index=existing")
        return self

    def options(self) -> Options:
        """A default stays None, so that beside another job it gives way to that job's choice."""
        metrics, data = self.metrics, self.dataset
        return Options(
            measures=metrics.measures,
            min_relevance=metrics.min_relevance,
            gain=metrics.gain,
            min_overlap=metrics.min_overlap,
            test=None if metrics.test == "t" else metrics.test,
            require=self.gates.require,
            max_drop=self.gates.max_drop,
            conflicts=None if data.conflicts == "error" else data.conflicts,
            query_param=data.query_param,
            segment_by=data.segment_by or None,
            weight_field=data.weight_field,
        )

    def measures(self) -> list[Measure]:
        """With those that the gates need."""
        return self.options().chosen_measures(spans=self.dataset.kind == "spans")

    @property
    def depth(self) -> int:
        return self.search.depth or max(DEFAULT_DEPTH, *(measure.k or 0 for measure in self.measures()))


def keys_under(path: list[str]) -> list[str] | None:
    """The keys that the schema allows under a path. None where any are, or where it is no group."""
    model: Any = Config
    for part in path:
        field = getattr(model, "model_fields", {}).get(part)
        model = OneSearch if model == dict[str, OneSearch] else field and field.annotation
    return list(model.model_fields) if isinstance(model, type) and issubclass(model, Group) else None
