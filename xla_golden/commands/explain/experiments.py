"""Runs an explanation's experiments, each in a worker, and keeps count of their cost."""

import contextlib
import functools
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, ParamSpec, TypeVar

from xla_golden.backends import flags, registry
from xla_golden.backends.base import Observed, Platform, Target
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.explain import samples
from xla_golden.commands.explain.samples import Cut, Sample, Symptom
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import Progress
from xla_golden.engine.task import Setup, plan
from xla_golden.engine.verify import death_finding, verify
from xla_golden.errors import CompileError, UnsupportedError
from xla_golden.numerics.compare import Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.verdict.finding import Kind
from xla_golden.verdict.result import Result
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage
from xla_golden.workers.worker import Death

P = ParamSpec("P")
T = TypeVar("T")
#: Each is a fresh process and a compile.
_RUNS = 4
#: The file and the text of a CHECK of XLA's that failed.
_FAILED_CHECK = re.compile(r"^F\d{4} .* (\S+):\d+\] (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Limits:
    """For the search for a reproducer; the other steps take a few compiles more."""

    seconds: float = 300.0
    compiles: int = 100


@dataclass
class Experiments:
    runner: Runner
    #: Its goldens are the ones to hold the compiler against.
    settings: Settings
    listing: Listing
    setup: Setup
    limits: Limits
    progress: Progress
    compiles: int = 0
    #: How often something must pass to count as right: more than once, if the fault comes and goes.
    tries: int = 1
    #: Whether jobs take turns in one worker, which is quicker.
    shares_workers: bool = False
    _started: float = field(default_factory=time.monotonic)

    @property
    def exhausted(self) -> bool:
        late = time.monotonic() - self._started > self.limits.seconds
        return late or self.compiles >= self.limits.compiles - 8  # the last steps need those

    def admits(self, sample: Sample) -> bool:
        """Whether a reduction may go on with this sample."""
        return True

    def flags(self, extra: Sequence[str] = ()) -> list[str]:
        return flags.overridden(flags.in_force(self.setup.config.flags), extra)

    def say(self, doing: str) -> None:
        self.progress(f"{doing} ({self.compiles} compiles)", 0, 0)

    def ask(self, job: Callable[P, Iterator[T]], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Runs a job beside the interpreter. None if it yields nothing, or dies."""
        outcome = self.runner.run_in_reference(
            functools.partial(job, *args, **kwargs), self.shares_workers
        )
        return outcome.events[-1] if outcome.events and not outcome.death else None

    def attempt(self, sample: Sample, extra: Sequence[str] = ()) -> Symptom | None:
        """Returns how the sample fails on the platform, if it does in any of the tries."""
        symptoms = (self.attempt_once(sample, extra) for _ in range(self.tries))
        return next(filter(None, symptoms), None)

    def attempt_once(
        self, sample: Sample, extra: Sequence[str] = (), fresh: bool = False
    ) -> Symptom | None:
        """With `fresh` or `extra` flags, it always has a process of its own."""
        self.compiles += 1
        given = [flag for flag in self.flags() if not flag.startswith("--xla_dump_")]
        environment = {"XLA_FLAGS": " ".join(flags.overridden(given, extra))}
        job = functools.partial(_if_supported, self.setup.platform, sample)
        shared = self.shares_workers and not (fresh or extra)
        outcome = self.runner.run_once(self.setup.platform, job, environment, shared)
        return symptom_of(outcome.death) if outcome.death else next(iter(outcome.events), None)

    def check(self, extra: Sequence[str] = (), record: bool = False) -> Result:
        """Runs the case's own check, by the route that the user does."""
        self.compiles += 1
        setup = replace(self.setup, config=replace(self.setup.config, overrides=tuple(extra)))
        return verify(self.runner, [plan(self.settings, self.listing, setup)], record=record)[0]


def symptom_of(death: Death) -> Symptom:
    failed = _FAILED_CHECK.search(death.detail)
    cause = f"{failed[1]}: {failed[2]}" if failed else ""
    return Symptom(death_finding(death).kind, f"{death.message}\n{cause}".strip(), cause=cause)


def same_failure(a: Symptom | None, b: Symptom) -> bool:
    """Any wrong output counts as the same, and any signal; XLA's own words must start alike."""
    return a is not None and (a.kind, message_pattern(a.cause)) == (
        b.kind,
        message_pattern(b.cause),
    )


def message_pattern(message: str, length: int | None = 50) -> str:
    """Returns the start of a message, without its names, numbers, types and shapes."""
    return re.sub(r"%\S+|\"[^\"]*\"|[\w.-]*\d[\w.]*|\[[^\]]*\]|\{[^}]*\}", "", message)[:length]


def is_cpu(target: Target) -> bool:
    """Every target on a CPU is named after the machine's architecture."""
    return (target.name or "").endswith(os.uname().machine)


def _if_supported(platform: Platform, sample: Sample) -> Iterator[Symptom]:
    with contextlib.suppress(UnsupportedError):
        yield from compile_and_run(platform, sample)


def compile_and_run(platform: Platform, sample: Sample) -> Iterator[Symptom]:
    """Yields a symptom if the sample fails."""
    given = os.environ.get("XLA_FLAGS", "")
    backend = registry.start(platform)
    os.environ["XLA_FLAGS"] = given  # dumps must reach our folder even if this process dies
    enter_stage(Stage.COMPILING_AND_RUNNING)
    try:
        executable = backend.compile(sample.lowered)
        got = executable.run(sample.arrays) if backend.target.runs else None
    except CompileError as error:
        cause = re.sub(
            r"^XLA [a-z ]+: ([A-Z_]+: )?", "", str(error)
        )  # each route has its own start
        yield Symptom(error.kind, str(error), cause=cause)
    else:
        if got is not None and (wrong := wrong_outputs(got, sample, backend.target.precision)):
            name, message = next(iter(wrong.items()))
            yield Symptom(Kind.OUTPUTS, f"output '{name}' {message}", wrong, dict(got))
        elif isinstance(got, Observed) and got.faults:
            yield Symptom(Kind.OUTPUTS, got.faults[0].message, got=dict(got))


def wrong_outputs(got: Arrays, sample: Sample, precision: Precision) -> dict[str, str]:
    expected = sample.expected[precision] if sample.expected else None
    found = expected.mismatches(got) if expected else []
    return {each.output: each.message for each in found if sample.focus in (None, each.output)}


def rerun(experiments: Experiments, sample: Sample, kind: str) -> tuple[Symptom | None, str | None]:
    """Returns how the sample fails with a fault of this kind, and how that varies between runs."""
    experiments.say("Running it again")
    count = _RUNS if kind in (Kind.OUTPUTS, Kind.CRASH) else 1
    runs = [experiments.attempt_once(sample, fresh=True) for _ in range(count)]
    failed = [each for each in runs if each and each.kind == kind]
    if not failed:
        return None, None
    if len(failed) < len(runs):
        experiments.tries = _RUNS
    return failed[0], variation_of(runs, kind, sample, experiments.setup.target.precision)


def variation_of(
    runs: Sequence[Symptom | None], kind: str, sample: Sample, precision: Precision
) -> str | None:
    """Says how the runs differ. Results that are only rounded differently count as the same."""
    failed = [each for each in runs if each and each.kind == kind]
    if len(failed) < len(runs):
        return f"the fault comes and goes: it showed in {len(failed)} of {len(runs)} runs"
    if not (failed[0].outputs and sample.expected):
        return None
    expected = sample.expected[precision]

    def differ(one: Symptom, other: Symptom) -> bool:
        wrong = {name: one.got[name] for name in one.outputs}
        if any(values.shape != expected.outputs[name].shape for name, values in wrong.items()):
            return any(values.shape != other.got[name].shape for name, values in wrong.items())
        return bool(replace(expected, outputs=wrong).mismatches({n: other.got[n] for n in wrong}))

    distinct: list[Symptom] = []
    for each in failed:
        if all(differ(earlier, each) for earlier in distinct):
            distinct.append(each)
    if len(distinct) == 1:
        return None
    return (
        f"the wrong result varies from run to run: {len(runs)} runs gave {len(distinct)} different "
        "ones, which suggests a read of uninitialized memory or a race"
    )


class Reduction:
    """`best` always fails, so the search can stop at any moment."""

    def __init__(self, experiments: Experiments, sample: Sample, symptom: Symptom) -> None:
        self.best, self.symptom = sample, symptom
        #: Where the search stands. Opening a loop can make it larger than `best` for a while.
        self._current, self._symptom = sample, symptom
        #: The opcode, op type and op name of the first instruction that goes wrong.
        self.place: tuple[str, str, str] | None = None
        #: Of the largest array, before any axis is shortened.
        self.elements = sample.elements
        #: Each sample that `best` took the place of, the last one first.
        self.earlier: list[tuple[Sample, Symptom]] = []
        self._experiments = experiments
        self._tried: set[bytes] = set()

    def run(self) -> None:
        if self.drop_ops():
            self._shrink()

    def drop_ops(self) -> bool:
        """Returns False if the fault does not even outlast the inlining of calls."""
        whole = self._current
        results = whole.lowered.results
        # The other outputs go first, and with them any fault that is theirs alone.
        alone = whole.focus and self._try(whole, Cut("result", results.index(whole.focus)))
        if not alone and not self._try(whole, Cut("flatten")):
            return False
        self._narrow()
        position = 0
        while position < len(self._current.cuts) and not self._experiments.exhausted:
            cut = self._current.cuts[position]
            if not self._try(self._current, cut):
                position += 1
            elif cut.kind == "open":  # the fault is inside: look for it there
                self._narrow()
                position = 0
        return True

    def _shrink(self) -> None:
        """Shortens each group of axes, the longest first."""
        self._current, self._symptom = self.best, self.symptom
        self.elements, done = self.best.elements, set[int]()
        while left := {group: n for group, n in self._current.axes.items() if group not in done}:
            done.add(group := max(left, key=left.__getitem__))
            too_short = self._shorten("keep-first", group, left[group])
            # What the fault needs may be the last elements, and not their number.
            if too_short >= self._current.devices and self._try(
                self._current, Cut("keep-last", group, too_short)
            ):
                self._shorten("keep-last", group, too_short)

    def _shorten(self, kind: Literal["keep-first", "keep-last"], group: int, failing: int) -> int:
        """Finds the least size that fails, to within a tenth. Returns the largest that does not."""
        # With fewer elements than devices, it could be another fault.
        whole, passing, size = self._current, self._current.devices - 1, self._current.devices
        while passing < size < failing and failing > 1.1 * passing:
            if self._try(whole, Cut(kind, group, size)):
                failing = size
            else:
                passing = size
            # Most faults need only a few elements, and a few need many thousands.
            size = 2 if passing == 1 else max(passing + 1, math.isqrt(passing * failing))
        return passing

    def _narrow(self) -> None:
        """Drops what comes after the first wrong value, then what comes before its causes.

        Every step is compiled and run, so a fault that exposing a value hides is never lost.
        """
        whole = self._current
        count = self._bisect(len(whole.entry), 0, lambda n: self._try(whole, Cut("head", n)))
        if not self._experiments.exhausted:
            computed = [each for each in whole.entry[:count] if each[2] and "XLA_" not in each[2]]
            self.place = computed[-1] if computed else whole.entry[count - 1]
        head = self._current
        wrong = [i for i, name in enumerate(head.lowered.results) if name in self._symptom.outputs]
        for index in reversed(wrong or range(len(head.lowered.results))):
            if len(head.lowered.results) == 1 or self._try(head, Cut("result", index)):
                break
        single = self._current
        self._bisect(0, len(single.entry), lambda n: self._try(single, Cut("tail", n)))

    def _bisect(self, failing: int, passing: int, fails: Callable[[int], bool]) -> int:
        while abs(failing - passing) > 1 and not self._experiments.exhausted:
            middle = (failing + passing) // 2
            if fails(middle):
                failing = middle
            else:
                passing = middle
        return failing

    def _try(self, sample: Sample, cut: Cut) -> bool:
        if self._experiments.exhausted:
            return False
        self._experiments.say(f"Reducing: {self.best.size} instructions")
        smaller = self._experiments.ask(
            samples.cut_down, sample, cut, self._symptom.kind == Kind.OUTPUTS
        )
        if smaller is None or smaller.lowered.module in self._tried:
            return False
        if smaller.lowered.module == self._current.lowered.module:
            return True
        if not same_failure(symptom := self._experiments.attempt(smaller), self._symptom):
            self._tried.add(smaller.lowered.module)
            return False
        if not self._experiments.admits(smaller):
            return False
        assert symptom is not None
        self._current, self._symptom = smaller, symptom
        if smaller.size <= self.best.size:
            self.earlier.insert(0, (self.best, self.symptom))
            self.best, self.symptom = smaller, symptom
        return True
