"""Finding which column of a run file is which."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice

from ranktrial.errors import InputError, some_of
from ranktrial.formats.text.cells import DOC_ID, QUERY_ID, QUERY_TEXT, is_number
from ranktrial.formats.text.delimited import DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text.text_file import TextFile

TREC_COLUMNS = {"qid": 0, "doc": 2, "rank": 3, "score": 4}
_SWAPPED = "This looks like qrels: are the run and the qrels swapped?"


def _columns_by_position(cells: list[str]) -> dict[str, int] | None:
    """Return the roles of the cells in a row that has no header, or None if it fits no layout.

    Four cells are taken for a label, until `sniff_run` distinguishes ColBERT's rankings from qrels.
    """
    if len(cells) >= 6 and is_number(cells[3]) and (is_number(cells[4]) or cells[1].upper() == "Q0"):
        return TREC_COLUMNS | {"tag": 5}
    if len(cells) == 5 and is_number(cells[3]) and is_number(cells[4]):
        return TREC_COLUMNS
    if len(cells) == 3 and is_number(cells[2]):
        return {"qid": 0, "doc": 1, "rank": 2}
    if len(cells) == 4 and is_number(cells[3]):
        return {"label": 3}
    return None


RUN_TABLE = TableKind(
    expected="'qid Q0 doc rank score tag', 'qid doc rank [score]', JSON, or a header that names the columns",
    roles={
        "qid": QUERY_ID + QUERY_TEXT,
        "doc": (*DOC_ID, "id"),
        "rank": ("rank", "position", "pos", "ranking", "docposition"),
        "score": ("score", "sim", "similarity"),
        "tag": ("tag", "run", "runid", "runname", "runtag", "system"),
        "label": ("label", "relevance", "rel", "rating", "grade"),
    },
    is_header=lambda found: {"qid", "doc"} <= found.keys() and bool({"rank", "score", "label"} & found.keys()),
    is_partial_header=lambda found: {"qid", "doc"} <= found.keys(),
    positions=_columns_by_position,
)


def has_rank_and_score(rows: Sequence[list[str]]) -> bool:
    """Return whether rows of four cells are ColBERT's rankings and not qrels.

    Qrels repeat their second column, and their third does not count up from 1.
    """
    if any(len(row) != 4 for row in rows) or {row[1].upper() for row in rows} <= {"0", "Q0"}:
        return False
    lists = [list(group) for _, group in groupby(rows, lambda row: row[0])]
    return all(
        [row[2] for row in hits] == list(map(str, range(1, len(hits) + 1)))
        and len({row[1] for row in hits}) == len(hits)
        for hits in lists
    )


def sniff_run(file: TextFile) -> DelimitedFile:
    """Find the layout of a delimited run file, and refuse one that looks like qrels."""
    table = sniff_table(file, RUN_TABLE)
    if table.header is None and table.width == 4 and has_rank_and_score([row for _, row in islice(table.rows(), 200)]):
        return replace(table, columns={"qid": 0, "doc": 1, "rank": 2, "score": 3})
    if not {"rank", "score"} & table.columns.keys():
        raise _no_rank_or_score(table)
    if table.header == ["query-id", "corpus-id", "score"] and "." not in file.head().partition("score")[2][:2000]:
        raise file.error(table.first_line - 1, f"the header is BEIR's, over whole numbers. {_SWAPPED}")
    if table.header is None and table.width == 5:
        # Without tags, only the Q0 shows that these are TREC's columns.
        line, cells = next(table.rows(), (table.first_line, []))
        table.check_width(line, cells)
        if cells[1].upper() not in ("Q0", "0"):
            raise file.error(line, f"five columns are ambiguous. Expected {RUN_TABLE.expected}.")
    return table


def _no_rank_or_score(table: DelimitedFile) -> InputError:
    if table.header:
        line = table.first_line - 1
        cause = f"none of its columns ({some_of(table.header, 12)}) is a rank or score"
        fix = "Name one rank or score."
    else:
        line = table.first_line
        cause = "it has four columns, and the third is no rank that counts up from 1"
        fix = "If it is a run, add a header such as 'qid doc rank score'."
    swapped = f"{_SWAPPED} " if "label" in table.columns else ""
    return table.file.error(line, f"{cause}. {swapped}{fix}")
