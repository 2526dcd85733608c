"""The command that turns a job into the files that production takes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from ranktrial.advice.shipping import ship_job
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import OutputDir
from ranktrial.commands.results import Report, Reporting
from ranktrial.core.job_facts import ON_REINDEX, Shipment, script_body
from ranktrial.core.warnings import warnings_so_far
from ranktrial.errors import printable
from ranktrial.formats.text_file import PathLike
from ranktrial.options import Flag
from ranktrial.reports.shipment import add_shipment, changes_markdown, in_brief, reindex_sentence
from ranktrial.runtime.files import FileSet
from ranktrial.store.file_names import CHANGES_FILE


class Shipped(Report):
    """A search as production takes it."""

    passed = True

    def __init__(self, shipment: Shipment, inputs: Iterable[PathLike]) -> None:
        super().__init__(inputs)
        self._shipment, self._warnings = shipment, warnings_so_far()
        self.index, self.template = shipment.index, script_body(shipment.template)
        differences = shipment.differences
        self.needs_reindex = None if differences is None else any(one.effect == ON_REINDEX for one in differences)
        """It is None if there was nothing to compare with."""

    @property
    def warnings(self) -> list[str]:
        return self._warnings

    def to_markdown(self) -> str:
        """Return what the command writes as changes.md."""
        return changes_markdown(self._shipment)

    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None:
        add_shipment(files, self._shipment)

    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        caller.show(in_brief(self._shipment))
        caller.show_warnings(self.warnings)
        caller.say(f"The files, and a note for the pull request: {folder / CHANGES_FILE}")

    def __repr__(self) -> str:
        return printable(reindex_sentence(self._shipment))


@command
def ship(
    caller: Caller,
    job: Annotated[PathLike, Flag(positional=True)],
    *,
    against: Annotated[PathLike | None, Flag(metavar="FILE")] = None,
    no_check: bool = False,
    output_dir: OutputDir = None,
) -> Shipped:
    """Write a job's index and template as production takes them.

        $ ranktrial ship better --against production.json --output-dir release
        >>> ranktrial.ship("better").template

    It writes nothing to your cluster.

    Args:
        job: A job's folder, or a sweep's for its winner.
        against: Production's index definition, to tell what differs and whether a reindex is needed.
        no_check: Do not search with the files, as where the local engine lacks a plugin that they need.
    """
    with Reporting(caller, output_dir) as report:
        production = None if against is None else Path(against).expanduser()
        shipment = ship_job(Path(job).expanduser(), production, not no_check, caller.progress)
        return report.deliver(Shipped(shipment, caller.inputs))
