"""The files that `ship` writes, and its note for a pull request."""

import json

from ranktrial.core.job_facts import NO_EFFECT, ON_REINDEX, ON_UPDATE, Shipment, script_body
from ranktrial.errors import counted, some_of
from ranktrial.reports.blocks import Block, Bullets, Cell, Column, Commands, Paragraph, Points, Section, Table
from ranktrial.reports.improvement import clauses_table
from ranktrial.reports.writers import to_markdown
from ranktrial.runtime.files import FileSet, json_text
from ranktrial.store import file_names as names

_MOST_DIFFERENCES = 30
_EFFECTS = {ON_REINDEX: "a reindex", ON_UPDATE: "an update", NO_EFFECT: "not needed"}


def add_shipment(files: FileSet, shipment: Shipment) -> None:
    if shipment.index:
        files.add(names.INDEX_FILE, json_text(shipment.index))
    if isinstance(shipment.pipeline, dict):
        files.add(names.PIPELINE_FILE, json_text(shipment.pipeline))
    files.add(names.TEMPLATE_FILE, json_text(script_body(shipment.template)))
    files.add(names.CHANGES_FILE, [names.CHANGES_MARK, "\n", changes_markdown(shipment)])


def changes_markdown(shipment: Shipment) -> str:
    return to_markdown("A change to the search", _outline(shipment))


def in_brief(shipment: Shipment) -> list[Section]:
    """Return what the terminal shows."""
    points = Points([f"The search is that of {shipment.job}.", _check_sentence(shipment)])
    return [Section("", [Paragraph(reindex_sentence(shipment), strong=True), points], brief=True)]


def _check_sentence(shipment: Shipment) -> str:
    if shipment.n_checked is None:
        return "The files were not checked."
    place = shipment.live_index or "a local OpenSearch"
    queries = counted(shipment.n_checked, "query", "queries")
    return f"Searching with these files on {place} gave the job's rankings, for all of its {queries}."


def _outline(shipment: Shipment) -> list[Section]:
    evidence: list[Block] = [Bullets([*shipment.evidence, _check_sentence(shipment)])]
    if shipment.improvement:
        evidence += [clauses_table(shipment.improvement), *map(Paragraph, shipment.improvement.notes)]
    return [
        Section("", [Paragraph(reindex_sentence(shipment), strong=True)]),
        *([Section(f"What differs from {shipment.against}", _differences(shipment))] if shipment.differences else []),
        Section("Evidence", evidence),
        Section("To use it", _usage(shipment)),
    ]


def reindex_sentence(shipment: Shipment) -> str:
    if shipment.differences is None:
        if shipment.live_index:
            return f"No reindex is needed: the template was tried on {shipment.live_index} as it is."
        return "It is not known whether a reindex is needed. --against tells, given production's index definition."
    effects = {one.effect for one in shipment.differences}
    if ON_REINDEX in effects:
        causes = [one.name for one in shipment.differences if one.effect == ON_REINDEX]
        fields = [name.removeprefix("field ") for name in causes if name.startswith("field ")]
        return f"A reindex is needed, for {some_of(fields or causes, 3)}."
    if ON_UPDATE in effects:
        return "No reindex is needed. Close the index, update the settings and mappings below, and open it again."
    return "No reindex is needed: only the template is new."


def _differences(shipment: Shipment) -> list[Block]:
    ordered = sorted(shipment.differences or (), key=lambda one: list(_EFFECTS).index(one.effect))
    columns = [Column(title, is_text=True) for title in ("what", "in production", names.INDEX_FILE, "applied by")]
    rows = [list(map(Cell, (one.name, one.old, one.new, _EFFECTS[one.effect]))) for one in ordered[:_MOST_DIFFERENCES]]
    blocks: list[Block] = [Table(columns, rows)]
    if len(ordered) > _MOST_DIFFERENCES:
        blocks.append(Paragraph(f"There are {len(ordered) - _MOST_DIFFERENCES:,} more."))
    if ordered[-1].effect == NO_EFFECT:
        blocks.append(Paragraph("What is not needed has no part in this ranking. Keep it as production has it."))
    return blocks


def _usage(shipment: Shipment) -> list[Block]:
    index = shipment.live_index or "INDEX"
    params = {"query": "...", "size": 10, "from": 0, **dict.fromkeys(shipment.parameters, "...")}
    requests = [
        *([] if shipment.live_index else [f"PUT /INDEX  < {names.INDEX_FILE}"]),
        *([f"PUT /_ingest/pipeline/ID  < {names.PIPELINE_FILE}"] if isinstance(shipment.pipeline, dict) else []),
        f"PUT /_scripts/ID  < {names.TEMPLATE_FILE}",
        f"POST /{index}/_search/template  {json.dumps({'id': 'ID', 'params': params})}",
    ]
    notes = [f"The template names the fields {', '.join(shipment.searched)}."] if shipment.searched else []
    if shipment.pipeline:
        notes.append("Index the documents through the ingest pipeline, as the job did.")
    if shipment.chunking:
        cut = ", ".join(f"{key} {value}" for key, value in shipment.chunking.items() if value)
        notes.append(f"Each document is one chunk of a file. Cut the files as the job did: {cut}.")
    if shipment.index is None:
        notes.append(f"There is no {names.INDEX_FILE}, since the login may not see the index's definition.")
    return [Commands(requests), Bullets(notes)] if notes else [Commands(requests)]
