"""A Python process that takes work off this one, and imports what that needs while this one does the same.

multiprocessing would run the user's main script again, and take longer to start than this takes to import.
"""

import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


class SecondProcess:
    """With none, the work is done here."""

    def __init__(self, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self._process, self._lock = process, threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def call(self, work: Callable[[], T]) -> T:
        """`work` must be safe to repeat: whatever goes wrong there, it is done here, where errors are seen."""
        with self._lock:
            if (process := self._process) is not None:
                assert process.stdin and process.stdout
                try:
                    process.stdin.write(pickle.dumps(work, pickle.HIGHEST_PROTOCOL))
                    process.stdin.flush()
                    result: T = pickle.load(process.stdout)
                    return result
                except Exception:  # It ends at any fault.
                    self._process = None
        return work()


@contextmanager
def second_process(modules: Sequence[str]) -> Iterator[SecondProcess]:
    """The terminal's Ctrl-C does not reach it. It ends with this block, or once this process is gone."""
    process = None
    with suppress(OSError):
        if (os.cpu_count() or 1) > 1:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *modules],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
    try:
        yield SecondProcess(process)
    finally:
        if process is not None:
            process.kill()
            process.communicate()


def _serve(modules: Sequence[str]) -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.set_threshold(200_000, 20, 20)
    for module in modules:
        importlib.import_module(module)
    while True:  # Until its input ends, which raises.
        replies.write(pickle.dumps(pickle.load(sys.stdin.buffer)(), pickle.HIGHEST_PROTOCOL))
        replies.flush()


if __name__ == "__main__":
    _serve(sys.argv[1:])
