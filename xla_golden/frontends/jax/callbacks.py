"""Turns a JAX program's calls back into Python into plain HLO.

A print is left out. Each other callback is lowered twice. First it is a probe, through which the
interpreter calls it. Then it is a table of its arguments, answers and exceptions. The golden stores
the second module, so no later run needs Python.
"""

import contextlib
import functools
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xla_golden.errors import CaseError, NoReferenceError
from xla_golden.frontends.base import ProbedRun
from xla_golden.frontends.jax import private
from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import Lowered, raised

_NUDGED_RUNS = 6
#: In spreads. Arguments further off than this change an answer that is no float, and lift an
#: exception. A GPU's matmuls stay within it.
_FAR = 2.0**14
#: These are mistakes in a callback. Any other exception is a run-time check that trips.
_MISTAKES = (AttributeError, ImportError, LookupError, NameError, OSError, TypeError)


@dataclass
class _Value:
    """An argument or an answer, with its *spread*: how far rounding moves each element."""

    values: Array

    def __post_init__(self) -> None:
        ulp = dtypes.epsilon(self.values.dtype) if dtypes.is_inexact(self.values.dtype) else 0
        self.spread = compare.magnitude(self.values) * ulp

    def observe(self, nudged: Array) -> None:
        gap = np.nan_to_num(compare.distance(nudged, self.values), posinf=0)
        self.spread = np.maximum(self.spread, gap)


@dataclass
class _Call:
    arguments: list[_Value]
    answers: list[_Value]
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

    def answers(self, arguments: Sequence[Array]) -> list[Array]:
        answers = list(map(np.array, self.function(*map(jnp.array, arguments)) or ()))
        got = [(each.shape, jax.dtypes.canonicalize_dtype(each.dtype).name) for each in answers]
        declared = [(each.shape, each.dtype.name) for each in self.results]
        if declared and got != declared:
            raise TypeError(f"it gives {got}, and is declared to give {declared}")
        return [each.astype(dtype) for each, (_, dtype) in zip(answers, declared, strict=False)]

    def blanks(self) -> list[Array]:
        """Returns answers that are plainly none."""
        return [
            np.full(each.shape, np.nan if dtypes.is_inexact(each.dtype) else 0, each.dtype)
            for each in self.results
        ]


class Callbacks:
    """Lowering rules for one program. They give probes, and after `record`, tables."""

    def __init__(self) -> None:
        self._sites: list[_Site] = []
        #: For each probe: its site, and which of the results it gives.
        self._probes: list[tuple[int, int]] = []
        #: Those of all runs, as the names of outputs.
        self.exceptions: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._probes)

    @property
    def have_effects(self) -> bool:
        return any(site.kind == "io_callback" for site in self._sites)

    def hear(self, function: Any, arguments: Sequence[Any], answers: Sequence[Any]) -> None:
        """Keeps a call that the compiled program made."""
        site = next(each for each in self._sites if each.function == function)
        call = _Call(
            [_Value(np.array(e)) for e in arguments], [_Value(np.array(e)) for e in answers]
        )
        for value in (*call.arguments, *call.answers):
            value.spread = np.maximum(value.spread, compare.typical(value.spread))
        site.calls.append(call)

    def run_op(self, equation: Any, operands: Sequence[Any]) -> list[Any]:
        """Runs one op. An `io_callback` gets its earlier answer, so no side effect is repeated."""
        if equation.primitive.name != "io_callback":
            return private.bind(equation, operands)
        sites = [each for each in self._sites if each.function == equation.params["callback"]]
        site = replace(sites[0], calls=[call for each in sites for call in each.calls])
        given = list(map(jnp.asarray, operands))
        if site.calls and not _exception(site, *given)[0]:
            return _answers(site, *given)
        return private.bind(equation, operands)

    def as_probes(self) -> private.CallbackRule:
        def rule(context: Any, operands: Sequence[Any], function: Any) -> list[Any]:
            first, results = len(self._probes), context.avals_out or [private.NUMBER]
            self._probes += [(len(self._sites), position) for position in range(len(results))]
            self._sites.append(_Site(context.primitive.name, function, context.avals_out))
            probes = [private.probe(context, first + i, e, operands) for i, e in enumerate(results)]
            return probes[: len(context.avals_out)]

        return rule

    @staticmethod
    def without_answers(context: Any, operands: Sequence[Any], function: Any) -> list[Any]:
        """A rule for callbacks that are never reached, or that give nothing."""
        look_up = functools.partial(_answers, _Site("", function, context.avals_out))
        return private.lowered_call(context, look_up, operands) if context.avals_out else []

    def as_tables(self) -> private.CallbackRule:
        sites = iter(self._sites)

        def rule(context: Any, operands: Sequence[Any], _: Any) -> list[Any]:
            site = next(sites)
            if any(call.exception for call in site.calls):
                private.raising(context, functools.partial(_exception, site), operands)
            look_up = functools.partial(_answers, site)
            return private.lowered_call(context, look_up, operands) if site.results else []

        return rule

    def record(self, lowered: Lowered, run: ProbedRun, arrays: Arrays) -> None:
        """Makes the program's runs to learn the answers, and then with nudges, their spreads."""
        self._run(lowered, functools.partial(run, 0), arrays, self._first_call)
        called = any(site.calls for site in self._sites)
        for seed in range(1, 1 + _NUDGED_RUNS * called):
            self._run(lowered, functools.partial(run, seed), arrays, _nudged_call)

    def _run(
        self,
        lowered: Lowered,
        run: Callable[..., Arrays],
        arrays: Arrays,
        call: Callable[[_Site, int, list[Array]], tuple[list[Array], int]],
    ) -> None:
        """`call` gives the answers and the exception of a site's call with that number.

        It is asked once for all of a site's results, and not after an exception.
        """
        visits, made = Counter[int](), list[list[list[Array]]]([] for _ in self._sites)
        outcome: dict[str, Array] = {}

        def on_probe(number: int, operands: list[Array]) -> None:
            place, position = self._probes[number]
            if visits[number] == len(answers := made[place]) and not outcome:
                arguments = [each.copy() for each in operands[1:]]
                got, exception = call(self._sites[place], len(answers), arguments)
                answers.append(got)
                if exception:
                    outcome[self.exceptions[exception - 1]] = np.array(True)
            if visits[number] < len(answers):
                if got := answers[visits[number]]:
                    operands[0][...] = got[position]
                visits[number] += 1

        def once(given: Arrays) -> Arrays:
            outcome.clear()
            return {**run(given, on_probe), **outcome}

        lowered.run_all(once, arrays)

    def _first_call(self, site: _Site, _: int, arguments: list[Array]) -> tuple[list[Array], int]:
        try:
            answers, exception = site.answers(arguments), 0
        except _MISTAKES as error:
            raise CaseError(f"its {site.kind} raised {type(error).__name__}: {error}") from error
        except Exception as error:
            (name,) = raised("".join(traceback.format_exception(error)))
            self.exceptions += [name] * (name not in self.exceptions)
            answers, exception = site.blanks(), self.exceptions.index(name) + 1
        site.calls.append(_Call([*map(_Value, arguments)], [*map(_Value, answers)], exception))
        return answers, exception


def _nudged_call(site: _Site, number: int, arguments: list[Array]) -> tuple[list[Array], int]:
    """Only a pure callback is called again. Another is taken to lose no more than its arguments."""
    if number >= len(site.calls):
        return site.blanks(), 0
    call = site.calls[number]
    answers, shares = [each.values for each in call.answers], [0.0]
    for known, nudged in zip(call.arguments, arguments, strict=True):
        known.observe(nudged)
        if size := compare.typical(compare.magnitude(nudged)):
            shares.append(compare.typical(known.spread) / size)
    if site.kind == "pure_callback" and not call.exception:
        with contextlib.suppress(Exception):
            answers = site.answers(arguments)
        for known, nudged in zip(call.answers, answers, strict=True):
            known.observe(nudged)
    else:
        for known in call.answers:
            sizes = compare.magnitude(known.values)
            estimate = np.maximum(sizes, compare.typical(sizes)) * max(shares)
            known.spread = np.maximum(known.spread, estimate)
    return answers, call.exception


def _answers(site: _Site, *arguments: Any) -> list[Any]:
    """Returns the answers to the nearest recorded arguments, moved by as many spreads as those.

    So budgets allow for rounding in the arguments, and wrong ones give wrong outputs.
    """
    if not (calls := _distinct(site)):  # as for a check that did not trip
        return list(map(jnp.asarray, site.blanks()))
    nearest, distance = _nearest(calls, arguments)
    moved, spreads = [], distance + _own_rounding()
    for answers in zip(*(call.answers for call in calls), strict=True):
        answer = jnp.asarray(np.stack([each.values for each in answers]))[nearest]
        if dtypes.is_inexact(answer.dtype):
            signs = generate(Recipe("integers", answer.shape, "int8", (0, 2), 0)) * 2 - 1
            steps = np.stack([each.spread * signs for each in answers])
            step = jnp.asarray(steps, _wide(answer))[nearest] * spreads
            moved.append(jnp.where(spreads > 0, (answer + step).astype(answer.dtype), answer))
        else:
            moved.append(answer ^ (distance > _FAR).astype(answer.dtype))
    return moved


def _own_rounding() -> Any:
    """Is zero, and in a nudged run a few spreads: NumPy rounds differently on other processors."""
    one, other = map(jnp.exp, jax.lax.optimization_barrier([jnp.float32(0.5)] * 2))
    return abs(one - other) * 2.0**21


def _exception(site: _Site, *arguments: Any) -> list[Any]:
    nearest, distance = _nearest(calls := _distinct(site), arguments)
    return [jnp.float32([call.exception for call in calls])[nearest] * (distance <= _FAR)]


def _nearest(calls: Sequence[_Call], arguments: Sequence[Any]) -> tuple[Any, Any]:
    """Returns the place of the call with the nearest arguments, and how many spreads off they are.

    The barrier keeps the table out of the program's own fusions, as a real callback is.
    """
    distances = jnp.zeros(len(calls), "float32")
    for position, argument in enumerate(jax.lax.optimization_barrier(arguments)):
        known = [call.arguments[position] for call in calls]
        given, values = argument.ravel(), np.stack([each.values.ravel() for each in known])
        same = (given == values) | ((given != given) & (values != values))
        gaps = jnp.full(values.shape, _FAR**2)
        if dtypes.is_inexact(values.dtype):
            spreads = jnp.asarray(np.stack([each.spread.ravel() for each in known]), _wide(given))
            gaps = jnp.fmin(abs(given - values) / spreads, gaps)
        farthest = jnp.where(same, 0, gaps).max(1, initial=0)
        distances = jnp.maximum(distances, farthest.astype("float32"))
    return distances.argmin(), distances.min()


def _wide(value: Any) -> Any:
    """A real type that can hold its spread."""
    return "float64" if value.real.dtype == "float64" else "float32"


def _distinct(site: _Site) -> list[_Call]:
    found: dict[bytes, _Call] = {}
    for call in site.calls:
        first = found.setdefault(_bytes(call.arguments), call)
        if (_bytes(first.answers), first.exception) != (_bytes(call.answers), call.exception):
            raise NoReferenceError(
                f"its {site.kind} gives two answers to the same arguments. Pass it a step number"
            )
    return list(found.values())


def _bytes(values: Sequence[_Value]) -> bytes:
    return b"".join(each.values.tobytes() for each in values)
