"""Files appear whole or not at all."""

import json
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ranktrial.errors import InputError, RanktrialError


def write_text(path: Path, text: str | Iterable[str]) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    make_folder(path.parent)
    try:
        with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        kind = InputError if isinstance(error, PermissionError | IsADirectoryError) else RanktrialError
        raise kind(f"Cannot write {path}: {error.strerror}. Mend that, then run the same command again.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n")


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode
    write_text(path, (encode(row) + "\n" for row in rows))


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another place.") from error
    return path
