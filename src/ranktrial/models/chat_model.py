"""A chat model behind OpenAI's API, and the signs that it read only part of a prompt or did not finish its reply."""

import random
import re
import string
import threading
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ranktrial.core.records import Json
from ranktrial.models.hosted import Misunderstood, ModelEndpoint, Refusal, TooLarge
from ranktrial.runtime.http_client import TimedOut

_NAMES_THE_FORMAT = re.compile(r"(?i)response[_ ]format|json[_ ](schema|object|mode)|structured|grammar|guided")
_SHORTEST_SECRET = 8
"""A shorter key may be an ordinary word, such as ollama, which a reply may well quote from a document."""
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
"""Ollama ignores the second, and OpenAI's reasoning models refuse the first."""
_REASONING_TOKENS = 16_000
_OUT_OF_TOKENS = {"length", "model_length", "max_tokens"}
_UNFINISHED = {*_OUT_OF_TOKENS, "content_filter", "error", "abort", "insufficient_system_resource"}
_LONG_PROMPT_TOKENS = 1000
"""A shorter prompt fits any usual context."""
_FEWEST_TOKENS_KEPT = 200
"""No server cuts a prompt to fewer tokens. A lower count leaves out what the service has cached, or is no count."""
_USUAL_CUTS = {2**power + offset for power in range(9, 18) for offset in range(-4, 5)}
"""A cut prompt is left with the whole context or half of it, give or take a few tokens."""
_WIDE_CHARACTER = re.compile("[\u2e80-\ud7ff]")


class _Message(msgspec.Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        content = self.message.content or self.message.refusal or ""
        return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None
    system_fingerprint: Any = None


class ChatReply(NamedTuple):
    text: str
    """It is empty if the reply is not a completion."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    finish_reason: str | None = None
    is_from_ollama: bool = False
    overflowed: bool = False
    """Whether the server dropped a part of the prompt to fit its context."""

    @property
    def is_unfinished(self) -> bool:
        return self.finish_reason in _UNFINISHED


class ChatModel:
    """A chat endpoint. It is asked at temperature 0, with a schema and a limit of tokens, unless it refuses them."""

    def __init__(
        self, group: str, url: str, model: str, api_key: str | None, params: Json, concurrency: int, timeout: float
    ) -> None:
        base, mark, query = url.partition("?")
        base = base.rstrip("/").removesuffix("/chat/completions")
        if re.fullmatch(r"https?://[^/]+", base) and "/chat/completions" not in url:
            base += "/v1"
        self.url = f"{base}/chat/completions{mark}{query}"
        self._endpoint = ModelEndpoint(group, self.url, api_key, concurrency, timeout)
        self._key, self._timeout = api_key or "", timeout
        self._fixed_fields = {"model": model, **params}
        self._formats = ["json_schema", "json_object"]
        self._takes_temperature = True
        self._limit_field = next((name for name in _LIMIT_FIELDS if name in params), "max_tokens")
        self._reasoning_tokens = 0
        self._options_lock = threading.Lock()
        # Azure names its model in the path. Stored grades are found by this, together with the URL.
        self.identity = [self._fixed_fields, re.findall(r"/deployments/([^/]+)", base)]

    def close(self) -> None:
        self._endpoint.close()

    def reply(self, prompt: str, schema: Json, answer_tokens: int) -> ChatReply:
        """Ask for JSON of this schema, and return the reply with the API key masked.

        The answer may take `answer_tokens`. A model that has run out of them while it reasoned gets more from then on.
        """
        reply = self._negotiated(prompt, schema, answer_tokens + self._reasoning_tokens)
        # A token has at least one character, so the tokens that a shorter answer lacks went into reasoning.
        if reply.finish_reason in _OUT_OF_TOKENS and len(without_reasoning(reply.text)) < answer_tokens:
            self._reasoning_tokens = _REASONING_TOKENS
        if not reply.is_unfinished and _may_have_overflowed(prompt, reply):
            reply = self._checked_for_overflow(prompt, reply)
        key_is_a_word = 0 < len(self._key) < _SHORTEST_SECRET and self._key in prompt
        return reply if key_is_a_word else reply._replace(text=self._endpoint.masked(reply.text))

    def _negotiated(self, prompt: str, schema: Json, limit: int | None) -> ChatReply:
        """Send the prompt, and again without each optional field that the endpoint refuses."""
        while True:
            optional = self._optional_fields(schema, limit)
            try:
                return self._post(prompt, optional | self._fixed_fields)
            except (Misunderstood, TooLarge) as refusal:
                if self._drop_refused_option(optional, str(refusal)):
                    continue
                if not isinstance(refusal, TooLarge) or optional.keys().isdisjoint(_LIMIT_FIELDS):
                    raise
                limit = None  # vLLM refuses a limit that its context has no room for, and then that is the limit.

    def _optional_fields(self, schema: Json, limit: int | None) -> Json:
        """Return the optional fields of a request that the endpoint has not refused so far."""
        optional: Json = {"temperature": 0} if self._takes_temperature else {}
        if kind := next(iter(self._formats), None):
            named = {kind: {"name": "reply", "strict": True, "schema": schema}} if kind == "json_schema" else {}
            optional["response_format"] = {"type": kind, **named}
        if limit and self._limit_field not in self._fixed_fields:
            optional[self._limit_field] = limit
        return optional

    def _drop_refused_option(self, sent: Json, refusal: str) -> bool:
        """Return whether the refusal names an option that was sent, and if so leave it out of later requests."""
        with self._options_lock:
            if "temperature" in sent and "temperature" in refusal.lower():
                self._takes_temperature = False
            elif "response_format" in sent and _NAMES_THE_FORMAT.search(refusal):
                self._formats = [kind for kind in self._formats if kind != sent["response_format"]["type"]]
            elif "max_tokens" in sent and "max_completion_tokens" in refusal:
                self._limit_field = "max_completion_tokens"
            else:
                return False
            return True

    def _checked_for_overflow(self, prompt: str, reply: ChatReply) -> ChatReply:
        """Have the server count the prompt with a word added for each token of the reply, to see whether both fit."""
        count_tokens = partial(self._post, fields=self._fixed_fields | {self._limit_field: 1})
        n_words = reply.completion_tokens + 2
        try:
            padded = count_tokens(prompt + " a" * n_words).prompt_tokens
            if padded > reply.prompt_tokens + reply.completion_tokens:
                return reply._replace(prompt_tokens=reply.prompt_tokens + padded)
            # That proves no cut. The reply's count may include the schema or the model's reasoning, and the other may
            # leave out cached tokens. No cache holds a prompt that starts with random words.
            plain = count_tokens(prompt).prompt_tokens
            random_words = " ".join(random.choices(string.ascii_lowercase, k=n_words))
            uncached = count_tokens(f"{random_words} {prompt}").prompt_tokens
        except TooLarge:  # A server that refuses what does not fit has cut nothing.
            return reply
        overflowed = _FEWEST_TOKENS_KEPT <= uncached <= plain + reply.completion_tokens
        return reply._replace(prompt_tokens=reply.prompt_tokens + padded + plain + uncached, overflowed=overflowed)

    def _post(self, prompt: str, fields: Json) -> ChatReply:
        try:
            content = self._endpoint.post({"messages": [{"role": "user", "content": prompt}], **fields}).content
            completion = msgspec.json.decode(content, type=_Completion)
        except TimedOut:
            advice = "If the model is slow, raise the timeout or lower the concurrency."
            raise Refusal(f"no whole reply within {self._timeout:g} s. {advice}") from None
        except (msgspec.DecodeError, UnicodeError):
            return ChatReply("")
        choice, usage = next(iter(completion.choices), _Choice()), completion.usage or _Usage()
        tokens = usage.prompt_tokens or 0, usage.completion_tokens or 0
        return ChatReply(choice.text, *tokens, choice.finish_reason, completion.system_fingerprint == "fp_ollama")


def _may_have_overflowed(prompt: str, reply: ChatReply) -> bool:
    """Return whether a reply is worth a check. Ollama cuts with no sign, and a proxy may hide that it is Ollama."""
    if reply.prompt_tokens < _FEWEST_TOKENS_KEPT:
        return False
    if reply.prompt_tokens in _USUAL_CUTS:
        return True
    # A token is about four bytes, or one character of Chinese, Japanese or Korean, which has three.
    estimate = (len(prompt.encode(errors="replace")) + len(_WIDE_CHARACTER.findall(prompt))) / 4
    is_long = max(estimate, reply.prompt_tokens + reply.completion_tokens) >= _LONG_PROMPT_TOKENS
    return is_long and (reply.is_from_ollama or reply.prompt_tokens < estimate / 2)


def without_reasoning(reply: str) -> str:
    return reply.rpartition("</think>")[2].partition("<think>")[0]
