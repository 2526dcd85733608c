"""Searches a JSON API. Each query is answered in full, or the job stops and names it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from ranktrial.backends.outside.hits import HitReader, HitShape, JsonPath, Mismatch, lists_in, suggestion
from ranktrial.backends.outside.labelled_ids import IdCheck, search_by_labelled_id
from ranktrial.backends.outside.paging import Page, add_pages, paging_fault
from ranktrial.backends.outside.partial import sign_of_partial_results
from ranktrial.core.labels import Qrels
from ranktrial.core.records import Json, Query, as_list
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, InputError, shorten
from ranktrial.retrieval.searcher import TOP, HitList, Retrieved, abridged, are_alike, gather
from ranktrial.retrieval.templates import Template, context_of
from ranktrial.runtime.cached_work import Journal, Stage
from ranktrial.runtime.http_client import MASK, HttpClient, HttpReply, address_of
from ranktrial.runtime.retries import TryAgain, retried

_VARIABLES = ("question", "vector", "params", "query", "depth", "offset", "page")
_PAST_THE_LAST_PAGE = (400, 404, 416, 422)
_RESULTS_VERSION = 2
_SPARE_THREADS = 2
"""Spare threads parse replies while the others wait for theirs. The client still limits the requests."""


@dataclass(frozen=True)
class ApiRequest:
    """A request for one page of one query. It holds no secrets, so it may be shown and saved."""

    method: str
    url: str
    values: Json | None
    """The query string of a GET, or the body of a POST."""

    def shown(self) -> Json:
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
        self.identity = [method, [one.text for one in self.templates], params]
        self.counts_pages_from_1 = any(re.search(r"\{\{\s*page\s*\}\}", one.text) for one in self.templates)
        if not any(one.reads_the_query for one in self.templates):
            raise InputError(
                f"{config_key}.template does not send the query. Give the API's parameters, as in "
                f"\"{config_key}.template.q='{{{{ question }}}}'\"."
            )

    def request(self, query: Query, page: Page) -> ApiRequest:
        context = context_of(query, self.params) | {"depth": page.size, "offset": page.offset, "page": page.number}
        values = self._values.render(context) if self._values else None
        return ApiRequest(self.method, self._url.render(context)["url"], values)


class Refused(EngineError):
    """The API's reply is a failure."""

    def __init__(self, message: str, reply: HttpReply) -> None:
        super().__init__(message)
        self.reply = reply


@dataclass
class ApiSearcher:
    """One named search on an HTTP API."""

    name: str
    template: ApiTemplate
    shape: HitShape
    qrels: Qrels
    client: HttpClient
    journal: Journal
    signs_of_failure: Sequence[str] = ()
    """Paths at which a value marks a reply as failed, whatever its status."""
    secret_values: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Secrets that go in the query string."""
    page_size: int | None = None
    cached: bool = False

    def __post_init__(self) -> None:
        self._config_key = config_key = self.shape.place
        self.reader = HitReader(self.shape, finds_scores=False)
        self._signs = [JsonPath(f"{config_key}.errors", text) for text in self.signs_of_failure]
        headers = {name.lower(): value for name, value in self.client.settings.headers.items()}
        self._is_form = "x-www-form-urlencoded" in headers.get("content-type", "")
        self._lists_elsewhere: list[str] = []
        if self.page_size and self.template.variables.isdisjoint({"offset", "page"}):
            raise InputError(
                f"{config_key}.page_size needs a template that sends {{{{ offset }}}} or {{{{ page }}}}. Add one."
            )

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        return search_by_labelled_id(lambda shape: replace(self, shape=shape)._search(queries, depth), self.shape)

    def _search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        settings = self.client.settings
        sent = [self.template.identity, settings.headers, self.secret_values, settings.client_cert, self.page_size]
        stage: Stage[Query, HitList] = Stage(
            self._config_key,
            ["api", _RESULTS_VERSION, sent, self.shape, self.signs_of_failure, depth],
            lambda batch: [self._hit_list(query, depth) for query in batch],
            HitList,
            are_alike,
            settings.concurrency + _SPARE_THREADS if settings.concurrency > 1 else 1,
            cached=self.cached,
        )
        timed = f"the time of each query's request, or its first page, with {settings.concurrency} running at once"
        signs: dict[str, list[str]] = {}

        def results() -> Iterator[tuple[Query, HitList, bool]]:
            for query, hits, is_earlier in self.journal.results(stage, queries, f"Searching ({self.name})"):
                signs[query.id] = hits.paging or []
                yield query, hits, is_earlier

        retrieved = gather(self.name, self._config_key, timed, IdCheck(self.shape, self.qrels).checked(results()))
        if self._lists_elsewhere and not retrieved.run.lengths.any():
            advice = suggestion(f"{self._config_key}.hits", self._lists_elsewhere, "")
            raise Mismatch(f"{self._config_key}.hits, '{self.shape.hits}', finds no hit in any reply. {advice}")
        self._check_parameters(retrieved, queries, depth, signs)
        return retrieved

    def first_request(self, query: Query, depth: int) -> ApiRequest:
        return self.template.request(query, self._first_page(query, depth))

    def _first_page(self, query: Query, depth: int) -> Page:
        wanted = depth + len(query.excluded)
        return Page(min(self.page_size or wanted, wanted))

    def _hit_list(self, query: Query, depth: int) -> HitList:
        """Fetch and read all the pages of one query."""
        page = self._first_page(query, depth)
        request = self.template.request(query, page)
        try:
            reply, milliseconds = self.fetch(query, request)
            hits = self.hits_in(reply)
            ids = self.reader.ids(hits)
            signs = None
            if self.page_size:
                fetch, by_offset = partial(self._later_page, query), "offset" in self.template.variables
                in_groups = self.reader.hits is not None and self.reader.hits.joins_groups
                signs = add_pages(page, hits, ids, fetch, depth, query.excluded, by_offset, in_groups)
            if self.client.settings.secrets and any(MASK in doc for doc in ids):
                raise Mismatch(
                    "an id holds the value of a variable in headers_env or query_env, and would be saved. "
                    "If that is no secret, give it in headers or the template."
                )
            found = self.reader.hit_list(query, hits, ids, depth)
        except Mismatch as fault:
            raise Mismatch(self.client.masked(f"The reply to query '{query.id}' cannot be read: {fault}")) from None
        return found._replace(milliseconds=milliseconds, request=request.shown(), paging=signs)

    def _later_page(self, query: Query, page: Page, may_be_past_the_end: bool) -> tuple[list[Any], list[str]]:
        try:
            hits = self.hits_in(self.fetch(query, self.template.request(query, page))[0])
        except Refused as refusal:
            if not (may_be_past_the_end and refusal.reply.status in _PAST_THE_LAST_PAGE):
                raise
            hits = []
        return hits, self.reader.ids(hits)

    def _has_page_0(self, query: Query, depth: int, found: list[str]) -> bool:
        """Return whether the API has a page 0 that shares no hit with those `found` on page 1."""
        request = self.template.request(query, replace(self._first_page(query, depth), number=0))
        with suppress(EngineError):
            ids = self.reader.ids(self.hits_in(self.fetch(query, request)[0]))
            return bool(ids) and set(ids).isdisjoint(found)
        return False

    def fetch(self, query: Query, request: ApiRequest) -> tuple[Any, float]:
        """Send one request, and return the parsed reply and its milliseconds. A reported failure is retried."""
        address, body = request.address(self.secret_values), request.body(self._is_form)

        def attempt(failures: int) -> tuple[Any, float]:
            try:
                reply = self.client.send(request.method, address, body)
            except EngineError as error:
                raise EngineError(f"{self._config_key} failed on query '{query.id}': {error}") from None
            if not reply.ok:
                raise self._refusal(query, reply, f"HTTP {reply.status}", self._advice_for(reply))
            try:
                parsed = json.loads(self.client.masked_content(reply))
            except (ValueError, RecursionError):
                advice = f"Check {self._config_key}.url, and any proxy or login page before it"
                raise TryAgain(self._refusal(query, reply, "no JSON", advice), persistent=True) from None
            part = sign_of_partial_results(parsed, self.reader.hits)
            # With a Content-Range, that status only marks one page of a list.
            if part or (reply.status == 206 and "content-range" not in reply.headers):
                what = self.client.masked(f"partial results, {part or 'HTTP 206'}")
                raise TryAgain(self._refusal(query, reply, what, "Give it more time, or less load"), persistent=True)
            for sign in self._signs:
                if value := sign.of(parsed):
                    found = self.client.masked(f"{sign.text}: {json.dumps(value)}")
                    advice = f"If that is no failure, change {self._config_key}.errors"
                    raise TryAgain(self._refusal(query, reply, shorten(found, 160), advice), persistent=True)
            return parsed, reply.milliseconds

        return retried(attempt, self.client.settings.patience)

    def hits_in(self, reply: Any) -> list[Any]:
        """Return the hits of a parsed reply. If there is no list, the error suggests paths that have one."""
        path, key = self.reader.hits, f"{self._config_key}.hits"
        hits = path.of(reply) if path else reply
        if not isinstance(hits, list):
            if path:
                cause = f"{key}, '{path.text}', finds no list in"
                otherwise = f"If the API leaves out an empty list, write {key} as {path.text} || `[]`."
            else:
                cause = f"{key} is not set, and there is no list at the top of"
                otherwise = f"Check {self._config_key}.url."
            advice = suggestion(key, lists_in(reply), otherwise)
            raise Mismatch(f"{cause} {shorten(self.client.masked(json.dumps(reply)), 120)}. {advice}")
        if path and not hits and not self._lists_elsewhere and path.is_projection:
            # A projection with a misspelt name gives an empty list, not null.
            self._lists_elsewhere = [found for found in lists_in(reply) if JsonPath(key, found).of(reply)]
        return list(hits)

    def _advice_for(self, reply: HttpReply) -> str:
        key = self._config_key
        if reply.status < 400:
            target = address_of(self.client.masked(reply.headers.get("location", "no address")))
            return f"It redirects to {target}; check {key}.url"
        if reply.status in (401, 403):
            return f"Check {key}.headers_env; a token may need its scheme, as in 'Authorization: Bearer MY_TOKEN'"
        if reply.status == 429:
            retry_after = reply.headers.get("retry-after")
            wait = "" if retry_after is None else f" (Retry-After: {shorten(retry_after, 40)})"
            return f"Lower {key}.rate, or raise {key}.retry_seconds{wait}"
        if reply.status >= 500:
            return "Once it has recovered, run the command again"
        return f"Check {key}.url, method and template; 'ranktrial check' shows a request"

    def _refusal(self, query: Query, reply: HttpReply, what: str, advice: str) -> Refused:
        # A refusal of the login may quote a part of the secret.
        excerpt = "" if reply.status in (401, 403) else self.client.excerpt(reply, 300)
        return Refused(
            f"{address_of(self.template.url)} failed query '{query.id}' ({what}){': ' + excerpt if excerpt else ''}\n"
            f"Nothing was scored. {advice}.",
            reply,
        )

    def _check_parameters(
        self, retrieved: Retrieved, queries: Sequence[Query], depth: int, signs: dict[str, list[str]]
    ) -> None:
        """Raise if paging loses hits, and warn of signs that the API ignores the depth or the question."""
        key, lengths = self._config_key, retrieved.run.lengths
        longest = int(lengths.max())
        most_end_alike = bool(TOP <= longest < depth and (lengths == longest).sum() >= max(2, len(lengths) / 2))
        if fault := paging_fault(signs, most_end_alike):
            raise EngineError(
                f"{key}: {fault}.\nNothing was scored. Check how {key}.template sends {{{{ offset }}}} or "
                f"{{{{ page }}}}, or leave {key}.page_size out to score one page."
            )
        sample = next(retrieved.run.in_blocks()).hits(TOP)
        first_ids = [doc for doc, _ in sample[queries[0].id]]
        if self.template.counts_pages_from_1 and self._has_page_0(queries[0], depth, first_ids):
            raise EngineError(
                f"{key}: page 0 holds hits that were never fetched, so the API counts its pages from 0.\n"
                "Nothing was scored. Send {{ page - 1 }}."
            )
        if most_end_alike:
            warn(
                f"{key}: no list is longer than {longest:,} hits, and most end there, so no measure sees "
                f"more. To reach the depth of {depth:,}, send {{{{ depth }}}}, or set {key}.page_size."
            )
        tops = {tuple(doc for doc, _ in hits) for hits in sample.values()}
        if len(tops) == 1 and all(tops) and len({query.text for query in queries[: len(sample)]}) >= 3:
            warn(
                f"{self._config_key}: every query gets the same first hits, so the API may be ignoring the question. "
                "Check the name of its parameter in the template."
            )
