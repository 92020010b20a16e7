"""A backend of another package: PJRT's CPU client, with its results scaled."""

from dataclasses import dataclass

from xla_golden.backends.base import Executable, Target
from xla_golden.backends.pjrt import backend


class Outside:
    target = Target("outside", "outside 1.0")
    device = None

    def __init__(self, factor):
        self._inner, self._factor = backend.cpu(), float(factor)

    def self_test(self):
        self._inner.self_test()

    def compile(self, lowered, trace=None):
        return Scaled(self._inner.compile(lowered), self._factor)


@dataclass
class Scaled:
    inner: Executable
    factor: float

    def run(self, arrays):
        return {name: value * self.factor for name, value in self.inner.run(arrays).items()}

    def optimized(self):
        return self.inner.optimized()
