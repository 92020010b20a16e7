"""Measures error budgets, by running rewrites of a module in the interpreter."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xla_golden.errors import WorkLimitError
from xla_golden.numerics import budget, dtypes
from xla_golden.numerics.budget import Margin
from xla_golden.numerics.compare import PRECISIONS, Budgets, Expected, Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import dataflow, expand, jumps, noise, one_device, proto, rounding, widen
from xla_golden.protos.jumps import Kind
from xla_golden.protos.rounding import Rule
from xla_golden.reference import binding, probing
from xla_golden.reference.binding import Noise
from xla_golden.reference.interpreter import Interpreted
from xla_golden.reference.probing import THRESHOLDS, Move, Prober
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_MATMUL_RULES = {"tf32": Rule.TF32, "bfloat16": Rule.BFLOAT16, "coarse": Rule.COARSE}
#: Shared between the nudged runs and those with coarse matmuls.
_RUNS = 12
#: A run with more work than this is repeated less often. BERT-base at 128 tokens has a tenth.
_LARGE_WORK = 2e10
_LARGE_NUDGED_RUNS = 3
#: Beyond this many products, the run in float64 takes too long.
_PRECISE_PRODUCTS = 2e11
#: Two flips can cancel in an element. So shorter pushes follow, in random directions, which flip
#: the likeliest values in other company.
_SHARES: tuple[float, ...] = (1, 0.5, 0.25)
#: Several flips can add up in an element, where the runs saw each alone.
_FLIP_MARGIN = 1.5
#: What a weight's jump does to later steps is seen in only a few runs, and differs in each.
_LATER_MARGIN = 4
#: Ties are broken in rounds of a few runs: as many as this much work allows, and at least so many.
_TIE_WORK, _FEWEST_ROUNDS = 2 * 10**9, 32
_MOST_CANDIDATES = 1 << 22
#: A search for candidates ends after so many distances, or random rounds, have shown none.
_QUIET_DISTANCES, _QUIET_ROUNDS = 3, 5


def work_limit(work: int) -> int:
    """What a changed run may take before it counts as a loop that will never end."""
    return 100 * work + 10**9


@dataclass(frozen=True)
class Trials:
    """A program that has run once, for further runs of variants of it."""

    program: Interpreted
    arrays: Arrays
    work: int

    def run(
        self,
        module: proto.Module,
        how: Noise | None = None,
        arrays: Arrays | None = None,
        prober: Prober | None = None,
    ) -> Arrays:
        """Empty if the change kept a loop from ending."""
        enter_stage(Stage.MEASURING, 20e-9 * work_limit(self.work))
        try:
            changed = replace(self.program, module=module, on_probe=prober)
            return changed.measure(arrays or self.arrays, how, work_limit(self.work))[0]
        except WorkLimitError:
            return {}


def measure_budgets(trials: Trials, outputs: Arrays) -> Budgets:
    program, large = trials.program, trials.work > _LARGE_WORK
    probed = _Probed(trials, outputs)
    subnormals = noise.may_hold_subnormals(program.module, trials.arrays.values())
    sharded = one_device.devices_of(proto.load(program.lowered.module)) > 1
    if noisy := noise.with_noise(probed.module, subnormals, sharded):
        slacks, method = _rounding(probed, noisy, large)
    else:
        zeros = {name: np.zeros(values.shape) for name, values in outputs.items()}
        slacks = {"full": budget.Slack(outputs, zeros, ())}
        method = "exact: the program never rounds"
    if any(map(expand.saturates, proto.instructions(proto.load(program.lowered.module)))):
        # StableHLO leaves integer overflow open, and XLA's convolutions both wrap and saturate.
        saturated = trials.run(binding.prepare(program.lowered.module, saturate=True))
        for slack in slacks.values():
            slack.add_candidates(saturated)
    own = {precision: slacks.get(precision, slacks["full"]) for precision in PRECISIONS}
    limits, signed = {}, _signed_zeros(trials, outputs)
    for precision, slack in own.items():
        allowed = Expected(outputs, {name: slack.limits[name] for name in outputs}, signed)
        allowed = allowed.on_several_devices() if sharded else allowed
        limits[precision] = {n: budget.stored(e, outputs[n]) for n, e in allowed.limits.items()}
    candidates = {
        precision: {name: slack.candidates[name] for name in outputs if name in slack.candidates}
        for precision, slack in own.items()
    }
    return Budgets(limits, allowed.signed_zeros, method, candidates=candidates)


class _Moved(NamedTuple):
    #: The rankings in which the run broke a tie in another way.
    ties: int
    #: Whether an index among the outputs changed, and whether it took a value that no run had.
    changed: bool
    new: bool


class _Probed:
    """A program with probes. What they see counts as further outputs, and so gets budgets too."""

    def __init__(self, trials: Trials, outputs: Arrays) -> None:
        self.trials, self.expected, self.moved_runs = trials, outputs, 0
        self.outputs, self.shares = outputs, _SHARES
        self.module, self.probes = jumps.with_probes(trials.program.module)
        if self.probes:
            trials.run(self.module, prober=(prober := Prober(self.probes)))
            self.expected = {**outputs, **prober.watched()}

    def run(
        self, module: proto.Module, how: Noise | None = None, prober: Prober | None = None
    ) -> Arrays:
        """A probe that this run does not reach counts as unchanged."""
        prober = prober or Prober(self.probes)
        got = self.trials.run(module, how, prober=prober)
        seen = {**got, **prober.watched()}
        return got and {name: seen.get(name, values) for name, values in self.expected.items()}

    def move(
        self, move: Move, reaches: Arrays, slack: budget.Slack, margin: Margin = lambda _: 1
    ) -> _Moved:
        """Makes one run, and allows what it gives."""
        self.moved_runs += 1
        prober = Prober(self.probes, move, reaches, self.trials.program.lowered.steps)
        got = self.run(self.module, prober=prober)
        if Kind.KEYS not in move.kinds and not move.distance and self._loops_differ(got):
            return _Moved(0, False, False)
        same = (np.array_equal(got[n], self.expected[n]) for n in got if n in slack.indices)
        return _Moved(prober.ties, not all(same), slack.allow(got, margin))

    def _loops_differ(self, got: Arrays) -> bool:
        """Whether a push changed how often some part ran, as it can in a solver's steps."""
        return any(got[name].shape != self.expected[name].shape for name in got)

    def push(self, move: Move, slack: budget.Slack, margin: Margin = lambda _: 1) -> list[Move]:
        """Makes a move up and down, unless nothing is near a jump. Returns the farthest pair."""
        reaches, moves = dict(slack.limits), []
        for seed, share in enumerate(self.shares):
            if any(
                probing.near_a_jump(probe.kind, self.expected[name], share * reaches[name]).any()
                for number, probe in enumerate(self.probes)
                if probe.kind in move.kinds and (name := probing.name_of(number)) in reaches
            ):
                moves += [replace(move, share=sign * share, seed=seed) for sign in (1, -1)]
        for each in moves:
            self.move(each, reaches, slack, margin)
        return moves[:2]


def _rounding(
    probed: _Probed, noisy: proto.Module, large: bool
) -> tuple[dict[Precision, budget.Slack], str]:
    """Returns the slack at each precision that has its own, and the runs behind it, in words."""
    trials, expected = probed.trials, probed.expected
    indices = trials.program.lowered.outputs_from(jumps.index_results(trials.program.module))
    limits = {name: np.zeros(values.shape) for name, values in expected.items()}
    ranges = budget.first_ranges({n: v for n, v in probed.outputs.items() if n not in indices})
    full = budget.Slack(expected, limits, indices, ranges=ranges)
    coarse = _coarse_runs(probed, large)
    spreads = {name: budget.Spread(expected[name]) for name in expected if name not in indices}
    nudged = _LARGE_NUDGED_RUNS if large else _RUNS - len(coarse)
    for run in range(nudged):
        # The first two runs mirror each other, so that one of them crosses any nearby jump.
        how = Noise(seed=max(run, 1) * 0x51ED27, mirror=run == 0, flush=run % 2 == 1)
        full.observe(got := probed.run(noisy, how))
        for name in got.keys() - indices:
            spreads[name].add(got[name])
    precise: Arrays = {}
    if not large and _products(probed.module) <= _PRECISE_PRODUCTS:
        with np.errstate(all="ignore"):
            wide = probed.run(widen.widened(probed.module))
            precise = {name: values.astype(expected[name].dtype) for name, values in wide.items()}
    limits |= {name: budget.full_budget(each, precise.get(name)) for name, each in spreads.items()}
    full.observe(precise)
    _cross_jumps(probed, full)

    slacks: dict[Precision, budget.Slack] = {"full": full}
    if "bfloat16" in coarse:
        probed.shares = _SHARES[:1]  # so many values flip here that the coarse runs see it
        wider = {
            name: budget.matmul_budgets(limits[name], each, {k: coarse[k][name] for k in coarse})
            for name, each in spreads.items()
        }
        for finer, precision in itertools.pairwise(PRECISIONS):
            least, tied = slacks[finer].limits, dict(slacks[finer].candidates)
            own = least | {n: np.maximum(least[n], each[precision]) for n, each in wider.items()}
            slacks[precision] = budget.Slack(expected, own, indices, tied)
            slacks[precision].observe(coarse.get(precision, {}))
            _cross_jumps(probed, slacks[precision])
    full.keep_sides()
    counts = {
        "nudged": nudged,
        "with coarse matmuls": len(coarse),
        "in float64": int(bool(precise)),
        "across jumps": probed.moved_runs,
    }
    method = "runs: " + ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    return slacks, method + (" (fewer, for a large model)" if large else "")


def _cross_jumps(probed: _Probed, slack: budget.Slack) -> None:
    """Moves each value across the jumps that are within its budget, and allows what comes of it."""
    lowered, reaches = probed.trials.program.lowered, dict(slack.limits)
    pushes = probed.push(Move(THRESHOLDS), slack, lambda _: _FLIP_MARGIN)
    if probed.push(Move([Kind.KEYS]), slack):
        _break_ties(probed, reaches, slack, [Move(), *(pushes if slack.indices else ())])
    # A gradient's reach now includes the ReLUs that flipped.
    later = lowered.later_outputs() | (probed.expected.keys() - lowered.sources().keys())
    first, others = (Move([Kind.GRADIENT], in_first_step=each) for each in (True, False))
    jumped = probed.push(first, slack, lambda name: _LATER_MARGIN if name in later else 1)
    if lowered.steps > 1:
        if jumped:
            probed.push(Move(THRESHOLDS, in_first_step=False), slack, lambda _: _FLIP_MARGIN)
        probed.push(others, slack)


def _break_ties(probed: _Probed, reaches: Arrays, slack: budget.Slack, pushes: list[Move]) -> None:
    """Lets each tied key take each rank that it can.

    If that would take too long, the indices that are still taking new values may be anything.
    """
    watched = sum(values.size for values in probed.expected.values())
    most = max(_FEWEST_ROUNDS, _TIE_WORK // (probed.trials.work + 100 * watched + 10**6))
    counts: list[dict[str, int]] = [{}]
    for _ in _rounds_of_ties(probed, reaches, slack, pushes):
        counts.append({name: each.positions.size for name, each in slack.candidates.items()})
        if len(counts) == most or sum(counts[-1].values()) > _MOST_CANDIDATES:
            for name in slack.candidates.keys() & slack.indices:
                slack.give_up(name, counts[(len(counts) - 1) // 2].get(name, 0))
            return


def _rounds_of_ties(
    probed: _Probed, reaches: Arrays, slack: budget.Slack, pushes: list[Move]
) -> Iterator[None]:
    """Makes a few runs for each item, until they have shown nothing for a while."""
    quiet, most_ties = 0, 0
    for distance in itertools.count(1):
        moves = [replace(push, distance=distance, phase=i) for push in pushes for i in (0, 1)]
        runs = [probed.move(move, reaches, slack) for move in moves]
        quiet = 0 if any(run.changed for run in runs) else quiet + 1
        most_ties = max(most_ties, ties := max(run.ties for run in runs))
        if not ties or quiet == _QUIET_DISTANCES:
            break
        yield
    # One tie can lead to another, as in greedy decoding. So now break only some at a time.
    quiet, seeds = 0, itertools.count(1)
    while most_ties > 1 and slack.indices and quiet < _QUIET_ROUNDS:
        moves = [Move([Kind.KEYS, *THRESHOLDS], 2.0**-n, next(seeds)) for n in (1, 2, 2, 3)]
        runs = [probed.move(move, reaches, slack) for move in moves]
        quiet = 0 if any(run.new for run in runs) else quiet + 1
        yield


def _signed_zeros(trials: Trials, outputs: Arrays) -> tuple[str, ...]:
    lowered = trials.program.lowered
    flags = dataflow.signed_zero_results(proto.load(lowered.module))
    # Over several steps, a result can take its zeros from another that blurs their signs.
    signed = lowered.outputs_from(flags) if lowered.steps == 1 else set()
    return tuple(
        n for n, values in outputs.items() if n in signed and dtypes.is_inexact(values.dtype)
    )


def _coarse_runs(probed: _Probed, large: bool) -> dict[str, Arrays]:
    runs = {}
    for kind in ["bfloat16"] if large else _MATMUL_RULES:
        changed = noise.with_coarse_matmuls(probed.module, _MATMUL_RULES[kind])
        if changed is None:
            break
        if got := probed.run(changed):
            runs[kind] = got
    return runs


def _products(module: proto.Module) -> int:
    by_id = {each.id: each for each in proto.instructions(module)}
    return sum(
        rounding.size(each) * rounding.matmul_terms(each, [by_id[i] for i in each.operand_ids])
        for each in by_id.values()
        if each.opcode == "dot"
    )
