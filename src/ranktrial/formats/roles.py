"""Which column is which, in labels, runs, queries and logs.

A role goes to the column that the user names, else to one with a known name, else to the only one that has the right
shape. Otherwise the table is refused. Whenever that was a choice, a warning says which columns were read.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby, pairwise, permutations

from ranktrial.core.labels import look_like_grades
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.formats.cells import is_number
from ranktrial.formats.columns import (
    ANY_DOC_ID,
    OPTION,
    QUERY_ID,
    QUERY_TEXT,
    Columns,
    Roles,
    measures_something_else,
    plain_name,
    users_words,
    with_known_names,
)
from ranktrial.formats.paths import Table

_IN_WORDS = {"qid": "query id", "doc": "document", "clicked": "click", "final": "label where it is filled"}
Cells = list[str]
_Fits = Callable[[dict[str, Cells], Collection[str]], bool]
"""It is given the cells of each role, and the roles that are guessed."""
_ID = re.compile(r"(?=.*[\d/.])[!-~]+")
_HOLDS_DOCUMENTS = re.compile(r"(?i)doc|hit|results|product|item|passage|context|candidate|rank|relevant")
_ID_OF_A_DOCUMENT = "hits.id"
"""This stands for an id within an object whose name shows that it is a document."""
_MOST_TO_TRY = 12
_NAMES_AN_ID = re.compile(r".*(?:[\W_](?i:u{0,2}id|no|nr|number|code)|[a-z]I[dD])|(?i:product|item|article|url)")
_NAMES_NO_DOCUMENT = re.compile("user|rater|judg|annotat|assess|worker|session|query|search|case", re.IGNORECASE)
_NOT_GIVEN_YET = {"predictions", "drafts"}
"""Beside people's ratings, Label Studio keeps a model's suggestions and unfinished work under these keys."""


def _in_words(role: str) -> str:
    word = users_words(role)[0]
    return _IN_WORDS.get(word, word)


def is_like_an_id(cell: str) -> bool:
    return _ID.fullmatch(cell) is not None


def are_numbers(cells: Cells) -> bool:
    return all(map(is_number, cells))


def are_whole(cells: Cells) -> bool:
    return all(cell.removesuffix(".0").isdecimal() for cell in cells)


def numbers_in(cells: Cells) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]


class RoleFinder:
    """The roles of one table's columns. `at` holds the position of each role that has been found."""

    def __init__(self, table: Table, known: Roles, columns: Columns) -> None:
        """Find the columns that the user names, and those at the top of a row that have known names."""
        self.table, self._known, self._columns = table, known, columns
        self.named = {role: at for role in known if (at := columns.take(role, table.names))}
        """The columns that the user names for each role."""
        self._taken = [at for taken in self.named.values() for at in taken]
        self._several: dict[str, list[int]] = {}
        on_top = ["" if at in self._taken or table.is_nested(at) else name for at, name in enumerate(table.names)]
        self.at = with_known_names({role: at[0] for role, at in self.named.items()}, on_top, known)
        self.is_choice = False

    def free(self) -> list[int]:
        """Return the columns that have no role."""
        table, taken = self.table, {*self._taken, *self.at.values()}.union(*self._several.values())
        named = (at for at, name in enumerate(table.names) if name and at not in taken)
        return [at for at in named if _NOT_GIVEN_YET.isdisjoint(table.keys(at))]

    def name(self, at: int) -> str:
        """Return the last name on a column's path."""
        return self.table.keys(at)[-1]

    def has(self, *roles: str) -> bool:
        """Return whether any of these roles has been found."""
        return not self.at.keys().isdisjoint(roles)

    def choose(self, role: str, at: int) -> None:
        self.at[role], self.is_choice = at, True

    def keep(self, *roles: str, **several: list[int]) -> None:
        """Keep only these roles, and give others one or several columns. What loses its role is not free again."""
        self._taken += self.at.values()
        self._several = several
        self.at = {role: self.at[role] for role in roles if role in self.at}

    def look_deeper(self, *roles: str) -> None:
        """Find these roles by known names inside objects and lists. A bare id at the top gives way to them."""
        for role in roles:
            is_open = role not in self.at or (role == "doc" and self._has_bare_id())
            nested = {at: self._spellings(at) for at in self.free() if len(self.table.keys(at)) > 1}
            aliases = self._known[role] if is_open else ()
            if is_open and role == "doc":
                aliases = tuple(sorted([*aliases, _ID_OF_A_DOCUMENT], key=lambda alias: alias == "id"))
            for alias in aliases:
                matches = [at for at, spellings in nested.items() if alias in spellings]
                rivals = [self.at[role], *matches] if alias == "id" and role in self.at else matches
                if len(rivals) > 1:
                    raise self.either(role, rivals)
                if matches:
                    self.choose(role, matches[0])
                    break

    def _spellings(self, at: int) -> list[str]:
        """Return the names that a nested column answers to, such as queryid for query.id."""
        *_, outer, last = map(plain_name, self.table.keys(at))
        if last == "value":
            return [outer]
        return [outer + last, _ID_OF_A_DOCUMENT if last == "id" and _HOLDS_DOCUMENTS.search(outer) else last]

    def _has_bare_id(self) -> bool:
        return "doc" in self.at and "doc" not in self.named and plain_name(self.table.names[self.at["doc"]]) == "id"

    def by_shape(self, shapes: Mapping[str, Callable[[Cells], bool]], fits: _Fits) -> bool:
        """Give these roles to the free columns, if their shapes leave one reading and that one fits.

        Where no column is to spare, the order of `shapes` settles a tie, as it does in a file with no header.
        """
        free = {at: cells for at in self.free() if not self.table.holds_lists(at) and (cells := self.table.cells(at))}
        if not shapes or len(free) > _MOST_TO_TRY:
            return False
        possible = {role: [at for at, cells in free.items() if may_be(cells)] for role, may_be in shapes.items()}
        readings = [
            dict(zip(shapes, order, strict=True))
            for order in permutations(free, len(shapes))
            if all(at in possible[role] for role, at in zip(shapes, order, strict=True))
        ]
        if len(readings) > 1 and len(free) == len(shapes):
            readings = [reading for reading in readings if list(reading.values()) == list(free)]
        if len(readings) != 1:
            return False
        if not fits({role: self.table.cells(at) for role, at in (self.at | readings[0]).items()}, shapes):
            return False
        for role, at in readings[0].items():
            self.choose(role, at)
        return True

    def settle_ids(self) -> None:
        """Settle a bare id, which may name the document or the query, or only number the rows."""
        table = self.table
        spare_id = next((at for at in self.free() if plain_name(table.names[at]) == "id"), None)
        if "doc" in self.at and spare_id is not None:
            if table.holds_lists(self.at["doc"]) and "qid" not in self.at:
                self.choose("qid", spare_id)
            self.is_choice |= "doc" not in self.named
        if not self._has_bare_id():
            return
        ids = table.cells(self.at["doc"])
        if not are_whole(ids) or len(set(ids)) < len(ids):
            return
        counts_up = all(after == before + 1 for before, after in pairwise(numbers_in(ids)))
        rivals = [
            table.names[at]
            for at in self.free()
            if not _NAMES_NO_DOCUMENT.match(self.name(at))
            and (_NAMES_AN_ID.fullmatch(self.name(at)) or (counts_up and _are_codes(self.name(at), table.cells(at))))
        ]
        if rivals:
            cause = f"its column 'id' may only number the rows, and {some_of(rivals)} may be the document"
            raise self._error(cause, ["doc"])

    def either(self, role: str, rivals: Iterable[int]) -> InputError:
        names = some_of(self.table.names[at] for at in rivals)
        return self._error(f"any of {names} may be the {_in_words(role)}", [role])

    def missing(self, roles: Sequence[str], remark: str = "") -> InputError:
        wanted = " or the ".join(_in_words(role) for role in roles)
        cause = f"it is not clear which of its columns ({some_of(self.table.names, 20)}) is the {wanted}"
        for name in self._columns.names(roles)[:1]:
            remark = f"None is named '{name}'. {did_you_mean(name, self.table.names)}"
        return self._error(cause, roles, remark)

    def _error(self, cause: str, roles: Sequence[str], remark: str = "") -> InputError:
        example = " ".join(f"{users_words(role)[0]}=NAME" for role in roles)
        sentences = [f"{cause}.", remark, f"Say which with --columns {example}, or in a config dataset.columns."]
        return self.table.origin.error(self.table.header_line, " ".join(filter(None, sentences)))

    def settled(self) -> dict[str, int]:
        """Return the roles, and say which columns were read if that was a choice."""
        if self.is_choice:
            names = self.table.names
            read = [f"{names[at]!r} as the {_in_words(role)}" for role, at in self.at.items()]
            for role, several in self._several.items():
                if several:
                    mean = "the mean of " if len(several) > 1 else ""
                    read.append(f"{mean}{some_of(names[at] for at in several)} as the {role}")
            self.table.origin.warn(f"read {', '.join(read)}. {OPTION} chooses others.")
        return self.at


def _are_codes(name: str, cells: Cells) -> bool:
    are_small = are_numbers(cells) and (not are_whole(cells) or look_like_grades(numbers_in(cells)))
    return not are_small and all(map(is_like_an_id, cells)) and not measures_something_else(name)


def _may_be_queries(cells: Cells) -> bool:
    return are_whole(cells) or not are_numbers(cells)


def missing_pair_shapes(found: RoleFinder) -> dict[str, Callable[[Cells], bool]]:
    shapes: dict[str, Callable[[Cells], bool]] = {}
    if not found.has("qid", "query"):
        shapes["query"] = _may_be_queries
    if not found.has("doc"):
        shapes["doc"] = lambda cells: all(map(is_like_an_id, cells)) and _may_be_queries(cells)
    return shapes


def queries_fit(cells: dict[str, Cells]) -> bool:
    """Return whether the queries are words, or ids that repeat, as row numbers and documents do not."""
    queries = cells.get("qid") or cells.get("query") or []
    return not all(map(is_like_an_id, queries)) or len(set(queries)) < len(set(cells.get("doc", range(len(queries)))))


def _by_query(cells: dict[str, Cells], role: str) -> list[list[float]]:
    pairs = zip(cells.get("qid") or cells["query"], numbers_in(cells[role]), strict=False)
    return [[number for _, number in group] for _, group in groupby(pairs, lambda pair: pair[0])]


def count_up(cells: dict[str, Cells], role: str) -> bool:
    lists = _by_query(cells, role)
    return any(all(one == list(range(first, first + len(one))) for one in lists) for first in (0, 1))


RUN_ROLES = {
    "qid": QUERY_ID,
    "query": QUERY_TEXT,
    "doc": ANY_DOC_ID,
    "rank": ("rank", "position", "pos", "ranking", "docposition"),
    "score": ("score", "sim", "similarity"),
    "tag": ("tag", "run", "runid", "runname", "runtag", "system"),
    "label": ("label", "relevance", "rel", "rating", "grade"),
}
NOT_A_RUN = "This looks like qrels: are the run and the qrels swapped?"


def run_roles(table: Table, columns: Columns) -> dict[str, int]:
    """Return the roles in a table of hits. Hits in a list need neither a rank nor a score."""
    found = RoleFinder(table, RUN_ROLES, columns)
    if not (found.has("qid", "query") and found.has("doc") and found.has("rank", "score")):
        found.look_deeper("qid", "query", "doc", "rank", "score", "label")
    shapes = missing_pair_shapes(found)
    is_listed = "doc" in found.at and table.holds_lists(found.at["doc"])
    is_ordered = found.has("rank", "score") or (
        is_listed and (_lists_hits(table, found.at["doc"]) or not found.has("label"))
    )
    if not is_ordered and found.has("label"):
        raise found.missing(["rank", "score"], NOT_A_RUN)
    figures = {"rank": are_whole, "score": are_numbers}
    layouts = [{}] if is_ordered else [figures, *({role: may_be} for role, may_be in figures.items())]
    if (shapes or not is_ordered) and not any(found.by_shape(shapes | layout, _hits_fit) for layout in layouts):
        raise found.missing([*shapes, *(() if is_ordered else figures)])
    found.settle_ids()
    at = found.settled()
    return at if "qid" in at else at | {"qid": at["query"]}


def _lists_hits(table: Table, doc: int) -> bool:
    return not {"hits", "results"}.isdisjoint(table.keys(doc))


def _hits_fit(cells: dict[str, Cells], guessed: Collection[str]) -> bool:
    if "score" in guessed:
        lists = _by_query(cells, "score")
        if look_like_grades(numbers_in(cells["score"])) or any(one != sorted(one, reverse=True) for one in lists):
            return False
    return ("query" not in guessed or queries_fit(cells)) and ("rank" not in guessed or count_up(cells, "rank"))


QUERY_ROLES = {"id": ("qid", "queryid", "id", "questionid", "topicid"), "text": ("text", *QUERY_TEXT, "keyword")}


def query_roles(table: Table, columns: Columns) -> dict[str, int]:
    """Return the roles in a table of queries. `count` is there only if the user names it."""
    found = RoleFinder(table, QUERY_ROLES | {"count": ()}, columns)
    if not found.has("text"):
        found.look_deeper("text")
        if found.has("text"):
            found.look_deeper("id")
    if not found.has("text"):
        shapes: dict[str, Callable[[Cells], bool]] = {}
        if not found.has("id") and len(found.free()) > 1:
            shapes["id"] = lambda cells: all(map(is_like_an_id, cells)) and len(set(cells)) == len(cells)
        shapes["text"] = lambda cells: not all(map(is_like_an_id, cells))
        # Numbers that follow the text are more likely counts than ids.
        if not found.by_shape(shapes, _texts_fit) or ("id" in shapes and found.at["id"] > found.at["text"]):
            raise found.missing(["text"])
    return found.settled()


def _texts_fit(cells: dict[str, Cells], _: Collection[str]) -> bool:
    return any(" " in cell or not cell.isascii() for cell in cells["text"])
