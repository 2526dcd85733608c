"""What is remembered of the last node launched, and whether that very process still runs."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ranktrial.backends.local_node.layout import Layout
from ranktrial.backends.local_node.login import EngineLogin

_CLEAN_SHUTDOWN_SECONDS = 30


@dataclass(frozen=True)
class NodeRecord:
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
        # A copied home must not take the original's node for its own.
        return record if record.folder == str(layout.folder) else None

    def write(self, layout: Layout) -> None:
        draft = layout.record.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(layout.record)

    def url(self, login: EngineLogin | None = None) -> str:
        return f"http://{login.in_a_url}@127.0.0.1:{self.port}" if login else f"http://127.0.0.1:{self.port}"

    def demands(self, login: EngineLogin | None) -> bool:
        """Whether the running node was launched with this login."""
        return login is not None and login.jvm_option.encode() in _command_line(self.pid)

    def is_running(self) -> bool:
        """A recycled pid does not count: the process must bear the unique cluster name."""
        return f"cluster.name={self.cluster_name}".encode() in _command_line(self.pid)

    def terminate(self) -> None:
        if not self._end_with(signal.SIGTERM):
            self.kill()

    def kill(self) -> None:
        self._end_with(signal.SIGKILL)

    def _end_with(self, signal_number: int) -> bool:
        if self.is_running():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)
        return wait_until(lambda: not self.is_running(), _CLEAN_SHUTDOWN_SECONDS)


def running_node(layout: Layout) -> NodeRecord | None:
    record = NodeRecord.read(layout)
    return record if record and record.is_running() else None


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _command_line(pid: int) -> bytes:
    if not Path("/proc/self").exists():  # macOS
        listing = ["/bin/ps", "-ww", "-o", "command=", "-p", str(pid)]
        return subprocess.run(listing, capture_output=True, check=False).stdout
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""
