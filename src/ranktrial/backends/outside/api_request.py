"""The request that an HTTP search sends for a query."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from ranktrial.core.json_values import as_list
from ranktrial.core.records import Json, Query
from ranktrial.errors import InputError
from ranktrial.retrieval.answers import abridged
from ranktrial.retrieval.templates import Template, context_of

_VARIABLES = ("question", "vector", "params", "query", "depth", "offset", "page")


@dataclass(frozen=True)
class Page:
    """One page of hits to ask for."""

    size: int
    offset: int = 0
    number: int = 1


@dataclass(frozen=True)
class ApiRequest:
    """A request for one page of one query. It holds no secrets, so it may be shown and saved."""

    method: str
    url: str
    values: Json | None
    """The query string of a GET, or the body of a POST."""

    def shown(self) -> Json:
        """Return the request as a report shows it."""
        shown: Json = {"method": self.method, "url": self.url}
        if self.values is not None:
            shown["query" if self.method == "GET" else "body"] = abridged(self.values)
        return shown

    def address(self, secret_values: Mapping[str, str]) -> str:
        """Return the whole URL to send, with the secrets in its query string."""
        values = self.values if self.method == "GET" else None
        query = _urlencoded({**(values or {}), **secret_values})
        return _with_query(self.url, query) if query else self.url

    def body(self, is_form: bool) -> bytes | None:
        if self.method == "GET" or self.values is None:
            return None
        return (_urlencoded(self.values) if is_form else json.dumps(self.values)).encode()


def _with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}"


def _urlencoded(values: Json) -> str:
    """Encode values for a URL or a form. A list repeats its name, null is left out, and a non-string is JSON."""
    pairs = []
    for name, value in values.items():
        for item in as_list(value):
            if item is not None:
                pairs.append((name, item if isinstance(item, str) else json.dumps(item)))
    return urlencode(pairs, quote_via=quote)


class ApiTemplate:
    """The templates of an API's URL and parameters."""

    def __init__(self, config_key: str, method: str, url: str, template: Json | str | None, params: Json) -> None:
        if method == "GET" and isinstance(template, str) and not template.lstrip().startswith("{"):
            url, template = _with_query(url, template.strip().lstrip("?")), None
        self.config_key, self.method, self.url, self.params = config_key, method, url, params
        self._url = Template({"url": url}, config_key, _VARIABLES, is_url=True)
        self._values = Template(template, f"{config_key}.template", _VARIABLES) if template else None
        self.templates = [self._url, self._values] if self._values else [self._url]
        self.variables = {name for one in self.templates for name in one.variables}
        if not any(one.reads_the_query for one in self.templates):
            raise InputError(
                f"{config_key}.template does not send the query. Give the API's parameters, as in "
                f"\"{config_key}.template.q='{{{{ question }}}}'\"."
            )

    @property
    def counts_pages_from_1(self) -> bool:
        return any(re.search(r"\{\{\s*page\s*\}\}", one.text) for one in self.templates)

    @property
    def identity(self) -> list[Any]:
        return [self.method, [one.text for one in self.templates], self.params]

    def request(self, query: Query, page: Page) -> ApiRequest:
        context = context_of(query, self.params) | {"depth": page.size, "offset": page.offset, "page": page.number}
        values = self._values.render(context) if self._values else None
        return ApiRequest(self.method, self._url.render(context)["url"], values)
