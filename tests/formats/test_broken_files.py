"""A broken file gives its name, the line and the cause. Nothing gives a traceback or a hang."""

import contextlib
import gzip
import json
import os
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import COMMAND, refusal, write
from support.readers import documents_of, tarred, texts_of, workbook, zipped

from ranktrial import InputError, fuse
from ranktrial.datasets.dataset import SAMPLES
from ranktrial.formats import limits
from ranktrial.formats.corpora import FieldMap, read_corpus
from ranktrial.formats.inputs import open_input
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.queries import read_queries
from ranktrial.formats.questions import read_questions
from ranktrial.formats.rag_results import read_results
from ranktrial.formats.runs import RunReader
from ranktrial.formats.text_file import TextFile

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")

LINE = "q Q0 a 1 2.5 t\n"
QRELS = "q 0 a 1\n"


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("", "empty"),
        ("# only a comment\n", "no data"),
        (LINE + "q Q0 b 2 nan t\n", "line 2: the score 'nan'"),
        ("q Q0 b 2 oops t\n" + LINE, "line 1: the score 'oops'"),
        (LINE + "q Q0 b 2 1.", "line 2: expected 6 columns, found 5"),
        (LINE + "q Q0 my 7 2 1.5 t\n", "line 2: the columns"),
        (LINE + "\nr Q0 a 1 1 t\n" + LINE, "line 4: query 'q' has the document 'a' twice, here and on line 1"),
        (LINE + "q Q0 b 2 1,234 t\n", "mix points and commas"),
        (QRELS, "swapped"),
        ("q a 1\nq b 1\n", "line 2: query 'q' has the rank 1 twice"),
        ("q a 0.9\n", "not a whole number"),
        ("query-id\tcorpus-id\tscore\nq\ta\t1\n", "swapped"),
        ('{"q": {"a": 1, "a": 2}}', "'a' appears twice"),
        ('{"q": {"a": NaN}}', "not a finite number"),
        ('{"q":\n {"a": 1', "line 2: broken JSON"),
        (gzip.compress(LINE.encode() * 99, mtime=0)[:-9], "cut short"),
        (b"PK\x03\x04....", "Excel"),
        ("<top>\n<num> Number: 1\n<title> a b\n</top>\n", "this is TREC topics. Expected 'qid Q0"),
        ("<!DOCTYPE html>\n<p>Sign in, please", "this is an HTML page"),
        ('```json\n{"q": ["a"]}\n```\n', "Markdown fence"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 3\n", "Git LFS"),
        ("qid,docid,colour\nq,a,red\n", "which of its columns ('qid', 'docid', 'colour') is the rank or the score"),
        ('[{"topic": 1, "url": "a"}]', "columns ('topic', 'url') is the document"),
        ("q Q0 é 1 2 t\n".encode() + "q Q0 документ 2 1 t\n".encode("cp1251"), "line 1 is UTF-8, and line 2 is not"),
    ],
)
def test_runs(run, expected, both_parsers):
    message = refusal("evaluate", "--run", write("my.run", run), "--qrels", write("qrels", QRELS))
    assert message.startswith("error: my.run")
    assert expected in message


@pytest.mark.parametrize(
    ("qrels", "expected"),
    [
        (LINE, "swapped"),
        ("q a b 1 2 c d\n", "cannot read the 7 columns"),
        (
            "qid,docid,query,colour\nq,a,x,red\n",
            "which of its columns ('qid', 'docid', 'query', 'colour') is the label",
        ),
        ("query,docid,Ann\nq,a,1\nq,b,n/a\n", "line 3: the label 'n/a'"),
        ("query,docid,position\nq,a,1\n", "swapped"),
        ("<DOC>\n<DOCNO> 1 </DOCNO>\n", "this is TREC documents"),
        ("1 qid:1 1:0.5\n", "names no document"),
        ("".join(f"q d{n} {n}\n" for n in range(1, 11)), "swapped"),
        ("q 0 b high\n" + QRELS, "line 1: the label 'high'"),
        (QRELS + "q 0 b", "line 2: expected 4 columns"),
        ('query,docid,rating\n"red,a,1\n', "line 2: broken CSV quoting"),
    ],
)
def test_qrels(qrels, expected):
    assert expected in refusal("evaluate", "--run", write("run", LINE), "--qrels", write("qrels", qrels))


def test_line_numbers_hold_deep_in_a_large_file():
    lines = [f"q{n // 100} Q0 d{n} 1 1 t\n" for n in range(400_000)]
    lines[350_000] = lines[349_999]
    message = refusal("evaluate", "--run", write("run", "".join(lines)), "--qrels", write("qrels", QRELS))
    assert "line 350001" in message
    assert "line 350000" in message


SEEDS = [
    LINE + "q Q0 b 2 1 t\n",
    QRELS,
    'query,docid,rating\n"a,b",c,1\n',
    "id\ttext\tvector\n1\tred\t[1]\n",
    '{"q": {"a": 1}}',
    '{"id": 1, "text": "a", "passages": [{"text": "b"}]}\n{"id": 2, "text": "b"}\n',
    '[{"id": 1, "question": "a", "answers": ["b"], "vector": [1]}]',
    '{"queries": [{"placeholders": {"$query": "a"}, "relevant_documents": {"a": {"gain": 1}}}]}',
    '{"requests": [{"id": "a", "params": {"q": "a"}, "ratings": [{"_id": "a", "rating": 1}]}]}',
    json.dumps({"rag_questions": json.loads((SAMPLES / "rag/questions.json").read_text())["rag_questions"][:1]}),
    "<top>\n<num> Number: 1\n<title> a\n</top>\n",
    '<topics><topic number="1"><query>a</query><field name="b">c</field></topic></topics>',
    "<DOC><DOCNO>1</DOCNO><TEXT>a &amp; <b>b</b></TEXT></DOC>\n<DOC><DOCNO>2</DOCNO></DOC>",
    'POST _bulk\n{"index": {"_id": 1}}\n{"text": """a""", "vector": {"a": 1}}\n',
    "# qid:1: a*1\n1 qid:1 1:2 # b c\n",
    "Team Name,Case ID,Query Text,Doc ID,Doc Position,Rating\nT,7,a,b,1,1\nT,7,c\n",
    "query,docid,Ann,Bob\na,b,1|2,\n",
    "user_input,retrieved_ids,relevant_ids\na,['b' 'c'],\"[1, 2]\"\n",
    "question,quotes,file,answer\na,\"['b' 'c']\",d,e\n",
    '{"user_input": "a", "retrieved_contexts": ["b", {"text": "c"}], "reference_contexts": ["d"], "response": "e"}',
    "qid;docid;score\nq;a;1.200\nq;b;0,5\n",
    "1\t11\t1\t2.5\n1\t12\t2\t1\n",
    "1 a 1 1 0.5\n",
    zipped({"a.jsonl": '{"id": 1, "text": "a"}', "b.html": "<p>b"}),
    tarred({"a.tsv": "1\ta\n"})[:1536],
    workbook(s=[["query", "docid", "rating"], ["a", "b", 1]]),
]
SPLINTERS = [
    *(bytes([byte]) for byte in b'"\n\r\t ,;#{}[]<>&|\\0-.\xff\xe9\x00'),
    b"",
    b"nan",
    b"1e999",
    b"\xef\xbb\xbf",
    b"\\ud800",
]
JSON_KEYS = "id text question answers vector passages queries placeholders relevant_documents requests params ratings"
JSON_KEYS += " judgmentRatings rag_questions search_results question_id sources retrieved_sources qid doc score"
JSON_KEYS += " hits _source _id index docs query query_text query_id querySetQueries queryText relevant_docs corpus"
JSON_KEYS += " request match mteb_model_meta retrieved_ids relevant_ids query_doc_pairs judgements rating doc_id"
JSON_KEYS += " quote file retrieved_contexts answer source"
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(JSON_KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@st.composite
def damaged(draw):
    data = draw(st.sampled_from(SEEDS))
    data = data.encode() if isinstance(data, str) else data
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.sampled_from(SPLINTERS)) + data[at + draw(st.integers(0, 3)) :]
    return data


@pytest.mark.slow
@given(damaged() | st.binary(max_size=40) | JSON_VALUES.map(json.dumps))
@settings(max_examples=int(os.environ.get("RANKTRIAL_FUZZ_EXAMPLES", 600)))
def test_fuzzing_gives_a_result_or_an_input_error(both_parsers, data):
    path = write("fuzzed", data)
    for read in (
        lambda: RunReader(path).whole().qids,
        lambda: QrelsReader(path).read().labels.judged_qids(),
        lambda: read_questions(path).labels.judged_qids(),
        lambda: read_results(open_input(path)).hits,
        lambda: texts_of(path),
        lambda: documents_of(path),
    ):
        with contextlib.suppress(InputError):
            assert all(isinstance(name, str) and name for name in read())


PEAK = "import resource, subprocess, sys; done = subprocess.run(sys.argv[1:]);"
PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(done.returncode)"


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: gzip.compress(LINE.encode()) + gzip.compress(b"a" * (1 << 24)) * 200, "limit of 1 MiB"),
        (lambda: gzip.compress(LINE.encode()) + gzip.compress(b"\n" * (1 << 24)) * 200, "200 times its size"),
        (lambda: gzip.compress(b'{"q": "') + gzip.compress(b"a" * (1 << 24)) * 200, "200 times its size"),
        (lambda: b"[" * 5_000_000, "100 levels"),
        (lambda: zipped({"run": b" " * (1 << 27)}), "200 times its size"),
        (lambda: zipped({"[Content_Types].xml": "", "xl/workbook.xml": b" " * (1 << 27)}), "200 times its size"),
    ],
    ids=["long line", "endless lines", "endless JSON", "nesting", "archive", "workbook"],
)
@pytest.mark.slow
def test_past_the_limits_a_file_is_refused_in_little_memory(make, expected):
    command = [*COMMAND, "evaluate", "--run", write("run", make()), "--qrels", write("qrels", QRELS)]
    done = subprocess.run([sys.executable, "-c", PEAK, *command], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert expected in done.stderr
    assert int(done.stdout) / (1024 if sys.platform == "darwin" else 1) < 400_000


def test_a_header_without_a_text_column_is_not_read_as_a_query():
    with pytest.raises(InputError, match="line 1: the header lacks"):
        read_queries(TextFile(write("queries.csv", "id,type\nq1,a\n")))


@pytest.mark.parametrize("shape", ["array", "csv", "parquet"])
def test_the_limit_of_a_document_holds_in_every_format(monkeypatch, shape):
    def corpus(lines):
        rows = [{"id": "a", "text": "small"}, {"id": "b", "text": ("é" * 511 + "\n") * lines}]
        if shape == "array":
            return write("corpus", json.dumps(rows, ensure_ascii=False))
        getattr(pl.DataFrame(rows), f"write_{shape}")("corpus")
        return "corpus"

    monkeypatch.setattr(limits, "RECORD_BYTES", 2 * limits.MIB)
    assert len(list(read_corpus(TextFile(corpus(2000)), FieldMap()))) == 2
    with pytest.raises(InputError, match="limit of 2 MiB"):
        list(read_corpus(TextFile(corpus(2100)), FieldMap()))


@pytest.mark.parametrize("sheet", ["query,docid,rating\ntent,a,3\n\0\n", "query,title,rating\ntent,A tent,3\n"])
def test_a_run_is_not_saved_over_a_damaged_sheet(sheet):
    fused = fuse([{"q": ["a"]}, {"q": ["b"]}])
    with pytest.raises(InputError, match="would be lost"):
        fused.save(write("sheet.csv", sheet))
    for spare in ("\n", "an old note\n"):
        assert "fused" in fused.save(write("spare", spare)).read_text()
