"""Writing files so that they appear whole or not at all, hashing files and values, and shortening paths."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec

from ranktrial.errors import InputError, RanktrialError

PARTIAL_NAME = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
Text = str | Iterable[str]
_ITEMS_AT_ONCE, _FEW_ITEMS, _MOST_KEYS_APART = 1000, 3, 30


class FileSet:
    """A set of files that appear together, in the order added, when the `with` block ends without an error."""

    def __init__(self, folder: Path, check: Callable[[Path], None] = lambda path: None) -> None:
        """Start an empty set in the folder. `check` raises for a path that must not be written."""
        self.folder = folder
        self._check = check
        self._partials: dict[Path, Path] = {}
        self._digests: dict[Path, hashlib._Hash] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                for path, partial in self._partials.items():
                    with _explaining_write_errors(path):
                        partial.replace(path)
        finally:
            for partial in self._partials.values():
                partial.unlink(missing_ok=True)

    def add(self, name: str | Path, text: Text | bytes, like: Path | None = None) -> None:
        """Write a file under a temporary name. If `like` is given, the file gets that file's permissions."""
        path = self.folder / name
        if path.is_dir():
            raise InputError(f"{path} is a folder, so it cannot be written as a file. Choose another name.")
        self._check(path)
        make_folder(path.parent)
        self._partials[path] = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        self._digests[path] = digest = hashlib.sha256()
        with _explaining_write_errors(path), self._partials[path].open("wb") as file:
            if like is not None:
                shutil.copymode(like, self._partials[path])
            pieces: Iterable[str | bytes] = [text] if isinstance(text, str | bytes) else text
            for piece in pieces:
                data = piece if isinstance(piece, bytes) else piece.encode(errors="replace")
                file.write(data)
                digest.update(data)
            file.flush()
            os.fsync(file.fileno())

    def sha256(self, name: str) -> str:
        return self._digests[self.folder / name].hexdigest()


@contextmanager
def _explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = InputError if isinstance(error, PermissionError | IsADirectoryError) else RanktrialError
        raise kind(f"Cannot write {path}: {error.strerror}. Fix that, then run the same command again.") from error


def write_text(path: Path, text: Text, like: Path | None = None) -> None:
    with FileSet(path.parent) as files:
        files.add(path.name, text, like)


def json_text(value: Any) -> str:
    return _escape_control_codes(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=str)) + "\n"


def json_lines(rows: Iterable[Any]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode
    return (_escape_control_codes(encode(row)) + "\n" for row in rows)


def compact_json(value: Any) -> str:
    """Return JSON without whitespace, for large values that only programs read."""
    try:
        return _escape_control_codes(msgspec.json.encode(value).decode())
    except UnicodeEncodeError:  # msgspec refuses a lone surrogate, which is replaced when the file is written.
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=msgspec.json.decode)
        return _escape_control_codes(text)


def json_pieces(value: Any) -> Iterator[str]:
    """Yield compact JSON in pieces, so that the text of a large value is never in memory at once."""
    if isinstance(value, dict) and 0 < len(value) <= _MOST_KEYS_APART and all(isinstance(key, str) for key in value):
        for number, (key, item) in enumerate(value.items()):
            yield f"{',' if number else '{'}{compact_json(key)}:"
            yield from json_pieces(item)
        yield "}"
    elif isinstance(value, list | tuple) and len(value) > _ITEMS_AT_ONCE:
        for start in range(0, len(value), _ITEMS_AT_ONCE):
            yield ("," if start else "[") + compact_json(value[start : start + _ITEMS_AT_ONCE])[1:-1]
        yield "]"
    elif isinstance(value, list) and value and isinstance(value[0], dict) and len(value) <= _FEW_ITEMS:
        for number, item in enumerate(value):
            yield "," if number else "["
            yield from json_pieces(item)
        yield "]"
    else:
        yield compact_json(value)


def _escape_control_codes(text: str) -> str:
    """Escape the C1 control codes, which JSON leaves as they are and terminals obey."""
    # The search is quicker on bytes than on text.
    if text.isascii() or not re.search(rb"\xc2[\x80-\x9f]", text.encode(errors="ignore")):
        return text
    return re.sub("[\x80-\x9f]", lambda code: f"\\u{ord(code[0]):04x}", text)


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another place.") from error
    return path


def checksum(path: Path) -> str:
    """Return a file's SHA-256."""
    # It runs on a thread while a run is parsed. The reads are large, since each must wait for the interpreter.
    digest, buffer = hashlib.sha256(), memoryview(bytearray(min(16 << 20, path.stat().st_size + 1)))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            digest.update(buffer[:size])
    return digest.hexdigest()


def has_checksum(path: Path, expected: str) -> bool:
    """Return whether a file has this checksum, or had it before git gave it Windows' line ends."""
    if checksum(path) == expected:
        return True
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest() == expected


def fingerprint(*parts: Any) -> str:
    """Return a hash that is the same for equal JSON values, whatever the order of their keys."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted", enc_hook=_as_dict)).hexdigest()


def _as_dict(value: Any) -> dict[Any, msgspec.Raw]:
    """Encode a mapping one value at a time, because a lazy mapping may build each value on demand."""
    if not isinstance(value, Mapping):
        raise TypeError(f"Cannot take the fingerprint of a {type(value).__name__}")
    return {key: msgspec.Raw(msgspec.json.encode(item, order="sorted")) for key, item in value.items()}


def shortened(path: str | os.PathLike[str]) -> str:
    """Return the path relative to the working folder if it lies within that folder, and otherwise unchanged."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else os.fspath(path)
