"""A job needs a cluster only if its search does."""

from contextlib import nullcontext
from pathlib import Path

import pytest
from support.commands import dataset, own_search, ranking, ranktrial, read_json

from ranktrial.backends.local_node import LocalEngine
from ranktrial.config.composer import Composer
from ranktrial.core.records import Query, Record
from ranktrial.core.warnings import collecting
from ranktrial.job.running import run_job
from ranktrial.job.searches import Backend
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.retrieval.fusion import FusedSearcher, Fusion
from ranktrial.retrieval.reranking import ModelReranker, RerankedSearcher
from ranktrial.retrieval.searcher import Retrieved, run_in_order
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.work import Progress

DOCS = {
    "a": {"title": "Hat", "text": "red red red"},
    "b": {"title": "Red shoe", "text": "red"},
    "c": {"title": "Sock", "text": "blue"},
}
DOCUMENTS = CorpusDocuments(lambda: enumerate(Record(*item) for item in DOCS.items()))


@pytest.fixture(autouse=True)
def no_engine(monkeypatch):
    monkeypatch.setattr(LocalEngine, "start", lambda *_: pytest.fail("the engine was reached"))


class WordCounter:
    def __init__(self, field, scored=True):
        self.field, self.scored = field, scored

    def search(self, queries, depth):
        rankings = {}
        for query in queries:
            counts = [(fields[self.field].lower().count(query.text), doc) for doc, fields in DOCS.items()]
            hits = sorted((hit for hit in counts if hit[0]), reverse=True)[:depth]
            rankings[query.id] = [doc for _, doc in hits], [count if self.scored else None for count, _ in hits]
        run, unscored = run_in_order(rankings)
        return Retrieved(run, dict.fromkeys(rankings, 2.0), ("the time to count words",), unscored=unscored)


class InMemory(Backend):
    def searcher(self, name):
        return WordCounter("title" if name == "title" else "text")

    def documents(self):
        return DOCUMENTS


def run(*overrides):
    data = dataset(DOCS, {"q1": "red", "q2": "green"}, {"q1": {"b": 1}, "q2": {"ghost": 1}})
    return run_job(Composer().job([*data, *overrides]), Progress(), open_backend=lambda *_: nullcontext(InMemory()))


def test_a_job_is_run_gated_stored_and_compared():
    run("output_dir=job")
    summary = read_json("job/metrics.json")
    assert (summary["metrics"]["mrr@10"], summary["index"], summary["provenance"]["engine"]) == (0.25, None, None)
    assert (summary["latency"]["p50_ms"], summary["latency"]["timed"]) == (2, "the time to count words")
    assert "'ghost'" in summary["warnings"][0]
    assert "Red shoe" in Path("job/report.html").read_text()
    named = {name: {"template": {"unused": 1}} for name in ("title", "text")}
    fused = run(own_search(None, searches=named), "gates.baseline=job", "output_dir=fused")
    assert (ranking("fused"), fused.findings.gates[0].value) == ({"q1": ["b", "a"]}, pytest.approx(0.1845, abs=1e-4))
    assert read_json("fused/metrics.json")["latency"]["p50_ms"] == 4
    ranktrial("matrix", "--run", "job", "fused", "--output-dir", "out")
    assert read_json("out/matrix.json")["deltas_vs_baseline"]["fused"]["mrr@10"] == 0.25


def test_any_searcher_can_be_reranked():
    class Shortest:
        def score(self, question, texts):
            return [-len(text) for text in texts], 5.0

    journal = Journal(Progress())
    reranked = RerankedSearcher(WordCounter("text"), ModelReranker(Shortest()), DOCUMENTS, 2, ["text"], journal)
    retrieved = reranked.search([Query("q", "red")], 10)
    assert (retrieved.run.hits(), retrieved.milliseconds) == ({"q": [("b", -3), ("a", -11)]}, {"q": 7})
    assert retrieved.latency().timed == "the time to count words, plus reranking"


@pytest.mark.parametrize(("method", "warned"), [("minmax", True), ("rrf", False)])
def test_fusing_scores_that_only_count_down_is_warned_of(method, warned):
    parts = [(WordCounter("text", scored=False), None), (WordCounter("title"), 1)]
    with collecting() as warnings:
        FusedSearcher(parts, Fusion(method)).search([Query("q", "red")], 10)
    assert ["do not match its order" in warning for warning in warnings] == [True] * warned
