"""What the benchmarks share: whole-process measurement, and each peer's own environment."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
WORK = Path(os.environ.get("RANKTRIAL_BENCHMARK_DIR", HERE.parent / "outputs" / "benchmarks")).resolve()
RANKTRIAL = [sys.executable, "-m", "ranktrial"]
HOME = {"RANKTRIAL_HOME": str(WORK / "home")}
# Without bytecode, imports are several times slower for everybody.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    """Peak resident memory. A child starts with its parent's peak, so callers keep theirs small."""
    output: str


def measure(command: list, **environment: str) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=err, env=ENVIRONMENT | environment, cwd=WORK
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{err.read()[-3000:]}")
        return Measured(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024), out.read())


def summed_up(rounds: Sequence[Measured]) -> Measured:
    """The median time and the highest peak."""
    return Measured(median(one.seconds for one in rounds), max(one.megabytes for one in rounds), rounds[-1].output)


def engine(*arguments: str) -> str:
    return measure([*RANKTRIAL, "engine", *arguments], **HOME).output.strip()


def peer_python(name: str, *requirements: str, bare: tuple[str, ...] = ()) -> Path:
    """The peers' pins conflict with ours and with each other. `bare` ones come without their dependencies."""
    python = WORK / f"venv-{name}" / "bin" / "python"
    if not (done := python.with_name("installed")).exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        if bare:
            subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", *bare], check=True)
        done.touch()
    return python


def scoring_python() -> Path:
    return peer_python("scoring", "pytrec-eval-terrier==0.5.11", "ir_measures==0.4.3", "ranx==0.3.21")


def generated(kind: str, *arguments: object) -> Path:
    folder = WORK / "-".join(map(str, (kind, *arguments)))
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        measure([sys.executable, HERE / "generate.py", kind, folder, *arguments])
        (folder / "done").touch()
    return folder


def read_json(path: Path) -> dict:
    return json.loads(path.read_text())


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
