"""Any OpenAI-compatible chat endpoint, asked for JSON."""

import re
import threading
from typing import Any, NamedTuple

import msgspec

from ranktrial.core.records import Json
from ranktrial.neural.endpoint import Misunderstood, ModelEndpoint, TooLarge

_OF_THE_FORMAT = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)|structured|grammar|guided", re.IGNORECASE)

_SHORTEST_SECRET = 8
"""Local servers take a word for a key, such as ollama, which a reply may well quote from a document."""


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
    """Empty where the reply is no completion."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class ChatModel:
    """It asks at temperature 0 and with a schema, and does without either once the endpoint refuses it."""

    def __init__(self, group: str, url: str, model: str, api_key: str | None, params: Json, concurrency: int) -> None:
        base, mark, query = url.partition("?")
        base = base.rstrip("/").removesuffix("/chat/completions")
        base += "/v1" if re.fullmatch(r"https?://[^/]+", base) and "/chat/completions" not in url else ""
        self.url = f"{base}/chat/completions{mark}{query}"
        self._endpoint = ModelEndpoint(group, self.url, api_key, concurrency)
        self._key = api_key or ""
        self._fixed = {"model": model, **params}
        self._formats = ["json_schema", "json_object"]
        self._takes_temperature = True
        self._learning = threading.Lock()
        # Azure names its model in the path. Stored grades are found by this, together with the URL.
        self.identity = [self._fixed, re.findall(r"/deployments/([^/]+)", base)]

    def close(self) -> None:
        self._endpoint.close()

    def reply(self, prompt: str, schema: Json) -> ChatReply:
        while True:
            optional = self._optional(schema)
            try:
                reply = self._endpoint.post(
                    {"messages": [{"role": "user", "content": prompt}], **optional, **self._fixed}
                )
            except (Misunderstood, TooLarge) as refusal:
                if not self._drops_an_option(optional, str(refusal)):
                    raise
            else:
                parsed = self._parsed(reply.content)
                is_a_word = 0 < len(self._key) < _SHORTEST_SECRET and self._key in prompt
                return parsed if is_a_word else parsed._replace(text=self._endpoint.masked(parsed.text))

    def _optional(self, schema: Json) -> Json:
        optional: Json = {"temperature": 0} if self._takes_temperature else {}
        if kind := next(iter(self._formats), None):
            named = {kind: {"name": "reply", "strict": True, "schema": schema}} if kind == "json_schema" else {}
            optional["response_format"] = {"type": kind, **named}
        return optional

    def _drops_an_option(self, sent: Json, refusal: str) -> bool:
        """Whether the refusal names an option that was sent. Later requests then go without it."""
        with self._learning:
            if "temperature" in sent and "temperature" in refusal.lower():
                self._takes_temperature = False
            elif "response_format" in sent and _OF_THE_FORMAT.search(refusal):
                self._formats = [kind for kind in self._formats if kind != sent["response_format"]["type"]]
            else:
                return False
            return True

    def _parsed(self, content: bytes) -> ChatReply:
        try:
            completion = msgspec.json.decode(content, type=_Completion)
        except (msgspec.DecodeError, UnicodeError):
            return ChatReply("")
        usage = completion.usage or _Usage()
        said: Any = next((choice.message.content or choice.message.refusal for choice in completion.choices), None)
        text = "".join(str(part.get("text", "")) for part in said) if isinstance(said, list) else said or ""
        return ChatReply(text, usage.prompt_tokens or 0, usage.completion_tokens or 0)
