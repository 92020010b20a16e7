"""Arrays and text as HDF5 datasets. A file may come from a pull request, so reads are guarded."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

import h5py
import msgspec
import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays

#: Below this, the index of a compressed dataset costs more than compression saves.
_COMPRESS_FROM = 4096
#: Above this, arrays are weights, which take long to compress and hardly shrink.
_COMPRESS_UP_TO = 64 << 20
_CHUNK_BYTES = 1 << 20
#: Deflate cannot expand more than about 1,032 times.
_MAX_EXPANSION = 1100
MAX_BYTES = 32 << 30
_PACKED = "packed"
_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE}


def dataset_names(names: Iterable[str]) -> dict[str, str]:
    """A legal and distinct dataset name for each name: `dense/kernel` is `dense.kernel`."""
    chosen: dict[str, str] = {}
    used = {"", "."}
    for name in names:
        legal = re.sub(r"[/\x00]", ".", name)
        while legal in used:
            legal += "_"
        used.add(legal)
        chosen[name] = legal
    return chosen


def write_array(group: h5py.Group, name: str, array: Array) -> None:
    array = dtypes.plain(array)
    # HDF5 has no bfloat16, float8 or int4: those are stored as their bits.
    native = array.dtype.kind in "biufcS" and array.dtype.type.__module__ == "numpy"
    bits = array if native else array.view(f"u{array.dtype.itemsize}")
    options: dict[str, Any] = {}
    if array.ndim and _COMPRESS_FROM <= array.nbytes <= _COMPRESS_UP_TO:
        chunks = array.shape if array.nbytes <= _CHUNK_BYTES or array.size == 1 else True
        options = {"compression": "gzip", "shuffle": array.dtype.kind != "S", "chunks": chunks}
    dataset = group.create_dataset(name, data=bits, track_times=False, **options)
    if not native:
        dataset.attrs["dtype"] = np.bytes_(array.dtype.name)


def write_packed(group: h5py.Group, arrays: Arrays) -> None:
    """Writes many arrays as an index and one flat dataset for each type. Zeros are left out."""
    zeros = {
        name: not np.frombuffer(dtypes.raw_bytes(a), np.uint8).any() for name, a in arrays.items()
    }
    group.attrs[_PACKED] = 1
    rows = [(name, a.dtype.name, a.shape, zeros[name]) for name, a in arrays.items()]
    write_text(group, "index", "\n".join(map(json.dumps, rows)))
    for dtype in sorted({array.dtype.name for array in arrays.values()}):
        own = [a.reshape(-1) for n, a in arrays.items() if a.dtype.name == dtype and not zeros[n]]
        write_array(group, dtype, np.concatenate([np.zeros(0, dtypes.resolve(dtype)), *own]))


def read_arrays(file: h5py.File, *path: str) -> dict[str, Array]:
    """Reads all the arrays of a group, whether it is packed or not."""
    group = member(file, *path)
    if _PACKED not in group.attrs:
        return {name: read_array(file, *path, name) for name in group}
    lines = read_text(file, *path, "index").splitlines()
    rows = [msgspec.convert(json.loads(line), tuple[str, str, list[int], bool]) for line in lines]
    rest = {dtype: read_array(file, *path, dtype) for dtype in {row[1] for row in rows}}
    if sum(abs(math.prod(shape)) * rest[dtype].itemsize for _, dtype, shape, _ in rows) > MAX_BYTES:
        raise ValueError(f"'{'/'.join(path)}' claims more than {MAX_BYTES:,} bytes")
    arrays = {}
    for name, dtype, shape, all_zeros in rows:
        if all_zeros:
            arrays[name] = np.zeros(shape, rest[dtype].dtype)
        else:
            flat, rest[dtype] = np.split(rest[dtype], [math.prod(shape)])
            arrays[name] = flat.reshape(shape)
    return arrays


def write_text(group: h5py.Group, name: str, text: str) -> None:
    """As one fixed-length string, since HDF5 cannot compress variable-length ones."""
    write_array(group, name, np.array([text.encode()]))


def read_array(file: h5py.File, *path: str) -> Array:
    dataset = member(file, *path)
    if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "biufcS":
        raise ValueError(f"'{'/'.join(path)}' is not a plain dataset")
    layout = dataset.id.get_create_plist()
    filters = {layout.get_filter(i)[0] for i in range(layout.get_nfilters())}
    if dataset.external or dataset.is_virtual or not filters <= _FILTERS:
        raise ValueError(f"'{'/'.join(path)}' uses external storage or a plug-in filter")
    size = max(math.prod(dataset.shape), math.prod(dataset.chunks or [0])) * dataset.dtype.itemsize
    stored = min(dataset.id.get_storage_size(), file.id.get_filesize())
    if size > min(MAX_BYTES, stored * _MAX_EXPANSION):
        raise ValueError(f"'{'/'.join(path)}' claims {size:,} bytes, more than the file can hold")
    array = dtypes.plain(dataset[...])
    if "dtype" in dataset.attrs:
        dtype = dtypes.resolve(dataset.attrs["dtype"].decode())
        if not dtypes.is_numeric(dtype) or dtype.itemsize != array.dtype.itemsize:
            raise ValueError(f"'{'/'.join(path)}' has the wrong type {dtype}")
        return array.view(dtype)
    return array


def read_text(file: h5py.File, *path: str) -> str:
    (text,) = read_array(file, *path)
    return bytes(text).decode()


def member(file: h5py.File, *path: str) -> Any:
    """Follows only links that cannot leave the file."""
    node = file
    for name in path:
        if "/" in name or not isinstance(node.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"'{'/'.join(path)}' is missing, or is a link")
        node = node[name]
    return node
