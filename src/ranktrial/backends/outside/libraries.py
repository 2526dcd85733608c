"""The retrievers, replies and hits of LangChain, LlamaIndex, PyTerrier and Qdrant.

They are known by their shape, so none of these libraries is imported.
"""

from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from uuid import UUID

from ranktrial.errors import InputError

if TYPE_CHECKING:
    from ranktrial.runtime.user_code import Question


def as_search(given: Any) -> Any:
    """Return a retriever as a search function, and anything else as it is.

    A retriever keeps its own limit on the hits, since another may change which hits come first.
    """
    ask = _way_to_ask(given)
    if ask is None:
        return given

    def search(question: "Question") -> Any:
        return ask(question)

    search.__name__ = type(given).__name__
    return search


def _way_to_ask(given: Any) -> "Callable[[Question], Any] | None":
    kind = type(given)  # A frame would offer its columns as attributes.
    if hasattr(kind, "transform_iter"):  # A PyTerrier transformer can be called, but only with a frame.
        return lambda question: given.transform(_topic_frame(question))
    if callable(given) and not hasattr(kind, "ainvoke"):
        return None
    for method in ("invoke", "retrieve"):
        if hasattr(kind, method):
            return lambda question: getattr(given, method)(str(question))
    if hasattr(kind, "as_retriever"):
        raise InputError(f"A {kind.__name__} was given as the search. Give the result of its as_retriever().")
    return None


def _topic_frame(question: "Question") -> Any:
    import pandas

    return pandas.DataFrame([{"qid": question.id, "query": str(question)}])


def hits_in_reply(reply: Any) -> Any:
    """Return the hits of a library's reply object, and anything else as it is."""
    if hasattr(reply, "columns"):
        return reply
    groups = getattr(reply, "groups", None)
    if isinstance(groups, list):
        return [hit for group in groups for hit in group.hits]
    for name in ("points", "source_nodes"):
        if isinstance(getattr(reply, name, None), list):
            return getattr(reply, name)
    return reply


def plain_hit(hit: Any) -> Any:
    """Return a hit as JSON data."""
    if isinstance(hit, Mapping):
        return dict(hit)
    if hasattr(hit, "_asdict"):
        return hit._asdict()
    if isinstance(hit, tuple | list):
        first = plain_hit(hit[0]) if len(hit) == 2 else None
        return first | {"score": hit[1]} if isinstance(first, dict) else list(hit)
    node = plain_hit(hit.node) if hasattr(hit, "node") else None
    if isinstance(node, dict):
        return node | {"score": getattr(hit, "score", None)}
    if hasattr(hit, "page_content"):
        return {"id": getattr(hit, "id", None), "text": hit.page_content, "metadata": dict(hit.metadata or {})}
    if hasattr(hit, "node_id") or hasattr(hit, "ref_doc_id"):
        text = hit.get_content() if hasattr(hit, "get_content") else getattr(hit, "text", "")
        own_id, metadata = getattr(hit, "node_id", None), dict(getattr(hit, "metadata", None) or {})
        return {"node_id": own_id, "id": getattr(hit, "ref_doc_id", None) or own_id, "text": text, "metadata": metadata}
    if isinstance(hit, UUID | PurePath):
        return str(hit)
    names = [*getattr(hit, "__dict__", ()), *getattr(hit, "__slots__", ())]
    fields = {name: getattr(hit, name, None) for name in names if not name.startswith("__")}
    payload = fields.get("payload")
    if isinstance(payload, dict) and "metadata" in payload:  # LangChain stores its documents in Qdrant like this.
        fields.setdefault("metadata", payload["metadata"])
    return fields or hit
