"""Which column is which: by the user's word, by name, by shape, or else not at all."""

import json
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import ranktrial, read_json, refusal, write, write_lines
from support.readers import hits_of, labels_of, queries_of, saved, texts_of

import ranktrial as api
from ranktrial.core.warnings import collecting, warnings_among
from ranktrial.datasets.flat_table import read_flat_table
from ranktrial.errors import InputError
from ranktrial.formats.columns import Columns
from ranktrial.formats.corpora import FieldMap
from ranktrial.formats.inputs import Reading
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.runs import RunReader

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
PAIRS = [("red kettle", "k1", 3), ("red kettle", "k2", 0), ("tea towel", "t1", 2)]
LABELS = {"red kettle": {"k1": 3, "k2": 0}, "tea towel": {"t1": 2}}
HITS = {"red kettle": ["k2", "k1"], "tea towel": ["t1"]}


def table(header, row):
    return "\n".join([header, *(row.format(q=q, d=d, r=r, n=n, x=3 - r) for n, (q, d, r) in enumerate(PAIRS, 1))])


def named(*words):
    return Columns.given(words)


@pytest.mark.parametrize(
    ("header", "row", "label"),
    [
        ("id,product_uid,search_term,relevance", "{n},{d},{q},{r}", "'relevance'"),
        ("query,docid,median_relevance,relevance_variance", "{q},{d},{r},{x}", "'median_relevance'"),
        ("query,docid,rater_1_rating,rater_2_rating,final_rating", "{q},{d},{x},1,{r}", "'final_rating'"),
        ("query,sku,rating,Final Rating", "{q},{d},{x},{r}", "'Final Rating'"),
        ("query,sku,annotator,lead_time,humanLabel", "{q},{d},{x},{x},{r}", "'humanLabel'"),
        ("query,sku,label,predicted_label", "{q},{d},{r},{x}", "'label'"),
        ("query,sku,rank,score,relevance_grade", "{q},{d},{n},{n}.5,{r}", "'relevance_grade'"),
        ("query,sku,name,rater1,rater2,lead_time", "{q},{d},{n},{r},{r},{x}", "the mean of 'rater1', 'rater2'"),
        ("query,docid,name,Ann Lee,b_c@example.com", "{q},{d},{n},{r},{r}", "'b_c@example.com'"),
        ("query,sku,score,n_raters,product_rating", "{q},{d},{r},3,{x}", "'score'"),
        ("query,sku,rater_1,rater_2,raters_agree,avg_rating", "{q},{d},{r},{r},1,{x}", "'rater_1', 'rater_2'"),
        ("HITId,Input.query,Input.doc_id,Answer.relevance", "H{n},{q},{d},{r}", "'Answer.relevance'"),
        ("query,sku,title,Note", "{q},{d},A thing,{r}", "'Note'"),
        ("クエリ,商品ID,評価", "{q},{d},{r}", "'評価'"),
        ("Bewertungen 2026\n\nNote (0-3);Artikel;Frage", "{r};{d};{q}", "'Note (0-3)'"),
    ],
)
def test_a_choice_of_columns_is_right_and_is_told(header, row, label):
    with collecting() as told:
        assert labels_of(table(header, row)) == LABELS
    [warning] = warnings_among(told)
    assert f"{label} as the label" in warning


@pytest.mark.parametrize("header", ["query,docid,rating", "Question,Product ID,Relevance"])
def test_plain_names_are_no_choice(header):
    with collecting() as told:
        assert labels_of(table(header, "{q},{d},{r}")) == LABELS
    assert not told


@pytest.mark.parametrize(
    ("header", "row", "role"),
    [
        ("Frage;Artikel;Dauer;Note", "{q};{d};1{n};{r}", "doc"),
        ("Frage,Artikel,Titel,Note", "{q},{d},A thing,{r}", "query"),
        ("query,docid,lead_time", "{q},{d},{r}", "label"),
        ("query,docid,clicks,price", "{q},{d},{r},{n}", "label"),
        ("query,docid,in_stock,is_new", "{q},{d},1,0", "label"),
        ("query,sku,Lager,Note", "{q},{d},1,{r}", "label"),
        ("query,sku,Lager,Bewertung", "{q},{d},1,{r}0", "label"),
        ("query,sku,old_rating,new_rating", "{q},{d},{x},{r}", "label"),
        ("query,sku,rating,relevance_grade", "{q},{d},4,{r}", "label"),
        ("query,sku,rating,score", "{q},{d},4.{n},{r}", "label"),
        ("query,sku,predicted_label", "{q},{d},{r}", "label"),
        ("query,sku,score,Note", "{q},{d},1{n}.5,{r}", "label"),
        ("query,sku,rank,relevance_score", "{q},{d},{n},0.{n}", "label"),
        ("id,Artikel,query,rating", "{n},{d},{q},{r}", "doc"),
        ("query,category,rating", "{q},kitchen,{r}", "doc"),
        ("query,docid,Dauer,Note", "{q},{d},1{n},{r}", "label"),
        ("id,doc_id,label", "{n},{d},{r}", "query"),
    ],
)
def test_labels_in_doubt_are_refused_with_their_columns_and_the_flag(header, row, role):
    with pytest.raises(InputError, match=rf"--columns .*{role}=NAME"):
        labels_of(table(header, row))


def test_ranks_under_an_unknown_header_are_no_labels():
    run = "Frage,Artikel,Rang\nred kettle,k2,1\nred kettle,k1,2\ntea towel,t1,1\n"
    assert hits_of(run) == HITS
    for text in (run, run.replace("Frage,Artikel", "query,docid")):
        with pytest.raises(InputError, match="label=NAME"):
            labels_of(text)
    with pytest.raises(InputError, match="rank=NAME"):
        hits_of(table("Frage,Artikel,Note", "{q},{d},{r}"))


def test_a_final_rating_that_settles_only_disputes_leaves_the_other_ratings():
    text = "query,sku,rater_1,rater_2,final_rating\ntent,a,3,3,\ntent,b,0,3,1\n"
    assert labels_of(text) == {"tent": {"a": 3, "b": 1}}


def test_a_raters_typo_is_named_and_hides_no_rater():
    with pytest.raises(InputError, match="line 4: the label 'x'"):
        labels_of("query,docid,Ann,Bob\ntent,a,1,2\ntent,b,0,1\ntent,c,3,x\n")


def test_named_columns_come_before_known_names_and_several_labels_are_raters():
    text = table("query,doc_id,rating,Frage,id,Ann,Bob", "other,other{n},1,{q},{d},{r},{r}")
    assert labels_of(text, columns=named("query=frage", "doc=id", "label=Ann", "label=Bob")) == LABELS
    assert labels_of("query,doc,Ann,Bob\ntent,a,1,2\n", columns=named("label=Ann", "label=Bob")) == {"tent": {"a": 1.5}}


def test_one_flag_serves_the_run_the_labels_and_the_queries():
    write("run.csv", "Nr,Artikel,Platz,Preis\n1,k1,2,9\n1,k2,1,25\n2,t1,1,4\n")
    write("labels.csv", "Nr,Artikel,Dauer,Note\n1,k1,12,3\n2,t1,7,2\n")
    write("queries.csv", "Nr,Frage,Thema,Suchen\n1,red kettle,a b,3\n2,tea towel,c d,1\n")
    words = ["evaluate", "--run", "run.csv", "--qrels", "labels.csv", "--query-file", "queries.csv", "--columns"]
    words += ["qid=Nr", "query=Frage", "doc=Artikel", "rank=Platz", "label=Note", "count=Suchen"]
    ranktrial(*words, "--output-dir", "out")
    figures = read_json("out/metrics.json")
    assert figures["metrics"]["mrr@10"] == 0.75
    assert figures["weighted"]["metrics"]["mrr@10"] == 0.625


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("label=second_opinon", "Did you mean 'second_opinion'?"),
        ("rank=Platz", "no input has a column 'Platz'"),
        ("lable=rating", "Did you mean 'label'?"),
        ("rating", "is not ROLE=NAME"),
    ],
)
def test_a_name_that_no_input_has_is_refused(word, cause):
    write("labels.csv", table("query,docid,rating,second_opinion", "{q},{d},{r},{x}"))
    words = ["evaluate", "--run", write("run.json", json.dumps(HITS)), "--qrels", "labels.csv", "--columns", word]
    assert cause in refusal(*words)


def test_frames_take_columns_too():
    labels = pd.DataFrame(PAIRS, columns=["a", "b", "c"]).assign(d=[1, 2, 1])
    run = pd.DataFrame({"a": ["red kettle", "tea towel"], "found": [["k2", "k1"], ["t1"]]})
    result = api.evaluate(run, labels, columns={"query": "a", "doc": ["b", "found"], "label": "c"})
    assert result.metrics["mrr@10"] == 0.75


def by_query(item, key="ratings"):
    return [{"query": q, key: [item(d, r) for d, r in docs.items()]} for q, docs in LABELS.items()]


def task(number, query, doc, rating):
    results = [{"id": "x", "value": {"text": ["hm"]}}, {"id": "y", "from_name": "stars", "value": {"rating": rating}}]
    suggested = [{"result": [{"value": {"rating": 1}}]}]
    data = {"query": query, "doc_id": doc}
    return {"id": number, "data": data, "annotations": [{"id": 9, "result": results}], "predictions": suggested}


TASKS = [task(number, *pair) for number, pair in enumerate(PAIRS)]
SOURCES = [{"_id": str(n), "_source": {"query": q, "doc_id": d, "rating": r}} for n, (q, d, r) in enumerate(PAIRS)]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (by_query(lambda d, r: {"documentId": d, "rating": r}), []),
        (by_query(lambda d, r: {"id": d, "score": r}, "relevant_docs"), []),
        (by_query(lambda d, r: {"product": {"id": d}, "label": r}), []),
        (by_query(lambda d, r: {"a": d, "b": r}), ["doc=ratings[].a", "label=ratings[*].b"]),
        (by_query(lambda d, r: {"a": d, "b": [r, 9]}), ["doc=a", "label=ratings[].b[0]"]),
        ({"judgments": [{"query": q, "doc": d, "grade": r} for q, d, r in PAIRS]}, []),
        ({q: [{"id": d, "rating": r} for d, r in docs.items()] for q, docs in LABELS.items()}, []),
        ([{"query": q, "x": [*docs], "y": [*docs.values()]} for q, docs in LABELS.items()], ["doc=x", "label=y"]),
        (TASKS, []),
        (TASKS, ["label=annotations[].result[?from_name=='stars'].value.rating"]),
        ([{"query": q, "doc_id": d, "relevance": [{"value": r + 1}, {"value": r - 1}], "relevance-suggestion": 1}
          for q, d, r in PAIRS], []),
        (SOURCES, []),
        ({"hits": {"total": {"value": 3}, "hits": SOURCES}}, []),
        ('query,x\nred kettle,"[{""a"": ""k1"", ""b"": 3}, {""a"": ""k2"", ""b"": 0}]"\n'
         "tea towel,\"[{'a': 't1', 'b': 2}]\"\n", ["doc=x[].a", "label=x[].b"]),
    ],
    ids=range(14),
)  # fmt: skip
def test_nested_labels_need_no_reader_of_their_own(value, words):
    assert labels_of(value, columns=named(*words)) == LABELS


def test_a_missing_rating_moves_no_other_to_its_document():
    rows = [{"query": "tent", "ratings": [{"a": "x"}, {"a": "y", "b": 2}]}, {"query": "stove", "ratings": []}]
    read = QrelsReader(saved(rows), Reading(columns=named("doc=ratings[].a", "label=ratings[].b"))).read()
    assert (read.labels.qrels, [query.text for query in read.queries]) == ({"tent": {"y": 2}}, ["tent", "stove"])


@pytest.mark.parametrize(
    ("value", "words", "cause"),
    [
        ([{"query": "a", "x": ["1", "2"], "y": [1]}], ["doc=x", "label=y"], "have 2 and 1 items"),
        ({"hits": {"total": {"value": 30}, "hits": SOURCES}}, [], "only 3 of the search's 30 hits"),
        ([{"query": "a", "doc_id": "b", "meta": {"score": 0.8}, "answer": "reject"}], [], "label=NAME"),
        ([{"data": {"query": "a", "sku": "b", "rating": 4}, "annotations": [{"choices": ["Bad"]}]}], [], "any of"),
        (by_query(lambda d, r: {"doc_id": d, "Note": r}), [], "label=NAME"),
        (by_query(lambda d, r: {"doc_id": d, "a": {"rating": r}, "b": {"rating": 1}}), [], "any of"),
    ],
)
def test_nested_labels_in_doubt_are_refused(value, words, cause):
    with pytest.raises(InputError, match=cause):
        labels_of(value, columns=named(*words))


def test_lists_of_relevant_documents():
    passages = {
        key: [{"docid": doc, "text": "x", "score": 80.5}] for key, doc in (("positive", "a"), ("negative", "b"))
    }
    miracl = {"query_id": "1", "query": "tent", **{f"{key}_passages": listed for key, listed in passages.items()}}
    read = QrelsReader(write_lines("miracl.jsonl", [miracl])).read()
    assert (read.labels.qrels, read.queries[0].fields) == ({"1": {"a": 1, "b": 0}}, {})
    autorag = pd.DataFrame({"qid": ["1"], "query": ["tent"], "retrieval_gt": [[["a", "b"], ["c"]]]})
    assert QrelsReader(autorag).read().labels.qrels == {"1": {"a": 1, "b": 1, "c": 1}}
    assert labels_of(autorag.to_csv(index=False)) == {"1": {"a": 1, "b": 1, "c": 1}}
    assert labels_of([{"query": "tent", "gold": ["a"]}], columns=named("doc=gold")) == {"tent": {"a": 1}}


def test_only_what_is_the_same_within_each_query_is_its_field():
    read = QrelsReader(saved("query,docid,rating,kind,weight\ntent,a,1,,2\ntent,b,0,head,5\n")).read()
    assert read.queries[0].fields == {"kind": "head"}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([{"query": q, "hits": [{"id": d, "rating": 4.5} for d in docs]} for q, docs in HITS.items()], []),
        ({q: [{"id": d, "score": n} for n, d in enumerate(docs[::-1])] for q, docs in HITS.items()}, []),
        (
            [{"id": q, "results": [{"_id": d, "_score": -n} for n, d in enumerate(docs)]} for q, docs in HITS.items()],
            [],
        ),
        ("Frage,Artikel,BM25\nred kettle,k2,2.5\nred kettle,k1,1.5\ntea towel,t1,3.5\n", []),
        ("query,x\nred kettle,\"['k2', 'k1']\"\ntea towel,['t1']\n", ["doc=x"]),
    ],
    ids=range(5),
)
def test_runs(value, words):
    hits = RunReader(saved(value), reading=Reading(columns=named(*words))).whole().hits()
    assert {qid: [doc for doc, _ in listed] for qid, listed in hits.items()} == HITS


def test_a_query_with_an_empty_list_of_hits_was_asked():
    assert hits_of([{"query": "a", "hits": []}, {"query": "b", "hits": [{"id": "x"}]}]) == {"a": [], "b": ["x"]}


@pytest.mark.parametrize(
    "run",
    [
        "id,artikel_nr,query,rank\n1,k1,tent,1\n2,k2,tent,2\n",
        "query,docid,distance\ntent,k1,0.1\ntent,k2,0.2\ntent,k3,0.4\n",
    ],
)
def test_runs_in_doubt_are_refused(run):
    with pytest.raises(InputError, match="--columns"):
        hits_of(run)


def test_a_list_of_relevant_documents_is_no_run():
    with pytest.raises(InputError, match="swapped"):
        hits_of(by_query(lambda d, r: {"id": d, "score": r}, "relevant_docs"))


def test_queries():
    expected = {"1": "red kettle", "2": "tea towel"}
    assert texts_of("番号,クエリ\n1,red kettle\n2,tea towel\n") == expected
    assert texts_of({"queries": [{"id": qid, "text": text} for qid, text in expected.items()]}) == expected
    assert texts_of("Frage\nred kettle\n", columns=named("query=Frage")) == {"red kettle": "red kettle"}
    scenario = {"_id": "1", "_source": {"name": "A check", "values": {"words": "tent", "lang": "en"}}}
    [query] = queries_of([scenario], query_field="values.words")
    assert (query.id, query.text, query.fields) == ("1", "tent", {"name": "A check", "lang": "en"})
    for text in ("Frage,Suchen\nred kettle,40\ntea towel,2\n", "id,Wort,Notiz\n1,Zelt,ask Ann\n2,Topf,fine\n"):
        with pytest.raises(InputError, match="--columns query=NAME"):
            texts_of(text)


NAMES = st.sampled_from(
    [
        "query",
        "qid",
        "id",
        "doc_id",
        "sku",
        "title",
        "rating",
        "score",
        "rank",
        "final_rating",
        "rater_1",
        "hits",
        "value",
        "relevant_docs",
        "count",
        "clicked",
        "x",
    ]
)
CELLS = st.sampled_from(["red kettle", "k1", "7", "0", "2", "1,5", "", "a|b", "[1]", '{"id": 2}', "²", "1e999"])
VALUES = st.recursive(
    CELLS | st.sampled_from([None, True, 0, 3, 0.5]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
USUAL = {"query": "red kettle", "doc_id": "k1", "rating": 2, "score": 0.5, "title": "A kettle"}
OBJECTS = st.builds(
    lambda left_out, more: {name: value for name, value in USUAL.items() if name not in left_out} | more,
    st.sets(st.sampled_from(list(USUAL))),
    st.dictionaries(NAMES, VALUES, max_size=3),
)
PATHS = st.builds(
    "{}={}{}".format, st.sampled_from(["doc", "label", "query"]), NAMES, st.sampled_from(["", "[].id", "[0]", "["])
)


@pytest.mark.slow
@settings(max_examples=600)
@given(st.lists(OBJECTS, min_size=1, max_size=3), st.booleans(), st.lists(PATHS, max_size=1))
def test_any_rows_are_read_or_refused(rows, as_csv, words):
    path = saved(pd.DataFrame(rows).to_csv(index=False) if as_csv else rows)
    reading = Reading(columns=named(*words))
    for read in (
        lambda: QrelsReader(path, reading).read().labels.judged_qids(),
        lambda: RunReader(path, reading=reading).whole().qids,
        lambda: queries_of(path, columns=reading.columns),
        lambda: list(read_flat_table(path, reading, FieldMap())[1].read()),
        lambda: list(api.queries(path, columns=words)),
        lambda: list(api.clicks(path, columns=words)),
    ):
        with suppress(InputError), collecting():
            assert read()
