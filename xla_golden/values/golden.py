"""What is recorded for a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.values.declarations import Declarations
from xla_golden.values.finding import Finding
from xla_golden.values.lowered import Arrays, Lowered
from xla_golden.values.recipe import Recipe

#: What a platform does with the operands of float32 dots and convolutions.
Precision = Literal["full", "tf32", "bfloat16"]
PRECISIONS: tuple[Precision, ...] = ("full", "tf32", "bfloat16")


@dataclass(frozen=True)
class Pin:
    """Where a weight's bytes are in a model's own file."""

    #: The file's name, without its folder.
    file: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    digest: str


@dataclass(frozen=True)
class Data:
    """A program's inputs and weights, by name. No name is in both."""

    inputs: Arrays
    weights: Arrays
    #: How the generated ones among them are made.
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    #: Weights that a golden does not hold. They are absent from `weights` until they are read.
    pins: Mapping[str, Pin] = field(default_factory=dict)

    @property
    def arrays(self) -> Arrays:
        return {**self.inputs, **self.weights}


@dataclass(frozen=True)
class Budgets:
    """How far rounding may move each element of each output."""

    #: Per precision and output, the distance allowed from the expected value. An infinite
    #: one marks an element that rounding turns into NaN or infinity, or back.
    limits: Mapping[Precision, Arrays]
    #: The outputs whose zeros have the same sign under any compiler.
    signed_zeros: tuple[str, ...] = ()
    #: The interpreter runs behind them, in words.
    method: str = ""


@dataclass(frozen=True)
class Golden:
    data: Data
    lowered: Lowered
    #: The lowered program in review form.
    hlo: str = field(repr=False)
    outputs: Arrays
    budgets: Budgets
    #: What `record` found that a check repeats: `lowering` and `weak-golden`.
    findings: tuple[Finding, ...]
    declarations: Declarations
    #: The versions that recorded it, and whether eager TensorFlow was compared.
    provenance: Mapping[str, str]


@dataclass(frozen=True)
class Refusal:
    """Stands in for the golden of a program that has no reference."""

    finding: Finding
    declarations: Declarations
