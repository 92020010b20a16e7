"""Splits a run into shards, and puts the runs of shards and platforms together again."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xla_golden.cases.frameworks import without_framework
from xla_golden.errors import UsageError
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.judge import judge
from xla_golden.verdict.owed import Check, Owed
from xla_golden.verdict.result import Result


@dataclass(frozen=True)
class Shard:
    """One of `count` parts, counted from 1."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard takes I/N with I from 1 to N, such as 2/4, not '{text}'.")
        return cls(int(found[1]), int(found[2]))

    def part_of(self, case_ids: Iterable[str]) -> list[str]:
        """Dealt in turn, by name alone: every machine agrees, and a family of cases is spread."""
        return sorted(set(case_ids))[self.index - 1 :: self.count]


@dataclass(frozen=True)
class Split:
    """What one shard knows of the whole run; enough to tell what the others owe."""

    index: int
    count: int
    #: Of all shards together.
    cases: tuple[str, ...]
    #: Each a platform and a config.
    columns: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Required:
    """What the settings ask of all of a project's runs together."""

    #: By platform, the cases that it must check. With none named, any result on it will do.
    platforms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: By required target, the cases whose snapshot it must compare.
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """What a command found, and what a result file holds."""

    results: tuple[Result, ...]
    shard: Split | None = None
    required: Required = field(default_factory=Required)

    def __post_init__(self) -> None:
        if self.shard and not 1 <= self.shard.index <= self.shard.count:
            raise ValueError(f"there is no shard {self.shard.index}/{self.shard.count}")


def merged(runs: Sequence[Run], required: Required | None = None) -> Run:
    """Gives every result once, and a failure for each that a missing shard or platform owes.

    `required` takes the place of what the runs themselves require. Two results for the same case,
    platform and config both stay unless they say the same, so that a pass on one machine cannot
    hide a failure on another.
    """
    required = required or Required(
        _together([run.required.platforms for run in runs]),
        _together([run.required.targets for run in runs]),
    )
    results: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    given = [r for run in runs for r in run.results if not _stands_for(Kind.MISSING_PLATFORM, r)]
    for result in given:
        same = results[_key(result)]
        seen = _verdict(result) in map(_verdict, same)
        if not seen and not _stands_for(Kind.MISSING_SHARD, result):
            same.append(result)
    for result in [*given, *_of_missing_shards([run.shard for run in runs if run.shard])]:
        if not results[_key(result)]:
            results[_key(result)].append(result)
    present = [each for same in results.values() for each in same]
    everything = [*present, *_of_missing_platforms(present, required)]
    return Run(tuple(sorted(everything, key=lambda result: result.case)), None, required)


def _together(parts: Sequence[Mapping[str, Sequence[str]]]) -> dict[str, list[str]]:
    names = dict.fromkeys(name for each in parts for name in each)
    return {name: sorted({case for each in parts for case in each.get(name, ())}) for name in names}


def _of_missing_shards(splits: Sequence[Split]) -> Iterable[Result]:
    present = defaultdict(set)
    for split in splits:
        for column in split.columns:
            present[column, split.count, split.cases].add(split.index)
    for ((platform, config), count, cases), indices in present.items():
        for position, case in enumerate(sorted(set(cases))):
            if (index := position % count + 1) not in indices:
                message = f"shard {index}/{count} is missing, so the case was not checked"
                remedy = "Run that shard, and give its result file too."
                missing = Fact(Kind.MISSING_SHARD, message, remedy=remedy)
                yield judge(Owed(case, platform, config), [missing])


def _of_missing_platforms(results: Sequence[Result], required: Required) -> Iterable[Result]:
    on_platform = {(result.case, result.platform) for result in results}
    on_target = {
        (each.case, without_framework(each.target))
        for each in results
        if Check.OPTIMIZED_HLO in each.checks
    }
    absent = set(required.platforms) - {result.platform for result in results}
    every_case = sorted({result.case for result in results})
    owed = [
        (case, name)
        for name, cases in required.platforms.items()
        for case in cases or (every_case if name in absent else ())
        if (case, name) not in on_platform
    ]
    in_a_missing_shard = {each.case for each in results if _stands_for(Kind.MISSING_SHARD, each)}
    owed += [
        (case, target)
        for target, cases in required.targets.items()
        for case in cases
        if (case, without_framework(target)) not in on_target and case not in in_a_missing_shard
    ]
    for case, name in dict.fromkeys(owed):
        message = f"no result file has this case on '{name}', which is required"
        remedy = "Give that platform's result file too, or name the ones to expect with --platform."
        yield judge(
            Owed(case, name, "default"), [Fact(Kind.MISSING_PLATFORM, message, remedy=remedy)]
        )


def _verdict(result: Result) -> Result:
    return replace(result, seconds=0.0, cached=False, ran_because="")


def _key(result: Result) -> tuple[str, str, str]:
    return result.case, result.platform, result.config


def _stands_for(kind: Kind, result: Result) -> bool:
    """Whether an earlier merge made this result in the place of a missing one."""
    return [finding.kind for finding in result.findings] == [kind]
