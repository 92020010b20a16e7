"""JAX programs behind the `Traced` interface."""

import contextlib
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program, is_lowered
from xla_golden.frontends.base import CPU, EagerRun, Interpret, ProbedRun, Traced, with_runs
from xla_golden.frontends.jax import equations, is_jax, leaves, lower, private, stand_ins
from xla_golden.frontends.jax.already_lowered import AlreadyLowered
from xla_golden.frontends.jax.callbacks import Callbacks
from xla_golden.frontends.jax.trace import Trace
from xla_golden.native import messages
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import raising
from xla_golden.protos.lowered import HloText, Lowered, raised


class TracedJax:
    framework = Framework.JAX

    def __init__(self, program: Program, case_id: str, device: str) -> None:
        self.function = self._for_a_cpu = function = Trace(program, case_id, device)
        if device != CPU:  # the golden has the program that a CPU gets
            with private.as_on_a_cpu():
                self._for_a_cpu = Trace(program, case_id)
        self.program, self.data = function.program, function.data
        keras = "" if is_jax(self.program) else sys.modules["keras"].__version__
        self.versions = lower.VERSIONS | {"keras": keras}
        self.structure = function.structure
        self._callbacks = Callbacks()
        self._hearing = contextlib.ExitStack()
        self._lowered: tuple[Lowered, HloText] | None = None

    def load(self, arrays: Arrays) -> None:
        self.function.arrays = arrays

    def arguments_from(self, inputs: Mapping[str, Any]) -> Any:
        return self.function.arguments_from(inputs)

    def restore(self) -> None:
        self._hearing.close()  # and no run changes the user's arrays

    def lower(self) -> Lowered:
        """The module still has JAX's own names and source paths."""
        if self._lowered is None:
            rule = (
                Callbacks.without_answers if self.data.shapes_only else self._callbacks.as_probes()
            )
            self._lowered = lower.lower(self._for_a_cpu, {}, rule)
            if self._callbacks.have_effects:
                self._hearing.enter_context(private.hearing_io_callbacks(self._callbacks.hear))
        # An input that the module lacks is unused, and not compiled in, so `more=` may vary it.
        return with_runs(self._lowered[0], self.program, replace(self.data, inputs={}))

    def to_store(
        self, lowered: Lowered, runs: Callable[[Lowered], ProbedRun], arrays: Arrays
    ) -> Lowered:
        trace, callbacks = self._for_a_cpu, Callbacks()
        if not self._callbacks and not lower.calls_lapack(trace):
            return lowered
        module = lower.lower(trace, stand_ins.ACCURATE, callbacks.as_probes())[0].module
        if callbacks:
            with trace.settings():
                trace.rewind_generators()
                callbacks.record(lowered, runs(replace(lowered, module=module)), arrays)
            module = lower.lower(trace, stand_ins.ACCURATE, callbacks.as_tables())[0].module
            self._callbacks = callbacks
        if exceptions := callbacks.exceptions:
            module = raising.with_exceptions_as_results(module, len(exceptions))
        return replace(lowered, module=module, results=(*lowered.results, *exceptions))

    def fingerprint(self) -> bytes:
        jaxpr = self.function.traced.jaxpr
        text = re.sub(r" at [^\s>]+|0x[0-9a-f]+", "", str(jaxpr))  # addresses and source lines
        constants = map(leaves.to_array, equations.constants(self.function.traced))
        with self.function.settings():
            return b"".join([text.encode(), *(each.tobytes() for each in constants)])

    def lowered_text(self) -> HloText:
        assert self._lowered is not None
        return self._lowered[1]

    def line_of(self, op_name: str, op_type: str, root: Path) -> str:
        return equations.line_of(self._for_a_cpu.traced, op_name, root)

    def rename(self, name: str) -> str:
        return name

    def idle_names(self) -> set[str]:
        return self.function.weights.idle_names() if self.function.weights else set()

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> EagerRun | None:
        """JAX has no kernels but XLA's, so each op is compiled alone, with `interpret` too."""
        if self.function.custom_calls is None:
            return None
        try:
            return EagerRun(self.function.run_op_by_op(self._callbacks.run_op))
        except NotImplementedError as error:
            return EagerRun(unavailable=messages.summary(error))
        except Exception as error:
            if self._callbacks:  # XLA passes an exception on as text, and Equinox wraps that
                texts = str(error), str(error.__context__), traceback.format_exc()
                return EagerRun(next(filter(None, map(raised, texts))))
            return EagerRun(raised=f"{type(error).__name__}: {messages.summary(error)}")

    def dropped_asserts(self, own_only: bool = False) -> list[str]:
        return []


def trace(program: Program, case_id: str, device: str) -> Traced | None:
    """Returns None for a plain function that turns out to call TensorFlow."""
    if is_lowered(program.fn):
        return AlreadyLowered(program)
    try:
        return TracedJax(program, case_id, device)
    except Exception as error:
        if is_jax(program) or "/tensorflow/" not in "".join(traceback.format_exception(error)):
            raise
        return None
