"""Labels as TREC lines."""

from collections.abc import Iterator

from ranktrial.core.labels import Qrels
from ranktrial.formats.text.cells import escape_id, unescape_id
from ranktrial.formats.text.text_file import TextFile


def qrels_lines(qrels: Qrels) -> Iterator[str]:
    """Yield the labels as the lines of a TREC qrels file."""
    for qid, labels in qrels.items():
        for doc, label in labels.items():
            yield f"{escape_id(qid)}\t0\t{escape_id(doc)}\t{int(label) if label.is_integer() else label}\n"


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
