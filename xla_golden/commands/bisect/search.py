"""Narrows a range of builds down to two neighbours, of which one is good and the other bad."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xla_golden.commands._builds.build import Build
from xla_golden.commands.bisect.following import State, Verdict


@dataclass
class Search:
    """`good` may be the newer build, which is the case where a fault went."""

    good: Build
    bad: Build
    #: Every build that was tried, in order.
    tried: dict[Build, Verdict] = field(default_factory=dict)

    @property
    def ends(self) -> tuple[Build, Build]:
        """The older and the newer."""
        older, newer = sorted((self.good, self.bad), key=lambda each: each.version)
        return older, newer

    @property
    def undecided(self) -> list[Build]:
        """The builds between the ends that could not tell."""
        skipped = [each for each, verdict in self.tried.items() if verdict.state is State.SKIPPED]
        return self._within(skipped)

    def narrow(self, builds: Sequence[Build], judge: Callable[[Build], Verdict]) -> None:
        while left := [each for each in self._within(builds) if each not in self.tried]:
            build = left[len(left) // 2]
            self.tried[build] = verdict = judge(build)
            if verdict.state is State.GOOD:
                self.good = build
            elif verdict.state is State.BAD:
                self.bad = build

    def _within(self, builds: Sequence[Build]) -> list[Build]:
        older, newer = self.ends
        inside = (each for each in builds if older.version < each.version < newer.version)
        return sorted(inside, key=lambda each: each.version)
