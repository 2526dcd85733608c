"""The fields that a search body names, held against those that the index has."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ranktrial.core.records import Json, as_list, entries
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, did_you_mean, some_of

USUAL_FIELDS = ("title", "text")
ONE_FIELD_QUERIES = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
MULTI_FIELD_QUERIES = ("multi_match", "combined_fields", "query_string", "simple_query_string")
_KEYED_BY_FIELD = {
    *ONE_FIELD_QUERIES, "term", "terms", "terms_set", "prefix", "wildcard", "regexp", "fuzzy", "range", "intervals",
    "span_term", "gauss", "exp", "linear",
}  # fmt: skip
_TERM_QUERIES = {*ONE_FIELD_QUERIES, *MULTI_FIELD_QUERIES, "rank_feature"}
TEXT_TYPES = {"text", "match_only_text", "search_as_you_type"}
_TYPES_WITH_ANY_SUBFIELD = {"rank_features", "sparse_vector", "flattened", "flat_object"}
_NOT_FIELDS = {"boost", "_name", "multi_value_mode"}
_KEYS_NOT_CHECKED = {"script", "params", "aggs", "aggregations", "runtime_mappings", "highlight", "ext"}
_LIKE_A_TITLE = re.compile(r"(?i)title|headline|name$")
_LIKE_A_TEXT = re.compile(r"(?i)description|abstract|summary|^(body|content)$")


def fields_named(node: Any) -> Iterator[str]:
    """Yield the fields that a search body's queries and sort refer to."""
    if isinstance(node, list):
        for item in node:
            yield from fields_named(item)
    if not isinstance(node, dict):
        return
    for key, value in node.items():
        if key in _KEYED_BY_FIELD and isinstance(value, dict) and "retrievers" not in value:
            yield from (name for name in value if name not in _NOT_FIELDS)
        elif key == "rank_feature" and isinstance(value, dict):  # What follows a last dot may be a term.
            yield str(value.get("field")).rpartition(".")[0] or str(value.get("field"))
        elif key in ("fields", "field", "default_field", "sort"):
            for entry in as_list(value):
                if isinstance(entry, str):
                    yield entry.partition("^")[0]
                elif key == "sort" and isinstance(entry, dict):
                    yield from (name.partition("^")[0] for name in entry)
        elif key not in _KEYS_NOT_CHECKED:
            yield from fields_named(value)


def mapped_fields(mappings: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yield the dotted name and the mapping of every field, object and subfield."""
    for name, mapping in (*mappings.get("properties", {}).items(), *mappings.get("fields", {}).items()):
        yield prefix + name, mapping
        yield from mapped_fields(mapping, f"{prefix}{name}.")


def field_patterns(types: dict[str, Json]) -> list[str]:
    """Return the index's field names, and a wildcard for each field whose subfields may have any name."""
    return [*types, *(f"{name}.*" for name, kinds in types.items() if not _TYPES_WITH_ANY_SUBFIELD.isdisjoint(kinds))]


def text_fields(types: dict[str, Json]) -> list[str]:
    """Return the fields that hold text, without those that only analyse another such field in a second way."""
    texts = {name for name, kinds in types.items() if any(kinds[kind]["searchable"] for kind in TEXT_TYPES & {*kinds})}
    return sorted(name for name in texts if not name.startswith("_") and name.rpartition(".")[0] not in texts)


def with_fields(default_body: Json, fields: Sequence[str]) -> Json:
    """Return the default search's body for other fields. Those that are named like a title take the title's boost."""
    clause = default_body["query"]["multi_match"]
    boost = clause["fields"][0].removeprefix("title")
    boosted = [name + boost if _LIKE_A_TITLE.search(name) else name for name in fields]
    return default_body | {"query": {"multi_match": clause | {"fields": boosted}}}


def refuse_absent_fields(bodies: Iterable[tuple[str, Json]], known: Collection[str], place: str) -> None:
    """Raise if the index has none of the fields that these bodies search. Each comes with its query's text."""
    searched: list[str] = []
    for question, body in bodies:
        names = _searched_fields(body, question)
        if not names or not all(_is_absent(name, body, known) for name in names):
            return
        searched += names
    raise InputError(
        f"{place} searches only {some_of(dict.fromkeys(searched))}, which the index lacks, so it would find nothing. "
        f"{did_you_mean(searched[0], _visible(known))}"
    )


def _searched_fields(body: Json, question: str) -> list[str]:
    """Return the fields in which a body looks for the question. If it alters the text, any query of terms counts."""
    clauses = [(kind, keys) for kind, keys in entries(body.get("query", body)) if isinstance(keys, dict)]
    holding = [
        {kind: keys}
        for kind, keys in clauses
        if kind in _KEYED_BY_FIELD | _TERM_QUERIES and any(question in str(value) for _, value in entries(keys))
    ]
    searching = holding or [{kind: keys} for kind, keys in clauses if kind in _TERM_QUERIES]
    return [name for clause in searching for name in list(fields_named(clause)) or ["*"]]


def _is_absent(name: str, body: Json, known: Collection[str]) -> bool:
    patterns = [*known, *body.get("runtime_mappings", ())]
    return not name.startswith("_") and not any(fnmatchcase(one, name) or fnmatchcase(name, one) for one in patterns)


def _visible(known: Collection[str]) -> list[str]:
    return [name for name in known if not name.startswith(("_", "ranktrial_")) and "*" not in name]


def warn_of_absent_fields(body: Json, known: Collection[str], place: str) -> None:
    for name in dict.fromkeys(fields_named({key: value for key, value in body.items() if key != "fields"})):
        if _is_absent(name, body, known):
            hint = did_you_mean(name, _visible(known))
            warn(f"{place} names the field '{name}', which the index lacks, so it matches nothing. {hint}")


def warn_of_unread_text(texts: Iterable[str], fix: str) -> None:
    """Warn that the default search reads only the titles of an index that has other text fields, but no `text`."""
    unread = [name for name in texts if not name.endswith("title")]
    unread.sort(key=lambda name: (not _LIKE_A_TEXT.search(name), len(name)))
    if unread:
        warn(
            "The default search reads only the titles, since the index has no field 'text'. "
            f"Its other text is in {some_of(unread, 3)}. Name what should be searched in {fix}."
        )


def check_ranges(body: Json, types: dict[str, Json], untyped: Collection[str], place: str) -> None:
    """Refuse a range on a field that is text only because no mapping gave it a type, and warn of one on other text.

    `untyped` holds the corpus's fields that the mappings leave out. Dates, and prices such as $9, then become text.
    """
    ranged = (name for key, value in entries(body) if key == "range" and isinstance(value, dict) for name in value)
    for name in ranged:
        if "text" in types.get(name, ()):
            cause = f"{place} has a range on '{name}', which is text, so it compares words."
            if name.partition(".")[0] in untyped:
                mapped = name.replace(".", ".properties.")
                raise InputError(f"{cause} Give it a type, as in +index.mappings.properties.{mapped}.type=double.")
            warn(f"{cause} Give it another type in the mappings.")
