"""Times one runtime in a worker, a round whenever it is told to."""

import functools
import gc
import itertools
import os
import pkgutil
import re
import statistics
import textwrap
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from xla_golden.backends import gpu, registry
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands.bench.measurements import Timing
from xla_golden.commands.bench.runtimes.base import Loaded, Runtime, Subject
from xla_golden.engine import renames, tracing
from xla_golden.errors import (
    CaseError,
    CompileError,
    MissingGoldenError,
    StaleGoldenError,
    UnsupportedError,
)
from xla_golden.native import messages
from xla_golden.numerics import data
from xla_golden.numerics.compare import Mismatch
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import dataflow, proto
from xla_golden.store import pins
from xla_golden.store.folder import Folder
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.observations import Declined
from xla_golden.verdict.stages import Stage
from xla_golden.workers import memory, resources
from xla_golden.workers.protocol import enter_stage, pause

Event = Timing | Fact | Declined
_Load = Callable[[Subject], Loaded]
_ROUND_SECONDS = 0.02
_WARM_UP_ROUNDS = 5
_REASON = 300
#: The call stack that MLIR puts before an error's cause.
_LOCATIONS = re.compile(r"(?s)^.*?: error: |loc\(.*?\): ")
_ELEMENTS, _PASSES = 1 << 16, 40


def time_yardstick(used: int, threads: int, rounds: int) -> Iterator[Timing]:
    _pin_to_cores(threads)
    yield Timing("", rounds=_rounds(workload(used), rounds))


def time_runtime(
    runtime: Runtime, settings: Settings, listing: Listing, threads: int, rounds: int
) -> Iterator[Event]:
    """Ends in a timing, in findings, or in why the runtime cannot take the program."""
    _pin_to_cores(threads)
    try:
        subject, load = _subject(runtime, settings, listing, threads)
        enter_stage(f"starting {runtime.name}")
        load = load or pkgutil.resolve_name(runtime.load)
        before = memory.restart_peak()
        enter_stage(Stage.COMPILING_AND_RUNNING)
        loaded, outputs = _first_call(runtime, load, subject)
    except UnsupportedError as error:
        yield Declined(textwrap.shorten(str(error), _REASON, placeholder=" ..."))
        return
    except CaseError as error:
        yield Fact(error.kind, str(error))
        return
    peak = memory.peak_bytes() - before
    wrong = _mismatches(runtime, subject, listing, outputs)
    drawn = _from_random_ops(runtime, subject, wrong)
    if len(drawn) < len(wrong):
        for each in (each for each in wrong if each not in drawn):
            yield Fact(Kind.OUTPUTS, f"output '{each.output}' {each.message}", output=each.output)
        return
    del outputs
    memory.restart_peak()  # comparing takes memory too
    times = _rounds(loaded.call, rounds)
    figures: dict[str, Any] = {"peak_bytes": max(peak, memory.peak_bytes() - before, 0)}
    if drawn:
        figures["reason"] = f"it draws its own random numbers, so {len(drawn)} outputs differ"
    enter_stage("compiling again")
    late = loaded.afterwards()
    figures |= {**subject.seconds, **late}
    if subject.trace and not runtime.name.startswith("eager"):
        figures["trace"] = subject.trace.seconds
    yield Timing("", version=loaded.version, rounds=times, **figures)


def _pin_to_cores(threads: int) -> None:
    """Every runtime gets the same cores. PJRT has no other setting for its threads."""
    resources.pin_to(resources.allowed_cores()[-threads:])
    for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = str(threads)


def _subject(
    runtime: Runtime, settings: Settings, listing: Listing, threads: int
) -> tuple[Subject, _Load | None]:
    """Also returns what loads a JAX program, in place of the runtime's own module."""
    enter_stage(Stage.READING_GOLDEN)
    if runtime.platform.uses_gpu:  # a check does without, but users do not
        gpu.default_autotuning(gpu.FULL_AUTOTUNING)
    given = os.environ["XLA_FLAGS"]
    backend = registry.start(runtime.platform)
    os.environ["XLA_FLAGS"] = given  # a check's dumps would count as compile time
    if (golden := Folder(settings.goldens / listing.id).golden()) is None:
        raise MissingGoldenError("there is no golden")
    if not golden.has_data:
        raise UnsupportedError("it has no data to run on")
    if backend.device is None:
        return Subject(
            pins.with_pinned_weights(golden, settings.root), backend, threads, None
        ), None
    if golden.framework is Framework.JAX and not runtime.for_jax:
        raise UnsupportedError("it takes only TensorFlow programs")
    if listing.capture:
        raise UnsupportedError("the program is captured, and only PJRT can time it")
    program = tracing.trace(settings, listing, backend.device)
    if renamed := renames.adopt(program, golden):
        golden = renamed.golden
    if program.framework is not golden.framework:
        raise StaleGoldenError(f"{golden.framework} traced the golden, and now {program.framework}")
    if changes := data.differences(program.data, golden.data):
        raise StaleGoldenError(f"the golden is stale: {changes[0]}")
    program.load(data.overlay(program.data, golden.data))
    if program.framework is Framework.JAX:
        load = functools.partial(pkgutil.resolve_name(runtime.for_jax), program=program)
        return Subject(golden, backend, threads, None), load
    if (trace := program.function) is None:
        raise UnsupportedError("the program is a bare HLO module, which only PJRT can time")
    if trace.device != backend.device:
        raise UnsupportedError("TensorFlow keeps one of its variables on the host, as for int32")
    trace.prepare(list(trace.variables))
    return Subject(golden, backend, threads, trace), None


def _first_call(runtime: Runtime, load: _Load, subject: Subject) -> tuple[Loaded, Arrays]:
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
            cause = messages.summary(Exception(_LOCATIONS.sub("", str(error))), _REASON)
        refusal = CompileError if runtime.kind == "xla" else UnsupportedError
        raise refusal(f"{type(error).__name__}: {cause}") from error


def _mismatches(
    runtime: Runtime, subject: Subject, listing: Listing, got: Arrays
) -> list[Mismatch]:
    golden, precision = subject.golden, subject.backend.target.precision
    expected = golden.expected if runtime.kind == "xla" else golden.expected_without_xla
    # Only the first run is made. Of several steps, that leaves the updated variables out.
    answers = [got]
    first = golden.run(lambda _: answers.pop() if answers else {}, golden.lowered, {})
    found = expected(precision, listing.declarations).mismatches(first)
    several = golden.lowered.more or golden.lowered.steps > 1
    return [each for each in found if not several or each.output in first]


def _from_random_ops(runtime: Runtime, subject: Subject, wrong: list[Mismatch]) -> list[Mismatch]:
    """Returns the differences that come from random ops, which XLA implements in its own way."""
    if runtime.kind == "xla" or not wrong or subject.golden.framework is Framework.JAX:
        return []
    lowered = subject.golden.lowered
    random = dict(
        zip(lowered.results, dataflow.random_results(proto.load(lowered.module)), strict=True)
    )
    return [each for each in wrong if each.in_values and random[lowered.sources()[each.output]]]


def _rounds(call: Callable[[], Any], count: int) -> tuple[float, ...]:
    gc.collect()
    gc.freeze()  # so that a collection is not a walk through all that the converter left
    for _ in range(_WARM_UP_ROUNDS):
        enter_stage("warming up")
        _round(call)
    times = []
    for _ in range(count):
        pause()
        enter_stage("being timed")
        times.append(_round(call))
    pause()
    return tuple(times)


def _round(call: Callable[[], Any]) -> float:
    """The median call. The first one finds the caches cold, and counts only if it is alone."""
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < _ROUND_SECONDS:
        call()
        marks.append(time.perf_counter())
    spans = [end - start for start, end in itertools.pairwise(marks)]
    return statistics.median(spans[1:] or spans)


def workload(threads: int) -> Callable[[], object]:
    """About a millisecond of vector arithmetic on each thread. NumPy releases the GIL for it."""
    blocks = np.ones((threads, 2, _ELEMENTS), np.float32)

    def work(thread: int) -> None:
        given, result = blocks[thread]
        for _ in range(_PASSES):
            np.tanh(given, result)

    if threads == 1:
        return lambda: work(0)
    # Left to itself, the scheduler sometimes keeps two on one core, for a process's whole life.
    pools = [
        ThreadPoolExecutor(1, initializer=resources.pin_to, initargs=([core],))
        for core in resources.allowed_cores()[:threads]
    ]
    return lambda: [done.result() for done in [p.submit(work, i) for i, p in enumerate(pools)]]
