"""Quotes in tab-separated prose, which may be a CSV writer's or the text's own."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from ranktrial.formats.text import limits

_IN_QUOTES = r'(?>[^"]|"")*+'
_WHOLE_CELLS = rf'(?>(?:"{_IN_QUOTES}"|(?!")[^\t\n]*+)\t)*+'
_OPENS_QUOTE = re.compile(rf'{_WHOLE_CELLS}"{_IN_QUOTES}')
_KEEPS_QUOTE_OPEN = re.compile(rf'{_IN_QUOTES}(?:"\t{_WHOLE_CELLS}"{_IN_QUOTES})?')


def quoted_groups(lines: Iterable[str]) -> Iterator[list[str]]:
    """Group tab-separated lines: each is alone, or with the lines over which its quoted cell continues."""
    rest, put_back = iter(lines), deque[str]()

    def next_line() -> str | None:
        return put_back.popleft() if put_back else next(rest, None)

    while (line := next_line()) is not None:
        group, size = [line], 0
        is_open = '"' in line and _OPENS_QUOTE.fullmatch(line) is not None
        while is_open and size <= limits.RECORD_BYTES and (more := next_line()):
            group.append(more)
            size += len(more)
            is_open = _KEEPS_QUOTE_OPEN.fullmatch(more) is not None
        if len(group) > 1 and (is_open or csv_cells(group) is None):
            put_back.extendleft(reversed(group[1:]))
            del group[1:]
        yield group


def csv_cells(group: list[str]) -> list[str] | None:
    """Parse tab-separated lines as one row. Return None if no CSV writer could have quoted them so."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.RECORD_BYTES))
    try:
        [cells] = csv.reader(group, delimiter="\t", strict=True)
    except (csv.Error, ValueError):
        return None
    return [cell.strip() for cell in cells]


def lines_like_rows(group: list[str], width: int) -> list[bool]:
    """Return, for each line that is not blank, whether it has the tabs of a whole row."""
    return [line.count("\t") >= width - 1 for line in group if line.strip()]
