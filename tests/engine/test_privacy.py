"""No other user of the machine can read or change what the home and its engine hold."""

import os
import shutil
import stat
import struct
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from elasticsearch import Elasticsearch
from support.commands import dataset, job, ranktrial, read_json, refusal, write
from support.json_http import json_request
from support.scratch_nodes import scratch_folder
from support.servers import serving

from ranktrial import local_engine_url
from ranktrial.backends.local_node import LocalEngine
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress

NOBODY = 65534


def as_another_user(script, *arguments, sent=b""):
    """Runs a shell script as `nobody`, and returns what it printed."""
    command = ["bash", "-c", script, *map(str, arguments)]
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    if os.geteuid():
        if not shutil.which("sudo") or subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode:
            pytest.skip("acting as another user takes root or sudo")
        command, account = ["sudo", "-n", "-u", "nobody", *command], {}
    return subprocess.run(command, input=sent, capture_output=True, cwd="/", **account).stdout


def sent_by_another_user(port, message):
    return as_another_user('exec 3<>/dev/tcp/127.0.0.1/"$0"; cat >&3; timeout 2 cat <&3', port, sent=message)


def readable_by_another_user(files):
    script = 'for file; do cat "$file" >/dev/null && echo "$file"; done'
    return as_another_user(script, "bash", *files).decode().splitlines()


def deletion_between_nodes(index):
    """The message by which one OpenSearch 3.5.0 node has another delete an index."""

    def text(value):
        return bytes([len(value)]) + value.encode()

    header = b"\0\0\0" + text("indices:admin/delete")
    thirty_seconds, open_indexes = b"\x3c\x03", b"\0\x01\0"
    request = text("") + thirty_seconds * 2 + b"\x01" + text(index) + open_indexes
    message = struct.pack(">qbii", 1, 0, 3_050_099 ^ 0x08000000, len(header)) + header + request
    return b"ES" + struct.pack(">i", len(message)) + message


def address_of(url):
    return f"http://127.0.0.1:{urlsplit(url).port}"


def files_holding(secret, folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


@pytest.fixture
def data():
    return dataset({"a": "confidential plans", "b": "menu"}, {"q": "plans"}, {"q": {"a": 1}})


@pytest.fixture
def open_folder(monkeypatch):
    """One that every user can enter, unlike pytest's own."""
    monkeypatch.setenv("RANKTRIAL_HEAP", "256m")
    with scratch_folder() as folder:
        yield folder


def test_another_user_is_refused_over_http(engine, data):
    index = job(*data)["index"]["name"]
    for start, login in [(f"GET /{index}/_search", ""), (f"DELETE /{index}", "Authorization: Basic cjp4\r\n")]:
        request = f"{start} HTTP/1.1\r\nHost: x\r\n{login}Connection: close\r\n\r\n"
        reply = sent_by_another_user(urlsplit(engine.url).port, request.encode())
        assert reply.startswith(b"HTTP/1.1 401")
        assert b"confidential" not in reply
    assert engine.request("GET", f"/{index}/_count")["count"] == 2


def test_another_user_is_refused_on_the_port_for_other_nodes(engine, data):
    index = job(*data)["index"]["name"]
    [node] = engine.request("GET", "/_nodes")["nodes"].values()
    reply = sent_by_another_user(node["transport_address"].rpartition(":")[2], deletion_between_nodes(index))
    assert engine.request("GET", f"/{index}/_count")["count"] == 2
    assert b"This node works alone" in reply


def test_the_url_works_in_other_clients_and_no_process_shows_its_secret(engine):
    url = ranktrial("engine", "start").out.split()[-1]
    assert url == local_engine_url()
    assert requests.get(f"{url}/_cluster/health").status_code == 200
    [node] = Elasticsearch(url).transport.node_pool.all()
    assert node.perform_request("GET", "/", headers=Elasticsearch(url)._headers).meta.status == 200
    assert requests.get(address_of(url)).status_code == 401
    assert urlsplit(url).password not in subprocess.check_output(["ps", "axww"], text=True)
    assert urlsplit(url).password not in engine.local.status().log.read_text()


@pytest.mark.parametrize("way", ["typed", "in a file", "from the environment"])
def test_cluster_url_takes_the_engines_url_and_saves_no_secret(engine, data, monkeypatch, way):
    monkeypatch.setenv("ENGINE", engine.url)
    write("conf/cluster/mine.yaml", f"url: {engine.url}")
    words = {"typed": f"cluster.url={engine.url}", "in a file": "cluster=mine"}.get(way, "cluster.url=${oc.env:ENGINE}")
    shown = ranktrial("-m", *data, words, "search.params.title_boost=1,2", "output_dir=out")
    secret = urlsplit(engine.url).password
    assert files_holding(secret, "out") == files_holding(secret, ranktrial_home() / "checkpoints") == []
    assert secret not in shown.out + shown.err
    assert address_of(engine.url) in Path("out/0/config.yaml").read_text()
    assert job("--config", "out/0/config.yaml")["metrics"] == read_json("out/0/metrics.json")["metrics"]
    assert "plans" in ranktrial("explain", "job", "q").out


def test_the_secret_is_for_this_engine_alone(engine, data):
    logins = []
    with serving(lambda request, body: logins.append(request.headers["authorization"]) or (404, b"")) as other:
        with_the_secret = other.replace("//", f"//ranktrial:{urlsplit(engine.url).password}@")
        for url in (with_the_secret, address_of(engine.url).replace("//", "//ranktrial:guess@")):
            assert "holds a login" in refusal(*data, f"cluster.url={url}")
        refusal(*data, f"cluster.url={other}", status=3)
    assert set(logins) == {None}


@pytest.mark.parametrize("has_other_uses", [False, True])
def test_a_home_that_was_open_is_closed(open_folder, monkeypatch, has_other_uses):
    monkeypatch.setenv("RANKTRIAL_HOME", str(home := open_folder / "home"))
    ours = [write(home / name, "private") for name in ("judgments.sqlite", "cache/results.sqlite")]
    others = [write(home / "notes.txt", "public")] if has_other_uses else []
    for path in (home, *home.rglob("*")):
        path.chmod(0o755)
    assert len(readable_by_another_user(ours)) == 2
    ranktrial("engine", "status")
    assert readable_by_another_user([*ours, *others]) == list(map(str, others))


@pytest.mark.slow
def test_an_engine_from_before_the_login_keeps_its_indexes_and_becomes_private(open_folder, monkeypatch, data):
    monkeypatch.setenv("RANKTRIAL_HOME", str(home := open_folder / "home"))
    engine = LocalEngine(home, Progress())
    try:
        job(*data)
        first = engine.status()
        assert first.folder == home / "engine"
        # An earlier release's node runs without a secret, in open folders, and under root as `nobody`.
        (first.folder / "secret").unlink()
        for folder in (home, first.folder):
            folder.chmod(0o755)
        if not os.geteuid():
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", first.folder / "data"], check=True)
        assert job(*data, "cache=false")["index"]["reused"]
        assert engine.status().pid != first.pid
        assert json_request(first.url, "GET", "/")[0] == 401
        files = [path for path in home.rglob("*") if path.is_file() and "opensearch-" not in str(path)]
        assert {"node.log", "secret", "results.sqlite"} < {path.name for path in files}
        assert readable_by_another_user(files) == []
        assert not home.stat().st_mode & (stat.S_IRWXO | stat.S_IRGRP)

        engine.stop()
        assert job(*data, f"cluster.url={address_of(first.url)}")["index"]["reused"]
    finally:
        engine.stop()
