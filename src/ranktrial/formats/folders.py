"""Folders in which each file is one document: listing the files, and reading their exact text.

A file that may hold secrets is not a document unless the user names it.
"""

import codecs
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase, translate
from pathlib import Path
from typing import NamedTuple

from ranktrial.core.records import composed
from ranktrial.errors import InputError
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue

READ_ALREADY = "a link to what is read already"


def list_files(
    root: Path, takes_file: Callable[[str], bool], enters_folder: Callable[[str], bool]
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the sorted files under a folder, and the folders that were skipped for each reason.

    All paths start at the root. Linked folders are followed, but no file is listed twice through one.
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
                    skip(top, READ_ALREADY)
    return sorted(found.values()), skipped


def matches(path: str, globs: Sequence[str]) -> bool:
    """Return whether any glob matches the path.

    A * crosses folders, **/ may match no folder, and a glob with no slash also matches a bare name. An extension
    in lower case matches one in any case.
    """
    stem, extension = posixpath.splitext(composed(path))
    return any(
        fnmatchcase(spelt, glob.rstrip("/"))
        or fnmatchcase(spelt, glob.replace("**/", ""))
        or fnmatchcase(posixpath.basename(spelt), glob.rstrip("/"))
        for spelt in {stem + extension, stem + extension.lower()}
        for glob in map(composed, globs)
    )


IGNORE_FILE = ".gitignore"
WITH_A_KEY = "with a private key"
FORMAT_1_EXCLUSIONS = [".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".env*", "*.pem", "*.key"]
"""Older configs hold this as dataset.exclude where the user excluded nothing. All of it is skipped anyway."""
_CREDENTIAL_GLOBS = (
    "*.env", "*.key", "*.pem", "*.p12", "*.pfx", "*.jks", "*.tfstate*", "*.tfvars", "*.tfvars.json",
    "id_rsa*", "id_ecdsa*", "id_ed25519*", "secrets", "credentials", "client_secret*.json",
    *(f"{stem}.{kind}" for stem in ("secrets", "secrets.*", "credentials", "credentials.*", "service[-_]account*")
      for kind in ("json", "yaml", "yml", "toml")),
)  # fmt: skip
_CREDENTIAL_NAME = re.compile("|".join(map(translate, _CREDENTIAL_GLOBS)), re.IGNORECASE)
_COPY_SUFFIX = re.compile(r"(\.(gz|bz2|xz|bak|backup|old|orig)|~)+$", re.IGNORECASE)
# The key itself must follow its header, or a page that only mentions the header would be lost. A word processor may
# have turned the header's hyphens into dashes.
_ARMOURED_KEY = re.compile(
    r"BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*[-\u2013\u2014]{2,}"
    r"(?:\s*?(?:\n|\\[rn])\s*[\w+/]|.{0,200}?[A-Za-z0-9+/]{40})",
    re.DOTALL,
)
_KEYS_BY_SIGN = {
    "PRIVATE KEY": _ARMOURED_KEY,
    "PuTTY-User-Key-File-": re.compile(r"Private-Lines: \d"),
    "AGE-SECRET-KEY-1": re.compile(r"AGE-SECRET-KEY-1[0-9A-Z]{50}"),
    # A kubeconfig holds an armoured key in base64. These spell "PRIVATE KEY-" from each of the three offsets.
    "LS0tLS1CRUdJTi": re.compile("UFJJVkFURSBLRVkt|BSSVZBVEUgS0VZL|QUklWQVRFIEtFWS"),
}


def holds_private_key(text: str) -> bool:
    return any(sign in text and pattern.search(text) for sign, pattern in _KEYS_BY_SIGN.items())


def has_private_name(name: str, is_folder: bool) -> bool:
    """Return whether a file or folder is hidden, or a file is named like credentials or a copy of them."""
    is_hidden = name.startswith(".") and name != ".."
    return is_hidden or (not is_folder and _CREDENTIAL_NAME.match(_COPY_SUFFIX.sub("", name)) is not None)


class _IgnoreRule(NamedTuple):
    """A line of a .gitignore. pathspec reads these too, but lets a rule with ! bring back files that git ignores."""

    matches: Callable[[str], bool]
    ignores: bool
    folders_only: bool


class PrivatePaths:
    """A test of whether a file is private, by its path alone. Paths start at the top of the folder or archive."""

    def __init__(self, read_ignore_file: Callable[[str], bytes]) -> None:
        """Take a function that reads the .gitignore at a path, and returns no bytes if there is none."""
        self._read = read_ignore_file
        self._rules: dict[str, list[_IgnoreRule]] = {}
        self._folders: dict[str, str | None] = {}

    def private_part(self, path: str, is_folder: bool = False) -> str | None:
        """Return the outermost private folder around the path, or the path if only it is private, or else None.

        A folder's path is returned with a slash at its end.
        """
        if is_folder and path in self._folders:
            return self._folders[path]
        parent, _, name = path.rpartition("/")
        found = self.private_part(parent, is_folder=True) if parent else None
        if found is None and (has_private_name(name, is_folder) or self._is_ignored(path, is_folder)):
            found = f"{path}/" if is_folder else path
        if is_folder:
            self._folders[path] = found
        return found

    def _is_ignored(self, path: str, is_folder: bool) -> bool:
        """Return whether git would ignore the path: the last matching rule of the nearest .gitignore decides."""
        folder = path
        while folder:
            folder = folder.rpartition("/")[0]
            prefix = f"{folder}/" if folder else ""
            if folder not in self._rules:
                self._rules[folder] = _rules_in(self._read(prefix + IGNORE_FILE))
            for rule in reversed(self._rules[folder]):
                if (is_folder or not rule.folders_only) and rule.matches(composed(path.removeprefix(prefix))):
                    return rule.ignores
        return False


def _rules_in(ignore_file: bytes) -> list[_IgnoreRule]:
    if not ignore_file:
        return []
    from wcmatch import glob  # Most commands meet no .gitignore, and start sooner without it.

    rules = []
    for line in composed(ignore_file.decode("utf-8-sig", "replace")).splitlines():
        written = re.sub(r"(?<!\\) +$", "", line)
        pattern = written.removeprefix("!").removesuffix("/")
        if pattern and not written.startswith("#"):
            from_the_folder = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
            matcher = glob.compile(from_the_folder, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)
            rules.append(
                _IgnoreRule(matcher.match, ignores=not written.startswith("!"), folders_only=written.endswith("/"))
            )
    return rules


NOT_UTF8, BINARY = "not UTF-8", "binary"


def read_bytes(path: Path) -> bytes:
    """Return the bytes of a file that is one document, or raise BadValue with the reason for skipping it."""
    try:
        if not path.is_file():
            raise BadValue("not a regular file")
        if path.stat().st_size > limits.RECORD_BYTES:
            raise BadValue("too large")
        str(path).encode()  # The name becomes an id.
        return path.read_bytes()
    except UnicodeEncodeError:
        raise BadValue("name is not UTF-8") from None
    except OSError:
        raise BadValue("unreadable") from None


def exact_text(data: bytes, encoding: str | None = None) -> str:
    """Decode a file that is one document, or raise BadValue with the reason for skipping it.

    Line ends stay as they are, since spans count characters. `encoding` is for a file that is not UTF-8.
    """
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError:
        if b"\0" in data:
            raise BadValue(BINARY) from None
        if not encoding:
            raise BadValue(NOT_UTF8) from None
        try:
            text = data.decode(encoding)
        except UnicodeError:
            raise BadValue(f"not {encoding}") from None
    if "\0" in text:
        raise BadValue(BINARY)
    return text
