"""A folder of text files, each one a document."""

import codecs
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ranktrial.errors import InputError
from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import BadValue


def list_files(root: Path, include: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """Paths from the root, with forward slashes, sorted."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Check the path; it is read from {Path.cwd()}.")
    found = []
    for folder, subfolders, names in os.walk(root):
        base = Path(folder).relative_to(root)
        if base.parts and _is_our_output(names):
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not _matches((base / name).as_posix(), exclude)]
        paths = ((base / name).as_posix() for name in names)
        found += [path for path in paths if _matches(path, include) and not _matches(path, exclude)]
    return sorted(found)


def _is_our_output(names: list[str]) -> bool:
    """Reports quote the questions, and would be found by them."""
    reports = {"metrics.json", "comparison.json", "matrix.json"}
    return "multirun.yaml" in names or ("report.md" in names and not reports.isdisjoint(names))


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
