"""Gates and failed jobs as JUnit XML, for CI."""

import re
from xml.etree import ElementTree

from ranktrial.comparison.gates import GateResult
from ranktrial.errors import printable

_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def junit(gates: list[GateResult], failures: dict[str, str]) -> str:
    """Write a test case for each gate, and an error for each job that failed."""
    counts = {
        "tests": len(gates) + len(failures),
        "failures": sum(not gate.passed for gate in gates),
        "errors": len(failures),
    }
    root = ElementTree.Element("testsuites", name="ranktrial")
    attributes = {"name": "ranktrial"} | {key: str(count) for key, count in counts.items()}
    suite = ElementTree.SubElement(root, "testsuite", attributes)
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
