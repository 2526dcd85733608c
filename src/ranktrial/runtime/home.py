"""The home folder, which holds the local engine and the caches, and the locks that show what in it is in use.

No other user can read the folder. The system releases a lock when its holder dies, however it dies.

The locks use flock, because filelock's ReadWriteLock could let something be evicted while it is in use. That lock is
lost when its holder reads the lock file, as a scan of a corpus folder may, and is invisible to an earlier release
that shares the home.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

if sys.platform != "win32":
    import fcntl

ENGINE_ACCOUNT = 65_529
"""The user and group id that root runs the local engine as. Neither Debian nor systemd assigns it to anybody."""
PAID_WORK_FILE = "judgments.sqlite"
_FOLDERS = ("cache", "checkpoints", "locks", "sheets")
_OWN_NAMES = (*_FOLDERS, "engine", "engine-control", "engine-use", "judgments")


def ranktrial_home() -> Path:
    """Return $RANKTRIAL_HOME, or else a folder in the user's cache, after making it private."""
    chosen = os.environ.get("RANKTRIAL_HOME")
    home = (Path(chosen).expanduser() if chosen else user_cache_path("ranktrial")).resolve()
    with suppress(OSError):  # Whatever needs to write there explains that it cannot.
        make_private(home)
    return home


def make_private(home: Path) -> None:
    """Close the home to other users. A folder that has other uses too, such as /tmp, stays open around our files."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform == "win32" or _is_private(home):
        return
    if is_only_a_home(home):
        home.chmod(0o700)
        return
    for name in _FOLDERS:
        (home / name).mkdir(mode=0o700, exist_ok=True)
    # SQLite gives a database's side files the permissions of the database.
    if not (home / PAID_WORK_FILE).exists():
        (home / PAID_WORK_FILE).touch(mode=0o600)
    for path in (*(home / name for name in _FOLDERS), *home.glob("judgments.*")):
        if not (path.is_symlink() or _is_private(path)):
            path.chmod(path.stat().st_mode & 0o700)


def is_only_a_home(folder: Path) -> bool:
    """Return whether the folder is this user's and holds only ranktrial's files, so that we may set its permissions."""
    found = folder.stat()
    is_ours = found.st_uid == os.geteuid() and not found.st_mode & stat.S_ISVTX
    return is_ours and all(path.name.partition(".")[0] in _OWN_NAMES for path in folder.iterdir())


def _is_private(path: Path) -> bool:
    found = path.stat()
    return not found.st_mode & (0o007 if found.st_gid == ENGINE_ACCOUNT else 0o077)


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
