"""What the Search Relevance Workbench's query sets and judgment lists share."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ranktrial.core.records import Json, Query
from ranktrial.errors import some_of
from ranktrial.formats.replies import hits_in
from ranktrial.formats.text.origin import Origin

ANSWER = "referenceAnswer"
# The Workbench splits a query at its first #, but people do search for "c#net" and "size #10".
_TEXT_AND_ANSWER = re.compile(r"([^#]*[^#\s]{2}|[^#]*[^#\s\w])#([^#\s].*)|([^#]+)#(\{.*\})", re.DOTALL)


def records_with(value: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    """Return the Workbench records that have `key`: the value itself, or the hits of a reply to GET."""
    found = [hit.get("_source") for hit in hits_in(value) or ()]
    return [one for one in (value, *found) if isinstance(one, Mapping) and isinstance(one.get(key), list | dict)]


def only_record(records: list[Mapping[str, Any]], origin: Origin) -> Mapping[str, Any]:
    if len(records) > 1:
        names = some_of(record.get("name") for record in records)
        raise origin.error(None, f"the reply holds {len(records)} sets ({names}). Fetch one of them by its id.")
    return records[0]


def text_and_fields(key: Any, origin: Origin) -> tuple[Any, Json]:
    """Split a query that the Workbench stored as `text#answer` or `text#{fields}`."""
    joined = _TEXT_AND_ANSWER.fullmatch(key) if isinstance(key, str) else None
    if not joined:
        return key, {}
    text, rest = joined[1] or joined[3], joined[2] or joined[4]
    with suppress(ValueError, RecursionError):
        fields = json.loads(rest)
        if isinstance(fields, dict):
            return text, fields
    origin.warn("where a query has a # within a word, what follows was read as its reference answer.")
    return text, {ANSWER: rest}


def whole_key(query: Query) -> str | None:
    """Return the Workbench's `text#answer` from which the query was split, if it was."""
    return f"{query.text}#{query.fields[ANSWER]}" if ANSWER in query.fields else None


def query_set_rows(value: Mapping[str, Any], origin: Origin) -> list[Any] | None:
    """Return a row for each query of a Workbench query set, or None if the value is not one."""
    records = records_with(value, "querySetQueries")
    if not records:
        return None
    rows = []
    for entry in only_record(records, origin)["querySetQueries"]:
        fields = dict(entry) if isinstance(entry, dict) else {"queryText": entry}
        key, custom = fields.pop("queryText", None), fields.pop("customFields", None)
        text, joined = (key, {}) if fields or custom is not None else text_and_fields(key, origin)
        others = {**joined, **fields, **(custom if isinstance(custom, dict) else {})}
        rows.append({"text": text, "metadata": others} if others else {"text": text})
    return rows
