"""A file as people really save it gives the clean file's result."""

import gzip
import json

import polars as pl
import pytest
from support.commands import write

from ranktrial.errors import InputError
from ranktrial.formats.cells import escape_id, unescape_id
from ranktrial.formats.corpora import FieldMap, read_corpus
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.queries import read_queries
from ranktrial.formats.runs import RunReader
from ranktrial.formats.text_file import TextFile

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")

RUN = "q1 Q0 café 1 2.5 t\nq1 Q0 guide#2 2 1.5 t\nq2 Q0 007 1 0.5 t\n"
HITS = {"q1": [("café", 2.5), ("guide#2", 1.5)], "q2": [("007", 0.5)]}
QRELS = "q1 0 café 1\nq1 0 guide#2 0\nq2 0 007 2\n"
LABELS = {"q1": {"café": 1, "guide#2": 0}, "q2": {"007": 2}}
SAVINGS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def cells(text, change):
    return "".join(change(line.split()) + "\n" for line in text.splitlines())


def layouts(text, header):
    headed = f"{header}\n{text}"
    return [
        text,
        headed,
        f"# made on Monday\n{text}# the end\n",
        f"Results of March\n{headed.replace(header, header.upper())}",
        *(text.replace(" ", gap) for gap in ("\t", ",", ";", "   ", " \t", ", ")),
        text.replace(" ", "\t", 2),
        "sep=;\n" + headed.replace(" ", ";").replace(".", ",") + ";;;\n",
        cells(headed, lambda row: ",".join(reversed(row))),
        cells(headed, lambda row: ",".join(f'"{cell}"' for cell in row)),
        cells(text, lambda row: " ".join(f'"{cell}"' for cell in row)),
        text.replace(" 1\n", " 1.0\n").replace(" 1 ", " 1.0 "),
    ]


def hits_in(content):
    return RunReader(write("file", content)).whole().hits()


@pytest.mark.parametrize("saving", SAVINGS)
def test_runs(saving, both_parsers):
    rows = [{"query_id": qid, "doc_id": doc, "score": score} for qid, hits in HITS.items() for doc, score in hits]
    as_json = json.dumps({qid: dict(hits) for qid, hits in HITS.items()}, ensure_ascii=False, indent=1)
    others = [RUN.replace(" t\n", " t and a remark\n"), as_json, "".join(json.dumps(row) + "\n" for row in rows)]
    for text in [*layouts(RUN, "qid iter docid rank score tag"), *others]:
        assert hits_in(SAVINGS[saving](text)) == HITS, text


@pytest.mark.parametrize("saving", SAVINGS)
def test_qrels(saving):
    three = QRELS.replace(" 0 ", " ")
    for text in [
        *layouts(QRELS, "qid iter docid rel"),
        *layouts(three, "query-id corpus-id score"),
        json.dumps(LABELS),
    ]:
        assert QrelsReader(write("file", SAVINGS[saving](text))).read().labels.qrels == LABELS, text


def test_ms_marco_ranks_may_start_at_zero_and_tabs_keep_spaces_in_ids():
    assert [doc for doc, _ in hits_in("q\tb\t1\nq\ta\t0\n")["q"]] == ["a", "b"]
    assert hits_in("q 1\tQ0\tmy doc\t1\t2\tt\n") == {"q 1": [("my doc", 2)]}


@pytest.mark.parametrize("text", ["a b", "#1", '"x"', "a\u00a0b\tc\n", r"C:\u0020", r"\\u005c", "http://a/b%20c"])
def test_escaping_is_reversible(text):
    assert len(escape_id(text).split()) == 1
    assert unescape_id(escape_id(text)) == text


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    "text",
    [
        '1\t#10 envelope\n2\t27" screen, café\n3\tquery\n',
        'Our queries\nText;ID\n#10 envelope;1\n"27"" screen, café";2\nquery;3\n',
        'qid\tquestion\n1\t#10 envelope\n2\t"27"" screen, café"\n3\tquery\n',
        '1,#10 envelope\n2,"27"" screen, café"\n3,query\n',
        '{"_id": 1, "query": "#10 envelope"}\n{"id": "2", "text": "27\\" screen, café"}\n{"qid": 3, "text": "query"}\n',
    ],
)
def test_queries(saving, text):
    queries = read_queries(TextFile(write("file", SAVINGS[saving](text))))
    assert [(query.id, query.text) for query in queries] == [
        ("1", "#10 envelope"),
        ("2", '27" screen, café'),
        ("3", "query"),
    ]


def test_a_tab_inside_a_text_with_no_header_is_part_of_it():
    lines = "a\tred shoes\nb\tsize\t42\t\twide\nc\ttent\n"
    expected = ["red shoes", "size\t42\t\twide", "tent"]
    assert [query.text for query in read_queries(TextFile(write("file", lines)))] == expected
    with pytest.raises(InputError, match="line 2: expected 2 columns, found 3"):
        read_queries(TextFile(write("columns", "a\tuntitled\nb\tShoes\tred\nc\tTent\tlight\n")))


def test_corpora():
    rows = [{"_id": "a 1", "title": "Café", "text": 'Two\nlines, "quoted"'}, {"_id": "b", "title": None, "text": "x"}]
    frame = pl.DataFrame(rows)
    frame.write_parquet("parquet")
    texts = [
        frame.write_csv(),
        frame.write_csv(separator="\t"),
        frame.write_ndjson(),
        frame.write_json(),
        json.dumps(rows, indent=2),
    ]
    files = [
        write(f"{n}{how}", SAVINGS[how](text)) for n, text in enumerate(texts) for how in ("plain", "gzip", "utf-16")
    ]
    for file in ["parquet", *files]:
        records = [record for _, record in read_corpus(TextFile(file), FieldMap())]
        assert records == [("a 1", {"title": "Café", "text": rows[0]["text"]}), ("b", {"text": "x"})], file


def test_a_json_array_streams_across_reads():
    rows = [{"id": n, "text": "é" * 500} for n in range(4000)]
    file = TextFile(write("corpus", json.dumps(rows, ensure_ascii=False)))
    assert [record for _, record in read_corpus(file, FieldMap())] == [
        (str(n), {"text": "é" * 500}) for n in range(4000)
    ]


def test_columns_that_only_look_like_ids_or_comments():
    assert hits_in("qid,docid,docno,score\nq,0,1,2\n") == {"q": [("1", 2)]}
    assert list(hits_in("query\tdocid\trank\n#10 envelope\ta\t1\nred\ta\t1\n")) == ["#10 envelope", "red"]
    assert FieldMap("sku").record({"_id": "x", "sku": "a", "text": "t"}) == ("a", {"text": "t"})
