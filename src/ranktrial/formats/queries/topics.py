"""TREC topics: the classic SGML, the XML of later tracks, CACM's, and the Million Query track's lines."""

import html
import re
from collections.abc import Iterator
from typing import Any

from ranktrial.core.records import Json
from ranktrial.formats.text import limits
from ranktrial.formats.text.markup import INLINE_TAGS, first_tags, read_xml
from ranktrial.formats.text.plain_lines import plain_lines, sampled_lines
from ranktrial.formats.text.text_file import TextFile

_TOPIC_TAG = re.compile(r"<(/?)([a-zA-Z][\w-]*+)(?:\s+[\w-]+=[^<>]*+)?>")
_FIELD_CAPTION = re.compile(
    r"^(?:Number|Topic|Title|Description|Narrative|Summary|Domain|\w+\(s\)) ?: ?", re.IGNORECASE
)
_NUMBERED_LINE = re.compile(r"(\d+):([^\t]+)")
_TOPIC_FIELD_NAMES = {"num": "id", "number": "id", "docno": "id", "desc": "description", "narr": "narrative"}
_TOPIC_TEXT_FIELDS = ("query", "title", "text", "question", "summary", "description")


def is_topics(file: TextFile) -> bool:
    tags = first_tags(file.head())
    return not {"top", "topic", "query"}.isdisjoint(tags[:3]) or tags[:2] == ["doc", "docno"]


def is_numbered_lines(file: TextFile) -> bool:
    """Return whether the lines are `number:text`, as in the Million Query track, and not times of day."""
    found = [_NUMBERED_LINE.fullmatch(line.strip()) for line in sampled_lines(file)]
    worded = [one for one in found if one and not one[2][:2].isdecimal()]
    return all(found) and 1 < len(found) < 2 * len(worded)


def numbered_entries(file: TextFile) -> Iterator[tuple[int, Json]]:
    for line, text in plain_lines(file):
        found = _NUMBERED_LINE.fullmatch(text)
        if found is None:
            raise file.error(line, "expected 'number:text', as on the lines above. Fix or remove it.")
        yield line, {"id": found[1], "text": found[2]}


def topic_entries(file: TextFile, text_field: str | None) -> Iterator[tuple[int, Json]]:
    """Yield the fields of each TREC topic. `text_field` may be a tag's short name, such as desc."""
    sgml = next((tag for tag in first_tags(file.head())[:3] if tag in ("top", "doc")), None)
    topics = list(_sgml_topics(file, sgml) if sgml else _xml_topics(file))
    usual = next((name for name in _TOPIC_TEXT_FIELDS if any(name in fields for _, fields in topics)), None)
    for line, fields in topics:
        if "id" not in fields:
            raise file.error(line, "the topic has no number. Give it one.")
        fields["id"] = re.sub(r"^(?:MB)?0*(?=\d+$)", "", fields["id"])  # Qrels write 051 and MB051 as 51.
        if text_field:
            yield line, {text_field: fields.pop(_TOPIC_FIELD_NAMES.get(text_field, text_field), None), **fields}
        elif usual:
            text = fields.pop(usual, None)
            fields.pop("text", None)
            yield line, {"text": text, **fields}
        else:
            yield line, fields


def _sgml_topics(file: TextFile, outer: str) -> Iterator[tuple[int, Json]]:
    """Yield the topics of classic SGML, in which a field runs to the next tag, whether or not it is closed."""
    text, line, counted_to = file.whole(limits.RECORD_BYTES), 1, 0
    starts = [found.start() for found in re.finditer(rf"<{outer}[\s>]", text, re.IGNORECASE)]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        line, counted_to = line + text.count("\n", counted_to, start), start
        topic, *closed = re.split(rf"</{outer}>", text[start:end], flags=re.IGNORECASE)
        if not closed and end == len(text):
            raise file.error(line, f"the topic has no </{outer}>. Is the file cut short?")
        _, *parts = _TOPIC_TAG.split(topic)
        fields: dict[str, str] = {}
        name = untagged = "text" if outer == "doc" else "other"
        for closes, tag, content in zip(parts[::3], map(str.lower, parts[1::3]), parts[2::3], strict=True):
            if tag not in (*INLINE_TAGS, "p", "br", outer):
                bare_tag = tag.rpartition("-")[2]
                name = untagged if closes else _TOPIC_FIELD_NAMES.get(bare_tag, bare_tag)
            if words := " ".join(html.unescape(content).split()):
                fields[name] = f"{fields[name]} {words}" if name in fields else _FIELD_CAPTION.sub("", words)
        yield line, dict(fields)


def _xml_topics(file: TextFile) -> Iterator[tuple[int, Json]]:
    root = read_xml(file)
    for topic in list(root.iter("{*}topic")) or root.iter("{*}query"):
        fields: Json = {_TOPIC_FIELD_NAMES.get(name, name): value for name, value in topic.attrib.items()}
        if _joined_text(topic.text, *(child.tail for child in topic)):
            fields["text"] = _joined_text(*topic.itertext())
        for child in topic.iterchildren("*"):
            name = child.get("name") if child.tag == "field" else child.tag.rpartition("}")[2].lower()
            if name not in (None, "subtopic") and (words := _joined_text(*child.itertext())):
                fields[_TOPIC_FIELD_NAMES.get(name, name)] = words
        yield topic.sourceline, fields


def _joined_text(*texts: Any) -> str:
    return " ".join("".join(filter(None, texts)).split())
