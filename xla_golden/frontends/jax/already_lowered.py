"""What `jax.jit(f).lower(...)` gives, behind the `Traced` interface. It has no data."""

from pathlib import Path
from typing import Any, cast

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.frontends import names
from xla_golden.frontends.base import BareModule
from xla_golden.frontends.jax import leaves, lower, private
from xla_golden.hlo import source_lines
from xla_golden.numerics.data import Data
from xla_golden.protos.lowered import HloText, Lowered


class AlreadyLowered(BareModule):
    """It is its own `function`, and offers a backend what a `Trace` does."""

    framework = Framework.JAX
    structure = ""
    lowered: Any
    data = Data({}, {}, shapes_only=True)

    def __init__(self, program: Program) -> None:
        self.program, self.function, self.versions = program, self, lower.VERSIONS
        self.lowered = cast(Any, program.fn)
        self.has_no_devices = not private.is_for_local_devices(self.lowered)
        given, named = self.lowered.args_info
        paths = (path for path, _ in leaves.with_paths([*given, named])[0])
        self.argument_names = names.distinct(map(names.input_name, paths))
        taken = tuple(self.argument_names[each] for each in private.kept_arguments(self.lowered))
        returned = (
            names.output_name(path) for path, _ in leaves.with_paths(self.lowered.out_info)[0]
        )
        results = tuple(names.distinct(returned))
        self._module, self._text = lower.described(self.lowered.compiler_ir(), taken, results)

    def lower(self) -> Lowered:
        return self._module

    def fingerprint(self) -> bytes:
        return str(self.lowered.as_text()).encode()

    def lowered_text(self) -> HloText:
        return self._text

    def line_of(self, op_name: str, op_type: str, root: Path) -> str:
        return source_lines.of_op(self._text.text, op_name, root)

    def compiled(self) -> Any:
        return self.lowered.compile()

    def rewind_generators(self) -> None:
        """Does nothing: it never runs."""
