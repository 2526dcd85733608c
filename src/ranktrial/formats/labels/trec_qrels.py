"""Labels as TREC lines."""

from collections.abc import Iterator

from ranktrial.core.records import Qrels
from ranktrial.formats.text.cells import escape_id


def qrels_lines(qrels: Qrels) -> Iterator[str]:
    for qid, labels in qrels.items():
        for doc, label in labels.items():
            yield f"{escape_id(qid)}\t0\t{escape_id(doc)}\t{int(label) if label.is_integer() else label}\n"
