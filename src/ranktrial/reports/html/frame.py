"""The template, style and scripts from which every page is made."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from ranktrial.errors import counted
from ranktrial.reports.blocks import Bullets, Commands, Paragraph, Table
from ranktrial.reports.terms import meaning_of
from ranktrial.store.file_names import PAGE_FILE

_PACKAGE = "ranktrial.reports.html"


@cache
def page_template() -> Template:
    environment = Environment(
        loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests |= {
        "paragraph": lambda block: isinstance(block, Paragraph),
        "bullets": lambda block: isinstance(block, Bullets),
        "commands": lambda block: isinstance(block, Commands),
    }
    environment.globals |= {"counted": counted, "meanings": _meanings, "query_link": _query_link}
    return environment.get_template("page.html.j2")


def _meanings(table: Table) -> dict[str, str]:
    """Return the meaning of each of a table's columns of figures, and of its rows if those are measures."""
    terms = [row[0].text for row in table.rows] if table.columns[0].title == "measure" else []
    terms += [column.title for column in table.columns if not column.is_text and not column.run]
    return {term: meaning for term in terms if (meaning := meaning_of(term))}


def _query_link(qid: str) -> str:
    return "#" + urlencode({"query": qid}, errors="replace")


def assets(*names: str) -> Markup:
    """Return the named style sheets or scripts, joined for inclusion in the page."""
    return Markup("\n".join((files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8") for name in names))


def job_links(jobs: Mapping[str, Path], folder: Path) -> dict[str, str]:
    """Return a link from a page in `folder` to each job's page. Relative links survive moving and publishing."""
    start = folder.resolve()
    resolved = {name: job.resolve() for name, job in jobs.items()}
    return {
        name: quote(os.fsencode(os.path.relpath(job / PAGE_FILE, start)))
        for name, job in resolved.items()
        if job != start and job.drive == start.drive
    }
