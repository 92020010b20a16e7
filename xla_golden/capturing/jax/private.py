"""Every private call with which a capture watches JAX. They hold on JAX 0.10 to 0.12."""

import copy
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
from jax._src import compiler, config, pjit, stages
from jax._src.interpreters import mlir
from jaxlib import _jax

from xla_golden.frontends.captured import EFFORTS
from xla_golden.frontends.jax.private import scan_operands

_thread = threading.local()


@dataclass(frozen=True)
class Traced:
    """A jaxpr with all that `jax.jit` lowers it with. It is used as JAX's own `Traced` is."""

    options: Mapping[str, Any]
    types: tuple[Any, ...]
    #: The tree of its results; None for a function that `grad` or `vmap` has transformed.
    tree: Any = None
    #: Those that were given to `compile`.
    compiler_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def jaxpr(self) -> Any:
        return self.options["jaxpr"]

    @property
    def variant(self) -> object:
        """Tells the programs apart that one jaxpr can become."""
        others = (value for name, value in self.options.items() if name != "jaxpr")
        return self.types, *others, repr(self.compiler_options)

    def lower(self, lowering_platforms: Any = None, _private_parameters: Any = None) -> Any:
        lowering = pjit._resolve_and_lower(
            list(self.types),
            **self.options,
            lowering_platforms=lowering_platforms,
            lowering_parameters=_private_parameters or mlir.LoweringParameters(),
            pgle_profiler=None,
        )
        return stages.Lowered(lowering, None, None)

    def all_compiler_options(self) -> dict[str, Any]:
        given = {**dict(self.options["compiler_options_kvs"]), **self.compiler_options}
        return _efforts_of_settings() | given


def _efforts_of_settings() -> dict[str, Any]:
    """Returns the compiler options that `jax.config` has changed."""
    settings = {name: getattr(jax.config, f"jax_{name}", None) for name in EFFORTS}
    level = getattr(compiler, "CompilerEffortLevel", None) or config.EffortLevel  # before JAX 0.11
    numbers = {n: level(e).value if isinstance(e, str) else e for n, e in settings.items()}
    return {name: number for name, number in numbers.items() if number}


def flags_of_settings() -> list[str]:
    """Returns the flags that JAX sets because of `jax.config`: those in which its options differ
    from XLA's own.
    """
    both = compiler.get_compile_options(1, 1), _jax.CompileOptions()  # which own what is read
    jaxs, xlas = (each.executable_build_options.debug_options for each in both)
    values = {name: getattr(jaxs, name) for name in dir(jaxs) if name.startswith("xla_")}
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in values.items()
        if value != getattr(xlas, name)
    ]


#: Gets a program and its flat arguments, and must make the call. Returns what that gave, and
#: whether it wants to see the next call too.
OnCall = Callable[[Traced, Sequence[Any], Callable[[], Any]], tuple[Any, bool]]


def watch(on_call: OnCall) -> None:
    """Has it called for a jitted function until it wants no more, and always for a compiled one."""
    _watch_jitted(on_call)
    _watch_compiled(on_call)


def see_next_calls() -> None:
    """Empties only the cache that lets a call skip Python. Nothing is traced or compiled again."""
    _jax.PjitFunctionCache.clear_all()


def _watch_jitted(on_call: OnCall) -> None:
    run, call = pjit._run_python_pjit, pjit._pjit_call_impl_python
    skips_cache = pjit._need_to_rebuild_with_fdo

    def run_with_tree(found: Any, *others: Any, **named: Any) -> Any:
        _thread.latest = found.params["jaxpr"], found.out_tree
        try:
            return run(found, *others, **named)
        finally:
            _thread.latest = None, None

    def watched_call(*arguments: Any, **options: Any) -> Any:
        jaxpr, tree = getattr(_thread, "latest", (None, None))
        types = tuple(map(pjit.convert_to_metaty, arguments))
        traced = Traced(options, types, tree if jaxpr is options["jaxpr"] else None)
        results, _thread.again = on_call(traced, arguments, lambda: call(*arguments, **options))
        return results

    pjit._run_python_pjit, pjit._pjit_call_impl_python = run_with_tree, watched_call
    pjit._need_to_rebuild_with_fdo = lambda profiler: (
        getattr(_thread, "again", False) or skips_cache(profiler)
    )


def _watch_compiled(on_call: OnCall) -> None:
    """For `jit(f).lower(x).compile()(x)`."""
    lower, compile_ = stages.Traced.lower, stages.Lowered.compile

    @functools.wraps(lower)
    def lower_and_note(self: Any, **options: Any) -> Any:
        lowered = lower(self, **options)
        lowered._lowering.xla_golden = Traced(
            self._params, tuple(self._meta_tys_flat), self.out_tree
        )
        return lowered

    @functools.wraps(compile_)
    def compile_watched(self: Any, compiler_options: Any = None, **others: Any) -> Any:
        compiled = compile_(self, compiler_options, **others)
        if noted := getattr(self._lowering, "xla_golden", None):
            traced = replace(noted, compiler_options=dict(compiler_options or {}))
            plain = copy.copy(compiled)
            compiled._call = lambda *given, **named: on_call(
                traced, jax.tree.leaves((given, named)), lambda: plain(*given, **named)
            )[0]
        return compiled

    stages.Traced.lower = lower_and_note
    stages.Lowered.compile = compile_watched


def attribute_of(array: Any) -> Any:
    """Returns the value that a constant op has for the array, in the current MLIR context."""
    return mlir._numpy_array_attribute(array)


def closed_over(loop: Any) -> list[Any]:
    """Returns the operands of a scan's or a while loop's equation that its functions close over."""
    if loop.primitive.name == "scan":
        return scan_operands(loop.params, list(loop.invars))[0]
    return list(loop.invars[: loop.params["cond_nconsts"] + loop.params["body_nconsts"]])
