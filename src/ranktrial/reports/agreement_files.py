"""What `agree` outputs: the text that --format prints, and the files of its report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ranktrial.analysis.agreement import LabelAgreement
from ranktrial.reports.agreement import (
    agreement_json,
    agreement_outline,
    agreement_statement,
    agreement_title,
    tau_table,
)
from ranktrial.reports.output import add_page, tables_as, tsv_text
from ranktrial.reports.writers import to_markdown
from ranktrial.runtime.files import FileSet, json_text
from ranktrial.store import file_names as names


def agreement_text(found: LabelAgreement, form: str) -> str:
    if form == "json":
        return json_text(agreement_json(found))
    if form == "tsv":
        rows = [(measure, tau.value, *(tau.interval or (None, None))) for measure, tau in found.taus.items()]
        return tsv_text([dict(zip(("measure", "kendall_tau", "ci_low", "ci_high"), row, strict=True)) for row in rows])
    return tables_as(form, [(tau_table(found), str(agreement_statement(found)))])


def add_agreement_report(files: FileSet, found: LabelAgreement, charts: Sequence[str] = ()) -> None:
    from ranktrial.reports.html.page import render_agreement  # Jinja is slow to import.

    files.add(names.MARKDOWN_FILE, to_markdown(agreement_title(found), agreement_outline(found)))
    add_page(files, Path(), partial(render_agreement, found), charts)
    files.add(names.AGREEMENT_FILE, json_text(agreement_json(found)))
