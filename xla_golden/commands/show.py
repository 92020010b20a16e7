"""`show`: a golden as text, also for `git diff` on `.h5` files."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from xla_golden.cases.declarations import Declarations
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import listing
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.compare import PRECISIONS
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.generate import digest
from xla_golden.store.folder import GOLDEN, Folder
from xla_golden.store.golden import Golden
from xla_golden.store.golden_file import read_golden


def command(
    cases: Annotated[list[str], typer.Argument(help="Ids, prefixes or globs; or .h5 files.")],
    hlo: Annotated[bool, typer.Option("--hlo", help="Print the lowered HLO instead.")] = False,
) -> None:
    """Print what goldens hold: data, outputs, budgets and findings."""
    files = [Path(case) for case in cases if case.endswith(".h5") or Path(case).is_file()]
    for file in files:
        _show_file(file, hlo)
    if patterns := [case for case in cases if Path(case) not in files]:
        settings = options.settings_with()
        for each in options.selection_of(patterns, None).apply(listing.in_goldens(settings)):
            folder = Folder(settings.goldens / each.id)
            output.show(f"case: {each.id}")
            if failed := folder.failed_record():
                output.show(f"no reference: {failed.finding.kind}: {failed.finding.message}")
                for line in _declared(failed.declarations):
                    output.show(line)
            if folder.has(GOLDEN):
                _show_file(folder.path / GOLDEN, hlo)


def _show_file(path: Path, hlo: bool) -> None:
    try:
        golden = read_golden(path)
    except BadGoldenError as error:
        raise UsageError(f"{path.parent}: {error}") from error
    output.show(golden.hlo.rstrip() if hlo else render(golden))


def render(golden: Golden) -> str:
    return "\n".join(_lines(golden))


def _lines(golden: Golden) -> Iterator[str]:
    provenance = golden.provenance
    others = (f"{name} {provenance[name]}" for name in ("jax", "keras") if provenance.get(name))
    yield f"recorded with: {', '.join([provenance['compiler'], *others])}"
    yield f"traced by: {golden.framework}"
    if golden.has_data:
        yield from (f"eager: {provenance['eager']}", f"budgets: {golden.budgets.method}")
    else:
        yield "it has no data, and is only compiled. Each target's snapshot starts with its costs"
    yield from _declared(golden.declarations)
    yield from (f"note: {note}" for note in golden.notes)
    for finding in golden.findings:
        yield f"finding: {finding.kind} ({finding.severity}): {finding.message}"
    for name, pin in golden.data.pins.items():
        yield f"weight {name}: {pin.dtype}{list(pin.shape)} #{pin.digest} in {pin.file}"
    for role, arrays in (("input", golden.data.inputs), ("weight", golden.data.weights)):
        for name, array in arrays.items():
            made = " generated" if name in golden.data.recipes else ""
            yield f"{role} {name}: {dtypes.describe(array)} #{digest(array)}{made}"
    yield f"module: #{digest(np.frombuffer(golden.lowered.module, np.uint8))}"
    yield from (f"structure: {line}" for line in golden.structure.splitlines())
    for name, values in golden.outputs.items():
        sketch = golden.sketches.get(name)
        what = f"{sketch.dtype}{list(sketch.shape)} as a sketch," if sketch else None
        yield f"output {name}: {what or dtypes.describe(values)} #{digest(values)}"
        shown = dtypes.widened(values) if values.dtype.kind == "V" else values
        yield textwrap.indent(np.array2string(shown, threshold=64, max_line_width=96), "  ")
        limits = (f"{p} {_budget(golden.budgets.limits[p][name], values)}" for p in PRECISIONS)
        yield f"  median budget: {', '.join(limits)}"
        # A median would hide one widened element from `git diff`.
        every = np.stack([golden.budgets.limits[p][name] for p in PRECISIONS])
        signed = ", signed zeros" if name in golden.budgets.signed_zeros else ""
        yield f"  budget digest: #{digest(every)}{signed}"
        for precision, own in golden.budgets.candidates.items():
            if tied := own.get(name):
                digests = " ".join(f"#{digest(each)}" for each in tied)
                yield f"  {precision} candidates: {tied.values.size}, {digests}"


def _budget(limit: Array, values: Array) -> str:
    if not limit.any():
        return "exact"
    if not dtypes.is_inexact(values.dtype):
        return f"exact but for {np.count_nonzero(limit)} elements"
    size = compare.magnitude(values)
    if not (both := (limit > 0) & (size > 0)).any():
        return f"{np.median(limit[limit > 0]):.1e}"
    return f"{np.median(limit[both] / size[both]):.1e} of the value"


def _declared(declarations: Declarations) -> Iterator[str]:
    if declarations.tags:
        yield f"tags: {', '.join(declarations.tags)}"
    for each in (
        *declarations.known,
        *declarations.tolerances,
        *declarations.weak,
        *declarations.capacities,
    ):
        fields = (
            f"{key}={value!r}" for key, value in vars(each).items() if value not in ((), None)
        )
        yield f"declared: {type(each).__name__}({', '.join(fields)})"
    for rule in (*declarations.counts, *declarations.rules):
        yield f"expects: {rule}"
    if declarations.config:
        yield f"needs the config: {declarations.config}"
    if declarations.flags:
        yield f"its command set the flags: {' '.join(declarations.flags)}"
