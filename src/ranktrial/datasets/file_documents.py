"""Files that are one document each: text, or the words of an HTML page."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from ranktrial.core.records import Json
from ranktrial.datasets.file_groups import FileGroup, skip_warnings
from ranktrial.errors import counted, some_of
from ranktrial.formats.corpora.exact_text import NOT_UTF8, exact_text, is_utf16, read_bytes
from ranktrial.formats.corpora.private_files import WITH_A_KEY, holds_private_key
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.markup import title_and_text

FILE_IDS: dict[str, Callable[[str], str]] = {
    "path": str,
    "stem": lambda path: PurePosixPath(path).stem,
}
_PAGES = (".html", ".htm", ".xhtml")


def is_page(name: str) -> bool:
    return name.lower().endswith(_PAGES)


def file_documents(group: FileGroup, encoding: str | None, exact: bool, warnings: list[str]) -> Iterator[Json]:
    """`exact` keeps a page's markup, since spans count its characters. `warnings` is added to at the end."""
    skipped: dict[str, list[str]] = {}
    wide = []
    for name, path in group.paths():
        try:
            text = exact_text(data := read_bytes(path), encoding)
            if name not in group.named and holds_private_key(text):
                raise BadValue(WITH_A_KEY)
        except BadValue as reason:
            skipped.setdefault(str(reason), []).append(name)
            continue
        if is_utf16(data):
            wide.append(name)
        title, text = title_and_text(text.removeprefix("\ufeff")) if is_page(name) and not exact else ("", text)
        yield {"path": name, **({"title": title} if title else {}), "text": text}
    warnings += skip_warnings("file", skipped)
    if NOT_UTF8 in skipped:
        warnings.append("dataset.encoding names the encoding of files that are not UTF-8.")
    if wide:
        warnings.append(f"Read {counted(len(wide), 'file')} as UTF-16: {some_of(wide, 3)}.")
