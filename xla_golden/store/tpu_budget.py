"""Works out a TPU's budgets from the stored ones, so that every golden has them.

A TPU multiplies matrices in bfloat16, which `record` measures. It also approximates functions such
as `log` more coarsely than a CPU or a GPU, and has no float64. The full-precision budget says how
far an output moves when each op is off by a few ulps, so it is scaled to the TPU's error.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from xla_golden import hlo
from xla_golden.numerics import dtypes
from xla_golden.numerics.compare import Expected
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.protos.rounding import EXACT

#: The largest float32 errors of any TPU, in ulps, from
#: https://docs.jax.dev/en/latest/accuracy.html. It has no figures for `divide` and `power`, which
#: get those of a reciprocal and of `log`.
_FLOAT32_ULPS = {
    **dict.fromkeys(("acosh", "asinh", "log", "log-plus-one", "power"), 4035),
    "atanh": 2184,
    "sinh": 1794,
    "exponential-minus-one": 1772,
    "tanh": 1366,
    "logistic": 243,
    "divide": 198,
    "exponential": 116,
    "cosh": 99,
    **dict.fromkeys(("acos", "asin", "cbrt", "erf", "tan"), 9),
}
#: A float64 is a pair of float32, with 48 bits. An op on pairs may lose a few more.
_FLOAT64_ERROR = 2.0**-44
#: The least error of one op that a full-precision budget allows: 1.5 times the least nudge.
_BUDGETED_ULPS = 3
_EPSILONS = {"f64": 2.0**-52, "c128": 2.0**-52, "f32": 2.0**-23, "c64": 2.0**-23}
_NARROW_EPSILON = 2.0**-10


class _Errors(NamedTuple):
    """The largest relative errors among the ops that a value depends on."""

    on_tpu: float = 0.0
    #: One ulp of the narrowest type that is rounded to. The stored budget is mostly due to that.
    ulp: float = 0.0


def limits(text: str, lowered: Lowered, full: Expected, bfloat16: Arrays) -> Arrays:
    """Returns each output's limits. `text` is the module's HLO: a replay cannot read protos."""
    by_result, found = _errors_of_results(hlo.parse(text), lowered), dict(bfloat16)
    for name, result in lowered.sources().items():
        if name not in found or not dtypes.is_inexact(dtype := full.dtype(name)):
            continue
        errors = by_result[result]
        if errors.on_tpu > _BUDGETED_ULPS * errors.ulp:
            scale = errors.on_tpu / (_BUDGETED_ULPS * errors.ulp)
            with np.errstate(over="ignore"):
                wider = found[name] + scale * dtypes.widened(full.limits[name])
            # Infinity means "anything goes", which a large finite budget must not become.
            found[name] = np.where(np.isinf(wider), found[name], wider)
        if dtype in (np.float64, np.complex128):  # even one that is only copied
            found[name] = found[name] + full.fixed_limit(name, _FLOAT64_ERROR, 0.0)
    return found


def _errors_of_results(module: hlo.Module, lowered: Lowered) -> dict[str, _Errors]:
    of_computations: dict[str, _Errors] = {}
    of_values: dict[str, dict[str, _Errors]] = {}
    for name, computation in module.computations.items():
        values = of_values[name] = {}
        for each in computation.instructions.values():
            operands = (values[operand] for operand in each.inputs())
            called = (of_computations[callee] for callee in each.callees())
            values[each.name] = _largest([_errors_of(each), *operands, *called])
        of_computations[name] = values[computation.root]
    entry = module.computations[module.entry]
    root = entry.instructions[entry.root]
    # Over several steps, any result can reach any other.
    if lowered.steps > 1 or root.opcode != "tuple" or len(root.operands) != len(lowered.results):
        return dict.fromkeys(lowered.results, of_computations[module.entry])
    return dict(
        zip(lowered.results, map(of_values[module.entry].__getitem__, root.inputs()), strict=True)
    )


def _errors_of(instruction: hlo.Instruction) -> _Errors:
    element_type = instruction.shape.partition("[")[0]
    if instruction.opcode in EXACT or not element_type.startswith(("f", "bf", "c")):
        return _Errors()
    ulp = _EPSILONS.get(element_type, _NARROW_EPSILON)
    if element_type in ("f64", "c128"):
        return _Errors(_FLOAT64_ERROR, ulp)
    # In 16 bits, a TPU's functions are within one ulp.
    ulps = _FLOAT32_ULPS.get(instruction.opcode, 0) if element_type in _EPSILONS else 0
    return _Errors(ulps * ulp, ulp)


def _largest(errors: Iterable[_Errors]) -> _Errors:
    return _Errors(*map(max, zip(*errors, strict=True)))
