"""The parts that a written report is made of, and their Markdown and notebook forms."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_WOULD_MENTION = re.compile(r"(?<!\w)@(?=\w)")


@dataclass(frozen=True)
class Paragraph:
    text: str
    strong: bool = False


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The first few columns hold text; the rest hold figures."""
    best: set[tuple[int, int]] = field(default_factory=set)


Block = Paragraph | Bullets | Grid


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    brief: bool = False
    """Shown in the terminal too."""


def figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def signed(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.4f}"


def markdown_text(text: str) -> str:
    """Users' text stays text: no markup, no broken table, and nobody notified by a pull request."""
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))
    escaped = re.sub(r"&(?=#?\w+;)", "&amp;", escaped)
    escaped = re.sub(r"<(?=[A-Za-z/!?])|^>", lambda match: html.escape(match[0]), escaped)
    return _WOULD_MENTION.sub("@&#8203;", re.sub(r"^#", r"\\#", escaped))


def to_markdown(title: str, sections: Iterable[Section]) -> str:
    parts = [f"# {markdown_text(title)}"]
    for section in sections:
        parts += [f"## {markdown_text(section.title)}"] if section.title else []
        parts += map(_markdown_block, section.blocks)
    return "\n\n".join(parts) + "\n"


def _markdown_block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return f"**{markdown_text(block.text)}**" if block.strong else markdown_text(block.text)
    if isinstance(block, Bullets):
        return "\n".join(f"- {markdown_text(item)}" for item in block.items)
    lines = [
        list(map(markdown_text, block.header)),
        ["---" if column < block.text_columns else "---:" for column in range(len(block.header))],
        *(
            [f"**{cell}**" if (r, c) in block.best else markdown_text(cell) for c, cell in enumerate(row)]
            for r, row in enumerate(block.rows)
        ),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def to_notebook_html(title: str, sections: Iterable[Section]) -> str:
    from markdown_it import MarkdownIt  # It comes with rich.

    return str(MarkdownIt("commonmark", {"html": False}).enable("table").render(to_markdown(title, sections)))
