"""Reductions, running totals, segments and counts."""

import _partitioner as partitioner
import tensorflow as tf
from _dtypes import FLOATS, HALF, any_values, i32
from tensorflow import raw_ops as raw

import xla_golden as xg


@xg.case(tags=["ops"], params=[*FLOATS, "int32"], known=HALF)
def axes(dtype):
    """Inner, outer and separated axes, which take different code paths."""

    def run(x):
        return {
            "Sum": tf.reduce_sum(x, 2),
            "Mean": tf.reduce_mean(x, (0, 2), keepdims=True),
            "Prod": tf.reduce_prod(x, 0),
            "Max": tf.reduce_max(x, 1),
            "Min": tf.reduce_min(x, (1, 2)),
            "ArgMax": tf.argmax(x, 2),
            "ArgMin": tf.argmin(x, 1, tf.int32),
            "All": tf.reduce_all(x > 0, 0),
            "Any": tf.reduce_any(x > 0, 0),
        }

    return xg.Program(run, [any_values((3, 4, 5), dtype)])


@xg.case(tags=["ops", "accelerator"])
def long_rows():
    """Rows long enough to be summed as a tree, with a remainder at each level."""

    def run(x):
        return {
            "rows": tf.reduce_sum(x, 1),
            "columns": tf.reduce_sum(tf.reshape(x, (-1, 3)), 0),
            "largest": tf.reduce_max(x, 1),
            "where": tf.argmax(x, 1),
            "variance": tf.math.reduce_variance(x, 1),
        }

    return xg.Program(run, [xg.normal((3, 1061), mean=0.5)])


@xg.case(tags=["ops"], params=["bfloat16", "float32", "int32"])
def running(dtype):
    """Running totals become reduce-windows, whose padding sets direction and exclusiveness."""

    def run(x):
        return {
            "Cumsum": tf.cumsum(x, 1),
            "Cumsum.exclusive": tf.cumsum(x, 0, exclusive=True),
            "Cumsum.reverse": tf.cumsum(x, 1, reverse=True),
            "Cumprod": tf.math.cumprod(x, 0, exclusive=True, reverse=True),
        }

    return xg.Program(run, [any_values((4, 7), dtype)])


@xg.case(tags=["ops"], params=["float32", "float64"])
def normalizers(dtype):
    """Reductions that are broadcast back over their input."""

    def run(x, p, labels):
        return {
            "Softmax": raw.Softmax(logits=x),
            "LogSoftmax": raw.LogSoftmax(logits=x),
            "CrossEntropy": raw.SoftmaxCrossEntropyWithLogits(features=x, labels=p),
            "SparseCrossEntropy": raw.SparseSoftmaxCrossEntropyWithLogits(
                features=x, labels=labels
            ),
            "CumulativeLogsumexp": tf.math.cumulative_logsumexp(x, 1),
            "L2Loss": raw.L2Loss(t=x),
        }

    inputs = [xg.normal((4, 6), dtype), xg.uniform((4, 6), 0, 0.3, dtype), xg.integers(4, 0, 6)]
    return xg.Program(run, inputs)


@xg.case(tags=["ops"], params=["float32", "int32"], known=partitioner.UNEVEN_SCATTER)
def segments(dtype):
    """Scatters with each combiner; a negative id is dropped, and one segment stays empty."""

    def run(x, ordered, mixed):
        results = {}
        for kind in ("Sum", "Prod", "Max", "Min"):
            for name, ids in ((f"Segment{kind}V2", ordered), (f"UnsortedSegment{kind}", mixed)):
                results[name] = getattr(raw, name)(data=x, segment_ids=ids, num_segments=4)
        return results

    ids = [i32([0, 0, 1, 2, 2, 2, 3]), i32([3, 0, -1, 3, 1, 0, 3])]
    return xg.Program(run, [any_values((7, 3), dtype), *ids])


@xg.case(tags=["ops"])
def counts():
    """Histograms: many updates land on one element."""

    def run(ids, weights):
        return {
            "Bincount": raw.Bincount(arr=ids[0], size=6, weights=weights[0]),
            "DenseBincount": raw.DenseBincount(input=ids, size=6, weights=weights),
            "Bucketize": raw.Bucketize(input=weights, boundaries=[-1.0, -0.25, 0.5]),
            "OneHot": tf.one_hot(ids, 5, 2.5, -1.0, axis=1),
        }

    return xg.Program(run, [xg.integers((2, 13), 0, 6), xg.normal((2, 13))])
