"""The formats of a report: renders each, and recognizes a file that holds one."""

import enum
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from xla_golden.reports import document, json_report, junit, markdown, terminal
from xla_golden.verdict.runs import Run


class Format(enum.StrEnum):
    TEXT = enum.auto()
    JSON = enum.auto()
    JUNIT = enum.auto()
    MARKDOWN = enum.auto()
    HTML = enum.auto()


#: What renders a command's output, in each format that it has.
Report = Mapping[Format, Callable[[], str]]

#: How each report of this and earlier releases starts and ends. JSON is read instead.
_REPORTS = (
    r'<\?xml [^>]*>\s*<testsuites>\s*<testsuite name="xla-golden" .*</testsuites>',
    r'<!doctype html>\s*<html lang="en">\s*<head>\s*<meta charset="utf-8">\s*'
    r'<meta http-equiv="Content-Security-Policy" content="default-src &#39;none&#39;; style-src '
    r"&#39;sha256[^>]*>\s*<meta [^>]*>\s*<title>(xla-golden|Goldens against|Before:) .*</html>",
    r"### [🔴🟡🔵🟢⚪] (xla-golden \w+|(Goldens against|Before:) `[^\n]*)\n\n\*\*.*",
    r"Goldens against `.*\n[^\n]* Cases: \d[^\n]*\.",
    r"(xla-golden bench\n\n)?[^\n]+\n  .*\n\d+ of \d+ cases timed[^\n]*\.",
    r"(case|fail|skip)  .*\n[^\n]+: \d+ (failed|passed|compiled|with known faults|skipped)[^\n]*",
)
_END_BYTES = 4096
_ROWS = {"results": "case", "cases": "case", "platforms": "platform", "faults": "case"}


def of_document(page: document.Document) -> Report:
    def as_html() -> str:
        from xla_golden.reports import html  # its templates take long to load

        return html.render(page)

    return {
        Format.TEXT: lambda: terminal.render_document(page).plain + "\n",
        Format.MARKDOWN: lambda: markdown.render(page),
        Format.HTML: as_html,
    }


def of_run(run: Run) -> Report:
    return {
        **of_document(document.of_results(run.results)),
        Format.TEXT: lambda: terminal.render_table(run.results),
        Format.JSON: lambda: json_report.render(run),
        Format.JUNIT: lambda: junit.render(run.results),
    }


def is_report(path: Path) -> bool:
    """Tells by its content whether one of the commands wrote this file."""
    with path.open("rb") as file:
        ends = file.read(_END_BYTES)
        if re.match(rb'{\s*"schema": %d,' % json_report.SCHEMA, ends):
            return _has_rows(ends + file.read())
        file.seek(max(path.stat().st_size - _END_BYTES, len(ends)))
        ends += file.read()
    content = ends.decode(errors="replace").rstrip()
    return any(re.fullmatch(each, content, re.DOTALL) for each in _REPORTS)


def _has_rows(content: bytes) -> bool:
    try:
        found = json.loads(content)
        rows = [(row, field) for key, field in _ROWS.items() for row in found.get(key, ())]
        # A shard may have no result, but then it says what is required of the others.
        may_be_empty = found.keys() & {"required", "unconfirmed"}  # and a hunt may find no fault
        is_ours = all(row[field] for row, field in rows) and bool(rows or may_be_empty)
        return is_ours and json_report.dumps(found).encode() == content  # to the last space
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return False
