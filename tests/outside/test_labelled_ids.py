"""Hits with several ids, and labels that name one of them."""

import json
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.commands import job, ranking, ranktrial, read_json, refusal, write
from support.search_api import as_reply, labelled_queries, search_api

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")


def uid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def node(number):
    """As LlamaIndex's: two nodes to a page, and two pages to a file."""
    ids = {"node_id": uid(f"node{number}"), "ref_doc_id": uid(f"page{number // 2}")}
    return SimpleNamespace(node=SimpleNamespace(**ids, text="x", metadata={"file_name": f"{number // 4}.pdf"}), score=1)


def mrr(hits, *labelled):
    """The first query finds nothing labelled, so the choice comes after it was answered."""
    qrels = {"early": {labelled[0]: 1}, "q": dict.fromkeys(labelled, 1)}
    answers = {"first": hits[:1], "second": hits}
    result = api.evaluate(lambda text, depth: answers[text], qrels, "mrr", queries={"early": "first", "q": "second"})
    return 2 * result.metrics["mrr"]


NODES = [node(number) for number in range(8)]


@pytest.mark.parametrize(("labelled", "rank"), [(uid("node5"), 6), (uid("page2"), 3), ("1.pdf", 2)])
def test_a_node_counts_as_whatever_the_labels_name(labelled, rank):
    assert mrr(NODES, labelled) == pytest.approx(1 / rank)


@pytest.mark.parametrize(("labelled", "rank"), [("c2", 3), ("d1", 2), ("S2", 3)])
def test_so_does_a_dict(labelled, rank):
    hits = [{"id": f"c{n}", "sku": f"S{n}", "payload": {"doc_id": f"d{n // 2}"}} for n in range(4)]
    assert mrr(hits, labelled) == pytest.approx(1 / rank)


@pytest.mark.parametrize("other", ["0.pdf", "1.pdf", uid("page3")])
def test_labels_of_two_kinds_are_refused(other):
    with pytest.raises(api.InputError, match="name both"):
        mrr(NODES, uid("node5"), other)


def test_random_ids_that_were_made_anew_are_refused():
    with pytest.raises(api.InputError, match="none is labelled"):
        mrr(NODES, uid("a node of an earlier index"))


def test_a_number_that_is_labelled_by_chance_changes_nothing_and_one_that_fits_better_is_refused():
    hits = [{"docid": n, "docno": str(n + 1)} for n in range(9)]
    assert mrr(hits, "4") == pytest.approx(1 / 4)
    with pytest.raises(api.InputError, match=r"search\.id=id\."):
        mrr([{"id": n, "doc_id": n // 4} for n in range(9)], "7")


def chunks(sent):
    """A query's own chunk is the third, in the second document, and comes on the second page."""
    names = ["a", "b", sent["q"], "c"] if sent.get("mode") != "better" else [sent["q"], "a", "b", "c"]
    start = int(sent.get("from", 0))
    hits = [{"id": name, "doc_id": f"doc-{place // 2}"} for place, name in enumerate(names)]
    return as_reply(hits[start : start + int(sent["n"])])


TEMPLATE = {"q": "{{ question }}", "n": "{{ depth }}", "from": "{{ offset }}", "mode": "{{ params.mode }}"}
SEARCH = {"id": None, "template": TEMPLATE, "params": {"mode": "usual"}, "concurrency": 1}


@pytest.mark.slow
def test_the_jobs_of_a_sweep_choose_alike_and_search_id_wins():
    with search_api(chunks) as server:
        overrides = [*labelled_queries(), server.search(**SEARCH, page_size=2)]
        ranktrial("-m", *overrides, "search.params.mode=usual,better", "output_dir=s")
        job(*overrides, "search.id=doc_id")
    assert [run["metrics"]["mrr@10"] for run in read_json("s/matrix.json")["runs"].values()] == [1 / 3, 1]
    assert "The labels name the hits' id" in Path("s/0/report.md").read_text()
    assert ranking()["q0"] == ["doc-0", "doc-1"]


@pytest.mark.slow
def test_the_choice_follows_the_labels_through_the_cache():
    with search_api(chunks) as server:
        overrides = [*labelled_queries(), server.search(**SEARCH), "search.cache=true"]
        by_chunk = Path("qrels.json").read_text()
        by_document = json.dumps({f"q{n}": {"doc-1": 1} for n in range(4)})
        found = []
        for labels in (by_document, by_chunk, by_document, by_chunk):
            write("qrels.json", labels)
            found.append(job(*overrides)["metrics"]["mrr@10"])
    assert (found, len(server.sent)) == ([1 / 2, 1 / 3, 1 / 2, 1 / 3], 8)


@pytest.mark.slow
def test_the_choice_survives_resuming():
    broken = {"w7"}
    with search_api(lambda sent: (404, b"{}") if sent["q"] in broken else chunks(sent)) as server:
        overrides = [*labelled_queries(8), server.search(**SEARCH)]
        refusal(*overrides, status=3)
        broken.clear()
        summary = job(*overrides, "resume=true")
    assert (summary["metrics"]["mrr@10"], summary["latency"]["cached"]) == (pytest.approx(1 / 3), 7)
