"""Searches a JSON API. Each query is answered in full, or the job stops and names it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ranktrial.backends.outside.api_request import ApiRequest, ApiTemplate, Page
from ranktrial.backends.outside.hits import HitReader, HitShape
from ranktrial.backends.outside.paths import JsonPath, Mismatch, lists_in, suggestion
from ranktrial.core.records import Query
from ranktrial.errors import EngineError, InputError, shorten
from ranktrial.retrieval.answers import TOP, HitList, are_alike, gather
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.http_client import MASK, HttpClient, HttpReply, address_of
from ranktrial.runtime.journal import Journal, Stage
from ranktrial.runtime.retries import TryAgain, retried

_PAST_THE_END = (400, 404, 416, 422)
_MOST_HITS_A_DOCUMENT = 10
_SPARE_THREADS = 2
"""They read replies while the others wait for theirs. The client holds the bound on requests."""


class Refused(EngineError):
    def __init__(self, message: str, reply: HttpReply) -> None:
        super().__init__(message)
        self.reply = reply


@dataclass
class ApiSearcher:
    name: str
    template: ApiTemplate
    shape: HitShape
    client: HttpClient
    journal: Journal
    signs_of_failure: Sequence[str] = ()
    secret_values: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Secrets that go in the query string."""
    page_size: int | None = None
    cached: bool = False

    def __post_init__(self) -> None:
        self._place = place = self.shape.place
        self.reader = HitReader(self.shape, finds_scores=False)
        self._signs = [JsonPath(f"{place}.errors", text) for text in self.signs_of_failure]
        headers = {name.lower(): value for name, value in self.client.settings.headers.items()}
        self._is_form = "x-www-form-urlencoded" in headers.get("content-type", "")
        self._lists_elsewhere: list[str] = []
        if self.page_size and self.template.variables.isdisjoint({"offset", "page"}):
            raise InputError(
                f"{place}.page_size needs a template that sends {{{{ offset }}}} or {{{{ page }}}}. Add one."
            )

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        settings = self.client.settings
        sent = [self.template.identity, settings.headers, self.secret_values, settings.client_cert, self.page_size]
        stage: Stage[Query, HitList] = Stage(
            self._place,
            ["api", sent, self.shape, self.signs_of_failure, depth],
            lambda batch: [self.answer(query, depth) for query in batch],
            HitList,
            are_alike,
            settings.concurrency + _SPARE_THREADS * (settings.concurrency > 1),
            cached=self.cached,
        )
        timed = f"the time of each query's request, or its first page, with {settings.concurrency} running at once"
        retrieved = gather(
            self.name, self._place, timed, self.journal.results(stage, queries, f"Searching ({self.name})")
        )
        if self._lists_elsewhere and not retrieved.run.lengths.any():
            mend = suggestion(f"{self._place}.hits", self._lists_elsewhere, "")
            raise Mismatch(f"{self._place}.hits, '{self.shape.hits}', finds no hit in any reply. {mend}")
        return replace(retrieved, warnings=[*retrieved.warnings, *self._suspicions(retrieved, queries, depth)])

    def first_request(self, query: Query, depth: int) -> ApiRequest:
        return self.template.request(query, self._first_page(query, depth))

    def _first_page(self, query: Query, depth: int) -> Page:
        wanted = depth + len(query.excluded)
        return Page(min(self.page_size or wanted, wanted))

    def answer(self, query: Query, depth: int) -> HitList:
        page = self._first_page(query, depth)
        request = self.template.request(query, page)
        try:
            reply, milliseconds = self.fetch(query, request)
            hits = self.hits_in(reply)
            ids = self.reader.ids(hits)
            remarks = self._add_pages(query, depth, page, hits, ids) if self.page_size else []
            if self.client.settings.secrets and any(MASK in doc for doc in ids):
                raise Mismatch(
                    "an id holds the value of a variable in headers_env or query_env, and would be saved. "
                    "If that is no secret, give it in headers or the template."
                )
            answer = self.reader.answer(query, hits, ids, depth)
        except Mismatch as fault:
            raise Mismatch(self.client.masked(f"The reply to query '{query.id}' cannot be read: {fault}")) from None
        return answer._replace(milliseconds=milliseconds, request=request.shown(), remarks=answer.remarks + remarks)

    def _add_pages(self, query: Query, depth: int, page: Page, hits: list[Any], ids: list[str]) -> list[str]:
        """Adds to `hits` and `ids`, and gives remarks. A short page is no end: an API may cap or filter its pages.

        The next one starts after the hits that came, until two overlap: then they are filtered, and it goes by size.
        """
        latest, seen, by_size = list(hits), [list(hits)], False
        while latest and len({*ids} - query.excluded) < depth and len(hits) < depth * _MOST_HITS_A_DOCUMENT:
            before, was_short = latest, len(latest) < page.size
            whole_step = by_size or not was_short
            page = Page(
                page.size, page.offset + (max(page.size, len(before)) if whole_step else len(before)), page.number + 1
            )
            try:
                latest = self.hits_in(self.fetch(query, self.template.request(query, page))[0])
            except Refused as refusal:
                if was_short and refusal.reply.status in _PAST_THE_END:
                    break
                raise
            more = self.reader.ids(latest)
            if whole_step and (latest in seen or (more and more == ids[: len(more)] and len({*more}) > 1)):
                repeated = "a later page repeated an earlier one, so the list ends there. Check how the template pages."
                return [] if was_short else [repeated]
            by_size = by_size or (bool(more) and more[0] in ids[-len(before) :])
            seen.append(latest)
            hits += latest
            ids += more
        return []

    def _has_page_0(self, query: Query, depth: int, found: list[str]) -> bool:
        """Whether the API has a page 0 that shares no hit with the page 1 that was `found`."""
        request = self.template.request(query, replace(self._first_page(query, depth), number=0))
        with suppress(EngineError):
            ids = self.reader.ids(self.hits_in(self.fetch(query, request)[0]))
            return bool(ids) and {*ids}.isdisjoint(found)
        return False

    def fetch(self, query: Query, request: ApiRequest) -> tuple[Any, float]:
        """The parsed reply and its milliseconds."""

        def attempt(failures: int) -> tuple[Any, float]:
            try:
                reply = self.client.send(
                    request.method, request.address(self.secret_values), request.body(self._is_form)
                )
            except EngineError as error:
                raise EngineError(f"{self._place} failed on query '{query.id}': {error}") from None
            if not reply.ok:
                raise self._refusal(query, reply, f"HTTP {reply.status}", self._mend_for(reply))
            try:
                parsed = json.loads(self.client.masked_content(reply))
            except (ValueError, RecursionError):
                mend = f"Check {self._place}.url, and any proxy or login page before it"
                raise TryAgain(self._refusal(query, reply, "no JSON", mend), lasting=True) from None
            for sign in self._signs:
                if value := sign.of(parsed):
                    found = self.client.masked(f"{sign.text}: {json.dumps(value)}")
                    mend = f"If that is no failure, change {self._place}.errors"
                    raise TryAgain(self._refusal(query, reply, shorten(found, 160), mend), lasting=True)
            return parsed, reply.milliseconds

        return retried(attempt, self.client.settings.patience)

    def hits_in(self, reply: Any) -> list[Any]:
        path, key = self.reader.hits, f"{self._place}.hits"
        hits = path.of(reply) if path else reply
        if not isinstance(hits, list):
            cause = (
                f"{key}, '{path.text}', finds no list in"
                if path
                else f"{key} is not set, and there is no list at the top of"
            )
            if_absent = f"If the API leaves out an empty list, write {key} as {path.text} || `[]`." if path else ""
            mend = suggestion(key, lists_in(reply), if_absent or f"Check {self._place}.url.")
            raise Mismatch(f"{cause} {shorten(self.client.masked(json.dumps(reply)), 120)}. {mend}")
        if path and not hits and not self._lists_elsewhere and path.is_projection:
            # A projection with a misspelt name gives an empty list, not null.
            self._lists_elsewhere = [found for found in lists_in(reply) if JsonPath(key, found).of(reply)]
        return list(hits)

    def _mend_for(self, reply: HttpReply) -> str:
        place = self._place
        if reply.status < 400:
            target = address_of(self.client.masked(reply.headers.get("location", "no address")))
            return f"It redirects to {target}; check {place}.url"
        if reply.status in (401, 403):
            return f"Check {place}.headers_env; a token may need its scheme, as in 'Authorization: Bearer MY_TOKEN'"
        if reply.status == 429:
            wait = (
                f" (Retry-After: {shorten(reply.headers['retry-after'], 40)})" if "retry-after" in reply.headers else ""
            )
            return f"Lower {place}.rate, or raise {place}.retry_seconds{wait}"
        if reply.status >= 500:
            return "Once it is well, run the command again"
        return f"Check {place}.url, method and template; 'ranktrial check' shows a request"

    def _refusal(self, query: Query, reply: HttpReply, what: str, mend: str) -> Refused:
        # A refusal of the login may quote a part of the secret.
        excerpt = "" if reply.status in (401, 403) else self.client.excerpt(reply, 300)
        return Refused(
            f"{address_of(self.template.url)} failed query '{query.id}' ({what}){': ' + excerpt if excerpt else ''}\n"
            f"Nothing was scored. {mend}.",
            reply,
        )

    def _suspicions(self, retrieved: Retrieved, queries: Sequence[Query], depth: int) -> list[str]:
        lengths, warnings = retrieved.run.lengths, []
        if TOP <= (longest := int(lengths.max())) < depth and (lengths == longest).sum() >= max(2, len(lengths) / 2):
            warnings.append(
                f"{self._place}: no list is longer than {longest:,} hits, and most end there, so no measure sees "
                f"more. To reach the depth of {depth:,}, send {{{{ depth }}}}, or set {self._place}.page_size."
            )
        sample = next(retrieved.run.in_blocks()).hits(TOP)
        if self.template.counts_pages_from_1 and self._has_page_0(
            queries[0], depth, [d for d, _ in sample[queries[0].id]]
        ):
            warnings.append(
                f"{self._place}: page 0 holds hits that were never fetched, so the API seems to count its pages "
                "from 0. Send {{ page - 1 }}."
            )
        tops = {tuple(doc for doc, _ in hits) for hits in sample.values()}
        if len(tops) == 1 and all(tops) and len({query.text for query in queries[: len(sample)]}) >= 3:
            warnings.append(
                f"{self._place}: every query gets the same first hits, so the API may be ignoring the question. "
                "Check the name of its parameter in the template."
            )
        return warnings
