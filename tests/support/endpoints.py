"""A stand-in for the embedding services, which cannot run here."""

import json
from contextlib import contextmanager

from support.commands import dataset
from support.servers import serving


def tiny_dataset(**more_docs):
    docs = {"a": "aaa", "b": "bbb", **more_docs}
    return dataset(docs, {"q1": "a", "q2": "b"}, {"q1": {"a": 1}, "q2": {"b": 1}})


def vectors_for(texts):
    rows = [{"index": n, "embedding": [text.count("a"), text.count("b"), 1]} for n, text in enumerate(texts)]
    return 200, json.dumps({"data": rows}).encode()


@contextmanager
def embedding_endpoint(answer, path="/v1"):
    """`answer(request, texts)` gives the reply. Yields overrides."""
    with serving(lambda request, body: answer(request, json.loads(body)["input"])) as url:
        yield ["embedding=openai", f"embedding.url='{url}{path}'", "embedding.model=m"]
