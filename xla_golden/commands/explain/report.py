"""Explanations as text and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from xla_golden.commands.explain.explanation import Explained, Explanation
from xla_golden.reports import json_report
from xla_golden.reports.text import printable, title
from xla_golden.verdict.runs import Run

_STAGES = {
    "model": "the model or its data",
    "lowering": "the lowering",
    "pass": "an HLO pass",
    "codegen": "code generation or the runtime",
    "rule": "a rule of the case",
}


def render(explained: Explained) -> str:
    result, found = explained.result, explained.explanation
    if found is None:
        state = "passes" if result.status in ("pass", "compiled") else "shows no fault to trace"
        return printable(f"{title(result)} {state}: there is nothing to explain.")
    rows = (
        f"  {name:11} {textwrap.indent(text, ' ' * 14).lstrip()}" for name, text in _rows(found)
    )
    return printable("\n".join([title(result), *rows]))


def render_json(explained: Sequence[Explained]) -> str:
    report = json_report.fields_of(Run(tuple(each.result for each in explained)))
    for row, each in zip(report["results"], explained, strict=True):
        fields = asdict(each.explanation).items() if each.explanation else ()
        kept = {key.removesuffix("_name"): value for key, value in fields if key != "around"}
        row["explanation"] = kept or None
    return json_report.document(report)


def _rows(found: Explanation) -> Iterator[tuple[str, str]]:
    yield "Stage:", f"{_STAGES[found.stage]}. {found.cause}"
    if found.pass_name:
        confirmed = ", confirmed by compiling without it" if found.confirmed else ""
        yield "Pass:", "\n".join(filter(None, (found.pass_name + confirmed, found.diff.rstrip())))
    if found.varies:
        yield "Varies:", found.varies
    if found.source:
        yield "Place:", found.source
    if found.workaround:
        yield "Way round:", f"XLA_FLAGS={found.workaround}"
    elif found.sizes:
        yield "Way round:", "none of the known flags helps"
    if found.reproducer:
        sizes = ["{1} of {0} instructions".format(*found.sizes)] if found.sizes else []
        if found.elements and found.elements[1] < found.elements[0]:
            sizes.append("arrays of up to {1:,} elements, down from {0:,}".format(*found.elements))
        size = f" ({'; '.join(sizes)})" if sizes else ""
        folder = Path(found.reproducer).parent
        yield (
            "Reproducer:",
            f"{found.reproducer}{size}\nrun {folder}/reproduce.py; paste {folder}/report.md",
        )
    for caveat in found.caveats:
        yield "Note:", caveat
    yield "Cost:", f"{found.compiles} compile{'s' * (found.compiles != 1)}"
