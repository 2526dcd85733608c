"""Collects judgments from any format, merging repeats and refusing conflicts."""

from collections.abc import Mapping
from typing import Any

from ranktrial.core.records import Judgments, Qrels, Query
from ranktrial.errors import InputError
from ranktrial.formats.text.cells import BadValue, id_from_text, identifier, number
from ranktrial.formats.text.frames import Origin


class LabelCollector:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.qrels: Qrels = {}
        self.queries: dict[str, Query] = {}
        self._places: dict[tuple[str, str], int | str] = {}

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

    def add(self, place: int | str, qid: Any, doc: Any, label: Any) -> None:
        try:
            pair = identifier(qid, "query id"), identifier(doc, "document id")
            value = number(label, "label")
        except BadValue as fault:
            raise self.error(place, str(fault)) from None
        earlier = self.qrels.setdefault(pair[0], {}).setdefault(pair[1], value)
        first = self._places.setdefault(pair, place)
        if earlier != value:
            there = f"on line {first}" if isinstance(first, int) else f"at {first}"
            raise self.error(
                place,
                f"query {pair[0]!r}, document {pair[1]!r} is {value:g} here but {earlier:g} {there}. Keep one.",
            )

    def judgments(self) -> Judgments:
        if not self.qrels:
            raise self.origin.error(None, "it holds no judgment. Rate some documents, or check the export.")
        return Judgments(self.qrels, queries=list(self.queries.values()))
