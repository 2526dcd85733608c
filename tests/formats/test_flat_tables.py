"""One table as corpus, queries and labels; a CSV corpus's numbers; and BEIR folders as the hub holds them."""

import io
import json
import math
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import yaml
from support.commands import job, own_search, ranking, ranktrial, read_json, refusal, write
from support.readers import documents_of, saved, workbook

from ranktrial.datasets.corpus import CorpusChoices
from ranktrial.datasets.dataset import beir_source, load_dataset
from ranktrial.datasets.flat_table import read_flat_table
from ranktrial.errors import InputError
from ranktrial.formats.cells import id_from_text, unescape_id
from ranktrial.formats.corpora import FieldMap
from ranktrial.formats.inputs import Reading

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
COLUMNS = ["id", "product_uid", "product_title", "price", "search_term", "query_class", "relevance", "rater_1"]
ROWS = [
    [1, 7, "Red kettle, 2 l", 25, "red kettle", "pots", 3, 3],
    [2, 8, 'A 9" pot', 9, "red kettle", "pots", 0, 1],
    [3, 9, "Tea towel", 1000, "tea towel", "cloth", 2, 2],
    [4, 7, "Kettle (red)", 25, "tea towel", "cloth", 0, 0],
]
FRAME = pl.DataFrame(ROWS, COLUMNS, orient="row")


def read(content, **mapping):
    labels, corpus = read_flat_table(saved(content), Reading(), FieldMap(**mapping))
    return labels, dict(record for _, record in corpus.read())


def parquet():
    data = io.BytesIO()
    FRAME.write_parquet(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        FRAME.write_csv,
        lambda: FRAME.write_csv(separator="\t"),
        lambda: FRAME.write_csv(separator="\t", quote_style="never"),
        lambda: ("Ratings, May\r\n\r\n" + FRAME.write_csv(separator=";", line_terminator="\r\n")).encode("utf-16"),
        FRAME.write_ndjson,
        FRAME.write_json,
        parquet,
        lambda: workbook(a=[COLUMNS, *ROWS[:2]], b=[COLUMNS, *ROWS[2:]]),
    ],
    ids=range(8),
)
def test_a_flat_table_however_it_was_saved(save):
    labels, documents = read(save())
    assert labels.labels.qrels == {"red kettle": {"7": 3, "8": 0}, "tea towel": {"9": 2, "7": 0}}
    assert [query.fields["query_class"] for query in labels.queries] == ["pots", "cloth"]
    assert documents == {
        str(doc): {"title": title, "product_title": title, "price": price} for _, doc, title, price, *_ in ROWS[:3]
    }


def test_a_products_own_rating_is_a_field_and_a_searchs_rank_is_not():
    text = "query,sku,title,avg_rating,position,relevance\na b,1,Tent,4.5,1,3\nc d,1,Tent,4.5,2,0\n"
    assert read(text)[1] == {"1": {"title": "Tent", "avg_rating": 4.5}}


@pytest.mark.parametrize("header", ["id,query,product_name,label", "x,query,document,label"])
def test_rows_with_the_same_document_share_it(header):
    rows = [header, "1,tent,Dome tent,1", "2,stove,Dome tent,0", "3,stove,Gas stove,1"]
    labels, documents = read("\n".join(rows if header[0] == "i" else (row.partition(",")[2] for row in rows)))
    texts = {doc: fields.get("title") or fields["text"] for doc, fields in documents.items()}
    by_text = {qid: {texts[doc]: grade for doc, grade in docs.items()} for qid, docs in labels.labels.qrels.items()}
    assert (len(texts), by_text) == (2, {"tent": {"Dome tent": 1}, "stove": {"Dome tent": 0, "Gas stove": 1}})


def test_a_time_or_a_raters_note_makes_no_second_document_and_the_note_is_not_indexed():
    text = "query,title,rating,timestamp,notes\nsofa,Couch,3,10:00,a good sofa\nmug,Couch,0,10:01,no mug\n"
    assert list(read(text)[1].values()) == [{"title": "Couch"}]


@pytest.mark.parametrize(
    "content",
    [
        "query,sku,product_brand_name,product_name,rating\nkettle,k1,Acme,Red kettle,3\n",
        "query,sku,name,product_title,rating\nkettle,k1,Acme,Red kettle,3\n",
        [{"query": "kettle", "product": {"sku": "k1", "brand": {"name": "Acme"}, "name": "Red kettle"}, "label": 3}],
    ],
)
def test_a_brand_is_no_title(content):
    fields = read(content)[1]["k1"]
    assert fields["title"] == "Red kettle"
    assert "Acme" in fields.values()


def test_an_unrated_row_is_still_a_document():
    labels, documents = read("query,sku,title,rating\ntent,a1,Tent,2\ntent,b1,Tarp,\n")
    assert (labels.labels.qrels, list(documents)) == ({"tent": {"a1": 2}}, ["a1", "b1"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("query,sku,title,price,rating\ntent,a,,9,2\n", "title or text"),
        ("qid,sku,title,rating\n1,a,Tent,2\n", "no query's text"),
    ],
)
def test_a_table_that_lacks_a_part_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.slow
def test_a_job_on_a_table_with_its_own_names_can_be_explained_and_rated():
    write(
        "t.csv",
        "Frage;Artikel;Titel;Note\nZelt;a;Zelt rot;3\nZelt;b;Topf;0\nTopf;b;Topf;2\nHerd;c;Ein Herd im Zelt;1\n",
    )
    names = ["dataset.columns={query:Frage,doc:Artikel}", "dataset.columns.label=Note", "dataset.fields.title=Titel"]
    assert job("dataset=files", "dataset.table=t.csv", *names)["metrics"]["mrr@10"] == 1
    ranktrial("--config-name", "job/config.yaml", "output_dir=again")
    assert ranking("again") == ranking()
    ranktrial("pool", "--run", "job", "--output", "sheet.csv")
    assert "Ein Herd im Zelt" in Path("sheet.csv").read_text()
    assert "leave out corpus" in refusal("dataset=files", "dataset.table=t.csv", "dataset.corpus=t.csv")


@pytest.mark.slow
def test_home_depots_ratings_as_they_come(shared):
    words = ["dataset=files", f"dataset.table={shared}/depot/train.csv.zip"]
    assert "dataset.scale=[1,3]" in refusal(*words)
    result = job(*words, "dataset.scale=[1,3]")
    assert read_json("job/job_record.json")["facts"]["index"]["documents"] == 31_342
    assert len(Path("job/queries.jsonl").read_text().splitlines()) == 5_954
    gains = {}
    for row in pd.read_csv(shared / "depot/train.csv.zip", encoding="latin-1").itertuples():
        gains.setdefault(row.search_term.strip(), {})[str(row.product_uid)] = row.relevance - 1
    hits = {unescape_id(qid): docs for qid, docs in ranking().items()}
    ndcgs = [
        dcg([own.get(doc, 0) for doc in hits.get(id_from_text(text), [])]) / dcg(sorted(own.values(), reverse=True))
        for text, own in gains.items()
        if any(own.values())
    ]
    assert result["metrics"]["ndcg@10"] == pytest.approx(sum(ndcgs) / len(ndcgs), abs=1e-4)


def dcg(gains):
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:10], 1))


def column(cells, name="x", separator=";"):
    text = "".join(f"{number}{separator}{cell}\n" for number, cell in enumerate([name, *cells]))
    return [fields.get(name) for fields in documents_of("id" + text[1:]).values()]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["9", "1000", "-3", "0"], [9, 1000, -3, 0]),
        (["9", "9.99", "", "N/A", "1e-05"], [9.0, 9.99, None, None, 0.00001]),
        (["9,99", "1.200", "1.200,50"], [9.99, 1200.0, 1200.5]),
        (["1,200", "1,000,000"], [1200, 1_000_000]),
    ],
)
def test_a_column_of_numbers_is_numbers(cells, numbers):
    assert json.dumps(column(cells)) == json.dumps(numbers)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["12", "007"]),
        ("x", ["12", "XL"]),
        ("x", ["12", "1E5"]),
        ("x", ["12", "12345678901234567"]),
        ("x", ["12", "1,200"]),
        ("x", ["12", "+4930"]),
        ("x", ["2026-01-05"]),
        ("brand_id", ["12", "7"]),
        ("EAN13", ["4006381333931"]),
        ("title", ["1984"]),
    ],
)
def test_codes_and_unclear_numbers_stay_text(name, cells):
    assert column(cells, name) == cells


def test_a_column_has_one_type_in_all_files_and_a_mapped_one_is_left_alone():
    shards = write("a.csv", "id,size,year\n1,42,1999\n"), write("b.csv", "id,size,year\n2,XL,2001\n")
    assert documents_of(*shards) == {"1": {"size": "42", "year": 1999}, "2": {"size": "XL", "year": 2001}}
    assert documents_of(shards[0], typed=["year"]) == {"1": {"size": 42, "year": "1999"}}


@pytest.mark.slow
def test_a_stored_job_keeps_its_index_and_its_text():
    write("corpus.csv", "id,title,year\na,tent,1999\nb,tent,2001\n")
    write("labels.csv", "query,docid,rating\n2001,b,1\n")
    search = own_search({"query": {"multi_match": {"query": "tent {{ question }}", "fields": ["title", "year"]}}})
    job(
        "dataset=files", "dataset.corpus=corpus.csv", "dataset.qrels=labels.csv", "dataset.detect_numbers=false", search
    )
    stored = yaml.safe_load(Path("job/config.yaml").read_text())
    for key in ("detect_numbers", "table", "columns"):
        del stored["dataset"][key]
    write("job/config.yaml", yaml.safe_dump(stored))
    ranktrial("--config-name", "job/config.yaml", "output_dir=again")
    old, new = (read_json(f"{folder}/job_record.json")["facts"]["index"]["name"] for folder in ("job", "again"))
    assert (old, ranking("again")) == (new, {"2001": ["b", "a"]})
    ranktrial("compare", "--baseline-run", "job", "--candidate-run", "again", "--output-dir", "out")
    assert "| dataset.detect_numbers |" not in Path("out/report.md").read_text()


@pytest.mark.parametrize(
    ("corpus", "queries", "qrels"),
    [
        ("corpus/corpus-0000{}-of-00002", "queries/queries-00000-of-00001", "data/test-00000-of-00001"),
        ("corpus/test-0000{}-of-00002", "queries/test-00000-of-00001", "qrels/test-00000-of-00001"),
    ],
)
def test_a_beir_folder_of_parquet_shards(corpus, queries, qrels):
    files = {corpus.format(n): {"_id": [f"d{n}"], "text": ["tent"]} for n in range(2)}
    files[queries] = {"_id": ["1", "2"], "text": ["tent", "stove"]}
    files[qrels] = {"query-id": ["1"], "corpus-id": ["d1"], "score": [1]}
    files[qrels.replace("test", "train")] = {"query-id": ["2"], "corpus-id": ["d0"], "score": [1]}
    for name, columns in files.items():
        pl.DataFrame(columns).write_parquet(f"hub/{name}.parquet", mkdir=True)
    dataset = load_dataset(beir_source(Path("hub"), "test", CorpusChoices(), Reading()), Reading(), True)
    assert [record.id for _, record in dataset.corpus.read()] == ["d0", "d1"]
    assert ([query.id for query in dataset.queries], dataset.labels.qrels) == (["1"], {"1": {"d1": 1}})
    with pytest.raises(InputError, match="Did you mean 'train'"):
        beir_source(Path("hub"), "trian", CorpusChoices(), Reading()).labels()
