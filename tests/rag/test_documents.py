"""PDF, Word and PowerPoint files as a corpus."""

import base64
import random
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from support.commands import COMMAND, job, ranktrial, read_lines, write
from support.documents import LIGATURE, PAGE_PICTURE, PICTURE, WRITTEN, docx, lines, paragraphs, parts_of, pdf, zipped
from support.handbook import material, said
from support.rated_world import chat_endpoint

from ranktrial.core.warnings import collecting
from ranktrial.datasets import folders
from ranktrial.datasets.corpus import CorpusChoices, file_corpus
from ranktrial.datasets.quote_finder import QuoteFinder
from ranktrial.formats import limits
from ranktrial.formats.documents import reader
from ranktrial.formats.documents.text import DAMAGED, EMBEDDED, ENCRYPTED, NO_TEXT, SCANNED, TOO_LARGE, Extracted
from ranktrial.formats.documents.worker import extracted

KETTLE = pdf(lines("Descale the ket-", f"tle and its {LIGATURE}lter once a month", "with white"), lines("vinegar."))
SPANS = ["dataset=spans", "dataset.root=kb", "dataset.questions=quotes.csv"]


def written(name):
    return (WRITTEN / name).read_bytes()


def read(name):
    with collecting() as warnings:
        texts = {record.id: record.fields["text"] for _, record in file_corpus([name], CorpusChoices()).read()}
    return texts, " ".join(warnings)


@pytest.fixture
def company():
    write("kb/kettle.PDF", KETTLE)
    write("kb/manual.docx", written("manual.docx"))
    write("kb/slides.pptx", written("slides.pptx"))
    rows = [
        "How is the kettle descaled?,Descale the kettle and its \ufb01lter once a month with white vinegar.",
        "How hot are towels washed?,Wash towels at sixty degrees.",
        "When is the alarm turned off?,the alarm comes first",
    ]
    write("quotes.csv", "\n".join(["question,quote", *rows]))


def test_a_word_file_reads_as_if_its_changes_were_accepted():
    assert extracted(written("manual.docx")).text.split("\n\n") == [
        "The office coffee filter needs a thorough decalcification on the first Friday of each month.",
        "Wash towels at sixty degrees.",
        "Pot\tLitres\nBlue\t5",
        "Knives go in the top drawer.",
        "Mind the blade.",
        "Citric acid works too.",
        "Kitchen manual",
    ]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p><moveFrom><r><t>Old</t></r></moveFrom><moveTo><r><t>New</t></r></moveTo></p>", "New"),
        ("<p><r><instrText>REF a</instrText></r><fldSimple><r><t>Table 1</t></r></fldSimple></p>", "Table 1"),
        (f"<sdt><sdtContent>{paragraphs('In a control')}</sdtContent></sdt>", "In a control"),
        ("<p><r><t>a</t><tab/><t>e</t><noBreakHyphen/><t>mail</t><br/><t>b</t></r></p>", "a\te-mail\nb"),
        ("<p><r><t>a</t></r><pPr><tabs><tab/></tabs></pPr><r><rPr><vanish val='0'/></rPr><t>b</t></r></p>", "ab"),
        ("<p><r><ruby><rt><r><t>ふきん</t></r></rt><rubyBase><r><t>布巾</t></r></rubyBase></ruby></r></p>", "布巾"),
        (f"<tbl><tr><tc><p/></tc><tc>{paragraphs('a', 'b')}</tc></tr></tbl>{paragraphs('c')}", "a b\n\nc"),
        (paragraphs("\u2f47本 cafe\u0301"), "日本 caf\u00e9"),
    ],
)
def test_what_else_word_holds(body, text):
    assert extracted(docx(body)).text == text


STYLES = """
    <style styleId="Secret"><rPr><vanish/></rPr></style>
    <style styleId="Heir"><basedOn val="Secret"/></style>
    <style styleId="Open"><basedOn val="Secret"/><rPr><vanish val="false"/></rPr></style>
    <style styleId="Loop"><basedOn val="Loop"/></style>
"""


@pytest.mark.parametrize(
    ("of_paragraph", "of_run", "is_shown"),
    [
        ("", '<rStyle val="Secret"/>', False),
        ("Secret", "", False),
        ("Heir", '<rStyle val="Loop"/>', False),
        ("Open", "", True),
        ("Secret", '<vanish val="0"/>', True),
        ("Secret", '<rStyle val="Heir"/>', True),  # In Word, the second style switches it back.
    ],
)
def test_text_that_a_style_hides_is_left_out_of_every_part(of_paragraph, of_run, is_shown):
    styled = f'<p><pPr><pStyle val="{of_paragraph}"/></pPr><r><rPr>{of_run}</rPr><t>price</t></r></p>'
    data = docx(paragraphs("Offer") + styled, styles=("styles", STYLES), notes=("footnotes", styled))
    assert extracted(data).text.split() == ["Offer", *["price"] * 2 * is_shown]


@pytest.mark.parametrize("kind", ["header", "footer"])
@pytest.mark.parametrize(
    ("later_section", "settings", "shown"),
    [
        ("", "", ["default"]),
        ('<titlePg val="0"/><sectPrChange><sectPr><titlePg/></sectPr></sectPrChange>', "", ["default"]),
        ("<titlePg/>", "", ["default", "first"]),
        ("", "<evenAndOddHeaders/>", ["default", "even"]),
    ],
)
def test_a_header_that_is_switched_off_is_left_out(kind, later_section, settings, shown):
    pages = ["default", "even", "first"]
    references = "".join(f'<{kind}Reference type="{page}" id="{page}"/>' for page in pages)
    body = f"<p><pPr><sectPr>{references}</sectPr></pPr></p><sectPr>{later_section}</sectPr>"
    parts = {page: (kind, paragraphs(page)) for page in [*pages, "unused"]}
    assert extracted(docx(body, settings=("settings", settings), **parts)).text.split() == shown


def test_a_word_file_whose_body_is_embedded_or_a_picture_is_named():
    title, chunk, picture = paragraphs("Report"), {"rest": ("aFChunk", "All")}, {"scan": ("image", "")}
    assert extracted(docx(f'{title}<altChunk id="rest"/>', **chunk)) == Extracted("Report", EMBEDDED)
    assert extracted(docx('<altChunk id="rest"/>', **chunk)) == Extracted(fault=EMBEDDED)
    assert extracted(docx(title, **picture)) == Extracted("Report", SCANNED)
    assert extracted(docx(title * 30, **picture)).gap is None


def test_slides_come_in_the_order_shown_with_their_groups_tables_and_notes():
    assert extracted(written("slides.pptx")).text.split("\n\n") == [
        "Opening\nup",
        "Turn on the lights.",
        "Say that the alarm comes first.",
        "Closing up",
        "Door\tKey\nBack\tRed",
    ]


@pytest.mark.parametrize("name", ["manual.pdf", "no-printing.pdf"])
def test_a_pdf_that_opens_without_a_password_is_read(name):
    text = " ".join(extracted(written(name)).text.split())
    for part in ("office coffee filter needs a thorough", "Pot Litres Blue 5", "Citric acid", "Mind the blade."):
        assert part in text


def test_a_pdfs_words_are_whole_and_its_text_boxes_are_read():
    page = lines("It is well-", "known, as known", "as well, to Anglo-", "Saxons that no-", "body, no body, nobody")
    text = extracted(pdf(page, text_box=b"Approved")).text
    assert text == "It is well-known, as known\nas well, to Anglo-Saxons that nobody, no body, nobody\nApproved"
    assert extracted(KETTLE).text == "Descale the kettle and its filter once a month\nwith white\n\nvinegar."


@pytest.mark.parametrize(
    ("divided", "whole"),
    [
        ("the US-/EU treaty", "the US-EU treaty"),
        ("part AB-/1234x is", "part AB-1234x is"),
        ("an EU-/wide rule", "an EU-wide rule"),
        ("by e-/mail only", "by e-mail only"),
        ("ANY IMPLIED WAR-/RANTY. See below", "ANY IMPLIED WARRANTY. See below"),
        ("the UNES-/CO or UNESCO", "the UNESCO or UNESCO"),
        ("on OpenSe-/arch", "on OpenSearch"),
    ],
)
def test_a_code_keeps_its_hyphen_at_a_lines_end(divided, whole):
    assert extracted(pdf(lines(*divided.split("/")))).text == whole


@pytest.mark.parametrize(
    ("glyphs", "text"),
    [
        ("は上司の", "は上司の"),
        ("は\u2f08事の", "は人事の"),
        ("ลาพก", "ลาพก"),
        ("す。次の", "す。\n次の"),
        ("휴가신청", "휴가\n신청"),
    ],
)
def test_a_line_wrap_divides_no_word_of_a_script_without_spaces(glyphs, text):
    assert extracted(pdf(lines("\1\3", "\4\5"), glyphs=glyphs[0] + " " + glyphs[1:])).text == text


@pytest.mark.parametrize("matrix", [b"1 0 0 1", b"0 1 -1 0"], ids=["upright", "turned"])
@pytest.mark.parametrize(
    ("glyphs", "word"),
    [
        (["\u0627", "لإ", *"جازة"], "الإجازة"),
        (["ع", "لى"], "على"),
        ([*"مالك"], "مالك"),
        (["س", "\ufefc", "م"], "سلام"),
        (["\ufdf2"], "الله"),
    ],
    ids=range(5),
)
def test_the_letters_of_an_arabic_ligature_are_in_order(glyphs, word, matrix):
    page = b"BT /F 10 Tf %s 99 99 Tm <%s> Tj ET" % (matrix, bytes(range(len(glyphs), 0, -1)).hex().encode())
    assert extracted(pdf(page, glyphs=glyphs)).text == word


def test_arabic_that_a_browser_printed_is_in_order():
    assert extracted(written("arabic.pdf")).text == "قال مالك كلام الموظف ولا يحق الإجازة"


@pytest.mark.parametrize(
    ("picture", "text", "gap"),
    [
        (PAGE_PICTURE, "Scanned with CamScanner", SCANNED),
        (PAGE_PICTURE, "1", SCANNED),
        (b"".join(b"q 595 0 0 84 0 %d cm %s Q " % (84 * n, PICTURE) for n in range(10)), "In strips", SCANNED),
        (PAGE_PICTURE, "A scan with a text layer. " * 4 + "End", None),
        (b"q 90 0 0 90 0 0 cm %s Q " % PICTURE, "A title and a logo", None),
    ],
    ids=range(5),
)
def test_a_page_that_is_a_picture_with_a_few_words_is_named_and_keeps_them(picture, text, gap):
    assert extracted(pdf(picture + lines(text))) == Extracted(text, gap)


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("the kettle and its filter", "the ket-\ntle and its \ufb01lter"),
        ("filter", "\ufb01lter"),
        ("30 \ndays", "30 days"),
        ("保証は\n二年間", "保証は二年間"),
    ],
)
def test_a_quote_needs_no_edit_to_cross_a_line_or_hold_a_ligature(text, quote):
    [span] = QuoteFinder({"a.pdf": f"Note: {text}; end"}).unedited(quote).spans
    assert (span.start, span.length) == (6, len(text))


def test_a_quote_may_pass_over_a_footer_and_a_header_but_not_over_other_text():
    footer, header = "Page 1 of 2, for the staff only", "Kitchen manual, second edition"
    text = extracted(pdf(lines("Descale the kettle once a", footer), lines(header, "month with vinegar."))).text
    quote = "Descale the kettle once a month with vinegar."
    finder = QuoteFinder({"a.pdf": text, "one-page.pdf": " ".join(text.split()), "a.md": text})
    assert finder.edited(quote).spans == [("a.pdf", 0, len(text))]


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (written("password.pdf"), ENCRYPTED),
        (written("password.docx"), ENCRYPTED),
        (pdf(PICTURE), NO_TEXT),
        (docx("<p/>"), NO_TEXT),
        (b"", DAMAGED),
        (KETTLE + b"9 0 obj\n<< >>\nendobj\n10 0", DAMAGED),
        (written("manual.docx")[:-100], DAMAGED),
        (docx(paragraphs("a &x;"), "<!DOCTYPE d [<!ENTITY x 'b'>]>"), DAMAGED),
    ],
    ids=range(8),
)
def test_the_reason_for_skipping_a_file(data, fault):
    assert extracted(data) == Extracted(fault=fault)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 8])):
        at, source = rng.randrange(len(data)), rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 20])] = rng.choice([rng.randbytes(1), b"", data[source : source + 20]]) or b" "
    return bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kettle.pdf", "manual.pdf", "manual.docx", "slides.pptx"])
def test_each_fuzzed_file_is_read_or_named_and_alike_in_any_process(name, own_cache):
    rng, data = random.Random(0), KETTLE if name == "kettle.pdf" else written(name)
    for number in range(150):
        fuzzed = mutated(data, rng)
        if data.startswith(b"PK") and number % 3:  # Damage to the archive rarely gets past its checksums.
            parts = parts_of(name)
            part = rng.choice([part for part in parts if "document.xml" in part or "ppt/slides" in part])
            fuzzed = zipped(parts | {part: mutated(parts[part], rng)})
        write(f"kb/{number}-{name}", fuzzed)
    texts, warnings = read("kb")
    here = {path.name: extracted(path.read_bytes()) for path in Path("kb").iterdir()}
    assert texts == {path: found.text for path, found in here.items() if not found.fault}
    damaged = sum(found.fault == DAMAGED for found in here.values())
    assert texts
    assert f"Skipped {damaged} files (damaged)" in warnings


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "glob", "zip"])
def test_files_with_no_text_are_named_and_lock_files_are_not(company, kind):
    write("kb/~$manual.docx", b"\x05Alice\0\0")
    write("kb/scan.pdf", pdf(PICTURE))
    write("kb/signed.pdf", pdf(lines("Terms"), PICTURE))
    write("kb/salaries.docx", written("password.docx"))
    texts, warnings = read({"folder": "kb", "glob": "kb/*", "zip": shutil.make_archive("kb", "zip", "kb")}[kind])
    assert set(texts) == {"kettle.PDF", "manual.docx", "slides.pptx", "signed.pdf"}
    for part in (
        "such as a scan): 'scan.pdf'",
        "(encrypted): 'salaries.docx'",
        f"Read only a part of 1 file ({SCANNED}): 'signed.pdf'",
    ):
        assert part in warnings
    assert "~$" not in warnings


@pytest.mark.slow
def test_one_document_is_a_corpus_alone_or_in_an_archive(company):
    write("one.zip", zipped({"manual.docx": written("manual.docx")}))
    assert read("kb/manual.docx")[0] == read("one.zip")[0] == {"manual.docx": read("kb")[0]["manual.docx"]}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [[], ["experiment=rag_docs"]])
def test_a_job_finds_quotes_in_each_kind_of_file(company, recipe):
    summary = job(*recipe, *SPANS)
    assert (summary["metrics"]["mrr@10"], summary["coverage"]["n_evaluable_qids"]) == (1, 3)
    assert "differ a little" not in Path("job/report.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [[], ["experiment=rag_docs"]])
def test_no_office_file_is_silently_absent(company, recipe):
    readable = [f"also{suffix.title()}" for suffix in reader._SUFFIXES]
    for name in readable:
        write(f"kb/{name}", docx(paragraphs(f"Badges are in {name}")))
    write("kb/NOTES.TXT", "Badges are in NOTES.TXT")
    for suffix in folders._TO_CONVERT:
        write(f"kb/old{suffix.upper()}", rb"{\rtf1 Badges}")
    rows = (f"Where is {name}?,Badges are in {name}" for name in [*readable, "NOTES.TXT"])
    write("quotes.csv", "\n".join(["question,quote", *rows]))
    summary = job(*recipe, *SPANS)
    assert summary["metrics"]["recall@10"] == 1
    for suffix, advice in folders._TO_CONVERT.items():
        assert any(f"'old{suffix.upper()}'" in one and f"save as {advice}" in one for one in summary["warnings"])


@pytest.mark.slow
def test_questions_are_written_from_documents_and_can_be_scored(company):
    def asks(prompt, body=None):
        given = material(prompt)
        return said(question=f"What does {given['file']} tell me?", answer=given["file"], quote=given["passage"][:40])

    with chat_endpoint(asks) as chat:
        ranktrial("questions", "--corpus", "kb", "--url", chat.url, "--model", "m", "--output", "q.jsonl")
    assert {row["file"] for row in read_lines("q.jsonl")} == {"kettle.PDF", "manual.docx", "slides.pptx"}
    assert job(*SPANS[:2], "dataset.questions=q.jsonl")["metrics"]["recall@5"] == 1


@pytest.mark.slow
def test_an_index_is_reused_only_while_the_libraries_give_the_same_text(company, monkeypatch):
    first, parsed = job(*SPANS)["index"]["name"], reader.DocumentReader._parsed
    monkeypatch.setattr(reader, "_versions", lambda: ["a later version"])
    assert job(*SPANS)["index"]["name"] == first
    monkeypatch.setattr(reader.DocumentReader, "_parsed", lambda *given: Extracted(f"Page 1\n{parsed(*given).text}"))
    assert job(*SPANS)["index"]["name"] == first  # The text comes from the cache.
    monkeypatch.setattr(reader, "_versions", lambda: ["one that gives other text"])
    summary = job(*SPANS)
    assert summary["index"]["name"] != first
    assert summary["metrics"]["mrr@10"] == 1


@pytest.mark.slow
def test_secrets_in_documents_reach_no_corpus_and_no_cache(company, own_cache):
    header, key = "-----BEGIN RSA PRIVATE KEY-----", f"hunter2{'x' * 57}"
    encoded = base64.b64encode(f"{header}\n{key}".encode()).decode()
    write("kb/a.pdf", pdf(lines("-----BEGIN RSA PRIVATE", "KEY-----", key)))
    write("kb/b.docx", docx(paragraphs(header.replace("-----", "\u2014\u2013"), key)))
    write("kb/c.pdf", pdf(lines("hunter2", encoded[:28], encoded[28:])))
    texts, warnings = read("kb")
    assert "hunter2" not in str(texts)
    assert "Skipped 3 files (with a private key)" in warnings
    for name in (".hidden/d.docx", "excluded.docx"):
        write(f"kb/{name}", docx(paragraphs(f"The password in {name} is hunter2.")))
    write("quotes.csv", Path("quotes.csv").read_text() + "\nWhere is lunch?,This sentence is in no file at all.")
    write("mine.py", "def search(query): return ['Wash towels at sixty degrees.']")
    job(*SPANS, "search.function=mine.py:search", "dataset.exclude=[excluded.docx]")
    saved = b"".join(
        path.read_bytes() for folder in ("home", "job") for path in Path(folder).rglob("*.*") if path.is_file()
    )
    assert b"Citric acid" in Path("home/cache/documents.sqlite").read_bytes()
    assert b"hunter2" not in saved


def deflated(block, times):
    """A stream that unpacks to the block many times over, made without packing it that often."""
    packer = zlib.compressobj()
    first, again = (packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + again * (times - 1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_bombs_and_huge_files_are_refused_under_a_memory_cap(company, own_cache):
    import resource

    bomb = zlib.compress(deflated(b" " * limits.MIB, 20_000))
    write("kb/bomb.pdf", pdf(bomb, encoding=b"/Filter [/FlateDecode /FlateDecode]"))
    write("kb/bomb.docx", docx(paragraphs("a" * limits.MIB) * 50))
    write("kb/tags.docx", docx("<p/>" * 8_000_000))  # This is within the limit on unpacking.
    with Path("kb/huge.pdf").open("wb") as file:
        file.truncate(8 << 30)
    write("kb/cut.pdf", written("manual.pdf")[:6000])

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    words = ["questions", "--corpus", "kb", "--dry-run", "--url", "http://127.0.0.1:9/v1", "--model", "m"]
    done = subprocess.run([*COMMAND, *words], preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"Skipped 4 files ({TOO_LARGE}): 'bomb.docx', 'bomb.pdf', 'huge.pdf', 'tags.docx'" in done.stderr
    assert "Skipped 1 file (damaged): 'cut.pdf'" in done.stderr
    assert "3 requests" in done.stdout


@pytest.mark.slow
def test_a_file_that_takes_too_long_is_skipped_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(limits, "PARSING_SECONDS", 0.3)
    write("kb/a.docx", docx("<p/>" * 2_000_000))
    write("kb/b.pdf", KETTLE)
    texts, warnings = read("kb")
    assert list(texts) == ["b.pdf"]
    assert "(too slow to read): 'a.docx'" in warnings


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["os.abort()", "os.write(1, b'~ no reply')"])
def test_a_parser_that_crashes_costs_one_file_and_only_this_time(company, own_cache, monkeypatch, fault):
    program = f"import os\nraw = PdfObject = PdfTextPage = PdfiumError = OSError\ndef PdfDocument(data): {fault}"
    with monkeypatch.context() as broken:
        broken.syspath_prepend(write("broken/pypdfium2.py", program).parent.resolve())
        texts, warnings = read("kb")
    assert (list(texts), "(damaged): 'kettle.PDF'" in warnings) == (["manual.docx", "slides.pptx"], True)
    assert "kettle.PDF" in read("kb")[0]


@pytest.mark.slow
def test_a_reader_that_cannot_start_does_not_call_the_files_damaged(company, own_cache, monkeypatch):
    monkeypatch.syspath_prepend(write("broken/pypdfium2.py", "raise ImportError").parent.resolve())
    err = ranktrial(*SPANS, "output_dir=job", status=3).err
    assert "The reader of PDF and Office files does not start" in err
