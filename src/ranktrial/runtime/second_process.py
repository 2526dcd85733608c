"""A Python process that takes work off this one, and imports what that needs while this one does the same.

It makes a sweep whose results are cached about a sixth faster. multiprocessing would run the user's main script again,
and take longer to start than this takes to import.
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
from functools import partial
from typing import IO, Any, TypeVar

T = TypeVar("T")


class SecondProcess:
    """A process that does one piece of work at a time. Where there is none, the work is done in this one."""

    def __init__(self, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self._process, self._turn = process, threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self, work: Callable[[], T], portable: bool = True) -> Callable[[], T]:
        """Start work, and return a function that waits for it. No other work starts until that has been called.

        `work` must be safe to repeat: whatever goes wrong there, it is done here, where errors are seen.
        """
        request = None
        with suppress(Exception):
            request = pickle.dumps(work, pickle.HIGHEST_PROTOCOL) if portable and self._process else None
        self._turn.acquire()
        with self._dropped_at_a_fault():
            if request and self._process and self._process.stdin:
                _send(request, self._process.stdin)
        return partial(self._result_of, work, was_sent=request is not None)

    def _result_of(self, work: Callable[[], T], was_sent: bool) -> T:
        try:
            with self._dropped_at_a_fault():
                if was_sent and self._process and self._process.stdout:
                    result: T = _received(self._process.stdout)
                    return result
            return work()
        finally:
            self._turn.release()

    @contextmanager
    def _dropped_at_a_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._process = None


def start_module(name: str, *arguments: str) -> "subprocess.Popen[bytes]":
    """Run a module in a process that finds the same packages, talks through pipes, and is out of Ctrl-C's reach."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name, *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


@contextmanager
def second_process(modules: Sequence[str]) -> Iterator[SecondProcess]:
    """Start the process, which Ctrl-C does not reach. It ends with this block, or once this process is gone."""
    process = None
    with suppress(OSError):
        if (os.cpu_count() or 1) > 1:
            process = start_module(__name__, *modules)
    try:
        yield SecondProcess(process)
    finally:
        if process is not None:
            process.kill()
            process.communicate()


def collect_rarely() -> None:
    """Put off garbage collection in a process of our own, which makes a cached sweep over a tenth faster."""
    gc.set_threshold(1_000_000, 10, 10)


def _serve(modules: Sequence[str]) -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    collect_rarely()
    for module in modules:
        importlib.import_module(module)
    while True:  # Until its input ends, which raises.
        _send(pickle.dumps(_received(sys.stdin.buffer)(), pickle.HIGHEST_PROTOCOL), replies)


def _send(pickled: bytes, pipe: IO[bytes]) -> None:
    """Send the bytes as one piece, so that the sender does not wait while they are unpickled."""
    pickle.dump(pickled, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _received(pipe: IO[bytes]) -> Any:
    return pickle.loads(pickle.load(pipe))


if __name__ == "__main__":
    _serve(sys.argv[1:])
