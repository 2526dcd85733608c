"""Documents in another tool's envelope: bulk NDJSON, hits, a search's reply, or a LlamaIndex dataset."""

from collections.abc import Iterator

from ranktrial.core.json_values import field_value
from ranktrial.core.records import Json
from ranktrial.formats.replies import hits_in
from ranktrial.formats.text.text_file import TextFile

_BULK_ACTIONS = ("index", "create", "update", "delete")
_HIT_KEYS = ("sort", "fields", "highlight", "inner_hits", "matched_queries")


def is_dump(first: Json) -> bool:
    """Return whether a file with this first entry is bulk NDJSON, hits, a search reply or a LlamaIndex dataset."""
    return _bulk_action(first) is not None or _documents_in(first) is not None


def without_envelopes(entries: Iterator[tuple[int, Json]], file: TextFile) -> Iterator[tuple[int, Json]]:
    """Yield the documents inside bulk actions, hits and replies."""
    found, total = 0, 0
    for line, entry in entries:
        if action := _bulk_action(entry):
            yield _document_after(action, entry[action], line, next(entries, (line, {})), file)
            continue
        documents = _documents_in(entry)
        if documents is None:
            raise file.error(line, "expected a bulk action or a hit with _source, as above. Is a line missing?")
        found, total = found + len(documents), _total_hits(entry) or total
        yield from ((line, document) for document in documents)
    if found < total:
        file.warn(f"it holds {found:,} of the search's {total:,} hits. 'ranktrial export' reads a whole index.")


def _bulk_action(entry: Json) -> str | None:
    if len(entry) != 1:
        return None
    return next((name for name in _BULK_ACTIONS if isinstance(entry.get(name), dict)), None)


def _document_after(
    action: str, metadata: Json, line: int, following: tuple[int, Json], file: TextFile
) -> tuple[int, Json]:
    """Return the document that follows a bulk action, with its line."""
    at, source = following
    if action == "update" and source.get("doc_as_upsert") and isinstance(source.get("doc"), dict):
        source = source["doc"]
    elif action in ("update", "delete"):
        raise file.error(line, f"a corpus cannot {action} a document. Keep only index and create actions.")
    elif (at == line and not source) or _is_action_line(source):
        raise file.error(line, f"no document follows this {action} action. Is the file cut short?")
    return at, _with_id(metadata, source)


def _is_action_line(entry: Json) -> bool:
    """Return whether the entry is surely a bulk action, and not a document with a field named like one."""
    action = _bulk_action(entry)
    return action is not None and entry[action].keys() <= {"_id", "_index", "_type", "routing", "pipeline"}


def _with_id(envelope: Json, source: Json) -> Json:
    """Return the source with the engine's _id as its first field, since that is the id that labels name."""
    return {"_id": envelope["_id"]} | source | {"_id": envelope["_id"]} if "_id" in envelope else source


def _documents_in(entry: Json) -> list[Json] | None:
    """Return the documents in a hit, a search reply or a LlamaIndex dataset, or None for anything else."""
    if isinstance(entry.get("_source"), dict) and all(name.startswith("_") or name in _HIT_KEYS for name in entry):
        return [_with_id(entry, entry["_source"])]
    hits = hits_in(entry)
    if hits is not None and all(isinstance(hit.get("_source"), dict) for hit in hits):
        return [_with_id(hit, hit["_source"]) for hit in hits]
    docs = field_value(entry, "response.docs")
    if isinstance(docs, list) and "id" not in entry:
        return docs if all(isinstance(doc, dict) for doc in docs) else None
    if isinstance(entry.get("corpus"), dict) and "relevant_docs" in entry:
        return [{"id": doc, "text": text} for doc, text in entry["corpus"].items()]
    return None


def _total_hits(reply: Json) -> int:
    counts = (field_value(reply, name) for name in ("hits.total.value", "hits.total", "response.numFound"))
    return next((count for count in counts if isinstance(count, int)), 0)
