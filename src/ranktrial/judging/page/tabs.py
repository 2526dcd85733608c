"""Dealing a sheet's pairs to the browser tabs that rate it, so that none repeats or undoes another's work."""

import secrets
import threading
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from ranktrial.core.records import Json
from ranktrial.errors import InputError, counted
from ranktrial.judging.page.sheet_file import ALSO_GIVEN, Answer, SheetFile, Table
from ranktrial.judging.page.skips import Shortfall, shortfall_of

HOLD_SECONDS = 120
"""A tab that has been silent for so long loses its pair to the next tab that needs one."""
_OPEN = Answer()


class _Step(NamedTuple):
    """One answer that a tab gave, with what Undo needs to take it back."""

    pair: str
    before: Answer
    after: Answer
    earlier_author: "_Tab | None"


@dataclass(eq=False)
class _Tab:
    pair: str | None = None
    seen_rating: str = ""
    """The rating that its pair had when it was shown."""
    held_until: float = 0
    steps: list[_Step] = field(default_factory=list)
    skipped_again: set[str] | None = None
    """While it goes through the skipped pairs, these are the ones that it has passed once more."""


class Tabs:
    """The tabs that rate one sheet. Each action is saved at once, and returns what its tab shows next."""

    def __init__(self, sheet: SheetFile) -> None:
        self._sheet = sheet
        self._tabs: dict[str, _Tab] = {}
        self._authors: dict[str, _Tab | None] = {}
        """The tab that gave each pair's answer. No tab is the author of one that the sheet came with."""
        self._lock = threading.Lock()

    def open(self, earlier_name: str) -> Json:
        """Name a page that has just loaded. It continues the tab of the earlier name, which only one page can do."""
        with self._lock:
            table, name = self._sheet.read(), secrets.token_urlsafe(12)
            tab = self._tabs[name] = self._tabs.pop(earlier_name, _Tab())
            self._keep_place(tab, table)
            return self._view(tab, table) | {"tab": name}

    def come_back(self, name: str) -> Json:
        """Renew a tab's hold on its pair, or deal it another if that was taken meanwhile."""
        with self._lock:
            table, tab = self._sheet.read(), self._tab(name)
            self._keep_place(tab, table)
            return self._view(tab, table)

    def leave(self, name: str) -> None:
        with self._lock:
            if name in self._tabs:
                self._tabs[name].held_until = 0

    def answer(self, name: str, pair: str, rating: str, seen_rating: str) -> Json:
        """Rate a pair, or skip it if the rating is empty. Somebody else's rating stays, and this is kept beside it."""
        if rating and rating not in map(str, self._sheet.grades):
            raise InputError("That is no grade.")
        with self._lock:
            table, tab = self._sheet.read(), self._tab(name)
            was_short, trouble = _shortfall(table) is not None, ""
            if pair not in table.rows_of:
                trouble = "That row was changed or removed in the sheet, so your answer was not saved."
            elif not rating:
                self._skip(tab, table, pair)
            elif self._is_rated_elsewhere(tab, table, pair, seen_rating):
                table.keep_beside(pair, rating)
                self._sheet.save(table)
                trouble = (
                    f"That pair was rated {table.answer_of(pair).rating} elsewhere first, and that rating counts. "
                    f"Your {rating} is kept in the sheet's column {ALSO_GIVEN}."
                )
            else:
                self._give(tab, table, pair, Answer(rating))
            if was_short and _shortfall(table) is None:
                tab.skipped_again = None  # The rater was asked for no more than this.
            self._deal(tab, table)
            return self._view(tab, table, trouble)

    def undo(self, name: str) -> Json:
        """Take back the tab's last answer. With none left, show the pair before, whose rating stays for now."""
        with self._lock:
            table, tab = self._sheet.read(), self._tab(name)
            if not tab.steps:
                self._hold(tab, table, self._pair_before(tab, table) or tab.pair)
                self._keep_place(tab, table)
                return self._view(tab, table)
            pair, before, after, earlier_author = tab.steps[-1]
            if pair not in table.rows_of or self._authors[pair] is not tab or table.answer_of(pair) != after:
                tab.steps.pop()
                self._keep_place(tab, table)
                return self._view(
                    tab, table, "That pair was changed elsewhere after your answer, so it stays as it is."
                )
            table.set_answer(pair, before)
            self._sheet.save(table)
            tab.steps.pop()
            self._authors[pair] = earlier_author
            self._hold(tab, table, pair)
            return self._view(tab, table) | {"is_undone": True}

    def revisit(self, name: str) -> Json:
        """Start to go through the skipped pairs."""
        with self._lock:
            table, tab = self._sheet.read(), self._tab(name)
            tab.skipped_again = set()
            self._deal(tab, table)
            return self._view(tab, table)

    def progress(self) -> str:
        table = self._sheet.read()
        answers, shortfall = table.answers().values(), _shortfall(table)
        rated = f"{sum(bool(answer.rating) for answer in answers):,} of {counted(len(answers), 'pair')} rated."
        return f"{rated} {shortfall.sentence()} 'ranktrial label' offers them at the end." if shortfall else rated

    def _tab(self, name: str) -> _Tab:
        return self._tabs.setdefault(name, _Tab())

    def _is_rated_elsewhere(self, tab: _Tab, table: Table, pair: str, seen_rating: str) -> bool:
        is_anothers = self._authors.get(pair) not in (None, tab)
        return any(is_anothers or rating != seen_rating for rating in table.ratings_of(pair))

    def _skip(self, tab: _Tab, table: Table, pair: str) -> None:
        if not table.ratings_of(pair):
            self._give(tab, table, pair, Answer(skipped=True))
        if tab.skipped_again is not None:
            tab.skipped_again.add(pair)

    def _give(self, tab: _Tab, table: Table, pair: str, answer: Answer) -> None:
        step = _Step(pair, table.answer_of(pair), answer, self._authors.get(pair))
        table.set_answer(pair, answer)
        self._sheet.save(table)
        tab.steps.append(step)
        self._authors[pair] = tab

    def _held_by_others(self, tab: _Tab) -> set[str | None]:
        now = monotonic()
        return {other.pair for other in self._tabs.values() if other is not tab and other.held_until > now}

    def _hold(self, tab: _Tab, table: Table, pair: str | None) -> None:
        tab.pair, tab.held_until = pair, monotonic() + HOLD_SECONDS
        tab.seen_rating = table.answer_of(pair).rating if pair in table.rows_of else ""

    def _keep_place(self, tab: _Tab, table: Table) -> None:
        """Leave the tab its pair, unless that is gone, or somebody else has answered it or is about to."""
        pair = tab.pair
        is_free = pair in table.rows_of and pair not in self._held_by_others(tab)
        if pair and is_free and not self._is_rated_elsewhere(tab, table, pair, tab.seen_rating):
            self._hold(tab, table, pair)
        else:
            self._deal(tab, table)

    def _deal(self, tab: _Tab, table: Table) -> None:
        """Give the tab the first pair that no other holds. When only held ones are left, it gets the first of those."""
        answers = table.answers()
        waiting = [pair for pair, answer in answers.items() if answer == _OPEN]
        if tab.skipped_again is not None:
            shortfall = _shortfall(table)
            skipped = [*(shortfall.pairs if shortfall else ()), *(pair for pair in answers if answers[pair].skipped)]
            waiting += [pair for pair in skipped if pair not in tab.skipped_again]
        held = self._held_by_others(tab)
        self._hold(tab, table, min(waiting, key=held.__contains__, default=None))
        if not waiting:
            tab.skipped_again = None

    def _pair_before(self, tab: _Tab, table: Table) -> str | None:
        """Return the nearest earlier pair that was answered before any tab was opened."""
        pairs, held = list(table.rows_of), self._held_by_others(tab)
        earlier = pairs[: pairs.index(tab.pair)] if tab.pair in table.rows_of else pairs
        free = (pair for pair in reversed(earlier) if pair not in held and self._authors.get(pair) is None)
        return next((pair for pair in free if table.answer_of(pair) != _OPEN), None)

    def _view(self, tab: _Tab, table: Table, trouble: str = "") -> Json:
        answers, shortfall = table.answers(), _shortfall(table)
        upcoming = next((pair for pair in answers if answers[pair] == _OPEN and pair != tab.pair), None)
        is_revisiting = tab.skipped_again is not None
        return {
            "pair": tab.pair and self._sheet.shown(table, tab.pair),
            "next_picture": self._sheet.shown(table, upcoming)["picture"] if upcoming else "",
            "total": len(answers),
            "rated": sum(bool(answer.rating) for answer in answers.values()),
            "skipped": sum(answer.skipped for answer in answers.values()),
            "can_undo": bool(tab.steps or self._pair_before(tab, table)),
            "shortfall": shortfall.sentence() if shortfall else "",
            "still_needed": len(shortfall.pairs) if shortfall and is_revisiting else 0,
            "trouble": trouble,
        }


def _shortfall(table: Table) -> Shortfall | None:
    return shortfall_of(table.answers()) if table.is_audit else None
