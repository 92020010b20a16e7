"""What a case owes on one platform under one config. It is settled before any worker starts."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from xla_golden.cases.declarations import Declarations
from xla_golden.cases.settings import HloMode


class Check(enum.StrEnum):
    """A comparison that a result can owe."""

    #: The freshly built inputs and weights, with the recorded ones.
    DATA = "data"
    LOWERED_HLO = "lowered-hlo"
    #: The compiled program's outputs, with the golden's.
    OUTPUTS = "outputs"
    OPTIMIZED_HLO = "optimized-hlo"
    #: The HLO, with the rules in the case's `expect=`.
    HLO_EXPECTATION = "hlo-expectation"
    #: The counted costs, with their limits on growth.
    COST = "cost"
    #: The peak memory, with the case's `capacity=`.
    CAPACITY = "capacity"
    #: Eager TensorFlow's outputs, with the golden's.
    EAGER = "eager"
    #: The outputs of the program's `same_as`, with the golden's. Only the builder knows of it.
    SAME_AS = "same-as"
    #: A run's time, with that of `bench --baseline`.
    TIME = "time"


@dataclass(frozen=True)
class Toolchain:
    """What computed an answer, as far as an `xg.Known` can be limited to it."""

    #: Such as "tensorflow 2.22.0".
    compiler: str = ""
    architecture: str = ""


@dataclass(frozen=True)
class Owed:
    case: str
    platform: str
    config: str
    #: The comparisons to make. Each maps to the setting that allows it to be left out, if any.
    checks: Mapping[Check, str] = field(default_factory=dict)
    declarations: Declarations = field(default_factory=Declarations)
    hlo: HloMode = "strict"
    #: Whether the platform must take the case, and may not skip it.
    required: bool = False
    #: False for a case that is only compiled, whose costs are limited by default.
    has_data: bool = True
