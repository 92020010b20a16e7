"""Holds the golden to another implementation: the program's `same_as`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xla_golden.engine import tracing
from xla_golden.engine.task import Task
from xla_golden.frontends import others
from xla_golden.frontends.base import Traced
from xla_golden.numerics import dtypes, sketch
from xla_golden.numerics.dtypes import Array, Arrays, DType
from xla_golden.protos.lowered import Lowered
from xla_golden.store.golden import Golden
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.observations import Compared, Observation
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage


def compare(
    task: Task, program: Traced, lowered: Lowered, golden: Golden, arrays: Arrays
) -> Iterator[Observation]:
    """Its budgets are eager's, since another library may use other algorithms too."""
    enter_stage(Stage.SAME_AS)
    program.load(arrays)  # for variables that the two share
    with tracing.users_code("same_as", task.settings.root):
        got = lowered.run_all(lambda given: others.outputs(program, lowered, given), arrays)
    expected = golden.expected_without_xla("full", task.owed.declarations)
    returned = others.returned(program, lowered)
    names = [n for n, result in lowered.sources().items() if result in returned]
    expected = replace(
        expected, outputs={n: expected.outputs[n] for n in names if n in expected.outputs}
    )
    got = {n: _as(each, expected.dtype(n)) for n, each in got.items() if n in expected.outputs}
    remedy = f"The two implementations compute different things.{task.run_explain}"
    facts = tuple(
        Fact(Kind.SAME_AS, f"its output '{e.output}' {e.message}", output=e.output, remedy=remedy)
        for e in expected.mismatches(sketch.applied(golden.sketches, got))
    )
    if not any(each.size for each in expected.outputs.values()):
        message = "the program returns no number that same_as could be held against"
        facts = (Fact(Kind.BAD_CASE, message, remedy="Return its loss, or its new weights."),)
    left_out = len(golden.outputs) - len(expected.outputs)
    yield Compared(Check.SAME_AS, facts, f"without {left_out} updated variables" * bool(left_out))


@np.errstate(all="ignore")
def _as(array: Array, dtype: DType) -> Array:
    """NumPy gives 64 bits where XLA gives 32, and that is no disagreement."""
    if array.dtype.kind == "c" and dtype.kind != "c":
        return array
    cast = array.astype(dtype)
    return cast if dtypes.is_inexact(dtype) or np.array_equal(cast, array) else array
