"""TREC's SGML: <DOC>, its <DOCNO>, and tags that differ from source to source."""

import re
from collections.abc import Iterator

from ranktrial.core.records import Json
from ranktrial.formats.text import limits
from ranktrial.formats.text.markup import first_tags, title_and_text, without_tags
from ranktrial.formats.text.text_file import TextFile

_DOC_START = re.compile(r"<DOC(?:\s[^<>]*+)?>", re.IGNORECASE)
_DOC_END = re.compile(r"</DOC>", re.IGNORECASE)
_DOC_ID = re.compile(r'<DOCNO>([^<]*+)</DOCNO>|\A<DOC\s+id="([^"]*+)"', re.IGNORECASE)
_TITLE_TAGS = "HEADLINE|TITLE|HL|HEAD|TTL|TI"
_TEXT_TAGS = "TEXT|LP|LEADPARA"


def is_trec_sgml(file: TextFile) -> bool:
    tags = [] if file.is_parquet else first_tags(file.head())
    return "doc" in tags[:2] and ("docno" in tags or '<DOC id="' in file.head()[:4000])


def trec_documents(file: TextFile) -> Iterator[tuple[int, Json]]:
    """Stream the documents of TREC's SGML: <DOC>, its <DOCNO>, and tags that differ from source to source."""
    pending, line = "", 1
    for _, block in file.blocks():
        *whole, rest = _DOC_END.split(block.decode())
        for ending in whole:
            text, pending = pending + ending, ""
            yield _trec_document(text, line, file)
            line += text.count("\n")
        pending += rest
        if len(pending) > limits.RECORD_BYTES:
            raise file.too_long(line, limits.RECORD_BYTES)
    if unclosed := _DOC_START.search(pending):
        raise file.error(
            line + pending.count("\n", 0, unclosed.start()), "the <DOC> has no end. Is the file cut short?"
        )


def _trec_document(text: str, line: int, file: TextFile) -> tuple[int, Json]:
    opening = _DOC_START.search(text)
    start = opening.start() if opening else len(text)
    line, text = line + text.count("\n", 0, start), text[start:]
    named = _DOC_ID.search(text)
    if named is None:
        raise file.error(line, "the document has no <DOC> or no <DOCNO>. Give it both.")
    if len(re.findall("<DOCNO>", text, re.IGNORECASE)) > 1:
        raise file.error(line, "the <DOC> has two <DOCNO>s. Is a </DOC> missing?")
    _, *page = re.split("</DOCHDR>", text, maxsplit=1, flags=re.IGNORECASE)
    if page:
        title, body = title_and_text(page[0])
    elif texts := _element_contents(text, _TEXT_TAGS):
        titles = _element_contents(_element(_TEXT_TAGS).sub("", text), _TITLE_TAGS)
        title, body = without_tags(" ".join(titles)), without_tags(" ".join(texts))
    else:
        rest = _DOC_ID.sub("", _DOC_START.sub("", text))
        title, body = title_and_text(rest) if "<html" in rest.lower() else ("", without_tags(rest))
    return line, {"id": (named[1] or named[2] or "").strip(), "title": title, "text": body}


def _element(tags: str) -> re.Pattern[str]:
    return re.compile(rf"<({tags})(?:\s[^<>]*+)?>(.*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)


def _element_contents(text: str, tags: str) -> list[str]:
    """Return the content of each element that has one of the tags, which are joined by |."""
    return [found[2] for found in _element(tags).finditer(text)]
