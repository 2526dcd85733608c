"""Finding which of a hit's several ids the labels name, such as a chunk's own, its document's or its file's.

A hit list is stored with its hits' other ids and knows nothing of the labels, so the choice is made afresh from cached
and resumed lists too. An id is chosen only if no other is labelled, so jobs with the same labels cannot choose
differently while they find anything labelled.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

from ranktrial.backends.outside.hits import UUID_FORM, HitShape
from ranktrial.core.labels import Qrels
from ranktrial.core.records import Query
from ranktrial.core.warnings import note
from ranktrial.errors import InputError, some_of
from ranktrial.retrieval.searcher import HitList, Retrieved

Results = Iterable[tuple[Query, HitList, bool]]


class _OtherIdIsLabelled(Exception):
    """The labels name the ids at a path, which is this exception's message."""


def search_by_labelled_id(search: Callable[[HitShape], Retrieved], shape: HitShape) -> Retrieved:
    """Run a search, and run it again if an `IdCheck` finds that the labels name another of its hits' ids."""
    try:
        return search(shape)
    except _OtherIdIsLabelled as other:
        path = str(other)
    note(f"The labels name the hits' {path}, so {shape.place} took that as their id.")
    return search(replace(shape, labelled_id=path))


class IdCheck:
    """A check of one search's ids against the labels."""

    def __init__(self, shape: HitShape, qrels: Qrels) -> None:
        self._shape, self._qrels = shape, qrels

    @cached_property
    def _labelled(self) -> set[str]:
        return {doc for grades in self._qrels.values() for doc in grades}

    def checked(self, results: Results) -> Results:
        """Yield the results, and raise if the labels name another id, or if it cannot be told which they name.

        A number may be a labelled id by chance. So it counts only for its own query, and never decides the choice.
        """
        n_judged, n_judged_by_other, with_uuids = 0, Counter[str](), set[str]()
        for query, hits, is_earlier in results:
            grades = self._qrels.get(query.id, {})
            n_judged += len(grades.keys() & hits.ids)
            for path, ids in (hits.other_ids or {}).items():
                self._check_other_ids(path, ids)
                n_judged_by_other[path] += len(grades.keys() & ids)
                if UUID_FORM.fullmatch(ids[0]):
                    with_uuids.add(path)
            yield query, hits, is_earlier
        for path, count in n_judged_by_other.most_common(1):
            if count > 2 * n_judged:
                raise self._unclear(f"more are labelled by their {path} than by their usual id", path)
        if with_uuids and not n_judged and self._labelled and all(map(UUID_FORM.fullmatch, self._labelled)):
            raise self._unclear("none is labelled, as when random ids are made anew", min(with_uuids))

    def _check_other_ids(self, path: str, ids: list[str]) -> None:
        named = sorted(self._labelled.intersection(ids))
        chosen = self._shape.labelled_id
        if named and chosen:
            raise self._unclear(f"the labels name both their {chosen} and their {path} ({some_of(named, 2)})", chosen)
        if not all(map(str.isdecimal, named)):
            raise _OtherIdIsLabelled(path)

    def _unclear(self, cause: str, path: str) -> InputError:
        place = self._shape.place
        return InputError(
            f"The hits of {place} have several ids, and {cause}. "
            f"Give only the id that the labels name, or choose it, as in {place}.id={path}."
        )
