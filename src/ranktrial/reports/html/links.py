"""The links of a page: to a query with a candidate and a measure chosen, and to the pages of other jobs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from markupsafe import Markup

from ranktrial.reports.blocks import Cell, View
from ranktrial.reports.runs import LINKED_NAME
from ranktrial.store.file_names import PAGE_FILE


@dataclass(frozen=True)
class Links:
    """The maker of one page's links. They are relative, so that they survive moving and publishing."""

    folder: Path | None
    """The page's folder. A page that has none links to no other."""
    short_names: Mapping[str, str]
    jobs: Mapping[str, Path]
    """The folder of each run that has a page of its own."""

    def name(self, run: str) -> str:
        return self.short_names.get(run, run)

    def to_run(self, run: str | None) -> str | None:
        return self.to_view(View(self.jobs[run])) if run and run in self.jobs else None

    def to_view(self, view: View, qid: str | None = None) -> str | None:
        page = "" if view.folder is None else self._to_page(view.folder)
        choices = {"candidate": view.candidate and self.name(view.candidate), "measure": view.measure, "query": qid}
        fragment = urlencode({key: value for key, value in choices.items() if value is not None}, errors="replace")
        return None if page is None else f"{page}#{fragment}".removesuffix("#") or None

    def of_cell(self, cell: Cell) -> str | None:
        if cell.view or cell.qid is not None:
            return self.to_view(cell.view or View(), cell.qid)
        return self.to_run(cell.run)

    def in_text(self, text: str) -> Markup:
        """Escape a sentence, and link the names that `linked_name` marked in it."""
        parts = LINKED_NAME.split(text)
        for index in range(1, len(parts), 2):
            link, name = self.to_run(parts[index]), self.name(parts[index])
            parts[index] = Markup('<a href="{}">{}</a>').format(link, name) if link else name
        return Markup().join(parts)

    def _to_page(self, folder: Path) -> str | None:
        if self.folder is None:
            return None
        start, target = self.folder.resolve(), folder.resolve()
        if target.drive != start.drive:
            return None
        return "" if target == start else quote(os.fsencode(os.path.relpath(target / PAGE_FILE, start)))
