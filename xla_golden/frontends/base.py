"""The interface that every front end offers to the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.lowered import HloText, Lowered, input_set_prefix

#: The device on which goldens are lowered.
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU = CPU.replace("CPU:0", "GPU:0")
USES_JAX = (
    "the function uses JAX, and a plain function is traced by TensorFlow. Wrap it: "
    "xg.Program(jax.jit(fn), inputs)"
)
#: Runs a serialized module on arguments in XLA's interpreter.
Interpret = Callable[[bytes, list[Array]], list[Array]]
#: Runs a module once in the interpreter, with the nudges of a seed, or none for 0. The function
#: gets each probe's number and its operands, and fills in the first.
ProbedRun = Callable[[int, Arrays, Callable[[int, list[Array]], None]], Arrays]


@dataclass(frozen=True)
class EagerRun:
    """The framework's own answer, op by op. One of the first three fields is set."""

    outputs: Arrays | None = None
    #: The exception that the program raised.
    raised: str = ""
    #: Why there is no eager answer to be had.
    unavailable: str = ""
    #: The kinds of op that have no eager kernel, and were each run alone through XLA.
    borrowed: tuple[str, ...] = ()
    #: Whether it took apart a function that an ordinary eager call would have compiled.
    calls_compiled: bool = False


@dataclass(frozen=True)
class EagerOp:
    """One op of such a run, with what it took and gave."""

    type: str
    function: Callable[..., Any]
    inputs: list[Any]
    outputs: list[Array]
    #: The layer or scope that ran it, and the user's line; either may be empty.
    layer: str
    line: str
    #: Gives the same call as TensorFlow code, on a list `inputs`. Empty for JAX's ops.
    code: Callable[[], str] = str


def with_runs(lowered: Lowered, program: Program, data: Data) -> Lowered:
    """Adds the program's steps and further input sets to its module."""
    for prefix in map(input_set_prefix, range(len(program.more))):
        for name in (n.removeprefix(prefix) for n in data.inputs if n.startswith(prefix)):
            same = data.inputs[name].tobytes() == data.inputs[prefix + name].tobytes()
            if name not in lowered.parameters and not same:
                raise CaseError(
                    f"the value of '{name}' is compiled into the program, as a size is, so it must "
                    "be the same in more=. Make a case for each value with params="
                )
    if program.steps > 1 and not lowered.aliases:
        raise CaseError("the program updates no variable, so further steps would only repeat it")
    return replace(lowered, steps=program.steps, more=len(program.more))


class Traced(Protocol):
    """A program that is ready to be lowered and run."""

    program: Program
    framework: Framework
    #: The inputs and weights as they were built.
    data: Data
    #: The versions that bear on the lowering: "compiler" and "keras".
    versions: dict[str, str]
    #: The tree of its outputs, from `structure.describe`. Empty for a single array or a module.
    structure: str
    #: What a platform that traces gets beside the module; None if the module is all there is.
    function: Any

    def load(self, arrays: Arrays) -> None:
        """Makes these the inputs and weights from now on."""

    def restore(self) -> None:
        """Gives the user's variables their own values back."""

    def lower(self) -> Lowered:
        """Returns the module that the user's own call would compile."""

    def fingerprint(self) -> bytes:
        """Returns bytes that change with the program, also one that cannot be lowered."""

    def lowered_text(self) -> HloText:
        """Returns the text of the module that `lower` last gave."""

    def line_of(self, op_name: str, op_type: str, root: Path) -> str:
        """Returns the user's "file:line" behind an instruction's metadata; empty if unknown."""

    def rename(self, name: str) -> str:
        """Removes from a layer's or an op's name what depends on the process."""

    def idle_names(self) -> set[str]:
        """Returns the names of the layers and variables that exist beside the program's own."""

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> EagerRun | None:
        """Runs the program with no compiler. None if it cannot or must not run that way.

        With `interpret`, the run is slower and surer: ops that add up many terms do so in a higher
        precision, and those that need XLA are given to it, so that no miscompile can reach them.
        """

    def dropped_asserts(self, own_only: bool = False) -> list[str]:
        """Returns the kinds of run-time check that the program has, and XLA leaves out.

        `own_only` leaves out those inside the framework's functions, which no user can remove.
        """


@runtime_checkable
class StoresAnotherModule(Protocol):
    """A traced program whose golden may need another module than the one that `lower` gives."""

    def to_store(
        self, lowered: Lowered, runs: Callable[[Lowered], ProbedRun], arrays: Arrays
    ) -> Lowered:
        """Returns one with accurate linear algebra, and the answers of callbacks on these data."""


@runtime_checkable
class HasArguments(Protocol):
    """A traced program that is a Python function, so that another can take its arguments."""

    def arguments_from(self, inputs: Mapping[str, Any]) -> Sequence[Any]:
        """Returns what `Program.call` takes, with these values in the places of the inputs."""


@runtime_checkable
class HasStacks(Protocol):
    """A traced program that knows its ops' lines, where its module does not."""

    def lines_of(self, op_name: str, op_type: str, root: Path) -> Sequence[str]:
        """Returns what `line_of` does, and then the user's lines that called that one."""


@runtime_checkable
class UsesStoredData(Protocol):
    """A traced program whose inputs and weights are the golden's, whatever they were this time."""

    def use_stored(self, stored: Data) -> None:
        """Puts each stored array into `data`, in the place of the one with its name and shape."""

    def drop_second_run(self) -> None:
        """Takes out of `data` the further inputs that the front end has made up, if any."""


class BareModule:
    """The part of `Traced` that is the same for every program with no Python function."""

    def load(self, arrays: Arrays) -> None:
        """Does nothing: each run is handed its data."""

    def restore(self) -> None:
        """Does nothing: a module has no variables."""

    def rename(self, name: str) -> str:
        return name

    def idle_names(self) -> set[str]:
        return set()

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> None:
        return None

    def dropped_asserts(self, own_only: bool = False) -> list[str]:
        return []
