"""What was left out of a log, and why."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from ranktrial.errors import counted, first_few, some_of
from ranktrial.formats.text.text_file import TextFile


class Dropped:
    """A tally of what was left out of a log. It names lines and never quotes them, since they hold people's ids."""

    def __init__(self, files: Sequence[TextFile] = ()) -> None:
        self._files = files
        self.counts: Counter[str] = Counter()
        """How much was left out for each reason, such as "rows with no position"."""
        self.actions: Counter[str] = Counter()
        """How many events had each action that is neither a click nor an impression."""
        self._first_faults: dict[str, str] = {}

    def note(self, reason: str, number: float) -> None:
        """Count something that every log has, and that therefore deserves no warning."""
        if number:
            self.counts[reason] += int(number)

    def fault(self, reason: str, file: TextFile, line: int, number: int = 1) -> None:
        """Count something broken, and remember its first line for the warning."""
        self.counts[reason] += number
        self._first_faults.setdefault(reason, file.place(line))

    def without_faults(self, rows: pl.DataFrame, file: TextFile, faults: dict[str, pl.Expr]) -> pl.DataFrame:
        """Remove and count the rows that match each reason's test. The rows must have a column `line`."""
        for reason, is_faulty in faults.items():
            faulty = rows.filter(is_faulty)
            if faulty.height:
                self.fault(reason, file, faulty["line"][0], faulty.height)
                rows = rows.remove(is_faulty)
        return rows

    def as_dict(self) -> dict[str, int]:
        return {"events of other actions": self.actions.total(), **self.counts} if self.actions else dict(self.counts)

    def notes(self) -> list[str]:
        """Return a sentence for each ordinary reason, which is one that is not a fault."""
        notes = []
        others = some_of(name for name, _ in self.actions.most_common())
        if others:
            notes.append(f"Left out {counted(self.actions.total(), 'event')} of other actions: {others}.")
        for reason, count in self.counts.items():
            if reason not in self._first_faults:
                notes.append(f"Left out, {reason}: {count:,}.")
        return notes

    def warnings(self) -> list[str]:
        faults = (
            f"Left out, {reason}: {self.counts[reason]:,}. The first is in {place}."
            for reason, place in self._first_faults.items()
        )
        return [*first_few(text for file in self._files for text in file.warnings), *faults]
