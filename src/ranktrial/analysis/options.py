"""How to score and compare: the commands' flags, the Python API's keywords and a job's config all give this."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from ranktrial.comparison.drop_gates import DropGate, check_allowed_drop
from ranktrial.comparison.requirements import LATENCIES, Requirement
from ranktrial.comparison.segments import Slicing
from ranktrial.comparison.statistics import test_named
from ranktrial.core.labels import check_conflict_rule
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.reading import Reading
from ranktrial.formats.text.cells import BadValue, number
from ranktrial.formats.text.text_file import PathLike, check_encoding
from ranktrial.scoring.measures import Measure
from ranktrial.scoring.spellings import OFFICIAL, other_spellings, parse_measures, words_of
from ranktrial.store.schemas import JobSettings

if TYPE_CHECKING:
    from ranktrial.judging.chat import Chat

CHAT_KEYS = ("url", "model", "api_key_env", "max_requests", "concurrency", "no_cache")
"""The flags that make `chat`."""
DEFAULT_SPAN_MEASURES = (
    "recall@5", "recall@1", "recall@3", "recall@10", "mrr@10", "char_precision@5", "char_recall@5",
)  # fmt: skip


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
    add_qrels: Any = None
    """Anything that qrels may be."""
    conflicts: str | None = None
    query_file: PathLike | None = None
    query_texts: Mapping[Any, str] | Sequence[str] | None = None
    """In place of the file: by id, or texts that are their own ids."""
    query_param: str | None = None
    corpus: Sequence[PathLike] | PathLike | None = None
    segment_by: Sequence[str] | str | None = None
    weight_field: str | None = None
    test: str | None = None
    k_rank: int = 10
    k_recall: int = 100
    max_drop: float | None = None
    max_query_drop: float | None = None
    weighted: bool = False
    """Whether the gates weigh queries by their traffic."""
    no_qrels: bool = False
    model_qrels: Any = None
    """As `add_qrels`, for labels that a model gave."""
    audit: PathLike | None = None
    """A sheet that `audit` drew for these runs, and people rated."""
    encoding: str | None = None
    query_field: str | None = None
    label_map: Mapping[str, float] | Sequence[str] | str | None = None
    """Words to grades, or each as WORD=GRADE."""
    match: str | None = None
    tokenizer: str | None = None
    chat: "Chat | None" = None
    """The model that judges answers."""

    def __post_init__(self) -> None:
        """Everything is checked before a large file is read."""
        if self.measures is not None and self._has_cutoffs:
            raise InputError("--measures takes the place of --ks-mrr, --ks-ndcg and --ks-recall. Give one kind.")
        for drop in (self.max_drop, self.max_query_drop):
            if drop is not None:
                check_allowed_drop(drop)
        if self.test is not None:
            test_named(self.test)
        if self.conflicts is not None:
            check_conflict_rule(self.conflicts)
        check_encoding(self.reading.encoding)
        self.conventions()
        self.chosen_measures(spans=False)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        for name in keywords.keys() - cls.names():
            raise InputError(f"Unknown option '{name}'. {did_you_mean(name, cls.names())}")
        if not isinstance(keywords.get("queries"), str | None):  # The word for the queries is the natural one.
            return cls(**{**keywords, "queries": None, "query_texts": keywords["queries"]})
        return cls(**keywords)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def filled_from(self, jobs: Sequence[JobSettings], names: Iterable[str]) -> "Options":
        """Each of these options that is unset takes the value of the first job that chose one."""
        chosen = {name: value for job in reversed(jobs) for name in names if (value := getattr(job, name)) is not None}
        return replace(self, **{name: value for name, value in chosen.items() if getattr(self, name) is None})

    def settings(self, measures: Iterable[str]) -> JobSettings:
        """What a job stores, so that its folder is later read as it was run."""
        chosen = {field.name: getattr(self, field.name) for field in fields(JobSettings)}
        primary, *others = measures
        return replace(JobSettings(**chosen), measures=[primary, *[OFFICIAL] * self._is_official, *others])

    def refuse_audit(self) -> None:
        if self.audit is not None:
            raise InputError(
                "An audit settles a comparison of the runs that it was drawn for. Give it to compare or matrix."
            )

    @property
    def reading(self) -> Reading:
        mapped = _label_map(self.label_map or {})
        return Reading(self.encoding, self.query_field, self.query_param, self.conflicts or "error", mapped)

    @property
    def corpus_names(self) -> list[PathLike]:
        return [self.corpus] if isinstance(self.corpus, str | os.PathLike) else list(self.corpus or ())

    @property
    def adds_labels(self) -> bool:
        return self.add_qrels is not None or self.model_qrels is not None

    @property
    def names_measures(self) -> bool:
        return self.measures is not None or self._has_cutoffs

    @property
    def _has_cutoffs(self) -> bool:
        return bool(self.ks_mrr or self.ks_ndcg or self.ks_recall)

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement.parse(text) for text in _listed(self.require)]

    def drop_gates(self, measure: str) -> list[DropGate]:
        limits = {False: self.max_drop, True: self.max_query_drop}
        return [DropGate(measure, limit, of_each) for of_each, limit in limits.items() if limit is not None]

    @property
    def gates_latency(self) -> bool:
        return any(gate.name in LATENCIES for gate in self.requirements)

    def without_gates(self) -> "Options":
        return replace(self, require=(), max_drop=None, max_query_drop=None, weighted=False)

    @property
    def slicing(self) -> Slicing:
        return Slicing(None if self.segment_by is None else _listed(self.segment_by), self.weight_field)

    def conventions(self) -> Conventions:
        names = ("min_relevance", "gain", "order", "queries", "min_overlap", "match")
        chosen = {name: value for name in names if (value := getattr(self, name)) is not None}
        return replace(Conventions(queries="judged" if self._is_official else "run"), **chosen)

    @property
    def _is_official(self) -> bool:
        """trec_eval's set, which comes with its rule of which queries count."""
        return OFFICIAL in map(str.lower, words_of(self.measures or ()))

    @property
    def spellings(self) -> dict[str, str]:
        return other_spellings(self.measures or ())

    def chosen_measures(self, spans: bool) -> list[Measure]:
        """The primary one first, and those that the gates need last."""
        cutoffs = {"ndcg": self.ks_ndcg or [10], "mrr": self.ks_mrr or [10], "recall": self.ks_recall or [100, 1000]}
        if self.measures is not None:
            names = self.measures
        elif not spans:
            names = [f"{name}@{k}" for name, ks in cutoffs.items() for k in ks]
        elif self.ks_recall or self.ks_mrr:
            names = [*(f"recall@{k}" for k in self.ks_recall or [5]), *(f"mrr@{k}" for k in cutoffs["mrr"])]
        else:
            names = DEFAULT_SPAN_MEASURES
        gated = filter(None, (gate.measure for gate in self.requirements))
        return list(dict.fromkeys([*parse_measures(names), *gated]))


def _label_map(given: Mapping[str, float] | Sequence[str] | str) -> dict[str, float]:
    if isinstance(given, Mapping):
        pairs: list[Any] = list(given.items())
    else:
        pairs = [part.rpartition("=")[::2] for word in _listed(given) for part in re.split(r"(?<=\d),(?=.+=)", word)]
    grades: dict[str, float] = {}
    for word, grade in pairs:
        try:
            if not str(word).strip():
                raise BadValue(f"'{grade}' is not WORD=GRADE. Write it like Exact=2.")
            if grades.setdefault(str(word).strip().casefold(), value := number(grade, "grade")) != value:
                raise BadValue(f"'{word}' has two grades. Keep one.")
        except BadValue as fault:
            raise InputError(f"--label-map: {fault}") from None
    return grades


def _listed(value: Sequence[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
