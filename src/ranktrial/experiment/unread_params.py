"""The check for params that nothing reads."""

from collections.abc import Collection, Iterable, Mapping

from ranktrial.config.search_schema import SearchConfig
from ranktrial.errors import InputError, did_you_mean

Read = Collection[str] | None
"""The names of the params that a search reads, or None if it may read any."""
_BM25_DEFAULTS = {"title_boost": 1, "tie_breaker": 0.5}


def read_by_any(readers: Iterable[Read]) -> Read:
    """Return the params that at least one of the searches reads."""
    listed = list(readers)
    if None in listed:
        return None
    return {name for read in listed if read for name in read}


def refuse_unread_params(top: SearchConfig, by_search: Mapping[str, Read]) -> None:
    """Raise for a param that nothing reads. It is a typo, and a sweep over it would compare a search with itself.

    A search that is missing from `by_search` may read any param.
    """
    groups = [(top.config_key(name), one, by_search.get(name)) for name, one in top.searches.items()]
    groups.append(("search", top, read_by_any(map(by_search.get, top.named()))))
    for place, search, read in groups:
        if read is None:
            continue
        for name, value in search.params.items():
            # search.template=my.json leaves the default search's params behind, through no fault of the user's.
            is_left_over = name in _BM25_DEFAULTS and _BM25_DEFAULTS[name] == value
            if name not in read and not is_left_over:
                reader = "function" if search.kind == "python" else "template"
                raise InputError(f"{place}.params.{name} is read by no {reader}. {did_you_mean(name, read)}")
