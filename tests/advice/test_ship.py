"""ship: its files, loaded and searched with plain requests, must give the job's rankings."""

import json
import uuid
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, refusal, write
from support.hardware import TABLE, hardware
from support.live_indexes import live_index
from support.planted_faults import STRICT

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
DOCS = {
    "a": {"title": 'Red "running" shoes', "kind": "shoes", "price": 80},
    "b": {"title": "Blue shoe with red laces", "kind": "shoes", "price": 20},
    "c": {"title": "Red wool socks for the winter months", "kind": "socks", "price": 5},
}
LABELS = {"q": {"a": 1}}


def shipped(*arguments, folder="job"):
    ranktrial("ship", folder, *arguments, "--output-dir", "release")
    return read_json("release/index.json"), read_json("release/template.json"), Path("release/changes.md").read_text()


def in_production(engine, docs, index, template, searches):
    """Returns each search's ids and scores."""
    script = f"shipped-{uuid.uuid4().hex}"
    engine.request("PUT", f"/_scripts/{script}", template)
    with live_index(engine, docs, index) as name:
        replies = [
            engine.request("POST", f"/{name}/_search/template", {"id": script, "params": one}) for one in searches
        ]
    engine.request("DELETE", f"/_scripts/{script}")
    return [{hit["_id"]: hit["_score"] for hit in reply["hits"]["hits"]} for reply in replies]


def test_an_improved_search_loads_with_plain_requests_and_ranks_as_the_job(engine):
    docs, queries, labels = hardware()
    ranktrial("improve", *dataset(docs, queries, labels), own_search(STRICT), "output_dir=better")
    index, template, note = shipped(folder="better")
    assert "ranktrial" not in json.dumps([index, template])
    assert "number_of_replicas" not in index["settings"]
    assert read_json("better/matrix.json")["selection"]["sentence"] in note
    found = in_production(engine, docs, index, template, [{"query": text, "size": 300} for text in queries.values()])
    by_id = [sorted(hits, key=lambda doc: (hits[doc], doc), reverse=True)[:100] for hits in found]
    assert by_id == [ranking("better/1").get(qid, []) for qid in queries]


def test_size_from_and_the_query_are_parameters(engine):
    job(*dataset(DOCS, {"q": "red"}, LABELS))
    index, template, note = shipped()
    searches = [{"query": "red"}, {"query": "red", "size": 1, "from": 1}, {"query": 'a "running\\ {{x}}\n'}]
    assert list(map(list, in_production(engine, DOCS, index, template, searches))) == [["a", "b", "c"], ["b"], ["a"]]
    assert "compared with no other search" in note
    assert "not known whether a reindex is needed" in note


def test_a_querys_fields_become_parameters_and_an_optional_filter_a_section(engine):
    write(
        "t.j2",
        '{"query": {"bool": {"must": {"match": {"title": "{{ question }}"}}, "filter": ['
        '{"range": {"price": {"lte": {{ query.most }} }}}'
        '{% if query.kinds is defined %}, {"terms": {"kind.keyword": {{ query.kinds }} }}{% endif %}]}}}',
    )
    queries = {"q": {"text": "red", "most": 50}, "r": {"text": "red", "most": 90, "kinds": ["shoes"]}}
    job(*dataset(DOCS, queries, LABELS), "search.template=t.j2")
    index, template, _ = shipped()
    searches = [
        {"query": "red", "most": 10},
        {"query": "red", "most": 99, "kinds": ["socks", "hats"]},
        {"query": "red", "most": 99},
    ]
    assert list(map(list, in_production(engine, DOCS, index, template, searches))) == [["c"], ["c"], ["a", "b", "c"]]


@pytest.mark.parametrize(
    ("file", "optional"),
    [
        ("t.j2", """{% if query.get('kind') %}, "filter": {"match": {"kind": "{{ query.kind }}"}}{% endif %}"""),
        ("t.mustache", """{{#kind}}, "filter": {"match": {"kind": "{{kind}}"}}{{/kind}}"""),
    ],
)
def test_an_optional_filter_is_kept_though_no_query_uses_it(engine, file, optional):
    tag = "{{ question }}" if file == "t.j2" else "{{query}}"
    write(file, '{"query": {"bool": {"must": {"match": {"title": "' + tag + '"}} ' + optional + " }}}")
    job(*dataset(DOCS, {"q": "red"}, LABELS), f"search.template={file}")
    index, template, _ = shipped()
    found = in_production(engine, DOCS, index, template, [{"query": "red"}, {"query": "red", "kind": "socks"}])
    assert list(map(list, found)) == [["a", "b", "c"], ["c"]]


@pytest.mark.parametrize(
    "text", ["{{ question | replace('/', ' ') }}", "{% if question | length > 60 %}x{% endif %}{{ question }}"]
)
def test_logic_that_no_query_sets_off_is_refused_too(text):
    job(*dataset(DOCS, {"q": "red"}, LABELS), own_search({"query": {"match": {"title": text}}}))
    assert "computes with the query" in refusal("ship", "job")


@pytest.mark.parametrize(
    ("production", "overrides"),
    [
        ({"settings": {"analysis": {"analyzer": {"default": {"type": "english"}}}}}, []),
        ({"mappings": {"dynamic": False}}, []),
        ({}, ["+index.pipeline={processors:[{lowercase:{field:kind}}]}"]),
    ],
    ids=["a default analyzer", "no dynamic mapping", "a pipeline"],
)
def test_what_changes_a_field_without_naming_it_takes_a_reindex(production, overrides):
    write("mine.json", '{"mappings": {}}')
    search = own_search({"query": {"match": {"kind": "{{ question }}"}}})
    job(*dataset(DOCS, {"q": "shoes"}, LABELS), "index.definition=mine.json", search, *overrides)
    assert api.ship("job", against=write("production.json", json.dumps({"mappings": {}} | production))).needs_reindex


def test_productions_guards_stay_and_a_failed_gate_is_told():
    mappings = {"dynamic": "strict", "_routing": {"required": True}, "properties": {"title": {"type": "text"}}}
    write("mine.json", json.dumps({"mappings": mappings}))
    words = [
        *dataset(DOCS, {"q": "red"}, {"q": {"c": 1}}),
        "index.definition=mine.json",
        "gates.require=['mrr@10>=0.9']",
    ]
    ranktrial("-m", *words, "search.params.title_boost=1,2", "output_dir=sweep", status=1)
    index, _, note = shipped("--against", "mine.json", folder="sweep")
    assert index["mappings"] == mappings
    assert "only the template is new" in note
    assert "It failed the gate mrr@10" in note


def test_a_mustache_job_and_a_sweeps_winner(engine):
    write("t.mustache", '{"size": 2, "query": {"match": {"{{field}}": "{{q}}"}}}')
    words = ["search.template=t.mustache", "search.question_param=q", "search.verbatim=true", "index=standard"]
    queries, labels = {str(n): "shoes" for n in range(8)}, {str(n): {"a": 1, "b": 1} for n in range(8)}
    ranktrial("-m", *dataset(DOCS, queries, labels), *words, "search.params.field=title,kind", "output_dir=sweep")
    index, template, _ = shipped(folder="sweep")
    assert list(map(list, in_production(engine, DOCS, index, template, [{"query": "shoes"}]))) == [["a", "b"]]
    assert '"kind"' in template["script"]["source"]


def against(settings=None, **title):
    body = {"settings": settings or {}, "mappings": {"properties": {"title": {"type": "text", **title}}}}
    return write("production.json", json.dumps(body))


def test_the_note_says_what_differs_and_whether_that_takes_a_reindex(engine):
    words = dataset(DOCS, {"q": "red"}, LABELS)
    job(*words)
    assert api.ship("job", against=against(analyzer="english")).needs_reindex is False
    _, _, note = shipped("--against", against())
    assert "A reindex is needed, for 'title'." in note
    assert "| field title | analyzer the default | analyzer english | a reindex |" in note
    job(*words, "index.params.b=0.3")
    index, _, note = shipped("--against", against({"number_of_shards": 3}, analyzer="english"))
    assert "No reindex is needed. Close the index" in note
    assert "| similarity.default.b | 0.75 | 0.3 | an update |" in note
    assert "| number_of_shards | 3 | 1 | not needed |" in note
    with live_index(engine, DOCS, index) as name:
        write("production.json", json.dumps(engine.request("GET", f"/{name}")))
    assert "No reindex is needed: only the template is new." in shipped("--against", "production.json")[2]


def test_a_field_that_was_left_to_a_dynamic_template_counts_if_it_is_searched():
    job(*dataset(DOCS, {"q": "shoe"}, LABELS), own_search({"query": {"match": {"kind": "{{ question }}"}}}))
    production = json.loads(against(analyzer="english").read_text())
    production["mappings"]["properties"]["kind"] = {"type": "keyword"}
    write("production.json", json.dumps(production))
    assert "A reindex is needed, for 'kind'." in shipped("--against", "production.json")[2]


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["rerank.function=mine.py:rerank"], "rerank.function"),
        (["rewrite.function=mine.py:rewrite"], "rewrite.function"),
        (["search.function=mine.py:search"], "outside the engine"),
        (["chunking=fixed", "chunking.size=20", "chunking.overlap=0"], "passages"),
        (["search.template=lower.json"], "{{ question | lower }}"),
    ],
)
def test_what_the_engine_alone_cannot_do_is_refused_by_name(overrides, named):
    functions = {
        "rerank(question, documents)": "[1.0] * len(documents)",
        "rewrite(question)": "question",
        "search(question)": "['a']",
    }
    write("mine.py", "".join(f"def {head}:\n    return {value}\n" for head, value in functions.items()))
    write("lower.json", '{"query": {"match": {"text": "{{ question | lower }}"}}}')
    job(*dataset({doc: fields["title"] for doc, fields in DOCS.items()}, {"q": "red"}, LABELS), *overrides)
    assert named in refusal("ship", "job", "--output-dir", "release")
    assert not Path("release").exists()


def test_files_that_would_rank_otherwise_fail_and_are_not_written():
    job(*TABLE)
    shipped()
    config = Path("job/config.yaml")
    config.write_text(config.read_text().replace("analyzer: english", "analyzer: standard"))
    assert "other hits" in refusal("ship", "job", "--output-dir", "release", status=3)
    assert not Path("release/index.json").exists()
    assert "The files were not checked." in shipped("--no-check")[2]


def test_the_users_own_files_are_not_replaced():
    job(*dataset(DOCS, {"q": "red"}, LABELS))
    own = write("conf/index.json", "{}")
    assert "would replace a file" in refusal("ship", "job", "--output-dir", "conf")
    assert own.read_text() == "{}"
