"""Rows with named fields to queries."""

from collections.abc import Iterable, Mapping
from typing import Any

from ranktrial.core.records import TERMS_FIELD, Query
from ranktrial.errors import did_you_mean, some_of
from ranktrial.formats.text.cells import QUERY_TEXT, BadValue, identifier, names_by_role, plain_name
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.query_keys import id_from_text, query_key
from ranktrial.formats.text.vectors import term_weights, vector_of

ROLES = {"id": ("qid", "queryid", "id", "questionid", "topicid"), "text": ("text", *QUERY_TEXT), "vector": ("vector",)}
CHOOSE_FIELD = "dataset.query_field or --query-field"


def roles_with(text_field: str | None) -> dict[str, tuple[str, ...]]:
    """Return the roles of a query's fields, with `text_field` as the text if the user named one."""
    return ROLES | ({"text": (plain_name(text_field),)} if text_field else {})


def parse_queries(
    entries: Iterable[tuple[int, Any]], origin: Origin, text_field: str | None = None
) -> list[tuple[Query, int]]:
    """Return each entry's query with its line. An exact repeat of a query that has an id is dropped."""
    found: dict[str, tuple[Query, int]] = {}
    for line, entry in entries:
        try:
            query, has_id = _parse_query(entry, text_field)
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None
        qid, copy = query.id, 1
        while not has_id and qid in found:
            copy += 1
            qid = f"{query.id}#{copy}"
        if qid not in found:
            found[qid] = Query(qid, query.text, query.fields, query.vector), line
        elif found[qid][0] != query:
            first = f"{origin.unit} {found[qid][1]}"
            raise origin.error(line, f"the query id '{qid}' was used on {first} too. Give each its own.")
    if not found:
        raise origin.error(None, "it holds no query. Check that whatever wrote it finished.")
    return list(found.values())


def _parse_query(entry: Any, text_field: str | None) -> tuple[Query, bool]:
    """Return an entry's query, and whether the entry gave its id."""
    fields = dict(entry) if isinstance(entry, Mapping) else {}
    names = list(fields)
    given = {role: fields.pop(name) for role, name in names_by_role(names, roles_with(text_field)).items()}
    if isinstance(given.get("vector"), Mapping):
        terms = given.pop("vector")
        fields[TERMS_FIELD] = term_weights(terms)
        if not text_field:
            given.setdefault("text", fields.get("contents") or " ".join(terms))
    if "text" not in given:
        if text_field:
            raise BadValue(f"no field is named '{text_field}'. {did_you_mean(text_field, map(str, names))}")
        found = some_of(names, 12)
        raise BadValue(f"no field is named text, query or question (found: {found}). Name one with {CHOOSE_FIELD}.")
    text = identifier(given["text"], "query's text")
    qid = query_key(identifier(given["id"], "query id")) if "id" in given else id_from_text(text)
    if isinstance(fields.get("metadata"), Mapping):  # BEIR keeps its extra fields there.
        fields = {**fields["metadata"], **fields}
    return Query(qid, text, fields, vector_of(given.get("vector"))), "id" in given
