"""A report's sections, laid out for a terminal."""

import io
import textwrap
from collections.abc import Iterable, Iterator
from itertools import pairwise

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ranktrial.errors import printable
from ranktrial.reports.blocks import Block, Bullets, Cell, Commands, Paragraph, Points, Section, Table, in_brief

UNLIMITED_WIDTH = 10_000
_USUAL_WIDTH = 80
_NARROWEST_LABEL = 24
_GAP = 3


def safe_text(text: str, style: str = "") -> Text:
    """Return text in which no markup or terminal code of the user's takes effect."""
    return Text(printable(text), style=style)


def plain_text(sections: Iterable[Section], verbose: bool = False) -> str:
    """Return what a pipe receives from a command that shows these sections."""
    text = io.StringIO()
    console = Console(file=text, width=UNLIMITED_WIDTH, force_terminal=False, force_jupyter=False)
    print_sections(console, sections, verbose)
    return text.getvalue()


def print_sections(console: Console, sections: Iterable[Section], verbose: bool = False) -> None:
    """Print the sections in brief, or all of them. Warnings and failures are left for standard error."""
    for section in sections if verbose else in_brief(sections):
        if section.key in ("warnings", "failures"):
            continue
        if section.title:
            console.print(safe_text(section.heading, "bold"), soft_wrap=True)
        for block, following in pairwise([*section.blocks, None]):
            _print_block(console, block)
            if not (isinstance(block, Paragraph) and isinstance(following, Points | Commands | Table)):
                console.print()


def _print_block(console: Console, block: Block | None) -> None:
    if isinstance(block, Table):
        for number, part in enumerate(_fitted(_without_what_overflows(block, console.width), console.width)):
            console.line(min(number, 1))
            console.print(part)
    elif isinstance(block, Points):
        for item in block.items:
            lines = textwrap.wrap(item, console.width - 2, break_long_words=False, break_on_hyphens=False)
            console.print(safe_text("- " + "\n  ".join(lines)), soft_wrap=True)
    elif isinstance(block, Bullets):
        for item in block.items:
            console.print(safe_text(item, {"PASS": "green", "FAIL": "bold red"}.get(item[:4], "")), soft_wrap=True)
    elif isinstance(block, Commands):
        for line in block.lines:
            console.print(safe_text(f"  {line}"), soft_wrap=True)
    elif block:
        console.print(safe_text(block.text, "bold" if block.strong else ""))


def _widths(table: Table) -> list[int]:
    """Return each column's width, with the gap that follows it."""
    titles = [column.title for column in table.columns]
    texts = (list(map(_marked, row)) for row in table.rows)
    return [max(map(cell_len, column)) + _GAP for column in zip(titles, *texts, strict=True)]


def _without_what_overflows(table: Table, width: int) -> Table:
    """Drop optional columns, from the right, until the table fits. A pipe has no width, and gets the usual one."""
    room = (_USUAL_WIDTH if width == UNLIMITED_WIDTH else width) + _GAP
    widths = dict(enumerate(_widths(table)))
    for index, column in reversed(list(enumerate(table.columns))):
        if column.is_optional and sum(widths.values()) > room:
            del widths[index]
    return Table([table.columns[index] for index in widths], [[row[index] for index in widths] for row in table.rows])


def _marked(cell: Cell) -> str:
    return f"{cell.text} {cell.beats}" if cell.beats else cell.text + cell.arrow


def _style_of(cell: Cell) -> str:
    return "bold green" if cell.best else {"good": "green", "bad": "red"}.get(cell.tone, "")


def _fitted(table: Table, width: int) -> Iterator[RichTable]:
    """Fit a table to a width. A figure is never cut: labels fold, and spare columns go to another table."""
    titles, widths = [column.title for column in table.columns], _widths(table)
    width += _GAP  # The last column has none.
    room = width - min(widths[0], max(_NARROWEST_LABEL, width - sum(widths[1:]), width // 2 - 4))
    lettered = table.lettered
    groups: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        if groups[-1] and sum(widths[c] for c in groups[-1]) + widths[column] > room:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        part = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        part.add_column(safe_text(titles[0]), overflow="fold")
        for column in group:
            if table.columns[column].is_text:
                part.add_column(safe_text(titles[column]), overflow="fold")
            else:
                part.add_column(
                    safe_text(titles[column]), justify="left" if column in lettered else "right", no_wrap=True
                )
        for row in table.rows:
            part.add_row(*(safe_text(_marked(row[c]), _style_of(row[c])) for c in (0, *group)))
        yield part
