"""Rows that are not lines of text: data frames, lists of dicts and Parquet."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ranktrial.errors import shorten
from ranktrial.formats.text import limits
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.text_file import TextFile


def frame_rows(source: Any, origin: Origin | None = None) -> Iterator[tuple[int, Any]]:
    """Return the numbered rows of a Parquet file, a Polars or pandas frame, or any iterable of records."""
    rows: Iterable[Any]
    if isinstance(source, TextFile):
        rows = _parquet_rows(source)
    elif hasattr(source, "lazy"):
        rows = source.lazy().collect().iter_rows(named=True)
    elif hasattr(source, "itertuples"):
        names = list(source.columns)
        rows = (dict(zip(names, row, strict=True)) for row in source.itertuples(index=False, name=None))
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
        rows = (row._asdict() if hasattr(row, "_asdict") else row for row in source)
    else:
        kind = type(source).__name__
        raise (origin or Origin("the input")).error(None, f"cannot read a {kind}. Give a path, a dict or a frame.")
    return enumerate(rows, 1)


def _parquet_rows(file: TextFile) -> Iterator[dict[str, Any]]:
    import polars as pl

    number = 0
    try:
        for batch in pl.scan_parquet(file.path, glob=False).collect_batches(chunk_size=2000):
            is_large = batch.estimated_size() > limits.RECORD_BYTES
            for row in batch.iter_rows(named=True):
                number += 1
                if is_large and len(msgspec.json.encode(row, enc_hook=str)) > limits.RECORD_BYTES:
                    raise file.too_long(number, limits.RECORD_BYTES)
                yield row
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = shorten(str(error).partition("\n")[0])
        raise file.error(None, f"the Parquet data is damaged ({cause}). Write the file again.") from None
