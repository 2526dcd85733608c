"""PDF and Word files, written part by part so that a test can put anything in them."""

import io
import zipfile
from pathlib import Path

WRITTEN = Path(__file__).parents[1] / "rag/documents"
"""LibreOffice wrote the manuals, python-pptx the slides and Chromium arabic.pdf. msoffcrypto-tool encrypted one."""
PICTURE = b"BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
PAGE_PICTURE = b"q 595 0 0 842 0 0 cm %s Q " % PICTURE
LIGATURE = "\x01"
"""The font of `pdf` maps this to the ligature of f and i."""


def stream(content, entries=b""):
    return b"<< /Length %d %s >>\nstream\n%s\nendstream" % (len(content), entries, content)


def lines(*texts):
    return b"BT /F 10 Tf 12 TL 20 820 Td %s ET" % b" ".join(b"(%s) Tj T*" % text.encode("latin-1") for text in texts)


def pdf(*pages, encoding=b"", text_box=None, glyphs=("\ufb01",)):
    """Each page is its content, such as `lines(...)`. All inherit their size, which is A4.

    The font's codes from 1 on stand for the texts in `glyphs`.
    """
    codes = " ".join(f"<{code:02x}> <{text.encode('utf-16-be').hex()}>" for code, text in enumerate(glyphs, 1)).encode()
    to_unicode = b"1 begincodespacerange <00> <FF> endcodespacerange %d beginbfchar %s endbfchar" % (len(glyphs), codes)
    font = b"/BaseFont /Helvetica /Encoding << /Differences [1%s] >> /ToUnicode 4 0 R" % (b" /fi" * len(glyphs))
    kids = b" ".join(b"%d 0 R" % (6 + 2 * number) for number in range(len(pages)))
    resources = b"/Resources << /Font << /F 3 0 R >> >>"
    annotation = b"/Annots [<< /Subtype /FreeText /Rect [20 20 320 120] /AP << /N 5 0 R >> >>]" if text_box else b""
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /MediaBox [0 0 595 842] /Count %d /Kids [%s] >>" % (len(pages), kids),
        b"<< /Type /Font /Subtype /Type1 %s >>" % font,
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


def docx(body, prologue="", **linked):
    """Each linked part is given as its kind and content, under the id by which the body refers to it."""
    namespace = 'xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    parts = {name: content for name, content in parts_of("manual.docx").items() if not name.startswith("word/")}
    parts["word/document.xml"] = f"{prologue}<document {namespace}><body>{body}</body></document>"
    links = "".join(f'<Relationship Id="{name}" Type="/{kind}" Target="{name}"/>' for name, (kind, _) in linked.items())
    parts["word/_rels/document.xml.rels"] = f"<Relationships>{links}</Relationships>"
    parts |= {f"word/{name}": f"<{kind} {namespace}>{content}</{kind}>" for name, (kind, content) in linked.items()}
    return zipped(parts)
