"""The text of a PDF, in the order in which its pages draw it."""

import re
from contextlib import closing

import pypdfium2
from pypdfium2 import raw

from ranktrial.formats.cells import BadValue
from ranktrial.formats.documents.right_to_left import in_reading_order
from ranktrial.formats.documents.text import (
    DAMAGED,
    ENCRYPTED,
    FEW_CHARACTERS,
    PAGE_BREAK,
    SCANNED,
    Extracted,
    as_typed,
)
from ranktrial.scoring.tokens import WITHOUT_SPACES

_LINE_END_HYPHEN = "\x02"
"""PDFium puts this in place of a hyphen and the line break after it."""
_WORD = re.compile(rf"[\w{_LINE_END_HYPHEN}]+")
_WRAP_WITHOUT_SPACES = re.compile(f"(?<=[{WITHOUT_SPACES}])\n(?=[{WITHOUT_SPACES}])")
_SHARE_OF_A_SCAN = 1 / 3
"""A scan covers at least this much of its page, even if it lies across an upright one."""
_NEIGHBOURING_CHARACTERS = 8


def pdf_text(data: bytes) -> Extracted:
    if data.rfind(b"%%EOF") < data.rfind(b"endobj"):  # PDFium would read what is left of a file that was cut short.
        raise BadValue(DAMAGED)
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        is_encrypted = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise BadValue(ENCRYPTED if is_encrypted else DAMAGED) from None
    with closing(document):
        pages = [_page_text(document, number) for number in range(len(document))]
    text = PAGE_BREAK.join(page.text for page in pages if page.text)
    text = _WRAP_WITHOUT_SPACES.sub("", as_typed(_with_whole_words(text)))
    return Extracted(text, SCANNED if any(page.gap for page in pages) else None)


def _page_text(document: pypdfium2.PdfDocument, number: int) -> Extracted:
    page = document[number]
    bounds = page.get_bbox()  # Flattening forgets a size that the page inherits.
    # Text boxes and filled fields lie over a page. Flattening makes them part of it, from its next loading on.
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
        page.close()
        page = document[number]
    with closing(page):
        characters = page.get_textpage()
        text = in_reading_order(characters.get_text_bounded(*bounds).strip(), characters)
        least_area = _SHARE_OF_A_SCAN * _area(bounds) if text else 0
        pictures = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])
        is_scan = len(text) < FEW_CHARACTERS and sum(map(_area_on_page, pictures)) > least_area
        return Extracted(text, SCANNED if is_scan else None)


def _area(bounds: tuple[float, float, float, float]) -> float:
    left, bottom, right, top = bounds
    return (right - left) * (top - bottom)


def _area_on_page(picture: pypdfium2.PdfObject) -> float:
    bounds, group = picture.get_bounds(), picture.container
    while group:
        bounds, group = group.get_matrix().on_rect(*bounds), group.container
    return _area(bounds)


def _with_whole_words(text: str) -> str:
    """Join each word that a line's end divides, unless its form or the rest of the text shows that it has a hyphen."""
    if _LINE_END_HYPHEN not in text:
        return text
    words = set(_WORD.findall(text.lower()))

    def whole(word: re.Match[str]) -> str:
        parts = word[0].split(_LINE_END_HYPHEN)
        if len(parts) == 1:
            return word[0]
        are_words = words.issuperset(map(str.lower, parts))
        is_compound = (are_words or _is_name_or_code(word)) and "".join(parts).lower() not in words
        return "-".join(parts) if is_compound else "".join(parts)

    return _WORD.sub(whole, text)


def _is_name_or_code(word: re.Match[str]) -> bool:
    """Return whether a word is divided where no ordinary one would be: at a digit, a capital or a lone letter."""
    first, _, last = word[0].rpartition(_LINE_END_HYPHEN)
    before = word.string[max(0, word.start() - _NEIGHBOURING_CHARACTERS) : word.start()]
    after = word.string[word.end() : word.end() + _NEIGHBOURING_CHARACTERS]
    is_among_capitals = word[0].isupper() and (before.isupper() or after.isupper())
    is_at_a_capital = (first.isupper() or last[:1].isupper()) and not is_among_capitals
    return is_at_a_capital or len(first) == 1 or first[-1:].isdigit() or last[:1].isdigit()
