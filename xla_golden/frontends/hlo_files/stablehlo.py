"""StableHLO whose `@main` takes and gives arrays. A TensorFlow function can call such a module."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files.reading import code_of
from xla_golden.frontends.tensorflow import private
from xla_golden.numerics import dtypes

#: As MLIR prints it: on one line, directly in the module.
_FUNCTION = re.compile(r"^  func\.func (?:\w+ )?@([\w.$]+|\"\")(\(.*) \{$", re.MULTILINE)
_ATTRIBUTES = re.compile(r"\{[^{}]*\}")
_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)(complex<\w+>|\w+)")
#: Not that of a constant among the attributes, as in `dense<1> : tensor<i32>`.
_TENSOR_START = re.compile(r"(?<!> : )tensor<")
_NOT_AN_ARRAY = re.compile(r"tuple<|!|tensor<\*")
_NO_TENSOR = re.compile(r"(?:: |-> \(?|, )((?:u?i|b?f)\d\w*|index)\b")
_COLLECTIVE = re.compile(r"stablehlo\.(all_|collective_|reduce_scatter|replica_id|partition_id)")
_PACKED = re.compile(r"(u?int|float)[1-7](?!\d)")
_LAYOUT = re.compile(r'mhlo\.layout_mode = "\{([\d,]+)[^"]*"')
_DONATION = re.compile(r"\btf\.aliasing_output = (\d+)|\bjax\.buffer_donor\b")
_MLIR_TYPES = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}


@dataclass(frozen=True)
class ArrayType:
    #: None for a size that the inputs decide.
    shape: tuple[int | None, ...]
    dtype: dtypes.DType


@dataclass(frozen=True)
class Stablehlo:
    module: str | bytes = field(repr=False)
    parameters: tuple[ArrayType, ...]
    results: tuple[ArrayType, ...]
    #: For a jax.export artifact: the positions of the parameters that the module still takes.
    kept: tuple[int, ...] | None = None
    #: For the same: further arguments of TensorFlow's XlaCallModule.
    options: Mapping[str, Any] = field(default_factory=dict)
    #: Whether it is for several devices. A call would drop its arguments' and results' shardings.
    sharded: bool = False

    @property
    def has_rare_types(self) -> bool:
        """Whether a call would go wrong: TensorFlow lacks some types, and packs no int4."""
        types = (each.dtype for each in (*self.parameters, *self.results))
        return any(_PACKED.match(each.name) or not tensorflow_has(each) for each in types)

    @functools.cached_property
    def donations(self) -> dict[int, int | None]:
        """The position of each donated parameter, with that of the result that gets its buffer.

        A call would drop them. None leaves the choice of the result to XLA.
        """
        code = code_of(private.printed_mlir(self.module) or "")
        taken = dict(_FUNCTION.findall(code)).get("main", "").split("%")[1:]
        kept = range(len(self.parameters)) if self.kept is None else self.kept
        # A module for several platforms first takes the number of the one that it runs on.
        found = zip(reversed(kept), map(_DONATION.search, reversed(taken)), strict=False)
        return {number: int(each[1]) if each[1] else None for number, each in found if each}

    @property
    def needs_a_call(self) -> bool:
        """Whether only a call can run it: that fills in sizes, drops inputs or picks a platform."""
        return (
            any(None in each.shape for each in (*self.parameters, *self.results))
            or self.kept not in (None, tuple(range(len(self.parameters))))
            or len(self.options.get("platforms", ())) > 1
        )

    def as_function(self) -> Callable[..., Any]:
        types = [tf.as_dtype(each.dtype) for each in self.results]
        shapes = [each.shape for each in self.results]

        def call(*nest: Any) -> Any:
            given = nest if self.kept is None else [nest[i] for i in self.kept]
            returned = private.call_stablehlo(self.module, given, types, shapes, **self.options)
            return returned[0] if len(returned) == 1 else returned

        return call


def tensorflow_has(dtype: dtypes.DType) -> bool:
    try:
        tf.as_dtype(dtype)
    except TypeError:
        return False
    return True


def with_main(content: str | bytes) -> str | bytes:
    """Calls MLIR's only function `@main`. Returns anything else as it is."""
    printed = private.printed_mlir(content) or ""
    functions = [name for name, _ in _FUNCTION.findall(code_of(printed))]
    if not functions or "main" in functions:
        return content
    if len(functions) > 1:
        raise CaseError(
            f"it has {len(functions)} functions, and none is @main. Give that name to the one to "
            "run, or put `// -----` lines between them."
        )
    return re.sub(rf"@{re.escape(functions[0])}\(", "@main(", printed)


def parse(content: str | bytes) -> Stablehlo | None:
    """Reads text or bytecode. None if TensorFlow's parser refuses it, or could not call it."""
    printed = private.printed_mlir(content) or ""
    functions = dict(_FUNCTION.findall(code_of(printed)))
    signature, removed = functions.get("main", ""), 1
    while removed:
        signature, removed = _ATTRIBUTES.subn("", signature)
    parameters, _, results = signature.partition("->")
    if _NOT_AN_ARRAY.search(signature) or _COLLECTIVE.search(printed):
        return None
    if scalar := _NO_TENSOR.search(signature):
        raise CaseError(f"@main takes or gives a plain {scalar[1]}. Write tensor<{scalar[1]}>.")
    if not results:
        return None
    text = content if isinstance(content, str) else printed
    return Stablehlo(text, _types(parameters), _types(results), sharded="{devices=[" in printed)


def entry_layouts(content: str | bytes) -> dict[int, list[int]]:
    """Returns each minor-to-major order that `@main` asks for, unless it is row-major.

    The keys count the arrays of the parameters, and then those of the results.
    """
    unquoted = _LAYOUT.sub(r"layout<\1>", private.printed_mlir(content) or "")
    signature = dict(_FUNCTION.findall(code_of(unquoted))).get("main", "")
    asked = (re.search(r"layout<(.+?)>", each) for each in _TENSOR_START.split(signature)[1:])
    orders = {n: list(map(int, each[1].split(","))) for n, each in enumerate(asked) if each}
    return {n: order for n, order in orders.items() if order != sorted(order, reverse=True)}


def exported(content: bytes) -> Stablehlo | None:
    """Reads a serialized `jax.export.Exported`. None if it is not one, or JAX is absent."""
    try:
        import jax.export

        found = jax.export.deserialize(bytearray(content))
    except Exception:  # the format has no signature, so other bytes can fail in any way
        return None

    def types(values: Any) -> tuple[ArrayType, ...]:
        try:
            return tuple(
                ArrayType(
                    tuple(size if isinstance(size, int) else None for size in each.shape),
                    dtypes.resolve(each.dtype),
                )
                for each in values
            )
        except TypeError as error:
            raise CaseError(
                "the exported function takes or gives a typed random key. Export it with raw keys, "
                "as from jax.random.key_data."
            ) from error

    options = {
        "version": found.calling_convention_version,
        "platforms": [name.upper() for name in found.platforms],
        # A module for one platform is tried on any. One for several must have a branch for ours.
        "disabled_checks": ["platform"] if len(found.platforms) == 1 else [],
    }
    module, kept = bytes(found.mlir_module_serialized), tuple(found.module_kept_var_idx)
    parameters, results = types(found.in_avals), types(found.out_avals)
    return Stablehlo(module, parameters, results, kept, options, found.nr_devices > 1)


def _types(text: str) -> tuple[ArrayType, ...]:
    return tuple(
        ArrayType(
            tuple(None if size == "?" else int(size) for size in sizes.split("x") if size),
            _numpy_type(name),
        )
        for sizes, name in _TENSOR.findall(text)
    )


def _numpy_type(mlir: str) -> dtypes.DType:
    stems = {"ui": "uint", "i": "int", "bf": "bfloat", "f": "float"}
    name = re.sub("^(ui|i|bf|f)", lambda stem: stems[stem[0]], mlir).replace("E", "_e", 1).lower()
    try:
        return dtypes.resolve(_MLIR_TYPES.get(mlir, name))
    except TypeError:
        raise CaseError(f"@main takes or gives '{mlir}', which NumPy lacks; convert it") from None
