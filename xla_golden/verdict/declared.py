"""Holds facts against the faults that a case declares with `xg.Known`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from xla_golden.cases import versions
from xla_golden.cases.declarations import Known, covers, matches
from xla_golden.cases.limits import admits
from xla_golden.numerics.compare import WHOLE_OUTPUT
from xla_golden.verdict.finding import Advisory, Fact, Finding, Kind, rated
from xla_golden.verdict.observations import (
    WHOLE_CASE,
    Compared,
    NotCompared,
    Observation,
    ProgramSeen,
    RecordedElements,
    all_of,
    last_of,
)
from xla_golden.verdict.owed import Owed, Toolchain
from xla_golden.verdict.stages import Stage

#: A death in these stages says nothing of a program. Only a `match` that names one declares it.
_NOT_THE_COMPILERS = (Stage.BUILDING, Stage.READING_GOLDEN, Stage.WRITING_GOLDEN)


def in_force(owed: Owed, ran_on: Toolchain, recorded_on: Toolchain | None = None) -> list[Known]:
    """Returns the declared faults whose limits take in this platform, config and toolchain.

    A replay repeats eager's stored findings, so for those `recorded_on` counts.
    """

    def applies(known: Known) -> bool:
        toolchain = (known.kind == Kind.LOWERING and recorded_on) or ran_on
        return (
            admits(known.platforms, owed.platform)
            and admits(known.configs, owed.config)
            and admits(known.architectures, toolchain.architecture)
            and (
                not known.versions
                or any(versions.contains(each, toolchain.compiler) for each in known.versions)
            )
        )

    return list(filter(applies, owed.declarations.known))


def describes(known: Known, fact: Fact) -> bool:
    found = re.search(known.match or "", fact.message)
    return (
        known.kind == fact.kind
        and not isinstance(fact, Advisory)
        and covers(known.outputs, fact.output)
        and found is not None
        and (fact.stage not in _NOT_THE_COMPILERS or found.end() > fact.message.find(fact.stage))
    )


def excused(
    fact: Fact, declared: Sequence[Known], source: Observation, seen: Sequence[Observation]
) -> Finding:
    """Rates the fact as `known` if a declaration covers it, or else adds why it does not.

    `source` is the one among `seen` that holds it.
    """
    known = next((each for each in declared if describes(each, fact)), None)
    if known is None or not fact.declarable:
        return rated(fact)
    program = last_of(ProgramSeen, seen)
    why_not: tuple[str, ...]
    if program and not program.as_recorded and fact.stage not in _NOT_THE_COMPILERS:
        why_not = (
            "Its xg.Known was recorded for another program, or not at all.",
            "If it is still the declared fault, record the case again.",
        )
    elif known.whole_outputs or not (why_not := _beyond_the_record(fact, source, seen)):
        link = f" ({known.link})" if known.link else ""
        return rated(replace(fact, remedy=f"Known: {known.reason}{link}"), "known")
    message = f"{fact.message}\n  {why_not[0]}"
    return rated(replace(fact, message=message, remedy=why_not[1], declarable=False))


def _beyond_the_record(
    fact: Fact, source: Observation, seen: Sequence[Observation]
) -> tuple[str, ...]:
    """Says how a fault in values goes beyond the recorded elements, and what to do about it."""
    is_stored = isinstance(source, Compared | NotCompared) and source.toolchain is not None
    if fact.kind not in (Kind.OUTPUTS, Kind.LOWERING) or is_stored:
        return ()
    output = fact.output or WHOLE_CASE
    stored = [each.by_output for each in all_of(RecordedElements, seen) if each.kind == fact.kind]
    if (recorded := stored[-1] if stored else {}) is None:
        return ()
    if output not in recorded:
        return (
            "Its xg.Known covers only the elements that a record saw, and none are stored.",
            "Record the case on this platform, and commit its *.known.json. If the fault cannot be "
            "recorded, give the xg.Known whole_outputs=True.",
        )
    wrong = source.wrong.get(output, WHOLE_OUTPUT) if isinstance(source, Compared) else WHOLE_OUTPUT
    if not (new := np.setdiff1d(wrong, recorded[output])).size:
        return ()
    what = "this" if new[0] < 0 else f"{new.size} of the {wrong.size} wrong elements"
    return (
        f"Its xg.Known does not cover {what}, which the record did not see.",
        "If it is still the declared fault, delete the *.known.json files in the case's folder, "
        "and record it again.",
    )


def fixed(known: Known, facts: Sequence[Fact]) -> Iterator[Fact]:
    """Yields a fact for each part of a declared fault that none of the facts shows."""
    seen = {fact.output for fact in facts if describes(known, fact)}
    gone: list[str | None] = [
        name for name in known.outputs if not any(matches(name, e) for e in seen)
    ]
    for output in gone if known.outputs or seen else [None]:
        place = f" in '{output}'" if output else ""
        yield Fact(
            Kind.FIXED,
            f"the known '{known.kind}' fault no longer occurs{place}: {known.reason}",
            output=output,
            remedy="Remove the xg.Known, or limit its platforms, configs, versions or outputs.",
        )
