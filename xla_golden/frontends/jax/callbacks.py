"""Turns a JAX program's calls back into Python into plain HLO.

A print is left out. Each other callback is lowered twice. First it is a probe, through which one
run of the interpreter calls it. Then it is a table of that run's arguments, answers and exceptions.
The golden stores the second module, so no later run needs Python.
"""

import functools
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xla_golden.errors import CaseError, NoReferenceError
from xla_golden.frontends.base import ProbedRun
from xla_golden.frontends.jax import private
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.lowered import Lowered, raised

#: Arguments further than this from the recorded ones, as a share of their size, change an answer
#: that is no float.
_FAR = 1e-3
#: What a run-time check raises. Any other exception is taken for a mistake in the callback.
_OF_GUARDS = (ArithmeticError, AssertionError, RuntimeError, ValueError)


class _Call(NamedTuple):
    arguments: list[Array]
    answers: list[Array]
    #: The place of its exception in `Callbacks.exceptions`, counted from 1; or else 0.
    exception: int = 0


@dataclass
class _Site:
    """One place in the program that calls back."""

    #: Such as "io_callback".
    kind: str
    function: Callable[..., Sequence[Any]]
    #: The shapes and types of its results.
    results: Sequence[Any]
    calls: list[_Call] = field(default_factory=list)

    def blanks(self) -> list[Array]:
        """Returns answers that are plainly none."""
        return [
            np.full(each.shape, np.nan if dtypes.is_inexact(each.dtype) else 0, each.dtype)
            for each in self.results
        ]


class Callbacks:
    """Lowering rules for one program. They give probes, and after a run, tables."""

    def __init__(self) -> None:
        self._sites: list[_Site] = []
        #: For each probe: its site, and which of the results it gives.
        self._probes: list[tuple[_Site, int]] = []
        self._visits: dict[int, int] = {}
        #: Those of all runs, as the names of outputs, and that of the present run.
        self.exceptions: list[str] = []
        self._raised: Arrays = {}

    def __bool__(self) -> bool:
        return bool(self._probes)

    def as_probes(self) -> private.CallbackRule:
        def rule(context: Any, operands: Sequence[Any], function: Any) -> list[Any]:
            self._sites.append(site := _Site(context.primitive.name, function, context.avals_out))
            first = len(self._probes)
            results = site.results or [private.NUMBER]  # it must be called all the same
            self._probes += [(site, position) for position in range(len(results))]
            probes = [private.probe(context, first + i, e, operands) for i, e in enumerate(results)]
            return probes[: len(site.results)]

        return rule

    def record(self, lowered: Lowered, run: ProbedRun, arrays: Arrays) -> None:
        """Calls back in each of the program's runs, and keeps the answers."""

        def once(given: Arrays) -> Arrays:
            self._raised = {}
            return {**run(given, self._answer), **self._raised}

        lowered.run_all(once, arrays)

    def _answer(self, number: int, operands: list[Array]) -> None:
        """The function is called once for all of its results, and none after an exception."""
        site, position = self._probes[number]
        if self._raised:
            self._visits[number] = len(site.calls) - 1
            return
        visit = self._visits[number] = self._visits.get(number, -1) + 1
        if visit == len(site.calls):
            site.calls.append(self._call(site, [each.copy() for each in operands[1:]]))
        if site.results:
            operands[0][...] = site.calls[visit].answers[position]

    def _call(self, site: _Site, arguments: list[Array]) -> _Call:
        try:
            answers = site.function(*map(jnp.asarray, arguments))
        except _OF_GUARDS as error:
            (name,) = self._raised = raised("".join(traceback.format_exception(error)))
            self.exceptions += [name] * (name not in self.exceptions)
            return _Call(arguments, site.blanks(), self.exceptions.index(name) + 1)
        except Exception as error:
            raise CaseError(f"its callback raised {type(error).__name__}: {error}") from error
        return _Call(arguments, list(map(np.array, answers or ())))

    def as_tables(self) -> private.CallbackRule:
        sites = iter(self._sites)

        def rule(context: Any, operands: Sequence[Any], _: Any) -> list[Any]:
            site = next(sites)
            if any(call.exception for call in site.calls):
                private.raising(context, functools.partial(_exception, site), operands)
            look_up = functools.partial(_answers, site)
            return private.lowered_call(context, look_up, operands) if site.results else []

        return rule


def _answers(site: _Site, *arguments: Any) -> list[Any]:
    """Returns the answers to the nearest recorded arguments, moved as far as those have moved.

    So budgets allow for rounding in the arguments, and wrong ones give wrong outputs.
    """
    if not (calls := _distinct(site)):  # as for a check that did not trip
        return list(map(jnp.asarray, site.blanks()))
    nearest, distance = _nearest(calls, arguments)
    tables = map(np.stack, zip(*(call.answers for call in calls), strict=True))
    return [_moved(jnp.asarray(table)[nearest], distance) for table in tables]


def _exception(site: _Site, *arguments: Any) -> list[Any]:
    nearest, distance = _nearest(calls := _distinct(site), arguments)
    return [jnp.float32([call.exception for call in calls])[nearest] * (distance <= _FAR)]


def _nearest(calls: Sequence[_Call], arguments: Sequence[Any]) -> tuple[Any, Any]:
    """Returns the place of the call with the nearest arguments, and how far those are."""
    distances = jnp.zeros(len(calls), "float32")
    for position, given in enumerate(arguments):
        recorded = np.stack([call.arguments[position].ravel() for call in calls])
        distances += _distances(given.ravel(), recorded)
    return distances.argmin(), distances.min()


def _distinct(site: _Site) -> list[_Call]:
    found: dict[bytes, _Call] = {}
    for call in site.calls:
        first = found.setdefault(_bytes(call.arguments), call)
        if (_bytes(first.answers), first.exception) != (_bytes(call.answers), call.exception):
            raise NoReferenceError(
                f"its {site.kind} gives two answers to the same arguments. Pass it a step number"
            )
    return list(found.values())


def _bytes(arrays: Sequence[Array]) -> bytes:
    return b"".join(each.tobytes() for each in arrays)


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
