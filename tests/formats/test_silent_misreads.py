"""Files that can be read in more than one way."""

import json

import pandas as pd
import polars as pl
import pytest
from support.commands import ranktrial, read_json, refusal, write, write_lines
from support.readers import documents_of, hits_of, labels_of, texts_of

from ranktrial import InputError
from ranktrial.core.warnings import collecting
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.queries import read_queries
from ranktrial.formats.runs import RunReader
from ranktrial.formats.text_file import TextFile

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")


@pytest.mark.parametrize("header", ["", "id\ttext\n"])
@pytest.mark.parametrize("between", ["", "b\tred\n", "b\tred\n\n"])
def test_stray_quotes_merge_no_rows(header, between):
    lines = f'{header}a\t"Never boil it dry\n{between}c\tA pot of 12"\nd\tlid\ne\tcup\nf\tjug\n'
    texts = texts_of(lines)
    assert (texts["a"], texts["c"], len(texts)) == ('"Never boil it dry', 'A pot of 12"', 5 + bool(between))
    assert list(documents_of(lines)) == list(texts)


def test_a_quoted_text_may_still_span_lines():
    assert texts_of('a\t"two\nlines"\nb\tx\nc\ty\n') == {"a": "two\nlines", "b": "x", "c": "y"}
    assert texts_of('"a"\t"two\nlines\there"\n"b"\t"x"\n') == {"a": "two\nlines\there", "b": "x"}


def test_mixed_line_ends_merge_no_rows():
    with pytest.raises(InputError, match="line 3"):
        texts_of("a\tx\nb\ty\nc\tz\rd\tw\n")


@pytest.mark.parametrize("field", ["question", "relevance", "qid", "docno", "score", "source", "rating", "rank"])
def test_a_documents_field_takes_no_role_of_quepids(field):
    header = f"Team Name,Case Name,Case ID,Query Text,Doc ID,Doc Position,Title,Rating,{field}\n"
    export = header + "T,C,7,tent,a,1,A,1,model\nT,C,7,tent,b,2,B,3,9\n"
    read = QrelsReader(write("file", export)).read()
    assert (read.labels.qrels, read.labels.sources) == ({"tent": {"a": 1, "b": 3}}, {})
    assert [query.fields for query in read.queries] == [{}]
    assert hits_of(export) == {"tent": ["a", "b"]}


def test_a_second_column_of_labels_is_named():
    with collecting() as warnings:
        read = QrelsReader(write("file", "query,docid,rating,relevance\ntent,a,3,0\n")).read()
    assert read.labels.qrels == {"tent": {"a": 3}}
    assert "'rating' as the label" in warnings[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,200", "999.5"], [1200, 999.5]),
        (["1,200", "999", "1,000,000"], [1200, 999, 1_000_000]),
        (["1,200", "2,500.25"], [1200, 2500.25]),
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1,200", "0,125", "3"], [1.2, 0.125, 3]),
        (["1.200", "0,5"], [1200, 0.5]),
        (["1.200", "1.000.000"], [1200, 1_000_000]),
        (["1.200", "999"], [1.2, 999]),
        (["1\u202f200,5", "3"], [1200.5, 3]),
        (["1,200", "2,500"], [1.2, 2.5]),
        (["1,200", "999"], None),
        (["1,200", "1.500"], None),
    ],
)
def test_a_number_is_read_by_its_whole_column(cells, expected, both_parsers):
    rows = "".join(f"q;d{place};{cell}\n" for place, cell in enumerate(cells))
    readings = [lambda: labels_of("qid;docid;label\n" + rows)["q"], lambda: scores_of("qid;docid;score\n" + rows)]
    listed = [{"qid": "q", "docid": f"d{place}", "score": cell} for place, cell in enumerate(cells)]
    for read in [*readings, lambda: scores_of(write_lines("rows", listed).read_text())]:
        if expected is None:
            with pytest.raises(InputError, match=r"'1,200' may be 1200 or 1\.200"):
                read()
        else:
            assert read() == {f"d{place}": value for place, value in enumerate(expected)}


def scores_of(content):
    return dict(hits_of(content, scores=True)["q"])


def test_the_last_block_of_a_run_explains_the_first(monkeypatch, both_parsers):
    monkeypatch.setattr("ranktrial.formats.run_blocks.BLOCK_BYTES", 100)
    others = "".join(f"r;d{n};{n}\n" for n in range(500))
    assert scores_of(f"qid;docid;score\nq;a;1.200\nq;b;999\n{others}s;a;0,5\n") == {"a": 1200, "b": 999}


def test_a_rank_is_whole():
    assert hits_of('qid,docid,rank\nq,a,1\nq,b,"1,000"\nq,c,999\n') == {"q": ["a", "c", "b"]}


def test_a_lone_number_that_may_be_thousands_is_refused():
    with pytest.raises(InputError, match="may be 1200"):
        hits_of('{"q": {"a": "1,200", "b": 999}}')


@pytest.mark.parametrize(
    ("traffic", "share"),
    [(("1.500", "3.000"), 1 / 3), (("1.500", "0,5"), 1500 / 1500.5), (("1,000", "3,000,000"), 1 / 3001)],
)
def test_traffic_too(traffic, share):
    write("queries.csv", "id;text;traffic\nq;tent;{}\nr;stove;{}\n".format(*traffic))
    files = ["--run", write("run", "q a 1\nr a 1\n"), "--qrels", write("qrels", "q 0 a 1\nr 0 b 1\n")]
    err = ranktrial("evaluate", *files, "--query-file", "queries.csv", "--output-dir", "out").err
    assert read_json("out/metrics.json")["weighted"]["metrics"]["mrr@10"] == pytest.approx(share)
    assert "warning" not in err


def test_a_no_break_space_makes_no_other_query():
    assert labels_of("query,docid,rating\nred\u00a0pot,a,1\nred pot,b,2\n") == {"red pot": {"a": 1, "b": 2}}
    assert hits_of('{"red\u00a0pot": ["a"]}') == {"red pot": ["a"]}
    assert list(texts_of("red\u00a0pot\ntent\n")) == ["red pot", "tent"]


@pytest.mark.parametrize("gap", [" ", "\t", ","])
def test_both_parsers_strip_a_no_break_space(gap, both_parsers):
    lines = "q Q0 a 1 3 t\nq\u00a0 Q0 b\u00a0 2 2 t\nq Q0 \u3000c 3 1 t\n".replace(" ", gap)
    assert hits_of(lines) == {"q": ["a", "b", "c"]}


def test_lists_of_ids_may_be_a_swapped_run():
    files = ["--run", write("qrels", '{"q": {"a": 1, "b": 0}}'), "--qrels", write("run", '{"q": ["b", "a"]}')]
    assert "swapped" in ranktrial("evaluate", *files).err


def test_colberts_ranking_is_no_qrels():
    colbert = write("colbert", "1\t11\t1\t25.5\n1\t12\t2\t21.25\n")
    assert "swapped" in refusal("evaluate", "--run", colbert, "--qrels", colbert)
    assert labels_of("1 0 1 0.5\n1 0 2 1\n") == {"1": {"1": 0.5, "2": 1}}


def test_each_quote_is_judged_by_itself_and_told():
    rows = "".join(f"d{n}\tplain text\n" for n in range(30_000))
    file = TextFile(write("file", f'{rows}a\t"open\nb\tshut"\nc\t"two\nlines"\n'))
    with collecting() as warnings:
        assert [query.text for query in read_queries(file)[-3:]] == ['"open', 'shut"', "two\nlines"]
    assert "line 30001 and closes on line 30002, and lines like these were read as rows" in warnings[0]
    with collecting() as warnings:
        read_queries(TextFile(write("file", 'query\n"open\ntent\nshut"\n')))
    assert "read as one cell" in warnings[0]


def test_lists_keep_their_labels_and_scores():
    row = {"qid": "q", "relevant_docs": {"a": 2, "b": 0}, "retrieved_ids": {"b": 1, "a": 2}}
    assert (labels_of([row]), hits_of([row])) == ({"q": {"a": 2, "b": 0}}, {"q": ["a", "b"]})
    assert labels_of('qid,relevant_ids\nq,"[11.0, 12.0]"\n') == {"q": {"11": 1, "12": 1}}
    assert labels_of("qid,docid,label,relevant_docs\nq,a,1,2\nq,b,2,2\n") == {"q": {"a": 1, "b": 2}}
    for cell in ("a b", '"a\nb"', '"1,2"'):
        with pytest.raises(InputError, match="no list of ids"):
            labels_of(f"qid,relevant_ids\nq,{cell}\n")


def test_a_quote_that_never_closes_is_text_however_long_the_file(monkeypatch):
    monkeypatch.setattr("ranktrial.formats.limits.RECORD_BYTES", 1000)
    assert len(texts_of('a\t"open\n' + "".join(f"d{n}\tplain\n" for n in range(500)))) == 501


def test_a_case_id_alone_makes_no_table_quepids():
    header = "Case ID,Query Text,Doc ID,"
    assert hits_of(header + "Score\n7,tent,a,1\n7,tent,b,2\n") == {"tent": ["b", "a"]}
    assert labels_of(header + "Relevance\n7,tent,a,1\n") == {"tent": {"a": 1}}


def test_a_frames_missing_score_is_named():
    frame = pd.DataFrame({"qid": ["q", "q"], "docid": ["a", "b"], "score": pd.array([1, None], dtype="Float64")})
    with pytest.raises(InputError, match="row 2: the score"):
        RunReader(frame).whole()


@pytest.mark.parametrize("key", ["relevant_ids", "answers"])
def test_objects_that_share_a_line_keep_their_own_labels(key):
    content = "".join(json.dumps({"question": text, key: [doc]}) for text, doc in (("tent", "a"), ("stove", "b")))
    assert labels_of(content) == {"tent": {"a": 1}, "stove": {"b": 1}}


def test_objects_that_share_a_line_keep_their_own_hits():
    lists = '{"qid": "q", "retrieved_ids": ["a"]}{"qid": "r", "retrieved_ids": ["b"]}'
    assert hits_of(lists) == {"q": ["a"], "r": ["b"]}
    with pytest.raises(InputError, match="the document 'a' twice"):
        hits_of('{"qid": "q", "docid": "a", "score": 2}{"qid": "q", "docid": "a", "score": 1}')
    with pytest.raises(InputError, match="the rank 1 twice"):
        hits_of('{"qid": "q", "docid": "a", "rank": 1}{"qid": "q", "docid": "b", "rank": 1}')


def test_a_repeated_header_with_empty_columns_is_no_row():
    assert texts_of("id,text,,\na,tent,,\nid,text,,\nb,stove,,\n") == {"a": "tent", "b": "stove"}


def test_rows_are_not_called_lines():
    rows = [{"qid": "q", "docid": "a", "score": score} for score in (1, 2)]
    pl.DataFrame(rows).write_parquet("rows.parquet")
    for source in (rows, "rows.parquet"):
        for read in (QrelsReader(source).read, RunReader(source).whole):
            with pytest.raises(InputError, match=r"row 2: .* on row 1"):
                read()
