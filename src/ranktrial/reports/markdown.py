"""A written report as Markdown, and as HTML for a notebook."""

import html
import re
from collections.abc import Iterable

from ranktrial.errors import printable
from ranktrial.reports.blocks import Block, Bullets, Cell, Commands, Paragraph, Section

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_WOULD_MENTION = re.compile(r"(?<!\w)@(?=\w)")


def markdown_text(text: str) -> str:
    """Escape text so that it adds no markup, breaks no table and mentions nobody in a pull request."""
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(" ".join(text.split())))
    escaped = re.sub(r"&(?=#?\w+;)", "&amp;", escaped)
    escaped = re.sub(r"<(?=[A-Za-z/!?])|^>", lambda match: html.escape(match[0]), escaped)
    return _WOULD_MENTION.sub("@&#8203;", re.sub(r"^#", r"\\#", escaped))


def to_markdown(title: str, sections: Iterable[Section]) -> str:
    parts = [f"# {markdown_text(title)}"]
    for section in sections:
        if section.title:
            parts.append(f"## {markdown_text(section.title)}")
        parts += map(markdown_block, section.blocks)
    return "\n\n".join(parts) + "\n"


def markdown_block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return f"**{markdown_text(block.text)}**" if block.strong else markdown_text(block.text)
    if isinstance(block, Bullets):
        return "\n".join(f"- {markdown_text(item)}" for item in block.items)
    if isinstance(block, Commands):
        return "\n".join(f"    {printable(part)}" for line in block.lines for part in line.splitlines())
    lines = [
        [markdown_text(column.title) for column in block.columns],
        ["---" if column.is_text else "---:" for column in block.columns],
        *(list(map(_markdown_cell, row)) for row in block.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _markdown_cell(cell: Cell) -> str:
    if not cell.pieces[1].strip():
        return (f"**{cell.text}**" if cell.best else markdown_text(cell.text)) + cell.arrow
    before, shared, after = map(_keeping_outer_spaces, cell.pieces)
    return f"{before}<b>{shared}</b>{after}"  # Asterisks do not work within a word.


def _keeping_outer_spaces(text: str) -> str:
    """Escape a piece of a cell, but keep a space at either end of it."""
    leading = " " if text[:1].isspace() else ""
    trailing = " " if len(text) > 1 and text[-1].isspace() else ""
    return leading + markdown_text(text) + trailing


def to_notebook_html(title: str, sections: Iterable[Section]) -> str:
    from markdown_it import MarkdownIt

    return str(MarkdownIt("commonmark", {"html": False}).enable("table").render(to_markdown(title, sections)))
