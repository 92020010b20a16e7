"""Coverage as text and as JSON."""

import json
import textwrap
from collections.abc import Iterable
from dataclasses import asdict

from xla_golden.commands.audit.inventory import SUBJECTS, Coverage
from xla_golden.reports.text import printable


def render(coverage: Coverage, verbose: bool = False) -> str:
    """What is left out is always listed; with `verbose`, what is exercised is too."""
    lines, totals = [], []
    for subject, title in SUBJECTS.items():
        tally = coverage.tally(subject)
        if verbose:
            lines += _listed(f"{title} exercised", tally.covered)
        lines += _listed(f"{title} not exercised", tally.missing)
        totals.append(f"{title:15}{len(tally.covered):4} of {tally.total:3}{tally.percent:7.1f}%")
    for each in coverage.cases:
        if each.error:
            lines.append(f"{each.case}: error: {each.error}")
        elif each.untraced:
            lines.append(f"{each.case}: only its stored module counts: {each.untraced}")
    counted = sum(bool(each.exercised) for each in coverage.cases)
    skipped = sum(bool(each.skipped) for each in coverage.cases)
    last = f"Cases counted: {counted}. Left out for having no reference: {skipped}."
    return printable("\n".join([*lines, *totals, last]))


def render_json(coverage: Coverage) -> str:
    tallies = {subject: coverage.tally(subject) for subject in SUBJECTS}
    report = {
        "schema": 1,
        "coverage": {
            subject: {"total": tally.total, "percent": tally.percent, **asdict(tally)}
            for subject, tally in tallies.items()
        },
        "results": [
            {"case": e.case, "untraced": e.untraced, "skipped": e.skipped, "error": e.error}
            for e in coverage.cases
        ],
    }
    return json.dumps(report, indent=2) + "\n"


def _listed(heading: str, names: Iterable[str]) -> list[str]:
    body = textwrap.wrap(" ".join(names) or "(none)", 96, break_on_hyphens=False)
    return [f"{heading}:", *(f"    {line}" for line in body), ""]
