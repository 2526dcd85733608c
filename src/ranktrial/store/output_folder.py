"""x"""

import os
from datetime import datetime
from itertools import count
from pathlib import Path

from ranktrial.runtime.atomic_files import make_folder


def output_folder(chosen: str | os.PathLike[str] | None) -> Path:
    """The chosen folder, or outputs/<date>/<time>, which two commands in one second never share."""
    if chosen is not None:
        return make_folder(Path(chosen).expanduser())
    now = datetime.now()
    day = make_folder(Path("outputs") / f"{now:%Y-%m-%d}")
    for attempt in count(1):
        folder = day / (f"{now:%H-%M-%S}" + (f"-{attempt}" if attempt > 1 else ""))
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        except OSError:
            make_folder(folder)
        break
    return folder
