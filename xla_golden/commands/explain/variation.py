"""Finds out whether a fault is the same in every run."""

from collections.abc import Sequence
from dataclasses import replace

from xla_golden.commands.explain.experiments import Experiments
from xla_golden.commands.explain.explanation import Sample, Symptom
from xla_golden.numerics.compare import Precision

#: Each is a fresh process and a compile.
_RUNS = 4


def observed(
    experiments: Experiments, sample: Sample, kind: str
) -> tuple[Symptom | None, str | None]:
    """Returns how the sample fails with a fault of this kind, and how that varies between runs."""
    experiments.say("Running it again")
    count = _RUNS if kind in ("outputs", "crash") else 1
    runs = [experiments.attempt_once(sample) for _ in range(count)]
    failed = [each for each in runs if each and each.kind == kind]
    if not failed:
        return None, None
    if len(failed) < len(runs):
        experiments.tries = _RUNS
    return failed[0], described(runs, kind, sample, experiments.setup.target.precision)


def described(
    runs: Sequence[Symptom | None], kind: str, sample: Sample, precision: Precision
) -> str | None:
    """Says how the runs differ. Results that are only rounded differently count as the same."""
    failed = [each for each in runs if each and each.kind == kind]
    if len(failed) < len(runs):
        return f"the fault comes and goes: it showed in {len(failed)} of {len(runs)} runs"
    if kind != "outputs" or not sample.expected:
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
