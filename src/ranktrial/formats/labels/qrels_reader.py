"""Labels from a file in any format, a nested dict or a data frame."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ranktrial.core.labels import HUMAN
from ranktrial.errors import some_of
from ranktrial.formats.id_lists import has_list_header, table_rows
from ranktrial.formats.labels.collector import LabelCollector, LabelFile
from ranktrial.formats.labels.exports import is_export, read_export
from ranktrial.formats.labels.label_rows import read_rows
from ranktrial.formats.labels.label_tables import SWAPPED, read_quepid_table, read_table
from ranktrial.formats.labels.nested_labels import is_nested, read_nested
from ranktrial.formats.labels.quote_rows import header_in, holds_quotes, parse_quote_rows, question_rows
from ranktrial.formats.labels.ranklib import is_ranklib, read_ranklib
from ranktrial.formats.labels.span_questions import parse_questions
from ranktrial.formats.quepid_tables import is_quepid_table
from ranktrial.formats.rag_files import QUESTIONS_KEY, RESULTS_KEY, Rows, rows_in
from ranktrial.formats.reading import AS_IT_COMES, Reading
from ranktrial.formats.replies import hits_in
from ranktrial.formats.text.frames import frame_rows
from ranktrial.formats.text.inputs import FormatTable, is_parquet, open_input
from ranktrial.formats.text.json_files import is_json, read_values
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.text_file import TextFile


@dataclass(frozen=True)
class QrelsReader:
    """A reader of the labels in a path, a file, a nested dict or a data frame."""

    source: Any
    reading: Reading = AS_IT_COMES
    by: str = HUMAN
    """The source of the labels that name none."""

    def read(self) -> LabelFile:
        is_path = isinstance(self.source, str | os.PathLike)
        file = open_input(self.source, self.reading.encoding) if is_path else self.source
        if not isinstance(file, TextFile):
            return _read_value(self.source, LabelCollector(Origin("the qrels"), self.reading, self.by))
        read = _LABEL_FILES.reader_for(file)
        labels = read(file, LabelCollector(file, self.reading, self.by))
        return replace(labels, origin=file.as_input(), warnings=file.warnings)


_LabelReader = Callable[[Any, LabelCollector], LabelFile]


def _collecting(add_labels: Callable[[Any, LabelCollector], None]) -> _LabelReader:
    """Make a reader from a function that adds labels to a collector."""

    def read(source: Any, collector: LabelCollector) -> LabelFile:
        add_labels(source, collector)
        return collector.collected()

    return read


def _read_json(file: TextFile, collector: LabelCollector) -> LabelFile:
    values = read_values(file)
    return _read_value(values[0][1], collector) if len(values) == 1 else _read_any_rows(values, collector)


def _read_value(value: Any, collector: LabelCollector) -> LabelFile:
    """Read a JSON file's only value, or an object from Python."""
    if isinstance(value, Mapping):
        return _LABEL_OBJECTS.reader_for(value)(value, collector)
    rows = list(frame_rows(value, collector.origin))
    return _read_any_rows(rows, LabelCollector(collector.origin.by_row(), collector.reading, collector.source))


def _read_any_rows(rows: Rows, collector: LabelCollector) -> LabelFile:
    if rows and _is_quote_row(rows[0][1]):
        return parse_quote_rows(rows, collector.origin)
    read_rows(rows, collector)
    return collector.collected()


def _is_quote_row(row: Any) -> bool:
    return isinstance(row, Mapping) and holds_quotes(row)


def _wraps_quote_rows(value: Mapping[Any, Any]) -> bool:
    rows = rows_in(value) if "examples" in value or holds_quotes(value) else []
    return bool(rows) and _is_quote_row(rows[0])


def _refuse_results(_value: Mapping[Any, Any], collector: LabelCollector) -> NoReturn:
    raise collector.origin.error(None, f"it holds search results. {SWAPPED}")


def _refuse_unrated_record(value: Mapping[Any, Any], collector: LabelCollector) -> NoReturn:
    raise collector.origin.error(None, f"it has {some_of(value)}, and no judgmentRatings. Give a judgment list.")


_LABEL_FILES = FormatTable[TextFile, _LabelReader](
    [
        (is_parquet, lambda file, collector: _read_any_rows(list(frame_rows(file)), collector)),
        (is_json, _read_json),
        (lambda file: holds_quotes(header_in(file)), lambda file, _: parse_quote_rows(question_rows(file), file)),
        (is_ranklib, _collecting(read_ranklib)),
        (is_quepid_table, _collecting(read_quepid_table)),
        (has_list_header, _collecting(lambda file, collector: read_rows(table_rows(file), collector))),
    ],
    otherwise=_collecting(read_table),
)
_LABEL_OBJECTS = FormatTable[Mapping[Any, Any], _LabelReader](
    [
        (lambda value: QUESTIONS_KEY in value, lambda value, collector: parse_questions(value, collector.origin)),
        (lambda value: RESULTS_KEY in value or "mteb_model_meta" in value, _refuse_results),
        (is_export, _collecting(read_export)),
        (_wraps_quote_rows, lambda value, collector: _read_value(rows_in(value), collector)),
        (lambda value: "querySetQueries" in value or hits_in(value) is not None, _refuse_unrated_record),
        (is_nested, _collecting(read_nested)),
    ],
    otherwise=lambda value, collector: _read_any_rows([(1, value)], collector),
)
