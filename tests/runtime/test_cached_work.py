"""The wrapper that searches, embeddings, rerankers and judges share."""

import threading
from contextlib import closing

import pytest

from ranktrial.runtime.cache import Cache
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.work import Progress


@pytest.fixture
def cache(tmp_path):
    with closing(Cache(tmp_path / "work.sqlite", Progress())) as opened:
        yield opened


@pytest.mark.parametrize("concurrency", [1, 3])
def test_only_missing_items_are_done_and_they_fill_whole_batches(cache, concurrency):
    batches = []

    def shout(words):
        batches.append(words)
        return [word.upper() for word in words]

    cache.put({"b": "stored", "d": 4})  # The second has the wrong shape.
    work = CachedWork(shout, lambda word: None if word == "e" else word, cache, str, batch=2, concurrency=concurrency)
    results = list(work.results("abcde"))
    assert results == [("a", "A", False), ("b", "stored", True), *((word, word.upper(), False) for word in "cde")]
    assert sorted(batches) == [["a", "c"], ["d", "e"]]
    assert [word for word, _, is_stored in work.results("abcde") if not is_stored] == ["e"]
    assert (list(work.fresh_results("b")), cache.get(["b"], str)) == (["B"], {"b": "B"})


def test_a_result_is_stored_even_if_an_earlier_item_fails(cache):
    second_is_stored = threading.Event()

    def do(words):
        if words == ["a"]:
            assert second_is_stored.wait(10)
            raise LookupError
        if words == ["c"]:  # The same thread did "b".
            second_is_stored.set()
        return words

    with pytest.raises(LookupError):
        list(CachedWork(do, str, cache, str, concurrency=2).results("abc"))
    assert cache.get(["a", "b"], str) == {"b": "b"}
