"""A reranker behind Cohere's API, which Jina, Voyage, vLLM and llama.cpp share, or text-embeddings-inference's."""

import re
from collections.abc import Sequence

import msgspec

from ranktrial.errors import EngineError, counted, shorten
from ranktrial.neural.endpoint import Misunderstood, ModelEndpoint, TooLarge
from ranktrial.runtime.http_client import HttpReply, address_of
from ranktrial.runtime.threads import batched


class _RerankRow(msgspec.Struct):
    index: int
    relevance_score: float | None = None
    score: float | None = None

    @property
    def either_score(self) -> float | None:
        return self.score if self.relevance_score is None else self.relevance_score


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
        parts = [
            self._score_within_limits(question, batch) for batch in batched(texts, self._largest_batch or len(texts))
        ]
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
        given = {row.index: row.either_score for row in rows if row.either_score is not None}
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
