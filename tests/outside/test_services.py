"""Replies in the shapes of real search services: partial ones, and hits in groups."""

import json
from pathlib import Path

import pytest
from support.commands import job, ranking, refusal, write
from support.search_api import hits_for, labelled_queries, search_api


def vespa(hits, errors=None, **degraded):
    reasons = dict.fromkeys(["match-phase", "timeout", "adaptive-timeout", "non-ideal-state"], False)
    coverage = {"coverage": 61, "full": False, "degraded": reasons | degraded} if degraded else {"coverage": 100}
    return {"root": {"coverage": coverage, "children": hits} | ({"errors": errors} if errors else {})}


HITS = hits_for("w0")
VESPA = "root.children || `[]`"
PARTIAL = {
    "Vespa, errors": (VESPA, vespa(HITS, [{"code": 12, "summary": "Timed out"}]), "root.errors"),
    "Vespa, errors and no hits": (VESPA, {"root": {"errors": [{"code": 10}]}}, "root.errors"),
    "Vespa, timeout": (VESPA, vespa(HITS, timeout=True), "degraded.timeout"),
    "Vespa, a slow node": (VESPA, vespa(HITS, **{"adaptive-timeout": True, "match-phase": True}), "adaptive-timeout"),
    "Vespa, lost documents": (VESPA, vespa(HITS, **{"non-ideal-state": True}), "non-ideal-state"),
    "Typesense": ("hits", {"hits": HITS, "search_cutoff": True}, "search_cutoff"),
    "Typesense, multi_search": ("results[0].hits", {"results": [{"hits": HITS, "search_cutoff": True}]}, "cutoff"),
    "Typesense, joined": ("results[].hits[]", {"results": [{"hits": HITS, "search_cutoff": True}]}, "cutoff"),
    **{
        path: (path, {"results": [{"hits": HITS, "search_cutoff": True}]}, "cutoff")
        for path in ("results[0] | hits", "results[-1].hits", "sort_by(results[0].hits, &sku)", "results[?hits].hits[]")
    },
    "Typesense, no hits": ("results[0].hits || `[]`", {"results": [{"search_cutoff": True}]}, "cutoff"),
    "Azure": ("value", {"value": HITS, "@search.semanticPartialResponseReason": "Transient"}, "Transient"),
    "Azure, coverage": ("value", {"value": HITS, "@search.coverage": 75.0}, "@search.coverage"),
    "behind a gateway": (
        '"the.data".hits.hits',
        {"the.data": {"timed_out": True, "hits": {"hits": HITS}}},
        "timed_out",
    ),
}
WHOLE = {
    "Vespa, match-phase": (VESPA, vespa(HITS, **{"match-phase": True})),
    "Typesense": ("hits", {"hits": HITS, "search_cutoff": False}),
    "another search was cut": ("results[0] | hits", {"results": [{"hits": HITS}, {"hits": [], "search_cutoff": True}]}),
    "Azure": ("value", {"value": HITS, "@search.coverage": 100}),
    "documents with such fields": ("hits[].doc", {"hits": [{"timed_out": True, "doc": hit} for hit in HITS]}),
    "fields of documents": ("hits[].doc.sku", {"hits": [{"doc": hit | {"timed_out": True}} for hit in HITS]}),
}


def answering(reply, status=200, **headers):
    return search_api(lambda sent: (status, json.dumps(reply).encode(), headers))


@pytest.mark.parametrize(("hits", "reply", "said"), PARTIAL.values(), ids=PARTIAL)
def test_a_partial_reply_is_refused_whatever_search_errors_holds(hits, reply, said):
    with answering(reply) as api:
        search = api.search(hits=hits, errors=["fault"], retry_seconds=0)
        message = refusal(*labelled_queries(1), search, "output_dir=job", status=3)
    assert "query 'q0' (partial results" in message
    assert said in message.partition("): {")[0]
    assert not Path("job/metrics.json").exists()


@pytest.mark.parametrize(("hits", "reply"), WHOLE.values(), ids=WHOLE)
@pytest.mark.slow
def test_a_whole_reply_is_scored(hits, reply):
    with answering(reply) as api:
        assert job(*labelled_queries(1), api.search(hits=hits))["metrics"] == {"mrr@10": 0.5}


@pytest.mark.slow
def test_status_206_is_partial_unless_it_marks_a_page():
    with answering(HITS, 206) as api:
        assert "HTTP 206" in refusal(*labelled_queries(1), api.search(hits=None, retry_seconds=0), status=3)
    with answering(HITS, 206, **{"Content-Range": "0-11/500"}) as api:
        assert job(*labelled_queries(1), api.search(hits=None))["metrics"] == {"mrr@10": 0.5}


@pytest.mark.slow
def test_a_partial_reply_is_asked_for_again_and_never_cached():
    cut = {"hits": HITS[:1], "search_cutoff": True}
    replies = [cut, cut, {"hits": HITS}]
    with search_api(lambda sent: (200, json.dumps(replies.pop(0)).encode())) as api:
        overrides = [*labelled_queries(1), api.search(hits="hits"), "search.cache=true"]
        refusal(*overrides, "search.retry_seconds=0", status=3)
        assert job(*overrides)["metrics"] == job(*overrides)["metrics"] == {"mrr@10": 0.5}
    assert len(api.sent) == 3


def test_a_function_that_passes_on_a_partial_reply_is_refused():
    write("finder.py", f"def search(question, depth): return {vespa(HITS, timeout=True)!r}")
    search = ["search.function=finder.py:search", "search.hits=root.children"]
    assert "partial results" in refusal(*labelled_queries(1), *search, status=3)


@pytest.mark.parametrize("n_groups", [1, 3])
@pytest.mark.slow
def test_the_advice_for_groups_leads_to_all_their_hits(n_groups):
    groups = [{"group_key": [n], "hits": [{"document": hit} for hit in HITS[2 * n : 2 * n + 2]]} for n in range(3)]
    with answering({"facet_counts": [], "grouped_hits": groups[:n_groups]}) as api:
        for wrong in ("hits", "grouped_hits"):
            message = refusal(*labelled_queries(1), api.search(hits=wrong, id=None), status=3)
            assert "Try search.hits=grouped_hits[].hits[]" in message
        job(*labelled_queries(1), api.search(hits="grouped_hits[].hits[]", id=None))
    assert ranking() == {"q0": [hit["sku"] for hit in HITS[: 2 * n_groups]]}


def test_a_list_inside_each_hit_is_not_taken_for_the_hits():
    hits = [hit | {"variants": [{"id": 1}, {"id": 2}]} for hit in HITS]
    with answering({"items": hits}) as api:
        assert "Try search.hits=items." in refusal(*labelled_queries(1), api.search(), status=3)
