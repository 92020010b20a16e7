"""The equations of a traced function, and the user's lines that made them."""

import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jax.core import Tracer

from xla_golden.cases import importing
from xla_golden.frontends.jax import private


def of(traced: Any) -> list[Any]:
    """Returns all of them, also those inside loops and calls."""
    return _within(traced.jaxpr.jaxpr)


def run_count(jaxpr: Any) -> int:
    """Counts them with each trip of a scan. Any other loop counts once."""
    return sum(
        (each.params["length"] if each.primitive.name == "scan" else 1)
        * (sum(map(run_count, private.inner_jaxprs(each))) or 1)
        for each in jaxpr.eqns
    )


def constants(traced: Any) -> Iterator[Any]:
    """Yields the arrays that are compiled in, which a printed jaxpr leaves out."""
    yield from traced.jaxpr.consts
    for equation in of(traced):
        yield from (each.val for each in equation.invars if hasattr(each, "val"))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                # A library's own op may keep a stale tracer among its options.
                yield from (e for e in getattr(inner, "consts", ()) if not isinstance(e, Tracer))


def line_of(traced: Any, op_name: str, root: Path) -> str:
    """Returns "file:line" for an HLO op's name; empty if that fits no line, or several."""
    lines = {
        line
        for each, line in with_lines(traced.jaxpr.jaxpr, root)
        if f"/{op_name}".endswith(f"{each.source_info.name_stack}/{each.primitive.name}")
    }
    return lines.pop() if len(lines) == 1 else ""


def with_lines(jaxpr: Any, root: Path, outer: str = "") -> Iterator[tuple[Any, str]]:
    """Yields each equation with the user's line. In a library's function, that is the call's."""
    for equation in jaxpr.eqns:
        frames = reversed(private.frames_of(equation))
        stack = [traceback.FrameSummary(file, at, "", lookup_line=False) for file, at in frames]
        yield equation, (line := importing.users_line(stack, root) or outer)
        for inner in private.inner_jaxprs(equation):
            yield from with_lines(inner, root, line)


def _within(jaxpr: Any) -> list[Any]:
    inner = (_within(one) for each in jaxpr.eqns for one in private.inner_jaxprs(each))
    return [*jaxpr.eqns, *(equation for each in inner for equation in each)]
