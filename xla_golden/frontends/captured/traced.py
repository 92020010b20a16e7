"""Captured programs behind the `Traced` interface. They have no eager answer."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.frontends.base import BareModule, ProbedRun
from xla_golden.frontends.captured import DIGEST, Call, Values
from xla_golden.hlo import source_lines
from xla_golden.native import toolbox
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.numerics.generate import seed_of, shared
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import HloText, Lowered, input_set_prefix

_SECOND = input_set_prefix(0)


class CapturedProgram(BareModule):
    def __init__(self, program: Program, call: Call) -> None:
        self.program, self._key, self._compiled = program, call.key, call.compiled
        self.versions, self.structure = call.compiled.versions, call.compiled.structure
        self.framework, self.function = Framework.of(self.versions["compiler"]), call.compiled.own
        self._closed_over, used = call.closed_over, set(call.compiled.lowered.parameters)
        taken = {n: each for n, each in call.values.items() if n.removeprefix(DIGEST) in used}
        values = taken | call.compiled.constants
        if b"while" not in call.compiled.lowered.module:  # which might not end on other values
            values |= _livelier(taken)
        recipes = {name: each for name, each in values.items() if isinstance(each, Recipe)}
        arrays = {name: shared(e) if isinstance(e, Recipe) else e for name, e in values.items()}
        self._use(arrays, recipes)

    def use_stored(self, stored: Data) -> None:
        self.drop_second_run()
        arrays, recipes = dict(self.data.arrays), dict(self.data.recipes)
        for name, old in stored.arrays.items():
            fresh = arrays.get(name.removeprefix(_SECOND))
            fits = fresh is not None and dtypes.describe(fresh) == dtypes.describe(old)
            if fits and not name.startswith(DIGEST) and name not in self._closed_over:
                arrays[name] = old
                recipes.pop(name, None)
                recipes |= {name: stored.recipes[name]} if name in stored.recipes else {}
        self._use(arrays, recipes)

    def drop_second_run(self) -> None:
        arrays = {name: e for name, e in self.data.arrays.items() if not name.startswith(_SECOND)}
        self._use(arrays, {name: e for name, e in self.data.recipes.items() if name in arrays})

    def _use(self, arrays: Arrays, recipes: dict[str, Recipe]) -> None:
        weights = {name: arrays[name] for name in self._compiled.weights}
        self.data = Data(
            {n: each for n, each in arrays.items() if n not in weights}, weights, recipes
        )

    def lower(self) -> Lowered:
        has_second = any(name.startswith(_SECOND) for name in self.data.inputs)
        return replace(self._compiled.lowered, more=int(has_second))

    def to_store(
        self, lowered: Lowered, runs: Callable[[Lowered], ProbedRun], arrays: Arrays
    ) -> Lowered:
        return replace(lowered, module=self._compiled.accurate or lowered.module)

    def fingerprint(self) -> bytes:
        return self._key.encode()

    def lowered_text(self) -> HloText:
        return self._compiled.text or HloText(toolbox.text_of(self._compiled.lowered.module))

    def line_of(self, op_name: str, op_type: str, root: Path) -> str:
        own = self._compiled.text or HloText(toolbox.text_of(self._compiled.with_lines))
        return source_lines.of_op(own.text, op_name, root)


def _livelier(values: Values) -> Values:
    """Returns what a second run takes in the place of zeros, such as a state before its first step.

    Those would hide whatever the program does with them.
    """
    real = {name: each for name, each in values.items() if not isinstance(each, Recipe)}
    zeros = {name: each for name, each in real.items() if each.size and not each.any()}
    floats: Values = {
        _SECOND + name: Recipe("uniform", each.shape, each.dtype.name, (0.25, 0.75), seed_of(name))
        for name, each in zeros.items()
        if dtypes.is_inexact(each.dtype)
    }
    counts = {n: e for n, e in zeros.items() if e.dtype.kind in "iu" and not e.ndim}
    return floats | {_SECOND + name: np.ones_like(each) for name, each in counts.items()}


def trace(program: Program, case_id: str, device: str) -> CapturedProgram:
    assert isinstance(program.fn, Call)
    return CapturedProgram(program, program.fn)
