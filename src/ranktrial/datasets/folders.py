"""The files that a folder, a glob or an archive stands for, and reading each of them as one document."""

import glob
import mimetypes
import os
import posixpath
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from ranktrial.core.records import Json, composed
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.cells import BadValue
from ranktrial.formats.documents.reader import DocumentReader, is_document, shows_private_key
from ranktrial.formats.folders import (
    BINARY,
    IGNORE_FILE,
    NOT_UTF8,
    READ_ALREADY,
    WITH_A_KEY,
    PrivatePaths,
    exact_text,
    has_private_name,
    holds_private_key,
    list_files,
    matches,
    read_bytes,
)
from ranktrial.formats.inputs import member_names, opened_members
from ranktrial.formats.markup import title_and_text
from ranktrial.formats.text_file import TextFile

_TOOLS_FOLDERS = {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", "__MACOSX"}
"""Nobody looks for documents in these, so skipping them is not reported."""
_LOCK_FILE = "~$"
"""Office puts a file whose name starts with this beside each one that is open."""
_DATA_STORES = ("/.git/annex/objects/", "/.dvc/cache/")
"""These tools keep a dataset's files in hidden folders, and put links in their place."""
_OWN_OUTPUT, _MEDIA = "ranktrial's own output", "pictures, sound or fonts"
_HARMLESS_REASONS = (_OWN_OUTPUT, _MEDIA, READ_ALREADY)
"""The corpus loses no text by a file that is skipped for one of these."""


@dataclass(frozen=True)
class FolderFilter:
    """The choice of a folder's files. Whatever the globs say, a private file is chosen only if it is named."""

    include: Sequence[str] = ("*",)
    exclude: Sequence[str] = ()
    label_files: Sequence[Path] = ()
    """These are left out: they hold the questions, so a search for one would find them."""
    outputs_among: Callable[[list[Path]], set[Path]] = lambda _: set()
    """This picks out ranktrial's own reports, which are left out for the same reason."""
    skips_private: bool = True
    """This is false only to locate labels. Nothing that is read that way may be indexed, sent or saved."""
    may_save: bool = True
    """Whether the text of documents may be cached. It may not where files that were left out are read too."""


@dataclass(frozen=True)
class FileGroup:
    """The files that one folder, glob or archive stands for."""

    container: Path | TextFile
    """The folder or archive that holds the files."""
    names: list[str]
    """The files' paths within it, with forward slashes."""
    named: Collection[str] = ()
    """The user named these one by one, so they are read whatever they hold."""
    may_save: bool = True

    @property
    def name(self) -> str:
        return self.container.name if isinstance(self.container, TextFile) else str(self.container)

    def only(self, names: list[str]) -> "FileGroup":
        return replace(self, names=names)

    def files(self, encoding: str | None) -> Iterator[tuple[str, TextFile]]:
        if isinstance(self.container, TextFile):
            return opened_members(self.container, self.names)
        return ((name, TextFile(self.container / name, encoding)) for name in self.names)

    def paths(self) -> Iterator[tuple[str, Path]]:
        """Yield each name with a path to read. That of an archive's member lasts only until the next is yielded."""
        if isinstance(self.container, TextFile):
            return ((name, member.path) for name, member in opened_members(self.container, self.names))
        return ((name, self.container / name) for name in self.names)


class _Selection:
    """A filter at work on one folder or archive. It remembers the private files and folders that it has skipped."""

    def __init__(self, chosen: FolderFilter, read_ignore_file: Callable[[str], bytes]) -> None:
        self._named = {composed(posixpath.normpath(pattern)) for pattern in chosen.include}
        self.skipped: set[str] = set()
        self._chosen = chosen
        self._private = PrivatePaths(read_ignore_file)

    def is_named(self, name: str) -> bool:
        return composed(name) in self._named

    def enters(self, folder: str) -> bool:
        leads_to_a_named_file = any(name.startswith(f"{composed(folder)}/") for name in self._named)
        if matches(folder, self._chosen.exclude):
            return False
        return leads_to_a_named_file or self._is_public(folder, is_folder=True)

    def takes(self, name: str) -> bool:
        folders = map(Path.as_posix, Path(name).parents[:-1])
        if self._chosen.exclude and any(matches(path, self._chosen.exclude) for path in (name, *folders)):
            return False
        return self.is_named(name) or (matches(name, self._chosen.include) and self._is_public(name, is_folder=False))

    def is_private_target(self, target: Path, root: Path) -> bool:
        """Return whether a link leads to a private file. Folders above both the root and the target do not count."""
        if not self._chosen.skips_private or any(store in target.as_posix() for store in _DATA_STORES):
            return False
        if target.is_relative_to(root):
            return self._private.private_part(target.relative_to(root).as_posix()) is not None
        *folders, name = Path(os.path.relpath(target, root)).parts
        return has_private_name(name, is_folder=False) or any(has_private_name(one, is_folder=True) for one in folders)

    def group(self, container: Path | TextFile, names: list[str]) -> FileGroup:
        named = set(filter(self.is_named, names) if self._chosen.skips_private else names)
        return FileGroup(container, names, named, self._chosen.may_save)

    def warn_of_private_files(self) -> None:
        if not self.skipped:
            return
        folders = sum(path.endswith("/") for path in self.skipped)
        counts = {"file": len(self.skipped) - folders, "folder": folders}
        how_many = " and ".join(counted(count, kind) for kind, count in counts.items() if count)
        warn(
            f"Skipped {how_many} (hidden, in a .gitignore or named as credentials are): "
            f"{some_of(sorted(self.skipped), 10)}. To read a file, give its path in include."
        )

    def _is_public(self, path: str, is_folder: bool) -> bool:
        if not _TOOLS_FOLDERS.isdisjoint(path.split("/")) or posixpath.basename(path).startswith(_LOCK_FILE):
            return False
        if not self._chosen.skips_private:
            return True
        private = self._private.private_part(path, is_folder)
        if private:
            self.skipped.add(private)
        return private is None


def in_folder(root: Path, chosen: FolderFilter) -> FileGroup:
    selection = _Selection(chosen, partial(_bytes_in, root))
    names, skipped = list_files(root, selection.takes, selection.enters)
    group = _folder_group(root, names, chosen, selection)
    warn_of_skipped("folder", skipped)
    return group


def in_glob(pattern: Path, chosen: FolderFilter) -> FileGroup:
    root = next(folder for folder in pattern.parents if folder.is_dir())
    found = []
    for spelling in {unicodedata.normalize(form, str(pattern.relative_to(root))) for form in ("NFC", "NFD")}:
        found += glob.glob(spelling, root_dir=root, recursive=True)  # noqa: PTH207 (it skips dot files)
    # A Mac finds one file under both spellings.
    by_form = {composed(name): Path(name).as_posix() for name in sorted(found) if (root / name).is_file()}
    names = sorted(set(by_form.values()))
    if not names:
        raise InputError(f"{pattern} matches no file. Check the pattern; it is read from {Path.cwd()}.")
    selection = _Selection(chosen, partial(_bytes_in, root))
    return _folder_group(root, list(filter(selection.takes, names)), chosen, selection)


def in_archive(archive: TextFile, chosen: FolderFilter) -> FileGroup:
    names = [name for name in member_names(archive) if not Path(name).name.startswith("._")]  # macOS adds those.
    ignore_files = [name for name in names if Path(name).name == IGNORE_FILE]
    members = opened_members(archive, ignore_files) if ignore_files else ()
    rules = {name: member.path.read_bytes() for name, member in members}
    selection = _Selection(chosen, lambda name: rules.get(name, b""))
    taken = list(filter(selection.takes, names))
    selection.warn_of_private_files()
    return selection.group(archive, taken)


def _bytes_in(root: Path, name: str) -> bytes:
    path = root / name
    return path.read_bytes() if os.path.isfile(path) else b""  # noqa: PTH113 (it is false in an unreadable folder)


def _folder_group(root: Path, names: list[str], chosen: FolderFilter, selection: _Selection) -> FileGroup:
    """Return the group of these files, without labels, ranktrial's own output and links to private files."""
    files, real_root = {}, root.resolve()
    for name in names:
        real = Path(os.path.realpath(root / name))
        if not selection.is_named(name) and real != real_root / name and selection.is_private_target(real, real_root):
            selection.skipped.add(name)
        elif real not in chosen.label_files:
            files[name] = root / name
    outputs = chosen.outputs_among(list(files.values()))
    reports = {_OWN_OUTPUT: [name for name, file in files.items() if file in outputs]}
    selection.warn_of_private_files()
    warn_of_skipped("file", reports)
    taken = [name for name, file in files.items() if file not in outputs]
    return selection.group(root, taken)


def warn_of_skipped(kind: str, by_reason: dict[str, list[str]]) -> None:
    for reason, names in by_reason.items():
        if names:
            tell = note if reason in _HARMLESS_REASONS else warn
            advice = " Name the encoding with dataset.encoding or --encoding." if reason == NOT_UTF8 else ""
            tell(f"Skipped {counted(len(names), kind)} ({reason}): {some_of(names, 10)}.{advice}")


def _is_media(name: str) -> bool:
    return (mimetypes.guess_type(name)[0] or "").startswith(("image/", "audio/", "video/", "font/"))


FILE_IDS: dict[str, Callable[[str], str]] = {"path": str, "stem": lambda path: PurePosixPath(path).stem}
_HTML = (".html", ".htm", ".xhtml")
_TO_CONVERT = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), ".docx"),
    **dict.fromkeys((".ppt", ".pps", ".odp"), ".pptx"),
    **dict.fromkeys((".xls", ".xlsx", ".xlsm", ".ods", ".epub"), ".pdf"),
}
"""The formats of documents that are not read, each with one that is."""


def is_page(name: str) -> bool:
    """Return whether a file is laid out for people to read, and so is one document and never a file of records."""
    return name.lower().endswith(_HTML) or is_document(name)


def file_documents(group: FileGroup, encoding: str | None, exact: bool) -> Iterator[Json]:
    """Yield each file as a document, and after the last warn of those that were skipped.

    With `exact`, an HTML page keeps its markup, because spans count its characters.
    """
    skipped: dict[str, list[str]] = {}
    partly_read: dict[str, list[str]] = {}
    with closing(DocumentReader(group.may_save)) as reader:
        for name, path in group.paths():
            try:
                text, gap = _text_of(name, read_bytes(path), encoding, reader)
                holds_key = shows_private_key if is_document(name) else holds_private_key
                if name not in group.named and holds_key(text):
                    raise BadValue(WITH_A_KEY)
            except BadValue as fault:
                reason = _MEDIA if str(fault) == BINARY and _is_media(name) else str(fault)
                skipped.setdefault(reason, []).append(name)
                continue
            if gap:
                partly_read.setdefault(gap, []).append(name)
            title = ""
            if name.lower().endswith(_HTML) and not exact:
                title, text = title_and_text(text.removeprefix("\ufeff"))
            yield {"path": name, "title": title, "text": text} if title else {"path": name, "text": text}
    warn_of_skipped("file", skipped)
    for gap, names in partly_read.items():
        warn(f"Read only a part of {counted(len(names), 'file')} ({gap}): {some_of(names, 10)}.")


def _text_of(name: str, data: bytes, encoding: str | None, reader: DocumentReader) -> tuple[str, str | None]:
    """Return a file's text and the reason for any gap in it, or raise BadValue with the reason for skipping it."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in _TO_CONVERT:
        raise BadValue(f"in a format that is not read; save as {_TO_CONVERT[suffix]}")
    if not is_document(name):
        return exact_text(data, encoding), None
    found = reader.read(data)
    if found.fault:
        raise BadValue(found.fault)
    return found.text, found.gap
