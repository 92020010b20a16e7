"""Everything that a golden takes from the interpreter: outputs, budgets and weak spots."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from xla_golden.errors import NoReferenceError
from xla_golden.frontends.base import ProbedRun, StoresAnotherModule, Traced
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.numerics import coverage
from xla_golden.numerics.compare import Budgets, Expected
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import noise
from xla_golden.protos.lowered import RAISES, Lowered, input_set_prefix
from xla_golden.reference import binding, weakness
from xla_golden.reference.budgets import Trials, measure_budgets
from xla_golden.reference.interpreter import Interpreter
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_RESPONSE_TRIES = 3
_NAMED = 3


@dataclass(frozen=True)
class Reference:
    outputs: Arrays
    budgets: Budgets
    weak: tuple[Finding, ...]
    notes: tuple[str, ...]


def start_interpreting(lowered: Lowered) -> None:
    """Enters that stage, with a time limit that allows for the interpreter's slowest arithmetic."""
    flops = 0
    with contextlib.suppress(NoReferenceError):
        flops = binding.cost(lowered.module).get("flops", 0)
    enter_stage(Stage.INTERPRETING, flops * 1e-7 * lowered.steps * (1 + lowered.more))


def to_store(program: Traced, lowered: Lowered, arrays: Arrays) -> Lowered:
    """Returns the module that the program's golden holds, for these data."""

    def runs(probed: Lowered) -> ProbedRun:
        enter_stage(Stage.LOADING_INTERPRETER, BUILD_SECONDS)
        interpreter = Interpreter()
        start_interpreting(probed)
        compiled = interpreter.compile(probed)
        noisy = noise.with_noise(compiled.module, False, False) or compiled.module

        def run(seed: int, given: Arrays, on_probe: binding.OnProbe) -> Arrays:
            start_interpreting(probed)
            own = replace(compiled, module=noisy if seed else compiled.module, on_probe=on_probe)
            return own.run(given, binding.Noise(seed))

        return run

    if isinstance(program, StoresAnotherModule):
        return program.to_store(lowered, runs, arrays)
    return lowered


def measure(lowered: Lowered, data: Data, advises: bool = True) -> Reference:
    """With `advises`, also says where other inputs would test more."""
    enter_stage(Stage.LOADING_INTERPRETER, BUILD_SECONDS)
    interpreter = Interpreter()
    start_interpreting(lowered)
    program = interpreter.compile(lowered)
    outputs, work, unreached = program.measure(data.arrays)
    trials = Trials(program, data.arrays, work)
    budgets = measure_budgets(trials, outputs)
    expected = Expected(outputs, budgets.limits["full"])
    constant = _unresponsive(trials, data, expected) if advises else ()
    weak = weakness.weak_outputs(expected, lowered, outputs, constant)
    weak += _unbounded(expected, weak)
    if all(RAISES in name for name in outputs):
        message = f"no run gives numbers, so only this outcome is compared: {min(outputs)}"
        weak.append(Finding(Kind.WEAK_GOLDEN, message, "warning", output=min(outputs)))
    others = f" and {len(unreached) - _NAMED} more" if len(unreached) > _NAMED else ""
    note = f"no input reaches {', '.join(unreached[:_NAMED])}{others}; more= gives further inputs"
    notes = [f"the outcome of a run is '{name}'" for name in outputs if RAISES in name][:_NAMED]
    return Reference(outputs, budgets, tuple(weak), (*notes, *[note] * bool(unreached and advises)))


def _unbounded(expected: Expected, weak: list[Finding]) -> Iterator[Finding]:
    """Yields a finding for each further output that has elements with no bound."""
    for name, count in coverage.unchecked_elements(expected).items():
        if count and all(each.output != name for each in weak):
            message = f"output '{name}' has {count} elements that may be anything"
            yield Finding(Kind.WEAK_GOLDEN, message, output=name)


def _unresponsive(trials: Trials, data: Data, expected: Expected) -> set[str]:
    """Returns the outputs that stay the same on other inputs."""
    lowered, outputs, limits = trials.program.lowered, expected.outputs, expected.limits
    prefixes = ["", *map(input_set_prefix, range(lowered.more))]
    parameters = {prefix + name for prefix in prefixes for name in lowered.parameters}
    inputs = {name: array for name, array in data.inputs.items() if name in parameters}
    if not inputs:
        return set()
    # A step counter ignores the inputs, and still shows whether it was updated.
    variables = {
        name: lowered.aliases[result]
        for name, result in lowered.sources().items()
        if result in lowered.aliases and name in outputs
    }
    updated = {
        variable
        for name, variable in variables.items()
        if weakness.responds(data.arrays[variable], outputs[name], limits[name])
    }
    pending = {
        n for n, values in outputs.items() if values.size and variables.get(n) not in updated
    }
    later = lowered.later_outputs()
    pending -= later | {name for name in outputs if RAISES in name}
    if pending <= variables.keys() and 2 * len(pending) <= len(variables.keys() - later):
        return set()  # so few would not be reported
    for attempt in range(_RESPONSE_TRIES):
        if pending:
            arrays = {**data.arrays, **weakness.varied(inputs, attempt)}
            got = trials.run(trials.program.module, arrays=arrays)
            if not pending <= got.keys():  # the inputs decide how long it loops, or if it raises
                return set()
            pending = {n for n in pending if not weakness.responds(got[n], outputs[n], limits[n])}
    return pending
