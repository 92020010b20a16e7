"""Splits a run over machines, and puts its results together again."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xla_golden.errors import UsageError
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

MISSING = "missing-shard"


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
class Run:
    """What a command found, and what a result file holds."""

    results: Sequence[Result]
    split: Split | None = None


def merged(runs: Sequence[Run]) -> list[Result]:
    """Every result once, and a failure for each that a missing shard owes.

    Two results for the same case, platform and config both stay unless they say the same, so
    that a pass on one machine cannot hide a failure on another.
    """
    results: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    given = [result for run in runs for result in run.results]
    for result in given:
        same = results[_key(result)]
        if not _is_owed(result) and all(_verdict(result) != _verdict(each) for each in same):
            same.append(result)
    for result in [*filter(_is_owed, given), *_owed([run.split for run in runs if run.split])]:
        if not results[_key(result)]:
            results[_key(result)].append(result)
    return sorted((each for same in results.values() for each in same), key=lambda r: r.case)


def _owed(splits: Sequence[Split]) -> Iterable[Result]:
    present = defaultdict(set)
    for split in splits:
        for column in split.columns:
            present[column, split.count, split.cases].add(split.index)
    for ((platform, config), count, cases), indices in present.items():
        for position, case in enumerate(sorted(set(cases))):
            if (index := position % count + 1) not in indices:
                message = f"shard {index}/{count} is missing, so the case was not checked"
                remedy = "Run that shard, and give its result file too."
                finding = Finding(MISSING, message, remedy=remedy)
                yield Result(case, platform, config, "fail", (finding,))


def _key(result: Result) -> tuple[str, str, str]:
    return result.case, result.platform, result.config


def _verdict(result: Result) -> Result:
    return replace(result, seconds=0.0)


def _is_owed(result: Result) -> bool:
    return [finding.kind for finding in result.findings] == [MISSING]
