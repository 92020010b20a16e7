"""Brings a program's variables to the device that it is compiled for.

XLA reaches only the variables on its own device. TensorFlow puts new ones on the GPU wherever it
sees one, apart from those of a few types, such as int32, which stay on the host.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from xla_golden.frontends.base import CPU
from xla_golden.frontends.tensorflow import private


def able_to_hold(variables: Iterable[Any], device: str) -> str:
    """Returns `device` if TensorFlow can put all these variables there, and else the CPU."""
    kind = tf.DeviceSpec.from_string(device).device_type
    types = set() if device == CPU else {variable.dtype for variable in variables}
    making = (private.OpCall("VarHandleOp", [], {"dtype": dtype}, 1) for dtype in types)
    return device if all(private.has_kernel(op, kind) for op in making) else CPU


@contextlib.contextmanager
def copied_to(device: str, variables: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the handle of a copy of each variable that is elsewhere, and copies updates back."""
    elsewhere = {
        name: variable for name, variable in variables.items() if variable.device != device
    }
    with tf.device(device):
        copies = {name: tf.Variable(v.read_value()) for name, v in elsewhere.items()}
    yield {name: copy.handle for name, copy in copies.items()}
    for name, copy in copies.items():
        variables[name].assign(copy.read_value())
