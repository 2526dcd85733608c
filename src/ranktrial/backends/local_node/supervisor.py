"""The process that outlives a command: `python -m ... HOME HEAP IDLE_MINUTES`.

It launches the node, or adopts one whose supervisor was killed, and then closes its output to signal that.
It stops the node when the node has been idle for too long or its home is gone, and it ends when the node does.
It runs Java directly, because OpenSearch's own script writes into the installation.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ranktrial.backends.local_node.layout import (
    Installation,
    Layout,
    as_node_user,
    make_node_folder,
    remove_if_abandoned,
)
from ranktrial.backends.local_node.node import PLUGIN_NAME, EngineLogin, NodeRecord, Probes, free_port, running_node
from ranktrial.runtime.home import is_locked

_TICK_SECONDS = 0.5
_LONGEST_CHECK_INTERVAL_SECONDS = 15
_JVM_OPTIONS = (
    "-XX:+UseParallelGC",  # G1's background work lowers throughput when there are few cores.
    "-XX:+UseCompactObjectHeaders",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Xshare:auto",
    # The rest is what the stock script passes.
    "-javaagent:agent/opensearch-agent.jar",  # This is OpenSearch's sandbox.
    "--add-modules=jdk.incubator.vector",
    "--enable-native-access=ALL-UNNAMED",
    "-Djava.awt.headless=true",
    "-Dfile.encoding=UTF-8",
    "-Djava.locale.providers=SPI,CLDR",
    "-Djna.nosys=true",
    "-Dio.netty.noUnsafe=true",
    "-Dio.netty.noKeySetOptimization=true",
    "-Dio.netty.recycler.maxCapacityPerThread=0",
    "-Dio.netty.allocator.numDirectArenas=0",
    "-Dlog4j.shutdownHookEnabled=false",
    "-Dlog4j2.disable.jmx=true",
    "-Dorg.apache.lucene.store.MMapDirectory.sharedArenaMaxPermits=1",
    "-Dopensearch.distribution.type=tar",
    "-Dopensearch.bundled_jdk=false",
)

_SETTINGS = {
    "node.name": "ranktrial",
    "network.host": "127.0.0.1",
    "transport.port": 0,
    # A laptop's disk is often past the watermarks, which would make every index read-only.
    "cluster.routing.allocation.disk.threshold_enabled": False,
    # This breaker counts garbage as used, which the parallel collector leaves until the heap is full.
    "indices.breaker.total.use_real_memory": False,
    # Tracking each search's processor time and memory costs a twentieth of that time, and nothing reads the result.
    "task_resource_tracking.enabled": False,
    # Each word of a query is a clause for each field, so the default of 1,024 refuses a document as a query.
    "indices.query.bool.max_clause_count": 65_536,
}

_LOGGING = """\
status = error
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%-5p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def launch_node(
    installation: Installation,
    folder: Path,
    log: Path,
    *,
    cluster_name: str,
    heap: str,
    settings: Mapping[str, object],
    jvm_options: Sequence[str] = (),
) -> subprocess.Popen[bytes]:
    """Start a node that keeps its config, data and temporary files in `folder`."""
    _prepare_node_folder(folder, settings)
    command = [
        str(installation.java),
        f"-Xms{heap}",
        f"-Xmx{heap}",
        *_JVM_OPTIONS,
        *jvm_options,
        f"-XX:ErrorFile={folder / 'logs' / 'crash.log'}",
        f"-Djava.io.tmpdir={folder / 'tmp'}",
        f"-Dopensearch.path.home={installation.opensearch}",
        f"-Dopensearch.path.conf={folder / 'config'}",
        *("-cp", "lib/*", "org.opensearch.bootstrap.OpenSearch"),
        f"-Ecluster.name={cluster_name}",  # On the command line, it identifies the process as ours.
    ]
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            cwd=installation.opensearch,
            env={"LC_ALL": "C.UTF-8"},  # The caller's secrets and Java options must not reach the node.
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            umask=0o022,
            **as_node_user(),
        )


def _prepare_node_folder(folder: Path, settings: Mapping[str, object]) -> None:
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    for name in ("config", "data", "logs", "tmp"):
        make_node_folder(folder / name)
    paths = {"path.data": [str(folder / "data")], "path.logs": str(folder / "logs")}
    files = {
        "opensearch.yml": json.dumps({**_SETTINGS, **paths, **settings}, indent=2, ensure_ascii=False),
        "log4j2.properties": _LOGGING,
    }
    for name, text in files.items():
        # The file is moved into place, because root must not follow a link in a folder that the node owns.
        draft = folder / name
        draft.write_text(text, encoding="utf-8")
        draft.chmod(0o644)
        draft.replace(folder / "config" / name)


class _IdleClock:
    """A measure of the time since a process last held the use lock or the node had any traffic."""

    def __init__(self, layout: Layout, node: NodeRecord) -> None:
        self._layout, self._probes = layout, Probes(layout, node)
        self._signs_of_use: object = None
        self._last_use = self._last_check = time.monotonic()

    def is_check_due(self, limit_seconds: float) -> bool:
        return time.monotonic() - self._last_check >= min(limit_seconds / 4, _LONGEST_CHECK_INTERVAL_SECONDS)

    def idle_seconds(self) -> float:
        use_lock = self._layout.use_lock
        held = is_locked(use_lock)
        signs = (use_lock.exists() and use_lock.stat().st_mtime_ns, self._probes.traffic())
        self._last_check = time.monotonic()
        if held or signs != self._signs_of_use:
            self._signs_of_use, self._last_use = signs, self._last_check
        return self._last_check - self._last_use


def _launch(layout: Layout, heap: str, idle_minutes: float) -> tuple[NodeRecord, subprocess.Popen[bytes]]:
    last = NodeRecord.read(layout)
    cluster_name = last.cluster_name if last else f"ranktrial-{secrets.token_hex(8)}"
    port = free_port(preferred=last.port if last else None)
    if layout.log.exists():  # It may say why the last node died.
        layout.log.replace(layout.log.with_name("node.previous.log"))
    layout.bound_ports.unlink(missing_ok=True)
    login = EngineLogin.read(layout) or EngineLogin.create(layout)
    jvm = launch_node(
        layout.installation,
        layout.folder,
        layout.log,
        cluster_name=cluster_name,
        heap=heap,
        settings={
            "discovery.type": "single-node",
            "http.port": port,
            "node.portsfile": True,
            "plugin.mandatory": [PLUGIN_NAME],
        },
        jvm_options=[login.jvm_option],
    )
    node = NodeRecord(str(layout.folder), cluster_name, port, jvm.pid, idle_minutes)
    try:
        node.write(layout)
    except OSError:  # Without a record, nothing could ever stop the node.
        jvm.kill()
        raise
    return node, jvm


def _watch(layout: Layout, node: NodeRecord, jvm: subprocess.Popen[bytes] | None) -> None:
    clock = _IdleClock(layout, node)
    while not _ends_within_a_tick(node, jvm):
        record = NodeRecord.read(layout)
        if record is None or record.cluster_name != node.cluster_name:
            node.kill()  # The home is gone, and a clean shutdown would write into it again.
            return
        limit = record.idle_minutes * 60
        if clock.is_check_due(limit) and clock.idle_seconds() >= limit:
            # The lock ensures that no command gets the URL of a node that is stopping.
            with suppress(Timeout), FileLock(layout.control_lock, timeout=0):
                if clock.idle_seconds() >= limit:
                    node.terminate()


def _ends_within_a_tick(node: NodeRecord, jvm: subprocess.Popen[bytes] | None) -> bool:
    """Wait one tick, and return whether the node has ended. An adopted node is not our child, so it has no `jvm`."""
    if jvm is None:
        time.sleep(_TICK_SECONDS)
        return not node.is_running()
    with suppress(subprocess.TimeoutExpired):
        jvm.wait(_TICK_SECONDS)
    return jvm.returncode is not None


def _supervise(layout: Layout, heap: str, idle_minutes: float) -> None:
    node, jvm = running_node(layout), None
    if node is None:
        node, jvm = _launch(layout, heap, idle_minutes)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):  # The command waits for this output to close.
        os.dup2(nowhere, stream.fileno())
    try:
        _watch(layout, node, jvm)
    finally:
        node.terminate()
        if jvm:
            jvm.wait()
        remove_if_abandoned(Path(node.folder))


def main(home: str, heap: str, idle_minutes: str) -> None:
    if os.fork():  # This leaves the command's process tree, which launchers such as Ray kill whole.
        os._exit(0)
    layout = Layout(Path(home))
    try:
        with FileLock(layout.supervisor_lock, timeout=15, mode=0o600):
            _supervise(layout, heap, float(idle_minutes))
    except Timeout:
        sys.exit("another machine or container is running it from the same folder")


if __name__ == "__main__":
    main(*sys.argv[1:])
