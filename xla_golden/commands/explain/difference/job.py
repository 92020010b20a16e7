"""The worker's part: it runs both programs, and puts what the search finds into words."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from xla_golden import frontends
from xla_golden.cases.case import Listing
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.commands.explain.difference import places, pytorch, search
from xla_golden.commands.explain.difference.counterparts import gaps
from xla_golden.commands.explain.difference.mending import Mending
from xla_golden.commands.explain.difference.search import Difference, Search
from xla_golden.commands.explain.difference.values import Run, Watched
from xla_golden.commands.explain.samples import Explanation
from xla_golden.engine import renames, tracing
from xla_golden.errors import CaseError, NoReferenceError, WorkLimitError
from xla_golden.frontends import others
from xla_golden.frontends.base import CPU, Traced
from xla_golden.numerics import compare, data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import measure
from xla_golden.store import pins
from xla_golden.store.folder import Folder
from xla_golden.store.golden import Golden
from xla_golden.verdict.stages import Stage
from xla_golden.workers.imports import after_import
from xla_golden.workers.protocol import enter_stage

#: Constants that were rounded to float32 in another way differ by less than this.
_TOLERANCE = 3e-7
#: Gives the other program's values, in float64 or in its own types. None if it shows none.
_Other = Callable[[bool], Run | None]


def first_difference(
    settings: Settings, listing: Listing, changed: Collection[str], same_as: bool, seconds: float
) -> Iterator[Explanation]:
    """Holds the case against its golden's program or, with `same_as`, against that function.

    Each explanation that it yields says more than the one before.
    """
    layers = places.KerasLayers(settings.root)
    after_import("jax", places.show_lines_of_custom_gradients)

    def built(stored: Golden) -> tuple[Lowered, Arrays]:
        program, _, arrays = _on_the_goldens_data(settings, listing, stored)
        return _lowered(program, arrays), arrays

    try:
        stored = Folder(settings.goldens / listing.id).golden()
        assert stored is not None
        program, golden, arrays = _on_the_goldens_data(settings, listing, stored)
        lowered = places.with_lines(_lowered(program, arrays), settings.root)
        enter_stage(Stage.MEASURING, 3 * seconds + 60)
        new = functools.partial(Watched, lowered, arrays, place_of=layers.placer(program))
        if same_as:
            old, whose = _of_same_as(program, lowered, arrays), "the other implementation"
        else:
            old, whose = functools.partial(_run, golden.lowered, golden.data.arrays), "the golden"
        order = golden.reading_order()
        names = sorted(changed, key=lambda name: order.get(name, 0))
        again = functools.partial(built, stored)
        mending = functools.partial(Mending, settings.root, again) if listing.file else None
        yield from _explained(old, new, mending, names, whose, time.monotonic() + seconds)
    except (CaseError, NoReferenceError, WorkLimitError) as error:
        yield Explanation("model", "", caveats=(f"the values could not be compared: {error}",))


def _on_the_goldens_data(
    settings: Settings, listing: Listing, golden: Golden
) -> tuple[Traced, Golden, Arrays]:
    program = tracing.trace(settings, listing)
    golden = renamed.golden if (renamed := renames.adopt(program, golden)) else golden
    golden = pins.with_pinned_weights(golden, settings.root) if golden.data.pins else golden
    return program, golden, data.overlay(program.data, golden.data)


def _lowered(program: Traced, arrays: Arrays) -> Lowered:
    program.load(arrays)
    enter_stage(Stage.LOWERING)
    return measure.to_store(program, program.lower(), arrays)


def _run(lowered: Lowered, arrays: Arrays, wide: bool) -> Run:
    return Watched(lowered, arrays, wide).run()


def _of_same_as(program: Traced, lowered: Lowered, arrays: Arrays) -> _Other:
    def call() -> Arrays:
        return lowered.run_all(functools.partial(others.outputs, program, lowered), arrays)

    def run(wide: bool) -> Run | None:
        if found := pytorch.watched(call, wide):
            return found
        assert program.program.same_as is not None
        own = replace(program.program, fn=program.program.same_as, same_as=None)
        with contextlib.suppress(Exception):  # as for NumPy, which no framework can trace
            return _of_traced(own, program, lowered, arrays, wide)
        return None

    return run


def _of_traced(own: Program, program: Traced, lowered: Lowered, arrays: Arrays, wide: bool) -> Run:
    try:
        other = frontends.trace(own, "same_as", CPU)
    except Exception:  # a plain function goes to TensorFlow, and may be JAX's
        other = frontends.trace(replace(own, fn=sys.modules["jax"].jit(own.fn)), "same_as", CPU)
    inputs = {name: arrays[name] for name in program.data.inputs if name in other.data.inputs}
    given = {**other.data.arrays, **inputs}
    module = _lowered(other, given)
    names = others.paired(others.returned(program, lowered), others.returned(other, module))
    results = tuple(names.get(name, name) for name in module.results)
    aliases = {names.get(name, name): each for name, each in module.aliases.items()}
    return _run(replace(module, results=results, aliases=aliases), given, wide)


def _explained(
    old: _Other,
    new: Callable[..., Watched],
    mending: Callable[[Run, Run, bool], Mending] | None,
    names: Collection[str],
    whose: str,
    deadline: float,
) -> Iterator[Explanation]:
    for wide in (True, False):
        if (before := old(wide)) is None:
            caveat = f"{whose} shows no values but its outputs; PyTorch, TensorFlow and JAX do"
            yield Explanation("model", "", caveats=(caveat,))
            return
        after = (watched := new(wide=wide)).run()
        both = (name for name in names if name in before.outputs and name in after.outputs)
        losses_first = sorted(both, key=lambda name: after.outputs[name].size > 1)
        errors = {name: search.error(before, after, [name]) for name in losses_first}
        if (worst := max(errors.values(), default=0)) > _TOLERANCE / 10:
            break
    else:
        caveat = "the numbers that both give are the same, so only names, shapes or types differ"
        yield Explanation("model", "", caveats=(caveat,))
        return
    # One output is followed. Where a loss is wrong, its gradients only say the same later.
    name = next(name for name, error in errors.items() if error > max(worst / 1e4, _TOLERANCE / 10))
    coarse = search.MATTERS * min(errors[name], 0.1)
    found = Search(before, after, [name], watched.run, min(coarse, _TOLERANCE), deadline).run()
    if watched.has_narrow_floats and coarse > _TOLERANCE and not found.value:
        # Constants of 16 bits differ by so much that some values match by chance.
        guess = Search(before, after, [name], watched.run, coarse, deadline).run()
        places = guess.candidates or (guess.value and (guess.value.place,)) or ()
        found = replace(found, candidates=tuple(dict.fromkeys([*places, *found.candidates])))
    caveats = ["in float64 the two agree, so they differ only in how they round"] * (not wide)
    yield (explanation := replace(_in_words(found, whose), caveats=tuple(caveats)))
    if found.candidates and mending:
        explanation = mending(before, after, wide).explained(
            explanation, found.candidates, deadline
        )
    late = ["the search reached --time-limit"] * (time.monotonic() > deadline)
    yield replace(explanation, caveats=(*explanation.caveats, *late))


def _in_words(found: Difference, whose: str) -> Explanation:
    other = found.counterpart
    counterpart = " in ".join(filter(None, (other.opcode, other.place.scope))) if other else None
    candidates = tuple(map(str, found.candidates))
    if found.value is None or found.arrays is None:
        cause = "No experiment showed where the two part, so there are only candidates."
        return Explanation("model", cause, candidates=candidates, counterpart=counterpart)
    differing = gaps(*found.arrays) > 1e-3 * gaps(*found.arrays).max()
    size = (
        f"{min(differing.sum(), found.arrays[0].size):,} of {found.arrays[0].size:,} elements "
        f"differ, by up to {compare.distance(*found.arrays).max():.3g}, "
        f"which is {gaps(*found.arrays).max():.3g} of their size"
    )
    explanation = Explanation("model", "", difference=size, counterpart=counterpart)
    if candidates:
        where = f" at {found.value.place}" if any(found.value.place) else ""
        cause = f"The value of {whose} mends it{where}. The values cannot tell which line is wrong."
        return replace(explanation, cause=cause, candidates=candidates)
    place = found.value.place
    cause = f"The first difference is in `{found.value.opcode}`. The value of {whose} mends it."
    return replace(
        explanation,
        cause=cause,
        source=place.line or None,
        scope=place.scope or None,
    )
