"""Installs one build after another, and checks one case under each."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from xla_golden.cases.settings import Settings
from xla_golden.commands._builds import calls, environments
from xla_golden.commands._builds.build import Build, between
from xla_golden.commands._builds.survey import Compiled, survey
from xla_golden.commands.bisect import following
from xla_golden.commands.bisect.following import State, Verdict, Wanted
from xla_golden.commands.bisect.search import Search
from xla_golden.engine import suite
from xla_golden.errors import UsageError
from xla_golden.verdict.result import Result


@dataclass(frozen=True)
class Bisection:
    search: Search
    #: What was followed, in words.
    what: str
    #: The case's result under the bad one of the two neighbours.
    result: Result


@dataclass
class Trials:
    """Checks the case under a build."""

    settings: Settings
    #: One case, one platform and one config.
    request: suite.Request
    wanted: Wanted
    extras: Sequence[str]
    #: How often to check under each build, for a fault that comes and goes.
    repeat: int
    #: Where the builds take each other's place.
    spare: Path
    progress: suite.Progress
    seen: dict[Build, Compiled] = field(default_factory=dict)

    def under(self, build: Build) -> Compiled:
        """Returns one result with the findings of all the repeats."""
        self.progress(f"Installing {build}", 0, 0)
        costs = self.wanted.name in ("flops", "bytes-accessed")
        job = functools.partial(survey, self.settings, self.request, costs)
        with environments.python_for(build, self.extras, self.spare) as python:
            self.progress(f"Checking under {build}", 0, 0)
            surveys = [calls.call(python, build, job, self.progress) for _ in range(self.repeat)]
        if surveys[0].uncounted:
            raise UsageError(f"Under {build}: {surveys[0].uncounted}")
        runs = [compiled for each in surveys for compiled in each.cases.values()]
        findings = {(f.kind, f.output, f.severity): f for run in runs for f in run.result.findings}
        worst = max(runs, key=lambda run: len(run.result.findings))
        place = f"{worst.result.platform}@{build.label}"
        result = replace(worst.result, findings=tuple(findings.values()), platform=place)
        self.seen[build] = replace(worst, result=result)
        return self.seen[build]


def bisect(
    trials: Trials, ends: Sequence[Build], nightly: bool, tell: Callable[[Build, Verdict], None]
) -> Bisection:
    """Searches the releases, then the nights. `tell` gets each verdict as soon as it is known."""
    followed = following.telling_apart(trials.wanted, *map(trials.under, ends))
    tried = {end: followed.judge(trials.seen[end]) for end in ends}
    for end, verdict in tried.items():
        tell(end, verdict)
    good, bad = ends if tried[ends[0]].state is State.GOOD else reversed(ends)
    search = Search(good, bad, tried)

    def judge(build: Build) -> Verdict:
        try:
            verdict = followed.judge(trials.under(build))
        except UsageError as error:
            verdict = Verdict(State.SKIPPED, " ".join(str(error).split())[:400])
        tell(build, verdict)
        return verdict

    # Nights are built from the main branch, and a release from one that left it earlier.
    by_night = [end.version.is_devrelease for end in ends]
    for nights in [False] * (not all(by_night)) + [True] * (nightly or all(by_night)):
        trials.progress(f"Looking up {'nightly builds' if nights else 'releases'}", 0, 0)
        search.narrow(list(between(*search.ends, nights)), judge)
    return Bisection(search, followed.what, trials.seen[search.bad].result)
