"""Programs that a capture's command compiled, which are lowered already."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from xla_golden.cases.program import Program
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import HloText, Lowered

#: Starts the name of an input that only stands for the real values of a constant.
DIGEST = "digest of "
#: Those of JAX's compiler options that are no flags of XLA's.
EFFORTS = (
    *("exec_time_optimization_effort", "memory_fitting_effort"),
    *("optimization_level", "memory_fitting_level"),
)
#: By name, the inputs and weights of one call.
Values = dict[str, Array | Recipe]


@dataclass(frozen=True)
class JaxModule:
    """What JAX gave to its compiler."""

    #: StableHLO's bytecode.
    code: bytes = field(repr=False)
    #: What it was lowered for: "cpu" or "gpu".
    hardware: str
    options: Mapping[str, Any]
    shardy: bool


@dataclass(frozen=True)
class Compiled:
    """One program, however many calls it had."""

    lowered: Lowered
    #: As in `Traced`.
    versions: dict[str, str]
    structure: str
    #: The constants that became parameters, and the digests of their real values.
    constants: Values
    #: TensorFlow's module, while it still has its source lines.
    with_lines: bytes = field(default=b"", repr=False)
    #: The parameters that are variables.
    weights: tuple[str, ...] = ()
    #: None where only TensorFlow's tools can print the module.
    text: HloText | None = None
    own: JaxModule | None = None
    #: The module for the golden, if it needs another.
    accurate: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Call:
    """A captured program, in the place of a `Program`'s function."""

    #: Equal for calls of the same program. It names the file of that, beside the call's.
    key: str
    compiled: Compiled
    values: Values
    #: The names of real values that the function closes over. A check holds them to the golden's.
    closed_over: frozenset[str]

    def __call__(self, *_: object) -> NoReturn:
        raise TypeError("a captured program is lowered already: Python cannot call it")


def read(file: Path) -> Call:
    key, values, closed_over = pickle.loads(file.read_bytes())
    return Call(key, pickle.loads(file.with_name(key).read_bytes()), values, closed_over)


def takes(program: Program) -> bool:
    return isinstance(program.fn, Call)
