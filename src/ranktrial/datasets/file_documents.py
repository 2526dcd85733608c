"""Files that are one document each: text, or the words of an HTML page."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from ranktrial.core.records import Json
from ranktrial.datasets.file_groups import FileGroup, skip_warnings
from ranktrial.errors import counted, some_of
from ranktrial.formats.corpora.text_folders import NOT_UTF8, exact_text, is_utf16, read_bytes
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.markup import title_and_text

FILE_IDS: dict[str, Callable[[str], str]] = {
    "path": str,
    "name": lambda path: PurePosixPath(path).name,
    "stem": lambda path: PurePosixPath(path).stem,
}
_PAGES = (".html", ".htm", ".xhtml")


def is_page(name: str) -> bool:
    return name.lower().endswith(_PAGES)


def file_documents(group: FileGroup, encoding: str | None, exact: bool, warnings: list[str]) -> Iterator[Json]:
    """`exact` keeps a page's markup, since spans count its characters. `warnings` is added to at the end."""
    skipped: dict[str, list[str]] = {}
    decoded: dict[str, list[str]] = {}
    for name, path in group.paths():
        try:
            data = read_bytes(path)
            text = _page(data, encoding) if is_page(name) and not exact else exact_text(data, encoding)
        except BadValue as reason:
            skipped.setdefault(str(reason), []).append(name)
            continue
        if isinstance(text, bytes) or is_utf16(data):
            decoded.setdefault("UTF-16" if is_utf16(data) else "they declare, or else as Latin-1", []).append(name)
        if isinstance(text, bytes) or (is_page(name) and not exact):
            title, words = title_and_text(text)
            yield {"path": name, **({"title": title} if title else {}), "text": words}
        else:
            yield {"path": name, "text": text}
    warnings += skip_warnings("file", skipped)
    warnings += ["dataset.encoding names the encoding of files that are not UTF-8."] * (NOT_UTF8 in skipped)
    warnings += [f"Read {counted(len(names), 'file')} as {how}: {some_of(names, 3)}." for how, names in decoded.items()]


def _page(data: bytes, encoding: str | None) -> str | bytes:
    """One that is not UTF-8 can say what it is."""
    try:
        return exact_text(data, encoding).removeprefix("\ufeff")
    except BadValue as reason:
        if str(reason) != NOT_UTF8:
            raise
        return data
