"""A request as it is copied from the console of Kibana or OpenSearch Dashboards."""

import json
import re
from typing import NamedTuple

_REQUEST_LINE = re.compile(
    r"(?>[ \t\r]*+(?:(?:#|//)[^\n]*+)?\n)*+[ \t]*(?P<line>(?:GET|POST|PUT) +(?P<target>\S++))\s*+(?=\{)", re.IGNORECASE
)
_STRING_OR_COMMENT = re.compile(
    r'"""(?P<long>.*?)(?:"""|\Z)|(?P<kept>"(?>[^"\\\n]|\\.)*+"?)|^[ \t]*+(?:#(?!\})|//)[^\n]*|/\*.*?(?:\*/|\Z)',
    re.DOTALL | re.MULTILINE,
)


class Request(NamedTuple):
    """A request as it is copied from the console of Kibana or OpenSearch Dashboards."""

    target: str
    """The path and the query string."""
    body: str
    """The body as JSON. Its lines keep their numbers, so that errors name the right one."""


def pasted_request(text: str) -> Request | None:
    """Parse text that starts with a line such as `GET shop/_search`, and return None for any other."""
    found = _REQUEST_LINE.match(text)
    if found is None:
        return None
    body = _STRING_OR_COMMENT.sub(_as_json, text[found.end() :])
    return Request(found["target"], "\n" * found[0].count("\n") + body)


def _as_json(found: re.Match[str]) -> str:
    """Keep a JSON string, turn a triple-quoted one into JSON, and drop a comment. Line ends are kept."""
    if found["kept"]:
        return found[0]
    return ("" if found["long"] is None else json.dumps(found["long"])) + "\n" * found[0].count("\n")
