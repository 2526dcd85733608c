"""Labels in lines of text: TREC qrels and prels, RankLib, and delimited tables."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ranktrial.core.labels import CLICKS, HUMAN, MODEL, Labels, Qrels
from ranktrial.core.warnings import note
from ranktrial.errors import shorten
from ranktrial.formats.cells import escape_id, is_number, unescape_id
from ranktrial.formats.columns import plain_name
from ranktrial.formats.entries import quepid_rows
from ranktrial.formats.inputs import Reading
from ranktrial.formats.label_collector import RATING_SCALE, LabelCollector, LabelColumns
from ranktrial.formats.label_roles import LABEL_ROLES, SHEET_ROLES, SWAPPED
from ranktrial.formats.paths import SAMPLE_ROWS
from ranktrial.formats.rated_rows import RatedRows
from ranktrial.formats.run_tables import has_rank_and_score
from ranktrial.formats.tables import SPACES, DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text_file import TextFile

_LONGEST_LABEL_SCALE = 6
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
    return "doc" in found and bool({"qid", "query"} & found.keys())


QRELS_TABLE = TableKind(
    expected=(
        "'qid 0 doc label', 'qid doc label', prels, RankLib lines, a header such as 'query,docid,rating', "
        "or a judgment tool's export"
    ),
    roles=SHEET_ROLES,
    is_header=lambda found: _names_a_pair(found) and len(found) > 2,
    is_partial_header=_names_a_pair,
    positions=_qrels_positions,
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
    """Add the labels of TREC qrels, prels, a sheet, or any table with a header."""
    table = _sniff_labels(file, collector.reading)
    if table.header is None and "label" not in table.columns:
        raise file.error(table.first_line, f"its lines have a rank and a score. {SWAPPED}")
    columns = LabelColumns.of(table) if _is_bare(table) and collector.source == HUMAN else None
    if columns and _is_trec(table) and any(map(_MARK.fullmatch, columns.cells.to_series(1).unique())):
        columns = None
    rows = columns.sample_rows(SAMPLE_ROWS) if columns else _checked_rows(table)
    if table.header is None:
        _read_lines(table, rows, columns, collector)
        return
    rated = _rated_rows(table, rows, collector.reading)
    if columns:
        collector.is_rating_table = rated.is_rating_table
        collector.take_columns(columns.grades(collector))
    else:
        rated.add_to(collector)


def delimited_documents(file: TextFile, reading: Reading) -> RatedRows:
    """Return the rows of a table that holds whole documents. Their text is prose, so it has no comments."""
    table = _sniff_labels(file, reading, free_text=True)
    if table.header is None:
        raise file.error(None, "it has no header. Name its columns in its first line, as in query,title,rating.")
    return _rated_rows(table, _checked_rows(table), reading, needs_doc=False)


def _sniff_labels(file: TextFile, reading: Reading, free_text: bool = False) -> DelimitedFile:
    def positions(row: list[str]) -> dict[str, int] | None:
        return _qrels_positions([*row[:-1], "0"] if row and row[-1].casefold() in reading.label_words else row)

    def is_partial_header(found: dict[str, int]) -> bool:
        return _names_a_pair(found) or ("label" in found and len(found) > 1)

    kind = replace(QRELS_TABLE, positions=positions, is_partial_header=is_partial_header, columns=reading.columns)
    return sniff_table(file, replace(kind, free_text=free_text))


def _rated_rows(table: DelimitedFile, rows: _TableRows, reading: Reading, needs_doc: bool = True) -> RatedRows:
    rated = RatedRows.of(table.named_table(rows, reading.columns.names(LABEL_ROLES)), reading, needs_doc)
    has_escapes = table.is_trec and "query" not in rated.at
    return replace(rated, has_escaped_ids=has_escapes, decimal_comma_is_usual=table.separator == ";")


def _is_trec(table: DelimitedFile) -> bool:
    return table.header is None and table.width == 4


def _read_lines(
    table: DelimitedFile, rows: _TableRows, columns: LabelColumns | None, collector: LabelCollector
) -> None:
    """Add the labels of a file with no header. Where it was read into `columns`, the rows are only a sample."""
    if _is_trec(table) and any(_MARK.fullmatch(row[1]) for _, row in rows):
        _read_marked_qrels(rows, collector)
        return
    if _is_trec(table):
        _refuse_other_shapes(table, rows, collector.reading.conflicts)
    at = table.columns
    if "probability" in at:
        note(f"{table.file.name} was read as prels. The measures take its labels, and not their sampling weights.")
    if columns:
        collector.take_columns(columns.grades(collector))
    else:
        collector.survey(((line, row[at["label"]]) for line, row in rows), table.separator == ";")
        as_id = unescape_id if table.is_trec else str
        for line, row in rows:
            collector.add(line, as_id(row[at["qid"]]), as_id(row[at["doc"]]), row[at["label"]])
    if table.width == 3:
        labels = collector.collected().labels
        if _look_like_ranks(labels.qrels):
            cause = "each query's labels count up like ranks"
            raise table.file.error(None, f"{cause}. {SWAPPED} If not, add 'qid doc label' on top.")
        collector.is_rating_table = table.separator != SPACES and max(labels.grades()) > 1


def _is_bare(table: DelimitedFile) -> bool:
    """Return whether the table has only two ids and a label, with no query text or label source."""
    roles = table.columns.keys()
    others = {plain_name(name) for index, name in enumerate(table.header or ()) if index not in table.columns.values()}
    has_label = not roles.isdisjoint(["label", "score"])
    return has_label and roles >= {"qid", "doc"} and "query" not in roles and others <= {"iteration", "q0"}


def _checked_rows(table: DelimitedFile) -> _TableRows:
    rows = list(table.rows())
    for line, row in rows:
        # Quepid writes a query that has no rating as a single cell.
        if len(row) == 1 and table.columns.get("query") == 0 and line != rows[-1][0]:
            row += [""] * (table.width - 1)
            note(f"{table.file.name}: a line with one cell was read as a query that has no rating.")
        table.check_width(line, row)
    return rows


def _read_marked_qrels(rows: _TableRows, collector: LabelCollector) -> None:
    """Add the labels of a job's qrels.txt, wherever it lies, with their sources and their scale."""
    collector.holds_grades = True
    top = max(collector.grade(line, row[3]) for line, row in rows)
    for line, (qid, mark, doc, label) in rows:
        found = _MARK.fullmatch(mark)
        details = {"source": unescape_id(found["source"]), RATING_SCALE: found["scale"]} if found else {}
        # A model's grades are on the scale of all the others by now, so they share their top.
        collector.add(line, unescape_id(qid), unescape_id(doc), label, row=details | {"top_grade": top})


def _refuse_other_shapes(table: DelimitedFile, rows: _TableRows, conflicts: str) -> None:
    """Refuse ColBERT's rankings and diversity qrels, which have four columns as TREC qrels do."""
    start = [row for _, row in rows[:SAMPLE_ROWS]]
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
