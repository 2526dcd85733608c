"""Models behind an HTTP endpoint: their keys, what their refusals mean, their limits, and rerankers.

A reranker speaks Cohere's API, which Jina, Voyage, vLLM and llama.cpp share, or that of text-embeddings-inference.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, counted, shorten, some_of
from ranktrial.runtime.http_client import HttpClient, HttpReply, HttpSettings, address_of
from ranktrial.runtime.work import batched

T = TypeVar("T")
_TIMEOUT_SECONDS = 120
_PATIENCE_SECONDS = 120
_TRUNCATION_FACTOR = 0.75
_SHORTEST_TEXT = 64
# Servers agree on neither a status nor a code for a request that is too large.
_PAST_A_LIMIT = re.compile(r"tokens|batch|length|too (long|large|many|big)|at most|max|exceed|limit", re.IGNORECASE)
_FLAGGED = re.compile(r"flagged|moderation|content.policy|request blocked|guardrail", re.IGNORECASE)
_START_OF_ECHO = re.compile(r""", ?['"]input['"]:|input_value=""")


class Refusal(EngineError):
    """The endpoint did not answer this request, and may well answer another."""


class TooLarge(Refusal):
    """The request is over a limit, and a smaller one may succeed."""


class Misunderstood(Refusal):
    """The endpoint does not take a body of this shape."""


# A gateway gives 408, 502 or 504 for the one request on which its model crashed or never ended.
_REFUSALS = {400: Misunderstood, 422: Misunderstood, 408: Refusal, 500: Refusal, 502: Refusal, 504: Refusal}


class ModelEndpoint:
    """The URL of a hosted model, with its API key."""

    def __init__(
        self, group: str, url: str, api_key: str | None, concurrency: int = 4, time_limit: float | None = None
    ) -> None:
        """A request that outlasts `time_limit` is not sent again. With none, it is retried after the usual timeout."""
        self._group = group
        self._url = url
        settings = HttpSettings(
            group,
            _login_header(url, api_key),
            secrets=[api_key] if api_key else [],
            timeout=time_limit or _TIMEOUT_SECONDS,
            patience=_PATIENCE_SECONDS,
            concurrency=concurrency,
            retries_timeouts=time_limit is None,
        )
        self._client = HttpClient(settings)

    def close(self) -> None:
        self._client.close()

    def masked(self, text: str) -> str:
        return self._client.masked(text)

    def post(self, body: dict[str, Any]) -> HttpReply:
        """Send a JSON body and return the successful reply, or raise an error that fits the failure."""
        reply = self._client.send("POST", self._url, json.dumps(body).encode(), _is_final, _true_status)
        if reply.ok:
            return reply
        group, status, address = self._group, reply.status, address_of(self._url)
        failure = f"{address} failed ({status}): {_without_echo(self._client.excerpt(reply))}."
        if status == 403 and _FLAGGED.search(reply.text):
            raise Refusal(f"{failure} Only a model without this filter can read the text.")
        if status in (401, 403):  # Such a reply may quote a part of the key.
            raise EngineError(f"{address} refused the key ({status}). Check {group}.api_key_env.")
        if _is_out_of_credit(reply):
            raise EngineError(f"{failure} Add credit to the account, then run the command again.")
        kind = TooLarge if _is_too_large(reply) else _REFUSALS.get(status, EngineError)
        if kind is TooLarge and "context" in reply.text:
            advice = "Send less text, or choose a model that takes more."
        elif status == 404:
            advice = f"Check {group}.url and {group}.model."
        elif status == 429:
            advice = "Wait for the rate limit or the quota, then run the command again."
        elif status >= 500:
            advice = "Once it has recovered, run the command again."
        else:
            advice = f"Check the keys of {group}."
        raise kind(f"{failure} {advice}")


def _login_header(url: str, api_key: str | None) -> dict[str, str]:
    """Return the header that carries the key. Azure has its own, and takes only a signed token as a bearer."""
    if not api_key:
        return {}
    address = urlsplit(url)
    on_azure = "api-version=" in address.query or "/openai/deployments/" in address.path
    if on_azure and not api_key.startswith("eyJ"):
        return {"api-key": api_key}
    return {"Authorization": f"Bearer {api_key}"}


class _Failure(msgspec.Struct):
    error: Any = None
    choices: list["_Failure"] | None = None


def _true_status(reply: HttpReply) -> int:
    """Return the status of an error inside a 200, which OpenRouter sends once the model has started."""
    try:
        body = msgspec.json.decode(reply.content, type=_Failure)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return reply.status
    error = next((part.error for part in [body, *(body.choices or [])] if part.error), None)
    if not reply.ok or error is None:
        return reply.status
    code = error.get("code") if isinstance(error, dict) else None
    # Each try may be billed, and a 500 gets only a few.
    return code if isinstance(code, int) and 400 <= code < 500 else 500


def _without_echo(error: str) -> str:
    """Return an error up to where it quotes the request, as vLLM's do, so that a user's words decide nothing."""
    return _START_OF_ECHO.split(error, maxsplit=1)[0]


def _is_final(reply: HttpReply) -> bool:
    return _is_too_large(reply) or _is_out_of_credit(reply)


def _is_out_of_credit(reply: HttpReply) -> bool:
    return reply.status == 402 or (reply.status == 429 and "insufficient_quota" in reply.text)


def _is_too_large(reply: HttpReply) -> bool:
    error = _without_echo(reply.text)
    if reply.status in (400, 422):
        return bool(_PAST_A_LIMIT.search(error))
    return reply.status == 413 or bool(re.search("too (large|long)|context length", error))


class SizeLimits:
    """The limits of an endpoint that takes a list of texts, as learned from its refusals."""

    def __init__(self) -> None:
        self._largest_batch: int | None = None
        self.truncated: dict[int, tuple[str, int]] = {}
        """The first words of each text that had to be truncated, and the length that was sent, by the text's hash."""

    def results(self, request: Callable[[list[str]], list[T]], texts: Sequence[str]) -> list[T]:
        """Return each text's result, halving a batch or truncating a text that the endpoint finds too large."""
        batches = batched(texts, self._largest_batch or len(texts))
        return [result for batch in batches for result in self._of_batch(request, batch)]

    def _of_batch(self, request: Callable[[list[str]], list[T]], texts: list[str]) -> list[T]:
        try:
            return request(texts)
        except TooLarge as refusal:
            if len(texts) == 1:
                return self._of_start(request, texts[0], refusal)
        half = (len(texts) + 1) // 2
        results = self.results(request, texts[:half]) + self.results(request, texts[half:])
        if not any(hash(text) in self.truncated for text in texts):  # No text was too long, so there were too many.
            self._largest_batch = min(half, self._largest_batch or half)
        return results

    def _of_start(self, request: Callable[[list[str]], list[T]], text: str, refusal: TooLarge) -> list[T]:
        """Send as much of the text as the endpoint takes, which is what a local model would read."""
        length = int(len(text) * _TRUNCATION_FACTOR)
        while length >= _SHORTEST_TEXT:
            with suppress(TooLarge):
                results = request([text[:length]])
                self.truncated[hash(text)] = shorten(text, 40), length
                return results
            length = int(length * _TRUNCATION_FACTOR)
        raise refusal

    def describe_truncated(self) -> str:
        starts = [start for start, _ in self.truncated.values()]
        return f"only the start of {counted(len(starts), 'text')} past its limit of tokens ({some_of(starts, 2)})"


class _RerankRow(msgspec.Struct):
    index: int
    relevance_score: float | None = None
    score: float | None = None


class _RerankReply(msgspec.Struct):
    results: list[_RerankRow] = []
    data: list[_RerankRow] = []


class HostedReranker:
    """A reranking endpoint. Its limits, and its API unless one is named, are learned from its refusals."""

    def __init__(self, url: str, model: str | None, api: str | None, api_key: str | None, concurrency: int) -> None:
        base, mark, query = url.partition("?")
        is_bare = re.fullmatch(r"https?://[^/]+(/v\d+)?/?", base)
        self._url = f"{base.rstrip('/')}/rerank{mark}{query}" if is_bare else url
        self._model = model
        likely = ["cohere", "tei"] if model or re.search(r"/v\d", base) else ["tei", "cohere"]
        self._apis = [api] if api else likely
        self._limits = SizeLimits()
        self._endpoint = ModelEndpoint("rerank", self._url, api_key, concurrency)

    def close(self) -> None:
        self._endpoint.close()
        if self._limits.truncated:
            warn(f"The reranker read {self._limits.describe_truncated()}. To rerank all of a text, choose a chunking.")

    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float, bool]:
        scored = self._limits.results(partial(self._score_batch, question), texts)
        return [score for score, _ in scored], sum(share for _, share in scored), False

    def _score_batch(self, question: str, texts: list[str]) -> list[tuple[float, float]]:
        """Return each text's score, and its share of the milliseconds."""
        reply = self._request(question, texts)
        try:
            parsed = msgspec.json.decode(reply.content, type=list[_RerankRow] | _RerankReply)
            rows = parsed if isinstance(parsed, list) else parsed.results or parsed.data
        except msgspec.DecodeError:
            rows = []
        scores = ((row.index, row.score if row.relevance_score is None else row.relevance_score) for row in rows)
        given = {index: score for index, score in scores if score is not None}
        if given.keys() != set(range(len(texts))):
            raise EngineError(
                f"{address_of(self._url)} gave {counted(len(given), 'score')} for {counted(len(texts), 'document')} "
                f"of the query {shorten(question, 60)!r}. Check rerank.url and rerank.api."
            )
        return [(given[index], reply.milliseconds / len(texts)) for index in range(len(texts))]

    def _request(self, question: str, texts: list[str]) -> HttpReply:
        """Send the request in each possible API, and keep to the first that the endpoint understands."""
        refusals = []
        for api in self._apis:
            if api == "tei":  # Raw logits: a sigmoid would round the best scores into ties.
                body = {"query": question, "texts": texts, "raw_scores": True, "truncate": True}
            else:
                body = {"query": question, "documents": texts, **({"model": self._model} if self._model else {})}
            try:
                reply = self._endpoint.post(body)
            except Misunderstood as refusal:
                refusals.append(refusal)
            else:
                self._apis = [api]
                return reply
        raise refusals[0]
