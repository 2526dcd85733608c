"""Sizes far above real use. Past them a file is refused before it can fill the memory."""

from collections.abc import Sequence

MIB = 1 << 20
TABLE_LINE_BYTES = 1 * MIB
"""The longest line of a run or of qrels."""
RECORD_BYTES = 64 * MIB
"""The largest document or query, or whole file of TREC topics."""
QUERY_HITS = 1_000_000
"""The most hits that one query of a run may have."""
WHOLE_JSON_BYTES = 512 * MIB
"""The largest JSON file that cannot be streamed."""
HEADER_LINES = 12
"""A table's header must be within this many lines, below any titles."""
NESTING = 100
"""The deepest nesting of JSON and XML."""
ARCHIVE_FILES = 1_000_000
EXPANSION = 200
"""The highest ratio of decompressed to compressed size, once the output has passed EXPANSION_GRACE_BYTES."""
EXPANSION_GRACE_BYTES = 32 * MIB
PARSING_BYTES, PARSING_SECONDS = 768 * MIB, 60
"""The most memory and processor time that reading one PDF, Word or PowerPoint file may take."""


def is_past_record_limit(texts: Sequence[str]) -> bool:
    # A character takes at most four bytes, so short texts need no encoding.
    if sum(map(len, texts)) <= RECORD_BYTES // 4:
        return False
    return sum(len(text.encode(errors="replace")) for text in texts) > RECORD_BYTES
