"""A table as LaTeX."""

from collections.abc import Iterable
from itertools import groupby

from ranktrial.errors import printable
from ranktrial.reports.blocks import Cell, Table

_LATEX_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        **{char: f"{{{char}}}" for char in "[]*"},  # At the start of a row, \\ would read them as its arguments.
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
_LATEX_MARKS = {"good": r"\rlap{$^\uparrow$}", "bad": r"\rlap{$^\downarrow$}"}


def latex_text(text: str) -> str:
    return printable(" ".join(text.split())).translate(_LATEX_ESCAPES)


def to_latex(table: Table, caption: str) -> str:
    """Write a table for LaTeX. It needs no package, and uses the rules of booktabs if that is loaded."""
    shape = "".join("l" if column.is_text else "r" for column in table.columns)
    rules = "".join(rf"\providecommand{{\{rule}}}{{\hline}}" for rule in ("toprule", "midrule", "bottomrule"))
    heading = rf"\caption{{{latex_text(caption)}}}"
    rows = [_latex_row(map(_latex_cell, row)) for row in table.rows]
    body = [r"\toprule", *_latex_header(table), r"\midrule", *rows, r"\bottomrule"]
    opening = [r"\begin{table}", r"\centering", rules, heading + r"\smallskip", rf"\begin{{tabular}}{{{shape}}}"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])


def _latex_header(table: Table) -> list[str]:
    titles = _latex_row(latex_text(column.title.removeprefix(column.group)) for column in table.columns)
    if not any(column.group for column in table.columns):
        return [titles]
    groups = ((name, len(list(columns))) for name, columns in groupby(column.group for column in table.columns))
    return [_latex_row(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(name)}}}" for name, width in groups), titles]


def _latex_cell(cell: Cell) -> str:
    text = latex_text(cell.text)
    return (rf"\textbf{{{text}}}" if cell.best else text) + _LATEX_MARKS.get(cell.mark, "")


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
