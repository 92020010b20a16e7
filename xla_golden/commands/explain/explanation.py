"""Where a failing case goes wrong, and the values that the search for it passes around."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.numerics.compare import Expected, Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.result import Result

FaultyStage = Literal["model", "lowering", "pass", "codegen", "rule"]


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
    #: The module as that pass took it and left it. Too long for the JSON report.
    around: "AroundPass | None" = field(default=None, repr=False)
    #: How the fault differs from run to run, if it does.
    varies: str | None = None
    #: The Keras layer or TensorFlow op, and the user's line where it is known.
    source: str | None = None
    #: XLA_FLAGS under which the case was seen to pass.
    workaround: str | None = None
    #: The path of the reduced HLO file.
    reproducer: str | None = None
    #: Instructions before and after the reduction.
    sizes: tuple[int, int] | None = None
    #: Elements of the largest array, before and after its axes were shortened.
    elements: tuple[int, int] | None = None
    #: The path of a script that was seen to show the fault with only TensorFlow or JAX.
    script: str | None = None
    compiles: int = 0
    #: What could not be established, or was left out.
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class AroundPass:
    """HLO text from the compiler's dumps."""

    before: str
    #: Empty if the pass did not finish.
    after: str = ""
    #: The change, in words and as a bounded diff.
    diff: str = ""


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
    #: The size of each group of axes that could be shorter, by the group's number.
    axes: Mapping[int, int] = field(default_factory=dict, repr=False)
    #: Of its largest array.
    elements: int = 0
    #: The one output that is judged, where others may be wrong for another reason.
    focus: str | None = None
    #: How many devices its shardings speak of.
    devices: int = 1


@dataclass(frozen=True)
class Forms:
    """A sample as other tools take it."""

    hlo: str
    #: Empty if it cannot be converted.
    stablehlo: str
    #: Its arguments for `run_hlo_module`, as a text proto. Empty if they are too large.
    literals: str
    #: The shape and NumPy type of each result.
    results: tuple[tuple[tuple[int, ...], str], ...]


@dataclass(frozen=True)
class Cut:
    kind: Literal[
        "flatten",
        "head",
        "result",
        "tail",
        "parameter",
        "bypass",
        "open",
        "keep-first",
        "keep-last",
    ]
    #: A count, an instruction's id or a group of axes, by kind.
    at: int = 0
    #: An operand, a branch, a number of steps or an axis's new size, by kind.
    choice: int = 0


@dataclass(frozen=True)
class Symptom:
    """How a sample fails."""

    kind: str
    message: str
    #: For `outputs`, each wrong output's own message.
    outputs: Mapping[str, str] = field(default_factory=dict)
    #: For `outputs`, what the compiled program gave.
    got: Arrays = field(default_factory=dict, repr=False, compare=False)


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
