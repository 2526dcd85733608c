"""A table for LaTeX. It needs no package, and takes the rules of booktabs where that is loaded."""

from collections.abc import Iterable
from itertools import groupby

from ranktrial.errors import printable
from ranktrial.reports.blocks import Cell, Table

_SPECIAL = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        **{char: f"{{{char}}}" for char in "[]*"},  # At the start of a row, \\ would take them for its own.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "\ufffd": "?",
    }
)
_MARKS = {"good": r"\rlap{$^\uparrow$}", "bad": r"\rlap{$^\downarrow$}"}


def latex_text(text: str) -> str:
    return printable(" ".join(text.split())).translate(_SPECIAL)


def to_latex(table: Table, caption: str) -> str:
    shape = "".join("l" if column.is_text else "r" for column in table.columns)
    rules = "".join(rf"\providecommand{{\{rule}}}{{\hline}}" for rule in ("toprule", "midrule", "bottomrule"))
    heading = rf"\caption{{{latex_text(caption)}}}"
    body = [r"\toprule", *_header(table), r"\midrule", *(_row(map(_cell, row)) for row in table.rows), r"\bottomrule"]
    opening = [r"\begin{table}", r"\centering", rules, heading + r"\smallskip", rf"\begin{{tabular}}{{{shape}}}"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])


def _header(table: Table) -> list[str]:
    titles = _row(latex_text(column.title.removeprefix(column.group)) for column in table.columns)
    if not any(column.group for column in table.columns):
        return [titles]
    groups = ((name, len(list(columns))) for name, columns in groupby(column.group for column in table.columns))
    return [_row(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(name)}}}" for name, width in groups), titles]


def _cell(cell: Cell) -> str:
    text = latex_text(cell.text)
    return (rf"\textbf{{{text}}}" if cell.best else text) + _MARKS.get(cell.mark, "")


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
