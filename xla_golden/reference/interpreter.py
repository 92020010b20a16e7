"""The interpreter behind the `Backend` interface."""

from dataclasses import dataclass

from xla_golden.backends.base import Target
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import proto
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import binding


class Interpreter:
    device = None

    def __init__(self) -> None:
        from xla_golden.frontends.tensorflow.traced import VERSIONS

        self.target = Target(None, VERSIONS["compiler"])
        binding.library()

    def self_test(self) -> None:
        """The interpreter takes no flags."""

    def compile(self, lowered: Lowered, trace: object = None) -> "Interpreted":
        return Interpreted(lowered, binding.prepare(lowered.module))


@dataclass(frozen=True)
class Interpreted:
    lowered: Lowered
    #: The module after the interpreter's passes; `dataclasses.replace` it to run a rewrite.
    module: proto.Module

    def run(self, arrays: Arrays) -> Arrays:
        return self.measure(arrays)[0]

    def measure(
        self, arrays: Arrays, noise: binding.Noise | None = None, limit: int = 0
    ) -> tuple[Arrays, int]:
        """The outputs, and the work that they took."""
        arguments = [arrays[name] for name in self.lowered.parameters]
        evaluation = binding.evaluate(self.module, arguments, noise, limit)
        return dict(zip(self.lowered.results, evaluation.results, strict=True)), evaluation.work

    def optimized(self) -> None:
        return None
