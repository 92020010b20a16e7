"""Lowers a JAX program to the HLO module that a golden stores."""

import re
from typing import Any, Protocol

import jax
import jaxlib.version
from jax.extend.mlir import ir

from xla_golden import hlo
from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends.jax import private, stand_ins
from xla_golden.frontends.jax.trace import REFUSALS, Trace
from xla_golden.native import messages
from xla_golden.protos.lowered import HloText, Lowered

VERSIONS = {"compiler": f"jaxlib {jaxlib.version.__version__}", "jax": jax.__version__, "keras": ""}
_FORMATS = ("mhlo.layout_mode", "mhlo.memory_kind")


class Lowerable(Protocol):
    """A traced function with its arguments, as in a `Trace`."""

    @property
    def traced(self) -> Any: ...
    @property
    def lowered(self) -> Any: ...
    @property
    def custom_calls(self) -> set[str] | None: ...


def lower(
    trace: Trace, rules: stand_ins.Rules, callback_rule: private.CallbackRule
) -> tuple[Lowered, HloText]:
    """Returns the module that the user's call gives on a CPU, in plain HLO."""
    try:
        with trace.settings():
            lowered = in_plain_hlo(trace, rules, callback_rule)
            parameters = tuple(trace.argument_names[i] for i in private.kept_arguments(lowered))
            return described(lowered.compiler_ir(), parameters, tuple(trace.output_names))
    except REFUSALS as error:
        raise CompileError(f"JAX cannot lower it: {messages.summary(error)}") from error


def in_plain_hlo(
    trace: Lowerable, rules: stand_ins.Rules, callback_rule: private.CallbackRule
) -> Any:
    """Lowers for a CPU, with LAPACK, callbacks and the newest ops replaced.

    So the interpreter can run the module, and it replays on every platform.
    """
    is_for_another = private.HAS_NEWER_OPS or jax.default_backend() != "cpu"
    if is_for_another or calls_lapack(trace) or calls_back(trace):
        return private.lower_for_the_reference(trace.traced, stand_ins.SHOWN | rules, callback_rule)
    return trace.lowered


def described(
    module: Any, parameters: tuple[str, ...], results: tuple[str, ...]
) -> tuple[Lowered, HloText]:
    """Converts StableHLO to HLO, and ties that to the names of its data."""
    computation = private.computation_of(module)
    signature = computation.program_shape()
    if not results:
        raise CaseError("the program returns no array and updates no variable: nothing to compare")
    result = signature.result_shape()
    shapes = result.tuple_shapes() if result.is_tuple() else [result]
    if (len(parameters), len(results)) != (len(signature.parameter_shapes()), len(shapes)):
        raise CaseError(
            "the HLO takes or gives more than the program's inputs and outputs, as with a mutable "
            "array that it closes over. Pass and return plain arrays"
        )
    text = private.text_of(computation.as_hlo_module())
    aliases = _aliases(text.text, signature.parameter_shapes(), shapes)
    named = {results[index]: parameters[number] for index, number in aliases.items()}
    serialized = bytes(computation.as_serialized_hlo_module_proto())
    formats = _formats(module, {"parameter": parameters, "result": results})
    return Lowered(serialized, parameters, results, named, formats=formats), text


def _formats(module: Any, names: dict[str, tuple[str, ...]]) -> dict[str, dict[str, str]]:
    main, found = ir.SymbolTable(module.operation)["main"], {}
    for side, key in (("parameter", "arg_attrs"), ("result", "res_attrs")):
        all_attributes = main.attributes[key] if key in main.attributes else ()  # noqa: SIM401
        for name, attributes in zip(names[side], all_attributes, strict=False):
            chosen = {each.name: each.attr.value for each in attributes if each.name in _FORMATS}
            if set(chosen.values()) - {"default", "device"}:
                found[f"{side} {name}"] = chosen
    return found


def calls_lapack(trace: Lowerable) -> bool:
    """Also true of a program that cannot be lowered here, and so may."""
    return trace.custom_calls is None or any(e.startswith("lapack_") for e in trace.custom_calls)


def calls_back(trace: Lowerable) -> bool:
    return any(re.fullmatch(r"xla_\w*python_\w+_callback", e) for e in trace.custom_calls or ())


def _aliases(text: str, parameters: list[Any], results: list[Any]) -> dict[int, int]:
    """By result, the donated parameter that it replaces in the next step.

    On several devices JAX leaves the choice to XLA. A donor then gets the first result that fits,
    which is JAX's rule on one device.
    """
    aliases, donors = hlo.donations(text)
    for donor in donors:
        free = (i for i, shape in enumerate(results) if i not in aliases)
        fitting = [i for i in free if _form(results[i]) == _form(parameters[donor])]
        aliases |= dict.fromkeys(fitting[:1], donor)
    return dict(sorted(aliases.items()))


def _form(shape: Any) -> object:
    return shape.dimensions(), shape.xla_element_type()
