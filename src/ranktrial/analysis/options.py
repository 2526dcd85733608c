"""How to score and compare: the file commands' flags, and the Python API's keywords."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypedDict

from ranktrial.comparison.gates import Requirement, check_allowed_drop
from ranktrial.comparison.segments import Slicing
from ranktrial.comparison.statistics import test_named
from ranktrial.core.records import Json
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.text.text_file import PathLike
from ranktrial.scoring.measures import Measure, parse_measures

DEFAULT_QRELS = "msmarco-passage/dev/small"
DEFAULT_SPAN_MEASURES = (
    "recall@5", "recall@1", "recall@3", "recall@10", "mrr@10", "char_precision@5", "char_recall@5",
)  # fmt: skip


class Keywords(TypedDict, total=False):
    """Options as the Python API takes them."""

    ks_mrr: Sequence[int]
    ks_ndcg: Sequence[int]
    ks_recall: Sequence[int]
    min_relevance: float | None
    gain: str
    order: str
    queries: str
    min_overlap: float
    require: Sequence[str] | str
    query_file: PathLike
    query_param: str
    corpus: PathLike
    segment_by: Sequence[str] | str
    weight_field: str
    test: str
    k_rank: int
    k_recall: int
    max_drop: float


@dataclass(frozen=True)
class Options:
    """None means the default, which for a job folder is what the job used."""

    measures: Sequence[str] | str | None = None
    ks_mrr: Sequence[int] | None = None
    ks_ndcg: Sequence[int] | None = None
    ks_recall: Sequence[int] | None = None
    min_relevance: float | None = None
    gain: str | None = None
    order: str | None = None
    queries: str | None = None
    min_overlap: float | None = None
    require: Sequence[str] | str = ()
    query_file: PathLike | None = None
    query_param: str | None = None
    corpus: PathLike | None = None
    segment_by: Sequence[str] | str | None = None
    weight_field: str | None = None
    test: str = "t"
    k_rank: int = 10
    k_recall: int = 100
    max_drop: float | None = None

    def __post_init__(self) -> None:
        """Everything is checked before a large file is read."""
        if self.measures is not None and (self.ks_mrr or self.ks_ndcg or self.ks_recall):
            raise InputError("--measures takes the place of --ks-mrr, --ks-ndcg and --ks-recall. Give one kind.")
        if self.max_drop is not None:
            check_allowed_drop(self.max_drop)
        test_named(self.test)
        self.conventions({})
        self.chosen_measures(None, spans=False)

    @classmethod
    def from_keywords(cls, measures: Sequence[str] | str | None, keywords: Keywords) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - known:
            raise InputError(f"Unknown option '{name}'. {did_you_mean(name, known)}")
        return cls(measures, **keywords)

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement.parse(text) for text in _listed(self.require)]

    @property
    def slicing(self) -> Slicing:
        return Slicing(None if self.segment_by is None else _listed(self.segment_by), self.weight_field)

    def conventions(self, of_job: Json) -> Conventions:
        names = ("min_relevance", "gain", "order", "queries", "min_overlap")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return Conventions(**{name: of_job[name] for name in names if name in of_job} | given)

    def chosen_measures(self, of_job: Sequence[str] | None, spans: bool) -> list[Measure]:
        """The primary one first, and those that the gates need last."""
        cutoffs = {"ndcg": self.ks_ndcg or [10], "mrr": self.ks_mrr or [10], "recall": self.ks_recall or [100, 1000]}
        if self.measures is not None:
            names = self.measures
        elif of_job and not (self.ks_mrr or self.ks_ndcg or self.ks_recall):
            names = of_job
        elif not spans:
            names = [f"{name}@{k}" for name, ks in cutoffs.items() for k in ks]
        elif self.ks_recall or self.ks_mrr:
            names = [*(f"recall@{k}" for k in self.ks_recall or [5]), *(f"mrr@{k}" for k in cutoffs["mrr"])]
        else:
            names = DEFAULT_SPAN_MEASURES
        return list(dict.fromkeys([*parse_measures(names), *(gate.measure for gate in self.requirements)]))


def _listed(value: Sequence[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
