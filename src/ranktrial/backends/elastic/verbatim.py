"""Searches sent as production sends them, and how their hits differ from the repeatable ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ranktrial.backends.elastic.msearch import Response
from ranktrial.backends.elastic.sizing import DEFAULT_SIZE
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.vectors import HIT_LIMIT
from ranktrial.core.records import Json, Query
from ranktrial.errors import counted, some_of
from ranktrial.retrieval.answers import TOP, HitList


@dataclass
class VerbatimSearch:
    """One query's search, sent once as it was written, whose hits keep the engine's order."""

    query: Query
    body: Json
    target: Target
    depth: int
    size: int | None
    """The search.depth that the user set, if any. It is the size of a body that has none."""
    found: HitList | None = None

    def __post_init__(self) -> None:
        self.depth = min(self.depth, self.body.get(HIT_LIMIT, self.depth))

    def request(self) -> Json:
        """Return the body to send, changed only so that it has a size and returns ids."""
        body = {key: value for key, value in self.body.items() if key != HIT_LIMIT}
        if body.get("stored_fields") == "_none_":  # It would hide the ids.
            del body["stored_fields"]
        return ({"size": self.size} if self.size else {}) | body | self.target.also_returning_ids(body)

    def take(self, response: Response) -> None:
        """Read the response, and set `found`."""
        hits = response.hits.hits
        scores: dict[str, float | None] = {}
        for doc, hit in zip(self.target.ids_of(self.query.id, hits), hits, strict=True):
            if doc not in self.query.excluded and doc not in scores and len(scores) < self.depth:
                scores[doc] = None if self.body.get("sort") else hit.score
        remarks = []
        size = self.request().get("size", DEFAULT_SIZE)
        if len(scores) < self.depth and str(len(hits)) == str(size):  # The size may be written as a string.
            remarks.append(
                f"the list ends at the request's size, {size}, so no measure sees more. "
                "Keep search.depth and metrics.measures within it, or raise the template's size."
            )
        self.found = HitList(list(scores), list(scores.values()), response.took, remarks)


def difference_from_production(ours: Mapping[str, Sequence[str]], verbatim: Mapping[str, Sequence[str]]) -> str | None:
    """Return a sentence on how two sets of top tens differ, or None if they do not. Both are keyed by query id."""
    tops = {qid: (ours[qid][: min(TOP, len(ids) or TOP)], ids[:TOP]) for qid, ids in verbatim.items()}
    differing = [qid for qid, (one, other) in tops.items() if list(one) != list(other)]
    if not differing:
        return None
    other_hits = sum({*tops[qid][0]} != {*tops[qid][1]} for qid in differing)
    shared = sum(len({*one} & {*other}) for one, other in tops.values())
    share = shared / sum(max(map(len, top)) for top in tops.values())
    return (
        f"the top ten of {len(differing)} of the {counted(len(tops), 'query', 'queries')} tried "
        f"({some_of(differing, 3)}) is not what production gets: {other_hits} with other hits, "
        f"{len(differing) - other_hits} in another order, and {share:.0%} "
        "of all hits in common. ranktrial scores over all shards and breaks ties by id. "
        "To evaluate production as it is, set search.verbatim=true."
    )
