"""Archives, workbooks, compression and standard input."""

import bz2
import datetime
import gzip
import io
import lzma
import subprocess
from contextlib import suppress
from pathlib import Path

import cbor2
import lz4.frame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook
from support.commands import COMMAND, ranktrial, read_json, refusal, write
from support.readers import documents_of, hits_of, labels_of, queries_of, tarred, texts_of, workbook, zipped

from ranktrial import InputError
from ranktrial.core.warnings import collecting
from ranktrial.formats import limits
from ranktrial.formats.labels import QrelsReader

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")

RUN, QRELS = "q Q0 a 1 2 t\nq Q0 b 2 1 t\n", "q 0 b 1\n"
DOCS = {name: f'{{"id": "{name}", "text": "x"}}\n' for name in "abc"}
PACKERS = [zipped, tarred, *(lambda files, how=how: tarred(files, how) for how in ("gz", "bz2", "xz"))]


@pytest.mark.parametrize("pack", PACKERS)
def test_archives(pack):
    beside = {"README.md": "Hello", "__MACOSX/._run": b"\0\0", "._run": b"\0\0"}
    assert hits_of(pack({"../run": RUN, **beside})) == {"q": ["a", "b"]}
    assert not Path("../run").exists()
    files = {"./1.jsonl": DOCS["a"], "more/2.jsonl.gz": gzip.compress(DOCS["b"].encode()), **beside}
    assert list(documents_of(pack(files | {"3.xlsx": workbook(s=[["id", "text"], ["c", "x"]])}))) == ["a", "b", "c"]
    assert list(documents_of(pack({"set/corpus.jsonl": DOCS["a"], "set/queries.jsonl": DOCS["b"]}))) == ["a"]
    with pytest.raises(InputError, match=r"holds 2 files \('a', 'b'\)"):
        hits_of(pack({"a": RUN, "b": RUN}))
    with pytest.raises(InputError, match=r"file: 2\.jsonl, line 2: broken JSON"):
        documents_of(pack({"1.jsonl": DOCS["a"], "2.jsonl": DOCS["b"] + "{"}))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_undone_without_another_program(compress, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: pytest.fail(f"{command} was started"))
    assert labels_of(compress(QRELS.encode())) == {"q": {"b": 1}}
    assert labels_of(compress(b"q 0 a 2\n") + compress(QRELS.encode())) == {"q": {"a": 2, "b": 1}}


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_damaged_compressed_data_is_refused(compress):
    whole = compress("".join(f"q 0 {number} 1\n" for number in range(999)).encode())
    for damaged in (whole[:-5], whole[:40] + bytes(20) + whole[60:]):
        with pytest.raises(InputError, match="damaged or cut short"):
            labels_of(damaged)


def test_compression_is_known_by_the_content_and_not_the_name():
    assert labels_of(write("plain.gz", QRELS)) == {"q": {"b": 1}}
    assert labels_of(write("packed.xz", gzip.compress(QRELS.encode()))) == {"q": {"b": 1}}


@pytest.mark.parametrize("pack", PACKERS)
def test_no_cut_archive_passes_for_a_smaller_one(pack):
    whole = pack({f"{name}.jsonl": line for name, line in DOCS.items()})
    for length in {*range(300, len(whole), 256), *range(512, len(whole), 512), len(whole) // 2, len(whole) - 9}:
        try:
            assert len(documents_of(whole[:length])) == 3, length
        except InputError:
            continue


def test_a_damaged_header_does_not_end_a_tar_archive():
    whole = tarred({f"{name}.jsonl": line for name, line in DOCS.items()})
    with pytest.raises(InputError, match="damaged"):
        documents_of(whole[:2048] + b"x" * 100 + whole[2148:])


@pytest.mark.parametrize("pack", [zipped, lambda files: tarred(files, "gz")])
@pytest.mark.parametrize("inner", [bytes, gzip.compress])
def test_the_limit_of_expansion_holds_for_all_members_together(pack, inner, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_GRACE_BYTES", limits.MIB)
    bomb = pack({f"{n}.jsonl.gz": inner(DOCS["a"].encode() + b" " * 900_000) for n in range(9)})
    with pytest.raises(InputError, match="200 times its size"):
        documents_of(bomb)


def test_other_limits_of_an_archive(monkeypatch):
    with pytest.raises(InputError, match="archive within an archive"):
        documents_of(zipped({"inner.zip": zipped({"a.jsonl": DOCS["a"]})}))
    monkeypatch.setattr(limits, "ARCHIVE_FILES", 2)
    with pytest.raises(InputError, match="limit of 2 files"):
        documents_of(zipped(DOCS))


def test_a_workbook_serves_as_every_table():
    ratings = [
        ["Ratings, March"],
        [],
        ["Query", "DocID", "Rating"],
        ['27" tv; red, big', 7.0, 2.5],
        ["tent", "b", None],
    ]
    assert labels_of(workbook(s=ratings)) == {'27" tv; red, big': {"7": 2.5}}
    assert hits_of(workbook(s=[["q", "Q0", "my doc", 2, 1.2, "t"], ["q", "Q0", 5, 1, 999, "t"]])) == {
        "q": ["5", "my doc"]
    }
    assert list(texts_of(workbook(s=[["red, big"], ["a, b"], ["tent"]])).values()) == ["red, big", "a, b", "tent"]
    assert texts_of(workbook(s=[["query"], ["red, big"]])) == {"red, big": "red, big"}
    rows = [["id", "text", "day"], [1, "two\nlines", datetime.date(2024, 2, 1)], [2, "x"]]
    assert documents_of(workbook(s=rows)) == {"1": {"text": "two\nlines", "day": "2024-02-01"}, "2": {"text": "x"}}
    log = write("log.xlsx", workbook(s=[["query", "count"], ["tent", 1200]]))
    assert '"count": 1200' in ranktrial("queries", log).out


def test_an_id_keeps_the_zeros_that_excel_shows():
    book = load_workbook(io.BytesIO(workbook(s=[["id", "text"], [7, "x"]])))
    book.active["A2"].number_format = "000"
    book.save("book.xlsx")
    assert [query.id for query in queries_of(Path("book.xlsx"))] == ["007"]


HEADER = ["query", "docid", "rating"]


@pytest.mark.parametrize(
    "further",
    [
        [HEADER, ["stove", "b", 2]],
        [["Bob's ratings"], [], ["Rating", "Query", "DocID"], [2, "stove", "b"]],
        [[*HEADER, "comment"], ["stove", "b", 2, "hm"]],
    ],
)
def test_further_sheets_with_the_same_header_are_read_too(further):
    book = workbook(empty=[], Ann=[HEADER, ["tent", "a", 1]], Totals=[["query", "mean"], ["tent", 1]], Bob=further)
    with collecting() as warnings:
        read = QrelsReader(write("book.xlsx", book)).read()
    assert read.labels.qrels == {"tent": {"a": 1}, "stove": {"b": 2}}
    assert any("only 'Ann', 'Bob' was read, not 'Totals'" in warning for warning in warnings)
    assert read.origin.path == "book.xlsx"


def test_a_fault_in_a_further_sheet_is_located_there():
    further = [["title"], HEADER, ["stove", "b", 2], ["stove", "c", "x"]]
    with pytest.raises(InputError, match="sheet 'Bob', line 4: the label 'x'"):
        labels_of(workbook(Ann=[HEADER, ["tent", "a", 1], ["tent", "b", 0]], Bob=further))


def ranx_lz4(value, **options):
    return lz4.frame.compress(lz4.frame.compress(cbor2.dumps(value, **options)))


def test_lz4_holds_what_ranx_saves_or_else_text():
    assert labels_of(ranx_lz4({"q": {"a": 1, "b": 0}})) == {"q": {"a": 1, "b": 0}}
    assert hits_of(lz4.frame.compress(b"q Q0 a 1 2.5 t\n")) == {"q": ["a"]}


def test_cbor_that_repeats_one_object_is_refused():
    hits = {"doc": 1.5}
    with pytest.raises(InputError, match="no run or qrels from ranx"):
        hits_of(ranx_lz4({"a": hits, "b": hits}, value_sharing=True))


@settings(max_examples=60)
@given(st.integers(0, 60), st.binary(min_size=1, max_size=4), st.booleans())
def test_damaged_lz4_is_read_or_refused(at, noise, inside):
    def damaged(data):
        return data[:at] + noise + data[at + len(noise) :]

    plain = cbor2.dumps({"q": {"a": 2.5, "b": 1.5}, "r": {"c": 0.5}})
    data = lz4.frame.compress(lz4.frame.compress(damaged(plain) if inside else plain))
    with suppress(InputError), collecting():
        assert hits_of(data if inside else damaged(data))


def test_a_workbook_is_never_overwritten():
    before = write("sheet.xlsx", workbook(s=[["query", "docid", "rating"], ["q", "a", None]])).read_bytes()
    run = write("run", RUN)
    refusal("pool", "--run", run, "--no-qrels", "--output", "sheet.xlsx")
    refusal("fuse", "--run", run, run, "--output", "sheet.xlsx")
    refusal("label", "sheet.xlsx", "--no-browser")
    assert Path("sheet.xlsx").read_bytes() == before


@pytest.mark.parametrize(("piped", "flags"), [(RUN, "--run - --qrels qrels"), (QRELS, "--run run --qrels -")])
def test_standard_input(piped, flags):
    write("run", RUN), write("qrels", QRELS)
    command = [*COMMAND, "evaluate", *flags.split(), "--output-dir", "out"]
    subprocess.run(command, input=gzip.compress(piped.encode()), check=True, capture_output=True)
    assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 0.5


def test_standard_input_holds_one_file():
    assert "named twice" in refusal("evaluate", "--run", "-", "--qrels", "-")


def test_a_formula_with_no_value_is_no_empty_rating():
    with pytest.raises(InputError, match="formula in C3"):
        labels_of(workbook(s=[["query", "docid", "rating"], ["q", "a", 1], ["q", "b", "=1+1"]]))


def test_a_rater_whom_only_a_further_sheet_has_counts():
    start = ["query", "sku", "rater_1"]
    book = workbook(a=[start, ["tent", "a", 1]], b=[[*start, "rater_2"], ["stove", "b", 1, 3]])
    with collecting():
        assert labels_of(book) == {"tent": {"a": 1}, "stove": {"b": 2}}


def test_a_further_sheet_that_starts_alike_and_then_differs_is_refused():
    book = workbook(Ann=[HEADER, ["tent", "a", 1]], Bob=[["query", "docid", "relevance"], ["stove", "b", 2]])
    with pytest.raises(InputError, match="'Bob' begins with the columns of 'Ann'"), collecting():
        labels_of(book)
