"""Collecting the labels of one file, whatever its format, and locating their faults. A long table goes into columns."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.labels import (
    HUMAN,
    MODEL,
    GradeColumns,
    LabelConflict,
    LabelMerger,
    Labels,
    ModelGrade,
    id_within,
    precedence,
    source_named,
)
from ranktrial.core.records import IN_MEMORY, Input, Json, NumberColumn, Query, ambiguity
from ranktrial.core.run import Ids, Ints, offsets_of, repeated_rows
from ranktrial.errors import InputError, some_of
from ranktrial.formats import limits, run_tables
from ranktrial.formats.cells import (
    BadValue,
    Origin,
    has_no_break_space,
    id_from_text,
    identifier,
    is_number,
    number,
    query_key,
    unescape_id,
)
from ranktrial.formats.inputs import Reading
from ranktrial.formats.tables import DelimitedFile
from ranktrial.runtime.work import batched

if TYPE_CHECKING:
    import polars as pl

_Place = int | str
"""A place is a line or row number, or a path into a JSON document."""


@dataclass(frozen=True)
class LabelFile:
    """The labels of one file, dict or collection, and what came with them."""

    labels: Labels
    queries: list[Query] = field(default_factory=list)
    """The queries whose text the file holds too."""
    votes: dict[tuple[str, str], int] = field(default_factory=dict)
    """The number of ratings behind each grade that is a mean."""
    origin: Input = IN_MEMORY
    indexes: dict[str, dict[str, str]] = field(default_factory=dict)
    """The index that each rating names, by query and document."""
    is_scaled: bool = False
    """Whether a model's grades are on the human scale already, as a job's are."""
    is_id_lists: bool = False
    """Whether the file has the shape {query: [document, ...]}, which a run may have too."""


def conflict_message(qid: str, doc: str, now: str, earlier: str) -> str:
    return (
        f"query {qid!r}, document {doc!r} is {now} but {earlier}. "
        "Keep one, or settle them with --conflicts last or mean; in a config, dataset.conflicts."
    )


class LabelCollector:
    """The labels and queries read so far from one file. Every format's reader adds to one of these."""

    def __init__(self, origin: Origin, reading: Reading, source: str = HUMAN) -> None:
        """Start with no labels. `source` is given to those that name none."""
        self.origin, self.reading = origin, reading
        self.is_id_lists = False
        self._label_map = {word.strip().casefold(): grade for word, grade in reading.label_map.items()}
        self._column = NumberColumn[_Place](())
        self.source = source
        self.queries: dict[str, Query] = {}
        self._indexes: dict[str, dict[str, str]] = {}
        self._merger = LabelMerger(reading.conflicts)
        self._first_places: dict[tuple[object, ...], _Place] = {}

    def error(self, place: _Place, message: str) -> InputError:
        if isinstance(place, int):
            return self.origin.error(place, message)
        return self.origin.error(None, f"{place}: {message}")

    def children(self, parent: Mapping[str, Any], key: str, place: str = "") -> Iterator[tuple[str, Json]]:
        """Yield each object of the list `parent[key]` in a JSON export, with its path."""
        listed = parent.get(key) or []
        place = f"{place}.{key}" if place else key
        if not isinstance(listed, list) or not all(isinstance(child, dict) for child in listed):
            raise self.error(place, "expected a list of objects. Export the file again.")
        for position, child in enumerate(listed):
            yield f"{place}[{position}]", child

    def survey(self, cells: Iterable[tuple[int, Any]], decimal_comma_is_usual: bool = False) -> None:
        """Learn how the whole column writes its numbers, and refuse unknown words. Call it before adding a label."""
        first_places: dict[Any, int] = {}
        for place, cell in cells:
            first_places.setdefault(cell if isinstance(cell, str | None) else 1, place)  # One number stands for all.
        column = self._column = NumberColumn((place, cell) for cell, place in first_places.items())
        if column.ambiguous and not (column.is_one_scale and decimal_comma_is_usual):
            raise self.error(column.ambiguous[0], ambiguity("label", column.ambiguous[1]))
        words = [cell for cell in first_places if self._is_unknown_word(cell)]
        if words:
            raise self._unknown_words(first_places[words[0]], words)

    def grade(self, place: _Place, label: Any) -> float:
        """Return a label as a number, through the label map if that has it."""
        if self._label_map:
            word = str(label).strip().casefold().removesuffix(".0")
            if word in self._label_map:
                return float(self._label_map[word])
        try:
            return number(label if isinstance(label, str) and label.isdecimal() else self._column.plain(label), "label")
        except BadValue as fault:
            if self._is_unknown_word(label):
                raise self._unknown_words(place, [label]) from None
            raise self.error(place, str(fault)) from None

    def _is_unknown_word(self, label: Any) -> bool:
        word = label.strip().casefold() if isinstance(label, str) else ""
        return word[:1].isalpha() and word not in ("nan", "inf", *self._label_map)

    def _unknown_words(self, place: _Place, words: list[str]) -> InputError:
        others = f", nor are {some_of(words[1:])}" if len(words) > 1 else ""
        return self.error(
            place,
            f"the label {some_of(words[:1])} is not a finite number{others}. Fix it, or give each word a grade with "
            "--label-map WORD=GRADE or dataset.label_map.",
        )

    def add_mean(self, place: _Place, qid: Any, doc: Any, ratings: Iterable[Any]) -> None:
        """Add the mean of several raters' ratings of one pair. Empty ones do not count."""
        grades = [self.grade(place, rating) for rating in ratings if rating not in (None, "")]
        if grades:
            self._add(place, qid, doc, sum(grades) / len(grades))

    def query(self, place: _Place, text: Any, qid: Any = None, fields: Mapping[str, Any] | None = None) -> str:
        """Record a query's text, and return its id, which is made from the text if it has none."""
        try:
            text = identifier(text, "query's text").strip()
            key = id_from_text(text) if qid is None else query_key(identifier(qid, "query id"))
        except BadValue as fault:
            raise self.error(place, str(fault)) from None
        first = self.queries.setdefault(key, Query(key, text, fields or {}))
        if query_key(first.text) != query_key(text):
            raise self.error(place, f"the query id '{key}' has two texts. Give each query its own id.")
        return key

    def add(
        self, place: _Place, qid: Any, doc: Any, label: Any, index: Any = None, row: Mapping[str, Any] | None = None
    ) -> None:
        """Add one label. `row` may hold its `source`, and a model's `reason` and `top_grade`."""
        self._add(place, qid, doc, self.grade(place, label), index, row)

    def _add(
        self, place: _Place, qid: Any, doc: Any, grade: float, index: Any = None, row: Mapping[str, Any] | None = None
    ) -> None:
        source = source_named(row.get("source"), self.source) if row else self.source
        try:
            pair = query_key(identifier(qid, "query id")), identifier(doc, "document id")
        except BadValue as fault:
            raise self.error(place, str(fault)) from None
        if index and isinstance(index, str):
            claimed = self._indexes.setdefault(pair[0], {})
            if claimed.setdefault(pair[1], index) != index:
                pair = pair[0], id_within(index, pair[1])
                claimed[pair[1]] = index
        first = self._first_places.setdefault(pair if source == HUMAN else (*pair, precedence(source)), place)
        try:
            if source.startswith(MODEL):
                self._merger.add_model_grade(*pair, _model_grade(grade, source, row or {}))
            else:
                self._merger.add(*pair, grade, source)
        except LabelConflict as conflict:
            there = f"on {self.origin.unit} {first}" if isinstance(first, int) else f"at {first}"
            message = conflict_message(*pair, f"{grade:g} here", f"{conflict.earlier:g} {there}")
            raise self.error(place, message) from None

    def grade_of(self, qid: str, doc: str) -> float:
        return self._merger.labels.qrels[qid][doc]

    def take_columns(self, columns: GradeColumns) -> None:
        """Replace the few grades that were added with all those of a long table, which include them."""
        self._merger.labels = replace(self._merger.labels, qrels=columns)

    @property
    def is_empty(self) -> bool:
        return not self._merger.labels.qrels

    def collected(self) -> LabelFile:
        if self.is_empty:
            raise self.origin.error(None, "it holds no judgment. Rate some documents, or check the export.")
        merged, queries = self._merger, list(self.queries.values())
        return LabelFile(merged.labels, queries, merged.votes, indexes=self._indexes, is_id_lists=self.is_id_lists)


def _model_grade(grade: float, source: str, row: Mapping[str, Any]) -> ModelGrade:
    reason, top = row.get("reason"), str(row.get("top_grade"))
    top_grade = float(top.replace(",", ".")) if is_number(top) else None
    return ModelGrade(grade, source, reason if isinstance(reason, str) else "", top_grade)


BLOCK_BYTES = limits.MIB
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class LabelColumns:
    """A long table of bare labels in columns. Only distinct cells and repeated pairs are checked one by one.

    With two million labels, scoring is six times as fast as with dicts, in less than a third of the memory.
    """

    table: DelimitedFile
    cells: "pl.DataFrame"
    """The table's columns, followed by one with each row's line."""

    @classmethod
    def of(cls, table: DelimitedFile) -> "LabelColumns | None":
        """Read the table into columns. Return None if it is short or has an empty cell."""
        if not any(run_tables.is_worth_polars(block) for _, block in islice(_blocks(table), 1)):
            return None
        import polars as pl

        repetitive = [str(index) for index in range(table.width) if index != table.columns["doc"]]
        frames = []
        for frame in _frames(table):
            if any((frame.to_series(index) == "").any() for index in range(table.width)):
                return None
            frames.append(frame.cast(dict.fromkeys(repetitive, pl.Categorical)))
        return cls(table, pl.concat(frames)) if any(map(len, frames)) else None

    def sample_rows(self, first: int) -> list[tuple[int, list[str]]]:
        """Return the rows that show the table's shape: the first few, and those whose pair is repeated."""
        return list(self._rows(np.union1d(np.arange(min(first, len(self.cells))), self._repeated)))

    def grades(self, collector: LabelCollector) -> GradeColumns:
        """Return the grades. The collector parses each distinct label, and settles the repeated pairs."""
        at, cells = self.table.columns, self.cells
        label_at = at.get("label", at.get("score", 0))
        labels, firsts, codes = _distinct(cells.to_series(label_at))
        lines = cells["line"].gather(firsts).to_list()
        collector.survey(zip(lines, labels, strict=True), self.table.separator == ";")
        scale = list(map(collector.grade, lines, labels))
        repeated, first_rows = self._repeated, dict[tuple[str, str], int]()
        is_kept = np.ones(len(cells), bool)
        for row, (line, texts) in zip(repeated.tolist(), self._rows(repeated), strict=True):
            pair = texts[at["qid"]], texts[at["doc"]]
            collector.add(line, *pair, texts[label_at])
            is_kept[row] = first_rows.setdefault(pair, row) == row
        for (qid, doc), row in first_rows.items():
            codes[row] = len(scale)
            scale.append(collector.grade_of(qid, doc))
        qids, _, numbers = _distinct(cells.to_series(at["qid"]))
        docs = Ids(cells.to_series(at["doc"]))
        if len(repeated) or (numbers[1:] < numbers[:-1]).any():
            rows = np.flatnonzero(is_kept)[numbers[is_kept].argsort(kind="stable")]
            docs, codes, numbers = docs.taken(rows), codes[rows], numbers[rows]
        return GradeColumns(qids, offsets_of(np.bincount(numbers)), docs, scale, codes)

    @cached_property
    def _repeated(self) -> Ints:
        """The indexes of the rows whose pair may occur more than once, going by hashes."""
        pairs = self.cells.select(str(self.table.columns[role]) for role in ("qid", "doc"))
        return repeated_rows(np.concatenate([part.hash_rows().to_numpy() for part in pairs.iter_slices(_ROWS_AT_ONCE)]))

    def _rows(self, rows: Ints) -> Iterator[tuple[int, list[str]]]:
        return ((line, cells) for *cells, line in self.cells[rows].iter_rows(buffer_size=_ROWS_AT_ONCE))


def _blocks(table: DelimitedFile) -> Iterator[tuple[int, bytes]]:
    return (run_tables.past_header(table, *one) for one in table.file.blocks(BLOCK_BYTES, limits.TABLE_LINE_BYTES))


def _frames(table: DelimitedFile) -> Iterator["pl.DataFrame"]:
    if table.quotes_may_span_lines and any(b'"' in block for _, block in _blocks(table)):
        yield from (_frame_from_rows(table, rows) for rows in batched(table.rows(), _ROWS_AT_ONCE))
        return
    for first_line, block in _blocks(table):
        frame = _tidy_frame(table, first_line, block)
        if frame is None:
            frame = _frame_from_rows(table, list(table.rows(io.StringIO(block.decode(), newline="\n"), first_line)))
        yield frame


def _tidy_frame(table: DelimitedFile, first_line: int, block: bytes) -> "pl.DataFrame | None":
    """Split a block with Polars, which makes scoring 2.5 times as fast. Return None if its lines are untidy."""
    import polars as pl

    if not run_tables.is_worth_polars(block) or has_no_break_space(block.decode()):
        return None
    for respace in (False, True):
        if (frame := run_tables.tidy_frame(table, block, {}, respace)) is not None:
            frame.columns = list(map(str, range(table.width)))
            frame = frame.with_columns(line=pl.int_range(first_line, first_line + len(frame), dtype=pl.UInt32))
            is_header = [pl.col(str(index)) == name for index, name in enumerate(table.header or ())]
            return frame.filter(~pl.all_horizontal(is_header)) if is_header else frame
    return None


def _frame_from_rows(table: DelimitedFile, rows: list[tuple[int, list[str]]]) -> "pl.DataFrame":
    """Return rows that were split line by line as a frame."""
    import polars as pl

    qid_at, doc_at = table.columns["qid"], table.columns["doc"]
    for line, cells in rows:
        table.check_width(line, cells)
        if table.is_trec:
            cells[qid_at], cells[doc_at] = unescape_id(cells[qid_at]), unescape_id(cells[doc_at])
        cells[qid_at] = query_key(cells[qid_at])
    columns = [pl.Series(str(index), [cells[index] for _, cells in rows], pl.String) for index in range(table.width)]
    return pl.DataFrame([*columns, pl.Series("line", [line for line, _ in rows], pl.UInt32)])


def _distinct(column: "pl.Series") -> tuple[list[str], Ints, NDArray[np.int32]]:
    """Return a column's distinct values in order, the first row of each, and each row's index among them."""
    codes = column.to_physical()
    firsts = codes.arg_unique().to_numpy().astype(int)
    numbers = np.zeros(int(codes.to_numpy().max()) + 1, np.int32)
    numbers[codes.gather(firsts).to_numpy()] = np.arange(len(firsts))
    return column.gather(firsts).to_list(), firsts, numbers[codes.to_numpy()]
