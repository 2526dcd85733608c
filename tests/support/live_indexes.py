"""Indexes that somebody else built."""

import json
import uuid
from contextlib import contextmanager


def bulk_lines(docs):
    return "".join(f"{json.dumps({'index': {'_id': doc}})}\n{json.dumps(source)}\n" for doc, source in docs.items())


@contextmanager
def live_index(engine, docs, definition=None):
    """Yields its name."""
    name = f"live-{uuid.uuid4().hex[:8]}"
    engine.request("PUT", f"/{name}", definition or {})
    try:
        assert not engine.request("POST", f"/{name}/_bulk?refresh", bulk_lines(docs))["errors"]
        yield name
    finally:
        engine.request("DELETE", f"/{name}")


def existing(name):
    return ["index=existing", f"index.name={name}"]


def direct(engine, name, body, path="_search"):
    return [hit["_id"] for hit in engine.request("POST", f"/{name}/{path}", body)["hits"]["hits"]]
