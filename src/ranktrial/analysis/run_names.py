"""What the runs of a matrix are called, where the user has not said."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ranktrial.store.file_names import RECORD_FILE
from ranktrial.store.schemas import JobRecord, read_stored


def by_own_names(
    runs: Mapping[str, Any], baseline: str | None, chosen: Collection[str] = ()
) -> tuple[dict[str, Any], str | None]:
    """A job's `name` takes the place of its folder's, unless another has it. The baseline may be given by either."""
    own = {name: _name_of(run) for name, run in runs.items() if name not in chosen}
    taken = [*runs, *own.values()]
    new = {old: name for old, name in own.items() if name and taken.count(name) == 1}
    return {new.get(name, name): run for name, run in runs.items()}, new.get(baseline or "", baseline)


def _name_of(run: Any) -> str | None:
    record = Path(run).expanduser() / RECORD_FILE if isinstance(run, str | os.PathLike) else None
    return read_stored(record, JobRecord).name if record and os.path.isfile(record) else None  # noqa: PTH113
