"""Indexes and caches keep within their limits."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import pytest
from support.commands import dataset, job, ranktrial, refusal
from support.servers import proxy

from ranktrial.backends.elastic.indexing import sharing
from ranktrial.runtime.cache import Cache, bounded_caches, cache_folder, cache_sizes, open_cache, paid_work_file
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress

pytestmark = pytest.mark.slow
BLOB = bytes(100_000)


def about(word):
    return dataset({"a": word}, {"q": word}, {"q": {"a": 1}})


def index_of(word, *overrides):
    return job(*about(word), *overrides)["index"]["name"]


@pytest.fixture
def held(engine):
    ranktrial("engine", "clean")
    return lambda: set(engine.request("GET", "/ranktrial-*,named*"))


def test_past_the_size_only_a_jobs_own_unused_indexes_go(engine, held, monkeypatch):
    engine.request("PUT", "/ranktrial-by-hand")
    old, busy, named = index_of("elm"), index_of("ash"), index_of("oak", "index.name=named")
    engine.request("PUT", f"/{(aliased := index_of('box'))}/_alias/production")
    monkeypatch.setenv("RANKTRIAL_INDEX_LIMIT", "1k")
    with proxy(engine.url, lambda method, path, body, forward: forward()) as own_cluster:
        remote = index_of("fir", *own_cluster)
    assert held() == {old, busy, named, aliased, remote, "ranktrial-by-hand"}
    with sharing.index_in_use(ranktrial_home(), busy):
        new = index_of("yew")
    assert held() == {busy, named, aliased, new, "ranktrial-by-hand"}
    engine.request("DELETE", "/ranktrial-by-hand,named")


def test_a_sweep_keeps_what_it_uses_and_may_clone(engine, held, monkeypatch):
    source = index_of("lime")
    monkeypatch.setenv("RANKTRIAL_INDEX_LIMIT", "0")
    ranktrial("-m", *about("lime"), "index=english,standard", "index.params.k1=2")
    assert sorted(engine.totals(name)[0] for name in held() - {source}) == [0, 1]


def test_past_the_shards_the_least_recently_used_goes(engine, held, monkeypatch):
    first, second, _ = index_of("pine"), index_of("larch"), index_of("pine")
    monkeypatch.setattr(sharing, "MOST_SHARDS", engine.request("GET", "/_cluster/health")["active_shards"] + 1)
    third = index_of("cedar")
    assert held() == {first, third}
    status = ranktrial("engine", "status")
    assert status.out == f"{engine.url}\n"
    assert status.err.index("2 indexes of jobs") < status.err.index(third) < status.err.index(first)
    assert (second in status.err, "  results  " in status.err) == (False, True)


def test_a_full_cluster_is_not_blamed_on_the_settings(engine):
    index_of("birch")
    engine.request("PUT", "/_cluster/settings", {"transient": {"cluster.max_shards_per_node": 1}})
    try:
        assert "no room for another shard" in refusal(*about("alder"), status=3)
    finally:
        engine.request("PUT", "/_cluster/settings", {"transient": {"cluster.max_shards_per_node": None}})


@pytest.mark.parametrize("variable", ["RANKTRIAL_INDEX_LIMIT", "RANKTRIAL_CACHE_LIMIT"])
def test_a_limit_needs_its_unit(monkeypatch, variable):
    index_of("fig")
    monkeypatch.setenv(variable, "20")
    assert f"{variable} is '20'" in refusal("output_dir=job")
    assert not Path("job/metrics.json").exists()


@pytest.fixture
def small_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKTRIAL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RANKTRIAL_CACHE_LIMIT", "450k")


def put(name, *keys):
    with open_cache(name, Progress()) as cache:
        cache.put(dict.fromkeys(keys, BLOB))


def kept(name, keys):
    with open_cache(name, Progress()) as cache:
        return "".join(cache.get(list(keys), Any))


def a_command(*keys):
    with bounded_caches(Progress()):
        put("results", *keys)


def test_the_least_recently_used_entries_of_any_cache_go_and_paid_ones_stay(small_caches):
    with closing(Cache(paid_work_file(), Progress())) as paid:
        paid.put(dict.fromkeys("pqrstu", BLOB))
    put("embeddings", "a", "b")
    put("results", "c")
    put("embeddings", "d")
    assert kept("embeddings", "a") == "a"
    a_command("e")
    assert (kept("embeddings", "abd"), kept("results", "ce")) == ("ad", "e")
    assert sum(cache_sizes().values()) < 450_000
    with closing(Cache(paid_work_file(), Progress())) as paid:
        assert len(paid.get("pqrstu", Any)) == 6


def test_nothing_that_is_in_use_goes(small_caches):
    put("embeddings", "a")
    with open_cache("embeddings", Progress()):
        a_command(*"bcdef")
    assert list(map(len, (kept("embeddings", "a"), kept("results", "bcdef")))) == [1, 5]
    a_command(*"uvwxyz")
    assert kept("embeddings", "a") + kept("results", "bcdefuvwxyz") == "uvwxyz"


def test_a_released_cache_loses_no_more_than_it_must(small_caches):
    cache_folder().mkdir(parents=True)
    with closing(sqlite3.connect(cache_folder() / "embeddings.sqlite")) as old, old:
        old.execute("PRAGMA journal_mode = WAL")
        old.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB)")
        old.executemany("INSERT INTO entries VALUES (?, ?)", [(key, msgspec.msgpack.encode(BLOB)) for key in "abcde"])
    a_command()
    assert (kept("embeddings", "abcde"), sum(cache_sizes().values()) < 450_000) == ("cde", True)
