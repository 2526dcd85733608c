"""The rankings that other tools save."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ranktrial.errors import some_of
from ranktrial.formats.id_lists import listed_ids
from ranktrial.formats.quepid_tables import quepid_rows
from ranktrial.formats.text.cells import BadValue, identifier, number
from ranktrial.formats.text.inputs import FormatTable
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.query_keys import id_from_text
from ranktrial.formats.text.text_file import TextFile

Rankings = Mapping[Any, Any]
"""Either {query: {document: score}} or {query: [document, ...]}, not yet checked."""


def unwrapped_run(value: Rankings, origin: Origin) -> Rankings:
    """Return the rankings inside MTEB's predictions or a Quepid snapshot. Anything else is returned as it is."""
    try:
        return _TOOL_FORMATS.reader_for(value)(value)
    except BadValue as fault:
        raise origin.error(None, str(fault)) from None


def _is_mteb(value: Rankings) -> bool:
    return "mteb_model_meta" in value


def _mteb_rankings(value: Rankings) -> Rankings:
    subsets = {name: splits for name, splits in value.items() if name != "mteb_model_meta" and isinstance(splits, dict)}
    runs = {f"{name}/{split}": run for name, splits in subsets.items() for split, run in splits.items()}
    run = next(iter(runs.values()), None)
    if len(runs) != 1 or not isinstance(run, dict):
        raise BadValue(f"it holds MTEB's predictions for {some_of(runs) or 'nothing'}. Keep one subset and split.")
    return run


def _is_snapshot(value: Rankings) -> bool:
    return isinstance(value.get("docs"), dict) and isinstance(value.get("queries"), list)


def _snapshot_rankings(value: Rankings) -> Rankings:
    """Return the hits of a Quepid snapshot, without the documents that it lists after them for being rated."""
    rankings = {}
    try:
        for query in value["queries"]:
            key = str(query.get("query_id", query.get("queryId")))
            if key in value["docs"]:
                qid = id_from_text(identifier(query["query_text"], "query's text").strip())
                rankings[qid] = [doc["id"] for doc in value["docs"][key] if not doc.get("rated_only")]
    except (AttributeError, KeyError, TypeError):
        raise BadValue("expected a snapshot's queries, and its docs by query id. Export it again.") from None
    return rankings


_TOOL_FORMATS = FormatTable[Rankings, Callable[[Rankings], Rankings]](
    [(_is_mteb, _mteb_rankings), (_is_snapshot, _snapshot_rankings)], otherwise=lambda rankings: rankings
)


def quepid_table_run(file: TextFile) -> Rankings:
    """Return the rankings of a CSV export from Quepid. One with no positions lists the hits in order."""
    rows = list(quepid_rows(file))
    snapshots = dict.fromkeys((row.get("snapshot"), row.get("time")) for _, row in rows)
    if len(snapshots) > 1:
        raise file.error(None, f"it holds the snapshots {some_of(name for name, _ in snapshots)}. Keep one in a file.")
    hits: dict[str, list[tuple[float, str]]] = {}
    for line, row in rows:
        try:
            listed = hits.setdefault(id_from_text(identifier(row["query"], "query's text")), [])
            if row["doc"]:
                listed.append((number(row.get("rank", line), "position"), row["doc"]))
        except BadValue as fault:
            raise file.error(line, str(fault)) from None
    ranked = {qid: [doc for _, doc in sorted(listed)] for qid, listed in hits.items()}
    repeats = [qid for qid, docs in ranked.items() if len(set(docs)) < len(docs)]
    if repeats:
        file.warn(
            f"a document repeats for {some_of(repeats, 3)}, and counts at its first place. Quepid may list the rated "
            "documents after the hits: keep the cutoffs within its page size, or give the snapshot's JSON."
        )
    return {qid: list(dict.fromkeys(docs)) for qid, docs in ranked.items()}


def listed_run(rows: Sequence[tuple[int, Any]], column: Any, origin: Origin) -> Rankings:
    """Return the rankings of rows that each hold a query and a list of ids."""
    return {query.id: ids for _, query, ids in listed_ids(rows, column, origin)}
