"""A benchmark as one page with a bar chart for each case."""

from pathlib import Path
from typing import Any

from xla_golden.commands.bench import report as table
from xla_golden.commands.bench.measurements import Bench, CaseBench, Timing
from xla_golden.reports import template

_HERE = Path(__file__).parent


def render(bench: Bench) -> str:
    return template.render(
        str(_HERE / "bench.html.j2"),
        ("page.css", str(_HERE / "bench.css")),
        (),
        title=table.TITLE,
        verdict=table.verdict(bench),
        tone=table.tone(bench),
        notes=table.footnotes(bench),
        heads=table.HEADS,
        cases=[_case(each) for each in sorted(bench.results, key=lambda each: not each.failed)],
    )


def _case(each: CaseBench) -> dict[str, Any]:
    timed = [(t, t.steady) for t in each.timings if t.steady]
    # Eager is often a hundred times slower, and would leave the other bars too short to compare.
    compiled = [steady.high for t, steady in timed if not t.runtime.startswith("eager")]
    end = min(max((s.high for _, s in timed), default=1), 1.5 * max(compiled, default=float("inf")))
    rows = [
        {
            "cells": table.cells(timing),
            "tone": _tone(timing, each),
            "cut": steady.median > end,
            **{
                key: round(min(100 * getattr(steady, key) / end, 100), 2)
                for key in ("low", "median", "high")
            },
        }
        for timing, steady in timed
    ]
    return {
        "name": each.case,
        "tone": "bad" if each.failed else "",
        "rows": rows,
        "excuses": [(t.label, table.excuse(t), t.fault) for t in each.timings if not t.rounds],
        "remarks": list(table.remarks(each)),
    }


def _tone(timing: Timing, each: CaseBench) -> str:
    if any(change.failed and change.label == timing.label for change in each.changes):
        return "bad"
    return "note" if timing.runtime.startswith(("xla", "pjrt")) else "quiet"
