from contextlib import closing
from pathlib import Path
from random import Random

from ranktrial.runtime.cache import Cache
from ranktrial.runtime.work import Progress


def test_entries_of_any_size_outlive_a_damaged_header():
    sizes = [0, 1, 200, *range(4040, 4070), *range(8130, 8160), 12_000, 100_000]
    entries, path = {f"key {size}": Random(size).randbytes(size) for size in sizes}, Path("vectors.sqlite")
    with closing(Cache(path, Progress())) as cache:
        cache.put(entries)
    path.write_bytes(b"junk" + path.read_bytes()[4:])
    with closing(Cache(path, Progress())) as cache:
        assert cache.get(list(entries), bytes) == entries
    assert list(Path().glob("*.damaged-*")) == []
