"""Pairs for a person to rate, as a CSV sheet or a Quepid book."""

from collections.abc import Iterable, Mapping, Sequence

from ranktrial.core.labels import GRADES
from ranktrial.core.records import Json
from ranktrial.formats.text.spreadsheets import spreadsheet_csv

PICTURE, ROW, DRAW, SKIPPED = "picture", "row", "draw", "skipped"
FIELD_PREFIX = "field:"
"""It goes before the name of a document's own field, since a product may well have one called rating."""


def sheet_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    return spreadsheet_csv([columns, *([row.get(name, "") for name in columns] for row in rows)])


def quepid_book(rows: Iterable[Mapping[str, object]]) -> Json:
    """Return the pairs as a Quepid book, since Quepid's import of ratings would drop unrated rows."""
    names = {PICTURE: "image", "title": "title", "text": "text"}
    pairs = [
        {
            "query_text": row["query"],
            "doc_id": row["docid"],
            "document_fields": {
                names.get(name, name.removeprefix(FIELD_PREFIX)): value
                for name, value in row.items()
                if value and (name in names or name.startswith(FIELD_PREFIX))
            },
            "judgements": [],
        }
        for row in rows
    ]
    labels = {str(grade): name for grade, (name, _) in GRADES.items()}
    scale = {"scale": list(GRADES), "scale_with_labels": labels, "show_rank": False}
    return {"name": "ranktrial pool", **scale, "query_doc_pairs": pairs}
