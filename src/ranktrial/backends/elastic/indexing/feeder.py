"""The streaming of documents into an index."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ranktrial.backends.elastic.bulk import BulkItem, BulkOutcome, BulkWriter, bulk_item
from ranktrial.backends.elastic.indexing.checkpoint import Checkpoint
from ranktrial.backends.elastic.indexing.plan import Embedding
from ranktrial.backends.elastic.indexing.survey import encode
from ranktrial.backends.elastic.indexing.units import Unit, engine_id
from ranktrial.backends.elastic.vectors import VectorField
from ranktrial.core.records import text_of
from ranktrial.errors import EngineError, counted, some_of
from ranktrial.runtime.progress import Advance
from ranktrial.runtime.threads import batched, in_threads

BULK_BYTES = 1 << 20
BULK_DOCUMENTS = 4000
_EMBEDDED_AT_ONCE = 256


def with_vectors(units: Iterable[Unit], vectors: VectorField, embedding: Embedding) -> Iterator[Unit]:
    """Yield the units with their vectors ready to index. A model's vectors replace any that came with the data."""
    for batch in batched(units, _EMBEDDED_AT_ONCE):
        holders = [(unit, holder) for unit in batch for holder in unit.holders()]
        if embedding.embedder is not None:
            texts = [text_of(unit.source | holder, embedding.fields) for unit, holder in holders]
            computed = iter(embedding.embedder.documents([text for text in texts if text]))
            for (_, holder), text in zip(holders, texts, strict=True):
                holder["vector"] = next(computed) if text else None
        for _, holder in holders:
            vector = holder.pop("vector", None)
            if vector is not None:
                holder["vector"] = vectors.stored(vector)
        yield from batch


def bulks(units: Iterable[Unit]) -> Iterator[list[BulkItem]]:
    """Yield the units in batches that each make one bulk request."""
    bulk: list[BulkItem] = []
    size = 0
    for name, source in units:
        bulk.append(bulk_item(name, engine_id(name), encode(source)))
        size += len(bulk[-1].lines)
        if size >= BULK_BYTES or len(bulk) >= BULK_DOCUMENTS:
            yield bulk
            bulk, size = [], 0
    if bulk:
        yield bulk


def feed(
    units: Iterable[Unit],
    writer: BulkWriter,
    checkpoint: Checkpoint,
    log: Path,
    advance: Advance,
    *,
    concurrency: int,
    max_rejected: int = 0,
) -> None:
    """Send the units in parallel bulks, and move the checkpoint only past those that the engine has acknowledged."""

    def send(bulk: list[BulkItem]) -> tuple[int, str, BulkOutcome]:
        return len(bulk), bulk[-1].name, writer.send(bulk)

    for sent, last_name, outcome in in_threads(send, bulks(units), concurrency):
        check_rejected(checkpoint.rejected | outcome.rejected, max_rejected)
        checkpoint.processed_count += sent
        checkpoint.last_processed_id = last_name
        checkpoint.rejected |= outcome.rejected
        checkpoint.dropped += outcome.dropped
        checkpoint.write(log)
        advance(sent)


def check_rejected(rejected: dict[str, str], allowed: int, total: int | None = None) -> None:
    """Raise if too many documents were rejected. `total` is their number if `rejected` lists only some."""
    count = total or len(rejected)
    if count > allowed:
        raise EngineError(
            f"The engine rejected {counted(count, 'document')} ({some_of(rejected, 10)}). "
            f"The first: {next(iter(rejected.values()))}.\n"
            "Fix them or the mapping, or allow it with index.max_rejected."
        )
