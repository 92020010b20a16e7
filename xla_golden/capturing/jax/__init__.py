"""Watches the programs that a capture's command runs with JAX."""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from xla_golden.capturing import calls, places, spool
from xla_golden.capturing.jax import private
from xla_golden.capturing.jax.program import Program
from xla_golden.capturing.spool import LeftOut, Seen
from xla_golden.frontends.jax import equations, leaves


@dataclass
class _Watched:
    """One program in one test."""

    #: None until its first call has been kept.
    seen: Seen | None = None
    calls_left: int = 1


#: By jaxpr, and then by place and variant. Empty for one of JAX's own.
_watched: weakref.WeakKeyDictionary[Any, dict[object, _Watched]] = weakref.WeakKeyDictionary()
_left_out: weakref.WeakSet[Any] = weakref.WeakSet()


def watch() -> None:
    private.watch(_on_call)
    places.on_change.append(private.see_next_calls)


def _on_call(
    traced: private.Traced, arguments: Sequence[Any], call: Callable[[], Any]
) -> tuple[Any, bool]:
    """Lowers only after the call, which so gets JAX's errors and warnings as it would alone."""
    if calls.is_busy() or traced.jaxpr in _left_out:
        return call(), False
    program, arrays = Program(traced), None
    stem = calls.stem_of(program.name)
    with calls.unnoticed(stem):
        calls.own_flags()
        watched = _watched.setdefault(traced.jaxpr, {}).setdefault(
            (stem, traced.variant),
            _Watched(
                calls_left=calls.LAST_CALL if calls.may_store() and not program.closed_over else 1
            ),
        )
        if watched.calls_left and (watched.seen or _is_wanted(program, stem)):
            left, watched.calls_left = watched.calls_left, 0  # also if what follows fails
            program.refuse_references(arguments)
            with jax.transfer_guard("allow"):  # first, since the call may donate them
                arrays = list(map(leaves.to_array, arguments))
        else:
            watched.calls_left = 0
    results = call()
    if arrays is None:
        return results, False
    with calls.unnoticed(stem), jax.transfer_guard("allow"):
        named = dict(zip(program.argument_names, arrays, strict=True))
        if watched.seen:
            calls.keep_later(watched.seen, named)
        else:
            watched.seen = calls.keep_first(
                stem,
                program.write(arguments),
                program.ops,
                named,
                program.closed_over,
                program.flags,
            )
        watched.calls_left = left - 1
    return results, bool(watched.calls_left)


def _is_wanted(program: Program, stem: str) -> bool:
    """Logs the reason if it is not."""
    jaxpr = program.traced.jaxpr
    left_out = functools.partial(Seen, stem, spool.digest(program.outline))
    if program.is_jaxs_own and not spool.request().capture.jax_functions:
        _left_out.add(jaxpr)
        spool.log(left_out(LeftOut.JAX_OWN))
        return False
    if calls.is_too_small(stem, program.ops):
        spool.log(left_out(LeftOut.SMALL))
        return False
    if calls.is_too_long(stem, equations.run_count(jaxpr.jaxpr)):
        spool.log(left_out(LeftOut.LONG))
        return False
    return True
