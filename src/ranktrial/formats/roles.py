"""Which column is which, in labels, runs, queries and logs.

A role goes to the column that the user names, else to one with a known name, else to the only one that has the right
shape. Otherwise the table is refused. Whenever that was a choice, a warning says which columns were read.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import groupby, pairwise, permutations
from typing import Self

from ranktrial.core.labels import look_like_grades
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.formats.cells import ANY_DOC_ID, LABEL, QUERY_ID, QUERY_TEXT, Roles, find_roles, is_number, plain_name
from ranktrial.formats.paths import Table, first_key

ROLES = ("qid", "query", "doc", "label", "score", "rank", "count", "position", "clicked", "impressions", "session")
"""The roles that a user can give."""
_GIVEN_AS = {
    "id": ("qid",),
    "text": ("query",),
    "search": ("qid",),
    "clicks": ("clicked",),
    "views": ("impressions",),
    "rank": ("rank", "position"),
    "position": ("position", "rank"),
}
"""The user's words for the roles that a reader calls otherwise."""
_IN_WORDS = {
    "qid": "query id",
    "id": "query id",
    "text": "query",
    "doc": "document",
    "search": "search id",
    "clicks": "click",
}
OPTION = "--columns or dataset.columns"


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
            if role not in ROLES:
                raise InputError(f"{OPTION}: there is no role '{role}'. {did_you_mean(role, ROLES)}")
            columns.setdefault(role, []).append(name)
        return columns

    def with_query(self, name: str) -> Self:
        """Return a copy with another column for the query. What the copy finds counts as found here too."""
        other = copy(self)
        other["query"] = [name]
        return other

    def names(self, roles: Iterable[str]) -> list[str]:
        return [name for role in roles for given in _GIVEN_AS.get(role, [role]) for name in self.get(given, ())]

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


def with_known_names(named: dict[str, int], names: Sequence[object], known: Roles) -> dict[str, int]:
    """Give the remaining roles to the remaining columns, by their names."""
    others = ["" if at in named.values() else name for at, name in enumerate(names)]
    return named | find_roles(others, {role: aliases for role, aliases in known.items() if role not in named})


_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")


def words_in(name: str) -> list[str]:
    """Split a name such as rater_1Rating into words in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


_Cells = list[str]
_Fits = Callable[[dict[str, _Cells], Collection[str]], bool]
"""It is given the cells of each role, and the roles that are guessed."""
_ID = re.compile(r"(?=.*[\d/.])[!-~]+")
_HOLDS_DOCUMENTS = re.compile(r"(?i)doc|hit|results|product|item|passage|context|candidate|rank|relevant")
_ID_OF_A_DOCUMENT = "hits.id"
"""This stands for an id within an object whose name shows that it is a document."""
_NOT_GIVEN_YET = {"predictions", "drafts"}
"""Beside people's ratings, Label Studio keeps a model's suggestions and unfinished work under these keys."""


def is_like_an_id(cell: str) -> bool:
    return _ID.fullmatch(cell) is not None


def _are_numbers(cells: _Cells) -> bool:
    return all(map(is_number, cells))


def are_whole(cells: _Cells) -> bool:
    return all(cell.removesuffix(".0").isdecimal() for cell in cells)


def _numbers(cells: _Cells) -> list[float]:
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
        on_top = ["" if at in self._taken or len(table.keys(at)) > 1 else name for at, name in enumerate(table.names)]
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
        return [outer + last, _ID_OF_A_DOCUMENT if last == "id" and _HOLDS_DOCUMENTS.search(outer) else last]

    def _has_bare_id(self) -> bool:
        return "doc" in self.at and "doc" not in self.named and plain_name(self.table.names[self.at["doc"]]) == "id"

    def by_shape(self, shapes: Mapping[str, Callable[[_Cells], bool]], fits: _Fits) -> bool:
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
        counts_up = all(after == before + 1 for before, after in pairwise(_numbers(ids)))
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
        return self._error(f"any of {names} may be the {_IN_WORDS.get(role, role)}", [role])

    def missing(self, roles: Sequence[str], remark: str = "") -> InputError:
        wanted = " or the ".join(_IN_WORDS.get(role, role) for role in roles)
        cause = f"it is not clear which of its columns ({some_of(self.table.names, 20)}) is the {wanted}"
        for name in self._columns.names(roles)[:1]:
            remark = f"None is named '{name}'. {did_you_mean(name, self.table.names)}"
        return self._error(cause, roles, remark)

    def _error(self, cause: str, roles: Sequence[str], remark: str = "") -> InputError:
        example = " ".join(f"{_GIVEN_AS.get(role, [role])[0]}=NAME" for role in roles)
        sentences = [f"{cause}.", remark, f"Say which with --columns {example}, or in a config dataset.columns."]
        return self.table.origin.error(self.table.header_line, " ".join(filter(None, sentences)))

    def settled(self) -> dict[str, int]:
        """Return the roles, and say which columns were read if that was a choice."""
        if self.is_choice:
            names = self.table.names
            read = [f"{names[at]!r} as the {_IN_WORDS.get(role, role)}" for role, at in self.at.items()]
            for role, several in self._several.items():
                if several:
                    mean = "the mean of " if len(several) > 1 else ""
                    read.append(f"{mean}{some_of(names[at] for at in several)} as the {role}")
            self.table.origin.warn(f"read {', '.join(read)}. {OPTION} chooses others.")
        return self.at


_MOST_TO_TRY = 12
_NAMES_AN_ID = re.compile(r".*(?:[\W_](?i:u{0,2}id|no|nr|number|code)|[a-z]I[dD])|(?i:product|item|article|url)")
_NAMES_NO_DOCUMENT = re.compile("user|rater|judg|annotat|assess|worker|session|query|search|case", re.IGNORECASE)
_MEASURES_SOMETHING_ELSE = {
    "variance", "var", "std", "stdev", "stddev", "sd", "deviation", "confidence", "agreement", "scale", "top", "prior",
    "time", "seconds", "ms", "duration", "latency", "date", "at", "year", "count", "num", "number", "total", "votes",
    "id", "rank", "position", "page", "price", "stock", "quantity", "qty", "weight", "clicks", "impressions", "views",
    "orders", "purchases", "name", "title", "reason", "comment", "results", "hits", "found",
}  # fmt: skip


def measures_something_else(name: str) -> bool:
    """Return whether a column's name shows that it holds neither ratings nor a number of searches."""
    return not _MEASURES_SOMETHING_ELSE.isdisjoint(words_in(name))


def _are_codes(name: str, cells: _Cells) -> bool:
    are_small = _are_numbers(cells) and (not are_whole(cells) or look_like_grades(_numbers(cells)))
    return not are_small and all(map(is_like_an_id, cells)) and not measures_something_else(name)


def may_be_queries(cells: _Cells) -> bool:
    return are_whole(cells) or not _are_numbers(cells)


def _missing_pair_shapes(found: RoleFinder) -> dict[str, Callable[[_Cells], bool]]:
    shapes: dict[str, Callable[[_Cells], bool]] = {}
    if not found.has("qid", "query"):
        shapes["query"] = may_be_queries
    if not found.has("doc"):
        shapes["doc"] = lambda cells: all(map(is_like_an_id, cells)) and may_be_queries(cells)
    return shapes


def _queries_fit(cells: dict[str, _Cells]) -> bool:
    """Return whether the queries are words, or ids that repeat, as row numbers and documents do not."""
    queries = cells.get("qid") or cells.get("query") or []
    return not all(map(is_like_an_id, queries)) or len(set(queries)) < len(set(cells.get("doc", range(len(queries)))))


def _by_query(cells: dict[str, _Cells], role: str) -> list[list[float]]:
    pairs = zip(cells.get("qid") or cells["query"], _numbers(cells[role]), strict=False)
    return [[number for _, number in group] for _, group in groupby(pairs, lambda pair: pair[0])]


def _count_up(cells: dict[str, _Cells], role: str) -> bool:
    lists = _by_query(cells, role)
    return any(all(one == list(range(first, first + len(one))) for one in lists) for first in (0, 1))


LABEL_ROLES = {
    "qid": (*QUERY_ID, "scenarioid"),
    "query": QUERY_TEXT,
    "doc": ANY_DOC_ID,
    "label": (*LABEL, "choices"),
    "score": ("score",),
    "rank": ("rank", "ranking", "position"),
}
SHEET_START = ["query", "docid", "rating"]
"""Quepid's CSV and ranktrial's sheets begin so, and columns that are added to them take no role."""
SHEET_ROLES = {role: (*set(SHEET_START).intersection(known), *known) for role, known in LABEL_ROLES.items()}
SWAPPED = "This looks like a run: are the run and the qrels swapped?"
_LOWEST_GRADE, _HIGHEST_GRADE = -2, 10
_RELEVANCE_WORDS = {"relevance", "relevancy", "relevant", "judgment", "judgement"}
_LABEL_WORDS = {*_RELEVANCE_WORDS, "label", "rating", "grade", "rel"}
_FINAL_WORDS = {"final", "consensus", "adjudicated", "gold", "majority"}
_RATER_WORDS = {"rater", "judge", "annotator", "assessor", "reviewer", "labeler", "labeller", "grader", "expert"}


def tells_of_the_rating(name: str) -> bool:
    """Return whether a column's name suggests a rating, a rater or a figure about them."""
    return not (_LABEL_WORDS | _RATER_WORDS).isdisjoint(word.removesuffix("s") for word in words_in(name))


def label_roles(
    table: Table, columns: Columns, words: Collection[str], is_sheet: bool, needs_doc: bool
) -> tuple[dict[str, int], list[int]]:
    """Return the roles in a table of labels, and the columns of ratings: one, several raters', or none for id lists.

    `words` are the labels that have a grade in the label map. In a sheet, a column that was added is no rival.
    """
    plain = list(map(plain_name, table.names))
    found = RoleFinder(table, SHEET_ROLES if set(SHEET_START) <= set(plain) else LABEL_ROLES, columns)
    if not (found.has("qid", "query") and found.has("doc") and found.has("label", "score")):
        found.look_deeper("qid", "query", "doc", "label", "score", "rank")
    if "label" in found.named:
        raters = found.named["label"]
    elif found.has("label") and (is_sheet or plain[:3] == SHEET_START):
        raters = [found.at["label"]]
        found.is_choice |= any(plain[at] in LABEL for at in found.free())
    else:
        raters = _ratings_by_name(found, words) or _score_as_label(found, words)
    if not raters and found.has("rank"):
        raise found.missing(["label"], SWAPPED)
    found.keep("qid", "query", "doc", label=raters)
    shapes = _missing_pair_shapes(found)
    if not needs_doc and not found.has("doc"):
        del shapes["doc"]
    if not raters and not ("doc" in found.named and table.ends_in_lists(found.at["doc"])):
        shapes["label"] = partial(_are_mostly_ratings, words=words)
    if shapes and not found.by_shape(shapes, partial(_labels_fit, words=words)):
        raise found.missing(list(shapes))
    if "label" in shapes:
        raters = [found.at["label"]]
        if measures_something_else(found.name(raters[0])):
            raise found.missing(["label"])
    found.settle_ids()
    return found.settled(), raters


def _score_as_label(found: RoleFinder, words: Collection[str]) -> list[int]:
    """Return the column named score, unless it seems to be a search's."""
    if not found.has("score") or found.has("rank") or "score" in found.named:
        return []
    table, score = found.table, found.at["score"]
    others = (at for at in found.free() if not measures_something_else(found.name(at)))
    rivals = [at for at in others if are_whole(table.cells(at)) and _are_grades(table.cells(at), words)]
    if rivals and "iteration" not in table.names and not look_like_grades(_numbers(table.cells(score))):
        raise found.either("label", [score, *rivals])
    return [score]


def _labels_fit(cells: dict[str, _Cells], guessed: Collection[str], words: Collection[str]) -> bool:
    if "query" in guessed and not _queries_fit(cells):
        return False
    if "label" not in guessed:
        return True
    may_be_ranks = len(set(cells["label"])) > 1 and _count_up(cells, "label")
    return _are_grades(cells["label"], words) and not may_be_ranks


def _are_mostly_ratings(cells: _Cells, words: Collection[str]) -> bool:
    """Return whether most cells are numbers or mapped words, so that a typo is named and does not hide its column."""
    ratings = [rating for cell in cells for rating in cell.split("|") if rating]
    return 2 * sum(is_number(rating) or rating.casefold() in words for rating in ratings) >= len(ratings) > 0


def _are_grades(cells: _Cells, words: Collection[str]) -> bool:
    numbers = _numbers([rating for cell in cells for rating in cell.split("|") if rating.casefold() not in words])
    return _are_mostly_ratings(cells, words) and all(_LOWEST_GRADE <= number <= _HIGHEST_GRADE for number in numbers)


def _ratings_by_name(found: RoleFinder, words: Collection[str]) -> list[int]:
    """Return the column of labels that the names show, or else those of the raters, or none."""
    table, plain = found.table, found.at.get("label")
    start = list(map(plain_name, table.names[:3]))
    names = {at: words_in(found.name(at)) for at in found.free() if not measures_something_else(found.name(at))}
    related = [at for at in names if tells_of_the_rating(found.name(at)) and _are_grades(table.cells(at), words)]
    if found.has("rank"):  # A reranker calls its score relevance_score.
        related = [at for at in related if are_whole(table.cells(at)) or not _are_numbers(table.cells(at))]
    # A column named only rater or annotator says who rated.
    related = [at for at in related if len(names[at]) > 1 or names[at][0].removesuffix("s") in _LABEL_WORDS]
    raters = [at for at in related if not _RATER_WORDS.isdisjoint(names[at]) or names[at][-1].isdecimal()]
    candidates = [at for at in related if not _FINAL_WORDS.isdisjoint(names[at])]
    if not candidates and plain is not None:
        candidates = [plain, *(at for at in names if plain_name(found.name(at)) in LABEL)]
        if plain_name(found.name(plain)) == "rating":  # It may be the product's own.
            candidates += [at for at in related if at not in raters and not _RELEVANCE_WORDS.isdisjoint(names[at])]
    candidates = candidates or [at for at in related if at not in raters]
    found.is_choice |= bool(related)
    if candidates:
        first = _numbers(table.cells(candidates[0]))
        rivals = [at for at in dict.fromkeys(candidates[1:]) if _numbers(table.cells(at)) not in ([], first)]
        if rivals:
            raise found.either("label", [candidates[0], *rivals])
        return candidates[:1]
    if not raters and start[:2] == SHEET_START[:2] and not found.has("score", "rank"):
        raters = _judges_of_a_book(found, names, words)
    found.is_choice |= bool(raters)
    return raters


def _judges_of_a_book(found: RoleFinder, columns: Iterable[int], words: Collection[str]) -> list[int]:
    """Return the columns of a Quepid book's CSV, each of which is named after a person and holds whole grades."""
    judges = []
    for at in columns:
        name, cells = found.name(at), found.table.cells(at)
        is_person = "@" in name or "_" not in name
        if is_person and _are_grades(cells, words) and look_like_grades(_numbers(cells)):
            judges.append(at)
        elif cells and _are_numbers(cells):
            return []
    has_bars = any("|" in cell for at in judges for cell in found.table.cells(at))
    return judges if len(judges) > 1 or has_bars else []  # A lone column is left to be judged by its shape.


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
    shapes = _missing_pair_shapes(found)
    is_listed = "doc" in found.at and table.holds_lists(found.at["doc"])
    is_ordered = found.has("rank", "score") or (is_listed and not found.has("label"))
    if not is_ordered and found.has("label"):
        raise found.missing(["rank", "score"], NOT_A_RUN)
    figures = {"rank": are_whole, "score": _are_numbers}
    layouts = [{}] if is_ordered else [figures, *({role: may_be} for role, may_be in figures.items())]
    if (shapes or not is_ordered) and not any(found.by_shape(shapes | layout, _hits_fit) for layout in layouts):
        raise found.missing([*shapes, *(() if is_ordered else figures)])
    found.settle_ids()
    at = found.settled()
    return at if "qid" in at else at | {"qid": at["query"]}


def _hits_fit(cells: dict[str, _Cells], guessed: Collection[str]) -> bool:
    if "score" in guessed:
        lists = _by_query(cells, "score")
        if look_like_grades(_numbers(cells["score"])) or any(one != sorted(one, reverse=True) for one in lists):
            return False
    return ("query" not in guessed or _queries_fit(cells)) and ("rank" not in guessed or _count_up(cells, "rank"))


QUERY_ROLES = {"id": ("qid", "queryid", "id", "questionid", "topicid"), "text": ("text", *QUERY_TEXT)}


def query_roles(table: Table, columns: Columns) -> dict[str, int]:
    """Return the roles in a table of queries. `count` is there only if the user names it."""
    found = RoleFinder(table, QUERY_ROLES | {"count": ()}, columns)
    if not found.has("text"):
        found.look_deeper("text")
        if found.has("text"):
            found.look_deeper("id")
    if not found.has("text"):
        shapes: dict[str, Callable[[_Cells], bool]] = {}
        if not found.has("id") and len(found.free()) > 1:
            shapes["id"] = lambda cells: all(map(is_like_an_id, cells)) and len(set(cells)) == len(cells)
        shapes["text"] = lambda cells: any(" " in cell or not cell.isascii() for cell in cells)
        # Numbers that follow the text are more likely counts than ids.
        if not found.by_shape(shapes, lambda *_: True) or ("id" in shapes and found.at["id"] > found.at["text"]):
            raise found.missing(["text"])
    return found.settled()
