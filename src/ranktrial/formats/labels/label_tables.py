"""Labels in delimited text: TREC's qrels and prels, a sheet, and any table whose header names its columns."""

from dataclasses import replace

from ranktrial.core.labels import HUMAN, Qrels
from ranktrial.errors import InputError, some_of
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.label_columns import LabelColumns
from ranktrial.formats.labels.pair_keys import KEY, restored
from ranktrial.formats.quepid_tables import quepid_rows
from ranktrial.formats.runs.run_tables import RUN_TABLE, has_rank_and_score
from ranktrial.formats.text.cells import (
    DOC_ID,
    LABEL,
    QUERY_ID,
    QUERY_TEXT,
    find_roles,
    is_number,
    plain_name,
    unescape_id,
)
from ranktrial.formats.text.delimited import DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text.text_file import TextFile

SWAPPED = "This looks like a run: are the run and the qrels swapped?"
_LONGEST_LABEL_SCALE = 6
_SAMPLE_ROWS = 1000
_LABEL_DETAILS = ("source", "reason", "top_grade")
_TableRows = list[tuple[int, list[str]]]


def _qrels_positions(row: list[str]) -> dict[str, int] | None:
    """Return the roles in a row of qrels or prels. A run's row gets only a rank, to be refused as swapped."""
    if len(row) in (3, 4) and is_number(row[-1]):
        return {"qid": 0, "doc": len(row) - 2, "label": len(row) - 1}
    if len(row) == 5 and all(map(is_number, row[2:])) and row[1].upper() not in ("0", "Q0") and row[3].isdecimal():
        return {"qid": 0, "doc": 1, "label": 2, "probability": 4}
    if len(row) == 4 and row[1].upper() in ("0", "Q0"):  # Its labels may be words.
        return {"qid": 0, "doc": 2, "label": 3}
    is_run = len(row) >= 5 and is_number(row[3]) and is_number(row[4]) and row[1].upper() in ("0", "Q0")
    return {"rank": 3} if is_run else None


def _names_a_pair(found: dict[str, int]) -> bool:
    return "doc" in found and bool({"qid", "text"} & found.keys())


QRELS_TABLE = TableKind(
    expected=(
        "'qid 0 doc label', 'qid doc label', prels, RankLib lines, a header such as 'query,docid,rating', "
        "or a judgment tool's export"
    ),
    roles={
        "qid": QUERY_ID,
        "text": QUERY_TEXT,
        "doc": (*DOC_ID, "id"),
        "label": LABEL,
        "score": ("score",),
        "rank": ("rank",),
    },
    is_header=lambda found: _names_a_pair(found) and len(found) > 2,
    is_partial_header=_names_a_pair,
    positions=_qrels_positions,
    own_columns=frozenset({"query", "docid", "rating"}),
)


def read_quepid_table(file: TextFile, collector: LabelCollector) -> None:
    """Add the ratings of Quepid's detailed export."""
    rows = list(quepid_rows(file))
    if rows and "rating" not in rows[0][1]:
        raise file.error(None, f"it is a snapshot, which has no ratings. {SWAPPED}")
    collector.survey(((line, row["rating"]) for line, row in rows), decimal_comma_is_usual=True)
    for line, row in rows:
        qid = collector.query(line, row["query"])
        if row["rating"]:
            collector.add(line, qid, row["doc"], row["rating"])


def read_table(file: TextFile, collector: LabelCollector) -> None:
    """Add the labels of TREC qrels, prels, a sheet, or any table whose header names its columns."""
    words = {word.casefold() for word in collector.reading.label_map}

    def positions(row: list[str]) -> dict[str, int] | None:
        return _qrels_positions([*row[:-1], "0"] if row and row[-1].casefold() in words else row)

    table = sniff_table(file, replace(QRELS_TABLE, positions=positions))
    at = table.columns
    if "label" not in at and "rank" in at:
        found = "there is a rank column and no label" if table.header else "its lines have a rank and a score"
        raise file.error(table.first_line, f"{found}. {SWAPPED}")
    columns = LabelColumns.of(table) if _is_bare(table) and collector.source == HUMAN else None
    rows = columns.sample_rows(_SAMPLE_ROWS) if columns else _checked_rows(table)
    if "label" not in at and "score" not in at:
        _read_raters(table, rows, collector, words)
        return
    if table.header is None and table.width == 4:
        _refuse_other_shapes(table, rows, collector.reading.conflicts)
    if "probability" in at:
        file.warn("it was read as prels. The measures take its labels as they are, and not their sampling weights.")
    if columns:
        collector.take_columns(columns.grades(collector))
    else:
        _read_labels(table, rows, collector)
    if table.header is None and table.width == 3 and _look_like_ranks(collector.collected().labels.qrels):
        raise file.error(
            None, f"each query's labels count up like ranks. {SWAPPED} If not, add 'qid doc label' on top."
        )


def _is_bare(table: DelimitedFile) -> bool:
    """Return whether the table has only two ids and a label, with no query text or label source."""
    roles = table.columns.keys()
    others = {plain_name(name) for index, name in enumerate(table.header or ()) if index not in table.columns.values()}
    has_label = not roles.isdisjoint(["label", "score"])
    return has_label and "text" not in roles and not table.free_text and others <= {"iteration", "q0"}


def _checked_rows(table: DelimitedFile) -> _TableRows:
    """Return all rows, each checked to have every column."""
    rows = list(table.rows())
    for line, row in rows:
        # Quepid writes a query that has no rating as a single cell.
        if len(row) == 1 and table.columns.get("text") == 0 and line != rows[-1][0]:
            row += [""] * (table.width - 1)
            table.file.warn("a line with one cell was read as a query that has no rating.")
        table.check_width(line, row)
    return rows


def _read_labels(table: DelimitedFile, rows: _TableRows, collector: LabelCollector) -> None:
    at, header = table.columns, table.header or []
    label_at = at.get("label", at.get("score", 0))
    extras = {name: index for index, name in enumerate(header) if name and index not in at.values()}
    details = {name.lower(): index for name, index in extras.items() if name.lower() in _LABEL_DETAILS}
    key_at, query_at = extras.get(KEY), at.get("qid", at.get("text", 0))
    rivals = [name for name in extras if plain_name(name) in LABEL]
    if rivals and key_at is None:
        later = " further right" if header[label_at] in rivals else ""
        table.file.warn(f"its labels were read from '{header[label_at]}', not from {some_of(rivals)}{later}.")
    if "title" in extras and "text" in extras:  # From the title on, a sheet's columns describe the document.
        extras = {name: index for name, index in extras.items() if index < extras["title"]}
    collector.survey(((line, row[label_at]) for line, row in rows), table.separator == ";")
    for line, row in rows:
        if key_at is not None:
            row[query_at], row[at["doc"]] = restored(row[query_at], row[at["doc"]], row[key_at])
        qid, doc = row[at["qid"]] if "qid" in at else None, row[at["doc"]]
        if "text" in at:
            qid = collector.query(line, row[at["text"]], qid, {name: row[index] for name, index in extras.items()})
            if not row[label_at]:
                continue  # Quepid lists unrated pairs too.
        elif table.is_trec:
            qid, doc = unescape_id(qid or ""), unescape_id(doc)
        collector.add(line, qid, doc, row[label_at], row={name: row[index] for name, index in details.items()})


def _read_raters(table: DelimitedFile, rows: _TableRows, collector: LabelCollector, words: set[str]) -> None:
    """Read a Quepid book's CSV, which has a column for each judge, named after the judge."""
    header, at = table.header or [], table.columns
    if "rank" in find_roles(header, RUN_TABLE.roles):
        raise table.file.error(table.first_line - 1, f"its columns are {some_of(header, 12)}. {SWAPPED}")
    others = {index: {row[index] for _, row in rows} - {""} for index in range(len(header)) if index not in at.values()}
    raters = [index for index, given in others.items() if any(_is_rating(cell, words) for cell in given)]
    if at.keys() != {"text", "doc"} or not raters:
        raise _no_label_error(table)
    collector.survey((line, row[index]) for line, row in rows for index in raters if "|" not in row[index])
    for line, row in rows:
        ratings = (rating for index in raters for rating in row[index].split("|"))
        collector.add_mean(line, collector.query(line, row[at["text"]]), row[at["doc"]], ratings)
    names = some_of(header[index] for index in raters)
    table.file.warn(f"no column is named rating, so {names} were read as raters. A pair takes their mean.")


def _is_rating(cell: str, words: set[str]) -> bool:
    return is_number(cell.partition("|")[0]) or cell.casefold() in words


def _no_label_error(table: DelimitedFile) -> InputError:
    return table.file.error(
        table.first_line - 1,
        f"none of its columns ({some_of(table.header or (), 12)}) is a label. Name one rating, label or relevance.",
    )


def _refuse_other_shapes(table: DelimitedFile, rows: _TableRows, conflicts: str) -> None:
    """Refuse ColBERT's rankings and diversity qrels, which have four columns as TREC qrels do."""
    start = [row for _, row in rows[:_SAMPLE_ROWS]]
    if has_rank_and_score(start) and any(row[2] == "3" or not row[3].isdecimal() for row in start):
        raise table.file.error(table.first_line, f"its lines read as 'qid doc rank score'. {SWAPPED}")
    if conflicts != "error" or len({row[1] for _, row in rows}) == 1:
        return
    firsts: dict[tuple[str, str], list[str]] = {}
    for line, row in rows:
        first = firsts.setdefault((row[0], row[2]), row)
        if first[1] != row[1] and first[3] != row[3]:
            raise table.file.error(
                line,
                f"document {row[2]!r} has a label for each subtopic or round of query {row[0]!r} (the second column), "
                "and no measure here reads those. Give the ad hoc qrels, or merge them with --conflicts mean or last.",
            )


def _look_like_ranks(qrels: Qrels) -> bool:
    """Return whether every query's labels count up from 0 or 1, further than a scale of grades would."""
    for labels in qrels.values():
        grades = sorted(labels.values())
        if grades[0] not in (0, 1) or grades != [grades[0] + step for step in range(len(grades))]:
            return False
    return max(map(len, qrels.values()), default=0) > _LONGEST_LABEL_SCALE
