"""Cuts a failing module down while it keeps failing in the same way."""

import math
from collections.abc import Callable
from typing import Literal

from xla_golden.commands.explain import samples
from xla_golden.commands.explain.experiments import Experiments, same_failure
from xla_golden.commands.explain.explanation import Cut, Sample, Symptom


class Reduction:
    """`best` always fails, so the search can stop at any moment."""

    def __init__(self, experiments: Experiments, sample: Sample, symptom: Symptom) -> None:
        self.best, self.symptom = sample, symptom
        #: Where the search stands. Opening a loop can make it larger than `best` for a while.
        self._current, self._symptom = sample, symptom
        #: The opcode, op type and op name of the first instruction that goes wrong.
        self.place: tuple[str, str, str] | None = None
        #: Of the largest array, before any axis is shortened.
        self.elements = sample.elements
        #: Each sample that `best` took the place of, the last one first.
        self.earlier: list[tuple[Sample, Symptom]] = []
        self._experiments = experiments
        self._tried: set[bytes] = set()

    def run(self) -> None:
        whole = self._current
        results = whole.lowered.results
        # The other outputs go first, and with them any fault that is theirs alone.
        alone = whole.focus and self._try(whole, Cut("result", results.index(whole.focus)))
        if not alone and not self._try(whole, Cut("flatten")):
            return
        self._narrow()
        position = 0
        while position < len(self._current.cuts) and not self._experiments.exhausted:
            cut = self._current.cuts[position]
            if not self._try(self._current, cut):
                position += 1
            elif cut.kind == "open":  # the fault is inside: look for it there
                self._narrow()
                position = 0
        self._shrink()

    def _shrink(self) -> None:
        """Shortens each group of axes, the longest first."""
        self._current, self._symptom = self.best, self.symptom
        self.elements, done = self.best.elements, set[int]()
        while left := {group: n for group, n in self._current.axes.items() if group not in done}:
            done.add(group := max(left, key=left.__getitem__))
            too_short = self._shorten("keep-first", group, left[group])
            # What the fault needs may be the last elements, and not their number.
            if too_short >= self._current.devices and self._try(
                self._current, Cut("keep-last", group, too_short)
            ):
                self._shorten("keep-last", group, too_short)

    def _shorten(self, kind: Literal["keep-first", "keep-last"], group: int, failing: int) -> int:
        """Finds the least size that fails, to within a tenth. Returns the largest that does not."""
        # With fewer elements than devices, it could be another fault.
        whole, passing, size = self._current, self._current.devices - 1, self._current.devices
        while passing < size < failing and failing > 1.1 * passing:
            if self._try(whole, Cut(kind, group, size)):
                failing = size
            else:
                passing = size
            # Most faults need only a few elements, and a few need many thousands.
            size = 2 if passing == 1 else max(passing + 1, math.isqrt(passing * failing))
        return passing

    def _narrow(self) -> None:
        """Drops what comes after the first wrong value, then what comes before its causes.

        Every step is compiled and run, so a fault that exposing a value hides is never lost.
        """
        whole = self._current
        count = self._bisect(len(whole.entry), 0, lambda n: self._try(whole, Cut("head", n)))
        if not self._experiments.exhausted:
            computed = [each for each in whole.entry[:count] if each[2] and "XLA_" not in each[2]]
            self.place = computed[-1] if computed else whole.entry[count - 1]
        head = self._current
        wrong = [i for i, name in enumerate(head.lowered.results) if name in self._symptom.outputs]
        for index in reversed(wrong or range(len(head.lowered.results))):
            if len(head.lowered.results) == 1 or self._try(head, Cut("result", index)):
                break
        single = self._current
        self._bisect(0, len(single.entry), lambda n: self._try(single, Cut("tail", n)))

    def _bisect(self, failing: int, passing: int, fails: Callable[[int], bool]) -> int:
        while abs(failing - passing) > 1 and not self._experiments.exhausted:
            middle = (failing + passing) // 2
            if fails(middle):
                failing = middle
            else:
                passing = middle
        return failing

    def _try(self, sample: Sample, cut: Cut) -> bool:
        if self._experiments.exhausted:
            return False
        self._experiments.say(f"Reducing: {self.best.size} instructions")
        smaller = self._experiments.ask(
            samples.cut_down, sample, cut, self._symptom.kind == "outputs"
        )
        if smaller is None or smaller.lowered.module in self._tried:
            return False
        if smaller.lowered.module == self._current.lowered.module:
            return True
        if not same_failure(symptom := self._experiments.attempt(smaller), self._symptom):
            self._tried.add(smaller.lowered.module)
            return False
        assert symptom is not None
        self._current, self._symptom = smaller, symptom
        if smaller.size <= self.best.size:
            self.earlier.insert(0, (self.best, self.symptom))
            self.best, self.symptom = smaller, symptom
        return True
