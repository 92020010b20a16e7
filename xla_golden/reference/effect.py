"""Finds the parts of a program that have no effect on its outputs, with these inputs."""

from collections.abc import Iterator

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import dataflow, proto, rounding
from xla_golden.protos.lowered import Lowered

#: Following a matmul takes a pass over the module, so only the last ones are followed.
_MATMULS = 3


def hidden_parts(lowered: Lowered, arrays: Arrays, outputs: Arrays) -> Iterator[str]:
    """Yields a sentence for each, with its remedy."""
    module = proto.load(lowered.module)
    if idle := _unmoved(lowered, module, arrays, outputs):
        others = f" and {len(idle) - 1} more" if idle[1:] else ""
        yield (
            f"'{idle[0]}'{others} came out unchanged, so the update is not tested, "
            "as under a warm-up from 0. Start at a later step, or give more steps="
        )
    if not all(dtypes.is_inexact(each.dtype) for each in outputs.values()):
        matmuls = [each for each in proto.instructions(module) if each.opcode in rounding.MATMULS]
        if any(_only_chooses(module, each) for each in matmuls[-_MATMULS:]):
            yield (
                "a matmul reaches the outputs only through whole numbers, such as sampled tokens, "
                "which most errors leave as they are. Return its logits too"
            )


def _unmoved(lowered: Lowered, module: proto.Module, arrays: Arrays, outputs: Arrays) -> list[str]:
    """Returns the outputs that a matmul leads to, and that are an input bit for bit."""
    given = [arrays[name] for name in lowered.parameters]
    same = [
        name
        for name in lowered.results
        if (got := outputs.get(name)) is not None and dtypes.is_inexact(got.dtype) and got.any()
        if any(
            e.shape == got.shape and e.flat[0] == got.flat[0] and np.array_equal(e, got)
            for e in given
        )
    ]
    if not same:
        return []
    flags = dataflow.dependent_results(module, lambda each, _: each.opcode in rounding.MATMULS)
    return [
        name for name, flag in zip(lowered.results, flags, strict=True) if flag and name in same
    ]


def _only_chooses(module: proto.Module, matmul: proto.Instruction) -> bool:
    def is_it(each: proto.Instruction, _: object) -> bool:
        return bool(each.id == matmul.id and each.name == matmul.name)

    def is_whole(each: proto.Instruction, _: object) -> bool:
        return proto.type_name(each.shape) != "TUPLE" and not proto.is_inexact(each.shape)

    if not proto.is_inexact(matmul.shape) or any(
        dataflow.dependent_results(module, is_it, is_whole)
    ):
        return False
    return any(dataflow.dependent_results(module, is_it))
