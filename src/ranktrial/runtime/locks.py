"""Shared locks that show what is in use. The system releases a lock when its holder dies, however it dies.

They use flock, because filelock's ReadWriteLock could let something be evicted while it is in use. That lock is
lost when its holder reads the lock file, as a scan of a corpus folder may, and is invisible to an earlier release
that shares the home.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


@contextmanager
def shared_lock(path: Path) -> Iterator[None]:
    """Hold the lock along with any other holders. Releasing it touches the file, which records the last use."""
    if sys.platform == "win32":
        yield
        return
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        try:
            yield
        finally:
            os.utime(file.fileno())
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing the file is not enough once the process has forked.


@contextmanager
def marked_in_use(path: Path) -> Iterator[None]:
    """Hold a shared lock if its file can be written. A read-only home needs none, since nothing is evicted from it."""
    with ExitStack() as holding:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            holding.enter_context(shared_lock(path))
        yield


@contextmanager
def alone(path: Path) -> Iterator[bool]:
    """Yield whether the lock is free, without waiting. If it is, nobody else can take it until the block ends."""
    if sys.platform == "win32":
        yield True
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
            return
        try:
            yield True
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(path: Path, *, exclusively: bool = False) -> bool:
    """Return whether anybody holds the lock, without creating or touching its file."""
    try:
        with path.open("r+") as file:
            # Only an exclusive holder blocks a shared attempt, so two such checks never see each other.
            fcntl.flock(file, (fcntl.LOCK_SH if exclusively else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False
