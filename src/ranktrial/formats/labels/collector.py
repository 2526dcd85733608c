"""Collects the labels of one file, whatever its format, and says where a fault lies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ranktrial.core.labels import (
    HUMAN,
    MODEL,
    LabelConflict,
    LabelMerger,
    Labels,
    ModelGrade,
    id_within,
    precedence,
    source_named,
)
from ranktrial.core.records import IN_MEMORY, Input, Query
from ranktrial.errors import InputError
from ranktrial.formats.text.cells import BadValue, id_from_text, identifier, is_number, number
from ranktrial.formats.text.frames import Origin


@dataclass(frozen=True)
class LabelFile:
    """What one file, dict or collection holds."""

    labels: Labels
    queries: list[Query] = field(default_factory=list)
    """Where it holds their text too."""
    votes: dict[tuple[str, str], int] = field(default_factory=dict)
    """For a grade that is the mean of several, how many."""
    origin: Input = IN_MEMORY
    indexes: dict[str, dict[str, str]] = field(default_factory=dict)
    """By query and document: the index that the rating names."""
    is_scaled: bool = False
    """A model's grades are on people's scale already, as a job's are."""


def conflict_message(qid: str, doc: str, now: str, earlier: str) -> str:
    return (
        f"query {qid!r}, document {doc!r} is {now} but {earlier}. "
        "Keep one, or settle them with --conflicts last or mean; in a config, dataset.conflicts."
    )


class LabelCollector:
    def __init__(self, origin: Origin, conflicts: str, source: str = HUMAN) -> None:
        """`source` is that of the labels that name none."""
        self.origin = origin
        self._source = source
        self.queries: dict[str, Query] = {}
        self._indexes: dict[str, dict[str, str]] = {}
        self._merger = LabelMerger(conflicts)
        self._places: dict[tuple[object, ...], int | str] = {}

    def error(self, place: int | str, message: str) -> InputError:
        """A place is a line or row number, or a path into a JSON document."""
        return (
            self.origin.error(place, message)
            if isinstance(place, int)
            else self.origin.error(None, f"{place}: {message}")
        )

    def query(self, place: int | str, text: Any, qid: Any = None, fields: Mapping[str, Any] | None = None) -> str:
        try:
            text = identifier(text, "query's text").strip()
            key = id_from_text(text) if qid is None else identifier(qid, "query id")
        except BadValue as fault:
            raise self.error(place, str(fault)) from None
        if self.queries.setdefault(key, Query(key, text, fields or {})).text != text:
            raise self.error(place, f"the query id '{key}' has two texts. Give each query its own id.")
        return key

    def add(
        self, place: int | str, qid: Any, doc: Any, label: Any, index: Any = None, row: Mapping[str, Any] | None = None
    ) -> None:
        """`row` may hold the label's `source`, and a model's `reason` and `top_grade`."""
        source = source_named(row.get("source"), self._source) if row else self._source
        try:
            pair = identifier(qid, "query id"), identifier(doc, "document id")
            grade = number(label, "label")
        except BadValue as fault:
            raise self.error(place, str(fault)) from None
        if index and isinstance(index, str):
            claimed = self._indexes.setdefault(pair[0], {})
            if claimed.setdefault(pair[1], index) != index:
                pair = pair[0], id_within(index, pair[1])
                claimed[pair[1]] = index
        first = self._places.setdefault(pair if source == HUMAN else (*pair, precedence(source)), place)
        try:
            if source.startswith(MODEL):
                self._merger.add_model_grade(*pair, _model_grade(grade, source, row or {}))
            else:
                self._merger.add(*pair, grade, source)
        except LabelConflict as conflict:
            there = f"on line {first}" if isinstance(first, int) else f"at {first}"
            raise self.error(
                place, conflict_message(*pair, f"{grade:g} here", f"{conflict.earlier:g} {there}")
            ) from None

    def collected(self) -> LabelFile:
        if not self._merger.labels.qrels:
            raise self.origin.error(None, "it holds no judgment. Rate some documents, or check the export.")
        return LabelFile(self._merger.labels, list(self.queries.values()), self._merger.votes, indexes=self._indexes)


def _model_grade(grade: float, source: str, row: Mapping[str, Any]) -> ModelGrade:
    reason, top = row.get("reason"), str(row.get("top_grade"))
    return ModelGrade(
        grade, source, reason if isinstance(reason, str) else "", number(top, "") if is_number(top) else None
    )
