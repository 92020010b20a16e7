"""Finds out whether a program for several devices goes wrong in XLA's partitioner."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from xla_golden.backends import registry
from xla_golden.backends.base import Partitions, Platform
from xla_golden.commands.explain import attempts, dumps, samples
from xla_golden.commands.explain.experiments import Experiments, same_failure
from xla_golden.commands.explain.explanation import Explanation, Sample, Symptom
from xla_golden.errors import CaseError
from xla_golden.numerics.compare import Precision
from xla_golden.protos import canonical, one_device, proto
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreter
from xla_golden.verdict.finding import Finding

PARTITIONER = "spmd-partitioning"


def as_it_failed(experiments: Experiments, sample: Sample, finding: Finding) -> Sample:
    """Under `mesh-N`, returns the sample with the split that the finding names."""
    platform, devices = experiments.setup.platform, experiments.setup.config.devices
    if devices == 1:
        module = sample.lowered.module
        return (sample.devices > 1 and experiments.ask(_with_module, sample, module)) or sample
    job = functools.partial(_split_named, platform, sample.lowered, devices, finding.message)
    split = next(iter(experiments.runner.pool(platform).run(job).events), sample.lowered)
    return experiments.ask(_with_module, sample, split.module) or sample


def blame(experiments: Experiments, sample: Sample, symptom: Symptom) -> Explanation | None:
    """Returns None if partitioning has no part in a wrong result."""
    if sample.devices == 1 or symptom.kind != "outputs":
        return None
    experiments.say("Compiling for one device")
    alone = experiments.ask(on_one_device, sample)
    if alone is None or same_failure(experiments.attempt(alone), symptom):
        return None
    cause = f"The program is right on one device, and wrong on {sample.devices}."
    found = Explanation("pass", f"{cause} XLA's partitioner is at fault.", PARTITIONER, True)
    with experiments.runner.pool().scratch() as folder:
        flags = [f"--xla_dump_to='{folder}'", "--xla_dump_hlo_pass_re=spmd-partitioning"]
        experiments.attempt_once(sample, [*flags, "--xla_dump_hlo_as_proto=true"])
        before, after = (
            max(folder.glob(f"*.{side}_{PARTITIONER}.*hlo.pb"), default=None)
            for side in ("before", "after")
        )
        precision = experiments.setup.target.precision
        right = experiments.ask(_is_right, after, sample, precision) if after else None
        if right:
            later = (
                "In the interpreter the partitioner's HLO is right, so the fault comes after it."
            )
            return Explanation("codegen", f"{cause} {later}")
        around = experiments.ask(dumps.around, before, after, sample) if before and after else None
    caveat = "the interpreter cannot run the partitioner's HLO, so a later pass may be the cause"
    return replace(found, around=around, caveats=(caveat,) if right is None else ())


def on_one_device(sample: Sample) -> Iterator[Sample]:
    return _with_module(sample, one_device.unsharded(sample.lowered.module))


def _with_module(sample: Sample, serialized: bytes) -> Iterator[Sample]:
    canonical.canonicalize(module := proto.load(serialized), str)
    for each in proto.instructions(module):
        if each.custom_call_target == "xla.sdy.FuncResultSharding":
            each.custom_call_has_side_effect = False  # or no cut could drop that result
    lowered = replace(sample.lowered, module=proto.dump(module))
    yield samples.described(replace(sample, lowered=lowered))


def _split_named(
    platform: Platform, lowered: Lowered, devices: int, message: str
) -> Iterator[Lowered]:
    backend = registry.start(platform)
    assert isinstance(backend, Partitions)
    yield from (each for name, each in backend.splits(lowered, devices).items() if name in message)


def _is_right(dump: Path, sample: Sample, precision: Precision) -> Iterator[bool]:
    """Runs the HLO of every device in the interpreter. Yields nothing if that cannot be done."""
    proto.renumber(module := proto.load_dump(dump.read_bytes()).hlo_module)
    reference.start_interpreting(sample.lowered)
    try:
        lowered = replace(sample.lowered, module=one_device.first_device_of(module, sample.devices))
        got = Interpreter().compile(lowered).run(sample.arrays)
    except CaseError:
        return
    if sample.expected and all(
        v.shape == got[n].shape for n, v in sample.expected[precision].outputs.items()
    ):
        yield not attempts.wrong_outputs(got, sample, precision)
