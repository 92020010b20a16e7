"""Measures error budgets, by running rewrites of a module in the interpreter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xla_golden.errors import WorkLimitError
from xla_golden.numerics import budget, compare, dtypes
from xla_golden.numerics.compare import PRECISIONS, Budgets, Precision
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos import dataflow, jumps, noise, one_device, proto, rounding, widen
from xla_golden.protos.rounding import Rule
from xla_golden.protos.subnormals import may_hold_subnormals
from xla_golden.reference.binding import Noise
from xla_golden.reference.interpreter import Interpreted
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_MATMUL_RULES = {"tf32": Rule.TF32, "bfloat16": Rule.BFLOAT16, "coarse": Rule.COARSE}
#: Shared between the nudged runs and those with coarse matmuls.
_RUNS = 12
#: A run with more work than this is repeated less often. BERT-base at 128 tokens has a tenth.
_LARGE_WORK = 2e10
_LARGE_NUDGED_RUNS = 3
#: Beyond this many products, the run in float64 takes too long.
_PRECISE_PRODUCTS = 2e11


def work_limit(work: int) -> int:
    """What a changed run may take before it counts as a loop that will never end."""
    return 100 * work + 10**9


@dataclass(frozen=True)
class Trials:
    """A program that has run once, for further runs of variants of it."""

    program: Interpreted
    arrays: Arrays
    work: int

    def run(
        self, module: proto.Module, how: Noise | None = None, arrays: Arrays | None = None
    ) -> Arrays:
        """Empty if the change kept a loop from ending."""
        enter_stage(Stage.MEASURING, 20e-9 * work_limit(self.work))
        try:
            changed = replace(self.program, module=module)
            return changed.measure(arrays or self.arrays, how, work_limit(self.work))[0]
        except WorkLimitError:
            return {}


def measure_budgets(trials: Trials, outputs: Arrays) -> Budgets:
    signed, large = _signed_zeros(trials, outputs), trials.work > _LARGE_WORK
    subnormals = may_hold_subnormals(trials.program.module, trials.arrays.values())
    found = [] if large else jumps.steps_in(trials.program.module)
    wide = _exposing(trials, found)
    module = wide.program.module
    sharded = one_device.devices_of(proto.load(trials.program.lowered.module)) > 1
    if (noisy := noise.with_noise(module, subnormals, bool(found), sharded)) is None:
        zeros = {name: np.zeros(values.shape, np.float32) for name, values in outputs.items()}
        return Budgets(dict.fromkeys(PRECISIONS, zeros), signed, "exact: the program never rounds")
    expected = wide.run(module) if found else outputs
    coarse = _coarse_runs(trials, large)

    spreads = {name: budget.Spread(values) for name, values in expected.items()}
    for run in range(_LARGE_NUDGED_RUNS if large else _RUNS - len(coarse)):
        # The first two runs mirror each other, so that one of them crosses any nearby step.
        how = Noise(seed=max(run, 1) * 0x51ED27, mirror=run == 0, flush=run % 2 == 1)
        for name, values in wide.run(noisy, how).items():
            spreads[name].add(values)
    precise: Arrays = {}
    if not large and _products(module) <= _PRECISE_PRODUCTS:
        precise = wide.run(widen.widened(module))
    full = {name: budget.full_budget(spreads[name], precise.get(name)) for name in expected}
    for got in _pushed_runs(trials, wide, found, expected, full):
        for name, values in got.items():
            full[name] = np.maximum(full[name], budget.deviation(values, outputs[name]))

    outliers = _outliers(trials, spreads)
    for name in trials.program.lowered.later_outputs() & set(outputs) if outliers else ():
        # After a jump, real rounding moves the later steps about as far as the nudges do.
        full[name] = 4 * full[name]

    counts = {
        "nudged": next(iter(spreads.values())).runs,
        "with coarse matmuls": len(coarse),
        "in float64": int(bool(precise)),
        "around steps": 3 * bool(found),
    }
    method = "runs: " + ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    limits = _limits(trials, {name: spreads[name] for name in outputs}, full, coarse)
    return Budgets(
        limits, signed, method + (" (fewer, for a large model)" if large else ""), outliers
    )


def _outliers(trials: Trials, spreads: dict[str, budget.Spread]) -> dict[str, compare.Outliers]:
    """Allows outliers in the updated variables of a step that is erratic; else returns nothing.

    In a deep network, rounding flips some ReLUs, which changes gradients by far more than it
    rounds them, and Adam turns a gradient near zero into a full step of either sign. Where the
    runs saw such jumps only once, there are others that they did not see.
    """
    lowered = trials.program.lowered
    variables = {
        name: trials.arrays[lowered.aliases[result]]
        for name, result in lowered.sources().items()
        if result in lowered.aliases and dtypes.is_inexact(spreads[name].expected.dtype)
    }
    if not any(spreads[name].jumped for name in variables):
        return {}
    return {name: budget.outliers(spreads[name], start) for name, start in variables.items()}


def _by_output(trials: Trials, flags: list[bool]) -> set[str]:
    """Returns the outputs that come from the flagged results of the module."""
    lowered = trials.program.lowered
    flagged = dict(zip(lowered.results, flags, strict=True))
    return {name for name, result in lowered.sources().items() if flagged[result]}


def _signed_zeros(trials: Trials, outputs: Arrays) -> tuple[str, ...]:
    lowered = trials.program.lowered
    flags = dataflow.signed_zero_results(proto.load(lowered.module))
    # Over several steps, a result can take its zeros from another that blurs their signs.
    signed = _by_output(trials, flags) if lowered.steps == 1 else set()
    return tuple(
        n for n, values in outputs.items() if n in signed and dtypes.is_inexact(values.dtype)
    )


def _coarse_runs(trials: Trials, large: bool) -> dict[str, Arrays]:
    runs = {}
    for kind in ["bfloat16"] if large else _MATMUL_RULES:
        changed = noise.with_coarse_matmuls(trials.program.module, _MATMUL_RULES[kind])
        if changed is None:
            break
        if got := trials.run(changed):
            runs[kind] = got
    return runs


def _exposing(trials: Trials, found: list[jumps.Step]) -> Trials:
    if not found:
        return trials
    lowered = trials.program.lowered
    lowered = replace(lowered, results=(*lowered.results, *map(_name, found)))
    module = jumps.with_operands_exposed(trials.program.module, found)
    return replace(trials, program=Interpreted(lowered, module))


def _pushed_runs(
    trials: Trials, wide: Trials, found: list[jumps.Step], expected: Arrays, full: Arrays
) -> Iterator[Arrays]:
    """Runs the program with each step's operand moved by its own budget, both ways."""
    if not found:
        return
    lowered, by_name = trials.program.lowered, {_name(step): step for step in found}
    reach = {
        name: compare.magnitude(full[name]) * jumps.direction(by_name[result], expected[name])
        for name, result in wide.program.lowered.sources().items()
        if result in by_name
    }
    module = jumps.with_operands_pushed(trials.program.module, found)
    pushed = Interpreted(replace(lowered, parameters=(*lowered.parameters, *by_name)), module)
    for sign in (1, -1):
        with np.errstate(over="ignore"):
            pushes = {name: np.asarray(sign * push, np.float32) for name, push in reach.items()}
        yield replace(trials, program=pushed).run(module, arrays={**trials.arrays, **pushes})


def _name(step: jumps.Step) -> str:
    return f"\0{step}"  # no output has such a name


def _limits(
    trials: Trials, spreads: dict[str, budget.Spread], full: Arrays, coarse: dict[str, Arrays]
) -> dict[Precision, Arrays]:
    limits: dict[Precision, dict[str, Array]] = {precision: {} for precision in PRECISIONS}
    ranked = _by_output(trials, jumps.ranked_results(trials.program.module))
    for name, spread in spreads.items():
        runs = {kind: got[name] for kind, got in coarse.items()}
        coarser = budget.matmul_budgets(full[name], spread, runs) if "bfloat16" in runs else {}
        for precision in PRECISIONS:
            limit = coarser.get(precision, full[name])
            if name in ranked and not dtypes.is_inexact(spread.expected.dtype):
                limit = np.where(limit > 0, np.inf, 0.0)
            limits[precision][name] = budget.stored(limit, spread.expected)
    return dict(limits)


def _products(module: proto.Module) -> int:
    by_id = {each.id: each for each in proto.instructions(module)}
    return sum(
        rounding.size(each) * rounding.matmul_terms(each, [by_id[i] for i in each.operand_ids])
        for each in by_id.values()
        if each.opcode == "dot"
    )
