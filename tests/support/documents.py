"""PDF and Word files, written part by part so that a test can put anything in them."""

import io
import zipfile
from pathlib import Path

WRITTEN = Path(__file__).parents[1] / "rag/documents"
"""LibreOffice wrote the manuals, python-pptx the slides, and msoffcrypto-tool encrypted the Word file."""
PICTURE = b"BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
LIGATURE = "\x01"
"""The font of `pdf` maps this to the ligature of f and i."""


def stream(content, entries=b""):
    return b"<< /Length %d %s >>\nstream\n%s\nendstream" % (len(content), entries, content)


def lines(*texts):
    return b"BT /F 10 Tf 12 TL 20 820 Td %s ET" % b" ".join(b"(%s) Tj T*" % text.encode("latin-1") for text in texts)


def pdf(*pages, encoding=b"", text_box=None):
    """Each page is its content, such as `lines(...)`. All inherit their size, which is A4."""
    to_unicode = b"1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfchar <01> <FB01> endbfchar"
    kids = b" ".join(b"%d 0 R" % (6 + 2 * number) for number in range(len(pages)))
    resources = b"/Resources << /Font << /F 3 0 R >> >>"
    annotation = b"/Annots [<< /Subtype /FreeText /Rect [20 20 320 120] /AP << /N 5 0 R >> >>]" if text_box else b""
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /MediaBox [0 0 595 842] /Count %d /Kids [%s] >>" % (len(pages), kids),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding << /Differences [1 /fi] >> /ToUnicode 4 0 R >>",
        stream(to_unicode),
        stream(b"BT /F 10 Tf 5 50 Td (%s) Tj ET" % (text_box or b""), b"/BBox [0 0 300 100] " + resources),
    ]
    for page in pages:
        entries = (resources, annotation, len(objects) + 2)
        objects += [b"<< /Type /Page /Parent 2 0 R %s %s /Contents %d 0 R >>" % entries, stream(page, encoding)]
    body, table = b"%PDF-1.7\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return (
        body + table + b"trailer << /Root 1 0 R /Size %d >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(body))
    )


def zipped(parts):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return packed.getvalue()


def parts_of(name):
    with zipfile.ZipFile(WRITTEN / name) as archive:
        return {part: archive.read(part) for part in archive.namelist()}


def paragraphs(*texts):
    return "".join(f"<p><r><t>{text}</t></r></p>" for text in texts)


def docx(body, prologue=""):
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    parts = {name: content for name, content in parts_of("manual.docx").items() if not name.startswith("word/")}
    return zipped(
        parts | {"word/document.xml": f'{prologue}<document xmlns="{namespace}"><body>{body}</body></document>'}
    )
