"""Rules about a case's HLO. Unlike a snapshot, a rule is not renewed by `record`."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from xla_golden.cases.limits import MESH, Names, admits, as_names
from xla_golden.errors import suggestion
from xla_golden.hlo import Module, counting
from xla_golden.numerics import dtypes

_STAGES = ("optimized", "lowered")


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Where a rule holds. An empty limit means "all", and "!name" leaves one out."""

    stage: Literal["optimized", "lowered"] = "optimized"
    platforms: Names = ()
    configs: Names = ()

    def __post_init__(self) -> None:
        if self.stage not in _STAGES:
            raise ValueError(
                f"there is no stage {self.stage!r}. {suggestion(str(self.stage), _STAGES)}"
            )
        for name in ("platforms", "configs"):
            object.__setattr__(self, name, as_names(getattr(self, name)))

    def applies(self, platform: str, config: str, optimizes: bool) -> bool:
        """`optimizes` says whether the platform has optimized HLO, as the interpreter has not."""
        has_stage = optimizes or self.stage == "lowered"
        # Under `mesh-N` it is not the user's program, so only a rule that names that config counts.
        wanted = config in self.configs if MESH.fullmatch(config) else admits(self.configs, config)
        return has_stage and admits(self.platforms, platform) and wanted

    def _spelled(self, call: str, *arguments: str, **named: object) -> str:
        named |= {"stage": None if self.stage == "optimized" else self.stage}
        named |= {"platforms": list(self.platforms) or None, "configs": list(self.configs) or None}
        given = (f"{key}={value!r}" for key, value in named.items() if value is not None)
        return f"xg.{call}({', '.join([*arguments, *given])})"


@dataclass(frozen=True)
class Count(Scope):
    """Bounds the number of instructions with an opcode, or with any if that is "*".

    With `dtype`, only those count whose result has that element type.
    """

    opcode: str
    _: KW_ONLY
    exactly: int | None = None
    at_most: int | None = None
    at_least: int | None = None
    #: Such as "float64" or "f64". It is kept in HLO's spelling.
    dtype: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.opcode == "get-tuple-element":
            raise ValueError("the review form writes get-tuple-element as %x#2, so none is counted")
        if self.opcode not in (counting.ANY_OPCODE, *counting.OPCODES):
            raise ValueError(
                f"HLO has no opcode {self.opcode!r}. "
                + suggestion(str(self.opcode), counting.OPCODES)
            )
        if self.dtype is not None:
            object.__setattr__(self, "dtype", _element_type(self.dtype))
        self._require_bounds_that_can_fail()

    def _require_bounds_that_can_fail(self) -> None:
        for bound in (self.exactly, self.at_most, self.at_least):
            if bound is not None and (type(bound) is not int or bound < 0):
                raise ValueError(f"a count is a whole number from 0, not {bound!r}")
        if self.exactly is not None and (self.at_most, self.at_least) != (None, None):
            raise ValueError(f"{self} has exactly= and another bound; keep one")
        if self.exactly is None and self.at_most is None and not self.at_least:
            raise ValueError(f"{self} cannot fail; give exactly=, at_most= or at_least= above 0")
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise ValueError(f"{self} cannot hold: at_least= is above at_most=")

    def allows(self, count: int) -> bool:
        too_many = self.at_most is not None and count > self.at_most
        return self.exactly in (None, count) and count >= (self.at_least or 0) and not too_many

    def __str__(self) -> str:
        named = {key: getattr(self, key) for key in ("dtype", "exactly", "at_least", "at_most")}
        return self._spelled("Count", repr(self.opcode), **named)


@dataclass(frozen=True)
class Rule(Scope):
    """A function of the parsed module, which returns whether the rule holds, or asserts that."""

    function: Callable[[Module], object]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise TypeError(f"xg.Rule takes a function of the module, got {self.function!r}")

    def named(self) -> "NamedRule":
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return NamedRule(name, stage=self.stage, platforms=self.platforms, configs=self.configs)


@dataclass(frozen=True)
class NamedRule(Scope):
    """What a golden keeps of a `Rule`, since it holds no Python."""

    name: str

    def __str__(self) -> str:
        return self._spelled("Rule", self.name)


Expectation = Count | Rule | Callable[[Module], object]


def counts_and_rules(
    given: Expectation | Iterable[Expectation],
) -> tuple[tuple[Count, ...], tuple[Rule, ...]]:
    """Sorts what `expect=` was given. A bare function is a rule about all optimized HLO."""
    listed = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, Count | Rule) or callable(each) for each in listed):
        raise TypeError(
            f"expect= takes an xg.Count, an xg.Rule, a function or a list of them, got {given!r}"
        )
    others = (each for each in listed if not isinstance(each, Count))
    return (
        tuple(each for each in listed if isinstance(each, Count)),
        tuple(each if isinstance(each, Rule) else Rule(each) for each in others),
    )


def _element_type(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else dtypes.resolve(dtype).name
    known = counting.ELEMENT_TYPES
    if name not in (*known, *known.values()):
        raise ValueError(f"HLO has no element type {name!r}. {suggestion(name, known)}")
    return known.get(name, name)
