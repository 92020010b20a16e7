"""The statistics of timings. They assume no distribution, since noise only ever adds time."""

import math
import statistics
from collections.abc import Sequence

from xla_golden.commands.bench.measurements import Estimate

#: With fewer, even the whole range of the values is no 95% interval.
FEWEST_ROUNDS = 6


def estimate(values: Sequence[float]) -> Estimate:
    """The median, between the order statistics that a sign test gives."""
    ordered, count = sorted(values), len(values)
    outside, ways = 0, 1
    while 40 * (ways := ways + math.comb(count, outside + 1)) <= 2**count:
        outside += 1
    return Estimate(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def ratio(values: Sequence[float], references: Sequence[float]) -> Estimate:
    """Round by round, so that what slowed the whole machine for a while cancels."""
    return estimate([a / b for a, b in zip(values, references, strict=True)])


def quotient(a: Estimate, b: Estimate) -> Estimate:
    """Of independent estimates, whose relative errors add in quadrature."""
    median = a.median / b.median
    down = math.hypot(math.log(a.median / a.low), math.log(b.high / b.median))
    up = math.hypot(math.log(a.high / a.median), math.log(b.median / b.low))
    return Estimate(median, median * math.exp(-down), median * math.exp(up))
