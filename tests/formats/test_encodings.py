import gzip
import lzma
import subprocess
import sys

import pytest
from support.commands import ranktrial, read_json, read_lines, write
from support.rating_page import Client
from support.readers import corpus_of, documents_of, texts_of

from ranktrial import InputError, RanktrialWarning, label
from ranktrial.core.warnings import collecting
from ranktrial.formats.text_file import TextFile

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")

RATINGS = "query,docid,rating\nżółć,a,1\n"
RUN = '{"żółć": ["a"]}'


def evaluated(*flags, run=RUN, **expected):
    files = ["--run", write("run", run), "--qrels", "qrels", "--output-dir", "out"]
    return ranktrial("evaluate", *files, *flags, **expected)


def text_of(content, encoding=None):
    file = TextFile(write("file", content), encoding)
    file.head()
    text = "".join(file.pieces())
    assert "".join(file.lines()) == text
    return text


def table_of(*queries):
    return "query,docid,rating\n" + "".join(f"{query},d{number},1\n" for number, query in enumerate(queries))


ENGLISH = ["red kettle", "tea towel", "garden hose", "desk lamp"]
LONG_ENGLISH = ENGLISH * 20_000
LANGUAGES = [
    ("cp1250", ["żółta łódź wiosłowa", "książka kucharska", "RÓŻOWY KUBEK"]),
    ("cp1254", ["kırmızı çaydanlık", "yağmurluk", "güneş şemsiyesi"]),  # noqa: RUF001
    ("cp1251", ["красный чайник", "кухонное полотенце"]),
    ("cp932", ["赤いやかん", "電気ケトル"]),
    ("gbk", ["搜索引擎", "红色水壶", "茅"]),
]


@pytest.mark.parametrize(("encoding", "queries"), LANGUAGES, ids=[name for name, _ in LANGUAGES])
@pytest.mark.parametrize("above", [[], LONG_ENGLISH], ids=["short", "far down"])
def test_the_encoding_is_detected(encoding, queries, above):
    table = table_of(*above, *queries, *above[:500])
    assert text_of(table.encode(encoding)) == table


@pytest.mark.parametrize("word", ["café", "jalapeño", "crème", "naïve", "größe", "men\u2019s", "5°", "£5", "açaí"])
@pytest.mark.parametrize("above", [ENGLISH, LONG_ENGLISH], ids=["short", "far down"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accented_word_among_english_ones(word, above, encoding):
    table = table_of(*above, f"{word} mix")
    assert text_of(table.encode(encoding)) == table


@pytest.mark.parametrize("query", ["déjà vu", "à la carte", "x²", "5¢", "ü"])
def test_lone_accents_are_not_taken_for_another_alphabet(query):
    table = table_of("red shoes", query)
    assert text_of(table.encode("cp1252")) == table


@pytest.mark.parametrize(("encoding", "queries"), LANGUAGES, ids=[name for name, _ in LANGUAGES])
@pytest.mark.parametrize("indent", ["", " "])
def test_one_long_compressed_line_is_cut_anywhere(encoding, queries, indent):
    text = indent + "".join(queries) * 40_000
    assert text_of(gzip.compress(text.encode(encoding), 1)) == text


def test_an_accent_as_the_last_byte():
    assert text_of((table := "id,text\n1,tea towel\n2,small café").encode("cp1252")) == table


@pytest.mark.parametrize("offset", range(-2, 2))
def test_utf8_whose_first_character_is_split_between_two_reads(offset):
    text = "a" * ((1 << 18) + offset) + "茅\n"
    assert text_of(gzip.compress(text.encode())) == text


def test_a_byte_that_windows_1252_leaves_undefined_is_read_as_windows_reads_it():
    table = table_of(*ENGLISH, "men\u2019s shoes") + "".join(f"tent,d{number},1\n" for number in range(60_000))
    assert text_of(table.encode("cp1252") + b"lamp\x90,d,1\n") == table + "lamp\x90,d,1\n"


def test_utf8_needs_no_detector():
    write("file", table_of("żółć"))
    program = "import sys; from ranktrial.formats.text_file import TextFile; TextFile('file').head();"
    program += "print({'chardet', 'xopen'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_guess_is_told_with_what_it_gave():
    write("qrels", RATINGS.replace("żółć", "łoś").encode("cp1250"))
    err = evaluated(run='{"łoś": ["a"]}').err
    assert "read as Windows-1250, so line 2 has 'łoś'" in err
    assert "--encoding" in err


def test_the_chosen_encoding_is_for_the_files_that_are_not_utf8():
    write("qrels", RATINGS.encode("cp1250"))
    assert "warning" not in evaluated("--encoding", "cp1250").err
    assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 1


def test_the_chosen_encoding_wins_over_detection():
    content = table_of("красный чайник").encode("cp1251")
    assert text_of(content, "cp1250") == content.decode("cp1250")


def test_utf16_is_told_and_its_mark_wins():
    write("qrels", RATINGS.encode("utf-16"))
    assert "1 query scored" in evaluated("--encoding", "cp1250").out
    assert "qrels was read as UTF-16" in "".join(read_json("out/metrics.json")["notes"])


def test_a_line_that_passes_for_utf8_is_read_as_the_rest_of_its_file():
    content = "1\t搜索引擎\n2\t茅".encode("gbk")
    assert content.splitlines()[1].decode() == "2\té"
    assert texts_of(content, encoding="gbk") == {"1": "搜索引擎", "2": "茅"}


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([("1\tcafé\n", "utf-8"), ("2\tthé\n", "cp1252")], "line 1 is UTF-8, and line 2 is not"),
        ([("1\tthé\n", "cp1252"), ("2\tcafé\n", "utf-8")], "line 2 is UTF-8, and line 1 is not"),
        ([("1\tthé\n", "cp1252"), ("2\ttea\n" * 300_000 + "3\tcafé\n", "utf-8")], "line 300002 is UTF-8"),
        ([("1\tcafé\n" + "2\ttea\n" * 300_000, "utf-8"), ("3\tthé\n", "cp1252")], "line 300002: .* not UTF-8"),
        ([("1\t红色水壶\n" * 9, "gbk"), ("2\t搜索引擎优化\n", "utf-8")], "line 10 is UTF-8"),
        ([("красный чайник ", "utf-8"), ("café\n", "cp1252")], "line 1"),
        ([("1\ttea\n" * 300_000, "utf-8"), ("2\tthé\n" * 99_000, "utf-16")], "line 300001"),
    ],
)
def test_a_file_that_mixes_encodings_is_refused(parts, expected):
    with pytest.raises(InputError, match=expected):
        text_of(b"".join(text.encode(encoding) for text, encoding in parts))


@pytest.mark.parametrize(("name", "expected"), [("klingon", "Unknown"), ("hex", "Unknown"), ("utf-8", "not utf-8")])
def test_a_wrong_choice(name, expected):
    write("qrels", RATINGS.encode("cp1250"))
    assert expected in evaluated("--encoding", name, status=2).err


def test_documents_that_are_files():
    folder = write("docs/a.txt", "łoś".encode("cp1250")).parent
    write("docs/b.html", "<p>лось".encode("utf-16"))
    assert documents_of(folder, encoding="cp1250")["a.txt"]["text"] == "łoś"
    corpus = corpus_of(folder)
    with collecting() as warnings:
        assert [record.fields["text"] for _, record in corpus.read()] == ["лось"]
    assert all(told in " ".join(warnings) for told in ("'a.txt'", "dataset.encoding"))


def test_a_log():
    log = write("log", "łoś\nżubr\nłoś\n".encode("cp1250"))
    assert "Windows-1250" in ranktrial("queries", log).err
    ranktrial("queries", log, "--encoding", "cp1250", "--output", "set.jsonl")
    assert [row["text"] for row in read_lines("set.jsonl")] == ["łoś", "żubr"]


def test_a_job_indexes_anew_for_another_encoding():
    write("docs.tsv", "a\tłoś\nb\tkot\n".encode("cp1250"))
    write("qrels.csv", "query,docid,rating\nłoś,a,1\nkot,b,1\n")
    words = ["dataset=files", "dataset.corpus=docs.tsv", "dataset.qrels=qrels.csv", "output_dir=job"]
    assert "docs.tsv: it is not UTF-8" in ranktrial(*words).err
    assert read_json("job/metrics.json")["metrics"]["mrr@10"] == 1
    ranktrial(*words, "dataset.encoding=cp1252")
    assert read_json("job/metrics.json")["metrics"]["mrr@10"] == 0.5


def test_a_sheet_to_rate():
    sheet = write("sheet.csv", "query,docid,rating\nłoś,a,\n".encode("cp1250"))
    with pytest.warns(RanktrialWarning, match="Windows-1250"):
        label(sheet, no_browser=True).close()
    with label(sheet, no_browser=True, encoding="cp1250") as page:
        assert Client(page).open_tab()["query"] == "łoś"


@pytest.mark.parametrize(
    "content",
    [
        b"\x93NUMPY\x01\x00v\x00{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }\n",
        gzip.compress(lzma.compress(b"tent\n"), mtime=0),
    ],
    ids=["like UTF-16", "not UTF-8"],
)
def test_a_binary_file_is_refused_as_one(content):
    with pytest.raises(InputError, match="NUL byte, so it is binary"):
        texts_of(content)
