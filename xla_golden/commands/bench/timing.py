"""Times one runtime, a round whenever it is told to."""

import gc
import importlib
import itertools
import os
import re
import statistics
import textwrap
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

from xla_golden.backends import registry
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.bench.measurements import Timing
from xla_golden.commands.bench.runtimes import yardstick
from xla_golden.commands.bench.runtimes.base import Loaded, Runtime, Subject
from xla_golden.engine.entry import source_of
from xla_golden.engine.events import Skip
from xla_golden.errors import (
    CaseError,
    CompileError,
    MissingGoldenError,
    StaleGoldenError,
    UnsupportedError,
)
from xla_golden.numerics import budget, compare, data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.store import pins
from xla_golden.store.folder import Folder
from xla_golden.verdict.finding import Finding
from xla_golden.workers import memory
from xla_golden.workers.protocol import Pause, Stage

_ROUND_SECONDS = 0.02
_WARM_UP_ROUNDS = 5
_REASON = 300
#: The call stack that MLIR puts before an error's cause.
_LOCATIONS = re.compile(r"(?s)^.*?: error: |loc\(.*?\): ")


def time_yardstick(used: int, threads: int, rounds: int) -> Iterator[Stage | Pause | Timing]:
    _keep_to(threads)
    yield Timing("", rounds=(yield from _rounds(yardstick.workload(used), rounds)))


def time_runtime(
    runtime: Runtime, settings: Settings, listing: Listing, threads: int, rounds: int
) -> Iterator[Stage | Pause | Timing | Finding | Skip]:
    """Ends in a timing, in findings, or in why the runtime cannot take the program."""
    _keep_to(threads)
    try:
        subject = yield from _subject(runtime, settings, listing, threads)
        yield Stage(f"starting {runtime.name}")
        load = importlib.import_module(runtime.module).load
        before = memory.restart_peak()
        yield Stage("compiling and running")
        loaded, outputs = _first_call(runtime, load, subject)
    except UnsupportedError as error:
        yield Skip(textwrap.shorten(str(error), _REASON, placeholder=" ..."))
        return
    except CaseError as error:
        yield Finding(error.kind, str(error))
        return
    peak = memory.peak_bytes() - before
    wrong = _wrong(runtime, subject, listing, outputs)
    drawn = _drawn(runtime, subject, wrong)
    if len(drawn) < len(wrong):
        yield from (each for each in wrong if each not in drawn)
        return
    del outputs
    memory.restart_peak()  # comparing takes memory too
    times = yield from _rounds(loaded.call, rounds)
    figures: dict[str, Any] = {"peak_bytes": max(peak, memory.peak_bytes() - before, 0)}
    if drawn:
        figures["reason"] = f"it draws its own random numbers, so {len(drawn)} outputs differ"
    yield Stage("compiling again")
    late = loaded.afterwards()
    figures |= {**subject.seconds, **late}
    if subject.trace and not runtime.name.startswith("eager"):
        figures["trace"] = subject.trace.seconds
    yield Timing("", version=loaded.version, rounds=times, **figures)


def _keep_to(threads: int) -> None:
    """Every runtime gets the same cores. PJRT has no other setting for its threads."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = str(threads)


def _subject(
    runtime: Runtime, settings: Settings, listing: Listing, threads: int
) -> Generator[Stage, None, Subject]:
    yield Stage("reading the golden")
    given = os.environ["XLA_FLAGS"]
    backend = registry.start(runtime.platform)
    os.environ["XLA_FLAGS"] = given  # a check's dumps would count as compile time
    if (golden := Folder(settings.goldens / listing.id).golden()) is None:
        raise MissingGoldenError("there is no golden")
    if backend.device is None:
        return Subject(pins.with_pinned_weights(golden, settings.root), backend, threads, None)
    from xla_golden.engine import tracing

    trace = yield from tracing.traced(source_of(settings, listing), listing.id, backend.device)
    if changes := data.differences(trace.data, golden.data):
        raise StaleGoldenError(f"the golden is stale: {changes[0]}")
    trace.load(data.overlay(trace.data, golden.data))
    trace.prepare(list(trace.variables))
    return Subject(golden, backend, threads, trace)


def _first_call(
    runtime: Runtime, load: Callable[[Subject], Loaded], subject: Subject
) -> tuple[Loaded, Arrays]:
    try:
        loaded = load(subject)
        with subject.timed("first_call"):
            returned = loaded.call()
        return loaded, loaded.outputs(returned)
    except (UnsupportedError, CaseError):
        raise
    except Exception as error:  # each converter has exceptions of its own
        cause = " ".join(str(error).split())
        if subject.trace:
            from xla_golden.native import messages

            cause = messages.summary(Exception(_LOCATIONS.sub("", str(error))), _REASON)
        refusal = CompileError if runtime.kind == "xla" else UnsupportedError
        raise refusal(f"{type(error).__name__}: {cause}") from error


def _wrong(runtime: Runtime, subject: Subject, listing: Listing, got: Arrays) -> list[Finding]:
    golden, declared = subject.golden, listing.declarations
    expected, precision = golden.outputs, subject.backend.target.precision
    limits = compare.limits_for(expected, golden.budgets, precision, declared)
    signed = tuple(o for o in golden.budgets.signed_zeros if not declared.tolerance_of(o))
    if runtime.kind != "xla":
        limits, signed = {n: budget.eager_limit(expected[n], limits[n]) for n in limits}, ()
    return [
        Finding("outputs", f"output '{found.output}' {found.message}", output=found.output)
        for found in compare.mismatches(got, expected, limits, signed)
    ]


def _drawn(runtime: Runtime, subject: Subject, wrong: list[Finding]) -> list[Finding]:
    """The differences that come from random ops, which XLA implements in its own way."""
    if runtime.kind == "xla" or not wrong:
        return []
    from xla_golden.protos import dataflow, proto

    lowered = subject.golden.lowered
    flags = dataflow.random_results(proto.load(lowered.module))
    random = [f"output '{n}' differs" for n, f in zip(lowered.results, flags, strict=True) if f]
    return [each for each in wrong if each.message.startswith(tuple(random))]


def _rounds(
    call: Callable[[], Any], count: int
) -> Generator[Stage | Pause, None, tuple[float, ...]]:
    gc.collect()
    gc.freeze()  # so that a collection is not a walk through all that the converter left
    for _ in range(_WARM_UP_ROUNDS):
        yield Stage("warming up")
        _round(call)
    times = []
    for _ in range(count):
        yield Pause()
        yield Stage("being timed")
        times.append(_round(call))
    yield Pause()
    return tuple(times)


def _round(call: Callable[[], Any]) -> float:
    """The median call. The first one finds the caches cold, and counts only if it is alone."""
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < _ROUND_SECONDS:
        call()
        marks.append(time.perf_counter())
    spans = [end - start for start, end in itertools.pairwise(marks)]
    return statistics.median(spans[1:] or spans)
