"""Sheets that show enough of each pair for a person to rate it with nothing else at hand.

An audit's sheet also records how its sample was drawn, so it may be renamed, mailed and sorted.
"""

import base64
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ranktrial.comparison.raters import Rater, share_of
from ranktrial.core.labels import HUMAN, Pair, source_named
from ranktrial.core.records import Json, Query, as_list, field_value
from ranktrial.core.scale import FOUR_GRADES, UNKNOWN, Scale, show_four_grades
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, counted, shorten, some_of
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, number
from ranktrial.formats.inputs import open_input
from ranktrial.formats.label_collector import RATING_SCALE
from ranktrial.formats.label_tables import QRELS_TABLE
from ranktrial.formats.labels import DRAW, FIELD_PREFIX, PICTURE, RATER, ROW
from ranktrial.formats.rated_rows import KEY, is_fragile, pair_key, restored
from ranktrial.formats.tables import sniff_table
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.retrieval.documents import MOST_CHARACTERS, Documents, as_text, check_fields


@dataclass(frozen=True)
class Sheet:
    columns: list[str]
    rows: list[Json]
    scale: Scale = FOUR_GRADES

    def share(self, rater: int, raters: int) -> "Sheet":
        """Return one rater's rows, counting raters from 0. An audit's say whose they are, and how they were drawn."""
        rows = [self.rows[row] for row in share_of(rater, raters, len(self.rows))]
        if DRAW not in self.columns:
            return replace(self, rows=rows)
        rows = _with_record([row | {RATER: f"{rater + 1} of {raters}"} for row in rows], self.rows[0][DRAW])
        return replace(self, columns=[*self.columns, RATER], rows=rows)


@dataclass(frozen=True)
class Shown:
    """What a sheet shows of each document, besides its title and text."""

    fields: Sequence[str] = ()
    picture: str | None = None
    """The field that holds the URL of the document's picture."""

    @property
    def columns(self) -> list[str]:
        others = [FIELD_PREFIX + name for name in self.fields if name not in ("title", "text")]
        return ["title", "text", *others, *([PICTURE] if self.picture else [])]

    def cells(self, document: Json) -> dict[str, str]:
        values = {column: field_value(document, column.removeprefix(FIELD_PREFIX)) for column in self.columns}
        if self.picture:
            values[PICTURE] = as_list(field_value(document, self.picture))[:1]
        cells = {name: " ".join(as_text(value).split()) for name, value in values.items()}
        cells["text"] = _with_its_lines(as_text(values["text"]))
        return {name: shorten(cell, MOST_CHARACTERS) for name, cell in cells.items()}


def _with_its_lines(text: str) -> str:
    """Tidy a text, and keep the lines and the indentation without which code and lists cannot be read."""
    lines = "\n".join(line.expandtabs(4).rstrip() for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def pair_rows(pairs: Sequence[Pair], queries: Mapping[str, Query], documents: Documents, shown: Shown) -> Sheet:
    """Make a sheet with a row for each pair, and warn of queries and documents of which only the id is known."""
    check_fields("--fields", shown.fields, documents)
    check_fields("--picture", filter(None, [shown.picture]), documents)
    cells = [shown.cells(documents.get(pair, {})) for pair in pairs]
    rows = [
        {"qid": qid, "query": queries[qid].text if qid in queries else qid, "docid": doc, **own, "rating": ""}
        for (qid, doc), own in zip(pairs, cells, strict=True)
    ]
    textless = list(dict.fromkeys(qid for qid, _ in pairs if qid not in queries))
    if textless:
        warn(
            f"The id stands in for the text of {counted(len(textless), 'query', 'queries')} "
            f"({some_of(textless, 3)}). Give their text with --query-file."
        )
    blank_docs = list(dict.fromkeys(doc for (_, doc), own in zip(pairs, cells, strict=True) if not any(own.values())))
    if blank_docs:
        warn(
            f"The sheet has only the id of {counted(len(blank_docs), 'document')} ({some_of(blank_docs, 3)}). "
            "Give the documents with --corpus, and name what to show of them with --fields."
        )
    return Sheet(["qid", "query", "docid", *shown.columns, "rating"], rows)


def pool_sheet(
    pairs: Sequence[Pair], queries: Mapping[str, Query], documents: Documents, shown: Shown, scale: Scale
) -> Sheet:
    """Make the sheet for a pool, which starts with the three columns that Quepid imports."""
    sheet = pair_rows(pairs, queries, documents, shown)
    rows = [row | {KEY: pair_key(row["query"].strip(), row["docid"])} for row in sheet.rows]
    columns = ["query", "docid", "rating"]
    if documents:
        columns += shown.columns
        if any(is_fragile(row["query"].strip()) or is_fragile(row["docid"]) for row in rows):
            columns.append(KEY)  # The key restores ids that a spreadsheet changes, such as 007.
    return _stating_its_scale(columns, rows, scale)


def _stating_its_scale(columns: list[str], rows: list[Json], scale: Scale) -> Sheet:
    """Write the scale in each row, since the ratings may not show it, and any row may be deleted."""
    return Sheet(
        [*columns, RATING_SCALE] if rows else columns, [row | {RATING_SCALE: str(scale)} for row in rows], scale
    )


_DRAW_PREFIX = "draw1:"
_LONGEST_CELL = 32_000
"""Excel truncates a longer cell."""
_CHARACTERS_FOR_COPIES = 100_000
_FEWEST_COPIES = 3


class Draw(msgspec.Struct, array_like=True, frozen=True):
    """How an audit's sample was drawn. With the runs, this is enough to recompute every pair's probability.

    Each run is identified by a hash of its first hits.
    """

    measure: str
    budget: int
    seed: int
    all_runs: str
    baseline: str
    candidate: str
    picks: list[str]
    """The candidate that was picked for each fold, or a single one for all folds."""
    method: str
    queries: bytes
    """A bit for each query of the runs: whether it is audited."""
    known: bytes
    """A bit for each pair that matters: whether a person had labelled it."""


def packed(bits: Sequence[bool]) -> bytes:
    return np.packbits(np.array(bits, bool)).tobytes()


def unpacked(data: bytes, count: int) -> list[bool]:
    return list(map(bool, np.unpackbits(np.frombuffer(data, np.uint8), count=count)))


def audit_sheet(sheet: Sheet, draw: Draw, scale: Scale) -> Sheet:
    """Add to a sheet each row's number and key, and the record of how the sample was drawn."""
    cell = _DRAW_PREFIX + base64.b32encode(zlib.compress(msgspec.msgpack.encode(draw), 9)).decode().rstrip("=").lower()
    if len(cell) > _LONGEST_CELL:
        raise InputError(
            "The runs differ in too many labelled pairs for a sheet to record them, about 150,000 at most. "
            "Audit fewer queries, with --query-file."
        )
    rows = [row | {ROW: place, KEY: pair_key(row["qid"], row["docid"])} for place, row in enumerate(sheet.rows, 1)]
    return _stating_its_scale([*sheet.columns, ROW, KEY, DRAW], _with_record(rows, cell), scale)


def _with_record(rows: list[Json], cell: str) -> list[Json]:
    """Write the record of the draw in several rows, so that it survives if some are deleted."""
    copies = max(_FEWEST_COPIES, _CHARACTERS_FOR_COPIES // len(cell))
    return [row | {DRAW: cell if place < copies else ""} for place, row in enumerate(rows)]


class RatedRow(NamedTuple):
    line: int
    pair: Pair
    rating: float | None
    rater: Rater | None = None
    """The rater whose share it was."""


@dataclass(frozen=True)
class RatedSheet:
    """An audit's sheet as it came back from the people who rated it."""

    file: TextFile
    draw: Draw
    rows: list[RatedRow]
    scale: Scale
    """The scale that it states or, failing that, the one that it asked for, if its ratings show that."""


def read_audit_sheets(paths: Sequence[PathLike], encoding: str | None = None) -> list[RatedSheet]:
    """Read the copies of one audit's sheet, as one for each rater. A file that is given twice counts once."""
    read = (_read_audit_sheet(path, encoding) for path in paths)
    first, *others = sheets = list({Path(sheet.file.as_input().path).resolve(): sheet for sheet in read}.values())
    scale = next((sheet.scale for sheet in sheets if sheet.scale.is_known), UNKNOWN)
    for other in others:
        if other.draw != first.draw:
            raise other.file.error(
                None,
                f"it is of another audit than {first.file.as_input().path}, and two samples cannot be joined. "
                "Give one as --audit, and the other as --add-qrels or a further --qrels.",
            )
        if other.scale not in (scale, UNKNOWN):
            raise other.file.error(
                None, f"its {RATING_SCALE} is {other.scale}, and another copy's is {scale}. Fix one."
            )
    return [
        replace(sheet, rows=[row for row in sheet.rows if row.rater == rater], scale=scale)
        for sheet in sheets
        for rater in dict.fromkeys(row.rater for row in sheet.rows)
    ]


def _read_audit_sheet(path: PathLike, encoding: str | None = None) -> RatedSheet:
    """Read the ratings of an audit's sheet, and refuse a sheet that is no longer the sample that was drawn."""
    file = open_input(path, encoding)
    table = sniff_table(file, QRELS_TABLE)
    at = {name.lower(): index for index, name in enumerate(table.header or ())} | table.columns
    if not at.keys() >= {DRAW, KEY, "qid", "label"}:
        raise file.error(
            None,
            f"it is no sheet that 'ranktrial audit' drew, or its column '{DRAW}', '{KEY}', 'qid' or 'rating' is gone. "
            "Labels that were picked in any other way are no random sample: give them as --qrels or --add-qrels.",
        )
    rows, draw_cells, stated = [], set(), UNKNOWN
    for line, cells in table.rows():
        if len(cells) > at[KEY]:  # A spreadsheet may leave out the empty cells that end a row.
            cells += [""] * (table.width - len(cells))
        table.check_width(line, cells)
        pair = restored(cells[at["qid"]], cells[at["doc"]], cells[at[KEY]])
        if pair_key(*pair) != cells[at[KEY]]:
            raise file.error(
                line,
                "its qid and docid are not those of its key, as when only some columns are sorted or a row is added. "
                "Undo that, so that each rating stands beside its own pair.",
            )
        rating = cells[at["label"]]
        source = source_named(cells[at["source"]]) if "source" in at and rating else HUMAN
        if source != HUMAN:
            raise file.error(line, f"this rating is from {source}, and an audit needs a person's. Have one rate it.")
        rater = _rater_in(cells[at[RATER]]) if RATER in at else None
        try:
            rows.append(RatedRow(line, pair, number(rating, "rating") if rating else None, rater))
        except BadValue:
            raise file.error(
                line, "the rating is no number. Give a grade, or leave it empty to skip the row."
            ) from None
        draw_cells.add(cells[at[DRAW]])
        if RATING_SCALE in at:
            stated = Scale.spelt(cells[at[RATING_SCALE]]) or stated
    draw_cells.discard("")
    if len(draw_cells) != 1:
        cause = "rows of several audits, or a changed one" if draw_cells else "no value"
        raise file.error(None, f"its column '{DRAW}' has {cause}. Restore it: the same audit command writes the same.")
    shows_four_grades = not stated.is_known and show_four_grades([row.rating for row in rows if row.rating is not None])
    return RatedSheet(file, _decode_draw(draw_cells.pop(), file), rows, FOUR_GRADES if shows_four_grades else stated)


def _rater_in(cell: str) -> Rater | None:
    """Read "2 of 3". Anything else, such as a name that the rater put there, leaves the row in the whole sheet."""
    found = re.fullmatch(r"([1-9]\d{0,2}) of ([1-9]\d{0,2})", cell)
    return (int(found[1]) - 1, int(found[2])) if found else None


def _decode_draw(cell: str, file: TextFile) -> Draw:
    text = cell.removeprefix(_DRAW_PREFIX).upper()
    with suppress(ValueError, zlib.error):
        stream = zlib.decompressobj()
        data = stream.decompress(base64.b32decode(text + "=" * (-len(text) % 8)), limits.RECORD_BYTES)
        if stream.eof:
            return msgspec.msgpack.decode(data, type=Draw)
    raise file.error(None, f"its column '{DRAW}' is damaged. Restore it: the same audit command writes the same.")
