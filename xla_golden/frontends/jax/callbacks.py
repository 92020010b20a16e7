"""Turns a JAX program's calls back into Python into plain HLO.

A callback without results, such as a print, is left out. Each other one is lowered twice. First
it is a probe, through which one run of the interpreter calls it. Then it is a table of that run's
arguments and answers. The golden stores the second module, so no later run needs Python.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xla_golden.errors import NoReferenceError
from xla_golden.frontends.base import OnProbe
from xla_golden.frontends.jax import private
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array

#: Arguments further than this from the recorded ones, as a share of their size, change an answer
#: that is no float.
_FAR = 1e-3


@dataclass
class _Site:
    """One place in the program that calls back."""

    function: Callable[..., Sequence[Any]]
    #: The shapes and types of its results.
    results: Sequence[Any]
    #: The arguments and the answers of each call.
    calls: list[tuple[list[Array], list[Array]]] = field(default_factory=list)


class Callbacks:
    """Lowering rules for one program. They give probes, and after a run, tables."""

    def __init__(self) -> None:
        self._sites: list[_Site] = []
        #: For each probe: its site, and which of the results it gives.
        self._probes: list[tuple[_Site, int]] = []
        self._visits: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._probes)

    def as_probes(self) -> private.CallbackRule:
        def rule(context: Any, operands: Sequence[Any], function: Any) -> list[Any]:
            self._sites.append(site := _Site(function, context.avals_out))
            first = len(self._probes)
            self._probes += [(site, position) for position in range(len(site.results))]
            return [
                private.probe(context, first + position, result, operands)
                for position, result in enumerate(site.results)
            ]

        return rule

    def start_run(self) -> OnProbe:
        """Forgets earlier answers. Returns what serves the probes in the interpreter's run."""
        self._visits.clear()
        for site in self._sites:
            site.calls.clear()
        return self._answer

    def _answer(self, number: int, operands: list[Array]) -> None:
        """The function is called once for all of its results."""
        site, position = self._probes[number]
        visit = self._visits[number] = self._visits.get(number, -1) + 1
        if visit == len(site.calls):
            arguments = [each.copy() for each in operands[1:]]
            try:
                answers = list(map(np.array, site.function(*map(jnp.asarray, arguments))))
            except Exception as error:
                cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                raise NoReferenceError(f"its callback or run-time check raises {cause}") from error
            site.calls.append((arguments, answers))
        operands[0][...] = site.calls[visit][1][position]

    def as_tables(self) -> private.CallbackRule:
        sites = iter(self._sites)

        def rule(context: Any, operands: Sequence[Any], _: Any) -> list[Any]:
            look_up = functools.partial(_looked_up, next(sites))
            return private.lowered_call(context, look_up, operands)

        return rule


def _looked_up(site: _Site, *arguments: Any) -> list[Any]:
    """Returns the answers to the nearest recorded arguments, moved as far as those have moved.

    So budgets allow for rounding in the arguments, and wrong ones give wrong outputs.
    """
    calls = _distinct(site.calls)
    if not calls:  # as for a check that did not trip
        return [
            jnp.full(e.shape, np.nan if dtypes.is_inexact(e.dtype) else 0, e.dtype)
            for e in site.results
        ]
    distances = jnp.zeros(len(calls), "float32")
    for position, given in enumerate(arguments):
        recorded = np.stack([each[position].ravel() for each, _ in calls])
        distances += _distances(given.ravel(), recorded)
    nearest, distance = distances.argmin(), distances.min()
    tables = (np.stack(each) for each in zip(*(answers for _, answers in calls), strict=True))
    return [_moved(jnp.asarray(table)[nearest], distance) for table in tables]


def _distinct(calls: Sequence[tuple[list[Array], list[Array]]]) -> list[Any]:
    found: dict[bytes, tuple[list[Array], list[Array]]] = {}
    for arguments, answers in calls:
        _, first = found.setdefault(
            b"".join(map(np.ndarray.tobytes, arguments)), (arguments, answers)
        )
        if list(map(np.ndarray.tobytes, first)) != list(map(np.ndarray.tobytes, answers)):
            raise NoReferenceError(
                "its callback gives two answers to the same arguments. Pass it a step number"
            )
    return list(found.values())


def _distances(given: Any, recorded: Array) -> Any:
    """Returns, for each row, the largest difference as a share of the row's largest value."""
    same = (given == recorded) | ((given != given) & (recorded != recorded))
    if not dtypes.is_inexact(recorded.dtype):
        return (~same).any(1).astype("float32")
    sizes = np.nan_to_num(abs(dtypes.widened(recorded)), posinf=0).max(1, initial=0, keepdims=True)
    scaled = abs(given - recorded) / np.where(sizes > 0, sizes, 1).astype(abs(recorded).dtype)
    return jnp.where(same, 0, jnp.fmin(scaled, 1)).max(1, initial=0).astype("float32")


def _moved(answer: Any, distance: Any) -> Any:
    if not dtypes.is_inexact(answer.dtype):
        return answer ^ (distance > _FAR).astype(answer.dtype)
    size = jnp.where(jnp.isfinite(answer), abs(answer), 0).max(initial=0)
    return jax.lax.select(distance > 0, answer + (size * distance).astype(answer.dtype), answer)
