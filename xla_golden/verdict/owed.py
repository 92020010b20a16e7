"""What a case owes on one platform under one config. It is settled before any worker starts."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from xla_golden.cases.declarations import Declarations
from xla_golden.cases.settings import HloMode, Settings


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
    #: Eager TensorFlow's outputs, with the golden's.
    EAGER = "eager"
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
    toolchain: Toolchain = field(default_factory=Toolchain)
    #: The name of the platform's target, if it has one.
    target: str | None = None
    hlo: HloMode = "strict"
    #: Whether the platform must take the case: its target is required, or has a snapshot of it.
    required: bool = False


def checks_owed(
    settings: Settings,
    *,
    traces: bool,
    runs: bool,
    keeps_snapshot: bool,
    required: bool,
    has_rules: bool = False,
) -> dict[Check, str]:
    """Lists the comparisons for a platform that does or does not trace, run and keep a snapshot."""
    hlo_off = "the hlo setting is off" if settings.hlo == "off" else ""
    optional = "" if required else "there is no snapshot, and the target is not required"
    unkept = "" if keeps_snapshot else "no snapshot is kept for this platform and config"
    rows = (
        (Check.DATA, traces, ""),
        (Check.LOWERED_HLO, True, hlo_off),
        (Check.OUTPUTS, runs, ""),
        (Check.OPTIMIZED_HLO, keeps_snapshot, hlo_off or optional),
        (Check.HLO_EXPECTATION, has_rules, ""),
        (Check.COST, bool(settings.max_growth), unkept or optional),
        (Check.EAGER, traces, ""),
    )
    return {check: waiver for check, applies, waiver in rows if applies}
