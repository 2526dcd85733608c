"""Corpora, tables and query logs: one sensible reading is taken in silence, and two are refused."""

import pytest
from support.commands import ranktrial, refusal, write, write_lines

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
RUN = {"1": {"a": 1.0}}


def test_a_quoted_tab_belongs_to_its_cell():
    assert [row["text"] for row in api.queries(write("log.tsv", 'query\tcount\n"red\ttent"\t2\nmap\t1\n'))] == [
        "red tent",
        "map",
    ]
    queries = write("queries.tsv", 'id\ttext\tkind\n1\t"red\ttent"\tgear\n2\tmap\tpaper\n')
    labels = write("labels.tsv", 'qid\tdoc_id\tlabel\tcomment\n1\ta\t1\t"good\tenough"\n1\tb\t0\tno\n')
    assert api.evaluate(RUN, labels, query_file=queries).metrics["mrr@10"] == 1


def test_utf16_needs_no_warning():
    assert api.evaluate(RUN, write("qrels.txt", "1 0 a 1\n".encode("utf-16"))).warnings == []


def test_thousands_in_a_semicolon_log_need_no_warning():
    sample = api.queries(write("log.csv", "query;count\ntent;1.200\nmap;7\n"))
    assert ([row["count"] for row in sample], list(sample.warnings)) == ([1200, 7], [])


@pytest.mark.parametrize(
    "log",
    ["user_id,query,count\nu1,tent,120\nu2,map,3\n", "date,query,Sessions with search\n1,tent,1000\n1,map,4\n"],
)
def test_a_column_that_may_count_searches_is_not_guessed_at(log):
    assert "searches" in refusal("queries", write("log.csv", log))


def test_a_column_named_searches_settles_it():
    sample = api.queries(write("log.csv", "timestamp,query,searches\n1,tent,120\n2,map,3\n"))
    assert ([row["count"] for row in sample], list(sample.warnings)) == ([120, 3], [])


def search_with(*overrides):
    write("find.py", "def search(question, depth):\n    return ['a']\n")
    return ["dataset=files", "search=python", "search.function=find.py:search", "output_dir=job", *overrides]


def test_counts_are_not_searched_for_unless_a_header_says_so():
    overrides = search_with("dataset.queries=queries.tsv")
    write("queries.tsv", "red tent\t120\nmap\t3\n")
    assert "ranktrial queries" in refusal(*overrides)
    write("queries.tsv", "id\ttext\nred tent\t120\nmap\t3\n")
    ranktrial(*overrides)


def test_a_file_of_records_is_not_taken_for_one_document():
    write_lines("corpus/part.jsonl", [{"id": "a", "text": "tent"}])
    write("corpus/notes.txt", "Exported on Monday.")
    write("labels.csv", "query,doc_id,label\ntent,a,1\n")
    data = ["dataset.corpus=corpus", "dataset.qrels=labels.csv"]
    assert "dataset.id_field=path" in refusal(*search_with(*data))
    ranktrial(*search_with(*data, "dataset.include=['*.jsonl']"))
