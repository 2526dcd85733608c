"""The names of columns: those that people usually give to each role, and those that a user gives with --columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Self, TypeVar

from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.paths import first_key

Name = TypeVar("Name")
Roles = Mapping[str, tuple[str, ...]]
"""A role is what a column is for, such as `doc`. Each has the names that people give it, most specific first."""

QUERY_ID = ("qid", "queryid", "questionid", "topicid", "topic", "qno")
QUERY_TEXT = ("query", "question", "querytext", "querystring", "searchterm", "searchquery", "userinput")
# PyTerrier's frames have both docno and docid, and their docid is internal.
CORPUS_ID = ("docno", "docid", "documentid", "corpusid", "pid", "passageid", "productid")
DOC_ID = (*CORPUS_ID, "doc", "document")
"""The names of the document's column in a run or in labels. In a corpus, the last two would hold the text."""
_DOC_WORDS = ("doc", "document", "passage", "product", "item", "article", "listing", "sku", "asin")
NAMED_DOC_ID = (*DOC_ID, *(word + end for word in _DOC_WORDS for end in ("id", "uid", "uuid")), "sku", "asin")
ANY_DOC_ID = (*NAMED_DOC_ID, "id")
"""A bare id comes last, since it may only number the rows."""
LABEL = ("label", "relevance", "rel", "rating", "grade", "judgment", "judgement", "relevancy", "gain", "escilabel")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")


def plain_name(name: object) -> str:
    """Return a column's name in lower case, with only its letters and digits."""
    return _NOT_ALPHANUMERIC.sub("", str(name)).lower()


def find_roles(names: Iterable[object], roles: Roles) -> dict[str, int]:
    """Return the index of the column that has each role, ignoring case, spaces and punctuation in the names."""
    plain = list(map(plain_name, names))
    found: dict[str, int] = {}
    for role, aliases in roles.items():
        matches = (index for alias in aliases if alias in plain for index, name in enumerate(plain) if name == alias)
        first_free = next((index for index in matches if index not in found.values()), None)
        if first_free is not None:
            found[role] = first_free
    return found


def names_by_role(names: Iterable[Name], roles: Roles) -> dict[str, Name]:
    """Return the name of the column that has each role, as it is spelt in the file."""
    listed = list(names)
    return {role: listed[index] for role, index in find_roles(listed, roles).items()}


def with_known_names(named: dict[str, int], names: Sequence[object], known: Roles) -> dict[str, int]:
    """Give the remaining roles to the remaining columns, by their names."""
    others = ["" if at in named.values() else name for at, name in enumerate(names)]
    return named | find_roles(others, {role: aliases for role, aliases in known.items() if role not in named})


_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")


def words_in(name: str) -> list[str]:
    """Split a name such as rater_1Rating into words in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


_MEASURES_SOMETHING_ELSE = {
    "variance", "var", "std", "stdev", "stddev", "sd", "deviation", "confidence", "agreement", "scale", "top", "prior",
    "time", "seconds", "ms", "duration", "latency", "date", "at", "year", "count", "num", "number", "total", "votes",
    "id", "rank", "position", "page", "price", "stock", "quantity", "qty", "weight", "clicks", "impressions", "views",
    "orders", "purchases", "name", "title", "reason", "comment", "agree", "spread", "results", "hits", "found",
}  # fmt: skip


def measures_something_else(name: str) -> bool:
    """Return whether a column's name shows that it holds neither ratings nor a number of searches."""
    return not _MEASURES_SOMETHING_ELSE.isdisjoint(words_in(name))


USERS_ROLES = (
    "qid",
    "query",
    "doc",
    "label",
    "score",
    "rank",
    "count",
    "position",
    "clicked",
    "impressions",
    "session",
)
_GIVEN_AS = {
    "id": ("qid",),
    "text": ("query",),
    "search": ("qid",),
    "clicks": ("clicked",),
    "views": ("impressions",),
    "rank": ("rank", "position"),
    "position": ("position", "rank"),
}
OPTION = "--columns or dataset.columns"


def users_words(role: str) -> Sequence[str]:
    """Return the words by which a user may give a reader's role."""
    return _GIVEN_AS.get(role, [role])


class Columns(dict[str, list[str]]):
    """The columns or paths that the user names for each role. A name applies to each input that has it."""

    def __init__(self, names: Mapping[str, list[str]] | None = None) -> None:
        super().__init__(names or {})
        self._found: set[str] = set()
        self._seen: set[str] = set()

    @classmethod
    def given(cls, given: Mapping[str, str | Sequence[str]] | Sequence[str] | str | None) -> Self:
        """Return the columns in a mapping, or in words such as `doc=sku`."""
        if isinstance(given, cls):
            return given
        if isinstance(given, Mapping):
            pairs = [(role, name) for role, names in given.items() for name in _listed(names)]
        else:
            pairs = [word.partition("=")[::2] for word in _listed(given or ())]
        columns = cls()
        for role, name in pairs:
            if not name:
                raise InputError(f"{OPTION}: '{role}' is not ROLE=NAME. Write it like doc=product_uid.")
            if role not in USERS_ROLES:
                raise InputError(f"{OPTION}: there is no role '{role}'. {did_you_mean(role, USERS_ROLES)}")
            columns.setdefault(role, []).append(name)
        return columns

    def with_query(self, name: str) -> Self:
        """Return a copy with another column for the query. What the copy finds counts as found here too."""
        other = copy(self)
        other["query"] = [name]
        return other

    def names(self, roles: Iterable[str]) -> list[str]:
        return [name for role in roles for given in users_words(role) for name in self.get(given, ())]

    def in_header(self, header: Sequence[str], roles: Iterable[str]) -> dict[str, int]:
        """Return each role's named column, or the column in which its path starts."""
        found = {}
        for role in roles:
            names = self.names([role])
            at = _positions(names, header) or _positions(map(first_key, names), header)
            if at:
                found[role] = at[0]
        return found

    def take(self, role: str, names: Sequence[str]) -> list[int]:
        """Return the positions of a role's columns among a table's, and remember that those were found."""
        self._seen.update(names)
        self._found.update(name for name in self.names([role]) if _positions([name], names))
        return _positions(self.names([role]), names)

    def check_all_found(self) -> None:
        """Refuse a name that no input has, since another column was then read in its place."""
        for role, names in self.items():
            for name in names:
                if name not in self._found:
                    hint = did_you_mean(name, self._seen)
                    raise InputError(f"{OPTION}: no input has a column '{name}' to read as its {role}. {hint}")


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _positions(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """Return where these columns are. Case, punctuation and a path's start matter only to tell two columns apart."""
    found = []
    for name in wanted:
        alike = [at for at, other in enumerate(names) if plain_name(other) == plain_name(name) != ""]
        inner = [at for at, other in enumerate(names) if other.endswith(f".{name}")]
        matches = [names.index(name)] if name in names else alike or inner
        if len(matches) == 1:
            found += matches
    return list(dict.fromkeys(found))
