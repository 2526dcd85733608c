"""Turns hits that are texts into spans, by locating them in the corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ranktrial.core.records import Query
from ranktrial.datasets.placing.placed_hits import HitLocator
from ranktrial.retrieval.rankings import Ranking, run_in_order
from ranktrial.retrieval.searcher import Retrieved, Searcher

T = TypeVar("T")


@dataclass(frozen=True)
class LocatingSearcher:
    """A search whose hits are spans, around one whose hits may be texts."""

    searcher: Searcher
    locator: HitLocator
    name: str

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        found = self.searcher.search(queries, depth)
        rankings: dict[str, Ranking] = {}
        passages = {}
        titles: dict[str, str] = {}
        for qid, hits in found.run.hits().items():
            scores = dict(hits)
            hit_by_span: dict[str, str] = {}
            for span, doc in zip(self.locator.locate(qid, scores), scores, strict=True):
                hit_by_span.setdefault(span, doc)  # Two texts may be located at the same span.
            rankings[qid] = list(hit_by_span), [scores[doc] for doc in hit_by_span.values()]
            passages[qid] = _renamed(found.passages.get(qid, {}), hit_by_span)
            titles |= _renamed(found.titles, hit_by_span)
        run, unscored = run_in_order(rankings)
        warnings = [*found.warnings, *self.locator.warnings(self.name)]
        return replace(
            found, run=run, unscored=found.unscored | unscored, passages=passages, titles=titles, warnings=warnings
        )


def _renamed(by_id: Mapping[str, T], old_ids: Mapping[str, str]) -> dict[str, T]:
    return {new: by_id[old] for new, old in old_ids.items() if old in by_id}
