"""search=http: what is sent, what is read, and what is never scored."""

import gzip
import itertools
import json
import threading
import time
from pathlib import Path
from urllib.parse import unquote

import pytest
from support.certificates import mutual_tls
from support.commands import dataset, job, ranking, ranktrial, read_json, refusal, write, write_lines
from support.search_api import as_reply, hits_for, labelled_queries, page_of, search_api
from support.servers import Dripping, serving

AWKWARD = 'a&b=c #d/e? "f" {{ 7*7 }} ${x} 100% é+'
SECRET = "s3cr/et+zqxw"


def everything_written(outcome):
    files = [path for path in Path().rglob("*") if path.is_file()]
    return outcome.out + outcome.err + "".join(path.read_text(errors="replace") for path in files)


def test_a_job_needs_no_engine_and_no_corpus_and_is_never_cached():
    with search_api() as api:
        overrides = [*labelled_queries(), api.search(score="points")]
        summary = job(*overrides)
        assert (summary["metrics"], summary["index"], summary["latency"]["cached"]) == ({"mrr@10": 0.5}, None, 0)
        assert summary["latency"]["p50_ms"] > 0
        assert Path("job/run.tsv").read_text().splitlines()[1] == "q0\tQ0\tw0\t2\t99.0\tranktrial"
        assert "Title of other-w0" in Path("job/report.html").read_text()
        assert {"q": "w0", "n": "100"} in api.sent
        ranktrial("--config", "job/config.yaml")
        assert len(api.sent) == 8
        cached = [
            job(*overrides, "search.cache=true", *more)["latency"]["cached"] for more in ([], [], ["cache=false"])
        ]
        assert (cached, len(api.sent)) == ([0, 4, 0], 16)


@pytest.mark.parametrize("way", ["GET", "POST", "in the URL", "in the path", "as a string", "typed"])
def test_a_question_arrives_as_it_is(way):
    data = dataset({"a": "x"}, {"q": AWKWARD}, {"q": {"a": 1}})
    with search_api(lambda sent: as_reply([{"sku": "a"}])) as api:
        keys = {
            "in the URL": {"url": f"{api.url}/find?q={{{{ question }}}}", "template": None},
            "in the path": {"url": f"{api.url}/find/{{{{ question }}}}", "template": None},
            "as a string": {"template": "q={{ question }}&n={{ depth }}"},
            "POST": {"method": "post"},
        }.get(way, {})
        typed = [f"search.url={api.url}", "search.template.q={{ question }}", "search.hits=data.items"]
        job(*data, *(typed if way == "typed" else [api.search(**keys)]))
    assert (api.sent[0].get("q") or unquote(api.requests[0].path).removeprefix("/find/")) == AWKWARD
    assert api.requests[0].command == ("POST" if way == "POST" else "GET")


def test_a_query_string_repeats_lists_and_leaves_out_null():
    template = {"q": "{{ question }}", "f": ["a", "b"], "on": True, "off": None, "where": {"x": 1}}
    with search_api() as api:
        job(*labelled_queries(1), api.search(template=template, url=f"{api.url}/find?v=2"), "search.template.new=1")
    assert unquote(api.requests[0].path) == '/find?v=2&q=w0&f=a&f=b&on=true&where={"x": 1}&new=1'


def test_a_compressed_reply_that_comes_in_chunks_is_read():
    def answer(sent):
        body = gzip.compress(page_of(sent)[1])
        head = b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ntransfer-encoding: chunked\r\n\r\n"
        api.requests[-1].wfile.write(b"%s%x\r\n%s\r\n0\r\n\r\n" % (head, len(body), body))

    with search_api(answer) as api:
        assert job(*labelled_queries(1), api.search())["metrics"] == {"mrr@10": 0.5}


def test_the_order_counts_in_ties_and_against_the_scores():
    hits = {"w0": [("a", 2), ("b", 2), ("c", 1)], "w1": [("a", 1), ("b", 5)], "w2": [("a", 1), ("b", 1)]}
    with search_api(lambda sent: as_reply([{"sku": doc, "points": s} for doc, s in hits[sent["q"]]])) as api:
        job(*labelled_queries(3), api.search(score="points"))
    assert ranking() == {"q0": ["a", "b", "c"], "q1": ["a", "b"], "q2": ["a", "b"]}
    assert read_json("job/details.json")["scores"]["q0"] == pytest.approx([2, 2, 1])


def capped(sent):
    return page_of(sent | {"n": 3})


def by_number(sent):
    return page_of(sent | {"from": (int(sent["p"]) - 1) * 5})


def gone_past_the_end(sent):
    return (404, b"{}") if int(sent["from"]) >= 12 else page_of(sent)


@pytest.mark.parametrize("answer", [page_of, capped, by_number, gone_past_the_end])
def test_pages_are_joined(answer):
    template = {"q": "{{ question }}", "n": "{{ depth }}", "from": "{{ offset }}", "p": "{{ page }}"}
    with search_api(answer) as api:
        job(*labelled_queries(1), api.search(template=template, page_size=5))
        assert ranking() == {"q0": [hit["sku"] for hit in hits_for("w0")]}
        assert {sent["n"] for sent in api.sent} == {"5"}
        api.sent.clear()
        job(*labelled_queries(1), "search=api", "search.depth=10")
        pages = [sent for sent in api.sent if sent["p"] != "0"]  # Page 0 is asked for once, in case it exists.
        assert (len(ranking()["q0"]), len(pages)) == (10, 4 if answer is capped else 2)


def test_pages_that_the_api_filters_are_read_to_the_end():
    def in_stock(hits):
        return [hit for hit in hits if hit["points"] % 7 < 3]

    with search_api(lambda sent: as_reply(in_stock(hits_for("w0", 60)[int(sent["from"]) :][:10]))) as api:
        job(*labelled_queries(1), api.search(template={"q": "{{ question }}", "from": "{{ offset }}"}, page_size=10))
    assert ranking()["q0"] == [hit["sku"] for hit in in_stock(hits_for("w0", 60))]


def test_an_api_that_ignores_a_parameter_is_warned_of():
    def warnings(answer, **keys):
        with search_api(answer) as api:
            return " ".join(job(*labelled_queries(), api.search(**keys))["warnings"])

    paged = {"template": {"q": "{{ question }}", "n": 5, "p": "{{ page }}"}, "page_size": 5}
    assert "from 0" not in warnings(by_number, **paged)
    assert "no list is longer than 10 hits" in warnings(lambda sent: page_of(sent | {"n": 10}))
    assert "may be ignoring the question" in warnings(lambda sent: page_of({"q": "w0"}))
    assert "Try search.score=points" in warnings(page_of, score="pionts")


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((500, b"broken"), "HTTP 500"),
        ((404, b"{}"), "HTTP 404"),
        ((204, b""), "no JSON"),
        ((200, b"<html>Log in</html>"), "no JSON"),
        ((200, b'{"data": {"items": [{"sku": "a"}'), "no JSON"),
        ((200, b"null"), "finds no list"),
        ((200, b'{"data": {"items": null}}'), "finds no list"),
        ((200, b'{"data": {"items": "abc"}}'), "finds no list"),
        (as_reply([], error="index offline"), "index offline"),
        (as_reply([], errors=[{"message": "denied"}]), "denied"),
        (as_reply([], success=False), "success"),
        (as_reply([], status="failed"), "status"),
        (as_reply([], code="500"), "code"),
        (as_reply([{"sku": "a"}], responseHeader={"partialResults": True}), "partialResults"),
        (as_reply([{"sku": "a"}, {"name": "b"}]), "finds no single id"),
        (as_reply([{"sku": "a"}, None]), "finds no single id"),
        (as_reply([{"sku": "a", "points": "high"}]), "is not a number"),
        ((302, b"", {"location": "/login"}), "redirects to /login"),
        ((200, Dripping(b'{"data": {"items": []}}')), "no whole reply"),
        (None, "Cannot reach"),
    ],
)
@pytest.mark.slow
def test_a_failed_reply_is_never_scored(reply, said):
    with search_api(lambda sent: reply if sent["q"] == "w2" else page_of(sent)) as api:
        search = api.search(score="points", retry_seconds=0.1, timeout=0.5)
        message = refusal(*labelled_queries(), search, "output_dir=job", status=3)
    assert said in message
    assert "'q2'" in message
    assert not Path("job/metrics.json").exists()


def test_an_empty_list_is_no_hits_and_a_harmless_error_key_is_no_failure():
    with search_api(
        lambda sent: as_reply(
            [] if sent["q"] == "w0" else hits_for(sent["q"]), error=None, errors=[], code="OK", status={}
        )
    ) as api:
        summary = job(*labelled_queries(2), api.search())
    assert (summary["metrics"]["mrr@10"], summary["coverage_ids"]["no_hits"]) == (0.25, ["q0"])


def test_a_misspelt_projection_is_not_taken_for_no_hits():
    with search_api() as api:
        assert "Try search.hits=data.items" in refusal(
            *labelled_queries(), api.search(hits="data.items[*].skew"), status=3
        )


def test_trouble_that_passes_is_retried_and_all_wait_as_long_as_asked():
    troubles, times = [None, (503, b"busy"), (200, b"<html>"), (429, b"", {"retry-after": "0.5"})], []

    def answer(sent):
        times.append(time.monotonic())
        if sent["q"] == "w0" and len(troubles) == 4:
            return troubles.pop()
        time.sleep(0.1)
        return troubles.pop() if troubles and len(troubles) < 4 else page_of(sent)

    with search_api(answer) as api:
        assert job(*labelled_queries(6), api.search(concurrency=2))["metrics"]["mrr@10"] == 0.5
    assert times[2] - times[0] >= 0.5


def test_concurrency_and_rate_are_bounds():
    at_once, times, gate = [], [], threading.Barrier(3)

    def answer(sent):
        at_once.append(sent["q"])
        assert len(at_once) <= 3
        gate.wait(5)  # It opens only if three really run at once.
        time.sleep(0.02)
        at_once.remove(sent["q"])
        return page_of(sent)

    with search_api(answer) as api:
        job(*labelled_queries(12), api.search(concurrency=3, retry_seconds=0))
    with search_api(lambda sent: times.append(time.monotonic()) or page_of(sent)) as api:
        job(*labelled_queries(7), api.search(concurrency=8, rate=10))
    assert max(times) - min(times) >= 0.5


def test_secrets_reach_the_api_and_nothing_else(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    keys = {"headers_env": {"Authorization": "Bearer SHOP_TOKEN"}, "query_env": {"key": "SHOP_TOKEN"}}
    fail = itertools.chain([False] * 14, itertools.repeat(True))

    def echo(sent):
        return (
            (400, json.dumps(sent).encode())
            if next(fail)
            else as_reply([{"sku": sent["q"], "name": sent["key"]}], you_sent=sent)
        )

    with search_api(echo) as api:
        overrides = [*labelled_queries(), api.search(headers={"X-Tenant": "north"}, **keys)]
        outcomes = [ranktrial("-m", *overrides, "search.depth=10,20"), ranktrial("check", *overrides)]
        outcomes += [ranktrial(*overrides, status=3), ranktrial(*overrides, "--debug", status=3)]
    first = api.requests[0].headers
    assert (first["authorization"], first["x-tenant"], api.sent[0]["key"]) == (f"Bearer {SECRET}", "north", SECRET)
    assert "***" in outcomes[1].out
    assert "***" in outcomes[2].err
    assert all("zqxw" not in everything_written(outcome) for outcome in outcomes)


@pytest.mark.parametrize(
    "word",
    [
        f"search.headers.Authorization=Bearer {SECRET}",
        f"search.headers={{X-Api-Key:'{SECRET}'}}",
        f"search.headers_env.Authorization={SECRET}",
        f"search.url=http://me:{SECRET}@127.0.0.1:9/find",
        f"search.url=http://127.0.0.1:9/find?api_key={SECRET}",
        f"search.template.api_key={SECRET}",
        f"search.template.key={SECRET}",
        f"search.url=http://127.0.0.1:9/find?access_token={SECRET}",
        f"search.params.access_token={SECRET}",
        "search.params.database=postgresql://me:zqxw@127.0.0.1/shop",
        "search.headers.X-Shop=${oc.env:SHOP_TOKEN}",
    ],
)
@pytest.mark.parametrize("sweep", [[], ["-m", "search.depth=10,20"]])
def test_a_literal_secret_is_refused_before_anything_is_saved(word, sweep, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    outcome = ranktrial(*sweep, "search=http", "search.url=http://127.0.0.1:9/?q={{question}}", word, status=2)
    assert "zqxw" not in everything_written(outcome)
    assert "environment" in outcome.err or "variable" in outcome.err


def test_masking_never_changes_an_id_unsaid(monkeypatch):
    monkeypatch.setenv("SHOP_TENANT", "northern-shop")
    with search_api(lambda sent: as_reply([{"sku": "northern-shop-7"}])) as api:
        search = api.search(headers_env={"X-Tenant": "SHOP_TENANT"})
        assert "an id holds the value of a variable" in refusal(*labelled_queries(), search, status=3)


def test_a_redirect_keeps_the_question_and_takes_no_header_to_another_server(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    with search_api() as other, serving(lambda request, _: (307, b"", {"location": other.url + request.path})) as url:
        search = other.search(url=url, headers_env={"X-Api-Key": "SHOP_TOKEN"})
        assert job(*labelled_queries(), search)["metrics"]["mrr@10"] == 0.5
    assert "x-api-key" not in other.requests[0].headers


def test_a_redirects_cookie_is_not_sent_and_its_time_counts():
    def redirect(request, _):
        time.sleep(0.2)
        return 307, b"", {"location": other.url + request.path, "set-cookie": "seen=1"}

    with search_api() as other, serving(redirect) as url:
        assert job(*labelled_queries(1), other.search(url=url))["latency"]["p50_ms"] >= 200
    assert other.requests[0].headers["cookie"] is None


def test_a_redirect_whose_address_is_not_utf8_is_named():
    with search_api(lambda _: (307, b"", {"location": "/caf\xe9"})) as api:
        assert "It redirects to /caf" in refusal(*labelled_queries(1), api.search(), status=3)


def test_a_redirect_within_a_server_keeps_the_headers_and_no_cookie_is_kept(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)

    def answer(sent):
        path = api.requests[-1].path
        if path.startswith("/find"):
            return 302, b"moved", {"location": path.replace("/find", "/new")}
        return *page_of(sent), {"set-cookie": "seen=1"}

    with search_api(answer) as api:
        job(*labelled_queries(2), api.search(concurrency=1))
        assert [request.headers["cookie"] for request in api.requests] == [None] * 4
        assert len({request.client_address for request in api.requests}) == 1
        job(*labelled_queries(1), api.search(headers_env={"Cookie": "SHOP_TOKEN"}))
        assert (api.requests[-1].path[:4], api.requests[-1].headers["cookie"]) == ("/new", SECRET)


@pytest.mark.parametrize(
    ("method", "status", "keeps_query", "requests"),
    [("POST", 302, True, 1), ("GET", 302, False, 1), ("GET", 307, True, 6)],
    ids=["it would lose the body", "it would lose the query string", "it never ends"],
)
def test_a_redirect_that_leads_to_no_hits_fails(method, status, keeps_query, requests):
    with search_api(lambda _: (status, b"", {"location": api.requests[-1].path if keeps_query else "/"})) as api:
        assert "It redirects to /" in refusal(*labelled_queries(1), api.search(method=method), status=3)
    assert len(api.sent) == requests


@pytest.mark.parametrize("status", [200, 307])
def test_a_reply_over_the_size_limit_fails(monkeypatch, status):
    monkeypatch.setattr("ranktrial.runtime.http_client.MOST_REPLY_BYTES", 1000)
    with search_api(lambda _: (status, b" " * 2000, {"location": api.requests[-1].path})) as api:
        assert "sent more than the limit" in refusal(*labelled_queries(1), api.search(), status=3)


def test_a_login_from_netrc_is_masked_and_gives_way_to_the_users_header(monkeypatch):
    monkeypatch.setenv("NETRC", str(write("netrc", "machine 127.0.0.1 login me password sesame").resolve()))
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    with search_api(lambda _: (400, api.requests[-1].headers["authorization"].encode())) as api:
        assert "Basic ***" in refusal(*labelled_queries(1), api.search(), status=3)
        search = api.search(headers_env={"Authorization": "Bearer SHOP_TOKEN"})
        assert "Bearer ***" in refusal(*labelled_queries(1), search, status=3)


def test_the_proxy_of_the_environment_is_used(monkeypatch):
    with search_api() as proxy, search_api() as api:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        job(*labelled_queries(1), api.search())
        assert (proxy.requests[0].path.partition("?")[0], api.sent) == (f"{api.url}/find", [])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        job(*labelled_queries(1), api.search())
        assert (len(proxy.sent), len(api.sent)) == (1, 1)


def test_certificates(monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with search_api(tls=mutual_tls()) as api:
        overrides = [*labelled_queries(1), api.search()]
        mine = ["search.client_cert=http.crt", "search.client_key=http.key"]
        assert "REQUESTS_CA_BUNDLE" in refusal(*overrides, *mine, status=3)
        assert "Cannot reach" in refusal(*overrides, "search.ca_certs=ca.crt", status=3)
        job(*overrides, *mine, "search.ca_certs=ca.crt")
        monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.crt").resolve()))
        assert job(*overrides, *mine)["metrics"]["mrr@10"] == 0.5


def test_check_shows_an_exchange_and_suggests_the_paths():
    def answer(sent):
        return as_reply([{"row": 7, **hit} for hit in hits_for(sent["q"])], facets=[{"colour": "red"}] * 30)

    with search_api(answer) as api:
        data = labelled_queries()
        lost = ranktrial("check", *data, api.search(hits="results"), status=2)
        assert '"q": "w0"' in lost.out
        assert "Title of other-w0" in lost.out
        assert "Try search.hits=data.items or search.hits=facets" in lost.err
        assert "Try search.id=sku" in refusal("check", *data, api.search(id="id"))
        assert "Try search.id=sku" in ranktrial("check", *data, api.search(id="row")).err
        assert "search.score=" in ranktrial("check", *data, api.search()).out
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["search=http", "search.url=http://127.0.0.1:9"], "does not send the query"),
        (["search.url=127.0.0.1:9"], "must start with http"),
        (["search=bm25", "search.url=http://127.0.0.1:9"], "choose search=http"),
        (["search=solr", "search.url=http://127.0.0.1:9", "search.params.qff=a"], "Did you mean 'qf'"),
        (["search=solr", "search.url=http://127.0.0.1:9", "search.verbatim=true"], "means nothing to search=solr"),
        (["search=solr", "search.url=http://127.0.0.1:9", "search.hits=a..b"], "not a JMESPath"),
        (["search.url=http://127.0.0.1:9/{{question}}", "search.page_size=5"], "{{ offset }}"),
        (["search.url=http://127.0.0.1:9/?q=%SearchText%"], "placeholder"),
    ],
)
def test_a_config_that_cannot_be_meant(words, said):
    assert said in refusal(*words)


def test_an_api_may_take_the_querys_vector():
    data = labelled_queries(1)
    write_lines("queries.jsonl", [{"id": "q0", "text": "w0", "vector": [0.5, 1]}])
    with search_api(lambda sent: as_reply(hits_for("w0"))) as api:
        job(*data, api.search(method="POST", template={"near": "{{ vector }}"}))
    assert api.sent == [{"near": [0.5, 1]}]


def test_titles_come_from_a_corpus_that_is_given():
    write("corpus.tsv", "w0\tFrom the corpus\n")
    with search_api() as api:
        summary = job(*labelled_queries(1), api.search(), "dataset.corpus=corpus.tsv", "index=standard")
    titles = read_json("job/details.json")["titles"]
    assert (titles["w0"], titles["other-w0"]) == ("From the corpus", "Title of other-w0")
    assert "index can have no effect" in summary["warnings"][0]
