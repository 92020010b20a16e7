"""Gathers, scatters, sorts and searches, with indices that arrive at run time."""

import numpy as np
import tensorflow as tf
from _dtypes import any_values, i32
from tensorflow import raw_ops as raw

import xla_golden as xg


@xg.case(tags=["ops"], params=["float16", "float32", "int8"])
def gathers(dtype):
    """Each way that indices, batch axes and slices can be laid out."""

    def run(x, ids, start):
        return {
            "Gather": raw.Gather(params=x, indices=ids),
            "GatherV2": tf.gather(x, ids, axis=2),
            "GatherV2.batched": tf.gather(x, ids, axis=2, batch_dims=1),
            "GatherNd": tf.gather_nd(x, ids),
            "Slice": tf.slice(x, [start, 0, start + 1], [2, 3, 2]),
            "StridedSlice": x[:, start],
            "ReverseSequence": tf.reverse_sequence(x, ids[:, 0] + 2, seq_axis=2, batch_axis=0),
        }

    return xg.Program(run, [any_values((3, 4, 5), dtype), i32([[2, 0], [1, 2], [0, 1]]), i32(1)])


@xg.case(tags=["ops"], params=["float32", "int64"])
def scatters(dtype):
    """Repeated indices wherever the combiner makes their order irrelevant."""

    def run(x, rows, repeated, distinct):
        kinds = ("Add", "Sub", "Max", "Min")
        combined = {"tensor": x, "indices": repeated, "updates": rows}
        return {
            **{kind: getattr(raw, f"TensorScatter{kind}")(**combined) for kind in kinds},
            "Update": tf.tensor_scatter_nd_update(x, distinct, rows),
            "ScatterNd": tf.scatter_nd(repeated, rows, (5, 3)),
            "SparseToDense": raw.SparseToDense(
                sparse_indices=distinct,
                output_shape=[6],
                sparse_values=rows[:, 0],
                default_value=x[0, 0],
                validate_indices=False,
            ),
            "StridedSliceUpdate": raw.TensorStridedSliceUpdate(
                input=x, begin=[1, 0], end=[5, 3], strides=[1, 1], value=rows
            ),
        }

    indices = [i32([[3], [0], [3], [1]]), i32([[4], [0], [2], [1]])]
    return xg.Program(run, [any_values((5, 3), dtype), any_values((4, 3), dtype), *indices])


@xg.case(tags=["ops"])
def permutations():
    """Interleaving, rotating and inverting."""

    def run(x, y, order, shift):
        stitched = {"indices": [[4, 0, 2], [1, 3]], "data": [x, y]}
        return {
            "DynamicStitch": raw.DynamicStitch(**stitched),
            "ParallelDynamicStitch": raw.ParallelDynamicStitch(**stitched),
            "InvertPermutation": tf.math.invert_permutation(order),
            "Roll": tf.roll(x, shift, [0, 1]),
        }

    inputs = [xg.normal((3, 4)), xg.normal((2, 4)), i32([3, 0, 4, 1, 2]), i32([1, -3])]
    return xg.Program(run, inputs)


@xg.case(tags=["ops"], params=["bfloat16", "float32", "int32"])
def sorting(dtype):
    """Values with ties, whose indices must stay in their first order."""

    def run(x):
        return {
            "sort": tf.sort(x),
            "sort.columns": tf.sort(x, 0, "DESCENDING"),
            "argsort": tf.argsort(x, direction="DESCENDING", stable=True),
            "TopKV2": tf.math.top_k(x, 3),
        }

    return xg.Program(run, [xg.integers((3, 11), -6, 7, dtype)])


@xg.case(tags=["ops"])
def searching():
    """Both ends of a run of equal keys, and membership of the top k."""

    def run(keys, wanted, scores, targets):
        return {
            "LowerBound": tf.searchsorted(keys, wanted, "left"),
            "UpperBound": tf.searchsorted(keys, wanted, "right"),
            "ApproxTopK": tf.math.approx_max_k(scores, 2),
            "InTopKV2": tf.math.in_top_k(targets, scores, 3),
        }

    keys = np.array([[-3, -1, -1, 0, 2, 2, 2, 5]], np.float32)
    wanted = xg.integers((1, 15), -4, 7, "float32")
    return xg.Program(run, [keys, wanted, xg.normal((12, 6)), xg.integers(12, 0, 6)])
