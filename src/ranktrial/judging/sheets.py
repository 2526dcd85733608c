"""What a sheet shows of each pair, so that a person can rate it with nothing else at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ranktrial.core.json_values import as_list, field_value
from ranktrial.core.labels import Pair
from ranktrial.core.records import Json, Query
from ranktrial.errors import counted, shorten, some_of
from ranktrial.formats.labels.pair_keys import KEY, is_fragile, pair_key
from ranktrial.formats.labels.rating_sheet import FIELD_PREFIX, PICTURE
from ranktrial.retrieval.readable import MOST_CHARACTERS, Documents, as_text, check_fields


@dataclass(frozen=True)
class Sheet:
    """A table of pairs for people to rate."""

    columns: list[str]
    rows: list[Json]
    warnings: list[str]


@dataclass(frozen=True)
class Shown:
    """What a sheet shows of each document, besides its title and text."""

    fields: Sequence[str] = ()
    picture: str | None = None
    """The field that holds the URL of the document's picture."""

    @property
    def columns(self) -> list[str]:
        others = [FIELD_PREFIX + name for name in self.fields if name not in ("title", "text")]
        return ["title", "text", *others, *([PICTURE] if self.picture else [])]

    def cells(self, document: Json) -> dict[str, str]:
        values = {column: field_value(document, column.removeprefix(FIELD_PREFIX)) for column in self.columns}
        if self.picture:
            values[PICTURE] = as_list(field_value(document, self.picture))[:1]
        return {name: shorten(" ".join(as_text(value).split()), MOST_CHARACTERS) for name, value in values.items()}


def pair_rows(pairs: Sequence[Pair], queries: Mapping[str, Query], documents: Documents, shown: Shown) -> Sheet:
    """Make a sheet with a row for each pair, and warn of queries and documents of which only the id is known."""
    check_fields("--fields", shown.fields, documents)
    check_fields("--picture", filter(None, [shown.picture]), documents)
    cells = [shown.cells(documents.get(pair, {})) for pair in pairs]
    rows = [
        {"qid": qid, "query": queries[qid].text if qid in queries else qid, "docid": doc, **own, "rating": ""}
        for (qid, doc), own in zip(pairs, cells, strict=True)
    ]
    warnings = []
    textless = list(dict.fromkeys(qid for qid, _ in pairs if qid not in queries))
    if textless:
        warnings.append(
            f"The id stands in for the text of {counted(len(textless), 'query', 'queries')} "
            f"({some_of(textless, 3)}). Give their text with --query-file."
        )
    blank_docs = list(dict.fromkeys(doc for (_, doc), own in zip(pairs, cells, strict=True) if not any(own.values())))
    if blank_docs:
        warnings.append(
            f"The sheet has only the id of {counted(len(blank_docs), 'document')} ({some_of(blank_docs, 3)}). "
            "Give the documents with --corpus, and name what to show of them with --fields."
        )
    return Sheet(["qid", "query", "docid", *shown.columns, "rating"], rows, warnings)


def pool_sheet(pairs: Sequence[Pair], queries: Mapping[str, Query], documents: Documents, shown: Shown) -> Sheet:
    """Make the sheet for a pool, which starts with the three columns that Quepid imports."""
    sheet = pair_rows(pairs, queries, documents, shown)
    rows = [row | {KEY: pair_key(row["query"].strip(), row["docid"])} for row in sheet.rows]
    columns = ["query", "docid", "rating"]
    if documents:
        columns += shown.columns
        if any(is_fragile(row["query"].strip()) or is_fragile(row["docid"]) for row in rows):
            columns.append(KEY)  # The key restores ids that a spreadsheet changes, such as 007.
    return Sheet(columns, rows, sheet.warnings)
