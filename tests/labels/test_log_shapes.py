"""Logs as analytics tools, web servers, Solr and UBI write them, and labels that a tool's model or clicks made."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import ranktrial, read_json, refusal, write, write_lines
from support.readers import saved, workbook, zipped

import ranktrial as api
from ranktrial.errors import InputError
from ranktrial.formats.labels import QrelsReader

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
COUNTS = {"red kettle": 2, "thé": 1}


def counts(content, **options):
    return {row["text"]: row["count"] for row in api.queries(saved(content), **options)}


def request(target, status=200, referrer="-", agent="Firefox"):
    return f'192.0.2.1 - - [05/Jan/2026:10:00:01 +0000] "GET {target} HTTP/1.1" {status} 5 "{referrer}" "{agent}"\n'


def solr(params, path="/select"):
    start = "2026-01-05 10:00:01.123 INFO  (qtp1-20) [   x:shop] o.a.s.c.S.Request [shop]  webapp=/solr"
    return f"{start} path={path} params={{{params}}} rid=a-1 hits=3 status=0 QTime=1\n"


ACCESS_LOG = [
    request("/search?q=red+kettle"),
    request("/en/search?page=1&q=red%20kettle", 304),
    request("/search?q=th%C3%A9"),
    request("/search?q=red+kettle&page=2"),
    request("/search?q=red+kettle", 301),
    request("/search?q=spam", agent="Googlebot/2.1"),
    request("/search/suggest?q=re"),
    request("/_next/image?url=a.png&q=75"),
    request("/kettle/7?q=red+kettle"),
    request("/store-finder?q=berlin"),
    request("/help/search?query=returns"),
    *[request("/media?w=64&q=75")] * 9,
    request("/basket?step=1", referrer="https://shop.example/search?q=red+kettle"),
]
SOLR_LOG = [
    "2026-01-05 10:00:00.001 INFO  (main) [   ] o.e.j.s.Server Started\n",
    solr("q=red+kettle&fq={!tag%3Da}b:c&start=0"),
    solr('json={"query":"red+kettle"}'),
    solr("q=th%C3%A9"),
    solr("q=red+kettle&isShard=true&distrib=false"),
    solr("q=red+kettle&start=10"),
    solr("q=*:*"),
    solr("q=warm&event=firstSearcher", "null"),
    solr("q=solrpingquery", "/admin/ping"),
]
OTHER_SERVERS = [
    'h2 2026-01-05T10:00Z lb 192.0.2.1:4 - 0.1 0.1 0.0 {0} 200 34 366 "GET https://a.example:443/s?k={1} HTTP/2.0" "x"',
    'haproxy[1]: 192.0.2.1:4 [05/Jan/2026:10:00:01.1] web a/b 0/0/1/2/3 {0} 512 - - ---- 0/0 "GET /s?k={1} HTTP/1.1"',
    "#Fields: time c-ip cs-method cs-uri-stem cs-uri-query sc-status\n10:00:01 192.0.2.1 GET /s k={1} {0}",
]
VISITS = [(200, "red+kettle"), (200, "red+kettle"), (302, "red+kettle"), (200, "th%C3%A9")]
CONSOLE = {
    "Chart": [["Date", "Clicks", "Impressions"], ["2026-01-05", 1, 3], ["2026-01-06", 0, 0]],
    "Queries": [["Top queries", "Clicks", "Impressions"], ["red kettle", 1, 2], ["thé", 0, 1]],
    "Countries": [["Country", "Impressions"], ["France", 2], ["New Zealand", 1]],
}


@pytest.mark.parametrize(
    "content",
    [
        "".join(ACCESS_LOG),
        "".join(SOLR_LOG),
        *("\n".join(line.format(*visit) for visit in VISITS) for line in OTHER_SERVERS),
        {"searches": [{"search": "red kettle", "count": 2}, {"search": "thé", "count": 1}]},
        "Search Query,Results,Hits\nred kettle,30,2\nthé,5,1\n",
        workbook(**CONSOLE),
        zipped({f"{name}.csv": "\n".join(",".join(map(str, row)) for row in rows) for name, rows in CONSOLE.items()}),
        "label,nb_visits,nb_hits\nred kettle,2,5\nthé,1,1\nOthers,90,99\n",
        "検索語,回数\nred kettle,2\nthé,1\n",
        "query;Anzahl;latency\nred kettle;2;30\nthé;1;12\n",
        "".join(json.dumps({"request": {"q": text}}) + "\n" for text in ("red kettle", "red kettle", "thé")),
    ],
    ids=range(13),
)
def test_every_shape_of_log_gives_the_same_counts(content):
    assert counts(content) == COUNTS


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("Top queries,Last 28 days Impressions,Previous 28 days Impressions\ntent,200,150\n", "--columns count=NAME"),
        ("date,query,visits\n2026-01-05,tent,4\n2026-01-06,tent,9\n", "--columns count=NAME"),
        ("on 5 Jan 192.0.2.1 asked for tent\non 5 Jan 192.0.2.2 asked for a stove\n", "unknown format"),
    ],
)
def test_a_log_that_would_be_miscounted_is_refused(content, fix):
    assert fix in refusal("queries", saved(content))


def test_people_may_search_for_others():
    assert counts("keyword,searches\nothers,5\ntent,2\n") == {"others": 5, "tent": 2}
    assert counts("Others\nOthers\n") == {"Others": 2}


def test_a_parameter_or_column_of_ones_own_is_named():
    log = saved("".join(request(f"/shop?lang=de&wort={text}") for text in ("zelt", "zelt")))
    assert "'wort', 'lang'. Name one with --columns query=NAME" in refusal("queries", log)
    assert counts(log, columns={"query": "wort"}) == {"zelt": 2}
    report = saved("query,Klicks,Anzahl\ntent,1,40\nstove,0,2\n")
    assert "any of 'Klicks', 'Anzahl' may be the count" in refusal("queries", report)
    assert counts(report, columns="count=Anzahl") == {"tent": 40, "stove": 2}
    assert "no input has a column 'N'" in refusal("queries", saved("query,count\ntent,4\n"), "--columns", "count=N")


@settings(max_examples=80)
@given(st.sampled_from(ACCESS_LOG + SOLR_LOG), st.integers(0, 150), st.text('"{}?&=%\\x 1²', max_size=5))
def test_a_damaged_request_costs_at_most_itself(line, at, noise):
    with suppress(InputError):
        assert counts(request("/search?q=tent") * 2 + line[:at] + noise + line[at + len(noise) :])["tent"] == 2


def labels(log, **options):
    return {row["doc_id"]: row["label"] for row in api.clicks(log, prior_weight=0, **options)}


def test_a_click_log_with_names_of_its_own_or_a_list_of_hits():
    shown = [("ab", "a"), ("ba", "a")]
    rows = [
        f"{n},tent,{doc},{at},{int(doc == hit)}" for n, (docs, hit) in enumerate(shown) for at, doc in enumerate(docs)
    ]
    log = write("log.csv", "\n".join(["Besuch,Frage,Artikel,Platz,Klick", *rows]))
    assert "--columns query=NAME doc=NAME clicked=NAME" in refusal("clicks", log)
    names = ["session=Besuch", "query=Frage", "doc=Artikel", "position=Platz", "clicked=Klick"]
    assert labels(log, columns=names) == {"a": 2, "b": 0}
    searches = [
        {
            "search_id": n,
            "query": "tent",
            "hits": [{"id": d, "rank": at, "clicked": d == hit} for at, d in enumerate(docs)],
        }
        for n, (docs, hit) in enumerate(shown)
    ]
    assert labels(write_lines("log.jsonl", searches)) == {"a": 2, "b": 0}


def event(action, search, doc, ordinal):
    attributes = {"object": {"object_id": doc}, "position": {"ordinal": ordinal}}
    return {"action_name": action, "query_id": search, "event_attributes": attributes}


def test_ubi_that_lists_lucenes_numbers_is_refused():
    def log(ids):
        searches = [{"query_id": n, "user_query": "tent", "query_response_hit_ids": ids} for n in "123"]
        return write_lines("ubi.jsonl", [*searches, *(event("click", n, "a", 1) for n in "12")])

    assert labels(log(["a", "b"])) == {"a": 1}
    assert "object_id_field" in refusal("clicks", log(["0", "17"]))


def test_ubi_whose_ordinal_is_an_object():
    events = [{"query_id": n, "user_query": "tent"} for n in "12"]
    for search, docs in (("1", "ab"), ("2", "ba")):
        events += [event("impression", search, doc, {"index": at}) for at, doc in enumerate(docs, 1)]
        events.append(event("click", search, "a", {"index": docs.index("a") + 1}))
    assert labels(write_lines("ubi.jsonl", events)) == {"a": 2, "b": 0}


def is_provisional(labels_file):
    write("run.json", json.dumps({"tent": ["a", "b"]}))
    ranktrial("evaluate", "--run", "run.json", "--qrels", labels_file, "--output-dir", "out")
    return read_json("out/metrics.json")["provisional"]


def test_a_quepid_ai_judge_is_a_model_and_people_overrule_it():
    by_model, by_people = (
        {"rating": 3, "user_email": None},
        [{"rating": 0, "user_email": "a@example.com"}, {"rating": 1}],
    )
    pairs = [
        {"query_text": "tent", "doc_id": doc, "judgements": judgements}
        for doc, judgements in (("a", [by_model, *by_people]), ("b", [by_model]))
    ]
    book = saved({"scale": [0, 1, 2, 3], "query_doc_pairs": pairs})
    read = QrelsReader(book).read().labels
    assert (read.qrels, read.sources) == ({"tent": {"a": 0.5, "b": 3}}, {"tent": {"b": "model:quepid"}})
    assert is_provisional(book)


@pytest.mark.parametrize(
    ("kind", "source"), [("LLM_JUDGMENT", "model:x"), ("UBI_JUDGMENT", "clicks:x"), ("IMPORT_JUDGMENT", "human")]
)
def test_the_workbench_says_who_made_a_judgment_list(kind, source):
    ratings = [{"query": "tent", "ratings": [{"docId": "a", "rating": "0.700"}, {"docId": "b", "rating": "0.000"}]}]
    judgments = saved({"name": "x", "type": kind, "judgmentRatings": ratings})
    assert QrelsReader(judgments).read().labels.source_of("tent", "a") == source
    assert bool(is_provisional(judgments)) == (source != "human")
