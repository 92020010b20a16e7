"""Tells whether two programs fail for the same reason."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from xla_golden.commands.explain import blame
from xla_golden.commands.explain.experiments import Experiments, message_pattern
from xla_golden.commands.explain.samples import Explanation, Sample, Symptom
from xla_golden.commands.hunt.pieces import weight_of
from xla_golden.numerics import dtypes
from xla_golden.protos import proto, rounding

_PLUMBING = frozenset(
    "parameter constant tuple get-tuple-element call custom-call broadcast reshape iota".split()
)
_LOST_NAN = "a NaN is lost"


@dataclass(frozen=True)
class Signs:
    """What a failure shows of its cause. Equal signs are needed for one cause, and not enough."""

    compiler: str
    kind: str
    is_partitioned: bool
    #: What is wrong, in XLA's own words or in ours. It may be empty.
    words: str
    #: The main ops. There are none for a cause that shows in any op.
    ops: tuple[str, ...] = field(default=(), compare=False)
    #: What is unusual in those ops.
    traits: frozenset[str] = field(default=frozenset(), compare=False)


@dataclass(frozen=True)
class Failure:
    sample: Sample
    symptom: Symptom
    signs: Signs


@dataclass(frozen=True)
class Cause:
    """What is known of one program's fault."""

    signs: Signs
    #: Its guilty pass and its workaround.
    found: Explanation

    def explains(self, failure: Failure, trial: Experiments) -> bool:
        """Where XLA does not say what is wrong, the ops, traits and guilty pass must agree too."""
        sample, symptom, signs = failure.sample, failure.symptom, failure.signs
        own, is_plain = self.signs, bool(symptom.cause) or not signs.ops
        if signs != own or not {*signs.ops} >= {*own.ops}:
            return False
        if not is_plain and (signs.ops != own.ops or not signs.traits >= own.traits):
            return False
        if self.found.workaround and trial.attempt(sample, [self.found.workaround]):
            return False
        return is_plain or blame.blame(trial, sample, symptom).pass_name == self.found.pass_name


def failure_of(trial: Experiments, sample: Sample, symptom: Symptom) -> Failure:
    innermost = re.split(r"RET_CHECK failure \S*", symptom.cause)[-1]
    words = message_pattern(innermost, 90) or _of_special_values(sample, symptom)
    signs = Signs(trial.setup.target.compiler, symptom.kind, sample.devices > 1, words)
    strict = trial.settings.all_configs["strict-min-max"].flags
    if words == _LOST_NAN and not trial.attempt(sample, strict):
        return Failure(sample, symptom, replace(signs, words="the fast maximum loses a NaN"))
    return Failure(sample, symptom, trial.ask(_with_ops, signs, sample.lowered.module) or signs)


def _of_special_values(sample: Sample, symptom: Symptom) -> str:
    """Such a fault would hide the others in its ops."""
    if not (sample.expected and symptom.outputs):
        return ""
    expected = sample.expected["full"]
    wrong = [e for e in expected.mismatches(symptom.got) if e.output in symptom.outputs]
    if not all(each.in_values for each in wrong):
        return ""
    got, right = (
        np.concatenate([dtypes.widened(side[e.output]).flat[e.elements] for e in wrong])
        for side in (symptom.got, expected.outputs)
    )
    return _LOST_NAN if np.isnan(right).all() else "a zero's sign" * bool((got == right).all())


def _with_ops(signs: Signs, serialized: bytes) -> Iterator[Signs]:
    """The main ops are those in which there is most to get wrong."""
    steps = rounding.control_flow_computations(module := proto.load(serialized))
    ops = {e.id: e for c in module.computations if c.id in steps for e in c.instructions}
    found = {each.opcode for each in ops.values()}
    main = {opcode for opcode in found if weight_of(opcode) > 6}
    traits = frozenset(f"{e.opcode}: {trait}" for e in ops.values() for trait in _traits(e, ops))
    yield replace(signs, ops=tuple(sorted(main or found - _PLUMBING or found)), traits=traits)


def _traits(each: proto.Instruction, ops: dict[int, proto.Instruction]) -> Iterator[str]:
    window, pads = each.window.dimensions, each.padding_config.dimensions
    edges = [n for axis in window for n in (axis.padding_low, axis.padding_high)]
    cuts = [n for axis in pads for n in (axis.edge_padding_low, axis.edge_padding_high)]
    indices = [proto.type_name(ops[each.operand_ids[i]].shape) for i in proto.index_operands(each)]
    has = {
        "padding": any(edges),
        "negative padding": any(n < 0 for n in (*edges, *cuts)),
        "interior padding": any(axis.interior_padding for axis in pads),
        "base dilation": any(axis.base_dilation > 1 for axis in window),
        "window dilation": any(axis.window_dilation > 1 for axis in window),
        "narrow indices": any(name[1:] in ("8", "16") for name in indices),
    }
    return filter(has.__getitem__, has)
