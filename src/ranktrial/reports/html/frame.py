"""What every page shares: its templates, style and scripts."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from ranktrial.comparison.gates import GateResult
from ranktrial.errors import counted
from ranktrial.reports.outline import gate_line

_PACKAGE = "ranktrial.reports.html"


@cache
def page_template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(name, globals={"counted": counted})


def assets(*names: str) -> Markup:
    return Markup("\n".join((files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8") for name in names))


def gate_lines(gates: list[GateResult], several_runs: bool) -> dict[str, list[str]]:
    return {
        "passed": [gate_line(gate, several_runs) for gate in gates if gate.passed],
        "failed": [gate_line(gate, several_runs) for gate in gates if not gate.passed],
    }
