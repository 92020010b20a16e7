"""Results to render."""

import numpy as np
from review.histories import AWKWARD, snapshot

from xla_golden import hlo
from xla_golden.engine.snapshots import hlo_change
from xla_golden.numerics.compare import Expected
from xla_golden.reports import document, html, markdown
from xla_golden.verdict import movement
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result


def html_of(results):
    return html.render(document.of_results(results))


def markdown_of(results):
    return markdown.render(document.of_results(results))


def hlo_finding(*ops, before=("tanh",), layer="model/dense"):
    old = snapshot(
        *before, layer=layer, program="p", compiler="tensorflow 2.21.0", temp_bytes="100"
    )
    new = snapshot(*ops, layer=layer, program="p", compiler="tensorflow 2.22.0", temp_bytes="125")
    evidence = hlo_change("cpu.hlo", old, new, hlo.compare(old, new))
    return Finding("optimized-hlo", "the HLO differs from cpu.hlo", evidence=evidence)


def output_finding():
    """Of 4 by 6 elements, [2, 3] is 50 times over its budget."""
    got = np.zeros((4, 6))
    got[2, 3] = 50
    picture = movement.picture("y", got, Expected({"y": np.zeros((4, 6))}, {"y": np.ones((4, 6))}))
    return Finding("outputs", "output 'y' differs in 1 of 24 elements", evidence=picture)


def failed(case, *findings):
    return Result(case, "cpu", "default", "fail", findings)


def upgrade(count=500):
    """One case in five passes, and `zoo/case_7` has a wrong output."""
    long = hlo_finding(*["sine", "copy"] * 60, before=["tanh"] * 100)
    kinds = [long, hlo_finding("tanh", "copy"), hlo_finding("sine"), hlo_finding("tanh", "negate")]
    return [
        failed(f"zoo/case_{n}", kinds[n % 5], *[output_finding()] * (n == 7))
        if n % 5 < 4
        else Result(f"zoo/case_{n}", "cpu", "default", "pass", budget_used=0.2)
        for n in range(count)
    ]


def awkward(name=AWKWARD):
    """With `name` in every place where a project's text can stand."""
    change = HloChange(name, ((name, name),), 0, ((name, 1, 2),), name, f"-{name}\n```\n+{name}")
    findings = (
        Finding(name, f"{name}\n{name}", remedy=name, detail=f"```\n{name}"),
        Finding("lowered-hlo", f"in `{name}`", evidence=change),
    )
    return [
        Result(name, name, name, "fail", findings, notes=(name,)),
        Result(name + "2", name, name, "skip", findings, reason=name),
    ]
