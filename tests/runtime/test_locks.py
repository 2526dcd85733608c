"""A shared lock keeps eviction away for exactly as long as somebody holds it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from ranktrial.runtime.home import alone, is_locked, marked_in_use

HOLD = """
import sys
from pathlib import Path
from ranktrial.runtime.home import marked_in_use
with marked_in_use(path := Path(sys.argv[1])):
    path.read_bytes()
    print("holding", flush=True)
    input()
"""


@pytest.fixture
def lock(tmp_path):
    return tmp_path / "locks" / "index.use"


def is_free(lock):
    with alone(lock) as free:
        return free


def test_a_holder_keeps_the_lock_when_it_reads_the_file_and_loses_it_when_killed(lock):
    with subprocess.Popen([sys.executable, "-c", HOLD, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"holding\n"
        assert not is_free(lock)
        holder.kill()
    assert is_free(lock)


def test_another_thread_sees_the_lock_until_the_last_holder_leaves(lock):
    with ThreadPoolExecutor(1) as other:
        with marked_in_use(lock):
            with marked_in_use(lock):
                assert not other.submit(is_free, lock).result()
            assert not other.submit(is_free, lock).result()
        assert other.submit(is_free, lock).result()


def test_only_a_holder_changes_the_time_of_last_use(lock):
    assert is_free(lock)
    os.utime(lock, (1, 1))
    assert (is_free(lock), is_locked(lock), lock.stat().st_mtime) == (True, False, 1)
    with marked_in_use(lock):
        pass
    assert lock.stat().st_mtime > 1


def test_a_check_creates_nothing_and_distinguishes_an_exclusive_holder(lock):
    assert not is_locked(lock)
    assert not lock.parent.exists()
    with marked_in_use(lock):
        assert (is_locked(lock), is_locked(lock, exclusively=True)) == (True, False)
    with FileLock(lock):
        assert (is_locked(lock), is_locked(lock, exclusively=True)) == (True, True)
