"""The local engine's life, on real nodes. A start is slow, so the tests share one home."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.json_http import json_request

from ranktrial.backends.local_node import LocalEngine
from ranktrial.backends.local_node.layout import Layout
from ranktrial.backends.local_node.node import NodeRecord, wait_until
from ranktrial.errors import EngineError, InputError
from ranktrial.runtime.home import is_locked, ranktrial_home
from ranktrial.runtime.work import Progress

pytestmark = pytest.mark.slow

PATIENCE = 60
START = """
import sys
from ranktrial.backends.local_node import LocalEngine
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress
engine = LocalEngine(ranktrial_home(), Progress())
print(engine.start(), engine.status().pid, "rattler" in sys.modules, flush=True)
"""
HOLD = START + "with engine.in_use(): print('holding', flush=True); sys.stdin.read()"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("local") / "my höme"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANKTRIAL_HEAP", "256m")
        patch.setenv("RANKTRIAL_IDLE_MINUTES", "10")
        yield home
    engine = LocalEngine(home, Progress())
    engine.stop()
    shutil.rmtree(engine.status().folder, ignore_errors=True)


@pytest.fixture
def engine(home):
    return LocalEngine(home, Progress())


def command(home, script=START):
    """Another process, in surroundings that must not reach the node."""
    hostile = {
        "JAVA_HOME": "/nowhere",
        "JAVA_TOOL_OPTIONS": "-Xno-such-option",
        "http_proxy": "http://proxy.invalid",
        "API_TOKEN": "hunter2",
    }
    return subprocess.Popen(
        [sys.executable, "-c", script],
        env={**os.environ, **hostile, "RANKTRIAL_HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        umask=0o077,
    )


def process_field(pid, field):
    listing = subprocess.run(["ps", "-o", f"{field}=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()


def add_document(url, index):
    json_request(url, "PUT", f"/{index}", {"settings": {"number_of_replicas": 0}})
    assert json_request(url, "PUT", f"/{index}/_doc/1?refresh=true", {"text": "running"})[0] == 201


@contextmanager
def stranger_on(port):
    class OtherCluster(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"cluster_name": "production", "status": "green"}).encode())

    with HTTPServer(("127.0.0.1", port), OtherCluster) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()


def test_home_is_absolute(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RANKTRIAL_HOME", "here")
    assert ranktrial_home() == tmp_path.resolve() / "here"
    monkeypatch.setenv("RANKTRIAL_HOME", "")
    assert ranktrial_home().is_absolute()
    assert ranktrial_home().name == "ranktrial"


def test_status_and_stop_make_nothing(tmp_path):
    engine = LocalEngine(tmp_path / "home", Progress())
    status = engine.status()
    assert (status.url, status.pid, status.installed, engine.stop()) == (None, None, False, False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value"),
    [("RANKTRIAL_HEAP", "lots"), ("RANKTRIAL_IDLE_MINUTES", "0"), ("RANKTRIAL_IDLE_MINUTES", "nan")],
)
def test_a_bad_setting_is_named(tmp_path, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"{name} is '{value}'"):
        LocalEngine(tmp_path, Progress()).start()


def test_a_home_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EngineError, match="Set RANKTRIAL_HOME"):
        LocalEngine(tmp_path / "file" / "home", Progress()).start()


def test_windows_is_told_what_to_do(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(EngineError, match=r"WSL.*cluster=opensearch"):
        patch.setattr(sys, "platform", "win32")
        LocalEngine(tmp_path, Progress())


def test_a_failed_install_is_explained(home, engine, monkeypatch, tmp_path):
    engine.stop()
    Layout(home).installation.finished_marker.unlink(missing_ok=True)
    monkeypatch.setenv("RANKTRIAL_CHANNEL", (tmp_path / "no-channel").as_uri())
    with pytest.raises(EngineError, match=r"Could not install OpenSearch .*no-channel"):
        engine.start()


def test_two_commands_at_once_get_one_node_despite_a_half_done_install(home, engine):
    leftover = Layout(home).installation.modules / "half-written"
    if Layout(home).folder.exists() and not engine.status().installed:
        leftover.mkdir(parents=True)
    commands = [command(home), command(home)]
    # Reaching the end of their output also shows that the node holds none of their pipes.
    outputs = [each.communicate(timeout=900)[0].split() for each in commands]
    status = engine.status()
    assert outputs == [[status.url, str(status.pid), "False"]] * 2
    assert status.installed
    assert not leftover.exists()
    assert os.getsid(status.pid) != os.getsid(0)
    assert process_field(status.pid, "uid") != "0"
    if sys.platform == "linux":
        for pid in (status.pid, process_field(status.pid, "ppid")):
            assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()


def test_threads_and_event_loops_reuse_the_node(engine):
    url, pid = engine.start(), engine.status().pid

    async def in_a_notebook():
        return engine.start()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: engine.start(), range(8))) == {url}
    assert asyncio.run(in_a_notebook()) == url
    assert engine.status().pid == pid


def test_it_has_analyzers_and_painless(engine):
    url = engine.start()
    _, analysed = json_request(url, "POST", "/_analyze", {"analyzer": "english", "text": "running"})
    assert analysed["tokens"][0]["token"] == "run"
    _, ran = json_request(url, "POST", "/_scripts/painless/_execute", {"script": {"source": "6 * 7"}})
    assert ran["result"] == "42"


def test_a_copied_home_does_not_claim_the_node(home, engine, tmp_path):
    engine.start()
    (tmp_path / "engine").mkdir()
    shutil.copy(Layout(home).record, Layout(tmp_path).record)
    assert not LocalEngine(tmp_path, Progress()).stop()
    assert engine.status().url


def test_a_killed_node_comes_back_on_its_port_with_its_documents(engine):
    url, pid = engine.start(), engine.status().pid
    add_document(url, "survivor")
    os.kill(pid, signal.SIGKILL)
    assert engine.start() == url
    assert json_request(url, "GET", "/survivor/_count")[1]["count"] == 1
    assert engine.status().pid != pid


def test_a_killed_supervisor_is_replaced_and_the_node_stops_only_when_idle(home, engine, monkeypatch):
    url, pid = engine.start(), engine.status().pid
    add_document(url, "busy")
    supervisor = int(process_field(pid, "ppid"))
    assert "local_node.supervisor" in process_field(supervisor, "args")
    os.kill(supervisor, signal.SIGKILL)
    assert wait_until(lambda: not is_locked(Layout(home).supervisor_lock, exclusively=True), PATIENCE)

    idle_seconds = 1.5
    with engine.in_use():
        monkeypatch.setenv("RANKTRIAL_IDLE_MINUTES", str(idle_seconds / 60))
        holder = command(home, HOLD)
        assert holder.stdout.readline().split()[:2] == [url, str(pid)]
        assert holder.stdout.readline() == "holding\n"
    time.sleep(idle_seconds * 2.5)
    assert engine.status().pid == pid

    assert json_request(url, "GET", "/busy/_search")[0] == 200
    holder.kill()
    holder.communicate()
    for _ in range(25):  # a client that knows only the URL
        assert json_request(url, "GET", "/busy/_search")[0] == 200
        time.sleep(idle_seconds / 10)
    assert engine.status().pid == pid

    assert wait_until(lambda: engine.status().url is None, PATIENCE)


def test_a_stranger_on_the_remembered_port_is_not_trusted(home, engine):
    if not NodeRecord.read(Layout(home)):
        engine.start()
    engine.stop()
    port = NodeRecord.read(Layout(home)).port
    with stranger_on(port):
        assert engine.status().url is None
        url = engine.start()
    assert urlsplit(url).port != port
    assert json_request(url, "GET", "/")[1]["cluster_name"].startswith("ranktrial-")


def test_stop_waits_and_spares_a_recycled_pid(home, engine):
    url = engine.start()
    assert engine.stop()
    with pytest.raises(ConnectionRefusedError):
        json_request(url, "GET", "/")

    layout = Layout(home)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        replace(NodeRecord.read(layout), pid=bystander.pid).write(layout)
        assert engine.status().pid is None
        assert not engine.stop()
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_a_failed_start_quotes_the_log(engine, monkeypatch):
    engine.stop()
    monkeypatch.setenv("RANKTRIAL_HEAP", "1m")
    with pytest.raises(EngineError, match="Too small maximum heap") as raised:
        engine.start()
    assert str(engine.status().log) in str(raised.value)


def test_deleting_the_home_stops_the_node_and_leaves_nothing(home, engine):
    engine.start()
    status = engine.status()
    shutil.rmtree(home)
    assert wait_until(lambda: not process_field(status.pid, "pid"), PATIENCE)
    assert wait_until(lambda: not status.folder.exists(), PATIENCE)
    assert not home.exists()
