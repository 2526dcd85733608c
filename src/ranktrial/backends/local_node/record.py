"""The record of the last node that was launched, and whether that same process still runs."""

import json
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Self

import psutil

from ranktrial.backends.local_node.layout import Layout
from ranktrial.backends.local_node.login import EngineLogin
from ranktrial.errors import EngineError

_CLEAN_SHUTDOWN_SECONDS = 30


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
