"""The files of a folder, and the globs that choose among them."""

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ranktrial.errors import InputError


class FolderListing(NamedTuple):
    paths: list[str]
    """The files' paths from the root, sorted, with forward slashes."""
    skipped: dict[str, list[str]]
    """The folders that were skipped, by the reason."""


def list_files(root: Path, takes_file: Callable[[str], bool], enters_folder: Callable[[str], bool]) -> FolderListing:
    """List the files under a folder. Linked folders are followed, but no file is listed twice through one.

    Both tests are given a path from the root.
    """
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Check the path; it is read from {Path.cwd()}.")
    found: dict[Path, str] = {}
    skipped: dict[str, list[str]] = {}
    above, links = root.resolve().parents, set[Path]()

    def skip(folder: str | Path, reason: str) -> None:
        name = Path(folder).relative_to(root).as_posix()
        if name not in skipped.setdefault(reason, []):
            skipped[reason].append(name)

    tops = [root]
    for top in tops:  # Links come last, so that a file is known by its own path where that is included.
        if top.resolve() in above:
            skip(top, "a link to a folder around the corpus")
            continue
        for folder, subfolders, names in os.walk(top, onerror=lambda error: skip(error.filename, "unreadable")):
            base, real = Path(folder).relative_to(root), Path(folder).resolve()
            subfolders[:] = sorted(name for name in subfolders if enters_folder((base / name).as_posix()))
            new_links = [name for name in subfolders if (real / name).is_symlink() and real / name not in links]
            links.update(real / name for name in new_links)
            tops += [Path(folder, name) for name in new_links]
            for name in names:
                path = (base / name).as_posix()
                if takes_file(path) and found.setdefault(real / name, path) != path:
                    skip(top, "a link to what is read already")
    return FolderListing(sorted(found.values()), skipped)


def matches(path: str, globs: Sequence[str]) -> bool:
    """Return whether any glob matches the path.

    A * crosses folders, **/ may match no folder, and a glob with no slash also matches a bare name.
    """
    name = path.rpartition("/")[2]
    return any(
        fnmatchcase(path, glob.rstrip("/"))
        or fnmatchcase(path, glob.replace("**/", ""))
        or fnmatchcase(name, glob.rstrip("/"))
        for glob in globs
    )
