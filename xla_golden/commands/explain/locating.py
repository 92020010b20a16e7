"""Finds the op and the user's line behind a fault."""

import contextlib
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from xla_golden.cases.case import Listing
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.commands.explain import samples
from xla_golden.commands.explain.explanation import FaultyOp, Sample
from xla_golden.engine import entry, tracing
from xla_golden.errors import CaseError
from xla_golden.frontends.tensorflow import eager_ops, lower, sources
from xla_golden.frontends.tensorflow.eager_ops import EagerOp
from xla_golden.frontends.tensorflow.trace import CPU, Trace
from xla_golden.numerics import budget, compare
from xla_golden.numerics.dtypes import Arrays
from xla_golden.reference.interpreter import Interpreter
from xla_golden.workers.protocol import Stage

_MOST_SUSPECTS = 4


def line_of(
    settings: Settings, listing: Listing, op_name: str, op_type: str
) -> Iterator[Stage | str]:
    with contextlib.suppress(CaseError):
        trace = yield from tracing.traced(entry.source_of(settings, listing), listing.id, CPU)
        yield sources.line_of(trace, op_name, op_type, settings.root)


def faulty_ops(
    settings: Settings, listing: Listing, disputed: Sequence[str]
) -> Iterator[Stage | list[FaultyOp]]:
    """The ops behind the disputed outputs that give another answer when they are lowered alone."""
    trace = yield from tracing.traced(entry.source_of(settings, listing), listing.id, CPU)
    yield Stage("running eager TensorFlow, op by op")
    ops, raised = eager_ops.eager_ops(trace, disputed, settings.root)
    found = [FaultyOp(raised.type, "", raised.line)] if raised else []
    for op in ops:
        if len(found) < _MOST_SUSPECTS:
            yield Stage(f"lowering {op.type} alone")
            with contextlib.suppress(CaseError, TypeError, ValueError):  # not every op stands alone
                found += filter(None, [(yield from _examined(op))])
    yield found


def _examined(op: EagerOp) -> Generator[Stage, None, FaultyOp | None]:
    trace = Trace(Program(op.function(), op.inputs), "op")
    sample = Sample(lower.lower(trace)[0], trace.data.arrays)
    eager = dict(zip(sample.lowered.results, op.outputs, strict=True))
    expected = Interpreter().compile(sample.lowered).run(sample.arrays)
    # Budgets take fifteen runs, so they are measured only for an op that needs them.
    if not _difference(eager, expected, {n: np.zeros(v.shape) for n, v in expected.items()}):
        return None
    sample = yield from samples.measured(sample)
    assert sample.budgets is not None
    if difference := _difference(eager, expected, sample.budgets.limits["full"]):
        return FaultyOp(
            op.type, op.layer, op.line, difference, samples.described(sample), op.code()
        )
    return None


def _difference(eager: Arrays, expected: Arrays, budgets: Arrays) -> str:
    limits = {name: budget.eager_limit(values, budgets[name]) for name, values in expected.items()}
    return next((found.message for found in compare.mismatches(eager, expected, limits)), "")
