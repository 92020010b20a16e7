"""TensorFlow and Keras programs behind the `Traced` interface."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError, XlaGoldenError
from xla_golden.frontends import jax
from xla_golden.frontends.base import USES_JAX, EagerRun, Interpret, with_runs
from xla_golden.frontends.structure import describe
from xla_golden.frontends.tensorflow import eager, lower, outline, sources
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import HloText, Lowered

VERSIONS = {"compiler": f"tensorflow {tf.__version__}", "keras": keras.__version__}


class TracedFunction:
    framework = Framework.TENSORFLOW
    versions = VERSIONS

    def __init__(self, function: Trace) -> None:
        self.function, self.program, self.data = function, function.program, function.data
        self._constants: dict[str, str] = {}

    @functools.cached_property
    def structure(self) -> str:
        return describe(self.function.function.structured_outputs, _is_tensor, _parts_of)

    def load(self, arrays: Arrays) -> None:
        self.function.load(arrays)

    def arguments_from(self, inputs: Mapping[str, Any]) -> Any:
        return self.function.nested([inputs[name] for name in self.function.input_names])

    def restore(self) -> None:
        self.function.restore()

    def lower(self) -> Lowered:
        lowered, self._constants = lower.lower(self.function)
        return with_runs(lowered, self.program, self.data)

    def fingerprint(self) -> bytes:
        return outline.of(self.function.function)

    def lowered_text(self) -> HloText:
        """Lowers a second time, since TensorFlow cannot print a proto."""
        return HloText(lower.stage(self.function, "hlo").decode(errors="replace"), self._constants)

    def line_of(self, op_name: str, op_type: str, root: Path) -> str:
        return next(iter(self.lines_of(op_name, op_type, root)), "")

    def lines_of(self, op_name: str, op_type: str, root: Path) -> list[str]:
        return self._sources.lines_of(op_name, op_type, root)

    @functools.cached_property
    def _sources(self) -> sources.Sources:
        return sources.Sources(self.function)

    def rename(self, name: str) -> str:
        return self.function.rename(name)

    def idle_names(self) -> set[str]:
        return self.function.idle_names()

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> EagerRun | None:
        return eager.run_eagerly(self.function, list(lowered.aliases), interpret)

    def dropped_asserts(self, own_only: bool = False) -> list[str]:
        return eager.dropped_asserts(self.function, own_only)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, tf.Tensor | tf.Variable)


def _parts_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, tf.experimental.ExtensionType):
        return {name: each for name, each in vars(value).items() if not name.startswith("_tf_")}
    if hasattr(value, "__tf_flatten__"):
        return dict(zip(("static", "parts"), value.__tf_flatten__(), strict=True))
    if hasattr(value, "__attrs_attrs__"):
        return {each.name: getattr(value, each.name) for each in value.__attrs_attrs__}
    return {} if isinstance(value, tf.__internal__.CompositeTensor) else None


def trace(program: Program, case_id: str, device: str) -> TracedFunction:
    try:
        return TracedFunction(Trace(program, case_id, device))
    except XlaGoldenError:
        raise
    except Exception:
        if jax.can_trace(program, case_id):
            raise CaseError(USES_JAX) from None
        raise
