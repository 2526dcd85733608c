import pytest
from support.commands import ranktrial, read_json, read_lines, refusal, write
from support.readers import corpus_of, documents_of, texts_of

from ranktrial import RanktrialWarning, label
from ranktrial.judging.page.sheet_file import SheetFile

RATINGS = "query,docid,rating\nżółć,a,1\n"
RUN = '{"żółć": ["a"]}'


def evaluated(*flags, run=RUN, **expected):
    files = ["--run", write("run", run), "--qrels", "qrels", "--output-dir", "out"]
    return ranktrial("evaluate", *files, *flags, **expected)


def test_a_guess_is_told_with_what_it_gave():
    write("qrels", RATINGS.replace("żółć", "łoś").encode("cp1250"))
    err = evaluated(run='{"³oœ": ["a"]}').err
    assert "read as Windows-1252, so line 2 has '³oœ'" in err
    assert "--encoding" in err


def test_the_chosen_encoding_is_for_the_files_that_are_not_utf8():
    write("qrels", RATINGS.encode("cp1250"))
    assert "--encoding" in refusal("evaluate", "--run", write("run", RUN), "--qrels", "qrels")
    assert "warning" not in evaluated("--encoding", "cp1250").err
    assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 1


def test_utf16_is_told_and_its_mark_wins():
    write("qrels", RATINGS.encode("utf-16"))
    assert "qrels: it is not UTF-8, and was read as UTF-16" in evaluated("--encoding", "cp1250").err


def test_a_line_that_passes_for_utf8_is_read_as_the_rest_of_its_file():
    content = "1\t搜索引擎\n2\t茅".encode("gbk")
    assert content.splitlines()[1].decode() == "2\té"
    assert texts_of(content, encoding="gbk") == {"1": "搜索引擎", "2": "茅"}


def test_joined_files_in_two_encodings_still_open():
    assert texts_of("1\tcafé\n".encode() + "2\tthé\n".encode("cp1252")) == {"1": "café", "2": "thé"}


@pytest.mark.parametrize(("name", "expected"), [("klingon", "Unknown"), ("hex", "Unknown"), ("utf-8", "not utf-8")])
def test_a_wrong_choice(name, expected):
    write("qrels", RATINGS.encode("cp1250"))
    assert expected in evaluated("--encoding", name, status=2).err


def test_documents_that_are_files():
    folder = write("docs/a.txt", "łoś".encode("cp1250")).parent
    write("docs/b.html", "<p>лось".encode("utf-16"))
    assert documents_of(folder, encoding="cp1250")["a.txt"]["text"] == "łoś"
    corpus = corpus_of(folder)
    assert [record.fields["text"] for _, record in corpus.read()] == ["лось"]
    assert all(told in " ".join(corpus.warnings) for told in ("'a.txt'", "dataset.encoding", "UTF-16"))


def test_a_log():
    log = write("log", "łoś\nżubr\nłoś\n".encode("cp1250"))
    assert "Windows-1252" in ranktrial("queries", log).err
    ranktrial("queries", log, "--encoding", "cp1250", "--output", "set.jsonl")
    assert [row["text"] for row in read_lines("set.jsonl")] == ["łoś", "żubr"]


def test_a_job_indexes_anew_for_another_encoding():
    write("docs.tsv", "a\tłoś\nb\tkot\n".encode("cp1250"))
    write("qrels.csv", "query,docid,rating\nłoś,a,1\nkot,b,1\n")
    words = ["dataset=files", "dataset.corpus=docs.tsv", "dataset.qrels=qrels.csv", "output_dir=job"]
    assert "docs.tsv: it is not UTF-8" in ranktrial(*words).err
    assert read_json("job/metrics.json")["metrics"]["mrr@10"] == 0.5
    ranktrial(*words, "dataset.encoding=cp1250")
    assert read_json("job/metrics.json")["metrics"]["mrr@10"] == 1


def test_a_sheet_to_rate():
    sheet = write("sheet.csv", "query,docid,rating\nłoś,a,\n".encode("cp1250"))
    with pytest.warns(RanktrialWarning, match="Windows-1252"):
        label(sheet, no_browser=True).close()
    assert SheetFile(sheet, None, None, "cp1250").pairs()[0]["query"] == "łoś"
