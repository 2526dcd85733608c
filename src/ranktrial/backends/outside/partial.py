"""The signs by which a search service says that its reply holds only a part of the results."""

from collections.abc import Mapping
from typing import Any

from ranktrial.backends.outside.hits import JsonPath
from ranktrial.core.records import field_value
from ranktrial.errors import shorten

_SIGNS = (
    "timed_out", "_shards.failed", "_clusters.skipped",  # Elasticsearch and OpenSearch
    "responseHeader.partialResults",  # Solr
    "search_cutoff",  # Typesense
    "@search.semanticPartialResponseReason",  # Azure AI Search
    # Vespa. Its other reason, match-phase, is a part of the ranking that the user chose.
    "root.errors", "root.coverage.degraded.timeout", "root.coverage.degraded.adaptive-timeout",
    "root.coverage.degraded.non-ideal-state",
)  # fmt: skip
_PERCENT_SEARCHED = "@search.coverage"


def sign_of_partial_results(reply: Any, hits: JsonPath | None) -> str | None:
    """Return what marks a reply as partial, or None if nothing does.

    Each object on the way to the hits is read too, since a multi-search or a gateway wraps the service's reply.
    """
    for node in (reply, *(hits.holders(reply) if hits else ())):
        if not isinstance(node, Mapping):
            continue
        for name in _SIGNS:
            value = field_value(node, name)
            if value:
                return shorten(f"{name}: {value}", 160)
        percent = node.get(_PERCENT_SEARCHED)
        if isinstance(percent, int | float) and percent < 100:
            return f"{_PERCENT_SEARCHED}: {percent}"
    return None
