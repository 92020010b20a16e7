"""NumPy's and ml_dtypes' element types, treated alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
DType = np.dtype[Any]


def _ml_dtypes() -> Any:
    """Imported only for its own types, since that takes up to a second."""
    import ml_dtypes

    return ml_dtypes


def resolve(dtype: Any) -> DType:
    """The NumPy dtype for a name, a NumPy type or a TensorFlow dtype."""
    if isinstance(dtype, str) and dtype not in np.sctypeDict:
        dtype = getattr(_ml_dtypes(), dtype, dtype)
    resolved: DType = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    return resolved


def is_inexact(dtype: DType) -> bool:
    return "float" in dtype.name or dtype.kind == "c"


def is_numeric(dtype: DType) -> bool:
    return dtype.kind in "biufc" or hasattr(_ml_dtypes(), dtype.name)


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype.kind == "b":
        return 0, 1
    info = (np if _is_numpys(dtype) else _ml_dtypes()).iinfo(dtype)
    return int(info.min), int(info.max)


def epsilon(dtype: DType) -> float:
    return float(_finfo(dtype).eps)


def smallest_normal(dtype: DType) -> float:
    return float(_finfo(dtype).smallest_normal)


def subnormals(array: Array) -> Array:
    """Returns the size of each element's subnormal part, which compiled code may flush to zero."""
    if not is_inexact(array.dtype):
        return np.zeros(array.shape)
    if array.dtype.kind == "c":
        return np.asarray(subnormals(array.real) + subnormals(array.imag))
    # Narrower types are normal numbers in the float32 that compiled code uses for them.
    tiny = smallest_normal(np.dtype("float64" if array.dtype.itemsize == 8 else "float32"))
    with np.errstate(all="ignore"):
        size = np.abs(array if array.dtype.itemsize >= 4 else array.astype(np.float32))
        return np.where(size < tiny, size, 0)


def _finfo(dtype: DType) -> Any:
    return (np if _is_numpys(dtype) else _ml_dtypes()).finfo(dtype)


def _is_numpys(dtype: DType) -> bool:
    return np.dtype(dtype).type.__module__ == "numpy"


def widened(array: Array) -> Array:
    """As float64 or complex128, which hold every float type exactly."""
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.asarray(array, np.complex128 if array.dtype.kind == "c" else np.float64)


def plain(array: Any) -> Array:
    """Row-major and in the machine's byte order, without a copy where it already is."""
    array = np.asarray(array)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.asarray(array, native, order="C")


def raw_bytes(array: Array) -> memoryview:
    return plain(array).reshape(-1).view(np.uint8).data


def describe(array: Array) -> str:
    """Such as "float32[2,3]"."""
    return f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
