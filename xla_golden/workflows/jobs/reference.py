"""Everything that a golden takes from the interpreter: outputs, budgets and weak spots."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from xla_golden.backends.interpreter import binding
from xla_golden.backends.interpreter.backend import Interpreted, Interpreter
from xla_golden.backends.interpreter.binding import Noise
from xla_golden.errors import NoReferenceError, WorkLimitError
from xla_golden.numerics import budget, dtypes, weakness
from xla_golden.rewrites import dataflow, noise, proto, rounding, widen
from xla_golden.rewrites.rounding import Rule
from xla_golden.rewrites.subnormals import may_hold_subnormals
from xla_golden.values.finding import Finding
from xla_golden.values.golden import PRECISIONS, Budgets, Data, Precision
from xla_golden.values.lowered import Array, Arrays, Lowered
from xla_golden.workflows.pool.protocol import Stage

BUILD_SECONDS = 900.0
_MATMUL_RULES = {"tf32": Rule.TF32, "bfloat16": Rule.BFLOAT16, "coarse": Rule.COARSE}
_NOISY_RUNS = 12
#: A run with more work than this (a few seconds) is repeated less often.
_LARGE_WORK = 5e9
_LARGE_NOISY_RUNS = 3
#: Float64 dots have no fast path, so beyond this many products they take too long.
_PRECISE_PRODUCTS = 1e9
_RESPONSE_TRIES = 3


@dataclass(frozen=True)
class Reference:
    outputs: Arrays
    budgets: Budgets
    weak: tuple[Finding, ...]


def first_stage(lowered: Lowered) -> Stage:
    """Its time limit allows for the interpreter's slowest arithmetic."""
    flops = 0
    with contextlib.suppress(NoReferenceError):
        flops = binding.cost(lowered.module).get("flops", 0)
    return Stage("running the interpreter", flops * 1e-7)


def measure(lowered: Lowered, data: Data) -> Generator[Stage, None, Reference]:
    yield Stage("loading the interpreter", BUILD_SECONDS)
    interpreter = Interpreter()
    yield first_stage(lowered)
    program = interpreter.compile(lowered)
    outputs, work = program.measure(data.arrays)
    runner = _Runner(program, data.arrays, work)
    budgets = yield from _budgets(runner, outputs)
    limits = budgets.limits["full"]
    unresponsive = yield from _unresponsive(runner, data, outputs, limits)
    return Reference(outputs, budgets, tuple(weakness.weak_outputs(outputs, limits, unresponsive)))


def work_limit(work: int) -> int:
    """What a changed run may take before it counts as a loop that will never end."""
    return 100 * work + 10**9


@dataclass(frozen=True)
class _Runner:
    program: Interpreted
    arrays: Arrays
    work: int

    def run(
        self, module: proto.Module, how: Noise | None = None, arrays: Arrays | None = None
    ) -> Generator[Stage, None, Arrays | None]:
        """None if the change kept a loop from ending."""
        yield Stage("measuring budgets", 20e-9 * work_limit(self.work))
        try:
            changed = replace(self.program, module=module)
            return changed.measure(arrays or self.arrays, how, work_limit(self.work))[0]
        except WorkLimitError:
            return None


def _budgets(runner: _Runner, outputs: Arrays) -> Generator[Stage, None, Budgets]:
    module, large = runner.program.module, runner.work > _LARGE_WORK
    flags = dataflow.signed_zero_results(proto.load(runner.program.lowered.module))
    signed = tuple(
        name
        for (name, values), flag in zip(outputs.items(), flags, strict=True)
        if flag and dtypes.is_inexact(values.dtype)
    )
    noisy = noise.with_noise(module, may_hold_subnormals(module, runner.arrays.values()))
    if noisy is None:
        zeros = {name: np.zeros(values.shape, np.float32) for name, values in outputs.items()}
        return Budgets(dict.fromkeys(PRECISIONS, zeros), signed, "exact: the program never rounds")

    coarse: dict[str, Arrays] = {}
    for kind in ["bfloat16"] if large else _MATMUL_RULES:
        if (changed := noise.with_coarse_matmuls(module, _MATMUL_RULES[kind])) is None:
            break
        if got := (yield from runner.run(changed)):
            coarse[kind] = got

    spreads = {name: budget.Spread(values) for name, values in outputs.items()}
    for run in range(_LARGE_NOISY_RUNS if large else _NOISY_RUNS - len(coarse)):
        # The first two runs mirror each other, so that one of them crosses any nearby step.
        how = Noise(seed=max(run, 1) * 0x51ED27, mirror=run == 0, flush=run % 2 == 1)
        for name, values in ((yield from runner.run(noisy, how)) or {}).items():
            spreads[name].add(values)

    precise = None
    if not large and _products(module) <= _PRECISE_PRODUCTS:
        precise = yield from runner.run(widen.widened(module))

    limits: dict[Precision, dict[str, Array]] = {precision: {} for precision in PRECISIONS}
    for name, spread in spreads.items():
        expected = outputs[name]
        with np.errstate(all="ignore"):
            exact = precise[name].astype(expected.dtype) if precise else None
        full = budget.full_budget(spread, exact)
        runs = {kind: got[name] for kind, got in coarse.items()}
        coarser = budget.matmul_budgets(full, spread, runs) if "bfloat16" in runs else {}
        for precision in PRECISIONS:
            limits[precision][name] = budget.stored(coarser.get(precision, full), expected)
    counts = f"{next(iter(spreads.values())).runs} nudged, {len(coarse)} with coarse matmuls"
    method = f"runs: {counts}, {int(precise is not None)} in float64"
    return Budgets(limits, signed, method + (" (fewer, for a large model)" if large else ""))


def _products(module: proto.Module) -> int:
    by_id = {each.id: each for each in proto.instructions(module)}
    return sum(
        rounding.size(each) * rounding.matmul_terms(each, [by_id[i] for i in each.operand_ids])
        for each in by_id.values()
        if each.opcode == "dot"
    )


def _unresponsive(
    runner: _Runner, data: Data, outputs: Arrays, limits: Arrays
) -> Generator[Stage, None, set[str]]:
    lowered = runner.program.lowered
    inputs = {name: array for name, array in data.inputs.items() if name in lowered.parameters}
    if not inputs:
        return set()
    # A step counter ignores the inputs, and still shows whether it was updated.
    pending = {
        name
        for name, values in outputs.items()
        if values.size
        and not (
            name in lowered.aliases and weakness.responds(data.arrays[name], values, limits[name])
        )
    }
    for attempt in range(_RESPONSE_TRIES):
        if pending:
            arrays = {**data.arrays, **weakness.varied(inputs, attempt)}
            got = yield from runner.run(runner.program.module, arrays=arrays)
            if got is None:  # the inputs decide how long it loops
                return set()
            pending = {n for n in pending if not weakness.responds(got[n], outputs[n], limits[n])}
    return pending
