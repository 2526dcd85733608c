"""Rows with named columns. In JSON, a column may be a path into objects and lists, such as `ratings[].documentId`."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from ranktrial.errors import InputError, shorten
from ranktrial.formats.cells import BadValue, Origin, python_literal

Rows = Sequence[tuple[int, Any]]
"""Lists of cells, or objects, each with its line or row number."""
SAMPLE_ROWS = 1000
_Step = tuple[Any, ...] | str
"""The keys that lead to a value, or a JMESPath expression where keys alone cannot."""
_Path = tuple[_Step, ...]
"""Each step but the last leads to a list, and the next step starts from each of its items."""
_SAMPLE_ITEMS = 20
_MOST_PATHS = 500
_DEEPEST = 8
_UP_TO_A_LIST = re.compile(r"([^(|{]*?)\[\*?\]\.?([^|]*)")
_KEYS = re.compile(r"\w+(\.\w+)*")


@dataclass(frozen=True)
class Table:
    origin: Origin
    names: list[str]
    rows: Rows
    """All the rows, or the first ones of a file that is streamed."""
    paths: list[_Path] | None = None
    """The way to each column's values, if the rows are objects."""
    header_line: int | None = None

    @classmethod
    def of_objects(cls, origin: Origin, rows: Rows, wanted: Iterable[str] = ()) -> Self:
        """Return the table of all paths in the objects, and of those JMESPaths among `wanted` that find a value."""
        sample = [row for _, row in rows[:SAMPLE_ROWS] if isinstance(row, Mapping)]
        paths = _paths_in(sample)
        for name in wanted:
            if name not in paths and any(value is not None for row in sample for value in _at(_parsed(name), row)):
                paths[name] = _parsed(name)
        return cls(origin, list(paths), rows, list(paths.values()))

    def with_cells_opened(self, columns: Iterable[int], wanted: Iterable[str]) -> "Table":
        """Return the rows as objects if any of these columns holds lists or objects, as a CSV's cell may."""
        opened = {at for at in columns if _holds_structures(self.cells(at)[:SAMPLE_ROWS])}
        if not opened:
            return self
        rows = [
            (line, {self.names[at]: opened_cell(cell) if at in opened else cell for at, cell in enumerate(cells)})
            for line, cells in self.rows
        ]
        return Table.of_objects(self.origin, rows, wanted)

    def keys(self, at: int) -> list[str]:
        """Return the names along a column's path."""
        if self.paths is None:
            name = self.names[at]  # Tools that flatten JSON write its paths as the header.
            return name.split(".") if _KEYS.fullmatch(name) else [name]
        return [str(key) for step in self.paths[at] for key in ([step] if isinstance(step, str) else step)]

    def is_nested(self, at: int) -> bool:
        return self.paths is not None and len(self.keys(at)) > 1

    def short_names(self, columns: Sequence[int]) -> list[str]:
        """Return the last name on each nested column's path, or all of them where a shallower column has that one."""
        names: dict[str, int] = {}
        for at in sorted(columns, key=lambda at: len(self.keys(at))):
            name = self.keys(at)[-1] if self.is_nested(at) else self.names[at]
            names["_".join(self.keys(at)) if name in names else name] = at
        by_column = {at: name for name, at in names.items()}
        return [by_column.get(at, self.names[at]) for at in columns]

    def lists(self, at: int) -> _Path:
        """Return the steps to the lists that a column lies in."""
        return self.paths[at][:-1] if self.paths else ()

    def cells(self, at: int) -> list[str]:
        """Return a column's values as text, without the empty ones."""
        if self.paths is None:
            return [row[at] for _, row in self.rows if at < len(row) and row[at]]
        values = (value for _, row in self.rows for value in _at(self.paths[at], row))
        return [str(value) for value in values if not is_empty(value)]

    def beside(self, columns: Collection[int]) -> list[int]:
        """Return the other columns that have one value for each row of these, as those in another list do not."""
        ours = {self.lists(at)[:depth] for at in columns for depth in range(len(self.lists(at)) + 1)}
        return [at for at in range(len(self.names)) if at not in columns and self.lists(at) in ours]

    def holds_lists(self, at: int) -> bool:
        """Return whether a row may have several values in the column."""
        return bool(self.lists(at)) or self.ends_in_lists(at)

    def ends_in_lists(self, at: int) -> bool:
        """Return whether the column's values are lists of plain values."""
        if self.paths is None:
            return False
        holders = (holder for _, row in self.rows[:SAMPLE_ROWS] for holder in _at(self.lists(at), row))
        return any(_is_list(_value(self.paths[at][-1], holder)) for holder in holders)

    def flat_rows(
        self, columns: Sequence[int], whole: Sequence[int] = (), rows: Iterable[tuple[int, Any]] | None = None
    ) -> Iterator[tuple[int, list[Any]]]:
        """Yield the values of `columns` and then of `whole`, with a row for each item of the lists in `columns`.

        An empty list gives one row, with None. `rows` are those of a streamed file.
        """
        rows = self.rows if rows is None else rows
        if self.paths is None:
            return ((line, [row[at] for at in (*columns, *whole)]) for line, row in rows)
        paths = [(*self.paths[at], ()) if self.ends_in_lists(at) else self.paths[at] for at in columns]
        return _flat_rows([*paths, *(self.paths[at] for at in whole)], rows, self.origin)


def is_empty(value: Any) -> bool:
    """Return whether a value is missing, which pandas writes in three ways."""
    if isinstance(value, str | int):
        return value == ""
    return value is None or (not _is_list(value) and str(value) in ("nan", "<NA>"))


def first_key(path: str) -> str:
    """Return the column in which a path starts."""
    return re.split(r"[.\[]", path, maxsplit=1)[0].strip('"')


def opened_cell(cell: str) -> Any:
    """Return the list or object that a cell holds in JSON or Python syntax, or else the cell."""
    if not cell.startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    value = python_literal(cell)
    return value if isinstance(value, list | set | dict) else cell


def _holds_structures(cells: list[str]) -> bool:
    return bool(cells) and not any(isinstance(opened_cell(cell), str) for cell in cells)


def _paths_in(objects: Iterable[Mapping[Any, Any]]) -> dict[str, _Path]:
    """Return, by its name, the path to each value that is neither an object nor a list of objects."""
    found: dict[str, _Path] = {}
    containers: set[str] = set()

    def visit(value: Any, name: str, path: _Path, depth: int) -> None:
        if isinstance(value, Mapping):
            containers.add(name)
            *lists, keys = path
            for key, inner in value.items():
                if not depth or (len(found) < _MOST_PATHS and depth < _DEEPEST):
                    visit(inner, f"{name}.{key}" if depth else str(key), (*lists, (*keys, key)), depth + 1)
        elif _is_list(value) and any(isinstance(item, Mapping) for item in islice(value, _SAMPLE_ITEMS)):
            containers.add(name)
            for item in islice(value, _SAMPLE_ITEMS):
                visit(item, f"{name}[]", (*path, ()), depth + 1)
        else:
            found.setdefault(name, path)

    for one in objects:
        visit(one, "", ((),), 0)
    return {name: path for name, path in found.items() if name not in containers}


def _parsed(expression: str) -> _Path:
    """Split a JMESPath at its lists. Left whole, it would skip missing values and put the others in the wrong rows."""
    steps = []
    while found := _UP_TO_A_LIST.fullmatch(expression):
        steps.append(found[1])
        expression = found[2]
    return tuple(
        tuple(filter(None, step.split("."))) if not step or _KEYS.fullmatch(step) else step
        for step in (*steps, expression)
    )


def _value(step: _Step, value: Any) -> Any:
    if isinstance(step, str):
        import jmespath

        try:
            return jmespath.search(step, value)
        except jmespath.exceptions.JMESPathError:
            return None  # It may be the name of a column in another file. One that no file has is refused.
    for key in step:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set) or getattr(value, "ndim", 0) > 0  # pandas holds a list as an array.


def items_in(value: Any) -> Iterator[Any]:
    """Yield the items of a list and of the lists within it. Any other value is the only item."""
    pending = [] if value is None else [value]
    while pending:
        item = pending.pop()
        if _is_list(item):
            pending += reversed(list(item))
        else:
            yield item


def _at(path: _Path, value: Any) -> list[Any]:
    values = [value]
    for step in path:
        values = [item for one in values for item in items_in(_value(step, one))]
    return values


def _flat_rows(paths: list[_Path], rows: Iterable[tuple[int, Any]], origin: Origin) -> Iterator[tuple[int, list[Any]]]:
    keys = [path[0][0] for path in paths if len(path) == 1 and isinstance(path[0], tuple) and len(path[0]) == 1]
    by_column = dict(enumerate(paths))
    for line, row in rows:
        if not isinstance(row, Mapping):
            raise _not_an_object(row, line, origin)
        if len(keys) == len(paths):  # Most rows are flat, and there may be millions.
            yield line, list(map(row.get, keys))
            continue
        try:
            yield from ((line, [flat[at] for at in by_column]) for flat in _spread(row, by_column))
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None


def _not_an_object(row: Any, line: int, origin: Origin) -> InputError:
    return origin.error(
        line, f"expected an object with named fields, found {shorten(repr(row), 40)}. Fix or remove it."
    )


def _spread(value: Any, paths: Mapping[int, _Path]) -> list[dict[int, Any]]:
    """Return a row for each item of the lists on these paths. Lists that lie side by side are paired."""
    own, by_list = {}, dict[_Step, dict[int, _Path]]()
    for at, path in paths.items():
        if len(path) == 1:
            own[at] = _value(path[0], value)
        else:
            by_list.setdefault(path[0], {})[at] = path[1:]
    rows = None
    for step, inner in by_list.items():
        items = list(items_in(_value(step, value))) or [None]
        more = [row for item in items for row in _spread(item, inner)]
        if rows is not None and len(rows) != len(more):
            raise BadValue(f"lists that belong together have {len(rows):,} and {len(more):,} items. Make them equal.")
        rows = more if rows is None else [row | other for row, other in zip(rows, more, strict=True)]
    return [own | row for row in rows or [{}]]


def sampled(rows: Iterable[tuple[int, Any]]) -> list[tuple[int, Any]]:
    return list(islice(rows, SAMPLE_ROWS))
