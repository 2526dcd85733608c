"""Ratings that name an index. Under an alias two indexes may share an id, and such a rating belongs to only one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ranktrial.core.labels import id_within
from ranktrial.errors import some_of

RatedIndexNames = Mapping[str, Mapping[str, str]]
"""The index that each rating names, by query and then by document."""


@dataclass(frozen=True)
class RatedIndexes:
    """The naming of hits under an alias. A hit keeps its id, or becomes index/id if another index has that id."""

    by_query: RatedIndexNames

    @classmethod
    def among(cls, named: RatedIndexNames, searched: Collection[str]) -> "RatedIndexes | None":
        """Return the ratings' indexes that matter to a search of these indexes, or None if ids alone decide.

        A rating of an index that is not searched, as after a reindex, counts by its id alone.
        """
        by_query = {
            qid: {
                doc: index
                for doc, index in docs.items()
                if index in searched or any(id_within(other, doc) in docs for other in searched)
            }
            for qid, docs in named.items()
        }
        rated = _indexes_in(by_query)
        return None if not rated or len({*rated, *searched}) == 1 else cls(by_query)

    def names(self, qid: str, ids: Sequence[str], indexes: Sequence[str]) -> list[str]:
        """Return each hit's name. The plain id goes to the rated index, or else to the first hit that has it."""
        claimed = dict(self.by_query.get(qid, {}))
        names = []
        for doc, index in zip(ids, indexes, strict=True):
            owner = claimed.setdefault(doc, index)
            names.append(doc if owner == index else id_within(index, doc))
        return names

    def may_name(self, doc: str, index: str) -> bool:
        """Return whether the plain id can stand for the document in this index."""
        return self._first_rated_index.get(doc, index) == index

    @cached_property
    def _first_rated_index(self) -> dict[str, str]:
        return {doc: index for docs in reversed(list(self.by_query.values())) for doc, index in docs.items()}


def other_index_warnings(named: RatedIndexNames, name: str, searched: Collection[str]) -> list[str]:
    """Warn if some ratings name an index that is not searched. If all do, that is taken for a reindex."""
    rated = _indexes_in(named)
    others = sorted(rated - {name, *searched})
    if rated.isdisjoint(searched) or not others:
        return []
    return [
        f"Some ratings name an index that '{name}' does not search ({some_of(others, 3)}). They count by id, as "
        "after a reindex. If they are of other documents, remove them."
    ]


def _indexes_in(named: RatedIndexNames) -> set[str]:
    return {index for docs in named.values() for index in docs.values()}
