"""User Behavior Insights: queries and events, as JSON Lines, a bulk request or the hits of a search."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import SHARED_ROLES, as_text, first_keys, json_batches, text_column
from ranktrial.formats.text.cells import find_roles
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.text_file import TextFile

ASKED, LISTED, SHOWN, CLICKED = range(4)
"""The kinds of event: the text of a search, a hit in its response, an impression and a click."""
IMPRESSION_ACTIONS = ("impression",)
CLICK_ACTIONS = ("click", "click_through", "item_click", "product_click", "result_click")
_UBI_TEXTS = ("search", "application", "query", "doc", "position")
_UBI_SCHEMA = {"line": pl.Int64, "kind": pl.Int8} | dict.fromkeys(_UBI_TEXTS, pl.String)
_UBI_KEYS = {"event_attributes", "query_response_hit_ids", "query_attributes", "_source", "_shards"}
_Id = str | int | float | None


class _Object(msgspec.Struct, gc=False):
    object_id: _Id = None


class _Position(msgspec.Struct, gc=False):
    ordinal: _Id = None


class _Attributes(msgspec.Struct, gc=False):
    object: _Object | None = None
    position: _Position | None = None


class _Hits(msgspec.Struct):
    hits: list["_Record"]


class _Record(msgspec.Struct, gc=False):
    """The fields of a UBI record that are needed. The ids of users and their devices are never read."""

    action_name: str | None = None
    query_id: _Id = None
    user_query: _Id = None
    application: _Id = None
    event_attributes: _Attributes | None = None
    query_response_hit_ids: list[_Id] | None = None
    query_response_object_ids: list[_Id] | None = None
    source: "_Record | None" = msgspec.field(default=None, name="_source")
    hits: _Hits | None = None
    index: Any = None
    create: Any = None


def is_ubi(file: TextFile) -> bool:
    if file.is_parquet or not is_json(file):
        return False
    keys = first_keys(file)
    if "doc" in find_roles(keys, SHARED_ROLES):
        return False
    return {"query_id", "user_query"} <= set(keys) or keys == ["hits"] or not _UBI_KEYS.isdisjoint(keys)


def ubi_frames(file: TextFile, click_actions: Collection[str], dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Yield frames of `line`, `kind`, `search`, `application`, `query`, `doc` and `position`."""
    kinds = dict.fromkeys(IMPRESSION_ACTIONS, SHOWN) | dict.fromkeys(click_actions, CLICKED)
    action, query, kind = pl.col("action"), pl.col("query"), pl.col("kind")
    name = action.str.strip_chars().str.to_lowercase()
    for lines, records in json_batches(file, _Record, dropped):
        if any(record.source or record.hits for record in records):
            hits = [(line, hit) for line, record in zip(lines, records, strict=True) for hit in _records_within(record)]
            lines, records = [line for line, _ in hits], [hit for _, hit in hits]
        rows = _record_columns(lines, records).with_columns(
            pl.col("search").replace("", None),
            query=pl.when(action.is_null() | (query != "")).then(query),
            kind=name.replace_strict(kinds, default=ASKED, return_dtype=pl.Int8).fill_null(ASKED),
        )
        is_unknown = action.is_null() & query.is_null() & ~pl.col("is_bulk_action")
        rows = dropped.without_faults(rows, file, {"records with neither user_query nor action_name": is_unknown})
        dropped.actions.update(dict(rows.filter(kind=ASKED)["action"].drop_nulls().value_counts().iter_rows()))
        gives_text = query.is_not_null() & (action.is_null() | pl.col("search").is_not_null())
        yield pl.concat(
            [rows.filter((kind != ASKED) | gives_text).select(list(_UBI_SCHEMA)), _listed_hits(lines, records)]
        )


def _records_within(record: _Record) -> list[_Record]:
    """Return the records inside a search response or a hit, or else the record itself."""
    return [hit.source or hit for hit in (record.hits.hits if record.hits else [record])]


def _record_columns(lines: Sequence[int], records: list[_Record]) -> pl.DataFrame:
    attributes = [record.event_attributes for record in records]
    texts: dict[str, list[Any]] = {
        "action": [record.action_name for record in records],
        "search": [record.query_id for record in records],
        "application": [record.application for record in records],
        "query": [record.user_query for record in records],
        "doc": [one and one.object and one.object.object_id for one in attributes],
        "position": [one and one.position and one.position.ordinal for one in attributes],
    }
    is_bulk_action = [record.index is not None or record.create is not None for record in records]
    columns = {"line": pl.Series(lines, dtype=pl.Int64), "is_bulk_action": pl.Series(is_bulk_action, dtype=pl.Boolean)}
    return pl.DataFrame(columns | {name: text_column(values) for name, values in texts.items()})


def _listed_hits(lines: Sequence[int], records: list[_Record]) -> pl.DataFrame:
    """Return a row for each hit that a query's record lists."""
    rows = [
        (line, LISTED, as_text(record.query_id) or None, None, as_text(record.user_query), as_text(hit), str(rank))
        for line, record in zip(lines, records, strict=True)
        if record.action_name is None
        for rank, hit in enumerate(record.query_response_hit_ids or record.query_response_object_ids or (), 1)
    ]
    return pl.DataFrame(rows, schema=_UBI_SCHEMA, orient="row")
