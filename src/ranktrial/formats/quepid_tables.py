"""The CSV files that Quepid builds for a case: the detailed export, and a snapshot."""

import re
from collections.abc import Iterator

from ranktrial.core.records import Json
from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import find_roles
from ranktrial.formats.text.delimited import TableKind, sniff_table
from ranktrial.formats.text.text_file import TextFile

_QUEPID_ROLES = {
    "snapshot": ("snapshotname",),
    "time": ("snapshottime",),
    "case": ("caseid",),
    "query": ("querytext",),
    "doc": ("docid",),
    "rank": ("docposition",),
    "rating": ("rating",),
}
_QUEPID_HEADER = re.compile(
    r"(?=.*case\W?id)(?=.*query\W?text)(?=.*doc\W?id)(?=.*(doc\W?position|rating))", re.IGNORECASE
)
_QUEPID_TABLE = TableKind(
    expected="Quepid's header",
    roles=_QUEPID_ROLES,
    is_header=lambda found: {"case", "query", "doc"} <= found.keys(),
    positions=lambda _: None,
    free_text=True,
)
_QUEPID_CELL = re.compile(r'(?P<quoted> ?"(?>[^"]|"")*+"(?=,|\r?\n|\Z))|[^,\r\n]+')


def is_quepid_table(file: TextFile) -> bool:
    return any(map(_QUEPID_HEADER.match, file.head()[:20_000].split("\n")[: limits.HEADER_LINES]))


def quepid_rows(file: TextFile) -> Iterator[tuple[int, Json]]:
    """Yield only Quepid's own columns. The documents' fields follow them, and may have any name."""
    table = sniff_table(file, _QUEPID_TABLE)
    if table.separator == ",":
        fixed = _QUEPID_CELL.sub(_fix_quoting, file.whole(limits.WHOLE_JSON_BYTES))
        table = sniff_table(file.derived([fixed.encode()]), _QUEPID_TABLE)
    at = find_roles(table.header or (), _QUEPID_ROLES)
    if "snapshot" in at:
        at.pop("rating", None)
    for line, cells in table.rows():
        # The row of a query with no results ends early.
        if at["query"] < len(cells) < table.width and not any(cells[at["query"] + 1 :]):
            cells += [""] * (table.width - len(cells))
        table.check_width(line, cells)
        yield line, {role: cells[index] for role, index in at.items()}


def _fix_quoting(cell: re.Match[str]) -> str:
    """Put quotes around a cell that has doubled ones, which older releases of Quepid do only for a comma."""
    is_doubled = not cell["quoted"] and '"' in cell[0] and '"' not in cell[0].replace('""', "")
    return f'"{cell[0]}"' if is_doubled else cell[0]
