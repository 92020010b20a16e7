"""The user's line and the layer behind each instruction of a traced program."""

import contextlib
import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from xla_golden.cases.importing import users_line
from xla_golden.commands.explain.difference.values import Place, scope_of
from xla_golden.frontends.base import HasStacks, Traced
from xla_golden.protos import proto
from xla_golden.protos.lowered import Lowered
from xla_golden.workers.imports import after_import


def with_lines(lowered: Lowered, root: Path) -> Lowered:
    """Puts the user's lines of each op, innermost first, in its `source_file`, which XLA keeps."""
    module = proto.load(lowered.module)
    index = module.stack_frame_index

    @functools.cache
    def line_in(number: int) -> str:
        if not 0 < number <= len(index.stack_frames):
            return ""
        frame = index.stack_frames[number - 1]
        place = index.file_locations[frame.file_location_id - 1]
        outer = frame.parent_frame_id if frame.parent_frame_id < number else 0
        own = _if_users(index.file_names[place.file_name_id - 1], place.line, root)
        return "\n".join(filter(None, (own, line_in(outer))))

    for each in (instruction.metadata for instruction in proto.instructions(module)):
        own = _if_users(each.source_file, each.source_line, root)
        each.source_file, each.stack_frame_id = line_in(each.stack_frame_id) or own, 0
    module.ClearField("stack_frame_index")
    return replace(lowered, module=proto.dump(module))


def _if_users(file: str, line: int, root: Path) -> str:
    return users_line([traceback.FrameSummary(file, line, "", lookup_line=False)], root)


def show_lines_of_custom_gradients() -> None:
    """JAX gives the ops of a `custom_vjp`'s backward function the line of the forward call."""
    jax = sys.modules["jax"]
    define = jax.custom_vjp.defvjp

    def defined(function: Any, fwd: Any, bwd: Any, *args: Any, **kwargs: Any) -> Any:
        @functools.wraps(bwd)
        def backward(*given: Any) -> Any:
            from xla_golden.frontends.jax import private

            with private.with_own_lines():
                return bwd(*given)

        return define(function, fwd, backward, *args, **kwargs)

    jax.custom_vjp.defvjp = defined


class KerasLayers:
    """Notes where Keras' own layers are made. Those in a `Sequential` have no other line."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._made: dict[str, set[str]] = {}
        self._called_by_keras: set[str] = set()
        self._models: set[str] = set()
        after_import("keras", self._watch)

    def _watch(self) -> None:
        keras = sys.modules["keras"]
        make, call = keras.Layer.__init__, keras.Layer.__call__

        @functools.wraps(make)
        def made(layer: Any, *args: Any, **kwargs: Any) -> None:
            make(layer, *args, **kwargs)
            frame: Any = sys._getframe(1)
            while frame.f_locals.get("self") is layer:
                frame = frame.f_back
            if line := _if_users(frame.f_code.co_filename, frame.f_lineno, self._root):
                self._made.setdefault(layer.name, set()).add(line)

        @functools.wraps(call)
        def called(layer: Any, *args: Any, **kwargs: Any) -> Any:
            parts = layer, getattr(layer, "activation", layer)
            is_keras_own = all(getattr(e, "__module__", "").startswith("keras.") for e in parts)
            by_a_model = sys._getframe(1).f_globals["__name__"].startswith("keras.")
            if by_a_model and is_keras_own and not isinstance(layer, keras.layers.Lambda):
                self._called_by_keras.add(layer.name)
            if is_keras_own and isinstance(layer, keras.Model):
                self._models.add(layer.name)
            with _scope(keras, layer.name):
                return call(layer, *args, **kwargs)

        called.autograph_info__ = None  # type: ignore[attr-defined]  # keeps AutoGraph out of it
        keras.Layer.__init__, keras.Layer.__call__ = made, called

    def placer(self, program: Traced) -> Callable[[Any, Place], Place]:
        """Returns what `Watched` takes as `place_of`, for a module from `with_lines`."""
        made = {program.rename(n): min(lines) for n, lines in self._made.items() if len(lines) == 1}
        unseen = set(map(program.rename, self._called_by_keras)) & made.keys()
        models = set(map(program.rename, self._models))
        lines_of = functools.cache(program.lines_of) if isinstance(program, HasStacks) else None

        def place_of(metadata: Any, outer: Place) -> Place:
            lines, scope = (
                metadata.source_file.splitlines(),
                scope_of(metadata).scope or outer.scope,
            )
            if lines_of and metadata.op_name:
                lines = list(lines_of(metadata.op_name, metadata.op_type, self._root))
            lines += [outer.line, *outer.callers] if outer.line else []
            layer = next((e for e in reversed(list(_parts(scope))) if e in made or e in models), "")
            if layer in models:  # an op between the layers of a functional model
                lines = ["", *lines]
            elif layer and (layer in unseen or not lines):
                lines = [made[layer], *lines]
            elif layer and made[layer] != lines[0]:
                scope += f", made at {made[layer]}"
            line, *callers = dict.fromkeys(lines or [""])
            return Place(line, scope, tuple(callers))

        return place_of


def _parts(scope: str) -> Iterator[str]:
    """JAX writes `transpose(jvp(dense))` for a layer's backward pass."""
    return (part.rpartition("(")[2].rstrip(")") for part in scope.split("/"))


def _scope(keras: Any, name: str) -> Any:
    """On JAX, Keras gives its ops no names."""
    on_jax = keras.backend.backend() == "jax"
    return sys.modules["jax"].named_scope(name) if on_jax else contextlib.nullcontext()
