"""A written report as Markdown, and as HTML for a notebook."""

import html
import re
from collections.abc import Iterable

from ranktrial.errors import printable
from ranktrial.reports.blocks import Block, Bullets, Cell, Commands, Paragraph, Section

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_WOULD_MENTION = re.compile(r"(?<!\w)@(?=\w)")


def markdown_text(text: str) -> str:
    """Users' text stays text: no markup, no broken table, and nobody notified by a pull request."""
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(" ".join(text.split())))
    escaped = re.sub(r"&(?=#?\w+;)", "&amp;", escaped)
    escaped = re.sub(r"<(?=[A-Za-z/!?])|^>", lambda match: html.escape(match[0]), escaped)
    return _WOULD_MENTION.sub("@&#8203;", re.sub(r"^#", r"\\#", escaped))


def to_markdown(title: str, sections: Iterable[Section]) -> str:
    parts = [f"# {markdown_text(title)}"]
    for section in sections:
        parts += [f"## {markdown_text(section.title)}"] if section.title else []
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
        *(list(map(_cell_text, row)) for row in block.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell_text(cell: Cell) -> str:
    if not cell.pieces[1].strip():
        return (f"**{cell.text}**" if cell.best else markdown_text(cell.text)) + cell.arrow
    # Asterisks would not hold within a word.
    before, shared, after = (
        " " * part[:1].isspace() + markdown_text(part) + " " * part[1:][-1:].isspace() for part in cell.pieces
    )
    return f"{before}<b>{shared}</b>{after}"


def to_notebook_html(title: str, sections: Iterable[Section]) -> str:
    from markdown_it import MarkdownIt

    return str(MarkdownIt("commonmark", {"html": False}).enable("table").render(to_markdown(title, sections)))
