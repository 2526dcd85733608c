"""The exact text of a file that is one document. Each BadValue holds the reason for skipping it."""

import codecs
from pathlib import Path

from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import BadValue

NOT_UTF8 = "not UTF-8"


def read_bytes(path: Path) -> bytes:
    """Return the bytes of a file that is one document, or raise BadValue with the reason for skipping it."""
    try:
        if not path.is_file():
            raise BadValue("not a regular file")
        if path.stat().st_size > limits.RECORD_BYTES:
            raise BadValue("too large")
        str(path).encode()  # The name becomes an id.
        return path.read_bytes()
    except UnicodeEncodeError:
        raise BadValue("name is not UTF-8") from None
    except OSError:
        raise BadValue("unreadable") from None


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def exact_text(data: bytes, encoding: str | None = None) -> str:
    """Decode a file that is one document, or raise BadValue with the reason for skipping it.

    Line ends stay as they are, since spans count characters. `encoding` is for a file that is not UTF-8.
    """
    try:
        text = data.decode("utf-16" if is_utf16(data) else "utf-8")
    except UnicodeDecodeError:
        if b"\0" in data or not encoding:
            raise BadValue("binary" if b"\0" in data else NOT_UTF8) from None
        try:
            text = data.decode(encoding)
        except UnicodeError:
            raise BadValue(f"not {encoding}") from None
    if "\0" in text:
        raise BadValue("binary")
    return text
