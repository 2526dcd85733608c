"""Which encoding a file has, and whether it has more than one."""

import codecs
import re
from collections.abc import Iterable

UTF8 = "utf-8"
_AS_WINDOWS_DOES = "ranktrial-windows-1252"
_CLOSE_CONFIDENCE = 0.015
"""chardet cannot really distinguish two encodings whose confidences differ by less than this."""
_SURELY_UTF8_BYTES = 16
"""So many non-ASCII bytes in another encoding are practically never valid UTF-8 by chance."""
_CAPITALS_READ_AS_UTF8 = re.compile("[A-Z][\u0250-\u07ff]")
"""Two accented capitals, as in the Polish RÓŻOWY, can be valid UTF-8 for one letter of another script."""


def detect_encoding(sample: bytes) -> str | None:
    """Return the most likely encoding of the bytes, or None if they are binary."""
    import chardet  # It takes 0.1 s to load, and UTF-8 files do not need it.

    # With the Baltic cp1257 allowed, English text with one accented word is often misread.
    era = chardet.EncodingEra.MODERN_WEB
    ranked = chardet.detect_all(sample, ignore_threshold=True, encoding_era=era, exclude_encodings=["cp1257"])
    # A lone accent fits many encodings almost equally well, and Windows-1252 is by far the commonest of them.
    western = [one for one in ranked if one["encoding"] == "Windows-1252"]
    is_close = western and ranked[0]["confidence"] - western[0]["confidence"] <= _CLOSE_CONFIDENCE
    return (western if is_close else ranked)[0]["encoding"]


def decoder_for(encoding: str) -> codecs.IncrementalDecoder:
    errors = _AS_WINDOWS_DOES if codecs.lookup(encoding).name == "cp1252" else "strict"
    return codecs.getincrementaldecoder(encoding)(errors)


def _as_control_character(error: UnicodeError) -> tuple[str, int]:
    """Read one of the five bytes that Python's cp1252 leaves undefined as Windows and browsers read it."""
    assert isinstance(error, UnicodeDecodeError)
    return chr(error.object[error.start]), error.start + 1


codecs.register_error(_AS_WINDOWS_DOES, _as_control_character)


def is_wide(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def may_be_wide(start: bytes) -> bool:
    """Return whether the start of a file has the byte order mark or the NUL bytes of UTF-16 or UTF-32."""
    return b"\0" in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def is_utf8(chunks: Iterable[bytes]) -> bool:
    try:
        return all("\0" not in text for text in codecs.iterdecode(chunks, UTF8))
    except UnicodeError:
        return False


def has_utf8_characters(chunk: bytes) -> bool:
    """Return whether the chunk is UTF-8 and more than ASCII. It may end in the middle of a character."""
    try:
        return not decoder_for(UTF8).decode(chunk).isascii()
    except UnicodeError:
        return False


def first_utf8_line(chunk: bytes, encoding: str) -> int | None:
    """Return the index of the first line that is UTF-8, in a chunk that is supposed to have another encoding."""
    for index, line in enumerate(chunk.splitlines()):
        if not line.isascii() and _is_utf8_line(line, encoding):
            return index
    return None


def _is_utf8_line(line: bytes, encoding: str) -> bool:
    try:
        text = line.decode()
    except UnicodeDecodeError as error:
        return _count_non_ascii(line[: error.start]) >= _SURELY_UTF8_BYTES
    if _count_non_ascii(line) >= _SURELY_UTF8_BYTES:
        return True
    # In a multi-byte encoding such as GBK, a short word is often valid UTF-8 by chance.
    is_single_byte = len(line.decode(encoding, errors="replace")) == len(line)
    return is_single_byte and not _CAPITALS_READ_AS_UTF8.search(text)


def _count_non_ascii(data: bytes) -> int:
    return len(data) - len(data.decode("ascii", errors="ignore"))
