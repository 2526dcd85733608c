import json

import pytest
from support.commands import write
from support.readers import hits_of, labels_of, queries_of, saved, texts_of

from ranktrial import InputError, evaluate
from ranktrial.core.records import Query
from ranktrial.core.warnings import collecting
from ranktrial.datasets.labels import load_labels
from ranktrial.formats.inputs import Reading
from ranktrial.formats.labels import QrelsReader, holds_labels
from ranktrial.formats.text_file import TextFile

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")


def by_text(content, **options):
    judgments = QrelsReader(
        write("file", content if isinstance(content, str) else json.dumps(content)), Reading(**options)
    ).read()
    return {query.text: judgments.labels.qrels.get(query.id) for query in judgments.queries}


def test_quepid():
    export = "query,docid,rating\n#10 envelope,a,3.0\n -red,b,0\n -red,c,\nunrated,,\n"
    assert by_text(export) == {"#10 envelope": {"a": 3}, "-red": {"b": 0}, "unrated": None}


def test_rre():
    own = {"placeholders": {"$query": "own"}, "relevant_documents": {"2": ["c", 4]}}
    group = {
        "relevant_documents": {"a": {"gain": 3}, "b": {"rating": 1}},
        "queries": [{"placeholders": {"$query": "bass"}}, own],
    }
    for export in ({"topics": [{"query_groups": [group]}]}, {"query_groups": [group]}, group):
        assert by_text(export) == {"bass": {"a": 3, "b": 1}, "own": {"c": 2, "4": 2}}


def test_workbench():
    export = {"judgmentRatings": [{"query": "red", "ratings": [{"docId": "a", "rating": "0.700"}]}]}
    assert by_text(export) == {"red": {"a": 0.7}}


def test_rank_eval_asks_which_param_is_the_text():
    export = {
        "requests": [
            {"id": "r", "params": {"q": "red", "f": "title"}, "ratings": [{"_index": "i", "_id": "a", "rating": 2}]}
        ]
    }
    assert by_text(export, query_param="q") == {"red": {"a": 2}}
    with pytest.raises(InputError, match="query_param"):
        by_text(export)


def test_question_lists():
    questions = [
        {"question": "why " * 50, "answers": ["a"], "negative_answers": [7]},
        {"question": "how", "answers": ["b"]},
    ]
    for text in (json.dumps(questions), "\n".join(map(json.dumps, questions))):
        assert by_text(text) == {"why " * 50: {"a": 1, "7": 0}, "how": {"b": 1}}


DETAILED = "Team Name,Case Name,Case ID,Query Text,Doc ID,Title,Rating\r\n"
SNAPSHOT = "Snapshot Name,Snapshot Time,Case ID,Query Text,Doc ID,Doc Position,score\r\n"


@pytest.mark.parametrize(
    "export",
    [
        DETAILED + "T,C,7,none\r\nT,C,7,tent,a,A,2\r\nT,C,7,tent,b,B,\r\n",
        DETAILED.replace(",", ", ") + "T, C, 7, none,\r\nT, C, 7, tent, a, A, 2\r\n",
        "Bob,docid,Remarks,query\n,b,unsure,none\n2,a,,tent\n",
        "query,docid,rating\nnone\ntent,a,2.0",
        'query,docid,Ann,Anonymous,Anonymous\nnone,b,"",,\ntent,a,3.0,"",1.0|2.0\n',
        {"queries": [{"query": "none"}, {"query": "tent", "ratings": {"a": 2.0}}]},
        {
            "queries": [
                {"query_text": "none", "ratings": [{"doc_id": "b", "rating": None}]},
                {"query_text": "tent", "ratings": [{"doc_id": "a", "rating": 1}, {"doc_id": "a", "rating": 3}]},
            ]
        },
    ],
)
def test_every_export_of_quepid(export):
    assert by_text(export) == {"none": None, "tent": {"a": 2}}


def test_older_quepid_doubles_quotes_in_cells_that_it_leaves_bare():
    export = DETAILED + 'T,C,7,""red tent"",a,55"" TV,1\r\nT,C,7,"a, ""b""",a,"x\ny",2\r\n'
    assert by_text(export) == {'"red tent"': {"a": 1}, 'a, "b"': {"a": 2}}


def test_snapshots_are_runs():
    assert hits_of(SNAPSHOT + "s,1,7,tent,b,2,9\r\ns,1,7,tent,a,1,1\r\ns,1,7,tent,a,3,1\r\n") == {"tent": ["a", "b"]}
    docs = {"5": [{"id": "a"}, {"id": "b", "rated_only": True}], "6": [], "9": [{"id": "deleted"}]}
    queries = [{"query_id": 5, "query_text": "tent", "ratings": {"b": 1}}, {"query_id": 6, "query_text": "none"}]
    assert hits_of({"docs": docs, "queries": queries}) == {"tent": ["a"], "none": []}
    with pytest.raises(InputError, match="the snapshots 's', 't'"):
        hits_of(SNAPSHOT + "s,1,7,tent,a,1,1\r\nt,2,7,tent,a,1,1\r\n")


def reply(*records):
    return {"took": 1, "hits": {"hits": [{"_id": "x", "_source": record} for record in records]}}


def test_the_workbenchs_queries_lose_their_answers():
    keys = ["Why?#Because #1.", 'tent#{"referenceAnswer": ""}', "c# book", "#10 envelope", "size #10"]
    texts = ["Why?", "tent", *keys[2:]]
    judged = {"judgmentRatings": [{"query": key, "ratings": [{"docId": "a", "rating": "1"}]} for key in keys]}
    assert list(by_text(reply(judged))) == texts
    stored = {"querySetQueries": [{"queryText": key} for key in keys]}
    assert list(texts_of(stored).values()) == list(texts_of(reply(stored)).values()) == texts
    assert queries_of(stored)[0].fields["referenceAnswer"] == "Because #1."
    assert list(texts_of({"querySetQueries": [{"queryText": "no#1", "customFields": {}}]})) == ["no#1"]
    with pytest.raises(InputError, match="2 sets"):
        by_text(reply(judged, judged))


def test_a_hash_that_is_part_of_a_known_query_stays():
    write("labels", json.dumps({"judgmentRatings": [{"query": "no#1", "ratings": [{"docId": "a", "rating": 1}]}]}))
    assert load_labels(["labels"], [Query("7", "no#1")]).labels.qrels == {"7": {"a": 1}}


def test_rank_eval_with_its_searches_written_out():
    should = [{"multi_match": {"query": "red tent", "fields": ["a"]}}, {"match_phrase": {"a": {"query": "red tent"}}}]
    body = {"query": {"bool": {"should": should, "filter": {"term": {"stock": "available right now"}}}}}
    requests = [{"id": "r", "request": body, "ratings": [{"_id": "a", "rating": 1}]}]
    assert by_text("GET shop/_rank_eval\n" + json.dumps({"requests": requests})) == {"red tent": {"a": 1}}
    requests.append({"id": "all", "request": {"query": {"match_all": {}}}, "ratings": []})
    with collecting() as warnings:
        QrelsReader({"requests": requests}).read()
    assert "'all' search for several texts or none" in warnings[0]


@pytest.mark.parametrize(
    ("lines", "texts"),
    [
        ("# a comment\n# qid:1: tent*2\n\n2\tqid:1\t1:0.5\t2:3 # a\tA title\n0 qid:1 #\tb\n", {"1": "tent"}),
        ("2.0 qid:1 # a red tent\n0.0 qid:1 # b red tent\n", {"1": "red tent"}),
        ('2    qid:1 #    a; "red tent"\n0    qid:1 #    b; "red tent"\n', {"1": "red tent"}),
        ("2 qid:1 # a One title\n0 qid:1 # b Another\n", {}),
        ("2 qid:1 1:0.1 #docid = a inc = 1 prob = 0.1\n0 qid:1 1:0.2 #docid = b\n", {}),
    ],
)
def test_ranklib(lines, texts):
    read = QrelsReader(write("file", lines)).read()
    assert read.labels.qrels == {"1": {"a": 2, "b": 0}}
    assert {query.id: query.text for query in read.queries} == texts


def test_prels_and_subtopics():
    assert labels_of("1 a 2 0 0.25\n1 b 0 1 1\n") == {"1": {"a": 2, "b": 0}}
    assert labels_of("1 1 a 1\n1 2 a 0\n", conflicts="mean") == {"1": {"a": 0.5}}
    assert labels_of("1 0.5 a 1\n1 2 b 0\n") == {"1": {"a": 1, "b": 0}}


@pytest.mark.parametrize(
    "content",
    [
        "q a Exact\nq b -2\n",
        "q 0 a EXACT\nq 0 b -2\n",
        "qid,docid,label\nq,a,exact\nq,b,-2.0\n",
        {"q": {"a": "Exact", "b": -2}},
    ],
)
def test_words_for_labels(content):
    assert labels_of(content, label_map={"Exact": 2, "-2": 0}) == {"q": {"a": 2, "b": 0}}
    with pytest.raises(InputError, match="--label-map"):
        labels_of(content, label_map={"Partial": 1})


@pytest.mark.parametrize(
    "cells", [('"[""b"", ""7""]"', '"[""7""]"'), ("\"['b', 7]\"", "[7]"), ("['b' '7']", "7")], ids=str
)
def test_lists_of_ids_in_a_table(cells):
    table = "user_input,retrieved_context_ids,reference_context_ids\nWhy?,{},{}\nHow?,[],\n".format(*cells)
    assert hits_of(table) == {"Why?": ["b", "7"], "How?": []}
    assert by_text(table) == {"Why?": {"7": 1}, "How?": None}


def test_mteb_with_several_subsets_is_refused():
    run = {"q": {"a": 1}}
    with pytest.raises(InputError, match="'de/test', 'fr/test'"):
        hits_of({"mteb_model_meta": {}, "de": {"test": run}, "fr": {"test": run}})


@pytest.mark.parametrize(
    ("content", "labelled"),
    [
        ({"queries": [{"query_text": "tent", "ratings": []}]}, False),
        ({"querySetQueries": [{"queryText": "tent"}]}, False),
        ("Team Name,Case Name,Case ID,Query Text,Score\nT,C,7,tent,0.5\n", False),
        ({"queries": [{"query": "tent", "ratings": {"a": 1}}]}, True),
        ("query,docid,Ann\ntent,a,1\n", True),
        (DETAILED + "T,C,7,none\r\nT,C,7,tent,a,A,2\r\n", True),
        ("# qid:1: tent\n1 qid:1 # a\n", True),
        ([{"query": "tent", "relevant_ids": ["a"]}], True),
    ],
)
def test_an_export_as_the_query_file(content, labelled):
    assert holds_labels(TextFile(saved(content)), Reading()) == labelled
    assert labelled or texts_of(content) == {"tent": "tent"}


@pytest.mark.parametrize("key", ["Why?", "Why?#Because"])
def test_a_run_may_name_a_workbench_query_with_its_answer_or_without(key):
    judged = [{"query": query, "ratings": [{"docId": "a", "rating": 1}]} for query in ("Why?#Because", "c#net")]
    assert evaluate({key: ["a"], "c#net": ["b"]}, {"judgmentRatings": judged}, "mrr").metrics == {"mrr": 0.5}


def test_two_answers_to_one_text_stay_two_queries():
    judged = [{"query": f"Why?#{n}x", "ratings": [{"docId": "a", "rating": n}]} for n in (1, 2)]
    assert labels_of({"judgmentRatings": judged}) == {"Why?#1x": {"a": 1}, "Why?#2x": {"a": 2}}
