"""A folder of text files, each one a document."""

import codecs
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ranktrial.errors import InputError
from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import BadValue


class Listing(NamedTuple):
    paths: list[str]
    """From the root, with forward slashes, sorted."""
    skipped: dict[str, list[str]]
    """Folders, by the reason."""


def list_files(root: Path, include: Sequence[str], exclude: Sequence[str]) -> Listing:
    """Linked folders are followed, but no folder is read twice."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Check the path; it is read from {Path.cwd()}.")
    found: list[str] = []
    skipped: dict[str, list[str]] = {}
    seen: set[Path] = set()
    above = root.resolve().parents

    def skip(folder: str | Path, reason: str) -> None:
        skipped.setdefault(reason, []).append(Path(folder).relative_to(root).as_posix())

    tops = [root]
    for top in tops:  # Links come last, so that a folder is known by its own path where it has one.
        for folder, subfolders, names in os.walk(top, onerror=lambda error: skip(error.filename, "unreadable")):
            if (real := Path(folder).resolve()) in seen or real in above:
                skip(folder, "a link to what is read already, or to a folder around it")
                subfolders.clear()
                continue
            seen.add(real)
            base = Path(folder).relative_to(root)
            subfolders[:] = sorted(name for name in subfolders if not _matches((base / name).as_posix(), exclude))
            tops += [path for name in subfolders if (path := Path(folder, name)).is_symlink()]
            paths = ((base / name).as_posix() for name in names)
            found += [path for path in paths if _matches(path, include) and not _matches(path, exclude)]
    return Listing(sorted(found), skipped)


def _matches(path: str, globs: Sequence[str]) -> bool:
    """A * crosses folders, **/ may match none, and a glob with no slash also matches a bare name."""
    name = path.rpartition("/")[2]
    return any(
        fnmatchcase(path, glob.rstrip("/"))
        or fnmatchcase(path, glob.replace("**/", ""))
        or fnmatchcase(name, glob.rstrip("/"))
        for glob in globs
    )


def read_exact_text(path: Path) -> str:
    """Line ends stay as they are, since spans count characters. Raises BadValue with the reason."""
    try:
        if not path.is_file():
            raise BadValue("not a regular file")
        if path.stat().st_size > limits.RECORD_BYTES:
            raise BadValue("too large")
        str(path).encode()
        data = path.read_bytes()
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeEncodeError:
        raise BadValue("name is not UTF-8") from None
    except UnicodeDecodeError:
        raise BadValue("binary" if b"\0" in data else "not UTF-8") from None
    except OSError:
        raise BadValue("unreadable") from None
    if "\0" in text:
        raise BadValue("binary")
    return text
