"""Grouping more rows than memory holds by a key, through temporary files."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Self

import polars as pl

PARTS = 64
HELD_ROWS = 200_000


class Spill:
    """Rows that come back grouped by a key column. It keeps memory flat on long logs and interleaved runs.

    Its files have no names, so they disappear with the process however that ends.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._held: list[pl.DataFrame] = []
        self._files: dict[int, tuple[IO[bytes], list[int]]] = {}
        """Each part's file, and the sizes in bytes of the frames that were written to it."""
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def add(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self._held.append(rows)
        if self._held_rows() > HELD_ROWS:
            self._write()

    def parts(self) -> Iterator[pl.DataFrame]:
        """Yield the rows in parts, with all the rows of a key in one part. They can be read only once."""
        if self._files:
            self._write()
        for _, (file, sizes) in sorted(self._files.items()):
            with file:
                file.seek(0)
                self._held += [pl.read_ipc_stream(io.BytesIO(file.read(size))) for size in sizes]
            if self._held_rows() > HELD_ROWS // 2:
                yield self._take_held()
        if self._held:
            yield self._take_held()

    def _held_rows(self) -> int:
        return sum(frame.height for frame in self._held)

    def _take_held(self) -> pl.DataFrame:
        held, self._held = self._held, []
        return pl.concat(held, rechunk=True)

    def _write(self) -> None:
        if not self._held:
            return
        numbered = self._take_held().with_columns(_part=pl.col(self._key).hash() % PARTS)
        for (part,), rows in numbered.partition_by("_part", as_dict=True, include_key=False).items():
            if part not in self._files:
                self._files[part] = self._closing.enter_context(tempfile.TemporaryFile()), []  # noqa: SIM115
            file, sizes = self._files[part]
            sizes.append(file.write(rows.write_ipc_stream(None, compression="lz4").getbuffer()))
