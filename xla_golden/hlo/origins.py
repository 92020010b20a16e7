"""Where an instruction came from, in the model's terms and without TensorFlow's op counters."""

import re
from collections.abc import Iterable
from functools import lru_cache

# Scopes that TensorFlow's functions open are counted like ops. A layer's `_1` is part of its name.
_OP_SCOPES = (
    "einsum|Einsum|Tensordot|Gelu|moments|batchnorm|while|cond|map|scan|l2_normalize"
    "|ReduceLogSumExp|reduce_std|reduce_variance|clip_by_value|convolution|Repeat|sort|argsort"
    "|PartitionedCall|StatefulPartitionedCall"
)
_COUNTER = re.compile(rf"(?:^|(?<=/))({_OP_SCOPES})_\d+(?=/)|_\d+(?=$|/ReadVariableOp|/[xy]$)")
_OP_SCOPE = re.compile(rf"(?:/(?:{_OP_SCOPES}))+$")
_GRADIENT_COUNTER = re.compile(
    r"(gradient_tape/(?:[^,]*/)?(?:add|sub|mul|truediv|pow|matmul|strided_slice|concat|stack"
    r"|transpose|[A-Z]\w*?))_\d+(?=(?:/[^/,]*)?(?:,|$))"
)
_MOST = 3


@lru_cache(maxsize=4096)
def steady(op_name: str) -> str:
    """`block_2/dense_1/add` for `block_2/dense_1/add_3`; nothing for TensorFlow's own plumbing."""
    if op_name.startswith(("XLA_Args", "XLA_Retvals")):
        return ""
    return _COUNTER.sub(lambda match: match[1] or "", op_name)


def uncounted(origin: str) -> str:
    """`gradient_tape/mul/Mul` for `gradient_tape/mul_7/Mul`: the counter of the forward op."""
    return _GRADIENT_COUNTER.sub(r"\1", origin[:1000]) + origin[1000:]


@lru_cache(maxsize=4096)
def layer(origin: str) -> str:
    """`block_2/dense` for `block_2/dense/Tensordot/MatMul`."""
    return _OP_SCOPE.sub("", origin.rpartition("/")[0][-1000:]) or origin


def of_fusion(members: Iterable[str]) -> str:
    """The members' ops if they are few, else their layers."""
    found = list(dict.fromkeys(filter(None, members)))
    if len(found) > _MOST:
        found = list(dict.fromkeys(map(layer, found)))
    return ", ".join(found[:_MOST]) + (", …" if len(found) > _MOST else "")


def key(computation: str | None, instruction: str) -> str:
    """Names are unique only within a computation, so those outside the entry are qualified."""
    return f"{computation}:{instruction}" if computation else instruction
