"""The files of a log: those named, those in a folder, and those in a zip archive."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ranktrial.errors import InputError
from ranktrial.formats.text import limits
from ranktrial.formats.text.text_file import PathLike, TextFile

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


def log_files(logs: Sequence[PathLike]) -> list[TextFile]:
    """Each once, so that no search is counted twice."""
    paths: dict[Path, PathLike] = {}
    for log in logs:
        for path in _within(folder) if (folder := Path(log).expanduser()).is_dir() else [log]:
            paths.setdefault(Path(path).expanduser().resolve(), path)
    if not paths:
        raise InputError(f"The folder {logs[0]} holds no log. Name a file.")
    return [part for file in map(TextFile, paths.values()) for part in (_members(file) if file.is_zip else [file])]


def _within(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.is_file() and _is_data(path.relative_to(folder).parts)]


def _is_data(parts: Sequence[str]) -> bool:
    return not any(part.startswith((".", "__MACOSX", "_SUCCESS", "README")) for part in parts)


def _members(archive: TextFile) -> list[TextFile]:
    try:
        with zipfile.ZipFile(archive.path) as opened:
            members = [m for m in opened.infolist() if not m.is_dir() and _is_data(PurePosixPath(m.filename).parts)]
    except _DAMAGED:
        raise archive.error(None, "the zip data is damaged or cut short. Copy the file again.") from None
    if not members or any(member.filename == "[Content_Types].xml" for member in members):
        raise archive.error(None, "it is an Excel workbook, or holds no log. Give CSV or JSON Lines.")
    allowed = max(limits.EXPANSION_GRACE_BYTES, archive.path.stat().st_size * limits.EXPANSION)
    if sum(member.file_size for member in members) > allowed:
        raise archive.error(None, f"it unpacks past the limit of {limits.EXPANSION} times its size. Unpack it first.")
    return [_ZipMember(archive, member) for member in members]


class _ZipMember(TextFile):
    def __init__(self, archive: TextFile, member: zipfile.ZipInfo) -> None:
        super().__init__(archive.path)
        self.name, self._archive, self._member = f"{archive.name}: {member.filename}", archive, member

    def _decompressed(self, size: int) -> Iterator[bytes]:
        if self._member.filename.endswith((".gz", ".zip", ".parquet")):
            raise self.error(None, "it cannot be read inside an archive. Unpack that first.")
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(self._member) as stream:
                yield from iter(lambda: stream.read(size), b"")
        except _DAMAGED:
            raise self.error(None, "the zip data is damaged or has a password. Unpack it first.") from None
