"""What a Word file holds and does not show: hidden text, and headers and footers that are switched off."""

from collections.abc import Iterable, Iterator
from typing import Any


def _attribute(element: Any, name: str) -> str | None:
    attributes = () if element is None else element.items()
    return next((value for key, value in attributes if key.rpartition("}")[2] == name), None)


def _switch(element: Any, path: str) -> bool | None:
    """Return whether the switch at this path is on, or None if there is none."""
    switch = element.find(path)
    return None if switch is None else _attribute(switch, "val") not in ("0", "false", "off")


def hiding_styles(parts: Iterable[Any]) -> set[str | None]:
    """Return the ids of the styles that hide text, by themselves or through the style that they are based on."""
    styles = {_attribute(style, "styleId"): style for part in parts for style in part.iterfind("{*}style")}

    def hides(name: str | None) -> bool:
        seen = set()
        while name in styles and name not in seen:
            seen.add(name)
            own = _switch(styles[name], "{*}rPr/{*}vanish")
            if own is not None:
                return own
            name = _attribute(styles[name].find("{*}basedOn"), "val")
        return False

    return set(filter(hides, styles))


def clear_hidden_runs(part: Any, hiding: set[str | None]) -> None:
    """Empty each hidden run of text. Its own switch decides, and with none each style that hides it turns it over."""
    for run in list(part.iter("{*}r")):
        is_hidden = _switch(run, "{*}rPr/{*}vanish")
        if is_hidden is None and hiding:
            paragraph = next(run.iterancestors("{*}p"), run)
            styles = run.find("{*}rPr/{*}rStyle"), paragraph.find("{*}pPr/{*}pStyle")
            is_hidden = sum(_attribute(style, "val") in hiding for style in styles) == 1
        if is_hidden:
            run.clear()


def shown_headers(document: Any, settings: Iterable[Any]) -> Iterator[str | None]:
    """Yield the ids of the headers and footers in use. A section inherits those that it does not name."""
    has_even = any(_switch(part, "{*}evenAndOddHeaders") for part in settings)
    current = {}
    for section in document.iter("{*}sectPr"):
        if not section.getparent().tag.endswith("sectPrChange"):
            for reference in section.iterchildren("{*}headerReference", "{*}footerReference"):
                current[reference.tag, _attribute(reference, "type")] = _attribute(reference, "id")
            is_on = {"first": _switch(section, "{*}titlePg"), "even": has_even}
            yield from (link for (_, pages), link in current.items() if is_on.get(pages or "", True))
