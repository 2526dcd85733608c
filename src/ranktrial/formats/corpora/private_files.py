"""Which files of a folder or an archive may hold secrets. They are not documents unless the user names them."""

import re
from collections.abc import Callable
from fnmatch import translate
from typing import NamedTuple

IGNORE_FILE = ".gitignore"
WITH_A_KEY = "with a private key"
_CREDENTIAL_GLOBS = (
    "*.env", "*.key", "*.pem", "*.p12", "*.pfx", "*.jks", "*.tfstate*", "*.tfvars", "*.tfvars.json",
    "id_rsa*", "id_ecdsa*", "id_ed25519*", "secrets", "credentials", "client_secret*.json",
    *(f"{stem}.{kind}" for stem in ("secrets", "secrets.*", "credentials", "credentials.*", "service[-_]account*")
      for kind in ("json", "yaml", "yml", "toml")),
)  # fmt: skip
_CREDENTIAL_NAME = re.compile("|".join(map(translate, _CREDENTIAL_GLOBS)), re.IGNORECASE)
_COPY_SUFFIX = re.compile(r"(\.(gz|bz2|xz|bak|backup|old|orig)|~)+$", re.IGNORECASE)
# The key itself must follow its header, or a page that only mentions the header would be lost.
_ARMOURED_KEY = re.compile(
    r"BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-{4,}(?:\s*?(?:\n|\\[rn])\s*[\w+/]|.{0,200}?[A-Za-z0-9+/]{40})", re.DOTALL
)
_OTHER_KEYS = {
    "PuTTY-User-Key-File-": re.compile(r"Private-Lines: \d"),
    "AGE-SECRET-KEY-1": re.compile(r"AGE-SECRET-KEY-1[0-9A-Z]{50}"),
    # A kubeconfig holds an armoured key in base64. These spell "PRIVATE KEY-" from each of the three offsets.
    "LS0tLS1CRUdJTi": re.compile("UFJJVkFURSBLRVkt|BSSVZBVEUgS0VZL|QUklWQVRFIEtFWS"),
}


def holds_private_key(text: str) -> bool:
    patterns = {"PRIVATE KEY": _ARMOURED_KEY, **_OTHER_KEYS}
    return any(sign in text and pattern.search(text) for sign, pattern in patterns.items())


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
                if (is_folder or not rule.folders_only) and rule.matches(path.removeprefix(prefix)):
                    return rule.ignores
        return False


def _rules_in(ignore_file: bytes) -> list[_IgnoreRule]:
    if not ignore_file:
        return []
    from wcmatch import glob  # Most commands meet no .gitignore, and start sooner without it.

    rules = []
    for line in ignore_file.decode("utf-8-sig", "replace").splitlines():
        written = re.sub(r"(?<!\\) +$", "", line)
        pattern = written.removeprefix("!").removesuffix("/")
        if pattern and not written.startswith("#"):
            from_the_folder = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
            matcher = glob.compile(from_the_folder, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)
            rules.append(
                _IgnoreRule(matcher.match, ignores=not written.startswith("!"), folders_only=written.endswith("/"))
            )
    return rules
