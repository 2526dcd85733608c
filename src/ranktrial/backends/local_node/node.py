"""One node as other processes see it: its login, its record, its port, its state and its log."""

import base64
import errno
import hashlib
import json
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Literal, Self

import psutil

from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION, Installation, Layout
from ranktrial.errors import EngineError, shorten

PLUGIN_NAME = "ranktrial-login"
_SOURCE = Path(__file__).with_name("LoginPlugin.java")
_DESCRIPTOR = f"""\
name={PLUGIN_NAME}
description=Refuses whoever lacks the login of ranktrial's local engine
classname=ranktrial.LoginPlugin
java.version=21
opensearch.version={OPENSEARCH_VERSION}
version={{version}}
"""
_CLEAN_SHUTDOWN_SECONDS = 30
# These lie below the ephemeral ports of outgoing connections, so a port stays free between runs.
_PORTS = range(20_000, 30_000)
_EXCEPTION = re.compile(r"^(?:Caused by: |Likely root cause: )?([\w.$]+(?:Exception|Error)\b.*)", re.MULTILINE)
_NOISE = ("WARNING", "\t", "[")
Recovery = Literal["silent", "recovering", "stalled", "done"]


@dataclass(frozen=True)
class EngineLogin:
    """The node's login. It lasts as long as the engine's folder, so a URL that holds it survives a restart."""

    secret: str = field(repr=False)

    @classmethod
    def read(cls, layout: Layout) -> Self | None:
        try:
            secret = layout.secret.read_text(encoding="ascii", errors="ignore").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return cls(secret) if secret else None

    @classmethod
    def create(cls, layout: Layout) -> Self:
        login = cls(secrets.token_hex(24))
        layout.secret.touch(mode=0o600)
        layout.secret.write_text(login.secret, encoding="ascii")
        return login

    @property
    def userinfo(self) -> str:
        return f"ranktrial:{self.secret}"

    @property
    def header(self) -> str:
        return f"Basic {self._encoded().decode()}"

    @property
    def jvm_option(self) -> str:
        return f"-Dranktrial.login.sha256={hashlib.sha256(self._encoded()).hexdigest()}"

    def _encoded(self) -> bytes:
        return base64.b64encode(self.userinfo.encode())


def install_plugin(installation: Installation) -> None:
    """Compile the login plugin into the installation, unless it was already built from the same source.

    OpenSearch's build on conda-forge has no security plugin, so ours is compiled by the engine's own JDK.
    """
    folder = installation.plugins / PLUGIN_NAME
    descriptor = folder / "plugin-descriptor.properties"
    description = _DESCRIPTOR.format(version=hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:16])
    if descriptor.is_file() and descriptor.read_text() == description:
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    doing = "build the local engine's login plugin"
    with tempfile.TemporaryDirectory(dir=installation.prefix) as classes:
        run_tool(installation, doing, "javac", "-proc:none", "-cp", "lib/*", "-d", classes, _SOURCE)
        run_tool(installation, doing, "jar", "--create", "--file", folder / "login.jar", "-C", classes, ".")
    descriptor.write_text(description)  # It comes last, since it marks the plugin as complete.
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)


def run_tool(installation: Installation, doing: str, name: str, *arguments: str | Path) -> None:
    """Run one of the JDK's programs. `doing` follows "Could not" in an error."""
    done = subprocess.run(
        [installation.java.with_name(name), *arguments],
        cwd=installation.opensearch,
        env={"LC_ALL": "C.UTF-8"},  # The caller's Java options must not reach it.
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise EngineError(
            f"Could not {doing}: {shorten(' '.join(done.stderr.split()), 300)}\n"
            f"Check the free disk space, or delete {installation.prefix} to install the engine again."
        )


@dataclass(frozen=True)
class NodeRecord:
    """The contents of node.json, which describe the last node that was launched."""

    folder: str
    cluster_name: str
    port: int
    pid: int
    idle_minutes: float
    recovered: bool = False

    @classmethod
    def read(cls, layout: Layout) -> Self | None:
        try:
            record = cls(**json.loads(layout.record.read_bytes()))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None
        # A copied home must not claim the original's node.
        return record if record.folder == str(layout.folder) else None

    def write(self, layout: Layout) -> None:
        draft = layout.record.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(layout.record)

    def url(self, login: EngineLogin | None = None) -> str:
        return f"http://{login.userinfo}@127.0.0.1:{self.port}" if login else f"http://127.0.0.1:{self.port}"

    def requires(self, login: EngineLogin | None) -> bool:
        """Return whether the running node was launched with this login."""
        return login is not None and self._process_with(login.jvm_option) is not None

    def is_running(self) -> bool:
        return self._process() is not None

    def terminate(self) -> None:
        if not self._end_with(signal.SIGTERM):
            self.kill()

    def kill(self) -> None:
        self._end_with(signal.SIGKILL)

    def _end_with(self, signal_number: int) -> bool:
        """Send the node a signal, and return whether it ended in time."""
        try:
            if process := self._process():
                process.send_signal(signal_number)
        except psutil.NoSuchProcess:
            pass
        except psutil.AccessDenied:
            raise EngineError(
                f"This user may not stop the local engine (pid {self.pid}). Stop it as the user who started it."
            ) from None
        return wait_until(lambda: not self.is_running(), _CLEAN_SHUTDOWN_SECONDS)

    def _process(self) -> psutil.Process | None:
        """Return the node's process. The pid may have been reused, so the unique cluster name identifies it."""
        return self._process_with(f"-Ecluster.name={self.cluster_name}")

    def _process_with(self, argument: str) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if argument in process.cmdline():
                return process
        return None


def running_node(layout: Layout) -> NodeRecord | None:
    record = NodeRecord.read(layout)
    return record if record and record.is_running() else None


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Poll the condition, and return whether it came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def free_port(preferred: int | None = None) -> int:
    # A node that was killed a moment ago may still hold its port.
    if preferred and wait_until(lambda: is_port_free(preferred), seconds=1):
        return preferred
    while True:
        port = secrets.choice(_PORTS)
        if is_port_free(port):
            return port


def is_port_free(port: int) -> bool:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # The node binds in the same way.
        try:
            listener.bind(("127.0.0.1", port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
    return True


class Probes:
    """Requests that check a node's state. They use http.client, which loads quickly and ignores proxy settings."""

    def __init__(self, layout: Layout, node: NodeRecord) -> None:
        self._layout, self._node = layout, node
        self._login = EngineLogin.read(layout)

    def responds(self) -> bool:
        return bool(self._get("/").get("cluster_name") == self._node.cluster_name)

    def has_loaded(self, plugin: str) -> bool:
        nodes = self._get("/_nodes/_local/plugins?filter_path=nodes.*.plugins.name").get("nodes", {})
        return any({"name": plugin} in node["plugins"] for node in nodes.values())

    def recovery(self) -> Recovery:
        """Return how far the node is in recovering its indexes from disk. A damaged index leaves it at "stalled"."""
        if not self.responds():
            return "silent"
        # Until its state is read from disk, a node is blocked and knows of no indexes.
        blocks = self._get("/_cluster/state/blocks?local=true").get("blocks")
        if blocks is None or any(block["retryable"] for block in blocks.get("global", {}).values()):
            return "silent"
        health = self._get("/_cluster/health?local=true")
        if not health:
            return "silent"
        if health["initializing_shards"] or health["number_of_in_flight_fetch"]:
            return "recovering"
        return "stalled" if health["status"] == "red" else "done"

    def traffic(self) -> object:
        """Return a value that changes whenever any client indexes, deletes, gets or searches."""
        counters = "**.index_total,**.delete_total,**.get.total,**.query_total,**.fetch_total"
        return self._get(f"/_nodes/_local/stats/indices/indexing,get,search?filter_path={counters}")

    def _get(self, path: str) -> dict[str, Any]:
        """Return the node's reply, or an empty dict if it gives none."""
        # Until the node has its port, another user may be listening there for the login.
        if not (self._login and self._layout.bound_ports.exists() and self._node.is_running()):
            return {}
        connection = HTTPConnection("127.0.0.1", self._node.port, timeout=5)
        try:
            connection.request("GET", path, headers={"Authorization": self._login.header})
            response = connection.getresponse()
            reply = json.loads(response.read())
        except (OSError, HTTPException, ValueError):
            return {}
        finally:
            connection.close()
        return reply if response.status == 200 and isinstance(reply, dict) else {}


def cause_of_failure(log: Path) -> str:
    text = _read_log(log)
    if exceptions := _EXCEPTION.findall(text):
        return shorten(exceptions[-1], 300)  # The last exception is the innermost cause.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(_NOISE)]
    return shorten(" ".join(lines[-2:]), 300) or "it logged no cause, so it may have been killed"


def port_was_taken(log: Path) -> bool:
    return "BindHttpException" in _read_log(log)


def _read_log(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
