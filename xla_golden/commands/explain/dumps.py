"""Runs and compares the modules that a compiler dumped between its passes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from xla_golden import hlo
from xla_golden.commands.explain import attempts
from xla_golden.commands.explain.explanation import AroundPass, Sample
from xla_golden.engine import snapshots
from xla_golden.errors import CaseError
from xla_golden.native import toolbox
from xla_golden.numerics.compare import Precision
from xla_golden.protos import proto
from xla_golden.protos.lowered import HloText
from xla_golden.reference import binding
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreted


def is_right(dump: Path, sample: Sample, precision: Precision) -> Iterator[bool]:
    """Whether the dump gives the expected outputs; nothing if the interpreter cannot run it."""
    module = _loaded(dump)
    if len(proto.result_shapes(module)) != len(sample.lowered.results):
        return
    reference.start_interpreting(sample.lowered)
    try:
        # Once layouts carry meaning, the interpreter's own passes would disturb them.
        if not any(each.opcode in ("bitcast", "fusion") for each in proto.instructions(module)):
            module = binding.prepare(proto.dump(module))
        got = Interpreted(sample.lowered, module).run(sample.arrays)
    except CaseError:
        return
    yield not attempts.wrong_outputs(got, sample, precision)


def around(before: Path, after: Path | None, sample: Sample) -> Iterator[AroundPass]:
    """Yields what a pass was given and, if it finished, what it made of that."""
    texts = [toolbox.text_of(proto.dump(_loaded(dump))) for dump in (before, after) if dump]
    if after is None:
        yield AroundPass(*texts)
        return
    unnamed = replace(sample.lowered, results=())
    old, new = (
        hlo.Snapshot(form.text, {}, form.origins)
        for text in texts
        for form in [snapshots.review(HloText(text), unnamed)]
    )
    # No pass changes the interface, though it may change how the root is written.
    changes = [each for each in hlo.compare(old, new).changes if each.kind != "interface"]
    lines = [f"- {each.text}" for each in changes[:6]]
    yield AroundPass(texts[0], texts[1], "\n".join([*lines, hlo.bounded_diff(old, new, 30)]))


def _loaded(dump: Path) -> proto.Module:
    module = proto.load_dump(dump.read_bytes()).hlo_module
    proto.renumber(module)
    return module
