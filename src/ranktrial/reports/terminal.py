"""A report's sections, laid out for a terminal."""

import io
import textwrap
from collections.abc import Iterable, Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ranktrial.errors import printable
from ranktrial.reports.blocks import Bullets, Cell, Commands, Points, Section, Table

UNLIMITED_WIDTH = 10_000
_NARROWEST_LABEL = 24


def safe_text(text: str, style: str = "") -> Text:
    """Return text in which no markup or terminal code of the user's takes effect."""
    return Text(printable(text), style=style)


def plain_text(sections: Iterable[Section]) -> str:
    """Return what a pipe receives from a command that shows these sections."""
    text = io.StringIO()
    console = Console(file=text, width=UNLIMITED_WIDTH, force_terminal=False, force_jupyter=False)
    print_sections(console, sections)
    return text.getvalue()


def print_sections(console: Console, sections: Iterable[Section]) -> None:
    """Print the brief sections."""
    for section in sections:
        if not section.brief:
            continue
        if section.title:
            console.print(safe_text(section.title, "bold"), soft_wrap=True)
        for block in section.blocks:
            if isinstance(block, Table):
                for part in _fitted(block, console.width):
                    console.print(part)
                    console.print()
                continue
            if isinstance(block, Points):
                for item in block.items:
                    lines = textwrap.wrap(item, console.width - 2, break_long_words=False, break_on_hyphens=False)
                    console.print(safe_text("- " + "\n  ".join(lines)), soft_wrap=True)
            elif isinstance(block, Bullets):
                for item in block.items:
                    style = {"PASS": "green", "FAIL": "bold red"}.get(item[:4], "")
                    console.print(safe_text(item, style), soft_wrap=True)
            elif isinstance(block, Commands):
                for line in block.lines:
                    console.print(safe_text(f"  {line}"), soft_wrap=True)
            else:
                console.print(safe_text(block.text, "bold" if block.strong else ""))
            console.print()


def _marked(cell: Cell) -> str:
    return f"{cell.text} {cell.beats}" if cell.beats else cell.text + cell.arrow


def _fitted(table: Table, width: int) -> Iterator[RichTable]:
    """Fit a table to a width. A figure is never cut: labels fold, and spare columns go to another table."""
    titles = [column.title for column in table.columns]
    texts = (list(map(_marked, row)) for row in table.rows)
    widths = [max(map(cell_len, column)) + 3 for column in zip(titles, *texts, strict=True)]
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
            part.add_row(*(safe_text(_marked(row[c]), "bold green" if row[c].best else "") for c in (0, *group)))
        yield part
