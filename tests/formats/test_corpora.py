import gzip
import json
from pathlib import Path

import pytest
from support.commands import refusal, write, write_lines
from support.readers import corpus_of, documents_of, tarred

from ranktrial import InputError
from ranktrial.core.warnings import collecting
from ranktrial.formats import limits

POT = {"title": "Pot", "text": "blue"}
HIT = {"_index": "shop", "_id": "1", "_score": 1, "_source": POT}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        lines({"index": {"_id": 1}}, POT),
        "POST shop/_bulk?refresh\n" + lines({"create": {"_index": "shop", "_id": "1"}}, POT),
        lines({"index": {}}, {"id": 1, **POT}),
        lines({"update": {"_id": "1"}}, {"doc": POT, "doc_as_upsert": True}),
        lines(HIT),
        [HIT | {"sort": [1]}],
        {"took": 1, "hits": {"total": {"value": 1}, "hits": [HIT]}},
        {"responseHeader": {}, "response": {"numFound": 1, "docs": [{"id": "1", **POT}]}},
        "<DOC>\n<DOCNO> 1 </DOCNO><DATE>x</DATE>\n<HEADLINE><P>Pot</P></HEADLINE><TEXT>\n<P>blue</P></TEXT>\n</DOC>\n",
        "<all><doc><docno>1</docno><title>Pot</title><author>A</author><text>blue</text></doc></all>",
        '<DOC id="1" type="story"><HEADLINE>Pot</HEADLINE><TEXT>blue</TEXT></DOC>',
        "<DOC><DOCNO>1</DOCNO><DOCHDR>http://a</DOCHDR><html><title>Pot</title><script>x</script>b<b>lue</DOC>",
    ],
)
def test_shapes(content):
    assert documents_of(content) == {"1": POT}


def test_the_engines_id_wins_unless_another_is_named():
    dump = lines(HIT | {"_source": {"id": "inner", "sku": {"code": 7}, "text": "x"}})
    assert list(documents_of(dump)) == ["1"]
    assert list(documents_of(dump, id_field="id")) == ["inner"]
    assert list(documents_of(dump, id_field="sku.code")) == ["7"]


def test_a_reply_that_holds_a_part_says_so():
    corpus = corpus_of({"hits": {"total": {"value": 5000}, "hits": [HIT]}})
    with collecting() as warnings:
        list(corpus.read())
    assert "1 of the search's 5,000 hits" in warnings[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (lines({"index": {"_id": 1}}, POT, {"index": {"_id": 2}}), "line 3: no document follows"),
        (lines({"index": {"_id": 1}}, {"index": {"_id": 2}}, POT), "line 1: no document follows"),
        (lines({"index": {"_id": 1}}, POT, POT), "line 3: expected a bulk action"),
        (lines({"index": {"_id": 1}}, POT, {"delete": {"_id": 1}}), "line 3: a corpus cannot delete"),
        ("<DOC><DOCNO>1</DOCNO></DOC>\n\n<DOC><DOCNO>2</DOCNO>", "line 3: the <DOC> has no end"),
        ("<DOC><DOCNO>1</DOCNO>\n<DOC><DOCNO>2</DOCNO></DOC>", "Is a </DOC> missing"),
        ('{"id": 1, "vector": {"a": -1}}', "the term 'a'"),
    ],
)
def test_faults(content, expected):
    with pytest.raises(InputError, match=expected):
        documents_of(content)


def test_sgml_streams_and_has_a_limit(monkeypatch):
    one = "<DOC>\n<DOCNO>{}</DOCNO>\n<TEXT>\n" + "R&amp;D, x < 3\n" * 300 + "</TEXT>\n</DOC>\n"
    documents = documents_of(gzip.compress("".join(map(one.format, range(600))).encode()))
    assert len(documents) == 600
    assert {fields["text"] for fields in documents.values()} == {" ".join(["R&D, x < 3"] * 300)}
    monkeypatch.setattr(limits, "RECORD_BYTES", limits.MIB)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        documents_of("<DOC><DOCNO>1</DOCNO>\n" + "word\n" * 500_000)


def test_a_list_a_glob_and_a_folder_of_record_files():
    first, second = write_lines("d/a.jsonl", [{"id": 1, "text": "x"}]), write("d/sub/b.csv", "id,body\n2,y\n")
    write("d/README.md", "About"), write("d/_SUCCESS", "")
    for names in ([first, second], [Path("d")], [Path("d/**/*.*")]):
        assert {doc: fields["text"] for doc, fields in documents_of(*names).items()} == {"1": "x", "2": "y"}
    assert list(documents_of(Path("d"), fields={"text": "body"})) == ["1", "2"]
    with pytest.raises(InputError, match="matches no file"):
        documents_of(Path("d/*.parquet"))
    write("disk/FT911_1", "<DOC><DOCNO>FT-1</DOCNO><TEXT>x</TEXT></DOC>")
    assert list(documents_of(Path("disk"))) == ["FT-1"]


def test_an_id_in_two_files_names_both():
    for name in "ab":
        write_lines(f"d/{name}.jsonl", [{"id": 1, "text": "x"}])
    write("qrels.csv", "query,docid,rating\nx,1,1\n")
    message = refusal("dataset=files", "dataset.corpus=[d/a.jsonl,d/b.jsonl]", "dataset.qrels=qrels.csv")
    assert "b.jsonl, line 1: the id '1' was used in" in message
    assert "a.jsonl, line 1" in message


def test_json_files_that_labels_name_by_path_are_documents():
    folder = write("d/a.json", '{"id": 1, "text": "x"}').parent
    assert list(documents_of(folder, known=["1", "a"])) == ["1"]
    assert list(documents_of(folder, known=["a.json"])) == list(documents_of(folder, id_field="path")) == ["a.json"]


def test_records_among_other_files_are_pointed_out():
    folder = write("d/a.jsonl", '{"id": 1, "text": "x"}').parent
    write("d/notes.txt", "x")
    with pytest.raises(InputError, match=r"dataset\.include"):
        corpus_of(folder)


def test_pages():
    page = "<!DOCTYPE html><title>Pot</title><style>p {}</style><p>A blue</p><p>p<em>o</em>t &amp; lid<!-- no -->"
    folder = write("d/sub/p.html", page).parent.parent
    for source in (folder, tarred({"sub/p.html": page}, "gz")):
        expected = {"path": "sub/p.html", "title": "Pot", "text": "A blue pot & lid"}
        assert documents_of(source) == {"sub/p.html": expected}
        assert list(documents_of(source, known=["p"])) == list(documents_of(source, id_field="stem")) == ["p"]
    assert documents_of(write("deep.html", "<div>" * 5000 + "word"))["deep.html"]["text"] == "word"


def test_dotted_paths():
    row = {"id": 1, "meta": {"name": "Pot"}, "parts": [{"text": "lid"}, {"text": "base"}]}
    fields = documents_of([row], fields={"title": "meta.name", "text": ["meta.name", "parts.text"]})["1"]
    assert (fields["title"], fields["text"]) == ("Pot", "Pot lid base")
    with pytest.raises(InputError, match=r"no document has the field 'meta\.nmae'"):
        documents_of([row], fields={"title": "meta.nmae"})


def test_shards_are_lost_to_no_name():
    for number, name in enumerate(["license_plates.jsonl", "licences/a.jsonl", "readme_docs.jsonl", "part-00000"]):
        write_lines(f"d/{name}", [{"id": number, "text": "x"}])
    write("d/part-00001", "")
    assert len(documents_of(Path("d"))) == 4


@pytest.mark.parametrize(("name", "content"), [("a.xml", "<doc><p>x</p></doc>"), ("a.json", '{"text": "x"}')])
def test_files_that_only_look_like_records(name, content):
    assert list(documents_of(write(f"d/{name}", content).parent, known=["a"])) == ["a"]


def test_sgml_loses_no_words():
    text = "<DOC><DOCNO>1</DOCNO><TEXT>if a<b then c > d <F P=1>or</F> <![CDATA[x<y]]></TEXT><TITLE>T</TITLE></DOC>"
    assert documents_of(text)["1"] == {"title": "T", "text": "if a<b then c > d or x<y"}
