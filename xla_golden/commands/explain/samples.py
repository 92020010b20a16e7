"""Makes samples: a case's whole program, and smaller ones cut from it."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.engine import tracing
from xla_golden.errors import CaseError, NoReferenceError, WorkLimitError
from xla_golden.frontends import names
from xla_golden.native import toolbox
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.numerics import dtypes
from xla_golden.numerics.compare import ALL_PRECISIONS, PRECISIONS, Expected, Precision
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos import array_literals, one_device, proto, shrinking, surgery
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import budgets
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreter
from xla_golden.store import pins, tpu_budget
from xla_golden.store.folder import Folder
from xla_golden.store.golden import Golden
from xla_golden.verdict.result import Result
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

FaultyStage = Literal["model", "lowering", "pass", "codegen", "rule"]
#: A cut can make a loop endless. This much work is some ten seconds.
_WORK_LIMIT = 10**10
_SMALL_WORK_LIMIT = 2 * 10**8
_SMALL = 200
_LOCATION = re.compile(r"^#loc.*\n| loc\([^()]*\)", re.MULTILINE)
_MOST_AS_TEXT = 10**6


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
    pass_dumps: "PassDumps | None" = field(default=None, repr=False)
    #: How the fault differs from run to run, if it does.
    varies: str | None = None
    #: The user's "file:line". For a compiler's fault, the layer and the op come before it.
    source: str | None = None
    #: For the first difference from the golden or from `same_as`: its layer, how large it is, the
    #: other side's op, and where the cause may be if `source` is not certain.
    scope: str | None = None
    difference: str | None = None
    counterpart: str | None = None
    candidates: tuple[str, ...] = ()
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
class PassDumps:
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

    def __post_init__(self) -> None:
        if self.expected and self.devices > 1:
            split = {name: each.on_several_devices() for name, each in self.expected.items()}
            object.__setattr__(self, "expected", split)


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
    #: For a refusal or a crash, what XLA itself said.
    cause: str = ""


@dataclass(frozen=True)
class FaultyOp:
    """An op on which the eager framework and the interpreter disagree."""

    type: str
    layer: str
    line: str
    #: How eager differs from the interpreter on this op alone; empty if eager raised in it.
    difference: str = ""
    sample: Sample | None = None
    #: The expression that calls the op on `inputs`.
    call: str = ""


def load_tools() -> Iterator[None]:
    enter_stage(Stage.LOADING_HLO_TOOLS, BUILD_SECONDS)
    toolbox.library()
    yield None


def whole_program(settings: Settings, listing: Listing, output: str | None) -> Iterator[Sample]:
    """Yields it from the golden if there is one, and else traced. Nothing, if it does not lower."""
    folder = Folder(settings.goldens / listing.id)
    if folder.failed_record() is None and (golden := folder.golden()):
        golden = pins.with_pinned_weights(golden, settings.root)
        if golden.sketches or tuple(golden.outputs) != golden.lowered.results:
            yield with_outline(with_expected_values(_one_run(golden, output)))
            return
        expected = {each: golden.expected(each, listing.declarations) for each in ALL_PRECISIONS}
        yield with_outline(Sample(golden.lowered, golden.data.arrays, expected))
        return
    with contextlib.suppress(CaseError):
        program = tracing.trace(settings, listing)
        enter_stage(Stage.LOWERING)
        yield with_outline(Sample(replace(program.lower(), steps=1, more=0), program.data.arrays))


def _one_run(golden: Golden, output: str | None) -> Sample:
    """Returns the one of a program's several runs that gives `output`, with that run's data."""
    lowered, runs = golden.lowered, []
    program = Interpreter().compile(lowered)
    reference.start_interpreting(lowered)

    def once(arrays: Arrays) -> Arrays:
        runs.append((arrays, program.run(arrays)))
        return runs[-1][1]

    wanted = lowered.run_all(once, golden.data.arrays).get(output or "")
    arrays = next((a for a, got in runs if any(v is wanted for v in got.values())), runs[0][0])
    result = lowered.sources().get(output or "")
    return Sample(replace(lowered, steps=1, more=0), arrays, focus=result)


def cut_down(sample: Sample, cut: Cut, judged: bool) -> Iterator[Sample]:
    """The sample after the cut, with expected values if `judged`; nothing if it does not fit."""
    reference.start_interpreting(sample.lowered)
    try:
        module, arguments = _cut(sample, cut)
        module = toolbox.flatten(module)
        arguments = [arguments[i] for i in surgery.without_unused_parameters(module)]
        if cut.kind in ("parameter", "bypass") and surgery.size(module) >= sample.size:
            return
        smaller = sample_of(module, arguments)
        if smaller.lowered.results:
            yield with_outline(with_expected_values(smaller) if judged else smaller)
    except CaseError:
        return


def with_expected_values(sample: Sample) -> Sample:
    program = Interpreter().compile(sample.lowered)
    small = (
        surgery.size(program.module) < _SMALL
        and sum(a.size for a in sample.arrays.values()) < 10**4
    )
    outputs, work, _ = program.measure(
        sample.arrays, limit=_SMALL_WORK_LIMIT if small else _WORK_LIMIT
    )
    found = budgets.measure_budgets(budgets.Trials(program, sample.arrays, work), outputs)
    expected = {
        p: Expected(outputs, found.limits[p], found.signed_zeros, candidates=found.candidates[p])
        for p in PRECISIONS
    }
    text, coarse = toolbox.text_of(sample.lowered.module), expected["bfloat16"]
    on_tpu = tpu_budget.limits(text, sample.lowered, expected["full"], coarse.limits)
    expected["tpu"] = replace(coarse, limits=on_tpu)
    return replace(sample, expected=expected)


def with_outline(sample: Sample) -> Sample:
    module = proto.load(sample.lowered.module)
    instructions = proto.entry(module).instructions
    cuts: Any = surgery.small_cuts(module)
    return replace(
        sample,
        size=surgery.size(module),
        devices=one_device.devices_of(module),
        entry=tuple((e.opcode, e.metadata.op_type, e.metadata.op_name) for e in instructions),
        cuts=tuple(Cut(*cut) for cut in cuts),
        axes=shrinking.shrinkable(module),
        elements=max(math.prod(each.shape.dimensions) for each in proto.instructions(module)),
    )


def forms_of(sample: Sample) -> Iterator[Forms]:
    module = proto.load(sample.lowered.module)
    arguments = [sample.arrays[name] for name in sample.lowered.parameters]
    literals = map(array_literals.as_text, module.host_program_shape.parameters, arguments)
    listed = (f"  arguments {{ {each} }}\n" for each in literals)
    fits = sum(each.size for each in arguments) <= _MOST_AS_TEXT
    yield Forms(
        toolbox.text_of(sample.lowered.module),
        _stablehlo(module),
        "".join(["iterations {\n", *listed, "}\n"]) if fits else "",
        tuple(
            (tuple(each.dimensions), proto.numpy_dtype(each.element_type).name)
            for each in proto.result_shapes(module)
        ),
    )


def _stablehlo(module: proto.Module) -> str:
    """Returns it without names or locations, or nothing if it cannot be converted."""
    module = surgery.without_copies(module)
    for each in proto.instructions(module):
        each.ClearField("metadata")
    try:
        return _LOCATION.sub("", toolbox.stablehlo_of(proto.dump(module)))
    except CaseError:
        return ""


def _cut(sample: Sample, cut: Cut) -> tuple[proto.Module, list[Array]]:
    module = proto.resigned(proto.load(sample.lowered.module))
    arguments = [sample.arrays[name] for name in sample.lowered.parameters]
    match cut.kind:
        case "head":
            module = surgery.with_results(module, surgery.frontier(module, cut.at))
        case "result":
            root = proto.entry(module).instructions[-1]
            wanted = root.operand_ids[cut.at] if root.opcode == "tuple" else root.id
            module = surgery.with_results(module, [wanted])
        case "tail" | "parameter":
            ids = surgery.replaceable(module, cut.at) if cut.kind == "tail" else [cut.at]
            arguments += _values(module, arguments, ids)
            module = surgery.with_parameters(module, ids)
        case "bypass":
            module = surgery.with_bypass(module, cut.at, cut.choice)
        case "open":
            module = surgery.opened(module, cut.at, cut.choice)
        case "keep-first" | "keep-last":
            keep_end = cut.kind == "keep-last"
            if not shrinking.shrink(module, cut.at, cut.choice, keep_end):
                raise CaseError("the other sizes do not follow")
            shapes = module.host_program_shape.parameters
            arguments = [
                shrinking.cropped(array, shape.dimensions, keep_end).copy()
                for array, shape in zip(arguments, shapes, strict=True)
            ]
    return module, arguments


def _values(module: proto.Module, arguments: list[Array], ids: Sequence[int]) -> list[Array]:
    """What the instructions hold; any values will do for a program beyond the interpreter."""
    if not ids:
        return []
    exposed = toolbox.flatten(surgery.with_results(module, ids))
    sample = sample_of(exposed, arguments)
    try:
        program = Interpreter().compile(sample.lowered)
        return list(program.measure(sample.arrays, limit=_WORK_LIMIT)[0].values())
    except WorkLimitError:
        raise
    except NoReferenceError:
        kinds = [
            (tuple(s.dimensions), proto.numpy_dtype(s.element_type))
            for s in proto.result_shapes(exposed)
        ]
        return [
            generate(
                Recipe(
                    "normal" if dtypes.is_inexact(dtype) else "integers",
                    shape,
                    dtype.name,
                    (0, 2),
                    0,
                )
            )
            for shape, dtype in kinds
        ]


def sample_of(module: proto.Module, arguments: Sequence[Array]) -> Sample:
    """With the names that `from_hlo` would give."""
    arrays: Arrays = {f"input.{i}": array for i, array in enumerate(arguments)}
    results = names.numbered_outputs(len(proto.result_shapes(module)))
    return Sample(Lowered(proto.dump(module), tuple(arrays), results), arrays)
