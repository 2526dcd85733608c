"""Asks any OpenAI-compatible chat endpoint for JSON."""

import re
import threading
from typing import Any, NamedTuple

import msgspec

from ranktrial.core.records import Json
from ranktrial.neural.endpoint import Misunderstood, ModelEndpoint, TooLarge

_NAMES_THE_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|object|mode)|structured|grammar|guided", re.IGNORECASE
)

_SHORTEST_SECRET = 8
"""A shorter key may be an ordinary word, such as ollama, which a reply may well quote from a document."""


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
    """The text of a chat model's reply, and the tokens that it cost."""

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
            try:
                reply = self._endpoint.post(
                    {"messages": [{"role": "user", "content": prompt}], **optional, **self._fixed_fields}
                )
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
