import json

import pytest
from support.commands import write

from ranktrial import InputError
from ranktrial.formats.labels.qrels_reader import QrelsReader
from ranktrial.formats.reading import Reading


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
