"""The process that outlives a command: `python -m ... HOME HEAP IDLE_MINUTES`.

It launches the node, or adopts one whose supervisor was killed, and then closes its output to signal that.
It stops the node when the node has been idle for too long or its home is gone, and it ends when the node does.
"""

import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ranktrial.backends.local_node.jvm import launch_node
from ranktrial.backends.local_node.layout import Layout
from ranktrial.backends.local_node.login import PLUGIN_NAME, EngineLogin
from ranktrial.backends.local_node.placement import remove_if_abandoned
from ranktrial.backends.local_node.ports import free_port
from ranktrial.backends.local_node.probes import Probes
from ranktrial.backends.local_node.record import NodeRecord, running_node
from ranktrial.runtime.locks import is_locked

_TICK_SECONDS = 0.5
_LONGEST_CHECK_INTERVAL_SECONDS = 15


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


def _close_output() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())


def _supervise(layout: Layout, heap: str, idle_minutes: float) -> None:
    node, jvm = running_node(layout), None
    if node is None:
        node, jvm = _launch(layout, heap, idle_minutes)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _close_output()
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
