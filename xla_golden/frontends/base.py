"""The interface that every front end offers to the engine."""

from dataclasses import dataclass
from typing import Any, Protocol

from xla_golden.cases.program import Program
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import HloText, Lowered

#: The device on which goldens are lowered.
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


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


class Traced(Protocol):
    """A program that is ready to be lowered and run."""

    program: Program
    #: The inputs and weights as they were built.
    data: Data
    #: The versions that bear on the lowering: "compiler" and "keras".
    versions: dict[str, str]
    #: What a platform that traces gets beside the module; None if the module is all there is.
    function: Any

    def load(self, arrays: Arrays) -> None:
        """Makes these the inputs and weights from now on."""

    def restore(self) -> None:
        """Gives the user's variables their own values back."""

    def lower(self) -> Lowered:
        """Returns the module that the user's own call would compile."""

    def lowered_text(self) -> HloText:
        """Returns the text of the module that `lower` last gave."""

    def rename(self, name: str) -> str:
        """Removes from a layer's or an op's name what depends on the process."""

    def run_eagerly(self, lowered: Lowered) -> EagerRun | None:
        """Runs the program with no compiler. None if it comes from no framework."""

    def dropped_asserts(self) -> list[str]:
        """Returns the kinds of run-time check that the program has, and XLA leaves out."""
