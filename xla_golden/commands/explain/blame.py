"""Finds what is at fault: a pass or code generation, the op and its line, and a flag that helps."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xla_golden import frontends, hlo
from xla_golden.backends import registry
from xla_golden.backends.base import Partitions, Platform
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.commands.explain import experiments, samples
from xla_golden.commands.explain.experiments import Experiments, is_cpu, same_failure
from xla_golden.commands.explain.samples import Explanation, FaultyOp, PassDumps, Sample, Symptom
from xla_golden.engine import snapshots, tracing
from xla_golden.errors import CaseError
from xla_golden.frontends.base import CPU, EagerOp
from xla_golden.native import toolbox
from xla_golden.numerics import budget
from xla_golden.numerics.compare import Expected, Precision
from xla_golden.protos import canonical, one_device, proto
from xla_golden.protos.lowered import HloText, Lowered
from xla_golden.reference import binding
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreted, Interpreter
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.result import Result
from xla_golden.workers.protocol import enter_stage

_DUMP = re.compile(r"\.\d{4}\..+?\.after_(.+)\.before_(.+?)\.hlo\.pb$")
PARTITIONER = "spmd-partitioning"
#: The kind and the output of each error.
Errors = set[tuple[str, str | None]]
_LEFT_OUT = (Kind.LOWERING, Kind.WEAK_GOLDEN, Kind.HLO_EXPECTATION)
_MOST_SUSPECTS = 4
_VERBS: dict[str, str] = {Kind.CRASH: "crashes", Kind.TIMEOUT: "hangs"}


@dataclass(frozen=True)
class _Dump:
    path: Path
    after: str
    before: str


def blame(experiments: Experiments, sample: Sample, symptom: Symptom) -> Explanation:
    if found := _blame_partitioner(experiments, sample, symptom):
        return found
    if sample.devices > 1 and symptom.kind == Kind.OUTPUTS:  # it is wrong on one device too
        sample = experiments.ask(on_one_device, sample) or sample
    experiments.say("Dumping every pass")
    with experiments.runner.pool().scratch() as folder:
        # Under ".*", XLA dumps only after the passes that changed the program.
        passes = ".*" if symptom.kind == Kind.OUTPUTS else ".+"
        dump = [f"--xla_dump_to='{folder}'", f"--xla_dump_hlo_pass_re={passes}"]
        experiments.attempt_once(sample, [*dump, "--xla_dump_hlo_as_proto=true"])
        names = ((path, _DUMP.search(path.name)) for path in sorted(folder.iterdir()))
        dumps = [_Dump(path, found[1], found[2]) for path, found in names if found]
        if symptom.kind == Kind.OUTPUTS:
            found = _first_wrong(experiments, sample, dumps)
        else:
            found = _where_it_stopped(dumps, any(folder.glob("*after_optimizations*")), symptom)
            if found.pass_name:
                found = replace(
                    found, pass_dumps=experiments.ask(_pass_texts, dumps[-1].path, None, sample)
                )
    return _confirmed(experiments, sample, symptom, found) if found.pass_name else found


def _where_it_stopped(dumps: list[_Dump], finished: bool, symptom: Symptom) -> Explanation:
    verb = _VERBS.get(symptom.kind, "refuses the program")
    if finished or not dumps or dumps[-1].before == "pipeline-end":
        caveats = () if dumps else ("the compiler left no dumps, so no pass could be examined",)
        return Explanation("codegen", f"XLA {verb} outside its HLO passes.", caveats=caveats)
    if "[hlo verifier]" in symptom.message:  # which runs after a pass's dump
        return Explanation("pass", "This pass leaves invalid HLO.", dumps[-1].after)
    return Explanation("pass", f"XLA {verb} inside this pass.", dumps[-1].before)


def _first_wrong(experiments: Experiments, sample: Sample, dumps: list[_Dump]) -> Explanation:
    """Bisects. `right` and `wrong` are positions; the input counts as right, the end as wrong."""
    right, wrong, skipped = -1, len(dumps), []
    while candidates := [i for i in range(right + 1, wrong) if i not in skipped]:
        # The last dump first: if that one is right, no pass is at fault.
        at = candidates[-1] if wrong == len(dumps) else candidates[len(candidates) // 2]
        experiments.say(f"Interpreting the dump after {dumps[at].after}")
        verdict = experiments.ask(
            _dump_is_right, dumps[at].path, sample, experiments.setup.target.precision
        )
        if verdict is None:
            skipped.append(at)
        elif verdict:
            right = at
        else:
            wrong = at
    unseen = dict.fromkeys(dumps[i].after for i in sorted(skipped) if right < i < wrong)
    caveats = (
        (f"the interpreter cannot run the dumps after: {', '.join(unseen)}",) if unseen else ()
    )
    if right < 0:
        cause = "No dump could be shown to be right, so no pass can be named."
        return Explanation("codegen", cause, caveats=caveats or ("the passes were not examined",))
    if wrong == len(dumps):
        which = (
            "The last HLO that the interpreter can run" if unseen else "The HLO after all passes"
        )
        return Explanation(
            "codegen", f"{which} is still right in the interpreter.", caveats=caveats
        )
    texts = experiments.ask(_pass_texts, dumps[right].path, dumps[wrong].path, sample)
    diff = texts.diff if texts else ""
    cause = "In the interpreter, the HLO is right before this pass and wrong after it."
    return Explanation(
        "pass", cause, dumps[wrong].after, diff=diff, pass_dumps=texts, caveats=caveats
    )


def _confirmed(
    experiments: Experiments, sample: Sample, symptom: Symptom, found: Explanation
) -> Explanation:
    experiments.say(f"Compiling without {found.pass_name}")
    without = experiments.attempt(sample, [f"--xla_disable_hlo_passes={found.pass_name}"])
    if without is None:
        return replace(found, confirmed=True)
    how = "it fails in the same way" if same_failure(without, symptom) else without.message
    caveat = f"not confirmed: without the pass, {how.splitlines()[0][:200]}"
    return replace(found, confirmed=False, caveats=(*found.caveats, caveat))


def _dump_is_right(
    dump: Path, sample: Sample, precision: Precision, partitioned: bool = False
) -> Iterator[bool]:
    """Whether the dump gives the expected outputs; nothing if the interpreter cannot run it.

    A `partitioned` dump is the HLO of one device, and is run for them all.
    """
    module = _loaded(dump)
    if len(proto.result_shapes(module)) != len(sample.lowered.results):
        return
    reference.start_interpreting(sample.lowered)
    try:
        if partitioned:
            module = binding.prepare(one_device.first_device_of(module, sample.devices))
        # Once layouts carry meaning, the interpreter's own passes would disturb them.
        elif not any(each.opcode in ("bitcast", "fusion") for each in proto.instructions(module)):
            module = binding.prepare(proto.dump(module))
        got = Interpreted(sample.lowered, module).run(sample.arrays)
    except CaseError:
        return
    expected = sample.expected[precision].outputs if sample.expected else {}
    if not partitioned or all(each.shape == got[name].shape for name, each in expected.items()):
        yield not experiments.wrong_outputs(got, sample, precision)


def _pass_texts(before: Path, after: Path | None, sample: Sample) -> Iterator[PassDumps]:
    """Yields what a pass was given and, if it finished, what it made of that."""
    texts = [toolbox.text_of(proto.dump(_loaded(dump))) for dump in (before, after) if dump]
    if after is None:
        yield PassDumps(*texts)
        return
    unnamed = replace(sample.lowered, results=())
    old, new = (
        hlo.Snapshot(form.text, {}, form.origins)
        for text in texts
        for form in [snapshots.review(HloText(text), unnamed)]
    )
    # No pass changes the interface, though it may change how the root is written.
    changes = [each for each in hlo.compare(old, new).changes if each.kind != "interface"]
    lines = [f"- {each.text}" for each in changes[:6]]
    yield PassDumps(texts[0], texts[1], "\n".join([*lines, hlo.bounded_diff(old, new, 30)]))


def _loaded(dump: Path) -> proto.Module:
    module = proto.load_dump(dump.read_bytes()).hlo_module
    proto.renumber(module)
    return module


def with_failing_split(experiments: Experiments, sample: Sample, finding: Finding) -> Sample:
    """Under `mesh-N`, returns the sample with the split that the finding names."""
    return next(every_split(experiments, sample, finding.message), sample)


def every_split(experiments: Experiments, sample: Sample, named_in: str = "") -> Iterator[Sample]:
    """Yields the sample as a check under the config has it: whole, or in each of its splits."""
    platform, devices = experiments.setup.platform, experiments.setup.config.devices
    if devices == 1:
        module = sample.lowered.module
        yield (sample.devices > 1 and experiments.ask(with_module, sample, module)) or sample
        return
    job = functools.partial(_splits, platform, sample.lowered, devices, named_in)
    for split in experiments.runner.pool(platform).run(job).events or [sample.lowered]:
        yield experiments.ask(with_module, sample, split.module) or sample


def _blame_partitioner(
    experiments: Experiments, sample: Sample, symptom: Symptom
) -> Explanation | None:
    """Returns None if partitioning has no part in a wrong result."""
    if sample.devices == 1 or symptom.kind != Kind.OUTPUTS:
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
        right = experiments.ask(_dump_is_right, after, sample, precision, True) if after else None
        if right:
            later = (
                "In the interpreter the partitioner's HLO is right, so the fault comes after it."
            )
            return Explanation("codegen", f"{cause} {later}")
        pass_dumps = (
            experiments.ask(_pass_texts, before, after, sample) if before and after else None
        )
    caveat = "the interpreter cannot run the partitioner's HLO, so a later pass may be the cause"
    return replace(found, pass_dumps=pass_dumps, caveats=(caveat,) if right is None else ())


def on_one_device(sample: Sample) -> Iterator[Sample]:
    return with_module(sample, one_device.unsharded(sample.lowered.module))


def with_module(sample: Sample, serialized: bytes) -> Iterator[Sample]:
    canonical.canonicalize(module := proto.load(serialized), str)
    for each in proto.instructions(module):
        if each.custom_call_target == "xla.sdy.FuncResultSharding":
            each.custom_call_has_side_effect = False  # or no cut could drop that result
    lowered = replace(sample.lowered, module=proto.dump(module))
    yield samples.with_outline(replace(sample, lowered=lowered))


def _splits(platform: Platform, lowered: Lowered, devices: int, named_in: str) -> Iterator[Lowered]:
    backend = registry.start(platform)
    assert isinstance(backend, Partitions)
    splits = backend.splits(lowered, devices).items()
    yield from (each for name, each in splits if not named_in or name in named_in)


@dataclass(frozen=True)
class _Flag:
    text: str
    #: Flags that each switch off a part of what this one does. They are tried only if it helps.
    narrower: tuple[str, ...] = ()


def _library(name: str) -> _Flag:
    """An empty list takes every kind of op away from the library, and "-dot" only that one."""
    flag = f"--xla_cpu_experimental_{name}_fusion_type="
    kinds = ("reduce", "dot", "individual_dot", "individual_convolution", "eltwise")
    return _Flag(flag, tuple(f"{flag}-{kind}" for kind in kinds))


# A compiler that does not know a flag dies of it, which counts as no help.
_ON_A_CPU = (
    _Flag("--xla_cpu_enable_fast_min_max=false"),
    _library("ynn"),
    _Flag("--xla_cpu_use_xnnpack=false"),
    _Flag("--xla_cpu_use_onednn=false"),
    _Flag("--xla_cpu_multi_thread_eigen=false"),
)
_ON_A_GPU = (
    _Flag("--xla_gpu_enable_fast_min_max=false"),
    _Flag("--xla_gpu_enable_triton_gemm=false"),
    _Flag("--xla_gpu_enable_cublaslt=false"),
    _Flag("--xla_gpu_cudnn_gemm_fusion_level=0"),
    _Flag("--xla_gpu_autotune_level=0"),
)
_ANYWHERE = (
    _Flag("--xla_allow_excess_precision=false"),
    _Flag("--xla_disable_hlo_passes=algsimp"),
    _Flag("--xla_disable_hlo_passes=fusion"),
    _Flag("--xla_backend_optimization_level=0"),
)


def errors(result: Result) -> Errors:
    """No flag mends the lowering or a weak golden, and one may break a rule about the HLO."""
    found = (each for each in result.findings if each.severity == "error")
    return {(each.kind, each.output) for each in found if each.kind not in _LEFT_OUT}


def with_workaround(
    experiments: Experiments,
    found: Explanation,
    errors_under: Callable[[str], Errors],
    others: Errors,
) -> Explanation:
    """Adds the first flag under which there is no error, or only `others`."""
    for flag in _candidates(experiments, found):
        if (left := errors_under(flag.text)) <= others:
            narrower = (each for each in flag.narrower if errors_under(each) <= left)
            named = ", ".join(sorted(f"'{output or kind}'" for kind, output in left)[:5])
            caveat = f"another fault remains under the workaround, in {named}"
            caveats = (*found.caveats, *[caveat] * bool(left))
            return replace(found, workaround=next(narrower, flag.text), caveats=caveats)
    return found


def _candidates(experiments: Experiments, found: Explanation) -> list[_Flag]:
    """Those that change least come first."""
    if found.pass_name == PARTITIONER:  # no flag does without it
        return []
    first = [_Flag(f"--xla_disable_hlo_passes={found.pass_name}")] if found.pass_name else []
    if any(flag.startswith("--xla_cpu_enable_fast_math") for flag in experiments.flags()):
        first.insert(0, _Flag("--xla_cpu_enable_fast_math=false"))
    own = _ON_A_CPU if is_cpu(experiments.setup.target) else _ON_A_GPU
    return list(dict.fromkeys([*first, *own, *_ANYWHERE]))


def errors_of_check(experiments: Experiments, flag: str) -> Errors:
    """Returns what the case's own check finds under the flag."""
    experiments.say(f"Trying {flag}")
    return {each for _ in range(experiments.tries) for each in errors(experiments.check([flag]))}


def line_of(settings: Settings, listing: Listing, op_name: str, op_type: str) -> Iterator[str]:
    with contextlib.suppress(CaseError):
        yield tracing.trace(settings, listing).line_of(op_name, op_type, settings.root)


def faulty_ops(
    settings: Settings, listing: Listing, outputs: Sequence[str]
) -> Iterator[list[FaultyOp]]:
    """Yields the ops behind these outputs that give another answer when they are lowered alone."""
    program, raised = tracing.trace(settings, listing), None
    enter_stage(f"running eager {program.framework}, op by op")
    if program.framework is Framework.JAX:
        from xla_golden.frontends.jax import eager_ops as jax_ops

        ops = jax_ops.eager_ops(program.function, outputs, settings.root)
    else:
        from xla_golden.frontends.tensorflow import eager_ops

        ops, raised = eager_ops.eager_ops(program.function, outputs, settings.root)
    found = [FaultyOp(raised.type, "", raised.line)] if raised else []
    for op in ops:
        if len(found) < _MOST_SUSPECTS:
            enter_stage(f"lowering {op.type} alone")
            with contextlib.suppress(CaseError, TypeError, ValueError):  # not every op stands alone
                found += filter(None, [_if_faulty(op)])
    yield found


def _if_faulty(op: EagerOp) -> FaultyOp | None:
    program = frontends.trace(Program(op.function, op.inputs), "op", CPU)
    arrays = program.data.arrays
    sample = Sample(reference.to_store(program, program.lower(), arrays), arrays)
    eager = dict(zip(sample.lowered.results, op.outputs, strict=True))
    outputs = Interpreter().compile(sample.lowered).run(sample.arrays)
    # Budgets take fifteen runs, so they are measured only for an op that needs them.
    exact = Expected(outputs, {name: np.zeros(values.shape) for name, values in outputs.items()})
    if not budget.for_eager(exact).mismatches(eager):
        return None
    sample = samples.with_expected_values(sample)
    assert sample.expected is not None
    for found in budget.for_eager(sample.expected["full"]).mismatches(eager):
        return FaultyOp(
            op.type, op.layer, op.line, found.message, samples.with_outline(sample), op.code()
        )
    return None
