"""Models behind an HTTP endpoint: their keys, what their refusals mean, chat models and rerankers.

A chat model speaks OpenAI's API. A reranker speaks Cohere's, which Jina, Voyage, vLLM and llama.cpp share, or that of
text-embeddings-inference.
"""

import json
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from ranktrial.core.records import Json
from ranktrial.errors import EngineError, counted, shorten
from ranktrial.runtime.http_client import HttpClient, HttpReply, HttpSettings, address_of
from ranktrial.runtime.work import batched

_TIMEOUT_SECONDS = 120
_PATIENCE_SECONDS = 120
# Servers agree on neither a status nor a code for a request that is too large.
_PAST_A_LIMIT = re.compile(r"tokens|batch|length|too (long|large|many|big)|at most|max|exceed|limit", re.IGNORECASE)
_NAMES_THE_FORMAT = re.compile(r"(?i)response[_ ]format|json[_ ](schema|object|mode)|structured|grammar|guided")
_SHORTEST_SECRET = 8
"""A shorter key may be an ordinary word, such as ollama, which a reply may well quote from a document."""


class TooLarge(EngineError):
    """The request is over a limit, and a smaller one may succeed."""


class Misunderstood(EngineError):
    """The endpoint does not take a body of this shape."""


class Choked(EngineError):
    """The server failed on this request time and again, and may well answer another."""


_REFUSALS = {400: Misunderstood, 422: Misunderstood, 500: Choked}


class ModelEndpoint:
    """The URL of a hosted model, with its API key."""

    def __init__(self, group: str, url: str, api_key: str | None, concurrency: int = 4) -> None:
        self._group = group
        self._url = url
        secrets = [api_key] if api_key else []
        self._client = HttpClient(
            HttpSettings(group, _login_header(url, api_key), secrets, _TIMEOUT_SECONDS, _PATIENCE_SECONDS, concurrency)
        )

    def close(self) -> None:
        self._client.close()

    def masked(self, text: str) -> str:
        return self._client.masked(text)

    def post(self, body: dict[str, Any]) -> HttpReply:
        """Send a JSON body and return the successful reply, or raise an error that fits the failure."""
        reply = self._client.send("POST", self._url, json.dumps(body).encode(), is_final=_is_too_large)
        if reply.ok:
            return reply
        group, status, address = self._group, reply.status, address_of(self._url)
        if status in (401, 403):  # Such a reply may quote a part of the key.
            raise EngineError(f"{address} refused the key ({status}). Check {group}.api_key_env.")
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
        raise kind(f"{address} failed ({status}): {self._client.excerpt(reply)}. {advice}")


def _login_header(url: str, api_key: str | None) -> dict[str, str]:
    """Return the header that carries the key. Azure has its own, and takes only a signed token as a bearer."""
    if not api_key:
        return {}
    address = urlsplit(url)
    on_azure = "api-version=" in address.query or "/openai/deployments/" in address.path
    if on_azure and not api_key.startswith("eyJ"):
        return {"api-key": api_key}
    return {"Authorization": f"Bearer {api_key}"}


def _is_too_large(reply: HttpReply) -> bool:
    if reply.status in (400, 422):
        return bool(_PAST_A_LIMIT.search(reply.text))
    return reply.status == 413 or bool(re.search("too (large|long)|context length", reply.text))


class _Message(msgspec.Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class ChatReply(NamedTuple):
    text: str
    """It is empty if the reply is not a completion."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class ChatModel:
    """A chat endpoint. It is asked at temperature 0 and with a schema, and without either once it refuses that."""

    def __init__(self, group: str, url: str, model: str, api_key: str | None, params: Json, concurrency: int) -> None:
        base, mark, query = url.partition("?")
        base = base.rstrip("/").removesuffix("/chat/completions")
        if re.fullmatch(r"https?://[^/]+", base) and "/chat/completions" not in url:
            base += "/v1"
        self.url = f"{base}/chat/completions{mark}{query}"
        self._endpoint = ModelEndpoint(group, self.url, api_key, concurrency)
        self._key = api_key or ""
        self._fixed_fields = {"model": model, **params}
        self._formats = ["json_schema", "json_object"]
        self._takes_temperature = True
        self._options_lock = threading.Lock()
        # Azure names its model in the path. Stored grades are found by this, together with the URL.
        self.identity = [self._fixed_fields, re.findall(r"/deployments/([^/]+)", base)]

    def close(self) -> None:
        self._endpoint.close()

    def reply(self, prompt: str, schema: Json) -> ChatReply:
        """Ask for JSON of this schema, and return the reply with the API key masked."""
        while True:
            optional = self._optional_fields(schema)
            body = {"messages": [{"role": "user", "content": prompt}], **optional, **self._fixed_fields}
            try:
                reply = self._endpoint.post(body)
            except (Misunderstood, TooLarge) as refusal:
                if not self._drop_refused_option(optional, str(refusal)):
                    raise
            else:
                parsed = self._parse(reply.content)
                key_is_a_word = 0 < len(self._key) < _SHORTEST_SECRET and self._key in prompt
                return parsed if key_is_a_word else parsed._replace(text=self._endpoint.masked(parsed.text))

    def _optional_fields(self, schema: Json) -> Json:
        """Return the optional fields of a request that the endpoint has not refused so far."""
        optional: Json = {"temperature": 0} if self._takes_temperature else {}
        if kind := next(iter(self._formats), None):
            named = {kind: {"name": "reply", "strict": True, "schema": schema}} if kind == "json_schema" else {}
            optional["response_format"] = {"type": kind, **named}
        return optional

    def _drop_refused_option(self, sent: Json, refusal: str) -> bool:
        """Return whether the refusal names an option that was sent, and if so leave it out of later requests."""
        with self._options_lock:
            if "temperature" in sent and "temperature" in refusal.lower():
                self._takes_temperature = False
            elif "response_format" in sent and _NAMES_THE_FORMAT.search(refusal):
                self._formats = [kind for kind in self._formats if kind != sent["response_format"]["type"]]
            else:
                return False
            return True

    def _parse(self, content: bytes) -> ChatReply:
        try:
            completion = msgspec.json.decode(content, type=_Completion)
        except (msgspec.DecodeError, UnicodeError):
            return ChatReply("")
        usage = completion.usage or _Usage()
        message: Any = next((choice.message.content or choice.message.refusal for choice in completion.choices), None)
        if isinstance(message, list):
            message = "".join(str(part.get("text", "")) for part in message)
        return ChatReply(message or "", usage.prompt_tokens or 0, usage.completion_tokens or 0)


class _RerankRow(msgspec.Struct):
    index: int
    relevance_score: float | None = None
    score: float | None = None


class _RerankReply(msgspec.Struct):
    results: list[_RerankRow] = []
    data: list[_RerankRow] = []


class HostedReranker:
    """A reranking endpoint. Its largest batch, and its API unless one is named, are learned from its refusals."""

    def __init__(self, url: str, model: str | None, api: str | None, api_key: str | None, concurrency: int) -> None:
        base, mark, query = url.partition("?")
        is_bare = re.fullmatch(r"https?://[^/]+(/v\d+)?/?", base)
        self._url = f"{base.rstrip('/')}/rerank{mark}{query}" if is_bare else url
        self._model = model
        likely = ["cohere", "tei"] if model or re.search(r"/v\d", base) else ["tei", "cohere"]
        self._apis = [api] if api else likely
        self._largest_batch: int | None = None
        self._endpoint = ModelEndpoint("rerank", self._url, api_key, concurrency)

    def close(self) -> None:
        self._endpoint.close()

    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float, bool]:
        batches = batched(texts, self._largest_batch or len(texts))
        parts = [self._score_within_limits(question, batch) for batch in batches]
        return [score for scores, _ in parts for score in scores], sum(took for _, took in parts), False

    def _score_within_limits(self, question: str, texts: list[str]) -> tuple[list[float], float]:
        """Return the scores and their milliseconds, halving a batch that the endpoint finds too large."""
        try:
            reply = self._request(question, texts)
        except TooLarge:
            if len(texts) == 1:
                raise
            self._largest_batch = min((len(texts) + 1) // 2, self._largest_batch or len(texts))
            return self.score(question, texts)[:2]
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
        return [given[index] for index in range(len(texts))], reply.milliseconds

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
