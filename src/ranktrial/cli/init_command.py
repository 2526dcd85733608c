"""`ranktrial init`: the files that start a project."""

import shutil
from argparse import Namespace
from pathlib import Path

from ranktrial.cli.terminal import say
from ranktrial.datasets.sources import SAMPLES


def init(flags: Namespace) -> int:
    """Never overwrites."""
    copies = {SAMPLES / "starter": Path("conf")}
    if flags.examples:
        copies |= {SAMPLES / name: Path("examples") / name for name in ("shop", "rag")}
    for source, destination in copies.items():
        for path in sorted(path for path in source.rglob("*") if path.is_file()):
            copy = destination / path.relative_to(source)
            if copy.exists():
                print(f"kept   {copy}")
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            print(f"wrote  {copy}")
    say("Next: ranktrial -m search=bm25,mine")
    return 0
