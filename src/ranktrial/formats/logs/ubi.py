"""User Behavior Insights: queries and events, as JSON Lines, a bulk request or the hits of a search."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import SHARED_ROLES, as_text, decoded, first_keys, text_column
from ranktrial.formats.text.cells import find_roles
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.text_file import TextFile

ASKED, LISTED, SHOWN, CLICKED = range(4)
"""What a row tells: a search's text; a hit of its reply; an impression; a click."""
IMPRESSIONS = ("impression",)
CLICKS = ("click", "click_through", "item_click", "product_click", "result_click")
_TEXTS = ("search", "application", "query", "doc", "position")
_SCHEMA = {"line": pl.Int64, "kind": pl.Int8} | dict.fromkeys(_TEXTS, pl.String)
_SIGNS = {"event_attributes", "query_response_hit_ids", "query_attributes", "_source", "_shards"}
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
    """The ids of users and their devices are never read."""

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
    return {"query_id", "user_query"} <= set(keys) or keys == ["hits"] or not _SIGNS.isdisjoint(keys)


def ubi_frames(file: TextFile, click_actions: Collection[str], dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Rows of `line`, `kind`, `search`, `application`, `query`, `doc` and `position`."""
    kinds = dict.fromkeys(IMPRESSIONS, SHOWN) | dict.fromkeys(click_actions, CLICKED)
    action, query, kind = pl.col("action"), pl.col("query"), pl.col("kind")
    name = action.str.strip_chars().str.to_lowercase()
    for lines, records in decoded(file, _Record, dropped):
        if any(record.source or record.hits for record in records):
            hits = [(line, hit) for line, record in zip(lines, records, strict=True) for hit in _unwrapped(record)]
            lines, records = [line for line, _ in hits], [hit for _, hit in hits]
        rows = _columns(lines, records).with_columns(
            pl.col("search").replace("", None),
            query=pl.when(action.is_null() | (query != "")).then(query),
            kind=name.replace_strict(kinds, default=ASKED, return_dtype=pl.Int8).fill_null(ASKED),
        )
        strange = action.is_null() & query.is_null() & ~pl.col("is_bulk_action")
        rows = dropped.without_faults(rows, file, {"records with neither user_query nor action_name": strange})
        dropped.actions.update(dict(rows.filter(kind=ASKED)["action"].drop_nulls().value_counts().iter_rows()))
        tells_text = query.is_not_null() & (action.is_null() | pl.col("search").is_not_null())
        yield pl.concat([rows.filter((kind != ASKED) | tells_text).select(list(_SCHEMA)), _listed(lines, records)])


def _unwrapped(record: _Record) -> list[_Record]:
    return [hit.source or hit for hit in (record.hits.hits if record.hits else [record])]


def _columns(lines: Sequence[int], records: list[_Record]) -> pl.DataFrame:
    abouts = [record.event_attributes for record in records]
    texts: dict[str, list[Any]] = {
        "action": [record.action_name for record in records],
        "search": [record.query_id for record in records],
        "application": [record.application for record in records],
        "query": [record.user_query for record in records],
        "doc": [about and about.object and about.object.object_id for about in abouts],
        "position": [about and about.position and about.position.ordinal for about in abouts],
    }
    is_bulk_action = [record.index is not None or record.create is not None for record in records]
    columns = {"line": pl.Series(lines, dtype=pl.Int64), "is_bulk_action": pl.Series(is_bulk_action, dtype=pl.Boolean)}
    return pl.DataFrame(columns | {name: text_column(values) for name, values in texts.items()})


def _listed(lines: Sequence[int], records: list[_Record]) -> pl.DataFrame:
    rows = [
        (line, LISTED, as_text(record.query_id) or None, None, as_text(record.user_query), as_text(hit), str(rank))
        for line, record in zip(lines, records, strict=True)
        if record.action_name is None
        for rank, hit in enumerate(record.query_response_hit_ids or record.query_response_object_ids or (), 1)
    ]
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row")
