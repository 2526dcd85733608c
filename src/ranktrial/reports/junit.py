"""Gates and failed jobs as JUnit XML, for CI."""

import re
from xml.etree import ElementTree

from ranktrial.comparison.gates import GateResult
from ranktrial.errors import printable

_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def junit(gates: list[GateResult], failures: dict[str, str]) -> str:
    counts = {
        "tests": len(gates) + len(failures),
        "failures": sum(not g.passed for g in gates),
        "errors": len(failures),
    }
    root = ElementTree.Element("testsuites", name="ranktrial")
    suite = ElementTree.SubElement(root, "testsuite", {"name": "ranktrial"} | {k: str(n) for k, n in counts.items()})
    for gate in gates:
        case = ElementTree.SubElement(suite, "testcase", classname=gate.run_name, name=gate.gate)
        if not gate.passed:
            ElementTree.SubElement(case, "failure", message=gate.detail)
        ElementTree.SubElement(case, "system-out").text = gate.detail
    for label, message in failures.items():
        case = ElementTree.SubElement(suite, "testcase", classname=label, name="the job finishes")
        ElementTree.SubElement(case, "error", message=message)
    ElementTree.indent(root)
    body = _NOT_IN_XML.sub("\ufffd", printable(ElementTree.tostring(root, encoding="unicode")))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'
