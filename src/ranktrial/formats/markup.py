"""HTML, SGML and XML, and recognising files of a kind that no reader expects.

No entity is expanded, and nothing that a file names is fetched.
"""

import html
import re
from typing import Any

from ranktrial.formats import limits
from ranktrial.formats.text_file import TextFile

_PROLOGUE = re.compile(r"(?>\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*)?>)*+", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"<([a-zA-Z][\w:-]*+)(?:\s[^<>]*+)?/?>")
_STRAY_BRACKET = re.compile(r"<(?!!--|/?[a-zA-Z][\w:.-]*+(?:\s++[\w-]++\s*+=[^<>]*+)?\s*+/?>)")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_INVISIBLE_TAGS = {"script", "style", "template"}
INLINE_TAGS = {
    "a", "abbr", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u", "wbr",
}  # fmt: skip


def first_tags(text: str) -> list[str]:
    """Return the names of the first opening tags in lower case, or none unless the text starts with a tag."""
    prologue = _PROLOGUE.match(text)
    start = prologue.end() if prologue else 0
    first = _TAG.match(text, start)
    # What looks like a tag before a separator is an id in a table, as DBpedia's are.
    if not first or text.startswith(("\t", ",", ";", "|"), first.end()):
        return []
    return [name.lower() for name in _TAG.findall(text, start, start + 4000)]


class _TextCollector:
    """An lxml target that collects a page's words. lxml then builds no tree, and so has no limit on depth."""

    def __init__(self) -> None:
        self.title: list[str] = []
        self.text: list[str] = []
        self._within: str | None = None

    def start(self, tag: str, _attributes: object) -> None:
        if self._within is None and (tag in _INVISIBLE_TAGS or (tag == "title" and not self.title)):
            self._within = tag
        self._separate_words(tag)

    def end(self, tag: str) -> None:
        self._within = None if tag == self._within else self._within
        self._separate_words(tag)

    def data(self, text: str) -> None:
        if self._within not in _INVISIBLE_TAGS:
            (self.title if self._within else self.text).append(text)

    def close(self) -> tuple[str, str]:
        return " ".join("".join(self.title).split()), " ".join("".join(self.text).split())

    def _separate_words(self, tag: str) -> None:
        if tag not in INLINE_TAGS:
            self.text.append(" ")


def title_and_text(page: str) -> tuple[str, str]:
    """Return the title and the visible text of an HTML page."""
    from lxml import etree

    words = _TextCollector()
    parser = etree.HTMLParser(target=words, huge_tree=True, encoding="utf-8")  # type: ignore
    if page.strip():
        etree.fromstring(page.encode(), parser)
    return words.close()


def without_tags(text: str) -> str:
    """Strip the tags from SGML. Its text is often not escaped, so only what is clearly a tag is removed."""
    if "<" in text or "&" in text:
        text = _STRAY_BRACKET.sub("&lt;", _CDATA.sub(lambda found: html.escape(found[1]), text))
        return " ".join(filter(None, title_and_text(text)))
    return " ".join(text.split())


def read_xml(file: TextFile) -> Any:
    """Parse an XML file safely, and return its root element."""
    from lxml import etree

    text = file.whole(limits.RECORD_BYTES)
    if "<!ENTITY" in text:
        line = text.count("\n", 0, text.index("<!ENTITY")) + 1
        raise file.error(line, "it defines an XML entity, and none is expanded. Write it out.")
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(text.lstrip().encode(), parser)
    except etree.XMLSyntaxError as error:
        raise file.error(error.lineno, f"broken XML ({error.msg}). Fix it there.") from None
    if root.xpath("*" + "/*" * (limits.NESTING - 1)):
        raise file.error(None, f"the XML nests past the limit of {limits.NESTING} levels. Is this the right file?")
    return root


_UNEXPECTED_STARTS = {
    r"version https://git-lfs": "a Git LFS pointer, and not the file itself: run git lfs pull",
    r"(?>(?:#|//|```)[^\n]*+\s++)++(?:\{\s*\"|\[\s*[{\[])": "JSON under a comment or a Markdown fence: remove that",
    r"```\w*\s*\n": "text in a Markdown fence: remove that",
    r"curl [^']*+'\s*\{": "a curl command: keep only its body",
    r"[^\n]*\|\s*\n\|? *:?-{3,}:? *\|": "a Markdown table: save it as CSV",
    r"\{\\rtf": "a rich text file: save it as plain text",
    r"(?>#[^\n]*+\s++)*+[\d.]+\s+qid:\d+\s": "RankLib judgments",
}


def what_it_is(start: str) -> str | None:
    """Describe an unexpected kind of file from its start, for an error. Return None if it may be a table."""
    tags = first_tags(start)
    if re.match(r"\s*<!doctype html", start, re.IGNORECASE) or tags[:1] in (["html"], ["head"], ["body"]):
        return "an HTML page"
    if len(tags) > 1:
        if {"top", "topic"} & set(tags[:2]):
            return "TREC topics"
        return "TREC documents" if "docno" in tags else f"XML or SGML that starts with <{tags[0]}>"
    start = start.lstrip()[:4000]
    return next((what for pattern, what in _UNEXPECTED_STARTS.items() if re.match(pattern, start)), None)
