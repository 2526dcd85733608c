"""Judgments for learning to rank: `grade qid:N [features] # document [words]`."""

import re

from ranktrial.errors import shorten
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.text.text_file import TextFile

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
