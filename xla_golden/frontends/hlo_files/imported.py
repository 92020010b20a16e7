"""Programs that arrive as a compiler's module, and so have nothing to lower."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files.hlo_file import HloFile
from xla_golden.frontends.tensorflow import names, private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics import dtypes
from xla_golden.protos import canonical, proto
from xla_golden.protos.lowered import Lowered

_MAIN = re.compile(r"func\.func\s+(?:public\s+)?@main\s*\((?:.|\n)*?\)\s*->(.*?)\{\s*$", re.M)
_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)(complex<\w+>|\w+)")
_MLIR_TYPES = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}


class ImportedTrace(Trace):
    """Holds the inputs as any trace does; the module is the given one."""

    def __init__(
        self,
        program: Program,
        case_id: str,
        device: str,
        module: proto.Module,
        print_module: Callable[[bytes], str],
    ) -> None:
        super().__init__(replace(program, fn=lambda *_: ()), case_id, device)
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
        if (given := list(map(dtypes.describe, self.data.inputs.values()))) != wanted:
            raise CaseError(f"the module takes {wanted}, and from_hlo was given {given}")
        results = names.numbered_outputs(len(proto.result_shapes(module)))
        aliases = {
            results[next(iter(alias.output_shape_index), 0)]: self.input_names[
                alias.parameter_number
            ]
            for alias in module.input_output_alias.entries
        }
        self.lowered = Lowered(proto.dump(module), tuple(self.input_names), results, aliases)
        self.text = print_module(self.lowered.module)


def stablehlo_function(file: HloFile) -> Callable[..., Any]:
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
