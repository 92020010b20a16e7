"""Lowers a JAX program to the HLO module that a golden stores."""

import re
from typing import Any

import jax

from xla_golden import hlo
from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends.jax import private
from xla_golden.frontends.jax.trace import Trace
from xla_golden.native import messages
from xla_golden.protos.lowered import HloText, Lowered


def lower(trace: Trace, callback_rule: private.CallbackRule) -> tuple[Lowered, HloText]:
    """Returns the module that the user's call gives on a CPU, in plain HLO.

    LAPACK, callbacks and the newest ops are replaced. So the interpreter can run it, and it replays
    on every platform.
    """
    try:
        with trace.settings():
            lowered = trace.lowered
            older_ops = private.has_newer_ops(lowered)
            leaves_xla = re.search(r"@lapack_|@xla_\w*python_\w+_callback", lowered.as_text())
            if jax.default_backend() != "cpu" or leaves_xla or older_ops:
                lowered = private.lower_for_the_reference(trace.traced, callback_rule, older_ops)
            computation = lowered.compiler_ir("hlo")
    except (jax.errors.JaxRuntimeError, NotImplementedError, ValueError) as error:
        raise CompileError(f"JAX cannot lower it: {messages.summary(error)}") from error
    parameters = tuple(trace.argument_names[i] for i in private.kept_arguments(lowered))
    results, signature = tuple(trace.output_names), computation.program_shape()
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
    module = bytes(computation.as_serialized_hlo_module_proto())
    return Lowered(module, parameters, results, named), text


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
