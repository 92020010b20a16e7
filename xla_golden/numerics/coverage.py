"""Says how far the limits of an `Expected` really check its outputs."""

from collections.abc import Iterator

import numpy as np

from xla_golden.numerics import compare
from xla_golden.numerics.compare import Expected
from xla_golden.numerics.dtypes import Array


def how_far_compared(expected: Expected) -> Iterator[str]:
    """Says which elements were left out, barely checked, tied, or checked through a sketch."""
    free, loose = {}, {}
    for name in expected.outputs:
        values, limits = expected.elements(name)
        free[name] = int(np.count_nonzero(np.isinf(limits))), values.size
        loose[name] = barely_checked(values, limits), values.size
    for counts, state in (
        (free, "were not compared: rounding decides"),
        (loose, "are barely checked: their budgets are over a tenth of the values"),
    ):
        worst = sorted(
            (n for n in counts if counts[n][0]), key=lambda n: -counts[n][0] / counts[n][1]
        )
        if worst:
            (count, size), name = counts[worst[0]], worst[0]
            elements = "sampled elements" if name in expected.sketches else "elements"
            others = f", and some of {len(worst) - 1} more outputs," if len(worst) > 1 else ""
            yield f"{count} of {size} {elements} of '{name}'{others} {state}"
    if tied := {name: each for name, each in expected.candidates.items() if each.values.size}:
        name = max(tied, key=lambda name: tied[name].positions.size)
        counts_of = np.unique(tied[name].positions, return_counts=True)[1]
        others = f", and some of {len(tied) - 1} more outputs," if len(tied) > 1 else ""
        yield (
            f"{counts_of.size} of {expected.outputs[name].size} elements of '{name}'{others} have "
            f"up to {counts_of.max()} right answers, and were held to those"
        )
    unbounded = any(count for count, _ in free.values()) and not tied
    if unbounded or expected.outliers or any(e.levels is None for e in expected.sketches.values()):
        yield "if an earlier release recorded this golden, `record` would make it stricter"
    if sketches := expected.sketches:
        names = (
            f"{len(sketches)} outputs are" if len(sketches) > 1 else f"'{next(iter(sketches))}' is"
        )
        yield f"{names} too large to store, and compared through a sketch that covers every element"


def barely_checked(values: Array, limits: Array) -> int:
    """Counts the finite budgets over a tenth of both their element and the typical element."""
    size = compare.magnitude(values)
    wide = limits > np.maximum(size, compare.typical(size)) / 10
    return int(np.count_nonzero(np.isfinite(limits) & wide))


def unchecked_elements(expected: Expected) -> dict[str, int]:
    """Counts, for each output, the elements that may be anything."""
    return {name: int(np.count_nonzero(np.isinf(v))) for name, v in expected.limits.items()}
