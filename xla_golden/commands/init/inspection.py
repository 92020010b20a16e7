"""Looks into a model's file, for `init`."""

import importlib
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from xla_golden.cases.settings import Settings
from xla_golden.commands.init.request import ModelFacts, ModelRequest
from xla_golden.errors import CaseError, UsageError
from xla_golden.numerics.recipe import Recipe
from xla_golden.workers.protocol import enter_stage


def inspect(settings: Settings, request: ModelRequest) -> Iterator[ModelFacts]:
    """A job, which alone may import TensorFlow."""
    from xla_golden.frontends.model_files import loaders, signatures
    from xla_golden.frontends.tensorflow.trace import require_supported_keras

    require_supported_keras()
    enter_stage("loading the model")
    sys.path[:0] = map(str, settings.import_paths)
    owned = _owned(request.imports)
    try:
        classes = {name: value for name, (_, value) in owned.items()}
        model = loaders.load_model(
            request.path.absolute(),
            custom_objects=classes,
            safe_mode=not request.unsafe,
            signature=request.signature,
        )
        specs = loaders.specs_of(model)
        if request.inputs:
            signatures.inputs_from_file(specs, request.inputs)
            code = ""
        else:
            code = _code(signatures.generated_inputs(model, specs, request.shapes))
    except CaseError as error:
        raise UsageError(f"{request.path}: {error}") from error
    aliases = request.aliases
    yield ModelFacts(code, {name: f"{aliases[home]}.{name}" for name, (home, _) in owned.items()})


def _owned(modules: tuple[str, ...]) -> dict[str, tuple[str, Any]]:
    """The classes and functions that the modules themselves define, with their module."""
    found: dict[str, tuple[str, Any]] = {}
    for name in modules:
        try:
            module = importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"--import {name} fails: {type(error).__name__}: {error}") from error
        found |= {
            k: (name, v)
            for k, v in vars(module).items()
            if callable(v) and getattr(v, "__module__", None) == name and k[0] != "_"
        }
    return found


def _code(value: Any) -> str:
    """A nest of recipes as Python."""
    if isinstance(value, Recipe):
        dtype = f', "{value.dtype}"'
        if value.distribution == "integers":
            low, high = value.parameters
            return f"xg.integers({value.shape}, {low}, {high}{dtype * (value.dtype != 'int32')})"
        return f"xg.normal({value.shape}{dtype * (value.dtype != 'float32')})"
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)}: {_code(item)}" for key, item in value.items())
            + "}"
        )
    items = ", ".join(map(_code, value))
    return f"({items},)" if isinstance(value, tuple) else f"[{items}]"
