"""Under an alias two indexes may use one id, and a rating that names an index belongs to that index alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ranktrial.core.labels import id_within


@dataclass(frozen=True)
class RatedIndexes:
    """A hit keeps its id unless another index has claimed it. Then it is called index/id."""

    by_query: Mapping[str, Mapping[str, str]]
    """By query and document: the index that the rating names."""

    @classmethod
    def among(
        cls, named: Mapping[str, Mapping[str, str]], alias: str, behind: Collection[str]
    ) -> "RatedIndexes | None":
        """None where the ratings are of other indexes, as after a reindex, or all of the only one. Ids then decide."""
        by_query = {
            qid: {doc: index for doc, index in docs.items() if index != alias or alias in behind}
            for qid, docs in named.items()
        }
        rated = {index for docs in by_query.values() for index in docs.values()}
        return None if rated.isdisjoint(behind) or len({*rated, *behind}) == 1 else cls(by_query)

    def names(self, qid: str, ids: Sequence[str], indexes: Sequence[str]) -> list[str]:
        claimed = dict(self.by_query.get(qid, {}))
        return [
            doc if claimed.setdefault(doc, index) == index else id_within(index, doc)
            for doc, index in zip(ids, indexes, strict=True)
        ]

    def may_name(self, doc: str, index: str) -> bool:
        """Whether the bare id can stand for the document of this index."""
        return self._first_claims.get(doc, index) == index

    @cached_property
    def _first_claims(self) -> dict[str, str]:
        return {doc: index for docs in reversed(list(self.by_query.values())) for doc, index in docs.items()}
