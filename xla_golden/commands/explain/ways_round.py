"""Looks for an XLA flag under which a failing case passes."""

from dataclasses import dataclass, replace

from xla_golden.commands.explain import partitioning
from xla_golden.commands.explain.experiments import Experiments, is_cpu
from xla_golden.commands.explain.explanation import Explanation
from xla_golden.verdict.finding import Kind
from xla_golden.verdict.result import Result

#: The kind and the output of each error.
Errors = set[tuple[str, str | None]]
_LEFT_OUT = (Kind.LOWERING, Kind.HLO_EXPECTATION)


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
    """No flag mends the lowering, and a way round is free to break a rule about the HLO."""
    found = (each for each in result.findings if each.severity == "error")
    return {(each.kind, each.output) for each in found if each.kind not in _LEFT_OUT}


def with_way_round(experiments: Experiments, found: Explanation, others: Errors) -> Explanation:
    """Adds the first flag under which the case's own check finds nothing, or only `others`."""
    for flag in _candidates(experiments, found):
        if (left := _left_under(experiments, flag.text)) <= others:
            narrower = (each for each in flag.narrower if _left_under(experiments, each) <= left)
            named = ", ".join(sorted(f"'{output or kind}'" for kind, output in left)[:5])
            caveat = f"another fault remains under the way round, in {named}"
            caveats = (*found.caveats, *[caveat] * bool(left))
            return replace(found, workaround=next(narrower, flag.text), caveats=caveats)
    return found


def _candidates(experiments: Experiments, found: Explanation) -> list[_Flag]:
    """Those that change least come first."""
    if found.pass_name == partitioning.PARTITIONER:  # no flag does without it
        return []
    first = [_Flag(f"--xla_disable_hlo_passes={found.pass_name}")] if found.pass_name else []
    if any(flag.startswith("--xla_cpu_enable_fast_math") for flag in experiments.flags()):
        first.insert(0, _Flag("--xla_cpu_enable_fast_math=false"))
    own = _ON_A_CPU if is_cpu(experiments.setup.target) else _ON_A_GPU
    return list(dict.fromkeys([*first, *own, *_ANYWHERE]))


def _left_under(experiments: Experiments, flag: str) -> Errors:
    experiments.say(f"Trying {flag}")
    return {each for _ in range(experiments.tries) for each in errors(experiments.check([flag]))}
