"""Collecting the labels of one file, whatever its format, and locating their faults. A long table goes into columns."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.labels import (
    CLICKS,
    HUMAN,
    MODEL,
    GradeColumns,
    LabelConflict,
    LabelMerger,
    Labels,
    ModelGrade,
    id_within,
    judges_scale,
    precedence,
    source_named,
)
from ranktrial.core.records import IN_MEMORY, Input, Json, NumberColumn, Query, ambiguity
from ranktrial.core.run import Ids, Ints, offsets_of, repeated_rows
from ranktrial.core.scale import FOUR_GRADES, UNKNOWN, Scale, show_four_grades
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
RATING_SCALE = "rating_scale"
"""The column in which a table states its scale."""
PRIOR_GRADE = "prior_grade"
LABEL_DETAILS = ("source", "reason", "top_grade", PRIOR_GRADE, RATING_SCALE)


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
    is_rating_table: bool = False
    """Whether its format leaves the scale to the raters, where that of TREC qrels has 0 for what is not relevant."""
    is_copy: bool = False
    """Whether it is a sheet from `pool` or `audit`, of which other people may have rated other copies."""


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
        self.is_id_lists = self.is_rating_table = self.is_copy = False
        self.is_sheet = False
        """Whether the file began as ranktrial's own sheet, and so asked for `GRADES`."""
        self.scale = UNKNOWN
        """The scale that the file states."""
        self.holds_grades = False
        """Whether the labels are on that scale already, as a job writes them, and are no longer ratings."""
        self._is_by_judge = False
        self._click_tallies: list[re.Match[str]] = []
        self._label_map = {word.strip().casefold(): grade for word, grade in reading.label_map.items()}
        self._column = NumberColumn[_Place](())
        self.source = source
        self.queries: dict[str, Query] = {}
        self._indexes: dict[str, dict[str, str]] = {}
        self._merger = LabelMerger(reading.conflicts)
        self._first_places: dict[tuple[object, ...], _Place] = {}

    def by_row(self) -> "LabelCollector":
        """Return an empty collector for the items of a list, whose errors count rows and not lines."""
        return LabelCollector(self.origin.by_row(), self.reading, self.source)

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

    def add_mean(
        self, place: _Place, qid: Any, doc: Any, ratings: Iterable[Any], row: Mapping[str, Any] | None = None
    ) -> None:
        """Add the mean of the raters' ratings of one pair, if there are any. `row` may hold any of `LABEL_DETAILS`."""
        grades = [self.grade(place, rating) for rating in ratings]
        if grades:
            self._add(place, qid, doc, sum(grades) / len(grades), row=row)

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
        """Add one label. `row` may hold any of `LABEL_DETAILS`."""
        self._add(place, qid, doc, self.grade(place, label), index, row)

    def _add(
        self, place: _Place, qid: Any, doc: Any, grade: float, index: Any = None, row: Mapping[str, Any] | None = None
    ) -> None:
        source = source_named(row.get("source"), self.source) if row else self.source
        if row:
            grade = self._with_details(place, grade, source, row)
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

    def _with_details(self, place: _Place, rating: float, source: str, row: Mapping[str, Any]) -> float:
        """Take in what a row says of its scale, and return its label, less any prior of a click model."""
        if isinstance(stated := row.get(RATING_SCALE), str) and stated:
            scale = Scale.spelt(stated)
            if scale is None or self.scale not in (UNKNOWN, scale):
                raise self.error(place, f"its {RATING_SCALE} is {stated!r}. Give the file one scale, written as 1..5.")
            self.scale = scale
        self._is_by_judge |= "top_grade" in row
        if not source.startswith(CLICKS):
            return rating
        if (prior := _number_in(row.get(PRIOR_GRADE))) is not None:
            self.scale = Scale(prior, is_of_clicks=True)
            return self.scale.grade(rating)
        if tally := _CLICK_TALLY.fullmatch(str(row.get("reason"))):
            self._click_tallies.append(tally)
        return rating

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
        return LabelFile(
            self._on_scale(self._merger.labels),
            list(self.queries.values()),
            self._merger.votes,
            indexes=self._indexes,
            is_scaled=self.holds_grades,
            is_id_lists=self.is_id_lists,
            is_rating_table=self.is_rating_table and not self._label_map,
            is_copy=self.is_copy,
        )

    def _on_scale(self, labels: Labels) -> Labels:
        """Give the labels the scale that the file states or shows."""
        if self.holds_grades:
            return replace(labels, scale=self.scale)
        if self.scale.is_of_clicks:
            return replace(labels, scale=UNKNOWN if labels.has_human_grades else self.scale)
        if self.scale == FOUR_GRADES and self.is_rating_table and not self._label_map and labels.has_human_grades:
            return replace(
                labels, scale=FOUR_GRADES
            )  # Its ratings are checked later, since --scale may overrule a sheet.
        if self.scale.is_known:
            return on_scale(labels, self.scale, self.origin, "Fix it, or the scale that the file states.")
        if self.is_sheet and show_four_grades(labels.grades()):
            return replace(labels, scale=FOUR_GRADES)
        if self._is_by_judge and not labels.has_human_grades:
            given = (one for grades in labels.model_grades.values() for one in grades.values())
            return replace(labels, scale=judges_scale(given))
        if len(self._click_tallies) == labels.count and min(labels.grades()) > 0:
            scale = Scale(_usual_prior(self._click_tallies), is_of_clicks=True)
            return labels.regraded(scale.grade, scale)
        return labels


def on_scale(labels: Labels, scale: Scale, origin: Origin, fix: str) -> Labels:
    """Turn ratings into the grades of their scale, and refuse one that is off it."""
    by_people = labels.human_grades()
    for qid, ratings in labels.qrels.items():
        for doc, rating in ratings.items():
            if not scale.holds(rating) and (not by_people or (qid, doc) in by_people):
                ends = f"{scale.low:g} to {scale.high:g}"
                raise origin.error(
                    None, f"query {qid!r}, document {doc!r} is rated {rating:g}, off the scale of {ends}. {fix}"
                )
    if not by_people:
        model_grades = {
            qid: {doc: one._replace(grade=scale.grade(one.grade), top=scale.top) for doc, one in given.items()}
            for qid, given in labels.model_grades.items()
        }
        labels = replace(labels, model_grades=model_grades)
    return labels.regraded(scale.grade, scale)


_CLICK_TALLY = re.compile(r"clicked (?P<clicks>\d{1,18}) of (?P<views>\d{1,18}) times (?:(?P<seen>seen)|shown)")


def _usual_prior(tallies: list[re.Match[str]]) -> float:
    """Return the default prior of click labels that state none: the click rate for SDBN, and 1 for COEC."""
    clicks, views = (sum(int(tally[name]) for tally in tallies) for name in ("clicks", "views"))
    return round(clicks / views, 10) if tallies[0]["seen"] and views else 1.0


def _number_in(cell: Any) -> float | None:
    return float(str(cell).replace(",", ".")) if is_number(str(cell)) else None


def _model_grade(grade: float, source: str, row: Mapping[str, Any]) -> ModelGrade:
    reason = row.get("reason")
    return ModelGrade(grade, source, reason if isinstance(reason, str) else "", _number_in(row.get("top_grade")))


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
