"""Calls the function that a program names as `same_as`, in whichever library that is written."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xla_golden.errors import CaseError
from xla_golden.frontends import names
from xla_golden.frontends.base import HasArguments, Traced
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.lowered import RAISES, Lowered


def outputs(program: Traced, lowered: Lowered, arrays: Arrays) -> Arrays:
    """Returns what it gives on these inputs, under the names of the program's own outputs."""
    other = program.program.same_as
    if other is None or not isinstance(program, HasArguments):
        raise CaseError("same_as= needs a program that is a Python function or a model")
    copies: dict[str, Any] = {name: np.array(arrays[name]) for name in program.data.inputs}
    torch = sys.modules.get("torch")
    if torch and isinstance(other, torch.nn.Module):
        copies = {name: _to_torch(torch, each) for name, each in copies.items()}
    found = list(leaves_of(program.program.call(other, program.arguments_from(copies))))
    given = names.distinct(names.output_name(path) for path, _ in found)
    own = paired(returned(program, lowered), given)
    return {
        own[name]: to_array(leaf)
        for name, (_, leaf) in zip(given, found, strict=True)
        if name in own
    }


def returned(program: Traced, lowered: Lowered) -> list[str]:
    """Returns the names of the outputs that the function returns, without updated variables."""
    hidden = (RAISES, "updated.")
    return [
        n for n in lowered.results if n not in program.data.weights and not n.startswith(hidden)
    ]


def paired(own: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """Returns our output for each of the other's: by name or, if neither has keys, by position."""
    if set(own) <= set(others):
        return {name: name for name in own}
    by_position = len(own) == 1 or all(
        re.fullmatch(r"output[.\d]*", name) for name in (*own, *others)
    )
    if len(own) == len(others) and by_position:
        return dict(zip(others, own, strict=True))
    raise CaseError(
        f"the program returns {', '.join(own)}, and its same_as returns "
        f"{', '.join(others) or 'no array'}. Wrap one of them, so that both return the same"
    )


def leaves_of(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yields each array or number with its keys and positions."""
    if hasattr(tree, "__array__") or isinstance(tree, int | float | complex):
        yield path, tree
        return
    parts: Any = ()
    if isinstance(tree, Mapping):
        parts = tree.items()
    elif isinstance(tree, list | tuple):
        parts = zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True)
    elif dataclasses.is_dataclass(tree):
        parts = ((each.name, getattr(tree, each.name)) for each in dataclasses.fields(tree))
    for key, part in parts:
        yield from leaves_of(part, (*path, key))


def to_array(leaf: Any) -> Array:
    if hasattr(leaf, "detach"):  # PyTorch's tensor, whose narrow floats NumPy lacks
        leaf = leaf.detach().cpu()
        leaf = (leaf.float() if leaf.is_floating_point() and leaf.itemsize < 4 else leaf).numpy()
    return np.array(leaf)


def _to_torch(torch: Any, array: Array) -> Any:
    if array.dtype == dtypes.resolve("bfloat16"):
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)
