"""The searches in the access log of a web server or a load balancer, or in Solr's request log."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl

from ranktrial.errors import some_of
from ranktrial.formats.columns import Columns, plain_name
from ranktrial.formats.json_files import is_json
from ranktrial.formats.text_file import TextFile
from ranktrial.logs.reading import Dropped

_REQUEST_LINE = r'"[A-Z]{3,7} (?:https?://[^\s/]++)?(?P<path>[^\s?"]*+)(?:\?(?P<params>\S*+))? HTTP/[\d.]+"'
_LINES = (
    re.compile(rf'{_REQUEST_LINE} (?P<status>\d{{3}})\b(?: \S+ "[^"]*+" "(?P<agent>[^"]*+)")?'),  # nginx and Apache
    re.compile(r"\bpath=(?P<path>\S++) params=\{(?P<params>\S*)\}(?: \w+=\S+)*? status=(?P<status>-?\d+)"),  # Solr
    re.compile(rf'^[^"]*? (?P<status>[1-5]\d\d) [^"]*+{_REQUEST_LINE}(?: "(?P<agent>[^"]*+)")?'),  # Load balancers
)
_W3C_HEADER = re.compile(r"^#Fields:(?=.* cs-uri-stem)(?=.* cs-uri-query)(.*)", re.MULTILINE)
"""IIS names its columns in such a line, and again whenever those change."""
_W3C_PARTS = {"cs-uri-stem": "path", "cs-uri-query": "params", "sc-status": "status", "cs(User-Agent)": "agent"}
_QUERY_PARAMS = {
    "q", "query", "searchterm", "searchterms", "searchquery", "searchtext", "keyword", "keywords", "search", "term",
    "text", "s", "k",
}  # fmt: skip
_NO_SEARCH_PATH = re.compile(r"(?i)suggest|complet|typeahead|/admin/|/image|\.(png|jpe?g|gif|webp|avif|svg|css|js)$")
_LANGUAGE = re.compile(r"(?i)^/[a-z]{2}([-_][a-z]{2})?(?=/)")
_ROBOT = re.compile(r"(?i)bot\b|crawler|spider")
_FIRST_PAGE = {"page": 1, "p": 1, "paged": 1, "start": 0, "offset": 0, "from": 0}
_SOLRS_OWN = {"isShard", "event"}
"""Solr logs the requests between its shards, and those that warm a searcher, with these."""
_MOST_PLACES = 100_000


class _Request(NamedTuple):
    line: int
    path: str
    params: dict[str, str]
    has_succeeded: bool
    is_by_robot: bool


def _parts_of(line: str) -> dict[str, str]:
    found = next(filter(None, (pattern.search(line) for pattern in _LINES)), None)
    return found.groupdict("") if found else {}


def is_request_log(file: TextFile) -> bool:
    """Return whether the file has lines of requests. Solr writes many other lines between them."""
    if file.is_parquet or is_json(file):
        return False
    return _W3C_HEADER.search(file.head()) is not None or any(map(_parts_of, file.head().split("\n")))


def _requests(file: TextFile) -> Iterator[_Request]:
    """Yield the requests that have parameters."""
    columns: list[str] = []
    for line, text in enumerate(file.lines(), 1):
        if header := _W3C_HEADER.match(text):
            columns = [_W3C_PARTS.get(name, name) for name in header[1].split()]
        if "=" not in text:
            continue
        parts = dict(zip(columns, text.split(), strict=False)) if columns else _parts_of(text)
        if parts.get("params") and "path" in parts:
            path, status = _LANGUAGE.sub("", parts["path"]).rstrip("/") or "/", parts.get("status", "200")
            has_succeeded = status in ("0", "304") or status.startswith("2")
            is_by_robot = _ROBOT.search(parts.get("agent", "")) is not None
            yield _Request(line, path, _params_in(parts["params"]), has_succeeded, is_by_robot)


def _params_in(text: str) -> dict[str, str]:
    # nginx and Apache write the bytes of a URL that was not encoded as \\xNN.
    params = dict(reversed(parse_qsl(re.sub(r"\\x(\w\w)", r"%\1", text), keep_blank_values=True)))
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        body = json.loads(params["json"])  # Solr logs a JSON request's body so.
        if isinstance(body["query"], str):
            params |= {"q": body["query"], "start": str(body.get("offset", 0))}
    return params


def searches_in(file: TextFile, columns: Columns, dropped: Dropped) -> Iterator[str]:
    """Yield the text of each search that a person made."""
    name, path = _search_page(file, columns)
    for request in _requests(file):
        if name not in request.params:
            continue
        text = request.params[name]
        if _NO_SEARCH_PATH.search(request.path) or path not in (None, request.path):
            dropped.note("requests for suggestions, images and pages other than the search", 1)
        elif not request.has_succeeded:
            dropped.note("requests that failed or were redirected", 1)
        elif request.is_by_robot or not _SOLRS_OWN.isdisjoint(request.params):
            dropped.note("requests by robots, or by Solr itself", 1)
        elif _is_further_page(request.params):
            dropped.note("requests for a further page", 1)
        elif "\ufffd" in text:
            dropped.fault("requests whose query is not UTF-8", file, request.line)
        else:
            yield "" if text in ("*", "*:*") else text


def _is_further_page(params: dict[str, str]) -> bool:
    if params.get("cursorMark", "*") != "*":
        return True
    pages = ((params.get(name, ""), first) for name, first in _FIRST_PAGE.items())
    return any(page.isdecimal() and float(page) > first for page, first in pages)


def _search_page(file: TextFile, columns: Columns) -> tuple[str, str | None]:
    """Return the parameter that holds the query, and its commonest path. One that the user names counts on any."""
    uses = Counter[tuple[str, str]]()
    for request in _requests(file):
        if not _NO_SEARCH_PATH.search(request.path):
            # A number is no sign of a search: an image's quality is called q too.
            places = [(name, request.path) for name, value in request.params.items() if not value.isdecimal()]
            uses.update(place for place in places if place in uses or len(uses) < _MOST_PLACES)
    names = list(dict.fromkeys(name for (name, _), _ in uses.most_common()))
    if named := columns.take("query", names):
        return names[named[0]], None
    likely = [place for place, _ in uses.most_common() if plain_name(place[0]) in _QUERY_PARAMS]
    if not likely:
        cause = (
            f"its requests have the parameters {some_of(names, 12)}" if names else "no request has words in a parameter"
        )
        raise file.error(None, f"it is not clear what was searched for: {cause}. Name one with --columns query=NAME.")
    if len(likely) > 1:
        read, *others = (f"{path}?{name}=" for name, path in likely)
        fix = "--columns query=NAME reads that parameter on every path."
        file.warn(f"read the searches at {read}, and not at {some_of(others, 3)}. {fix}")
    return likely[0]
