"""The equations of a traced function, and the user's lines that made them."""

import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xla_golden.cases import importing
from xla_golden.frontends.jax import private


def of(traced: Any) -> list[Any]:
    """Returns all of them, also those inside loops and calls."""
    return _within(traced.jaxpr.jaxpr)


def constants(traced: Any) -> Iterator[Any]:
    """Yields the arrays that are compiled in, which a printed jaxpr leaves out."""
    yield from traced.jaxpr.consts
    for equation in of(traced):
        yield from (each.val for each in equation.invars if hasattr(each, "val"))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                yield from getattr(inner, "consts", ())


def line_of(traced: Any, op_name: str, root: Path) -> str:
    """Returns "file:line" for an HLO op's name; empty if that fits no line, or several."""
    lines = {
        importing.users_line(_frames(each), root)
        for each in of(traced)
        if op_name.endswith(f"{each.source_info.name_stack}/{each.primitive.name}")
    }
    return lines.pop() if len(lines) == 1 else ""


def _within(jaxpr: Any) -> list[Any]:
    inner = map(_within, private.inner_jaxprs(jaxpr))
    return [*jaxpr.eqns, *(equation for each in inner for equation in each)]


def _frames(equation: Any) -> list[traceback.FrameSummary]:
    frames = reversed(private.frames_of(equation))
    return [traceback.FrameSummary(file, line, "", lookup_line=False) for file, line in frames]
