"""HLO and StableHLO files behind the `Traced` interface. They have no eager answer."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.frontends.base import Interpret, Traced, with_runs
from xla_golden.frontends.hlo_files import HloFile
from xla_golden.frontends.tensorflow import lower, names, private
from xla_golden.frontends.tensorflow.inputs import Inputs
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.frontends.tensorflow.traced import VERSIONS, TracedFunction
from xla_golden.native import toolbox
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import canonical, proto
from xla_golden.protos.lowered import HloText, Lowered
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_MAIN = re.compile(r"func\.func\s+(?:public\s+)?@main\s*\((?:.|\n)*?\)\s*->(.*?)\{\s*$", re.M)
_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)(complex<\w+>|\w+)")
_MLIR_TYPES = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}


def trace(program: Program, case_id: str, device: str) -> Traced:
    file = program.fn
    assert isinstance(file, HloFile)
    if file.form == "stablehlo":
        function = Trace(replace(program, fn=_stablehlo_function(file)), case_id, device)
        return _CalledModule(function)
    enter_stage(Stage.LOADING_HLO_TOOLS, BUILD_SECONDS)
    toolbox.library()
    enter_stage(Stage.READING_HLO_FILE)
    text = file.form == "hlo"
    module = toolbox.parse(file.content.decode()) if text else proto.load_either(file.content)
    return _BareModule(program, case_id, module)


class _CalledModule(TracedFunction):
    """StableHLO, which a TensorFlow function calls."""

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> None:
        return None


class _BareModule:
    """HLO, which has nothing to lower."""

    framework = Framework.TENSORFLOW
    versions = VERSIONS
    function = None

    def __init__(self, program: Program, case_id: str, module: proto.Module) -> None:
        inputs = Inputs(program.inputs, case_id)
        self.program, self.data = program, inputs.with_more(program.more, case_id)
        lower.refuse_stateful_random_ops(module)
        canonical.canonicalize(module, str)
        shapes = module.host_program_shape.parameters
        if any(
            proto.type_name(s) in ("TUPLE", "TOKEN")
            for s in (*shapes, *proto.result_shapes(module))
        ):
            raise CaseError("the module takes a tuple or gives a nested one; make them flat")
        wanted = [
            f"{proto.numpy_dtype(s.element_type).name}[{','.join(map(str, s.dimensions))}]"
            for s in shapes
        ]
        if (given := list(map(dtypes.describe, inputs.data.inputs.values()))) != wanted:
            raise CaseError(f"the module takes {wanted}, and from_hlo was given {given}")
        results = names.numbered_outputs(len(proto.result_shapes(module)))
        aliases = {
            results[next(iter(alias.output_shape_index), 0)]: inputs.names[alias.parameter_number]
            for alias in module.input_output_alias.entries
        }
        self._lowered = Lowered(proto.dump(module), tuple(inputs.names), results, aliases)

    def load(self, arrays: Arrays) -> None:
        """Does nothing: each run is handed its data."""

    def restore(self) -> None:
        """Does nothing: a module has no variables."""

    def lower(self) -> Lowered:
        return with_runs(self._lowered, self.program, self.data)

    def lowered_text(self) -> HloText:
        return HloText(toolbox.text_of(self._lowered.module))

    def rename(self, name: str) -> str:
        return name

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> None:
        return None

    def dropped_asserts(self, own_only: bool = False) -> list[str]:
        return []


def _stablehlo_function(file: HloFile) -> Callable[..., Any]:
    """A TensorFlow function that calls the module, so that it lowers like any other."""
    text = file.content.decode(errors="replace")
    main = _MAIN.search(text)
    results = _TENSOR.findall(main[1]) if main else []
    if not results or any("?" in sizes for sizes, _ in results):
        raise CaseError(f"{file.name} needs a `func.func @main` with results of static shapes")
    shapes = [[int(size) for size in sizes.split("x") if size] for sizes, _ in results]
    types = [tf.as_dtype(_numpy_type(name)) for _, name in results]

    def call(*arguments: Any) -> Any:
        returned = private.call_stablehlo(text, arguments, types, shapes)
        return returned[0] if len(returned) == 1 else returned

    return call


def _numpy_type(mlir: str) -> dtypes.DType:
    stems = {"ui": "uint", "i": "int", "bf": "bfloat", "f": "float"}
    name = re.sub("^(ui|i|bf|f)", lambda stem: stems[stem[0]], mlir).replace("E", "_e", 1).lower()
    return dtypes.resolve(_MLIR_TYPES.get(mlir, name))
