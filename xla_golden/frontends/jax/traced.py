"""JAX programs behind the `Traced` interface."""

import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace

import jax
import jaxlib.version

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.frontends.base import EagerRun, Interpret, OnProbe, with_runs
from xla_golden.frontends.jax import equations, is_jax, leaves, lower
from xla_golden.frontends.jax.callbacks import Callbacks
from xla_golden.frontends.jax.trace import Trace
from xla_golden.native import messages
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import HloText, Lowered


class TracedJax:
    framework = Framework.JAX

    def __init__(self, function: Trace) -> None:
        self.function, self.program, self.data = function, function.program, function.data
        keras = "" if is_jax(self.program) else sys.modules["keras"].__version__
        compiler = f"jaxlib {jaxlib.version.__version__}"
        self.versions = {"compiler": compiler, "jax": jax.__version__, "keras": keras}
        self.structure = function.structure
        self._callbacks = Callbacks()
        self._lowered: tuple[Lowered, HloText] | None = None

    def load(self, arrays: Arrays) -> None:
        self.function.arrays = arrays

    def restore(self) -> None:
        """Does nothing: no run changes the user's arrays."""

    def lower(self) -> Lowered:
        """The module still has JAX's own names and source paths."""
        self._lowered = self._lowered or lower.lower(self.function, self._callbacks.as_probes())
        # An input that the module lacks is unused, and not compiled in, so `more=` may vary it.
        return with_runs(self._lowered[0], self.program, replace(self.data, inputs={}))

    def answered(self, lowered: Lowered, run: Callable[[Lowered, OnProbe], object]) -> Lowered:
        if not self._callbacks:
            return lowered
        with self.function.settings():
            self.function.rewind_generators()
            run(lowered, self._callbacks.start_run())
        return replace(
            lowered, module=lower.lower(self.function, self._callbacks.as_tables())[0].module
        )

    def fingerprint(self) -> bytes:
        jaxpr = self.function.traced.jaxpr
        text = re.sub(r" at [^\s>]+|0x[0-9a-f]+", "", str(jaxpr))  # addresses and source lines
        constants = map(leaves.to_array, equations.constants(self.function.traced))
        with self.function.settings():
            return b"".join([text.encode(), *(each.tobytes() for each in constants)])

    def lowered_text(self) -> HloText:
        assert self._lowered is not None
        return self._lowered[1]

    def rename(self, name: str) -> str:
        return name

    def idle_names(self) -> set[str]:
        return self.function.weights.idle_names() if self.function.weights else set()

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> EagerRun | None:
        """JAX has no kernels but XLA's, so each op is compiled alone, with `interpret` too."""
        try:
            return EagerRun(self.function.run_op_by_op())
        except NotImplementedError as error:
            return EagerRun(unavailable=messages.summary(error))
        except Exception as error:
            return EagerRun(raised=f"{type(error).__name__}: {messages.summary(error)}")

    def dropped_asserts(self, own_only: bool = False) -> list[str]:
        return []


def trace(program: Program, case_id: str, device: str) -> TracedJax | None:
    """Returns None for a plain function that turns out to call TensorFlow."""
    try:
        return TracedJax(Trace(program, case_id, device))
    except Exception as error:
        if is_jax(program) or "/tensorflow/" not in "".join(traceback.format_exception(error)):
            raise
        return None
