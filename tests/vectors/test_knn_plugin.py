"""Fetching the k-NN plugin into a home that lacks it, with an empty Maven repository."""

import base64
import os
import shutil
import socket
import threading
from pathlib import Path

import pytest
from platformdirs import user_cache_path
from support.commands import job, refusal, write
from support.opensearch_knn import need_knn_plugin
from support.servers import serving
from support.vectors import hard_dataset

from ranktrial.backends.local_node import LocalEngine, knn_plugin
from ranktrial.backends.local_node.layout import Layout
from ranktrial.runtime.work import Progress

pytestmark = pytest.mark.slow
MIRROR = "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>%s</url></mirror></mirrors></settings>"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    need_knn_plugin()
    home = tmp_path_factory.mktemp("knn") / "my höme"
    yield home
    engine = LocalEngine(home, Progress())
    engine.stop()
    shutil.rmtree(engine.status().folder, ignore_errors=True)


@pytest.fixture
def data(home, monkeypatch):
    monkeypatch.setenv("RANKTRIAL_HOME", str(home))
    monkeypatch.setenv("RANKTRIAL_HEAP", "384m")
    monkeypatch.setenv(
        "RATTLER_CACHE_DIR", os.environ.get("RATTLER_CACHE_DIR", str(user_cache_path("rattler") / "cache"))
    )
    data, _ = hard_dataset(size=30)
    job(*data)
    return data


def state_of(home):
    installation = Layout(home).installation
    folders = (installation.prefix, installation.plugins, installation.modules)
    return LocalEngine(home, Progress()).status().pid, [sorted(folder.iterdir()) for folder in folders]


def assert_refused_whole(home, data, cause):
    before = state_of(home)
    message = refusal(*data, "index=hnsw", status=3)
    assert "Could not fetch OpenSearch's k-NN plugin" in message and cause in message, message
    assert state_of(home) == before
    assert job(*data)["index"]["reused"]
    return message


def test_a_job_that_asks_for_no_graph_loads_no_plugin(home, data):
    job(*data, "search.params.exact=true")
    job(*data, "index=hnsw", "search=bm25")
    assert [path.name for path in Layout(home).installation.plugins.iterdir()] == ["ranktrial-login"]


def test_a_repository_that_refuses(home, data, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    with serving(lambda request, body: (403, b"")) as url:
        write(".m2/settings.xml", MIRROR % url)
        assert_refused_whole(home, data, "403")


def test_a_channel_that_lacks_maven(home, data, monkeypatch):
    write("channel/noarch/repodata.json", '{"packages": {}}')
    monkeypatch.setenv("RANKTRIAL_CHANNEL", Path("channel").resolve().as_uri())
    assert_refused_whole(home, data, "Maven could not be installed")


def test_another_archive_than_the_published_one(home, data, monkeypatch):
    monkeypatch.setattr(knn_plugin, "_SHA256", "0" * 64)
    assert_refused_whole(home, data, "checksum")


def test_maven_goes_through_the_proxy_and_shows_no_password(home, data, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write(".m2/settings.xml", MIRROR % "https://mirror.invalid")
    asked = []

    def refuse_all(listener):
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection:
                asked.append(connection.recv(4096))
                connection.sendall(
                    b'HTTP/1.1 407 No\r\nProxy-Authenticate: Basic realm="x"\r\nConnection: close\r\n\r\n'
                )

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse_all, args=[listener], daemon=True).start()
        address = f"http://me:s3cr%40t@127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setattr(knn_plugin, "getproxies", lambda: {"https": address})
        assert "s3cr" not in assert_refused_whole(home, data, "407")
    assert asked[0].startswith(b"CONNECT mirror.invalid:443")
    assert any(base64.b64encode(b"me:s3cr@t") in request for request in asked)


def test_it_is_fetched_once_and_the_indexes_outlive_the_restart(home, data, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert job(*data, "index=hnsw")["search"]["exact"] is False
    before = state_of(home)
    assert job(*data)["index"]["reused"] and job(*data, "index=hnsw")["index"]["reused"]
    assert state_of(home) == before
