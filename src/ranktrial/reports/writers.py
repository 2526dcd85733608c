"""The writers of text formats: Markdown, LaTeX, CSV with unrounded figures, JUnit XML, and trec_eval's lines."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple
from xml.etree import ElementTree

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.behaviour import OVERLAPS
from ranktrial.comparison.gates import GateResult
from ranktrial.core.scores import Conventions, Scores
from ranktrial.errors import printable
from ranktrial.formats.cells import escape_id
from ranktrial.formats.labels import spreadsheet_csv
from ranktrial.reports.blocks import Block, Bullets, Cell, Commands, Paragraph, Section, Table
from ranktrial.scoring.measures import Measure, parse_measure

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
            parts.append(f"## {markdown_text(section.heading)}")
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
        ["---:" if is_right else "---" for is_right in _align_right(block)],
        *(list(map(_markdown_cell, row)) for row in block.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _align_right(table: Table) -> list[bool]:
    lettered = table.lettered
    return [not column.is_text and index not in lettered for index, column in enumerate(table.columns)]


def _markdown_cell(cell: Cell) -> str:
    if not cell.pieces[1].strip():
        marks = f"<sup>{cell.beats}</sup>" if cell.beats else cell.arrow
        return (f"**{cell.text}**" if cell.best else markdown_text(cell.text)) + marks
    before, shared, after = map(_keeping_outer_spaces, cell.pieces)
    return f"{before}<b>{shared}</b>{after}"  # Asterisks do not work within a word.


def _keeping_outer_spaces(text: str) -> str:
    """Escape a piece of a cell, but keep a space at either end of it."""
    leading = " " if text[:1].isspace() else ""
    trailing = " " if len(text) > 1 and text[-1].isspace() else ""
    return leading + markdown_text(text) + trailing


def to_notebook_html(title: str, sections: Iterable[Section]) -> str:
    from markdown_it import MarkdownIt

    # The only tags in the Markdown are ours, since `markdown_text` escapes any other.
    return str(MarkdownIt("commonmark", {"html": True}).enable("table").render(to_markdown(title, sections)))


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
    shape = "".join("r" if is_right else "l" for is_right in _align_right(table))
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
    marks = rf"\textsuperscript{{{cell.beats}}}" if cell.beats else _LATEX_MARKS.get(cell.mark, "")
    return (rf"\textbf{{{text}}}" if cell.best else text) + marks


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


_TERMINAL_CODE_STARTS = re.compile(r"[\x1b\x80-\x9f]")
"""The only characters that are replaced in CSV, since programs look rows up by name."""


def matrix_rows(findings: Findings) -> list[dict[str, object]]:
    """Return a row for each run, with its means, changes, p-values, latency and index size."""
    rows = []
    for name, scores in findings.per_query.items():
        row: dict[str, object] = {"run_name": name, **scores.means()}
        overlap = findings.behaviour.overlaps.get(name)
        if overlap and not findings.is_labelled:
            row |= {figure: overlap.mean(figure) for figure in OVERLAPS}
        tests = findings.comparison.tests.get(name, {}) if findings.comparison else {}
        for measure, test in tests.items():
            row |= {f"delta_{measure}": test.delta, f"p_adjusted_{measure}": test.p_adjusted}
        if job := findings.runs[name].job:
            row |= {"p50_ms": job.latency.p50_ms, "p95_ms": job.latency.p95_ms}
            row["index_size_bytes"] = job.index and job.index.size_bytes
        rows.append(row)
    return rows


def csv_text(rows: list[dict[str, object]]) -> str:
    """Write rows as CSV, with the columns in the order of the fullest row."""
    header = list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row))
    cells = [[row.get(key) for key in header] for row in rows]
    return _TERMINAL_CODE_STARTS.sub("\ufffd", spreadsheet_csv([header, *cells]))


_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def junit(gates: list[GateResult], failures: dict[str, str], undecided: Sequence[str] = ()) -> str:
    """Write a test case for each gate, an error for each job that failed, and a skip for each undecided verdict."""
    counts = {
        "tests": len(gates) + len(failures) + len(undecided),
        "failures": sum(not gate.passed for gate in gates),
        "errors": len(failures),
        "skipped": len(undecided),
    }
    root = ElementTree.Element("testsuites", name="ranktrial")
    attributes = {"name": "ranktrial"} | {key: str(count) for key, count in counts.items()}
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for gate in gates:
        case = ElementTree.SubElement(suite, "testcase", classname=gate.run_name, name=gate.gate)
        if not gate.passed:
            ElementTree.SubElement(case, "failure", message=gate.detail)
        ElementTree.SubElement(case, "system-out").text = gate.detail
    for label, message in failures.items():
        case = ElementTree.SubElement(suite, "testcase", classname=label, name="the job finishes")
        ElementTree.SubElement(case, "error", message=message)
    for sentence in undecided:
        case = ElementTree.SubElement(suite, "testcase", classname="ranktrial", name="the verdict is decided")
        ElementTree.SubElement(case, "skipped", message=sentence)
    ElementTree.indent(root)
    body = _NOT_IN_XML.sub("\ufffd", printable(ElementTree.tostring(root, encoding="unicode")))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


_TREC_EVAL_ORDER = (
    "num_q", "num_ret", "num_rel", "num_rel_ret", "map", "gm_map", "Rprec", "bpref", "recip_rank", "iprec_at_recall",
    "P", "recall", "ndcg", "ndcg_cut", "map_cut", "success", "set_P", "set_recall", "set_F", "rbp",
)  # fmt: skip


def trec_eval_lines(run_id: str, scores: Scores, per_query: bool) -> Iterator[str]:
    """Yield the lines that trec_eval would print for a run: each query's if asked, and then the means."""
    means = scores.means()
    named = {key: _trec_eval_name(parse_measure(key), scores.conventions) for key in means}
    keys = sorted(means, key=lambda key: (named[key].position, named[key].cutoff))
    if per_query:
        columns = scores.columns()
        for qid, row in sorted((qid, row) for row, qid in enumerate(scores.qids)):
            for key in keys:
                if key in columns and not math.isnan(value := columns[key][row]):
                    text = f"{value:.0f}" if key in scores.totals else f"{value:6.4f}"
                    yield _trec_eval_line(named[key].name, escape_id(qid), text)
    yield _trec_eval_line("runid", "all", escape_id(run_id))
    for key in keys:
        mean = means[key]
        if mean is not None:
            yield _trec_eval_line(named[key].name, "all", str(mean) if isinstance(mean, int) else f"{mean:6.4f}")


class _TrecEvalName(NamedTuple):
    name: str
    position: int = len(_TREC_EVAL_ORDER)
    cutoff: float = 0


def _trec_eval_name(measure: Measure, conventions: Conventions) -> _TrecEvalName:
    """Return a measure's name and position in trec_eval. One that trec_eval lacks keeps its name, and comes last."""
    definition = measure.definition
    if definition.trec_eval == "iprec_at_recall" and measure.meaning == Measure(measure.name, p=measure.p):
        position = _TREC_EVAL_ORDER.index("iprec_at_recall")
        return _TrecEvalName(f"iprec_at_recall_{measure.p:.2f}", position, measure.p or 0)
    if definition.graded and definition.trec_eval and conventions.gain != "linear" and not measure.spelling:
        return _TrecEvalName(str(measure._replace(gain=conventions.gain)))
    family = definition.trec_eval_cut if measure.k else definition.trec_eval
    if family is None or measure.spelling or conventions.labels != "documents":
        return _TrecEvalName(str(measure).replace(" ", ""))
    position = _TREC_EVAL_ORDER.index(family) if family in _TREC_EVAL_ORDER else len(_TREC_EVAL_ORDER)
    return _TrecEvalName(f"{family}_{measure.k}" if measure.k else family, position, measure.k or 0)


def _trec_eval_line(name: str, qid: str, value: str) -> str:
    return f"{name:<22}\t{qid}\t{value}\n"
