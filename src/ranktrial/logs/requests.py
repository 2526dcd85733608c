"""The searches in a web server's access log, or in Solr's request log."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl

from ranktrial.errors import some_of
from ranktrial.formats.columns import Columns
from ranktrial.formats.json_files import is_json
from ranktrial.formats.paths import Table
from ranktrial.formats.roles import RoleFinder
from ranktrial.formats.text_file import TextFile
from ranktrial.logs.reading import Dropped

_OF_A_WEB_SERVER = re.compile(
    r'"[A-Z]{3,7} (?P<path>[^\s?"]*+)(?:\?(?P<params>\S*+))? HTTP/[\d.]+" (?P<status>\d{3})\b'
)
_OF_SOLR = re.compile(r"\bpath=(?P<path>\S++) params=\{(?P<params>\S*)\}(?: \w+=\S+)*? status=(?P<status>-?\d+)")
_QUERY_PARAMS = (
    "q", "query", "searchterm", "searchterms", "searchquery", "searchtext", "keyword", "keywords", "search", "term",
    "text", "s", "k",
)  # fmt: skip
_SEARCH_PATH = re.compile(r"(?i)search|such|recherche|busca|select|query|find|result|^/?(index\.php)?$")
_NO_SEARCH_PATH = re.compile(r"(?i)suggest|complet|typeahead|/admin/|/image|\.(png|jpe?g|gif|webp|avif|svg|css|js)$")
_ROBOT = re.compile(r"(?i)bot\b|crawler|spider")
_FIRST_PAGE = {"page": 1, "p": 1, "paged": 1, "start": 0, "offset": 0, "from": 0}
_SOLRS_OWN = {"isShard", "event"}
"""Solr logs the requests between its shards, and those that warm a searcher, with these."""
_MOST_NAMES = 1000


class _Request(NamedTuple):
    line: int
    path: str
    params: dict[str, str]
    has_succeeded: bool
    is_by_robot: bool


def _match(line: str) -> re.Match[str] | None:
    return _OF_A_WEB_SERVER.search(line) or _OF_SOLR.search(line)


def is_request_log(file: TextFile) -> bool:
    """Return whether the file has lines of requests. Solr writes many other lines between them."""
    return not file.is_parquet and any(map(_match, file.head().split("\n"))) and not is_json(file)


def _requests(file: TextFile) -> Iterator[_Request]:
    """Yield the requests that have parameters."""
    for line, text in enumerate(file.lines(), 1):
        found = _match(text) if "=" in text else None
        if found and found["params"]:
            # nginx and Apache write the bytes of a URL that was not encoded as \xNN.
            params = dict(reversed(parse_qsl(re.sub(r"\\x(\w\w)", r"%\1", found["params"]), keep_blank_values=True)))
            has_succeeded = found["status"] in ("0", "304") or found["status"].startswith("2")
            agent = text[found.end() :].split('"')[3:4]
            yield _Request(line, found["path"], params, has_succeeded, any(map(_ROBOT.search, agent)))


def searches_in(file: TextFile, columns: Columns, dropped: Dropped) -> Iterator[str]:
    """Yield the text of each search that a person made."""
    name, has_search_page = _query_param(file, columns)
    for request in _requests(file):
        if name not in request.params:
            continue
        text = request.params[name]
        if _NO_SEARCH_PATH.search(request.path) or (has_search_page and not _SEARCH_PATH.search(request.path)):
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
    pages = ((params.get(name, ""), first) for name, first in _FIRST_PAGE.items())
    return (
        any(page.isdecimal() and float(page) > first for page, first in pages) or params.get("cursorMark", "*") != "*"
    )


def _query_param(file: TextFile, columns: Columns) -> tuple[str, bool]:
    """Return the parameter that holds the query, and whether any path that has it is named like a search."""
    on_search_pages, elsewhere = Counter[str](), Counter[str]()
    for request in _requests(file):
        if not _NO_SEARCH_PATH.search(request.path):
            uses = on_search_pages if _SEARCH_PATH.search(request.path) else elsewhere
            uses.update(name for name in request.params if name in uses or len(uses) < _MOST_NAMES)
    for uses in (on_search_pages, elsewhere):
        names = [name for name, _ in uses.most_common()]
        found = RoleFinder(Table(file, names, []), {"query": _QUERY_PARAMS}, columns)
        if found.has("query") and (found.named or not columns.names(["query"])):
            rivals = [name for name in names if name.lower() in _QUERY_PARAMS]
            found.is_choice = not found.named and len(rivals) > 1
            return names[found.settled()["query"]], uses is on_search_pages
    names = [name for name, _ in (on_search_pages + elsewhere).most_common()]
    cause = f"its requests have the parameters {some_of(names, 12)}" if names else "no request has parameters"
    raise file.error(None, f"it is not clear what was searched for: {cause}. Name one with --columns query=NAME.")
