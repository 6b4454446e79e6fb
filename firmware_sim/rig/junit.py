"""Reports as JUnit XML: a suite for each scenario, and a case for each step."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from firmware_sim.rig.run import Report

# XML has no way at all to write these.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(reports: Sequence[Report]) -> bytes:
    root = Element("testsuites")
    for report in reports:
        results = [outcome.result for outcome in report.outcomes]
        suite = SubElement(
            root,
            "testsuite",
            name=report.scenario,
            tests=str(len(results)),
            failures=str(results.count("failed")),
            errors="0",
            skipped=str(results.count("skipped")),
            time=f"{sum(outcome.seconds for outcome in report.outcomes):.3f}",
        )
        for each in report.outcomes:
            seconds = f"{each.seconds:.3f}"
            case = SubElement(
                suite, "testcase", classname=report.scenario, name=each.name, time=seconds
            )
            if each.result == "failed":
                SubElement(case, "failure", message=each.cause or "")
            elif each.result == "skipped":
                SubElement(case, "skipped", message="an earlier step failed")
    indent(root)
    return _UNWRITABLE.sub("\ufffd", tostring(root, "unicode", xml_declaration=False)).encode()
