"""The sheet on disk that the labelling page edits, one cell at a time."""

import codecs
import csv
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ranktrial.core.records import Json, Span
from ranktrial.core.scale import FOUR_GRADES, Scale
from ranktrial.core.warnings import quietly
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.inputs import is_container
from ranktrial.formats.json_files import is_json
from ranktrial.formats.label_collector import RATING_SCALE
from ranktrial.formats.label_tables import QRELS_TABLE
from ranktrial.formats.labels import DRAW, FIELD_PREFIX, PICTURE, ROW, SKIPPED, spreadsheet_csv
from ranktrial.formats.rated_rows import is_own_sheet
from ranktrial.formats.tables import SPACES, sniff_table
from ranktrial.formats.text_file import TextFile, check_encoding
from ranktrial.runtime.files import FileSet, fingerprint

ALSO_GIVEN = "also_given"
"""This column keeps the grades that were given to a pair after somebody else had rated it."""
_MOST_ROWS = 10_000
_NO_SHEET = "it is no sheet to rate. Give a CSV file from audit or pool, with the columns query, docid and rating."
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_SOURCE_CODE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|java|kts?|scala|groovy|go|rs|[ch](pp|xx)?|cc|cuh?|cs|mm?|swift|rb|php|pl|lua|r|jl"
    r"|dart|exs?|erl|hs|ml|clj|zig|(ba|z)?sh|ps1|sql|s?css|json|ya?ml|toml|ini|xml|proto|tf|cmake|gradle)"
    r"|dockerfile|makefile"
)


class Answer(NamedTuple):
    """What a sheet holds for one pair. With neither a rating nor a skip, the pair is open."""

    rating: str = ""
    skipped: bool = False


class Table:
    """A sheet's cells, with all that is needed to write the file back in the same form."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        file = TextFile(path, encoding)
        if file.is_compressed or is_container(file) or file.is_parquet or is_json(file):
            raise file.error(None, _NO_SHEET)
        table = sniff_table(file, QRELS_TABLE)
        if table.header is None or table.separator == SPACES or "label" not in table.columns:
            raise file.error(None, _NO_SHEET)
        self.header, self.at, self._separator = list(table.header), table.columns, table.separator
        for count, (line, cells) in enumerate(table.rows(), 1):
            table.check_width(line, cells)
            if count > _MOST_ROWS:
                raise file.error(None, f"the page takes at most {_MOST_ROWS:,} rows. Split it, or use pool --limit.")
        lines = list(file.lines())
        self._mark = _mark_for_excel(file)
        self._above = "".join(lines[: table.first_line - 2])
        try:
            self._rows = _cells_as_written(lines[table.first_line - 1 :], table.separator)
        except csv.Error:
            raise file.error(None, "its quotes cannot be kept as they are. Save it as CSV.") from None
        self.rows_of: dict[str, list[list[str]]] = {}
        """The rows of each pair, by its id. An audit's pairs come in the order drawn, however the sheet is sorted."""
        for row in sorted(self.pair_rows(), key=lambda row: self.cell(row, ROW).zfill(9)):
            self.rows_of.setdefault(self._id_of(row), []).append(row)

    @property
    def is_audit(self) -> bool:
        return DRAW in map(str.lower, self.header)

    def pair_rows(self) -> list[list[str]]:
        """Return the rows that name a document, leaving out blank rows and repeats of the header."""
        doc, width = self.at["doc"], len(self.header)
        named = (row for row in self._rows if len(row) > doc and row[doc].strip())
        return [row for row in named if [cell.strip() for cell in row[:width]] != self.header]

    def cell(self, row: list[str], name: str) -> str:
        return self.indented_cell(row, name).strip()

    def indented_cell(self, row: list[str], name: str) -> str:
        index = self.header.index(name) if name in self.header else len(row)
        return row[index] if index < len(row) else ""

    def _id_of(self, row: list[str]) -> str:
        """Return an id for a row that stays the same when the rows are sorted or rated."""
        written = (self.header[self.at["label"]], SKIPPED, RATING_SCALE, ALSO_GIVEN)
        return fingerprint([self.cell(row, name) for name in self.header if name not in written])[:16]

    def ratings_of(self, pair: str) -> list[str]:
        """Return the ratings in a pair's rows. It has several only if the sheet repeats its row."""
        return list(filter(None, (row[self.at["label"]].strip() for row in self.rows_of[pair])))

    def answer_of(self, pair: str) -> Answer:
        ratings = self.ratings_of(pair)
        if ratings:
            return Answer(ratings[-1])
        return Answer(skipped=any(self.cell(row, SKIPPED) for row in self.rows_of[pair]))

    def answers(self) -> dict[str, Answer]:
        return {pair: self.answer_of(pair) for pair in self.rows_of}

    def set_answer(self, pair: str, answer: Answer) -> None:
        for row in self.rows_of[pair]:
            row[self.at["label"]] = answer.rating
            self._set(row, SKIPPED, "yes" if answer.skipped else "")
        if answer.rating == "1" and not self._shows_its_scale():  # Elsewhere 1 means relevant.
            self._set(self.rows_of[pair][0], RATING_SCALE, str(FOUR_GRADES))

    def _shows_its_scale(self) -> bool:
        rows = self.pair_rows()
        has_high_grade = any(row[self.at["label"]].strip() in ("2", "3") for row in rows)
        return (is_own_sheet(self.header) and has_high_grade) or any(self.cell(row, RATING_SCALE) for row in rows)

    def keep_beside(self, pair: str, rating: str) -> None:
        """Keep a further rating of a pair that is already rated, where it counts for nothing but is not lost."""
        row = self.rows_of[pair][0]
        self._set(row, ALSO_GIVEN, " and ".join(filter(None, [self.cell(row, ALSO_GIVEN), rating])))

    def _set(self, row: list[str], name: str, value: str) -> None:
        """Set a cell of a column that the sheet gets when it first needs it."""
        if value and name not in self.header:
            for other in self.pair_rows():
                other[len(self.header) :] = [""]
            self.header.append(name)
        if name in self.header:
            row[self.header.index(name)] = value

    def content(self) -> bytes:
        text = self._above + spreadsheet_csv([self.header, *self._rows], self._separator)
        return self._mark + text.encode(_MARKS.get(self._mark, "utf-8"))


def _mark_for_excel(file: TextFile) -> bytes:
    """Return the byte order mark to save a sheet with. Excel reads a file that has none in the system's code page.

    UTF-16 stays UTF-16, since only then does Excel split a .csv file at its tabs.
    """
    own = next(filter(file.path.read_bytes().startswith, _MARKS), b"")
    return own if own or file.is_utf8_so_far else codecs.BOM_UTF8


def _cells_as_written(lines: list[str], separator: str) -> list[list[str]]:
    """Split the rows, and keep the spaces that start a cell, which may be the indentation of code."""
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    spaced = list(csv.reader(lines, delimiter=separator))
    if len(spaced) == len(rows):
        # A space before an opening quote changes how its row is split, and such a row is taken without its spaces.
        rows = [kept if _stripped(kept) == _stripped(row) else row for row, kept in zip(rows, spaced, strict=True)]
    return [list(map(_without_formula_guard, row)) for row in rows]


def _stripped(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _without_formula_guard(cell: str) -> str:
    """Remove the space that saving puts before a cell such as @cache, or each save would add another."""
    is_guarded = cell.startswith(" ") and next(csv.reader([spreadsheet_csv([[cell[1:]]])])) == [cell]
    return cell[1:] if is_guarded else cell


class SheetFile:
    """A sheet on disk. It is read again for each change, since a spreadsheet may have saved it."""

    def __init__(
        self, path: Path, fields: Sequence[str] | None, picture: str | None, encoding: str | None = None
    ) -> None:
        check_encoding(encoding)
        self.path, self._encoding = path, encoding
        table = Table(path, encoding)
        header, stated = table.header, (Scale.spelt(table.cell(row, RATING_SCALE)) for row in table.pair_rows())
        self.grades = next(filter(None, stated), FOUR_GRADES).choices()
        drawn = [name for name in header if name.startswith(FIELD_PREFIX)]
        self._fields = drawn if fields is None else [_column(name, header, "--fields") for name in fields]
        self._picture = PICTURE if picture is None else _column(picture, header, "--picture")

    @quietly()
    def read(self) -> Table:
        return Table(self.path, self._encoding)

    def save(self, table: Table) -> None:
        with FileSet(self.path.parent) as files:
            files.add(self.path.name, table.content(), like=self.path)

    def shown(self, table: Table, pair: str) -> Json:
        """Return what the page shows of a pair."""
        at, row = table.at, table.rows_of[pair][0]
        others = [(name, table.cell(row, name)) for name in self._fields if name not in ("title", "text")]
        doc = row[at["doc"]].strip()
        text = re.sub(r"\A\s*\n", "", table.indented_cell(row, "text").rstrip())
        span = Span.from_id(doc)
        # A product may be called node.js, but its description is one line.
        is_code = _is_source_code(span.path) if span else "\n" in text and _is_source_code(doc)
        return {
            "id": pair,
            "query": row[at.get("query", at.get("qid", 0))].strip(),
            "doc": doc,
            "span": span and span._asdict(),
            "title": table.cell(row, "title"),
            "text": text,
            "is_code": is_code,
            "fields": [[name.removeprefix(FIELD_PREFIX), value] for name, value in others if value],
            "picture": table.cell(row, self._picture),
            **table.answer_of(pair)._asdict(),
        }


def _is_source_code(path: str) -> bool:
    file = PurePosixPath(path.lower())
    return _SOURCE_CODE.fullmatch(file.suffix or file.name) is not None


def _column(name: str, header: list[str], flag: str) -> str:
    for column in (FIELD_PREFIX + name, name):
        if column in header:
            return column
    hint = did_you_mean(name, (column.removeprefix(FIELD_PREFIX) for column in header))
    raise InputError(f"{flag}: the sheet has no column '{name}'. {hint} audit and pool add columns with {flag}.")
