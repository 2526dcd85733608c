"""The text of a PDF, in the order in which its pages draw it."""

import re
from contextlib import closing

import pypdfium2
from pypdfium2 import raw

from ranktrial.formats.cells import BadValue
from ranktrial.formats.documents.text import DAMAGED, ENCRYPTED, PAGE_BREAK, Extracted

_LINE_END_HYPHEN = "\x02"
"""PDFium puts this in place of a hyphen and the line break after it."""
_WORD = re.compile(rf"[\w{_LINE_END_HYPHEN}]+")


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
    return Extracted(_with_whole_words(text), any(page.has_scanned_pages for page in pages))


def _page_text(document: pypdfium2.PdfDocument, number: int) -> Extracted:
    page = document[number]
    bounds = page.get_bbox()  # Flattening forgets a size that the page inherits.
    # Text boxes and filled fields lie over a page. Flattening makes them part of it, from its next loading on.
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
        page.close()
        page = document[number]
    with closing(page):
        text = page.get_textpage().get_text_bounded(*bounds).strip()
        return Extracted(text, not text and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])))


def _with_whole_words(text: str) -> str:
    """Join each word that a line's end divides, unless the rest of the text shows that its hyphen belongs to it."""
    if _LINE_END_HYPHEN not in text:
        return text
    words = set(_WORD.findall(text.lower()))

    def whole(word: re.Match[str]) -> str:
        parts = word[0].split(_LINE_END_HYPHEN)
        are_words = words.issuperset(map(str.lower, parts))
        starts_a_name = parts[-1].istitle() or parts[-1].isdigit()
        is_compound = (are_words or starts_a_name) and "".join(parts).lower() not in words
        return "-".join(parts) if is_compound else "".join(parts)

    return _WORD.sub(whole, text)
