"""The options of one command or job: checked, and turned into what scoring and comparing take."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from ranktrial.comparison.gates import LATENCIES, DropGate, Requirement, check_allowed_drop
from ranktrial.comparison.pairs import CORRECTIONS, TUKEY
from ranktrial.comparison.segments import Slicing
from ranktrial.comparison.statistics import test_named
from ranktrial.core.labels import check_conflict_rule
from ranktrial.core.scale import Scale
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.cells import BadValue, number
from ranktrial.formats.columns import Columns
from ranktrial.formats.inputs import Reading
from ranktrial.formats.text_file import PathLike, check_encoding
from ranktrial.options import (
    AuditOption,
    ChatOptions,
    ComparingOptions,
    DigitsOption,
    DropGateOptions,
    JobSettings,
    LabelOptions,
    PairsOptions,
    ScoringOptions,
    SegmentOptions,
    SpanOptions,
    TruthOptions,
    declared,
    flag_of,
)
from ranktrial.scoring.documents import JOB_MEASURES
from ranktrial.scoring.measures import OFFICIAL, Measure, other_spellings, parse_measures, words_of

if TYPE_CHECKING:
    from ranktrial.judging.chat import Chat

DEFAULT_SPAN_MEASURES = (
    "char_recall@4000chars", "recall@5", "recall@1", "recall@3", "recall@10", "mrr@10", "char_precision@5",
    "char_recall@5",
)  # fmt: skip
USUAL_MEASURES = (("ndcg@10", "mrr@10", "recall@100", "recall@1000"), JOB_MEASURES, DEFAULT_SPAN_MEASURES)
"""The measures of run files, of jobs and of spans, where the user chose none."""
DIGITS, _MOST_DIGITS = 4, 12
JOB_CONVENTIONS = ("min_relevance", "gain", "min_overlap", "match", "tokenizer")
TRUTH_DEPTH = 10
CHAT_KEYS = tuple(declared(ChatOptions))


class Chosen(
    LabelOptions,
    TruthOptions,
    SegmentOptions,
    ScoringOptions,
    SpanOptions,
    ComparingOptions,
    PairsOptions,
    DigitsOption,
    AuditOption,
    DropGateOptions,
    total=False,
):
    """Every group of options that analysis reads."""

    measures: Sequence[str] | str | None


_DEFAULTS = {name: flag_of(annotation).default for name, annotation in declared(Chosen).items()}


class Options:
    """What was chosen, with a default for the rest. Everything is checked here, before a large file is read."""

    def __init__(self, chat: "Chat | None" = None, **chosen: Unpack[Chosen]) -> None:
        self.chat = chat
        """The model that judges answers."""
        self.chosen = cast(Chosen, _DEFAULTS | dict(chosen))
        self.encoding = self.chosen["encoding"]
        self.chosen["columns"] = columns = Columns.given(self.chosen["columns"])  # Changed options share it.
        self.reading = Reading(
            encoding=self.encoding,
            query_field=self.chosen["query_field"],
            query_param=self.chosen["query_param"],
            conflicts=self.chosen["conflicts"] or "error",
            label_map=_label_map(self.chosen["label_map"] or {}),
            scale=Scale.declared(self.chosen["scale"]),
            awaits_ratings=self.chosen["audit"] is not None,
            columns=columns,
        )
        self._check()

    def _check(self) -> None:
        chosen = self.chosen
        if chosen["measures"] is not None and self._has_cutoffs:
            raise InputError("--measures takes the place of --ks-mrr, --ks-ndcg and --ks-recall. Give one kind.")
        for drop in (chosen["max_drop"], chosen["max_query_drop"]):
            if drop is not None:
                check_allowed_drop(drop)
        if chosen["test"] is not None:
            test_named(chosen["test"])
        if chosen["conflicts"] is not None:
            check_conflict_rule(chosen["conflicts"])
        if chosen["truth_depth"] is not None and (not self.has_truth or chosen["truth_depth"] < 1):
            raise InputError("--truth-depth counts the hits of --truth. Give that run, and a depth of 1 or more.")
        if self.has_truth and chosen["audit"] is not None:
            raise InputError("--truth and --audit each give the verdict. Keep one of the two.")
        for name, choices in (("against", ("baseline", "all")), ("correction", CORRECTIONS)):
            if (value := self.values([name])[name]) not in (None, *choices):
                raise InputError(f"Unknown --{name} '{value}'. {did_you_mean(str(value), choices)}")
        if chosen["correction"] == TUKEY and not self.tests_all_pairs:
            raise InputError("Tukey's test is of every pair of runs. Give --against all too.")
        if chosen["digits"] not in (None, *range(1, _MOST_DIGITS + 1)):
            raise InputError(f"--digits is {chosen['digits']}. Give a whole number from 1 to {_MOST_DIGITS}.")
        check_encoding(self.encoding)
        self.conventions()
        self.chosen_measures(spans=False)

    def changed(self, **changes: Unpack[Chosen]) -> "Options":
        return Options(self.chat, **(self.chosen | changes))

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the value of each of these options, by its name."""
        chosen = dict(self.chosen)
        return {name: chosen[name] for name in names}

    def filled_from(self, jobs: Sequence[JobSettings], names: Iterable[str]) -> "Options":
        """Give each of these options that is unset the value of the first job that chose one."""
        filled = self.values(names)
        for job in jobs:
            filled = {name: job.get(name) if value is None else value for name, value in filled.items()}
        return self.changed(**filled)

    def settings(self, measures: Iterable[str]) -> JobSettings:
        """Return what a job stores, so that its folder is later read as it was run."""
        names = list(measures)
        if self._is_official:
            names.insert(1, OFFICIAL)
        return cast(JobSettings, self.values(declared(JobSettings)) | {"measures": names})

    @property
    def corpus_names(self) -> list[PathLike]:
        corpus = self.chosen["corpus"]
        return [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus or ())

    @property
    def query_texts(self) -> Any:
        """The queries that a Python caller gave. As a word, `queries` says which queries count instead."""
        return None if isinstance(self.chosen["queries"], str) else self.chosen["queries"]

    @property
    def adds_labels(self) -> bool:
        return self.chosen["add_qrels"] is not None or self.chosen["model_qrels"] is not None

    @property
    def tests_all_pairs(self) -> bool:
        return self.chosen["against"] == "all"

    @property
    def has_truth(self) -> bool:
        return self.chosen["truth"] is not None

    @property
    def truth_depth(self) -> int:
        return self.chosen["truth_depth"] or TRUTH_DEPTH

    @property
    def names_measures(self) -> bool:
        return self.chosen["measures"] is not None or self._has_cutoffs

    @property
    def _has_cutoffs(self) -> bool:
        return bool(self.chosen["ks_mrr"] or self.chosen["ks_ndcg"] or self.chosen["ks_recall"])

    @property
    def requirements(self) -> list[Requirement]:
        gates = self.chosen["require"]
        return [] if gates is None else [Requirement.parse(text) for text in _listed(gates)]

    def drop_gates(self, measure: str) -> list[DropGate]:
        limits = {False: self.chosen["max_drop"], True: self.chosen["max_query_drop"]}
        return [DropGate(measure, limit, of_each) for of_each, limit in limits.items() if limit is not None]

    @property
    def gates_latency(self) -> bool:
        return any(gate.name in LATENCIES for gate in self.requirements)

    def without_gates(self) -> "Options":
        unset: dict[str, Any] = {name: _DEFAULTS[name] for name in declared(DropGateOptions)}
        return self.changed(**unset)

    @property
    def slicing(self) -> Slicing:
        fields = self.chosen["segment_by"]
        return Slicing(None if fields is None else _listed(fields), self.chosen["weight_field"])

    def conventions(self) -> Conventions:
        values = self.values(["min_relevance", "gain", "order", "min_overlap", "match"])
        if self.query_texts is None:
            values["queries"] = self.chosen["queries"]
        chosen = {name: value for name, value in values.items() if value is not None}
        return replace(Conventions(queries="judged" if self._is_official else "run"), **chosen)

    @property
    def _is_official(self) -> bool:
        """Whether the measures are trec_eval's set, which comes with its own rule of which queries count."""
        return OFFICIAL in map(str.lower, words_of(self.chosen["measures"] or ()))

    @property
    def spellings(self) -> dict[str, str]:
        return other_spellings(self.chosen["measures"] or ())

    @property
    def audit_sheets(self) -> list[Any]:
        given = self.chosen["audit"]
        return list(given) if isinstance(given, list | tuple) else [given] if given else []

    def chosen_measures(self, spans: bool) -> list[Measure]:
        """Return the measures to compute: the primary one first, and those that only the gates need last."""
        ndcg, mrr, recall = self.chosen["ks_ndcg"], self.chosen["ks_mrr"], self.chosen["ks_recall"]
        if self.chosen["measures"] is not None:
            names = self.chosen["measures"]
        elif self.has_truth:
            usual = [self.truth_depth, max(self.truth_depth, TRUTH_DEPTH)]
            names = _at_cutoffs(recall=recall or usual, ndcg=ndcg or [], mrr=mrr or [])
        elif not spans:
            names = _at_cutoffs(ndcg=ndcg or [10], mrr=mrr or [10], recall=recall or [100, 1000])
        elif recall or mrr:
            names = _at_cutoffs(recall=recall or [5], mrr=mrr or [10])
        else:
            names = DEFAULT_SPAN_MEASURES
        gated = filter(None, (gate.measure for gate in self.requirements))
        return list(dict.fromkeys([*parse_measures(names), *gated]))


def _at_cutoffs(**cutoffs: Sequence[int]) -> list[str]:
    """Return each measure at each of its cutoffs. In Python, a lone cutoff needs no list."""
    return [f"{name}@{k}" for name, ks in cutoffs.items() for k in ([ks] if isinstance(ks, str | int) else ks)]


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
            value = number(grade, "grade")
            if grades.setdefault(str(word).strip().casefold(), value) != value:
                raise BadValue(f"'{word}' has two grades. Keep one.")
        except BadValue as fault:
            raise InputError(f"--label-map: {fault}") from None
    return grades


def _listed(value: Sequence[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
