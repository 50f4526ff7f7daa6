"""Prints one total over the JUnit reports that scripts/test leaves in a folder."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def count(report: Path) -> Counter[str]:
    if not report.exists():
        return Counter(failed=1)
    return Counter(outcome(case) for case in ElementTree.parse(report).iter("testcase"))


def main(reports: Path) -> None:
    total = sum((count(report) for report in reports.glob("gtest/*.xml")), Counter[str]())
    # A program that crashes writes no report of its own, and only CTest knows of it.
    total["failed"] = max(total["failed"], count(reports / "ctest.xml")["failed"])
    total += count(reports / "pytest.xml")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
