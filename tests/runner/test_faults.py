"""Nothing lost and nothing twice, whatever breaks."""

import itertools
import json
import os
import random
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, refusal, start
from support.servers import Dripping, proxy, serving
from support.tied_corpus import tied_dataset

from ranktrial.backends.elastic.indexing import bulk, sharing
from ranktrial.runtime.home import ranktrial_home

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_bulks(monkeypatch):
    monkeypatch.setattr(bulk, "BULK_DOCUMENTS", 100)


def undisturbed(engine, data):
    """Its run, with its index deleted again."""
    name = job(*data, folder="calm")["index"]["name"]
    engine.request("DELETE", f"/{name}")
    return name, Path("calm/run.tsv").read_text()


def test_busy_replies_and_dropped_connections_change_nothing(engine):
    data = tied_dataset(1500, 60, seed=10)
    name, expected = undisturbed(engine, data)
    turn = itertools.count()

    def meddle(method, path, body, forward):
        fault = next(turn) % 9
        if fault == 2:
            return random.choice([429, 502, 503]), b"<html>busy</html>"
        if fault == 4 and "_bulk" in path:  # The first document is turned away, the others go in.
            rest = body.split(b"\n", 2)[2]
            items = json.loads(forward(rest)[1])["items"] if rest else []
            return 200, json.dumps({"items": [{"create": {"status": 429}}, *items]}).encode()
        if fault == 6 and "_bulk" in path and len(body) > 3000:
            return 413, b""
        status, reply = forward()
        if fault == 4 and "_msearch" in path:
            reply = reply.replace(b'"timed_out":false', b'"timed_out":true', 1)
        return None if fault == 8 else (status, reply)

    with proxy(engine.url, meddle) as cluster:
        job(*data, *cluster)
    assert Path("job/run.tsv").read_text() == expected
    assert engine.totals(name)[0] == 1500


@pytest.mark.parametrize("harm", [(b'"failed":0', b'"failed":1'), (b'"timed_out":false', b'"timed_out":true')])
def test_a_partial_answer_is_never_scored(engine, harm):
    def meddle(method, path, body, forward):
        status, reply = forward()
        return status, reply.replace(*harm, 1) if "_msearch" in path else reply

    with proxy(engine.url, meddle) as cluster:
        assert "query 'q01'" in refusal(*cluster, "cache=false", "dataset.max_queries=1", status=3)


def stop_after_bulks(engine, data, bulks):
    """Returns the checkpoint log of a job that lost its cluster."""
    seen = itertools.count()

    def meddle(method, path, body, forward):
        return None if "_bulk" in path and next(seen) >= bulks else forward()

    with proxy(engine.url, meddle) as cluster:
        refusal(*data, *cluster, "cluster.retry_seconds=0", "cluster.concurrency=1", status=3)
    return max((ranktrial_home() / "checkpoints").iterdir(), key=os.path.getmtime)


@pytest.mark.parametrize("state", ["sound", "corrupt", "ahead", "missing", "index deleted"])
def test_resuming(engine, state):
    data = tied_dataset(1000, 20, seed=len(state) + 20)
    name, expected = undisturbed(engine, data)
    log = stop_after_bulks(engine, data, 3)
    saved = read_json(log)
    assert (saved["processed_count"], saved["last_processed_id"], saved["index_name"]) == (300, "d299", name)
    {
        "sound": lambda: None,
        "corrupt": lambda: log.write_text('{"processed_co'),
        "ahead": lambda: log.write_text(json.dumps(saved | {"processed_count": 900})),
        "missing": log.unlink,
        "index deleted": lambda: engine.request("DELETE", f"/{name}"),
    }[state]()
    sent = []

    def count(method, path, body, forward):
        sent.append(body.count(b'"create"') if "_bulk" in path else 0)
        return forward()

    with proxy(engine.url, count) as cluster:
        job(*data, *cluster)
    assert Path("job/run.tsv").read_text() == expected
    assert sum(sent) == {"sound": 700, "ahead": 1100}.get(state, 1000)


def test_an_index_deleted_in_mid_build_is_not_re_created_by_a_bulk(engine):
    data = tied_dataset(1000, 20, seed=11)
    name, expected = undisturbed(engine, data)
    seen = itertools.count()

    def meddle(method, path, body, forward):
        if "_bulk" in path and next(seen) == 4:
            engine.request("DELETE", f"/{name}")
        return forward()

    with proxy(engine.url, meddle) as cluster:
        job(*data, *cluster, "cluster.concurrency=1")
    assert Path("job/run.tsv").read_text() == expected


def test_a_full_cluster_disk_ends_the_job_at_once_and_it_resumes(engine):
    data = tied_dataset(1000, 20, seed=12)
    name, expected = undisturbed(engine, data)
    stop_after_bulks(engine, data, 2)
    engine.request("PUT", f"/{name}/_settings", {"index.blocks.read_only_allow_delete": True})
    assert "Free disk space" in refusal(*data, status=3)
    engine.request("PUT", f"/{name}/_settings", {"index.blocks.read_only_allow_delete": None})
    job(*data)
    assert Path("job/run.tsv").read_text() == expected


def test_a_full_local_disk_leaves_no_partial_file(engine, monkeypatch):
    job(folder="first")

    def no_space(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    assert "No space left" in refusal("output_dir=job", status=3)
    assert list(Path("job").iterdir()) == []


def test_a_damaged_cache_starts_anew():
    expected = job()["metrics"]
    (ranktrial_home() / "cache/results.sqlite").write_bytes(b"junk" * 4000)
    assert job()["metrics"] == expected
    assert job()["latency"]["cached"] > 0


def test_two_machines_build_one_index_once(engine, tmp_path, monkeypatch):
    data = [*tied_dataset(20_000, 10, seed=13), *engine.from_another_home(monkeypatch)]
    jobs = [
        start(*data, f"output_dir={n}", env=os.environ | {"RANKTRIAL_HOME": str(tmp_path / f"home{n}")}) for n in "ab"
    ]
    assert [(process.communicate(), process.returncode)[1] for process in jobs] == [0, 0]
    assert sorted(read_json(f"{n}/metrics.json")["index"]["reused"] for n in "ab") == [False, True]
    assert Path("a/run.tsv").read_text() == Path("b/run.tsv").read_text()


def test_a_dead_machines_lease_is_taken_over(engine, monkeypatch):
    data = tied_dataset(500, 10, seed=14)
    name, expected = undisturbed(engine, data)
    stop_after_bulks(engine, data, 2)
    meta = engine.request("GET", f"/{name}/_mapping")[name]["mappings"]["_meta"]
    engine.request("PUT", f"/{name}/_mapping", {"_meta": {"ranktrial": meta["ranktrial"] | {"builder": "elsewhere"}}})
    monkeypatch.setattr(sharing, "STALE_SECONDS", 1)
    assert "Waiting for another machine" in ranktrial(*data, "output_dir=job").err
    assert Path("job/run.tsv").read_text() == expected


def test_an_unreachable_or_foreign_server_is_status_three():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Cannot reach" in refusal(f"cluster.url=http://127.0.0.1:{closed.getsockname()[1]}", status=3)
    with serving(lambda request, body: (200, b"<html>Kibana</html>")) as url:
        assert "does not answer like" in refusal(f"cluster.url={url}", status=3)


def test_twenty_kills_end_in_the_undisturbed_run(engine):
    """Each kill comes a random moment after some request of its phase, so all twenty land in real work."""
    data = tied_dataset(100_000, 2500, seed=15)
    name, expected = undisturbed(engine, [*data, "cluster.concurrency=2"])
    generator = random.Random(0)
    victims = [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT] * 2 + ["engine", signal.SIGKILL]
    reached, requests_left, phase = threading.Event(), 0, ""

    def watch(method, path, body, forward):
        nonlocal requests_left
        if phase in path and (requests_left := requests_left - 1) <= 0:
            reached.set()
        return forward()

    with proxy(engine.url, watch) as cluster:
        command = [*data, *cluster, "cluster.concurrency=2", "output_dir=job"]
        for phase, victim in itertools.product(["_bulk", "_msearch"], victims):  # noqa: B007
            requests_left = generator.randint(2, 3)
            reached.clear()
            process = start(*command, *(["cluster.retry_seconds=0"] if victim == "engine" else []))
            assert reached.wait(120), process.communicate()
            time.sleep(generator.uniform(0, 0.03))
            if victim == "engine":
                os.kill(engine.local.status().pid, signal.SIGKILL)
            else:
                process.send_signal(victim)
            _, err = process.communicate()
            assert process.returncode == {"engine": 3, signal.SIGKILL: -9}.get(
                victim, victim != "engine" and 128 + victim
            ), err
            assert "Traceback" not in err
            assert engine.local.start() == engine.url
        summary = job(*command[:-1])
    assert Path("job/run.tsv").read_text() == expected
    assert summary["latency"]["cached"] > 0
    assert engine.request("GET", f"/{name}/_stats/docs")["_all"]["primaries"]["docs"] == {
        "count": 100_000,
        "deleted": 0,
    }


def test_a_job_restarts_the_local_engine_that_dies_under_it(engine):
    data = tied_dataset(60_000, 20, seed=16)
    name, expected = undisturbed(engine, data)
    logs = set((ranktrial_home() / "checkpoints").iterdir())
    process = start(*data, "output_dir=job")
    while process.poll() is None and set((ranktrial_home() / "checkpoints").glob(f"{name}*.json")) <= logs:
        time.sleep(0.01)
    os.kill(engine.local.status().pid, signal.SIGKILL)
    assert not Path("job/run.tsv").exists()
    _, err = process.communicate()
    assert process.returncode == 0, err
    assert Path("job/run.tsv").read_text() == expected


def test_a_corpus_that_changes_in_mid_build_leaves_no_index(engine, monkeypatch):
    data = tied_dataset(300, 5, seed=17)
    name, _ = undisturbed(engine, data)

    def meddle(method, path, body, forward):
        if method == "PUT" and path == f"/{name}":
            tied_dataset(300, 5, seed=18)
        return forward()

    monkeypatch.setattr(bulk, "BULK_DOCUMENTS", 10)
    logs = set(ranktrial_home().glob(f"checkpoints/{name}-*"))
    with proxy(engine.url, meddle) as cluster:
        assert "changed while it was being indexed" in refusal(*data, *cluster)
    assert name not in engine.request("GET", "/_alias")
    assert set(ranktrial_home().glob(f"checkpoints/{name}-*")) <= logs


@pytest.mark.parametrize("fails", [False, True])
def test_no_more_searches_are_sent_at_once_than_allowed_and_none_after_giving_up(engine, fails):
    under_way, seen = [], []

    def meddle(method, path, body, forward):
        if "_msearch" not in path:
            return forward()
        under_way.append(body)
        seen.append(len(under_way))
        time.sleep(0.3)
        under_way.pop()
        return (503, b"{}") if fails else forward()

    with proxy(engine.url, meddle) as cluster:
        words = [*tied_dataset(20, 150, seed=19), *cluster, "cluster.concurrency=2", "cluster.retry_seconds=0"]
        refusal(*words, "cache=false", status=3) if fails else job(*words, "cache=false")
        time.sleep(0.1)
    assert max(seen) == 2
    assert len(seen) == 2 if fails else len(seen) >= 6, seen


@pytest.mark.parametrize("path_part", ["_mapping", "_bulk", "_refresh", "_msearch", "_stats"])
def test_a_proxys_page_is_named(engine, path_part):
    def meddle(method, path, body, forward):
        return (200, b"<html>Please sign in</html>") if path_part in path else forward()

    data = tied_dataset(20, 2, seed=40 + len(path_part) + ord(path_part[2]))
    with proxy(engine.url, meddle) as cluster:
        message = refusal(*data, *cluster, "cluster.retry_seconds=0.2", status=3)
    assert "Please sign in" in message
    assert "proxy" in message


def test_the_timeout_ends_a_reply_that_drips(engine):
    def meddle(method, path, body, forward):
        status, reply = forward()
        return status, Dripping(reply) if "_msearch" in path else reply

    data = [*tied_dataset(2, 1, seed=30), "cache=false"]
    job(*data)
    with proxy(engine.url, meddle) as cluster:
        assert "cluster.timeout" in refusal(*data, *cluster, "cluster.timeout=1", "cluster.retry_seconds=1", status=3)
