"""The parts that a report is made of, how its numbers are written, and what its terms mean.

Every format draws these parts, and none parses a figure from its text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ranktrial.comparison.behaviour import JACCARD, RBO
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError
from ranktrial.scoring.measures import direction, parse_measure


@dataclass(frozen=True)
class View:
    """What a reader looks at: a report, and the candidate and the measure that are chosen in it."""

    folder: Path | None = None
    """The folder of the report, if it is another than this one."""
    candidate: str | None = None
    measure: str | None = None


@dataclass(frozen=True)
class Paragraph:
    text: str
    strong: bool = False
    view: View | None = None
    """Where the page links it to."""


@dataclass(frozen=True)
class Bullets:
    items: list[str]


class Points(Bullets):
    """Bullets of prose, which the terminal wraps. It keeps other bullets on one line each, for grep."""


@dataclass(frozen=True)
class Commands:
    """Shell commands for the reader to copy, which are therefore never wrapped."""

    lines: list[str]


@dataclass(frozen=True)
class Cell:
    text: str = ""
    value: float | None = None
    """The unrounded figure, by which the page sorts."""
    best: bool = False
    tone: str = ""
    """Whether a change is `good`, `bad` or `flat`."""
    run: str | None = None
    """The run that the cell names."""
    qid: str | None = None
    """The query that the cell names."""
    view: View | None = None
    """Where the cell's link leads, if not to the report as it opens."""
    share: float | None = None
    """The length of a bar beside the figure, from 0 to 1."""
    mark: str = ""
    """`good` or `bad` if the figure differs significantly from the baseline's."""
    beats: str = ""
    """The letters of the runs whose figure it significantly beats."""
    highlight: tuple[int, int] = (0, 0)
    """The start and end of the text that two spans share."""

    @property
    def pieces(self) -> tuple[str, str, str]:
        """Return the text before, within and after the highlight."""
        start, end = self.highlight
        return self.text[:start], self.text[start:end], self.text[end:]

    @property
    def arrow(self) -> str:
        return {"good": "↑", "bad": "↓"}.get(self.mark, "")


@dataclass(frozen=True)
class Column:
    title: str
    is_text: bool = False
    lower_is_better: bool = False
    run: str | None = None
    """The run that the column is about."""
    group: str = ""
    """The start of the title, which neighbouring columns share."""
    is_prose: bool = False
    is_optional: bool = False
    """Whether a terminal that is too narrow for it leaves it out."""


@dataclass(frozen=True)
class Table:
    """A table whose first column names the rows."""

    columns: list[Column]
    rows: list[list[Cell]]

    @property
    def lettered(self) -> set[int]:
        """The columns in which some figure has letters. They align left, so that their digits still line up."""
        return {index for row in self.rows for index, cell in enumerate(row) if cell.beats}

    def keeping(self, wanted: Callable[[Column], bool]) -> "Table":
        """Return the table with only the wanted columns."""
        kept = [index for index, column in enumerate(self.columns) if wanted(column)]
        return Table([self.columns[index] for index in kept], [[row[index] for index in kept] for row in self.rows])

    def without(self, *titles: str) -> "Table":
        """Return the table without these columns. A run that happens to have such a name keeps its column."""
        return self.keeping(lambda column: column.run is not None or column.title not in titles)

    def needing_only(self, *titles: str) -> "Table":
        """Return the table with every column optional but the first, these, and those of the runs."""
        first, *others = self.columns
        optional = (replace(one, is_optional=one.run is None and one.title not in titles) for one in others)
        return replace(self, columns=[first, *optional])

    def unmarked(self) -> "Table":
        """Return the table with no cell marked as the best."""
        return replace(self, rows=[[replace(cell, best=False) for cell in row] for row in self.rows])

    def in_order(self, runs: Sequence[str]) -> "Table":
        """Return the table with its rows, each of which names a run, in the order of `runs`."""
        return replace(self, rows=sorted(self.rows, key=lambda row: runs.index(row[0].run or "")))

    def transposed(self, corner: str) -> "Table":
        """Return the table with rows and columns swapped, and `corner` as the title of the first column."""
        columns = [Column(corner, is_text=True), *(Column(row[0].text, run=row[0].run) for row in self.rows)]
        names = (Cell(column.title) for column in self.columns[1:])
        return Table(columns, [[name, *(row[index] for row in self.rows)] for index, name in enumerate(names, 1)])

    def beside(self, other: "Table") -> "Table":
        """Join another table's columns on the names of the rows, with blanks where it lacks a row."""
        by_name = {row[0].text: row[1:] for row in other.rows}
        blank = [Cell()] * (len(other.columns) - 1)
        return Table(self.columns + other.columns[1:], [row + by_name.get(row[0].text, blank) for row in self.rows])


Block = Paragraph | Bullets | Commands | Table


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    caption: str
    svg: str
    """The markup that goes into the page."""
    as_file: Callable[[str], bytes]
    """A function that returns the chart as an `svg`, `pdf` or `png` file."""


@dataclass(frozen=True)
class Widget:
    """An interactive part of the page, which has a template of its own."""

    template: str
    variables: Mapping[str, object]


@dataclass(frozen=True)
class Section:
    """A titled part of a report. The page shows a leading paragraph beside the title."""

    title: str
    blocks: list[Block]
    brief: bool = False
    """Whether the terminal shows it without --verbose."""
    in_short: list[Block] | None = None
    """What the terminal then shows, if not all the blocks."""
    key: str = ""
    """Its id in the page, which links name."""
    notice: str = ""
    """`good`, `bad`, `warn` or `hint` lifts it to the top of the page, in a box of that colour."""
    charts: Sequence[Chart] = ()
    widget: Widget | None = None
    """Only the page draws the charts and the widget."""
    caveat: str = ""
    """A few words beside the title, if the section rests on other labels than the verdict does."""
    is_folded: bool = False
    """Whether the page shows only its title until it is opened."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.caveat})" if self.title and self.caveat else self.title


def in_brief(sections: Iterable[Section]) -> list[Section]:
    """Return what the terminal shows of these sections without --verbose."""
    return [one if one.in_short is None else replace(one, blocks=one.in_short) for one in sections if one.brief]


def figure(value: float | None, digits: int = 4) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def signed(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.4f}"


def signed_percent(share: float) -> str:
    return ("-" if share < 0 else "+") + percent(abs(share))


def format_p(p_value: float | None) -> str:
    return "<0.0001" if p_value is not None and p_value < 0.0001 else figure(p_value)


def percent(share: float | None) -> str:
    """Write a share as a percentage, without rounding a little to 0% or nearly all to 100%."""
    if share is None:
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{share:.1%}"


def size_text(size: int | None) -> str:
    """Write a number of bytes in kB, MB or GB."""
    if size is None:
        return "n/a"
    if size < 1e6:
        return f"{size / 1e3:.0f} kB"
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def tone_of(delta: float | None, measure: str) -> str:
    """Return whether a change in a measure is `good`, `bad` or `flat`."""
    if not delta:
        return "flat"
    return "good" if delta * direction(measure) > 0 else "bad"


_COLUMNS = {
    "change": "the candidate's figure minus the baseline's",
    "95% interval": "the confidence interval: where the true change likely lies",
    "p": "the chance of so large a change by luck alone; under 0.05 is significant",
    "p (Holm)": "the chance of so large a change by luck alone, corrected for the number of candidates",
    "better": "the number of queries that improved",
    "p50 ms": "the median time of a query, in milliseconds",
    "p95 ms": "the time within which 95% of the queries finish",
    "mean ms": "the mean time of a query, in milliseconds",
    "true hits found": "the share of the truth's top hits that are among as many of this run's",
    "text embedded": "the share of the corpus's tokens that the embedding model read; it cut off the rest",
    "Kendall's tau": "how alike the two orders of the runs are: 1 is the same order, and -1 its reverse",
    "index": "the size of the index on disk",
    "top ten changed": "the queries whose first ten hits, or their order, differ from the baseline's",
    JACCARD: "the share of documents that are in both top tens, in any order; 1 is the same documents",
    RBO: "rank-biased overlap: how alike the two top tens are, where the first ranks count most; 1 is equal",
    "step": "the change since the job before",
    "changed": "what differs from the job before: the labels, the corpus, the queries or keys of the config",
    "not in the run": "queries that have labels and no line in the run",
    "never judged": "queries with no label, which cannot be scored",
    "nothing relevant": "queries whose labels are all 0",
}


@cache
def meaning_of(term: str) -> str | None:
    """Explain a column's title or a measure, or return None if the term is neither."""
    if term in _COLUMNS:
        return _COLUMNS[term]
    try:
        return parse_measure(term.partition(" (depth")[0]).description
    except InputError:
        return None


def relevant_labels(conventions: Conventions) -> str:
    """Say which labels count as relevant."""
    lowest = conventions.min_relevance
    return "a label above 0" if lowest is None else f"a label of {lowest:g} or more"
