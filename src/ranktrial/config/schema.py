"""Every config key with its type and default, and the part of them that is read back from a job's config.yaml."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    field_serializer,
    field_validator,
    model_validator,
)

from ranktrial.analysis.options import DEFAULT_SPAN_MEASURES, Options
from ranktrial.comparison.gates import Requirement
from ranktrial.config.groups import (
    Address,
    Concurrency,
    FunctionName,
    Group,
    JudgeConfig,
    OneSearch,
    Positive,
    SearchConfig,
    Seconds,
    Texts,
    Tree,
    question_tag,
)
from ranktrial.core.labels import ConflictRule
from ranktrial.core.scale import Scale
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError, check_each
from ranktrial.formats.columns import Columns
from ranktrial.formats.folders import FORMAT_1_EXCLUSIONS
from ranktrial.formats.inputs import Reading
from ranktrial.formats.text_file import check_encoding
from ranktrial.options import DropGateOptions, JobSettings, ReadingOptions, SegmentOptions, declared
from ranktrial.scoring.documents import JOB_MEASURES
from ranktrial.scoring.measures import Measure, depth_for, named_cutoffs, parse_measures, words_of

_KEYS_OF_KIND = {
    "sample": {"queries", "qrels", "model_qrels", "fields"},
    "ir_datasets": {"id", "queries", "qrels", "model_qrels", "fields", "id_field", "query_field"},
    "beir": {"path", "split", "queries", "qrels", "model_qrels", "fields", "id_field", "query_field"},
    "files": {
        "corpus", "table", "queries", "qrels", "model_qrels", "fields", "id_field", "query_field", "include", "exclude",
    },
    "spans": {"root", "questions", "include", "exclude", "qrels", "model_qrels"},
}  # fmt: skip
_OTHER_NAMES = {("spans", "queries"): "questions", ("spans", "corpus"): "root"}
_KEYS_OF_RERANKER = {
    "model": {"model", "revision", "device", "max_length", "trust_remote_code", "batch_size"},
    "url": {"url", "model", "api", "api_key_env", "concurrency", "cache"},
    "function": {"function", "params", "concurrency", "cache"},
}


class ClusterConfig(Group):
    """The cluster to search. With neither url nor cloud_id, it is the local engine."""

    url: Texts = []
    cloud_id: str | None = None
    username: str | None = None
    password_env: str | None = None
    api_key_env: str | None = None
    ca_certs: str | None = None
    verify_certs: bool = True
    client_cert: str | None = None
    client_key: str | None = None
    aws_region: str | None = None
    aws_service: Literal["es", "aoss"] = "es"
    timeout: Seconds = 60
    retry_seconds: Annotated[float, Field(ge=0)] = 90
    concurrency: Concurrency | None = None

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
        if self.aws_region and (self.api_key_env or self.username):
            raise ValueError("aws_region signs requests in place of a login; give one of the two")
        for key, needed in (("client_key", "client_cert"), ("aws_service", "aws_region")):
            if key in self.changed() and not getattr(self, needed):
                raise ValueError(f"{key} needs {needed}; set both")
        has_login = self.api_key_env or self.username or self.client_cert or self.aws_region
        if has_login and not (self.url or self.cloud_id):
            raise ValueError("the local engine has a login of its own; for another cluster, give a url too")
        if self.client_cert and any(url.startswith("http:") for url in self.url):
            raise ValueError("client_cert needs a url that starts with https://")
        return self


def _with_text_keys(value: Any) -> Any:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value or {}


def _by_role(columns: Any) -> Any:
    return dict(Columns.given(columns)) if isinstance(columns, dict | list | str | None) else columns


def _low_and_high(scale: list[float] | None) -> list[float] | None:
    if scale is not None and not (len(scale) == 2 and scale[0] < scale[1]):
        raise ValueError("give the lowest rating and then the highest, as in [1,5]")
    return scale


class DatasetConfig(Group):
    kind: Literal["sample", "ir_datasets", "beir", "files", "spans"] | None = None
    id: str | None = None
    path: str | None = None
    split: str = "test"
    corpus: str | list[str] | None = None
    table: str | None = None
    queries: str | None = None
    qrels: Texts = []
    model_qrels: Texts = []
    root: str | None = None
    questions: str | None = None
    include: Texts = ["*"]
    exclude: Texts = []
    id_field: str | None = None
    fields: dict[str, Texts] = {}
    detect_numbers: bool = True
    columns: Annotated[dict[str, Texts], BeforeValidator(_by_role)] = {}
    query_field: str | None = None
    query_param: str | None = None
    encoding: str | None = None
    label_map: Annotated[dict[str, FiniteFloat], BeforeValidator(_with_text_keys)] = {}
    scale: Annotated[list[FiniteFloat] | None, AfterValidator(_low_and_high)] = None
    conflicts: ConflictRule = "error"
    repeated_ids: Literal["error", "keep_first"] = "error"
    max_queries: Positive | None = None
    exclude_self: bool = False
    segment_by: Texts = []
    weight_field: str | None = None

    @field_validator("exclude")
    @classmethod
    def _without_old_default(cls, globs: list[str]) -> list[str]:
        """Drop the old default, which stored configs hold even for a dataset that takes no exclusions."""
        return [] if globs == FORMAT_1_EXCLUSIONS else globs

    @model_validator(mode="after")
    def _fit_kind(self) -> Self:
        if self.kind is None:
            self.kind = "ir_datasets" if self.id else "beir" if self.path else "spans" if self.root else "files"
        foreign = (self.changed() & set().union(*_KEYS_OF_KIND.values())) - _KEYS_OF_KIND[self.kind]
        if foreign:
            key = min(foreign)
            kind = next(kind for kind in reversed(_KEYS_OF_KIND) if key in _KEYS_OF_KIND[kind])
            if (self.kind, key) in _OTHER_NAMES:
                raise ValueError(f"dataset=spans calls {key} dataset.{_OTHER_NAMES[self.kind, key]}; rename it")
            raise ValueError(f"{key} means nothing to dataset={self.kind}; choose dataset={kind}, or leave it out")
        if self.table and (self.corpus or self.id_field):
            raise ValueError("table holds the documents, so leave out corpus and id_field; columns.doc names their id")
        any_file = self.table or self.qrels or self.model_qrels or self.queries
        needed = {"ir_datasets": self.id, "beir": self.path, "files": any_file}
        if self.kind in needed and not needed[self.kind]:
            key = {"ir_datasets": "id", "beir": "path", "files": "queries"}[self.kind]
            other = ", or dataset.qrels where the judgments hold the queries' text" if self.kind == "files" else ""
            raise ValueError(f"dataset.{key} is not set; give it{other}")
        if bool(self.root) != bool(self.questions):
            raise ValueError("root and questions go together; set both")
        check_encoding(self.encoding)
        return self

    @property
    def has_corpus(self) -> bool:
        return self.kind != "files" or bool(self.corpus or self.table)

    @property
    def reading(self) -> Reading:
        given = self.encoding, self.query_field, self.query_param, self.conflicts, self.label_map
        return Reading(*given, Scale.declared(self.scale), columns=Columns(self.columns))


class IndexConfig(Group):
    existing: bool = False
    name: str | None = None
    id_field: str = "_id"
    vector_field: str = "vector"
    definition: str | None = None
    resolved_definition: str | None = None
    """In a job's config.yaml: the file whose content already stands in the settings and mappings."""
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
        building = self.changed() & {"definition", "params", "settings", "mappings", "pipeline", "max_rejected"}
        if building and self.existing:
            raise ValueError(f"index=existing is only read, so {min(building)} has no effect; leave it out")
        reading = self.changed() & {"id_field", "vector_field"}
        if reading and not self.existing:
            raise ValueError(f"{min(reading)} is for index=existing; choose that, or leave it out")
        if self.name and not self.existing and not re.fullmatch(r'(?![-_+.])[^\sA-Z\\/*?"<>|,#:]{1,200}', self.name):
            raise ValueError("name is no valid name for a new index; use lower-case letters, digits and dashes")
        return self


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
        if not self.is_chosen and idle:
            raise ValueError(f"{min(idle)} has no effect without a model; choose one, such as minilm")
        return self

    @property
    def is_chosen(self) -> bool:
        return self.model is not None


class EmbeddingConfig(ModelConfig):
    url: str | None = None
    api_key_env: str | None = None
    query_prefix: str | None = None
    document_prefix: str | None = None
    dimensions: Positive | None = None
    similarity: Literal["cosine", "dot_product", "l2_norm"] = "cosine"


class RerankConfig(ModelConfig):
    top_n: Positive = 20
    function: FunctionName | None = None
    params: Tree = {}
    url: Address | None = None
    api: Literal["cohere", "tei"] | None = None
    api_key_env: str | None = None
    concurrency: Concurrency | None = None
    cache: bool = False

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        kind = "function" if self.function else "url" if self.url else "model"
        unused = self.changed() - {"top_n", "fields", *_KEYS_OF_RERANKER[kind]}
        if unused:
            raise ValueError(f"{min(unused)} has no effect beside rerank.{kind}; leave one of them out")
        return self

    @property
    def is_chosen(self) -> bool:
        return bool(self.model or self.function or self.url)


class RewriteConfig(Group):
    function: FunctionName | None = None
    params: Tree = {}
    concurrency: Concurrency = 1
    cache: bool = False

    @model_validator(mode="after")
    def _has_function(self) -> Self:
        if self.function is None and self.changed():
            raise ValueError(f"{min(self.changed())} has no effect without rewrite.function; give it")
        return self


class ChunkingConfig(Group):
    method: Literal["none", "fixed", "structure", "markdown"] = "none"
    size: Positive | None = None
    default_size: Positive = 1000
    """The size if none is chosen. It gives way to an embedding model that reads less."""
    overlap: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    unit: Literal["characters", "tokens"] = "characters"
    tokenizer: str | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.method == "none" and self.changed():
            raise ValueError("size and overlap have no effect with chunking=none; choose chunking=fixed")
        if self.tokenizer and self.unit != "tokens":
            raise ValueError("tokenizer has no effect on a size in characters; set chunking.unit=tokens")
        if self.method != "none" and self.overlap_units >= (size := self.size or self.default_size):
            raise ValueError(f"the size ({size}) must be above the overlap ({self.overlap_units})")
        return self

    @property
    def overlap_units(self) -> int:
        return int(self.overlap * (self.size or self.default_size) if self.overlap < 1 else self.overlap)


class MetricsConfig(Group):
    measures: Texts = list(JOB_MEASURES)
    min_relevance: float | None = None
    gain: str = "linear"
    min_overlap: float = 0.05
    match: Literal["iou", "contains"] | None = None
    tokenizer: str | None = None
    test: Literal["t", "randomisation", "randomization"] = "t"

    @field_validator("measures")
    @classmethod
    def _spelt_right(cls, measures: list[str]) -> list[str]:
        check_each(words_of(measures) or [""], parse_measures)
        return words_of(measures)

    @model_validator(mode="after")
    def _known_conventions(self) -> Self:
        Conventions(self.min_relevance, self.gain, min_overlap=self.min_overlap)
        return self


class GatesConfig(Group):
    require: Texts = []
    baseline: str | None = None
    max_drop: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_query_drop: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    accept: list[str] | str = []
    """The queries whose loss the drop gates accept: their ids or texts, or the path of a file that lists them."""
    weighted: bool = False

    @field_validator("accept", mode="before")
    @classmethod
    def _numbers_are_ids(cls, accept: Any) -> Any:
        return [accept] if isinstance(accept, int | float) else accept or []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        relative = [f"'{gate}'" for gate in check_each(self.require, Requirement.parse) if gate.needs_baseline]
        relative += [key for key in ("max_drop", "max_query_drop") if getattr(self, key) is not None]
        relative += ["accept"] if self.accept else []
        if relative and self.baseline is None:
            raise ValueError(f"{relative[0]} needs gates.baseline, a job folder or a run file")
        return self

    @property
    def are_set(self) -> bool:
        return bool(self.require) or self.baseline is not None


GROUPS_THAT_MUST_AGREE = ("dataset", "index", "search", "chunking", "metrics", "gates")
"""`Config` checks these against each other."""


class Config(Group):
    cluster: ClusterConfig = ClusterConfig()
    dataset: DatasetConfig
    index: IndexConfig
    search: SearchConfig
    embedding: EmbeddingConfig = EmbeddingConfig()
    rewrite: RewriteConfig = RewriteConfig()
    rerank: RerankConfig = RerankConfig()
    judge: JudgeConfig = JudgeConfig()
    chunking: ChunkingConfig = ChunkingConfig()
    metrics: MetricsConfig = MetricsConfig()
    gates: GatesConfig = GatesConfig()
    name: str | None = None
    output_dir: str | None = None
    baseline: str | None = None
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.3
    cache: bool = True
    resume: bool = False
    show_fields: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _null_holdout_is_unset(cls, tree: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in tree.items() if (key, value) != ("holdout", None)}

    @field_serializer("holdout")
    def _unset_holdout_is_null(self, share: float) -> float | None:
        return share if self.holds_out else None

    @model_validator(mode="after")
    def _groups_agree(self) -> Self:
        if self.dataset.qrels or self.dataset.kind != "files":  # Else only its file can tell whether it has labels.
            self.check_cutoffs()
        if self.index.existing and self.dataset.kind != "spans" and self.chunking.method != "none":
            raise ValueError("index=existing is only read, so chunking has no effect; leave it out")
        if self.metrics.match and self.dataset.kind != "spans":
            raise ValueError("metrics.match is about spans; choose dataset=spans, or leave it out")
        if self.builds_index and not self.dataset.has_corpus:
            raise ValueError("dataset.corpus is not set; give it, or evaluate a live index with index=existing")
        embeds_text = self.embedding.is_chosen and "text" in self.embedding.fields
        if self.chunking.method != "none" and not embeds_text:
            self.chunking.size = self.chunking.size or self.chunking.default_size
        return self

    def check_cutoffs(self) -> None:
        gated = (Requirement.parse(gate).measure for gate in self.gates.require)
        # In RAG the depth is the number of chunks that are sent, and the default measures hold at any.
        named = [] if tuple(self.metrics.measures) == DEFAULT_SPAN_MEASURES else self.metrics.measures
        for measure in [*named_cutoffs(named), *filter(None, gated)]:
            if (measure.k or 0) > self.depth:
                raise InputError(
                    f"The cutoff of {measure} is past search.depth, {self.depth}. "
                    "Choose metrics.measures within it, or leave the depth out."
                )

    @property
    def holds_out(self) -> bool:
        """Whether the user set holdout, so that even a sweep with no tuner keeps that share of the queries apart."""
        return "holdout" in self.model_fields_set

    @property
    def reuses_results(self) -> bool:
        """Whether cached results are used. They keep their first timing, so a gate on latency measures afresh."""
        return self.cache and not self.options().gates_latency

    @property
    def builds_index(self) -> bool:
        return self.search.uses_engine and not self.index.existing

    def options(self) -> Options:
        """Return the options that the config sets. A key sets the option of the same name, in the groups below."""
        chosen: dict[str, Any] = {}
        for keys, groups in (
            (self.metrics, [JobSettings]),
            (self.gates, [DropGateOptions]),
            (self.dataset, [ReadingOptions, SegmentOptions]),
        ):
            chosen |= {name: value for name, value in keys if any(name in declared(group) for group in groups)}
        # These defaults count as not chosen, so that beside another job they give way to that job's choice.
        for name, default in (("test", "t"), ("conflicts", "error"), ("segment_by", [])):
            if chosen[name] == default:
                chosen[name] = None
        del chosen["label_map"], chosen["columns"]  # They apply to the dataset's files, and not to the job's folder.
        return Options(**chosen)

    def measures(self) -> list[Measure]:
        """Return the measures to compute, with those that the gates need."""
        return self.options().chosen_measures(spans=self.dataset.kind == "spans")

    @property
    def depth(self) -> int:
        return self.search.depth or depth_for(self.measures())

    def depth_of(self, search: str) -> int:
        return self.search.named()[search].depth or self.depth


def keys_under(path: list[str]) -> list[str] | None:
    """Return the keys that the schema allows under a path, or None if any are allowed or it is no group."""
    model: Any = Config
    for part in path:
        field = getattr(model, "model_fields", {}).get(part)
        model = OneSearch if model == dict[str, OneSearch] else field and field.annotation
    return list(model.model_fields) if isinstance(model, type) and issubclass(model, Group) else None


def with_old_defaults(tree: Any) -> Any:
    """Keep a CSV's numbers as text in a job's config.yaml from before dataset.detect_numbers, and so its index."""
    if "resolved_params" not in (tree.get("index") or ()) or not isinstance(tree.get("dataset"), dict):
        return tree
    return tree | {"dataset": {"detect_numbers": False} | tree["dataset"]}


@dataclass(frozen=True)
class SavedConfig:
    """What a finished job searched, according to its config.yaml."""

    cluster: ClusterConfig
    dataset: DatasetConfig
    index: IndexConfig
    on_engine: dict[str, bool]
    """Whether it was sent verbatim, for each search that ran on the engine."""
    searches: list[str]
    is_reranked: bool
    question_tag: str
    """What stands for the query's text in its template."""


def read_saved_config(path: Path) -> SavedConfig:
    """Read a job's config.yaml, without importing or running anything that it names."""
    try:
        tree = yaml.safe_load(path.read_bytes())
        top, rerank = tree["search"], tree["rerank"]
        named = top["searches"] or {"search": top}
        on_engine = {
            name: bool(search.get("verbatim") or top.get("verbatim"))
            for name, search in named.items()
            if search.get("kind", "engine") == "engine"
        }
        is_mustache = top.get("stored") or top.get("syntax") == "mustache"
        return SavedConfig(
            ClusterConfig.model_validate(tree["cluster"]),
            DatasetConfig.model_validate(with_old_defaults(tree)["dataset"]),
            IndexConfig.model_validate(tree["index"]),
            on_engine,
            searches=list(named),
            is_reranked=any(rerank.get(key) for key in ("model", "function", "url")),
            question_tag=question_tag(top.get("question_param", "query") if is_mustache else None),
        )
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is missing or damaged. Restore it, or run the job again.") from None
