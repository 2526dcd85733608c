"""A live index, asked as production asks it."""

import hashlib
import hmac
import json
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote

import pytest
from support.certificates import mutual_tls
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, read_lines, refusal, write
from support.live_indexes import direct, existing, live_index
from support.servers import proxy
from support.shops import chorus_products
from support.tied_corpus import tied_dataset

from ranktrial.formats.cells import escape_id

MATCH = {"query": {"match": {"text": "{{ question }}"}}}
MUSTACHE = """{"query": {"multi_match": {"query": "{{words}}",
  "fields": ["title^{{boost}}{{^boost}}1{{/boost}}", "text"]}}}"""


@pytest.fixture
def sharded(engine):
    """Yields the name of an index of three shards and long ties, and the overrides for it."""
    data = tied_dataset(900, 40, seed=13)
    docs = {doc["id"]: {"text": doc["text"]} for doc in read_lines("corpus.jsonl")}
    with live_index(engine, docs, {"settings": {"number_of_shards": 3, "number_of_replicas": 0}}) as name:
        yield name, [*data, *existing(name)]


def production(engine, name, path="_search", **body):
    queries = read_lines("queries.jsonl")
    return {q["id"]: direct(engine, name, {"query": {"match": {"text": q["text"]}}, **body}, path) for q in queries}


def test_verbatim_gives_what_production_gets(engine, sharded):
    name, data = sharded
    summary = job(*data, own_search(MATCH), "search.verbatim=true")
    assert ranking() == production(engine, name)
    assert [text for text in summary["warnings"] if "ends at the request's size, 10" in text]
    job(*data, own_search(MATCH | {"size": 25, "search_type": "dfs_query_then_fetch"}), "search.verbatim=true")
    assert ranking() == production(engine, name, "_search?search_type=dfs_query_then_fetch", size=25)
    job(*data, own_search(MATCH), "search.verbatim=true", "search.depth=100")
    assert ranking() == production(engine, name, size=100)


@pytest.mark.slow
def test_a_live_index_resumes(engine, sharded):
    _, data = sharded
    asked, broken = [], [True]

    def meddle(method, path, body, forward):
        if "_msearch" in path and b'"match"' in body:
            if broken and len(asked) >= 25:
                return 403, b"{}"
            asked.extend(line for line in body.splitlines() if b'"match"' in line and b"track_total_hits" in line)
        return forward()

    with proxy(engine.url, meddle) as cluster:
        overrides = [*cluster, *data, own_search(MATCH), "cluster.concurrency=1", "search.verbatim=true"]
        overrides.append("+search.template.track_total_hits=true")
        refusal(*overrides, status=3)
        broken.clear()
        assert job(*overrides, "resume=true")["latency"]["cached"] == 25
    assert len(asked) == 40 + 3
    assert ranking() == production(engine, sharded[0])


@pytest.mark.slow
def test_every_top_ten_of_a_real_shop_equals_a_direct_search(engine, shared):
    shop, docs = shared / "chorus", chorus_products(shared)
    definition = read_json(shop / "schema.json")
    definition["settings"]["index"]["number_of_shards"] = 3
    fields = definition["mappings"]["properties"]
    definition["mappings"] = {"properties": {k: v for k, v in fields.items() if v["type"] != "dense_vector"}}

    def body(text):
        return {"query": {"multi_match": {"query": text, "fields": ["name", "title", "short_description", "brand"]}}}

    with live_index(engine, docs, definition) as name:
        data = ["dataset=files", f"dataset.qrels={shop}/Broad_Query_Set_rated.csv", *existing(name)]
        job(*data, own_search(body("{{ question }}")), "search.verbatim=true")
        job(*data, "search=own", folder="usual")
        queries = read_lines("job/queries.jsonl")
        expected = {escape_id(q["id"]): direct(engine, name, body(q["text"])) for q in queries}
    assert len(expected) == 135
    assert {qid: ranking().get(qid, []) for qid in expected} == expected
    assert {qid: ranking("usual").get(qid, [])[:10] for qid in expected} == expected


@pytest.fixture
def shoes():
    docs = {"a": {"title": "red", "text": "x"}, "b": {"title": "x", "text": "red red"}}
    return [*dataset(docs, {"q": 'red "\\ {{boost}}'}, {"q": {"a": 1}}), "search.question_param=words"]


def store(engine, name, source):
    engine.request("PUT", f"/_scripts/{name}", {"script": {"lang": "mustache", "source": source}})
    return f"search.stored={name}"


@pytest.mark.slow
def test_a_stored_template_is_swept_and_a_change_to_it_is_seen(engine, shoes):
    stored = store(engine, "shoes", MUSTACHE)
    ranktrial("-m", *shoes, stored, "search.params.boost=0.1,9", "output_dir=s")
    assert [ranking(f"s/{number}")["q"] for number in (0, 1)] == [["b", "a"], ["a", "b"]]
    assert (
        read_json("s/0/details.json")["requests"]["q"]["search"]["query"]["multi_match"]["query"] == 'red "\\ {{boost}}'
    )
    assert job("--config-dir", "s", "experiment=winner")["latency"]["cached"] == 1
    store(engine, "shoes", MUSTACHE.replace("title^", "nothing^"))
    summary = job(*shoes, stored, "search.params.boost=9")
    assert ranking()["q"] == ["b"]
    assert "search.stored names the field 'nothing'" in str(summary["warnings"])


def test_a_mustache_file_is_saved_with_the_job_and_takes_a_querys_fields(engine, shoes):
    write("shoes.mustache", MUSTACHE)
    job(*shoes, "search.template=shoes.mustache", "search.params.boost={{ query.id | length * 9 }}")
    Path("shoes.mustache").unlink()
    job("--config", "job/config.yaml", folder="again")
    assert ranking() == ranking("again") == {"q": ["a", "b"]}


@pytest.mark.slow
def test_a_mustache_template_that_cannot_be_meant(engine, shoes):
    stored = store(engine, "shoes-2", MUSTACHE)
    assert "question_param to the one that it reads: 'boost', 'words'" in refusal(*shoes[:-1], stored)
    assert "Did you mean 'boost'" in refusal(*shoes, stored, "search.params.bost=2")
    assert "no stored template 'lost'" in refusal(*shoes, "search.stored=lost")
    assert "cannot render it for query 'q'" in refusal(*shoes, store(engine, "broken", '{"query": {{words}}'))
    assert "not both" in refusal(*shoes, stored, "search=bm25")
    dotted = store(engine, "dotted", '{"query": {"match": {"text": "{{query.text}}"}}}')
    assert "reads: 'query.text'" in refusal(*shoes[:-1], dotted)
    assert job(*shoes[:-1], dotted, "search.question_param=query.text")["coverage_ids"].get("no_hits", []) == []
    unfilled = store(engine, "unfilled", '{"query": {"match": {"text": "{{#words}}{{words}} {{brand}}{{/words}}"}}}')
    assert "reads 'brand', which search.params does not give" in str(job(*shoes, unfilled)["warnings"])


@pytest.mark.slow
def test_a_client_certificate(engine):
    with proxy(engine.url, lambda method, path, body, forward: forward(), tls=mutual_tls()) as cluster:
        cluster = [*cluster, "cluster.ca_certs=ca.crt"]
        assert "127.0.0.1" in refusal("check", *cluster, status=3)
        ranktrial("check", *cluster, "cluster.client_cert=http.crt", "cluster.client_key=http.key")
        assert "client_key" in ranktrial("check", *cluster, "cluster.client_cert=http.crt", status=3).err


def aws_signature(request, body, secret):
    """From AWS's description of Signature Version 4, with no help from botocore."""
    scope, signed = re.search(
        r"Credential=[^/]+/([^,]+), SignedHeaders=([^,]+)", request.headers["authorization"]
    ).groups()
    path, _, query = request.path.partition("?")
    pairs = sorted(f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in parse_qsl(query, keep_blank_values=True))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in signed.split(";"))
    canonical = [request.command, quote(path), "&".join(pairs), headers, signed, hashlib.sha256(body).hexdigest()]
    text = [
        "AWS4-HMAC-SHA256",
        request.headers["x-amz-date"],
        scope,
        hashlib.sha256("\n".join(canonical).encode()).hexdigest(),
    ]
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    return scope.partition("/")[2], key.hex()


@pytest.fixture
def aws_credentials(monkeypatch):
    credentials = {"ACCESS_KEY_ID": "AKIDTEST", "SECRET_ACCESS_KEY": "hidden-1", "SESSION_TOKEN": "hidden-2"}
    for name, value in (credentials | {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": "none"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.mark.slow
def test_requests_are_signed_for_aws(engine, aws_credentials):
    def as_aws(request, body):
        scope, signature = aws_signature(request, body, "hidden-1")
        if scope == "eu-west-1/es/aws4_request" and request.headers["authorization"].endswith(signature):
            return None
        return 403, json.dumps({"message": f"The signature does not match. {request.headers}"}).encode()

    with proxy(engine.url, lambda method, path, body, forward: forward(), watch=as_aws) as cluster:
        data = [*cluster, *tied_dataset(20, 3, seed=14)]
        assert job(*data, "cluster.aws_region=eu-west-1")["index"]["documents"] == 20
        message = refusal(*data, "cluster.aws_region=us-east-1", status=3)
    assert "refused the AWS signature" in message
    assert "hidden-" not in message + "".join(path.read_text() for path in Path("job").iterdir())


@pytest.mark.slow
def test_amazons_serverless_is_searched_and_never_built_on(engine, aws_credentials):
    def signed(request, body):
        scope, signature = aws_signature(request, body, "hidden-1")
        has_hash = request.headers["x-amz-content-sha256"] == hashlib.sha256(body).hexdigest()
        is_signed = scope == "eu-west-1/aoss/aws4_request" and request.headers["authorization"].endswith(signature)
        return None if has_hash and is_signed else (403, b'{"error": {"type": "Forbidden"}}')

    def serverless(method, path, body, forward):
        if not re.fullmatch(r"/_alias|/[^_/]+(/_(count|field_caps|search|msearch))?", path.partition("?")[0]):
            return 404, b""
        status, reply = forward()
        return status, re.sub(rb'"total":\d+,"successful":\d+', b'"total":0,"successful":0', reply)

    docs = {"a": {"title": "red shoes"}, "b": {"title": "red red hat"}}
    write("labels.csv", "query,docid,rating\nred,a,1\n")
    with live_index(engine, docs) as name, proxy(engine.url, serverless, watch=signed) as cluster:
        cluster = [*cluster, "cluster.aws_region=eu-west-1", "cluster.aws_service=aoss"]
        overrides = [*cluster, *existing(name), "dataset=files", "dataset.qrels=labels.csv"]
        summary = job(*overrides)
        assert "Tried 1 query" in ranktrial("check", *overrides).out
        assert "2 documents" in ranktrial("export", *cluster, *existing(name), "output_dir=copy").out
        assert f"Did you mean '{name}'" in refusal(*overrides, f"index.name={name}x")
        assert "index=existing" in refusal(*cluster)
    assert (ranking(), summary["index"]["documents"]) == ({"red": ["b", "a"]}, 2)
    assert summary["provenance"]["engine"]["serverless"]
