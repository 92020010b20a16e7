"""Sizes that are known only at run time."""

import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["smoke"])
def dynamic():
    """Padding must stay out of the results, and out of reductions over them."""

    def run(x, ids):
        positive = tf.boolean_mask(x, x > 0)
        distinct = tf.unique(ids).y
        return {
            "positive": positive,
            "mean": tf.reduce_mean(positive),
            "distinct": distinct,
            "total": tf.reduce_sum(distinct + 1),
        }

    return xg.Program(run, [xg.normal((12,)), xg.integers((10,), 0, 6)])
