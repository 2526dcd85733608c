"""All the faults of a RAG dataset or results file, summed up in one error."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ranktrial.core.records import Json
from ranktrial.errors import InputError, counted
from ranktrial.formats.text.cells import BadValue, identifier
from ranktrial.formats.text.origin import Origin

_MAX_FAULT_LINES = 8


class ManyFaults(InputError):
    """An error whose message sums up several faults. `faults` lists them all, unless the message does."""

    def __init__(self, message: str, faults: list[str] | None = None) -> None:
        super().__init__(message)
        self.faults = faults or []


class _Fault(NamedTuple):
    place: str
    message: str
    flag: str
    """The flag that sets the limit, if the fault is that a limit was exceeded."""
    needed: int
    """The value of that flag that would allow it."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class SpanFaults:
    """A collector of every fault in a RAG dataset or results file, so that all can be fixed in one pass."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._found: list[_Fault] = []

    def add(self, place: str, message: object, flag: str = "", needed: int = 0) -> None:
        self._found.append(_Fault(place, str(message), flag, needed))

    def entries(self, document: Mapping[str, Any], key: str) -> Iterator[tuple[str, Json]]:
        """Yield each question of `document[key]` with its id, and record missing or repeated ids."""
        questions, seen = document[key], set()
        if not isinstance(questions, list) or not questions:
            raise self.origin.error(None, f"'{key}' must be a list with at least one question.")
        for index, entry in enumerate(questions):
            try:
                qid = identifier(entry.get("question_id") if isinstance(entry, dict) else None, "question_id")
            except BadValue as fault:
                self.add(f"{key}[{index}]", fault)
                continue
            if qid in seen:
                self.add(f"question '{qid}'", f"its id repeats at {key}[{index}]. Keep one.")
            seen.add(qid)
            yield qid, entry

    def sources(self, qid: str, sources: Any, key: str) -> Iterator[tuple[str, Any]]:
        """Yield each of a question's sources, after the words that locate it in an error."""
        if not isinstance(sources, list):
            self.add(f"question '{qid}'", f"'{key}' is missing or is no list. Give one, even if empty.")
            return
        yield from ((f"question '{qid}', {key}[{index}]", source) for index, source in enumerate(sources))

    def refuse(self) -> None:
        """Raise one error for all the faults, if there are any."""
        if len(self._found) == 1:
            raise self.origin.error(None, str(self._found[0]))
        if not self._found:
            return
        kinds: dict[str, list[_Fault]] = {}
        for fault in self._found:
            kinds.setdefault(fault.flag or fault.message.rpartition(". ")[2], []).append(fault)
        every = list(map(str, self._found))
        lines = every if len(every) <= _MAX_FAULT_LINES else list(map(_summed_up, kinds.values()))[:_MAX_FAULT_LINES]
        heading = f"{self.origin.name} has {counted(len(every), 'fault')}:"
        raise ManyFaults("\n  ".join([heading, *lines]), [] if lines == every else every)


def _summed_up(faults: list[_Fault]) -> str:
    if len(faults) == 1:
        return str(faults[0])
    flag, needed = faults[0].flag, max(fault.needed for fault in faults)
    return f"{len(faults):,} like this: {faults[0]}" + (f" {flag} {needed} allows them all." if flag else "")
