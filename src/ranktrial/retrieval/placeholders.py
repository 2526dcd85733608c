"""Other tools' ways of saying where the query goes. Left in a template, they would be searched for as words."""

import re

_NAME = r"(?:(?:search|query|user)_?(?:text|term|string|query)|query|question|keywords?\d?)"
_NEVER_MEANT = re.compile(rf"#\$\w+##|%{_NAME}%|\$+{_NAME}\b", re.IGNORECASE)
_SOMETIMES_MEANT = re.compile(rf"\$\{{{_NAME}\}}|(?<!\{{)\{{{_NAME}\}}|<{_NAME}>|\$q\b", re.IGNORECASE)
"""OpenSearch's own template query, for one, has the first of these."""
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)


def foreign_placeholder(text: str, reads_the_query: bool) -> str | None:
    text = _JINJA_COMMENT.sub("", text)
    found = _NEVER_MEANT.search(text) or (None if reads_the_query else _SOMETIMES_MEANT.search(text))
    return found[0] if found else None
