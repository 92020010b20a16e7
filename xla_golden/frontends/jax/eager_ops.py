"""The ops of a run op by op, each as a program of its own."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from xla_golden.frontends.base import EagerOp
from xla_golden.frontends.jax import equations, leaves, private
from xla_golden.frontends.jax.trace import Trace


def eager_ops(trace: Trace, outputs: Sequence[str], root: Path) -> list[EagerOp]:
    """In the order of running, the ops that the program made before the last of these outputs."""
    steps: list[tuple[Any, Sequence[Any], list[Any]]] = []

    def run(equation: Any, operands: Sequence[Any]) -> list[Any]:
        steps.append((equation, operands, results := private.bind(equation, operands)))
        return results

    trace.rewind_generators()
    returned = trace.call_op_by_op(trace.arguments(), run)
    wanted = {id(e) for n, e in zip(trace.output_names, returned, strict=True) if n in outputs}
    ends = (i for i, (*_, results) in enumerate(steps, 1) if wanted & set(map(id, results)))
    lines = defaultdict(set)
    for equation, line in equations.with_lines(trace.traced.jaxpr.jaxpr, root):
        lines[id(equation)].add(line)
    with trace.settings():
        return [
            _op(equation, operands, results, " or ".join(sorted(lines[id(equation)])))
            for equation, operands, results in steps[: max(ends, default=len(steps))]
            if results and "callback" not in equation.params
        ]


def _op(equation: Any, operands: Sequence[Any], results: list[Any], line: str) -> EagerOp:
    return EagerOp(
        equation.primitive.name,
        jax.jit(lambda *given: private.bind(equation, given)),
        list(map(jax.numpy.asarray, operands)),
        list(map(leaves.to_array, results)),
        str(equation.source_info.name_stack),
        line,
    )
