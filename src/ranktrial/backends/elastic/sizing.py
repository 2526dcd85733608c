"""How a body's ranking depends on its `size`, so that asking for more hits does not change what it means."""

from dataclasses import dataclass
from typing import Any

from ranktrial.backends.elastic.index_state import NO_PIPELINE
from ranktrial.backends.elastic.msearch import is_hybrid
from ranktrial.backends.elastic.target import Target
from ranktrial.core.json_values import as_list, entries_ending
from ranktrial.core.records import Json

DEFAULT_SIZE = 10
"""The engines' default for a search's size, and for a rescorer's window."""
_SIMPLE_RETRIEVERS = ("standard", "knn")


@dataclass(frozen=True, order=True)
class Cap:
    """The most hits that may be asked for, and the setting that causes the limit."""

    hits: int
    cause: str


@dataclass(frozen=True)
class Sizing:
    """How a body's ranking depends on its size. Its field names and values are part of the result cache's keys."""

    page: int | None = None
    """The size up to which the engine ranks as the body was written. With a larger one, the top hits may change."""
    exact: bool = False
    """Whether the hits may change with a smaller size too, so that the first request must have exactly that size."""
    cap: Cap | None = None
    perhaps_exact: bool = False
    """Whether a search pipeline that the login may not see could make the size exact."""

    @property
    def page_comes_first(self) -> bool:
        """Return whether the first request must ask for the whole page, even if fewer hits are needed."""
        return self.exact or self.perhaps_exact


def sizing_of(body: Json, target: Target, chosen_size: int | None) -> Sizing:
    """Return how this body's ranking depends on its size. `chosen_size` is the search.depth that the user set."""
    written = _whole_number(body.get("size"))
    caps = _caps_of(body, written or DEFAULT_SIZE)
    page = None
    exact = _ranks_by_size(body) or runs_pipeline(body, target)
    rescorers = _objects_in(body.get("rescore"))
    if exact:
        page = written or chosen_size or DEFAULT_SIZE
        if written:
            caps.append(Cap(written, "the template's size, on which its ranking depends"))
    elif rescorers:
        # Hits past the window keep their first scores, and may overtake those that were rescored.
        skipped = _whole_number(body.get("from")) or 0
        page = max(written or DEFAULT_SIZE, *(_window_of(rescorer) - skipped for rescorer in rescorers))
    perhaps_exact = written is not None and not exact and target.has_pipeline is None
    if perhaps_exact:
        page = written
    return Sizing(page, exact, min(caps, default=None), perhaps_exact)


def runs_pipeline(body: Json, target: Target) -> bool:
    """Return whether a search pipeline is known to run, from the body or as the index's default."""
    if "search_pipeline" in body:
        return body["search_pipeline"] not in (NO_PIPELINE, {})
    return bool(target.has_pipeline)


def _ranks_by_size(body: Json) -> bool:
    """Return whether the body has a query whose number of candidates is taken from the size."""
    return is_hybrid(body) or any(
        (key == "knn" and any(map(_takes_k_from_size, _objects_in(value))))
        or (key == "semantic" and any("field" in query for query in _objects_in(value)))
        for key, value in entries_ending(body, "knn", "semantic")
    )


def _takes_k_from_size(knn: Json) -> bool:
    return "field" in knn and knn.get("k") is None


def _caps_of(body: Json, default_window: int) -> list[Cap]:
    """Return a cap for each part of the body that refuses a size above its window."""
    skipped, caps = _whole_number(body.get("from")) or 0, []
    for key in ("retriever", "rank"):
        for name, keys in (entry for named in _objects_in(body.get(key)) for entry in named.items()):
            if name not in _SIMPLE_RETRIEVERS and isinstance(keys, dict):
                window = min(_window_of(part, default_window) for part in _objects_in(keys.get("rescore")) or [keys])
                setting = "window_size" if "rescore" in keys else "rank_window_size"
                caps.append(Cap(window, f"the {setting} of its {name}"))
    for rescorer in _objects_in(body.get("rescore")):
        if "query" not in rescorer:
            caps.append(Cap(_window_of(rescorer, default_window) - skipped, "the window_size of its rescorer"))
    for knn in filter(_takes_k_from_size, _objects_in(body.get("knn"))):
        if candidates := _whole_number(knn.get("num_candidates")):
            caps.append(Cap(candidates, "the num_candidates of its knn"))
    return caps


def _window_of(keys: Json, default_window: int = DEFAULT_SIZE) -> int:
    return _whole_number(keys.get("rank_window_size")) or _whole_number(keys.get("window_size")) or default_window


def _objects_in(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def _whole_number(value: Any) -> int | None:
    """Return the value as an integer, or None. The engine accepts "50" too, and reports any invalid value itself."""
    return int(float(value)) if str(value).removesuffix(".0").isdecimal() else None
