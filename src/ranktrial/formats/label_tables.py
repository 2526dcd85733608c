"""Labels in lines and rows: TREC qrels and prels, RankLib, sheets, and any table or data frame with named columns."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from ranktrial.core.labels import CLICKS, HUMAN, MODEL, Labels, Qrels, look_like_grades
from ranktrial.core.records import as_list
from ranktrial.core.warnings import note
from ranktrial.errors import shorten, some_of
from ranktrial.formats.cells import (
    ANY_DOC_ID,
    LABEL,
    QUERY_ID,
    QUERY_TEXT,
    Origin,
    escape_id,
    find_roles,
    is_number,
    plain_name,
    unescape_id,
)
from ranktrial.formats.entries import quepid_rows
from ranktrial.formats.label_collector import LABEL_DETAILS, RATING_SCALE, LabelCollector, LabelColumns
from ranktrial.formats.queries import RELEVANT, list_column, listed_ids, parse_queries
from ranktrial.formats.run_tables import RUN_TABLE, has_rank_and_score
from ranktrial.formats.tables import SPACES, DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text_file import TextFile

KEY = "key"
"""The column that keeps a pair's true ids, since a spreadsheet saves 007 as 7, and a long number as 8.57E+11."""
_PAIR_KEY = re.compile(r"pair:([^/]+)/([^/]+)")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FRAGILE = re.compile(
    rf"""(?![1-9]\d{{0,10}}$) [$(]? \.? \d [\d.,/:e%)+\ -]*  # a number, a time or a date, but no short whole number
    | ({_MONTH}) [a-z]* [-/\ ]? \d+ | \d+ [-/\ ]? ({_MONTH}) .*
    | true | false | [-=+@'\s] .* | .* \s
    | .* [^\ -~] .*  # lost when the sheet is saved in another encoding""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def pair_key(query: str, doc: str) -> str:
    """Return the cell of a sheet's `key` column. `query` is the query's id or, if it has none, its text."""
    return f"pair:{quote(query, safe='')}/{quote(doc, safe='')}"


def is_fragile(text: str) -> bool:
    """Return whether a spreadsheet may change this cell on saving."""
    return text != "0" and _FRAGILE.fullmatch(text) is not None


def restored(query: str, doc: str, key: str) -> tuple[str, str]:
    """Return a row's query and document, with any change undone that a spreadsheet could have made.

    Any other change is a person's, and is kept.
    """
    found = _PAIR_KEY.fullmatch(key)
    if found is None:
        return query, doc
    return _restored_cell(query, unquote(found[1])), _restored_cell(doc, unquote(found[2]))


def _restored_cell(cell: str, original: str) -> str:
    if is_number(cell) and original.isdecimal() and is_number(original):
        tolerance = 0.005 if "E" in cell else 1e-14  # 8.57E+11 keeps three digits, and a plain number fifteen.
        return original if math.isclose(float(cell.replace(",", ".")), float(original), rel_tol=tolerance) else cell
    return original if is_fragile(original) else cell


SWAPPED = "This looks like a run: are the run and the qrels swapped?"
_LONGEST_LABEL_SCALE = 6
_SAMPLE_ROWS = 1000
_SHEET_STARTS = (["query", "docid", "rating", "title", "text"], ["qid", "query", "docid", "title", "text"])
_MARK = re.compile(rf"(?P<source>{HUMAN}|(?:{MODEL}|{CLICKS})(?::.*?)??)(?:;(?P<scale>[-\d.e+]+(?:\(rel=[\d.]+\))?))?")
"""The second column of a job's qrels.txt, which trec_eval ignores: a label's source, and then its scale if known."""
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
        "doc": ANY_DOC_ID,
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
    rows = list(quepid_rows(file))
    if rows and "rating" not in rows[0][1]:
        raise file.error(None, f"it is a snapshot, which has no ratings. {SWAPPED}")
    collector.is_rating_table = True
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

    def is_partial_header(found: dict[str, int]) -> bool:
        return _names_a_pair(found) or ("label" in found and len(found) > 1)

    table = sniff_table(file, replace(QRELS_TABLE, positions=positions, is_partial_header=is_partial_header))
    at = table.columns
    if table.header and not _names_a_pair(at):
        what, name = ("query", "qid or query") if "doc" in at else ("document", "doc_id")
        cause = f"none of its columns ({some_of(table.header, 12)}) is named as the {what}"
        raise file.error(table.first_line - 1, f"{cause}. Name one {name}.")
    if "label" not in at and "rank" in at:
        found = "there is a rank column and no label" if table.header else "its lines have a rank and a score"
        raise file.error(table.first_line, f"{found}. {SWAPPED}")
    columns = LabelColumns.of(table) if _is_bare(table) and collector.source == HUMAN else None
    is_trec = table.header is None and table.width == 4
    if columns and is_trec and any(map(_MARK.fullmatch, columns.cells.to_series(1).unique())):
        columns = None
    collector.is_rating_table = _is_rating_table(table.header or ())
    collector.is_sheet = is_own_sheet(table.header or ())
    rows = columns.sample_rows(_SAMPLE_ROWS) if columns else _checked_rows(table)
    if table.header and plain_name(table.header[at["doc"]]) == "id":
        others = [name for index, name in enumerate(table.header) if index not in at.values()]
        _refuse_row_numbers([row[at["doc"]] for _, row in rows], others, file)
    if "label" not in at and "score" not in at:
        _read_raters(table, rows, collector, words)
        return
    if is_trec and any(_MARK.fullmatch(row[1]) for _, row in rows):
        _read_marked_qrels(rows, collector)
        return
    if is_trec:
        _refuse_other_shapes(table, rows, collector.reading.conflicts)
    if "probability" in at:
        note(f"{file.name} was read as prels. The measures take its labels, and not their sampling weights.")
    if columns:
        collector.take_columns(columns.grades(collector))
    else:
        _read_labels(table, rows, collector)
    if table.header is None and table.width == 3:
        labels = collector.collected().labels
        if _look_like_ranks(labels.qrels):
            raise file.error(
                None, f"each query's labels count up like ranks. {SWAPPED} If not, add 'qid doc label' on top."
            )
        collector.is_rating_table = table.separator != SPACES and max(labels.grades()) > 1


_ID_NAME = re.compile(r".*(?:[\W_](?i:u{0,2}id|no|number|code)|[a-z]I[dD])|(?i:product|item|article|url)")
_NO_DOCUMENT = re.compile("user|rater|judg|annotat|assess|worker|session|query|search|case", re.IGNORECASE)


def _refuse_row_numbers(ids: Collection[object], other_names: Sequence[object], origin: Origin) -> None:
    """Refuse a column named id that may only number the rows, beside one that may name the document."""
    rivals = [name for name in map(str, other_names) if _ID_NAME.fullmatch(name) and not _NO_DOCUMENT.match(name)]
    if rivals and len({cell for cell in map(str, ids) if cell.isdecimal()}) == len(ids):
        raise origin.error(
            None,
            f"its column 'id' may only number the rows, and {some_of(rivals)} may be the document. "
            "Rename the document's column to doc_id.",
        )


def _is_rating_table(names: Sequence[object]) -> bool:
    """Return whether a table names its columns, and not as TREC, BEIR and ir_datasets do."""
    return bool(names) and {"iteration", "q0", "corpusid"}.isdisjoint(map(plain_name, names))


def is_own_sheet(header: Sequence[str]) -> bool:
    """Return whether a table starts with the columns of a sheet from `pool` or `audit`."""
    return list(header[:5]) in _SHEET_STARTS or {KEY, "docid", "rating"} <= set(header)


def _is_bare(table: DelimitedFile) -> bool:
    """Return whether the table has only two ids and a label, with no query text or label source."""
    roles = table.columns.keys()
    others = {plain_name(name) for index, name in enumerate(table.header or ()) if index not in table.columns.values()}
    has_label = not roles.isdisjoint(["label", "score"])
    return has_label and "text" not in roles and not table.free_text and others <= {"iteration", "q0"}


def _checked_rows(table: DelimitedFile) -> _TableRows:
    rows = list(table.rows())
    for line, row in rows:
        # Quepid writes a query that has no rating as a single cell.
        if len(row) == 1 and table.columns.get("text") == 0 and line != rows[-1][0]:
            row += [""] * (table.width - 1)
            note(f"{table.file.name}: a line with one cell was read as a query that has no rating.")
        table.check_width(line, row)
    return rows


def _read_labels(table: DelimitedFile, rows: _TableRows, collector: LabelCollector) -> None:
    at, header = table.columns, table.header or []
    label_at = at.get("label", at.get("score", 0))
    extras = {name: index for index, name in enumerate(header) if name and index not in at.values()}
    details = {name.lower(): index for name, index in extras.items() if name.lower() in LABEL_DETAILS}
    key_at, query_at = extras.get(KEY), at.get("qid", at.get("text", 0))
    if not collector.is_sheet:
        _check_rivals(table, rows, label_at, [index for name, index in extras.items() if plain_name(name) in LABEL])
    extras.pop(RATING_SCALE, None)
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


def _check_rivals(table: DelimitedFile, rows: _TableRows, label_at: int, rivals: list[int]) -> None:
    """Refuse a second column that is named as a label is and holds other numbers, unless Quepid's columns lead."""
    header = table.header or []
    for index in rivals:
        if header[:3] == _SHEET_STARTS[0][:3] and label_at == 2:
            note(f"{table.file.name}: its labels were read from the third column, not from '{header[index]}'.")
        elif any(is_number(row[index]) and row[index] != row[label_at] for _, row in rows):
            names = some_of([header[label_at], header[index]])
            raise table.file.error(table.first_line - 1, f"either of {names} may hold the labels. Rename the other.")


def _read_marked_qrels(rows: _TableRows, collector: LabelCollector) -> None:
    """Add the labels of a job's qrels.txt, wherever it lies, with their sources and their scale."""
    collector.holds_grades = True
    top = max(collector.grade(line, row[3]) for line, row in rows)
    for line, (qid, mark, doc, label) in rows:
        found = _MARK.fullmatch(mark)
        details = {"source": unescape_id(found["source"]), RATING_SCALE: found["scale"]} if found else {}
        # A model's grades are on the scale of all the others by now, so they share their top.
        collector.add(line, unescape_id(qid), unescape_id(doc), label, row=details | {"top_grade": top})


def _read_raters(table: DelimitedFile, rows: _TableRows, collector: LabelCollector, words: set[str]) -> None:
    """Read a Quepid book's CSV, which has a column for each judge, named after the judge."""
    header, at = table.header or [], table.columns
    if "rank" in find_roles(header, RUN_TABLE.roles):
        raise table.file.error(table.first_line - 1, f"its columns are {some_of(header, 12)}. {SWAPPED}")
    others = {index: {row[index] for _, row in rows} - {""} for index in range(len(header)) if index not in at.values()}
    raters = [
        index
        for index, given in others.items()
        if any(is_number(cell.partition("|")[0]) or cell.casefold() in words for cell in given)
    ]
    if at.keys() != {"text", "doc"} or not raters:
        cause = f"none of its columns ({some_of(header, 12)}) is a label"
        raise table.file.error(table.first_line - 1, f"{cause}. Name one rating, label or relevance.")
    collector.survey((line, row[index]) for line, row in rows for index in raters if "|" not in row[index])
    names, grades = some_of(header[index] for index in raters), set[float]()
    for line, row in rows:
        ratings = [rating for index in raters for rating in row[index].split("|") if rating]
        grades.update(collector.grade(line, rating) for rating in ratings)
        collector.add_mean(line, collector.query(line, row[at["text"]]), row[at["doc"]], ratings)
    if not (words or look_like_grades(grades) or all(0 <= grade <= 1 for grade in grades)):
        cause = f"no column is named as a label, and {names} do not read as raters' grades"
        raise table.file.error(table.first_line - 1, f"{cause}. Name one rating, label or relevance.")
    note(f"{table.file.name}: no column is named rating, so {names} were read as raters. A pair takes their mean.")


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


_NamedRows = Sequence[tuple[int, Any]]


def read_rows(rows: _NamedRows, collector: LabelCollector) -> None:
    """Add the labels of rows with named fields, as JSON Lines, Parquet and data frames have them."""
    if not rows or not all(isinstance(row, Mapping) for _, row in rows):
        expected = "{query: {document: label}}, a judgment tool's export, or a list of objects"
        raise collector.origin.error(None, f"expected {expected}.")
    if "answers" in rows[0][1]:
        _read_question_rows(rows, collector)
    elif (column := list_column(rows[0][1], RELEVANT)) is not None:
        _read_list_rows(rows, column, collector)
    else:
        _read_pair_rows(rows, collector)


def _read_pair_rows(rows: _NamedRows, collector: LabelCollector) -> None:
    """Add rows that each hold a query, a document and a label."""
    names = list(rows[0][1])
    keys = {role: names[index] for role, index in QRELS_TABLE.roles_in(names).items()}
    label_key = keys.get("label") or (None if "rank" in keys else keys.get("score"))
    if not QRELS_TABLE.is_header(dict.fromkeys(keys, 0)) or label_key is None:
        raise collector.origin.error(
            rows[0][0],
            "expected the fields qid, doc_id and label, a question with answers or relevant_ids, or a judgment "
            f"tool's export; found {some_of(names, 12)}.",
        )
    if plain_name(keys["doc"]) == "id":
        others = [name for name in names if name not in keys.values()]
        _refuse_row_numbers([row.get(keys["doc"]) for _, row in rows], others, collector.origin)
    collector.is_rating_table = _is_rating_table(names)
    collector.is_sheet = is_own_sheet(names)
    collector.survey((line, row.get(label_key)) for line, row in rows)
    for line, row in rows:
        qid, label = row.get(keys["qid"]) if "qid" in keys else None, row.get(label_key)
        if "text" in keys:
            qid = collector.query(line, row.get(keys["text"]), qid)
            if label is None or str(label) in ("", "nan", "<NA>"):
                continue  # The pair is unrated, as in Quepid's CSV.
        collector.add(line, qid, row.get(keys["doc"]), label, row=row)


def _read_question_rows(rows: _NamedRows, collector: LabelCollector) -> None:
    """Add rows that each hold a question, with document ids as its answers and negative answers."""
    for query, line in parse_queries(rows, collector.origin):
        for key, label in (("answers", 1), ("negative_answers", 0)):
            for doc in as_list(query.fields.get(key)):
                collector.add(line, query.id, doc, label)
        fields = {name: value for name, value in query.fields.items() if not name.endswith("answers")}
        collector.queries[query.id] = replace(query, fields=fields)


def _read_list_rows(rows: _NamedRows, column: Any, collector: LabelCollector) -> None:
    """Add rows that each hold a query and a list of its relevant documents."""
    for line, query, ids in listed_ids(rows, column, collector.origin):
        labelled = ids.items() if isinstance(ids, Mapping) else [(doc, 1) for doc in ids]
        for doc, label in labelled:
            collector.add(line, query.id, doc, label)
        if query.text:
            collector.queries[query.id] = query


_RANKLIB_START = re.compile(r"\s*+(?>#[^\n]*+\s*+)*+[^\s,;]++[ \t]++qid:\S")
_RANKLIB_QUERY = re.compile(r"#\s*qid:(\S+?):\s*(.+?)(?:\*\d+)?")
_RANKLIB_LINE = re.compile(r"(\S+)\s+qid:([^\s#]+)[^#]*+#\s*(?:docid\s*=\s*(\S+).*|(\S+?);?(?:\s+(.*))?)")


def is_ranklib(file: TextFile) -> bool:
    return _RANKLIB_START.match(file.head()) is not None


def read_ranklib(file: TextFile, collector: LabelCollector) -> None:
    """Add judgments for learning to rank: `grade qid:N [features] # document [words]`.

    The words are the query in Quepid's files, and the document's title in others. They are taken for the query if all
    of its lines have the same.
    """
    words: dict[str, list[str]] = {}
    for line, text in enumerate(map(str.strip, file.lines()), 1):
        if header := _RANKLIB_QUERY.fullmatch(text):
            collector.query(line, header[2], header[1])
        elif found := _RANKLIB_LINE.fullmatch(text):
            collector.add(line, found[2], found[3] or found[4], found[1])
            words.setdefault(found[2], []).append(found[5] or "")
        elif text and not text.startswith("#"):
            shown = shorten(text, 60)
            raise file.error(line, f"{shown!r} names no document. Expected 'grade qid:N # document', as in RankLib.")
    repeated = any(len(listed) > 1 for listed in words.values())
    if not collector.queries and repeated and all(listed[0] and len(set(listed)) == 1 for listed in words.values()):
        for qid, listed in words.items():
            collector.query(f"qid:{qid}", re.sub(r'^"(.+)"$', r"\1", listed[0]), qid)


def qrels_lines(labels: Labels) -> Iterator[str]:
    scale = f";{labels.scale}" if labels.scale.is_known else ""
    for qid, grades in labels.qrels.items():
        for doc, grade in grades.items():
            mark = escape_id(labels.source_of(qid, doc)) + scale
            label = int(grade) if grade.is_integer() else grade
            yield f"{escape_id(qid)}\t{0 if mark == HUMAN else mark}\t{escape_id(doc)}\t{label}\n"


def read_written_qrels(file: TextFile) -> Qrels:
    """Read back exactly what `qrels_lines` wrote, without guessing at the format."""
    qrels: dict[str, dict[str, float]] = {}
    for line, text in enumerate(file.lines(), 1):
        try:
            qid, _, doc, grade = text.split("\t")
            qrels.setdefault(unescape_id(qid), {})[unescape_id(doc)] = float(grade)
        except ValueError:
            raise file.error(line, "the line is not as the job wrote it. Restore it, or run the job again.") from None
    return qrels
