"""Finds the op and the user's line behind a fault."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from xla_golden import frontends
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.commands.explain import samples
from xla_golden.commands.explain.explanation import FaultyOp, Sample
from xla_golden.engine import tracing
from xla_golden.errors import CaseError
from xla_golden.frontends.base import CPU
from xla_golden.numerics import budget
from xla_golden.numerics.compare import Expected
from xla_golden.reference.interpreter import Interpreter
from xla_golden.workers.protocol import enter_stage

if TYPE_CHECKING:
    from xla_golden.frontends.tensorflow.eager_ops import EagerOp

_MOST_SUSPECTS = 4


def line_of(settings: Settings, listing: Listing, op_name: str, op_type: str) -> Iterator[str]:
    with contextlib.suppress(CaseError):
        program = tracing.trace(settings, listing)
        if program.framework is Framework.JAX:
            from xla_golden.frontends.jax import equations

            yield equations.line_of(program.function.traced, op_name, settings.root)
        elif program.function:
            from xla_golden.frontends.tensorflow import sources

            yield sources.line_of(program.function, op_name, op_type, settings.root)


def faulty_ops(
    settings: Settings, listing: Listing, outputs: Sequence[str]
) -> Iterator[list[FaultyOp]]:
    """Yields the ops behind these outputs that give another answer when they are lowered alone."""
    from xla_golden.frontends.tensorflow import eager_ops

    function = tracing.trace(settings, listing).function
    enter_stage("running eager TensorFlow, op by op")
    ops, raised = eager_ops.eager_ops(function, outputs, settings.root)
    found = [FaultyOp(raised.type, "", raised.line)] if raised else []
    for op in ops:
        if len(found) < _MOST_SUSPECTS:
            enter_stage(f"lowering {op.type} alone")
            with contextlib.suppress(CaseError, TypeError, ValueError):  # not every op stands alone
                found += filter(None, [_if_faulty(op)])
    yield found


def _if_faulty(op: "EagerOp") -> FaultyOp | None:
    program = frontends.trace(Program(op.function(), op.inputs), "op", CPU)
    sample = Sample(program.lower(), program.data.arrays)
    eager = dict(zip(sample.lowered.results, op.outputs, strict=True))
    outputs = Interpreter().compile(sample.lowered).run(sample.arrays)
    # Budgets take fifteen runs, so they are measured only for an op that needs them.
    exact = Expected(outputs, {name: np.zeros(values.shape) for name, values in outputs.items()})
    if not budget.for_eager(exact).mismatches(eager):
        return None
    sample = samples.measured(sample)
    assert sample.expected is not None
    for found in budget.for_eager(sample.expected["full"]).mismatches(eager):
        return FaultyOp(
            op.type, op.layer, op.line, found.message, samples.described(sample), op.code()
        )
    return None
