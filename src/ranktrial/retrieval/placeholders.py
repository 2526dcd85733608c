"""Other tools' placeholders for the query's text. Left in a template, they would be searched for as words."""

import re

from ranktrial.core.json_values import entries
from ranktrial.core.records import Json

_QUERY_NAME = r"(?:(?:search|query|user)_?(?:text|term|string|query)|query|question|keywords?\d?)"
_ALWAYS_A_PLACEHOLDER = re.compile(rf"#\$\w+##|%{_QUERY_NAME}%|\$+{_QUERY_NAME}\b", re.IGNORECASE)
_PIPELINE_VARIABLE = re.compile(rf"\$\{{{_QUERY_NAME}\}}", re.IGNORECASE)
_FILLS_PIPELINE_VARIABLES = re.compile(r'"(template|ml_inference)"')
_PERHAPS_A_PLACEHOLDER = re.compile(rf"(?<!\{{)\{{{_QUERY_NAME}\}}|<{_QUERY_NAME}>|\$q\b", re.IGNORECASE)
_TAKES_TEXT = re.compile(r"match\w*|multi_match|combined_fields|\w*query_string|term")
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)


def foreign_placeholder(text: str, reads_the_query: bool) -> str | None:
    """Return the first of another tool's placeholders in a template's text, or None.

    Forms that may be intended, such as <query>, count only if the template reads nothing of the query. OpenSearch's
    template query and ml_inference fill in ${query} themselves.
    """
    text = _JINJA_COMMENT.sub("", text)
    patterns = [_ALWAYS_A_PLACEHOLDER]
    if not (reads_the_query and _FILLS_PIPELINE_VARIABLES.search(text)):
        patterns.append(_PIPELINE_VARIABLE)
    if not reads_the_query:
        patterns.append(_PERHAPS_A_PLACEHOLDER)
    for pattern in patterns:
        if found := pattern.search(text):
            return found[0]
    return None


def searches_for(body: Json, value: Json) -> bool:
    """Return whether this object stands where a query's text belongs in the body."""
    clauses = (clause for kind, clause in entries(body) if _TAKES_TEXT.fullmatch(kind))
    return any(inner == value for clause in clauses for _, inner in entries(clause))
