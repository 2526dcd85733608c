"""A list with one text on each line, and no header, id or other column."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice

from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import Roles, find_roles
from ranktrial.formats.text.diagnosis import what_it_is
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.text_file import TextFile

_SAMPLE_LINES = 500
_LEADING_ID = re.compile(r"\S*\d\S* +\S")
_COMMENT = re.compile(r"#[-=#]*(\s|$)")
_SEPARATORS = ";,|"


def data_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines that are not blank, after any leading comments. A hashtag is not a comment."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    return dropwhile(lambda numbered: _COMMENT.match(numbered[1]), filled)


def sampled_lines(file: TextFile) -> list[str]:
    return [line for _, line in islice(data_lines(file.head().split("\n")), _SAMPLE_LINES)]


def _tabs_between_cells(file: TextFile, lines: Iterable[str]) -> Iterable[str]:
    """Join a workbook's cells with tabs, so that a comma stays part of the text. Other lines are unchanged."""
    if not file.is_workbook:
        return lines
    return ("\t".join(" ".join(cell.split()) for cell in row) for row in csv.reader(lines))


def is_plain_lines(file: TextFile, roles: Roles) -> bool:
    """Return whether the file has one text on each line, and no header, id or other column."""
    if file.is_parquet or is_json(file):
        return False
    lines = [line.strip() for line in _tabs_between_cells(file, sampled_lines(file))]
    if not lines or lines[0].startswith("<") or what_it_is(file.head()) or any("\t" in line for line in lines):
        return False
    # A table has its separator on most lines, and plain texts have a comma only now and then.
    most_separated = max(sum(separator in line for line in lines) for separator in _SEPARATORS)
    if not file.is_workbook and 2 * most_separated > len(lines):
        return False
    cells = [re.split(f"[{_SEPARATORS}]", line) for line in lines[: limits.HEADER_LINES]]
    if find_roles(cells[0], roles) or any(len(find_roles(row, roles)) > 1 for row in cells):
        return False
    return len(lines) == 1 or not all(map(_LEADING_ID.match, lines))


def plain_lines(file: TextFile) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text."""
    for number, line in data_lines(_tabs_between_cells(file, file.lines())):
        text = line.strip()
        if "\t" in text:
            raise file.error(number, "the line has a tab, and those at the start have none. Give the file a header.")
        yield number, text
