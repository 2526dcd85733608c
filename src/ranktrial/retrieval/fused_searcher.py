"""Fuses several searches into one."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

from ranktrial.core.records import Json, Query
from ranktrial.errors import counted, some_of
from ranktrial.retrieval.fusion import Fusion
from ranktrial.retrieval.searcher import Retrieved, Searcher


@dataclass(frozen=True)
class FusedSearcher:
    """A search that runs several others and fuses their rankings."""

    parts: Sequence[tuple[Searcher, int | None]]
    """The searches, each with its own depth if it has one."""
    fusion: Fusion

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        parts = [searcher.search(queries, own_depth or depth) for searcher, own_depth in self.parts]
        qids = [query.id for query in queries]
        warnings = [warning for part in parts for warning in part.warnings]
        unscored = [qid for qid in qids if any(qid in part.unscored for part in parts)]
        if unscored and self.fusion.method != "rrf":
            warnings.append(
                f"For {counted(len(unscored), 'query', 'queries')} ({some_of(unscored, 3)}), a search's scores do not "
                f"match its order, as after a sort, so {self.fusion.method} used its ranks. rrf needs no scores."
            )
        first, *others = dict.fromkeys(phrase for part in parts for phrase in part.timed)
        requests: dict[str, Json] = {qid: {} for qid in qids}
        for part in parts:
            for qid in qids:
                requests[qid] |= part.requests.get(qid, {})
        return Retrieved(
            run=self.fusion.apply([part.run for part in parts]).cut(depth),
            milliseconds={qid: sum(part.milliseconds[qid] for part in parts) for qid in qids},
            timed=(f"{first}, added up over the searches", *others),
            requests=requests,
            cached=set.intersection(*(part.cached for part in parts)),
            warnings=warnings,
            titles={doc: title for part in reversed(parts) for doc, title in part.titles.items()},
            passages={qid: dict(ChainMap(*(part.passages.get(qid, {}) for part in parts))) for qid in qids},
            timed_earlier={qid for part in parts for qid in part.timed_earlier},
        )
