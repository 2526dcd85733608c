"""The files of a log: those named, those in a folder, and those in an archive."""

from collections.abc import Sequence
from pathlib import Path

from ranktrial.errors import InputError
from ranktrial.formats.text.archives import is_archive, is_data, is_office_file, member_names, opened_members
from ranktrial.formats.text.text_file import PathLike, TextFile, check_encoding
from ranktrial.formats.text.workbooks import first_sheet


def log_files(logs: Sequence[PathLike], encoding: str | None) -> list[TextFile]:
    """Open every file of the logs, each only once, so that no search is counted twice."""
    check_encoding(encoding)
    paths: dict[Path, PathLike] = {}
    for log in logs:
        folder = Path(log).expanduser()
        for path in _data_files_in(folder) if folder.is_dir() else [log]:
            paths.setdefault(Path(path).expanduser().resolve(), path)
    if not paths:
        raise InputError(f"The folder {logs[0]} holds no log. Name a file.")
    parts = (part for path in paths.values() for part in _unpacked(TextFile(path, encoding)))
    return [first_sheet(part) if is_office_file(part) else part for part in parts]


def _data_files_in(folder: Path) -> list[Path]:
    return [
        path for path in sorted(folder.rglob("*")) if path.is_file() and is_data(path.relative_to(folder).as_posix())
    ]


def _unpacked(file: TextFile) -> list[TextFile]:
    if not is_archive(file):
        return [file]
    names = list(filter(is_data, member_names(file)))
    if not names:
        raise file.error(None, "the archive holds no log. Give CSV or JSON Lines.")
    return [member for _, member in opened_members(file, names)]
