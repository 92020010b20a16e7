"""Gives the values that a function computes with PyTorch, which the user's code has imported."""

import sys
from collections.abc import Callable
from typing import Any

from xla_golden.commands.explain.difference.values import (
    LARGEST,
    MOST_ELEMENTS,
    Place,
    Run,
    Value,
)
from xla_golden.errors import WorkLimitError
from xla_golden.frontends.others import leaves_of, to_array
from xla_golden.numerics.dtypes import Arrays


def watched(call: Callable[[], Arrays], wide: bool) -> Run | None:
    """Returns None if PyTorch computes nothing. `wide` makes it compute in float64."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    values: list[Value] = []
    held: dict[int, tuple[Any, Value]] = {}  # keeps each tensor, so that its id stays its own
    layers: list[tuple[Any, str]] = []
    names: dict[int, str] = {}
    kept = 0

    def add(tensor: Any, opcode: str, operands: list[Value], scope: str) -> Value:
        nonlocal kept
        array = to_array(tensor) if tensor.numel() <= LARGEST else None
        if (kept := kept + (0 if array is None else array.size)) > MOST_ELEMENTS:
            raise WorkLimitError("its values do not fit in memory. Give it smaller inputs")
        values.append(value := Value(opcode, operands, array, Place(scope=scope)))
        held[id(tensor)] = tensor, value
        return value

    def widened(given: Any) -> Any:
        if type(given) in (list, tuple):
            return type(given)(map(widened, given))
        if isinstance(given, torch.dtype | torch.Tensor) and wide:
            if isinstance(given, torch.dtype):
                return torch.float64 if given.is_floating_point else given
            return given.double() if given.is_floating_point() else given
        return given

    def tensors_in(tree: Any) -> list[Any]:
        return [each for _, each in leaves_of(tree) if isinstance(each, torch.Tensor)]

    def run_op(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", "op"), kwargs or {}
        if name == "__get__":  # an attribute, such as a type or `.T`
            result = function(*args)
        else:
            result = function(*widened(args), **{key: widened(e) for key, e in kwargs.items()})
        if results := tensors_in(args[0] if name == "__setitem__" else result):
            operands = [
                held[id(each)][1] if id(each) in held else add(each, "parameter", [], "")
                for each in tensors_in([args, kwargs])
            ]
            for each in results:
                add(each, f"torch.{name.strip('_')}", operands, layers[-1][1] if layers else "")
        return widened(result) if isinstance(result, torch.Tensor) else result

    def enter(layer: Any, _: Any) -> None:
        if id(layer) not in names:
            outer = layers[-1][1] if layers else ""
            for name, each in layer.named_modules(prefix=outer):
                names.setdefault(id(each), name or type(each).__name__)
        layers.append((layer, names[id(layer)]))

    def leave(*_: Any) -> None:
        layers.pop()

    mode = type("Watcher", (torch.overrides.TorchFunctionMode,), {"__torch_function__": run_op})
    hooks = torch.nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(enter),
        hooks.register_module_forward_hook(leave),
        mode(),
    ):
        outputs = call()
    results = {
        name: value
        for name, array in outputs.items()
        for value in values
        if value.array is not None
        and value.array.size == array.size
        and (value.array.reshape(array.shape) == array).all()
    }
    last = {name: results.get(name, values[-1]) for name in outputs if values}
    return Run(values, outputs, last) if values else None
