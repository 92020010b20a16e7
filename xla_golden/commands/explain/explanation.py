"""Where a failing case goes wrong, and the values that the search for it passes around."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.numerics.compare import Expected, Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.result import Result

FaultyStage = Literal["model", "lowering", "pass", "codegen"]


@dataclass(frozen=True)
class Explanation:
    stage: FaultyStage
    #: Why that stage, in a sentence or two.
    cause: str
    #: XLA's name for the guilty pass.
    pass_name: str | None = None
    #: Whether the fault went away when compiling without that pass.
    confirmed: bool | None = None
    #: What the guilty pass did to the program.
    diff: str = ""
    #: The Keras layer or TensorFlow op, and the user's line where it is known.
    source: str | None = None
    #: XLA_FLAGS under which the case was seen to pass.
    workaround: str | None = None
    #: The path of the reduced HLO file.
    reproducer: str | None = None
    #: Instructions before and after the reduction.
    sizes: tuple[int, int] | None = None
    compiles: int = 0
    #: What could not be established, or was left out.
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class Explained:
    result: Result
    #: None if there is no fault to explain.
    explanation: Explanation | None = None
    interrupted: bool = False


@dataclass(frozen=True)
class Sample:
    """A module with its arguments, and the interpreter's answer if it has one."""

    lowered: Lowered
    arrays: Arrays
    #: By the precision of the platform's matmuls.
    expected: Mapping[Precision, Expected] | None = None
    #: Of the whole module.
    size: int = 0
    #: The opcode, op type and op name of each instruction of the entry computation.
    entry: tuple[tuple[str, str, str], ...] = field(default=(), repr=False)
    #: The single cuts that fit it.
    cuts: tuple["Cut", ...] = field(default=(), repr=False)
    #: The one output that is judged, where others may be wrong for another reason.
    focus: str | None = None


@dataclass(frozen=True)
class Cut:
    kind: Literal["flatten", "head", "result", "tail", "parameter", "bypass", "open"]
    #: A count or an instruction's id, by kind.
    at: int = 0
    choice: int = 0


@dataclass(frozen=True)
class Symptom:
    """How a sample fails."""

    kind: str
    message: str
    #: For `outputs`, each wrong output's own message.
    outputs: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FaultyOp:
    """An op on which eager TensorFlow and the interpreter disagree."""

    type: str
    layer: str
    line: str
    #: How eager differs from the interpreter on this op alone; empty if eager raised in it.
    difference: str = ""
    sample: Sample | None = None
    #: The expression that calls the op on `inputs`.
    call: str = ""
