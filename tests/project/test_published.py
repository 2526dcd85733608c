"""docs/published.md: each command prints the figures beside it."""

import re
import shlex
import tarfile
from pathlib import Path

import pytest
from support.commands import ranktrial
from support.needs import PROJECT

pytestmark = pytest.mark.slow
SECTIONS = (PROJECT / "docs/published.md").read_text().split("\n### ")[1:]
RUN_BY_A_BENCHMARK = "MiniLM on MTEB"


@pytest.mark.parametrize(
    "section", [one for one in SECTIONS if not one.startswith(RUN_BY_A_BENCHMARK)], ids=lambda one: one.splitlines()[0]
)
def test_a_command_prints_its_figures(shared, section):
    for folder in ("cacm", "dl19", "spans", "trec_eval"):
        Path(folder).symlink_to(shared / folder)
    with tarfile.open(shared / "dl21/runs.tar.gz") as archive:
        archive.extract("runs/NLE_P_v1.trec", "dl21", filter="data")
    Path("dl21/human.qrels").symlink_to(shared / "dl21/human.qrels")
    [command] = re.findall(r"```sh\nranktrial (.*?)```", section.replace("\\\n", " "), re.DOTALL)
    printed = ranktrial(*shlex.split(command)).out
    figures = re.findall(r"(?m)^\| `(.+)` \| (.+) \| (.+) \|$", section)
    assert figures
    for name, published, ours in figures:
        assert re.search(rf"(?m)^\s*{re.escape(name)}\s+(all\s+)?{ours}", printed), f"{name} in\n{printed}"
        assert float(ours) == pytest.approx(float(published), abs=1.1e-4)
