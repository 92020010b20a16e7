"""Results as JUnit XML. Only a `pass` is a passed test; known faults count as skipped."""

from collections.abc import Sequence
from xml.etree import ElementTree

from xla_golden.reports import text
from xla_golden.verdict.result import Result

_NOT_PASSED = {"xfail": "known fault", "compiled": "compiled, not run: the HLO matches"}


def render(results: Sequence[Result]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="xla-golden",
        tests=str(len(results)),
        failures=str(sum(result.status == "fail" for result in results)),
        errors="0",
        skipped=str(sum(result.status not in ("pass", "fail") for result in results)),
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for result in results:
        _add_case(suite, result)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _add_case(suite: ElementTree.Element, result: Result) -> None:
    case = ElementTree.SubElement(
        suite,
        "testcase",
        classname=text.printable(f"{result.platform}.{result.config}"),
        name=text.printable(result.case),
        time=f"{result.seconds:.3f}",
    )
    explanation = text.explanation(result)
    if result.status == "fail":
        first = next(finding for finding in result.findings if finding.severity == "error")
        message = text.printable(first.message.partition("\n")[0])
        ElementTree.SubElement(case, "failure", type=first.kind, message=message).text = explanation
        return
    if result.status != "pass":
        reason = text.printable(_NOT_PASSED.get(result.status, result.reason))
        ElementTree.SubElement(case, "skipped", message=reason)
    if explanation:
        ElementTree.SubElement(case, "system-out").text = explanation
