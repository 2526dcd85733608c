"""What the throwaway servers share: a folder, an installation, ports, and waiting for a start."""

import shutil
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

from ranktrial.backends.local_node.layout import Installation, make_readable_folder
from ranktrial.backends.local_node.lifecycle import install
from ranktrial.backends.local_node.node import free_port
from ranktrial.backends.local_node.supervisor import launch_node
from ranktrial.runtime.work import Progress

# Tests wait on start-up, not on throughput.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")


@contextmanager
def scratch_folder():
    """Unlike pytest's folders, one that an unprivileged user can enter."""
    folder = Path(tempfile.mkdtemp(prefix="ranktrial-test-", dir="/tmp")).resolve()
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def scratch_installation(folder):
    """The local engine's OpenSearch and JDK, linked from the package cache."""
    installation = Installation(folder / "opensearch")
    install(installation, Progress())
    return installation


def free_ports(count):
    ports = set()
    while len(ports) < count:
        ports.add(free_port())
    return list(ports)


@contextmanager
def opensearch_node(installation, folder, settings):
    """Yields the process, which logs to `folder / "node.log"`."""
    make_readable_folder(folder)
    process = launch_node(
        installation,
        folder,
        folder / "node.log",
        cluster_name=folder.parent.name,
        heap="384m",
        settings=settings,
        jvm_options=QUICK_START,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def await_start(is_ready, logs_by_process, seconds=300):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError, HTTPException):
            if is_ready():
                return
        for process, log in logs_by_process.items():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{log.read_text()[-4000:]}")
        time.sleep(0.2)
