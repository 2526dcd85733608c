"""The text of Word and PowerPoint files, which are zip archives of XML parts.

python-docx and python-pptx pass over text boxes, footnotes, tracked insertions or diagrams. One walk through the XML
finds them all, since both formats call a paragraph p and its text t.
"""

import io
import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from ranktrial.formats.cells import BadValue
from ranktrial.formats.documents.hidden import clear_hidden_runs, hiding_styles, shown_headers
from ranktrial.formats.documents.text import DAMAGED, EMBEDDED, FEW_CHARACTERS, SCANNED, TOO_LARGE, Extracted
from ranktrial.formats.text_file import check_expansion

_ATTACHED = ("diagramData", "chart", "notesSlide", "footnotes", "endnotes", "header", "footer")
"""The text of these kinds of part follows, in this order, that of the document or slide that they belong to."""
_LEFT_OUT = {"del", "moveFrom", "Fallback", "pPr", "rt"}
"""These hold deleted text, a shape's copy for older programs, tab stops, and the readings above Japanese words."""
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


class _Link(NamedTuple):
    kind: str
    part: str


def office_text(data: bytes) -> Extracted:
    with ZipFile(io.BytesIO(data)) as archive:
        try:
            check_expansion(len(data), sum(member.file_size for member in archive.infolist()))
        except BadValue:
            raise BadValue(TOO_LARGE) from None
        [main] = [link.part for link in _links(archive, "").values() if link.kind == "officeDocument"]
        links = _links(archive, main)
        text = "\n\n".join(_part_blocks(archive, main, hiding_styles(_roots(archive, links, "styles"))))
    kinds = {link.kind for link in links.values()}
    if "aFChunk" in kinds:  # Word turns this HTML or RTF into paragraphs only when it opens the file.
        return Extracted(text, EMBEDDED)
    return Extracted(text, SCANNED if "image" in kinds and len(text) < FEW_CHARACTERS else None)


def _root(archive: ZipFile, part: str) -> Any:
    with archive.open(part) as stream:
        xml = stream.read(archive.getinfo(part).file_size)  # No more is unpacked than was checked.
    root: Any = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))
    if root.getroottree().docinfo.doctype:
        raise BadValue(DAMAGED)  # The formats allow none, and its entities would be gaps in the text.
    return root


def _roots(archive: ZipFile, links: dict[str, _Link], kind: str) -> list[Any]:
    return [_root(archive, link.part) for link in links.values() if link.kind == kind]


def _links(archive: ZipFile, part: str) -> dict[str, _Link]:
    """Return the other parts that a part refers to, by the ids that it knows them by."""
    folder, name = posixpath.split(part)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    links = {}
    for link in _root(archive, listing) if listing in archive.NameToInfo else ():
        if link.get("TargetMode") != "External":
            target = posixpath.normpath(posixpath.join(folder, unquote(link.get("Target")))).lstrip("/")
            links[link.get("Id")] = _Link(posixpath.basename(link.get("Type")), target)
    return links


def _part_blocks(archive: ZipFile, part: str, hiding: set[str | None]) -> Iterator[str]:
    """Yield the paragraphs and tables of a part, of its slides in the order shown, and of what is attached to it."""
    root, links = _root(archive, part), _links(archive, part)
    clear_hidden_runs(root, hiding)
    headers = set(shown_headers(root, _roots(archive, links, "settings")))
    shown = [link for name, link in links.items() if link.kind not in ("header", "footer") or name in headers]
    yield from _blocks(root)
    for slide_id in root.xpath("*[local-name()='sldIdLst']/*/@*[local-name()='id' and namespace-uri()]"):
        yield from _part_blocks(archive, links[slide_id].part, hiding)
    for kind in _ATTACHED:
        for attached in sorted({link.part for link in shown if link.kind == kind}):
            yield from _part_blocks(archive, attached, hiding)


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _shown_children(element: Any) -> Iterator[Any]:
    for child in element:
        if _name(child) not in _LEFT_OUT and child.get("type") != "slidenum":
            yield child


def _blocks(element: Any) -> Iterator[str]:
    """Yield the paragraphs and tables within an element. A table has a line for each row, and tabs between cells."""
    for child in _shown_children(element):
        if _name(child) == "p":
            boxes: list[str] = []
            yield from filter(None, ["".join(_pieces(child, boxes)).strip(), *boxes])
        elif _name(child) == "tbl":
            yield from filter(None, ["\n".join(filter(str.strip, _blocks(child)))])
        elif _name(child) == "tr":
            yield "\t".join(_blocks(child))
        elif _name(child) == "tc":
            yield " ".join(_blocks(child))
        else:
            yield from _blocks(child)


def _pieces(element: Any, boxes: list[str]) -> Iterator[str]:
    """Yield the pieces of a paragraph's text. Its text boxes go to `boxes`, so that they divide no sentence."""
    for child in _shown_children(element):
        if _name(child) == "t":
            yield child.text or ""
        elif _name(child) in _CHARACTERS:
            yield _CHARACTERS[_name(child)]
        elif _name(child) in ("txbxContent", "txBody"):
            boxes += _blocks(child)
        else:
            yield from _pieces(child, boxes)
