"""Results that are not cached outlast an interruption if the user asks, unless they have gone stale."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest
from support.commands import job, ranking, refusal, start
from support.search_api import as_reply, labelled_queries, page_of, search_api
from support.servers import serving

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")


@pytest.fixture
def failed_at_20():
    """Yields the server, the overrides that resume and the server's state, after a job that got 20 of 30 answers."""
    state = {"answer": lambda sent: (400, b"no") if sent["q"] == "w20" else page_of(sent)}
    with search_api(lambda sent: state["answer"](sent)) as server:
        overrides = [*labelled_queries(30), server.search(concurrency=1)]
        state["error"] = refusal(*overrides, status=3)
        server.sent.clear()
        state["answer"] = page_of
        yield server, [*overrides, "resume=true"], state


def test_a_job_resumes_once_and_says_so(failed_at_20):
    server, overrides, state = failed_at_20
    assert "Add resume=true" in state["error"]
    summary = job(*overrides)
    assert (len(server.sent), summary["latency"]["cached"], summary["metrics"]) == (10 + 3, 20, {"mrr@10": 0.5})
    assert "20 of 30 results come from an unfinished run" in Path("job/report.md").read_text()
    assert "Title of w0" in Path("job/details.json").read_text()
    assert list(Path("cache").rglob("*.notes")) == []
    assert job(*overrides)["latency"]["cached"] == 0


def test_unasked_it_starts_over_since_a_change_may_not_show(failed_at_20):
    server, overrides, state = failed_at_20
    state["answer"] = lambda sent: as_reply([]) if sent["q"] == "w4" else page_of(sent)
    summary = job(*overrides[:-1], "gates.require=[mrr@10>=0.5]", status=1)
    assert (len(server.sent), summary["latency"]["cached"]) == (30, 0)


def test_a_rerun_of_its_config_does_not_resume(failed_at_20):
    job(*failed_at_20[1])
    assert "resume: false" in Path("job/config.yaml").read_text()


def test_a_torn_note_is_asked_for_again(failed_at_20):
    [notes] = Path("cache").rglob("*.notes")
    notes.write_bytes(notes.read_bytes()[:-40])
    assert job(*failed_at_20[1])["latency"]["cached"] == 19


@pytest.mark.parametrize("change", ["the API", "its tail", "the config", "a day", "cache=false", "a latency gate"])
def test_nothing_stale_is_resumed(failed_at_20, change):
    _, overrides, state = failed_at_20
    if change == "the API":
        state["answer"] = lambda sent: as_reply([{"sku": sent["q"]}])
    if change == "its tail":
        state["answer"] = lambda sent: page_of(sent | {"n": 10})
    for path in Path("cache").rglob("*.*") if change == "a day" else ():
        os.utime(path, (time.time() - 90_000,) * 2)
    more = {
        "the config": ["search.headers.X-Variant=b"],
        "cache=false": [change],
        "a latency gate": ["gates.require=[p95_ms<=60000]"],
    }.get(change, [])
    summary = job(*overrides, *more)
    assert (summary["latency"]["cached"], summary["metrics"]["mrr@10"]) == (0, 1 if change == "the API" else 0.5)


def test_hits_that_have_gained_their_texts_are_not_resumed():
    data = [*labelled_queries(8), "rerank.url=http://127.0.0.1:9"]
    with pytest.raises(api.InputError, match="have no 'title'"):
        api.run(data, search=lambda question, depth: [question])
    with serving(lambda request, body: (200, b'[{"index": 0, "score": 1}]')) as url:
        result = api.run(
            [*data, "resume=true", f"rerank.url={url}"], search=lambda question, depth: [{"id": question, "text": "x"}]
        )
    assert result.to_dict()["latency"]["cached"] == 0


def test_every_stage_resumes_after_ctrl_c():
    calls = {"rewrite": 0, "search": 0, "rerank": 0}

    def counting(stage, function):
        def counted(*arguments):
            calls[stage] += 1
            if (stage, calls[stage]) == ("rerank", 11):
                raise KeyboardInterrupt
            return function(*arguments)

        return counted

    stages = {
        "rewrite": counting("rewrite", str.upper),
        "search": counting("search", lambda q, k: [{"id": "x", "text": "x"}, {"id": q.lower(), "text": q}]),
        "rerank": counting("rerank", lambda q, documents: [len(one["text"]) for one in documents]),
    }
    with pytest.raises(KeyboardInterrupt):
        api.run(labelled_queries(20), **stages)
    assert api.run([*labelled_queries(20), "resume=true"], **stages).metrics == {"mrr@10": 1}
    assert calls == {"rewrite": 20 + 3, "search": 20 + 3, "rerank": 11 + 3 + 10}


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_job_resumes(ending):
    halfway = threading.Event()

    def answer(sent):
        if sent["q"] == "w60":
            halfway.set()
        time.sleep(0.02)
        return page_of(sent)

    with search_api(answer) as server:
        overrides = [*labelled_queries(120), server.search(), "output_dir=job"]
        with start(*overrides) as first:
            assert halfway.wait(60)
            first.send_signal(ending)
            assert ("resume=true" in first.communicate()[1]) == (ending == signal.SIGINT)
        with start(*overrides, "resume=true") as second:
            assert second.wait(60) == 0
    assert len(server.sent) <= 120 + 3 + 6
    assert [docs[1] for docs in ranking().values()] == [f"w{number}" for number in range(120)]
