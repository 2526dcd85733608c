"""A sheet on disk, rated one cell at a time. It is read anew each time, since a spreadsheet may have saved it."""

import codecs
import csv
import threading
from collections.abc import Sequence
from pathlib import Path

from ranktrial.core.labels import GRADES
from ranktrial.core.records import Json
from ranktrial.errors import InputError, RanktrialError, did_you_mean
from ranktrial.formats.labels.label_tables import QRELS_TABLE
from ranktrial.formats.labels.rating_sheet import FIELD_PREFIX, PICTURE, ROW, SKIPPED
from ranktrial.formats.text.archives import is_container
from ranktrial.formats.text.delimited import SPACES, sniff_table
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.spreadsheets import spreadsheet_csv
from ranktrial.formats.text.text_file import TextFile, check_encoding
from ranktrial.runtime.atomic_files import write_text
from ranktrial.runtime.fingerprint import fingerprint

MOST_ROWS = 10_000
_NO_SHEET = "it is no sheet to rate. Give a CSV file from audit or pool, with the columns query, docid and rating."


class SheetChanged(RanktrialError):
    """The sheet on disk has changed since the page loaded it."""


class _Table:
    """A sheet's cells, with all that is needed to write the file back in the same form."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        file = TextFile(path, encoding)
        self.warnings = file.warnings
        if file.is_compressed or is_container(file) or file.is_parquet or is_json(file):
            raise file.error(None, _NO_SHEET)
        table = sniff_table(file, QRELS_TABLE)
        if table.header is None or table.separator == SPACES or "label" not in table.columns:
            raise file.error(None, _NO_SHEET)
        self.header, self.at, self._separator = list(table.header), table.columns, table.separator
        for count, (line, cells) in enumerate(table.rows(), 1):
            table.check_width(line, cells)
            if count > MOST_ROWS:
                raise file.error(None, f"the page takes at most {MOST_ROWS:,} rows. Split it, or use pool --limit.")
        lines = list(file.lines())
        with path.open("rb") as raw:  # Excel needs the byte order mark that it wrote.
            mark = "\ufeff" if raw.read(2) in (codecs.BOM_UTF8[:2], codecs.BOM_UTF16_LE) else ""
        self._above = mark + "".join(lines[: table.first_line - 2])
        try:
            reader = csv.reader(
                lines[table.first_line - 1 :], delimiter=table.separator, skipinitialspace=True, strict=True
            )
            self.rows = list(reader)
        except csv.Error:
            raise file.error(None, "its quotes cannot be kept as they are. Save it as CSV.") from None

    def pairs(self) -> list[list[str]]:
        """Return the rows that name a document, leaving out blank rows and repeats of the header."""
        doc = self.at["doc"]
        return [row for row in self.rows if len(row) > doc and row[doc] and row[: len(self.header)] != self.header]

    def cell(self, row: list[str], name: str) -> str:
        index = self.header.index(name) if name in self.header else len(row)
        return row[index].strip() if index < len(row) else ""

    def id_of(self, row: list[str]) -> str:
        """Return an id for a row that stays the same when the rows are sorted or rated."""
        fixed = (name for name in self.header if name not in (self.header[self.at["label"]], SKIPPED))
        return fingerprint([self.cell(row, name) for name in fixed])[:16]

    def set_rating(self, row: list[str], rating: str, skipped: bool) -> None:
        if skipped and SKIPPED not in self.header:
            for other in self.pairs():
                other[len(self.header) :] = [""]
            self.header.append(SKIPPED)
        row[self.at["label"]] = rating
        if SKIPPED in self.header:
            row[self.header.index(SKIPPED)] = "yes" if skipped else ""

    def text(self) -> str:
        return self._above + spreadsheet_csv([self.header, *self.rows], self._separator)


class SheetFile:
    """A sheet on disk, rated one cell at a time. It is read again each time, since a spreadsheet may have saved it."""

    def __init__(
        self, path: Path, fields: Sequence[str] | None, picture: str | None, encoding: str | None = None
    ) -> None:
        check_encoding(encoding)
        self.path, self._encoding = path, encoding
        table = _Table(path, encoding)
        header, self.warnings = table.header, table.warnings
        drawn = [name for name in header if name.startswith(FIELD_PREFIX)]
        self._fields = drawn if fields is None else [_column(name, header, "--fields") for name in fields]
        self._picture = PICTURE if picture is None else _column(picture, header, "--picture")
        self._allowed = {"", *map(str, GRADES)}
        self._writing = threading.Lock()

    def pairs(self) -> list[Json]:
        """Return what the page shows of each pair. An audit's come in the order drawn, however the sheet is sorted."""
        table = _Table(self.path, self._encoding)
        rows = sorted(table.pairs(), key=lambda row: table.cell(row, ROW).zfill(9))
        return list({table.id_of(row): self._shown(table, row) for row in rows}.values())

    def _shown(self, table: _Table, row: list[str]) -> Json:
        at = table.at
        others = [(name, table.cell(row, name)) for name in self._fields if name not in ("title", "text")]
        return {
            "id": table.id_of(row),
            "query": row[at.get("text", at.get("qid", 0))].strip(),
            "doc": row[at["doc"]].strip(),
            "title": table.cell(row, "title"),
            "text": table.cell(row, "text"),
            "fields": [[name.removeprefix(FIELD_PREFIX), value] for name, value in others if value],
            "picture": table.cell(row, self._picture),
            "rating": row[at["label"]].strip(),
            "skipped": bool(table.cell(row, SKIPPED)),
        }

    def rate(self, pair: str, rating: str, skipped: bool, was: str) -> None:
        """Save a pair's rating to disk. `was` is the rating that the page saw, so that no other is overwritten."""
        with self._writing:
            if rating not in self._allowed:
                raise InputError("That is no grade.")
            table = _Table(self.path, self._encoding)
            rows = [row for row in table.pairs() if table.id_of(row) == pair]
            if not rows or any(row[table.at["label"]].strip() not in (was, rating, "") for row in rows):
                raise SheetChanged("The sheet was changed elsewhere, so that was not saved. This is how it stands now.")
            self._allowed.add(was)  # Undo must be able to restore the old rating, whatever it was.
            for row in rows:
                table.set_rating(row, rating, skipped)
            write_text(self.path, table.text(), like=self.path)


def _column(name: str, header: list[str], flag: str) -> str:
    for column in (FIELD_PREFIX + name, name):
        if column in header:
            return column
    hint = did_you_mean(name, (column.removeprefix(FIELD_PREFIX) for column in header))
    raise InputError(f"{flag}: the sheet has no column '{name}'. {hint} audit and pool add columns with {flag}.")
