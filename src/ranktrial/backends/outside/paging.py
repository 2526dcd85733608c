"""Reading a query's pages from an API, and telling from all the queries whether its paging works."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

_MOST_HITS_PER_DOCUMENT = 10


@dataclass(frozen=True)
class Page:
    size: int
    offset: int = 0
    number: int = 1


class Sign(StrEnum):
    """What one query's pages showed. None is a fault alone, since an API may repeat its last page past the end."""

    MOVED_ON = auto()
    FULL_PAGE_AGAIN = auto()
    SHORT_PAGE_AGAIN = auto()
    HIT_ON_TWO_PAGES = auto()
    HIT_TWICE_ON_A_PAGE = auto()


def add_pages(
    page: Page,
    hits: list[Any],
    ids: list[str],
    fetch: Callable[[Page, bool], tuple[list[Any], list[str]]],
    depth: int,
    excluded: Collection[str],
    by_offset: bool,
    in_groups: bool,
) -> list[str]:
    """Extend the first page's `hits` and `ids` until they reach the depth, and return the signs that the pages show.

    A short page is not the end, since an API may cap or filter its pages. The next page starts after the hits that
    came. If two pages then overlap, the API filters them, and from then on the offset grows by the page size.
    `fetch` is told whether the page before was short. If the hits come `in_groups`, the offset counts the groups.
    """
    seen, whole_steps, signs = [list(hits)], not by_offset, set[Sign]()
    while seen[-1] and len(set(ids).difference(excluded)) < depth and len(hits) < depth * _MOST_HITS_PER_DOCUMENT:
        n_before = len(seen[-1])
        was_short = n_before < page.size
        is_whole_step = whole_steps or not was_short
        whole_step = page.size if in_groups else max(page.size, n_before)
        step = whole_step if is_whole_step else n_before
        page = Page(page.size, page.offset + step, page.number + 1)
        latest, more = fetch(page, was_short)
        repeats_the_start = more == ids[: len(more)] and len(set(more)) > 1
        if is_whole_step and (latest in seen or repeats_the_start):
            signs.add(Sign.SHORT_PAGE_AGAIN if was_short else Sign.FULL_PAGE_AGAIN)
            break
        if not set(more) <= set(ids):
            signs.add(Sign.MOVED_ON)
        if is_whole_step and _overlaps(ids, hits, more, latest):
            signs.add(Sign.HIT_ON_TWO_PAGES)
        whole_steps |= bool(more) and more[0] in ids[-n_before:]
        seen.append(latest)
        hits += latest
        ids += more
    if any(len(set(map(repr, one))) < len(one) for one in seen):
        signs.add(Sign.HIT_TWICE_ON_A_PAGE)
    return sorted(sign.value for sign in signs)


def _overlaps(ids: list[str], hits: list[Any], more: list[str], latest: list[Any]) -> bool:
    """Return whether a page repeats earlier hits. An id alone may come again, for another chunk of its document."""
    known = set(ids)
    if any(doc in known and hit in hits for doc, hit in zip(more, latest, strict=True)):
        return True
    # Hits that hold their position differ on each page, but a run of the same ids still shows.
    return any(more[:n] == ids[-n:] and len(set(more[:n])) > 2 for n in range(3, len(more) + 1))


def paging_fault(signs: dict[str, list[str]], most_end_alike: bool) -> str | None:
    """Return what is wrong with an API's paging, given each query's signs, or None if nothing is."""

    def first_with(sign: Sign) -> str | None:
        return next((qid for qid, shown in signs.items() if sign in shown), None)

    stuck = first_with(Sign.FULL_PAGE_AGAIN) or (first_with(Sign.SHORT_PAGE_AGAIN) if most_end_alike else None)
    if stuck and not first_with(Sign.MOVED_ON):
        return f"the second page of query '{stuck}' repeats the first, so the API ignores the offset or the page"
    overlapping = first_with(Sign.HIT_ON_TWO_PAGES)
    if overlapping and not first_with(Sign.HIT_TWICE_ON_A_PAGE):  # Then its hits are chunks that look alike.
        return f"the pages of query '{overlapping}' overlap, so hits may be missing between them"
    return None
