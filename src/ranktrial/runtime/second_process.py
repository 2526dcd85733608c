"""A Python process that takes work off this one, and imports what that needs while this one does the same.

multiprocessing would run the user's main script again, and take longer to start than this takes to import.
"""

import gc
import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

T = TypeVar("T")


class SecondProcess:
    """With none, the work is done here."""

    def __init__(self, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self._process = process

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """What it gives waits for the result, and must be called before more work is started.

        `work` must be safe to repeat: whatever goes wrong there, it is done here, where errors are seen.
        """
        with self._dropped_at_a_fault():
            if self._process and (requests := self._process.stdin):
                requests.write(pickle.dumps(work, pickle.HIGHEST_PROTOCOL))
                requests.flush()
        return partial(self._result_of, work)

    def _result_of(self, work: Callable[[], T]) -> T:
        with self._dropped_at_a_fault():
            if self._process and (replies := self._process.stdout):
                result: T = pickle.load(replies)
                return result
        return work()

    @contextmanager
    def _dropped_at_a_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._process = None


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


def collect_rarely() -> None:
    """For a process of our own. Imports and scoring make many objects and next to no garbage."""
    gc.set_threshold(1_000_000, 10, 10)


def _serve(modules: Sequence[str]) -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    collect_rarely()
    for module in modules:
        importlib.import_module(module)
    while True:  # Until its input ends, which raises.
        replies.write(pickle.dumps(pickle.load(sys.stdin.buffer)(), pickle.HIGHEST_PROTOCOL))
        replies.flush()


if __name__ == "__main__":
    _serve(sys.argv[1:])
