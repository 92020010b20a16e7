"""Converts between NumPy arrays and XLA's LiteralProto."""

from typing import Any

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import proto


def read(literal: Any) -> Array:
    shape, dtype = literal.shape, proto.numpy_dtype(literal.shape.element_type)
    values = getattr(literal, _field(shape))
    if isinstance(values, bytes):
        flat = np.frombuffer(values, dtype)
    else:
        flat = np.array(values, np.empty(0, dtype).real.dtype).view(dtype)
    order = _major_to_minor(shape)
    return flat.reshape([shape.dimensions[axis] for axis in order]).transpose(np.argsort(order))


def write(literal: Any, shape: proto.Shape, array: Array) -> None:
    """Makes `literal` hold the array, which has that shape, in the shape's layout."""
    literal.Clear()
    literal.shape.CopyFrom(shape)
    flat = dtypes.plain(array.transpose(_major_to_minor(shape))).reshape(-1)
    if isinstance(getattr(literal, _field(shape)), bytes):
        setattr(literal, _field(shape), flat.tobytes())
    else:
        getattr(literal, _field(shape)).extend(flat.view(flat.real.dtype).tolist())


def as_text(shape: proto.Shape, array: Array) -> str:
    """Returns the array as a LiteralProto in protobuf's text format, on one line."""
    from google.protobuf import text_format

    write(literal := proto.new_literal(), shape, array)
    options = {"as_one_line": True, "use_short_repeated_primitives": True}
    return str(text_format.MessageToString(literal, **options))


def _field(shape: proto.Shape) -> str:
    """Such as "f32s". Narrow types are stored as bytes, and a complex number as two floats."""
    return f"{proto.type_name(shape).lower()}s"


def _major_to_minor(shape: proto.Shape) -> list[int]:
    return list(reversed(shape.layout.minor_to_major)) or list(range(len(shape.dimensions)))
