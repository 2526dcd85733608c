"""A search template that was pasted from a console, with its first line."""

from urllib.parse import parse_qsl

from ranktrial.errors import InputError, some_of
from ranktrial.formats.text.console import pasted_request

_CHANGE_NO_RANKING = {"pretty", "human", "error_trace", "filter_path", "explain", "size", "track_total_hits", "_source"}


def search_body(text: str, place: str) -> str:
    """The index that it names is left out: a job searches its own."""
    if (request := pasted_request(text)) is None:
        return text
    path, _, parameters = request.target.partition("?")
    if not path.rstrip("/").endswith("_search"):
        mend = "Save its source as a .mustache file" if path.endswith("/template") else "Give a request to _search"
        raise InputError(f"{place} is a request to {some_of([path])}. {mend}.")
    if others := sorted({name for name, _ in parse_qsl(parameters, keep_blank_values=True)} - _CHANGE_NO_RANKING):
        raise InputError(f"{place}: its first line sets {some_of(others)}, which would be lost. Move it into the body.")
    return request.body
