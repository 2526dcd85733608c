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
    """Yield each file as a document, and add to `warnings` after the last.

    With `exact`, an HTML page keeps its markup, because spans count its characters.
    """
    skipped: dict[str, list[str]] = {}
    in_utf16 = []
    for name, path in group.paths():
        try:
            data = read_bytes(path)
            text = exact_text(data, encoding)
            if name not in group.named and holds_private_key(text):
                raise BadValue(WITH_A_KEY)
        except BadValue as reason:
            skipped.setdefault(str(reason), []).append(name)
            continue
        if is_utf16(data):
            in_utf16.append(name)
        title = ""
        if is_page(name) and not exact:
            title, text = title_and_text(text.removeprefix("\ufeff"))
        yield {"path": name, "title": title, "text": text} if title else {"path": name, "text": text}
    warnings += skip_warnings("file", skipped)
    if NOT_UTF8 in skipped:
        warnings.append("dataset.encoding names the encoding of files that are not UTF-8.")
    if in_utf16:
        warnings.append(f"Read {counted(len(in_utf16), 'file')} as UTF-16: {some_of(in_utf16, 3)}.")
