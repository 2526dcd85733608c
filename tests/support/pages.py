"""Findings to draw a page of, and ways to read it."""

import random
from dataclasses import replace

from ranktrial.analysis.compare import compare_runs
from ranktrial.analysis.options import Options
from ranktrial.core.job_facts import EngineInfo, Fingerprints, IndexFacts, JobFacts, Latency, Provenance, SearchFacts
from ranktrial.core.records import Query
from ranktrial.core.warnings import collecting

HOSTILE = '</script><script>alert(1)</script><!-- <img src=x onerror=alert(2)> "$\\frac$" {{ 1+1 }} 検索'
QRELS = {
    "q1": {"tent": 2, "tarp": 1, "stove": 0},
    "q2": {"boots": 1, "stove": 0},
    "q3": {"stove": 1},
}
BEFORE = {"q1": ["stove", "map", "tent"], "q2": ["boots", "stove"], "q3": ["stove"]}
AFTER = {"q1": ["tent", "rope", "stove"], "q2": ["stove", "boots"], "q3": ["stove"]}
QUERIES = [
    {"id": "q1", "text": "family tent", "type": "shelter", "weight": 8},
    {"id": "q2", "text": "Hiking boots", "type": "wear", "weight": 1},
    {"id": "q3", "text": "café stove", "type": "shelter", "weight": 1},
]


def scored(rankings):
    return {qid: {doc: float(-rank) for rank, doc in enumerate(docs)} for qid, docs in rankings.items()}


def request_for(text, boost):
    return {"query": {"multi_match": {"query": text, "fields": [f"title^{boost}", "text"]}}, "size": 100}


def as_jobs(findings, parameters=None):
    """The runs as if ranktrial had made them: with a latency, an index and requests."""
    runs = {}
    for number, (name, run) in enumerate(findings.runs.items(), 1):
        job = JobFacts(
            IndexFacts("shop", documents=9, passages=None, reused=True, checkpoint="log", size_bytes=number * 10**6),
            SearchFacts(depth=100),
            Latency(40.0 * number, 90.0 * number, 50.0 * number, "timed at the client", queries=3, cached=0),
            Provenance(EngineInfo("OpenSearch", "2"), {}, Fingerprints(None, None, "labels"), {}, {}),
        )
        requests = {qid: {"main": request_for(query.text, number)} for qid, query in findings.queries.items()}
        runs[name] = replace(run, job=job, requests=requests, parameters=(parameters or {}).get(name, {}))
    return replace(findings, runs=runs)


def generated(settings, queries=30, documents=200):
    """A sweep with a job for each setting, in which later jobs rank the relevant document higher."""
    chance = random.Random(0)
    docs = [str(10_000_000 + number) for number in range(documents)]
    qrels = {f"q{number}": {chance.choice(docs): 1} for number in range(queries)}
    parameters = {" ".join(f"{key}={value}" for key, value in given.items()): given for given in settings}
    runs = {}
    for place, name in enumerate(parameters):
        rankings = {qid: [doc for doc in chance.sample(docs, 12) if doc not in qrels[qid]] for qid in qrels}
        for qid, [relevant] in qrels.items():
            rankings[qid].insert(chance.randrange(12 - 10 * place // len(parameters)), relevant)
        runs[name] = scored(rankings)
    with collecting():
        findings = compare_runs("matrix", runs, None, qrels, Options()).with_warnings()
    texts = {qid: Query(qid, f"claim {qid}. " + "a typical scientific claim " * 3) for qid in qrels}
    titles = {doc: f"Paper {doc} " + "on a long subject " * 6 for doc in docs}
    return as_jobs(replace(findings, queries=texts, titles=titles), parameters)


def grid(indexes=("standard", "english"), boosts=("1", "2", "10")):
    return [{"index": index, "search.params.title_boost": boost} for index in indexes for boost in boosts]


def listed(page):
    return page.locator(".question .id").all_text_contents()


def open_query(page, search):
    page.fill("#query-search", search)
    page.locator(".query > summary").first.click()
    return page.locator(".ranking").all()


def column(page, table, number):
    return page.locator(f"#{table} tbody tr > :nth-child({number}) .value").all_text_contents()


def chart_text(page, key):
    return page.locator(f"#chart-{key} svg text").all_text_contents()
