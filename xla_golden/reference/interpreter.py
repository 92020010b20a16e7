"""The interpreter behind the `Backend` interface."""

from dataclasses import dataclass, replace
from typing import NamedTuple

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


class Measured(NamedTuple):
    outputs: Arrays
    work: int
    #: The branches of conditionals that no run took, in words.
    unreached: list[str]


@dataclass(frozen=True)
class Interpreted:
    lowered: Lowered
    #: The module after the interpreter's passes; `dataclasses.replace` it to run a rewrite.
    module: proto.Module
    on_probe: binding.OnProbe | None = None

    def run(self, arrays: Arrays, noise: binding.Noise | None = None) -> Arrays:
        """Runs the module once, as any backend does."""
        return self._evaluated(arrays, noise, 0)[0]

    def measure(
        self, arrays: Arrays, noise: binding.Noise | None = None, limit: int = 0
    ) -> Measured:
        """Makes all the program's runs. `limit` is for the work of each."""
        evaluations: list[tuple[int, set[str]]] = []

        def once(given: Arrays) -> Arrays:
            varied = noise and replace(noise, seed=noise.seed + 0x9E37 * len(evaluations))
            # A float64 rewrite gives wider variables than it takes.
            same = {
                n: given[n].astype(arrays[n].dtype, copy=False)
                for n in self.lowered.aliases.values()
            }
            outputs, evaluation = self._evaluated({**given, **same}, varied, limit)
            evaluations.append((evaluation.work, set(evaluation.unreached)))
            return outputs

        outputs = self.lowered.run_all(once, arrays)
        works, unreached = zip(*evaluations, strict=True)
        return Measured(outputs, sum(works), sorted(set.intersection(*unreached)))

    def _evaluated(
        self, arrays: Arrays, noise: binding.Noise | None, limit: int
    ) -> tuple[Arrays, binding.Evaluation]:
        arguments = [arrays[name] for name in self.lowered.parameters]
        evaluation = binding.evaluate(self.module, arguments, noise, limit, on_probe=self.on_probe)
        return dict(zip(self.lowered.results, evaluation.results, strict=True)), evaluation

    def optimized(self) -> None:
        return None
