"""Compiles and runs a sample on a platform. Needs no TensorFlow."""

import os
from collections.abc import Iterator

from xla_golden.backends import registry
from xla_golden.backends.base import Platform
from xla_golden.commands.explain.explanation import Sample, Symptom
from xla_golden.errors import CompileError, UnsupportedError
from xla_golden.numerics.compare import Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage


def attempt(platform: Platform, sample: Sample) -> Iterator[Symptom]:
    """Yields a symptom if the sample fails."""
    given = os.environ.get("XLA_FLAGS", "")
    backend = registry.start(platform)
    os.environ["XLA_FLAGS"] = given  # dumps must reach our folder even if this process dies
    enter_stage(Stage.COMPILING_AND_RUNNING)
    try:
        executable = backend.compile(sample.lowered)
        got = executable.run(sample.arrays) if backend.target.runs else None
    except CompileError as error:
        yield Symptom(error.kind, str(error))
    except UnsupportedError:
        return
    else:
        if got is not None and (wrong := wrong_outputs(got, sample, backend.target.precision)):
            name, message = next(iter(wrong.items()))
            yield Symptom("outputs", f"output '{name}' {message}", wrong, dict(got))


def wrong_outputs(got: Arrays, sample: Sample, precision: Precision) -> dict[str, str]:
    found = sample.expected[precision].mismatches(got) if sample.expected else []
    return {each.output: each.message for each in found if sample.focus in (None, each.output)}
