"""search=solr and search=http give the rankings of the servers' own replies."""

import os
import re
import time
from urllib.parse import urlencode

import pytest
from support.commands import job, own_search, ranking, ranktrial, read_json, read_lines, refusal, write, write_lines
from support.json_http import json_request

from ranktrial.datasets.dataset import SAMPLES

pytestmark = pytest.mark.slow
DOCS = [
    {"id": doc["id"], "title": doc["title"], "text": doc["text"]} for doc in read_lines(SAMPLES / "shop/corpus.jsonl")
]


@pytest.fixture(scope="module")
def shop(solr):
    fields = [{"name": name, "type": "text_en", "multiValued": True} for name in ("title", "text")]
    assert json_request(solr, "POST", "/solr/shop/schema", {"add-field": fields})[0] == 200
    docs = [doc | {"kind_s": doc["id"].partition("-")[0]} for doc in DOCS]
    assert json_request(solr, "POST", "/solr/shop/update?commit=true", docs)[0] == 200
    return ["search=solr", f"search.url={solr}/solr/shop"]


def assert_ranks_as(ask):
    """`ask` gives the server's own ids for a text."""
    expected = {query["id"]: ids for query in read_lines("job/queries.jsonl") if (ids := ask(query["text"]))}
    assert len(expected) > 45
    assert ranking() == expected


@pytest.mark.parametrize("paging", [[], ["search.page_size=7"]])
def test_solr(solr, shop, paging):
    def ask(text):
        query = urlencode({"q": text, "defType": "edismax", "qf": "title^2 text", "rows": 100})
        return [doc["id"] for doc in json_request(solr, "GET", f"/solr/shop/select?{query}")[1]["response"]["docs"]]

    assert job(*shop, "search.params.qf=title^2 text", *paging)["metrics"]["ndcg@10"] > 0.6
    assert_ranks_as(ask)


@pytest.mark.parametrize("paging", [[], ["search.page_size=2"]])
def test_the_advice_for_solrs_groups_gives_its_ranking(solr, shop, paging):
    url = f"{solr}/solr/shop/select?group=true&group.field=kind_s&group.limit=3"

    def ask(text):
        query = urlencode({"q": text, "defType": "edismax", "qf": "title text", "rows": 100})
        groups = json_request(solr, "GET", f"{url.removeprefix(solr)}&{query}")[1]["grouped"]["kind_s"]["groups"]
        return [doc["id"] for group in groups for doc in group["doclist"]["docs"]][:100]

    search = ["search=solr", f"search.url='{url}'"]
    [advice] = {
        re.search(r"Try search\.hits=(\S+\])", refusal(*search, *hits, status=3))[1]
        for hits in ([], ["search.hits=grouped.kind_s.groups"])
    }
    job(*search, f"search.hits='{advice}'", *paging)
    assert_ranks_as(ask)


def test_solr_is_swept_and_checked_and_its_errors_are_shown(shop):
    ranktrial("-m", *shop, "search.params.mm=1,100%", "output_dir=s")
    assert read_json("s/matrix.json")["selection"]["verdict"] == "worse"
    assert '"numFound"' in ranktrial("check", *shop).out
    assert "undefined field" in refusal(*shop, "search.params.fq=colour:red", status=3)


def test_solr_takes_questions_as_text_once_they_are_escaped(shop):
    texts = ["-tent", "id:pack-01", "${rows} tent", "{!lucene}*:* tent", "stove AND (tent"]
    write_lines("queries.jsonl", [{"id": f"q{n}", "text": text} for n, text in enumerate(texts)])
    write("qrels.txt", "".join(f"q{n} 0 tent-01 1\n" for n in range(len(texts))))
    data = ["dataset=files", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.txt"]
    job(*shop, *data)
    assert ("tent-01" in ranking()["q0"], ranking()["q1"], "tent-01" in ranking()["q2"]) == (False, ["pack-01"], True)
    assert "Tent" in read_json("job/details.json")["titles"]["tent-01"]
    job(*shop, *data, "search.template.q={{ question | lucene }}")
    assert ["tent-01" in ranking()[qid] for qid in ("q0", "q2", "q3", "q4")] == [True] * 4
    assert ranking().get("q1") != ["pack-01"]


def test_meilisearch(meilisearch):
    def call(method, path, body=None):
        login = {"Authorization": f"Bearer {os.environ['MEILI_KEY']}"}
        return json_request(meilisearch, method, path, body, headers=login)[1]

    task = call("POST", "/indexes/shop/documents", DOCS)["taskUid"]
    while call("GET", f"/tasks/{task}")["status"] in ("enqueued", "processing"):
        time.sleep(0.1)
    template = {"q": "{{ question }}", "limit": "{{ depth }}", "offset": "{{ offset }}", "showRankingScore": True}
    keys = {"url": f"{meilisearch}/indexes/shop/search", "method": "POST", "hits": "hits", "score": "_rankingScore"}
    search = own_search(template, **keys)
    assert "headers_env" in refusal(search, status=3)
    for paging in ([], ["search.page_size=7"]):
        job(search, "search.headers_env.Authorization=Bearer MEILI_KEY", *paging)
        assert_ranks_as(
            lambda text: [hit["id"] for hit in call("POST", "/indexes/shop/search", {"q": text, "limit": 100})["hits"]]
        )
