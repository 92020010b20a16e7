"""Values at the edges of floating point."""

import numpy as np
import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["smoke"])
def not_a_number():
    """What fast math breaks: NaN and infinity must stay visible."""

    def run(x):
        return {
            "is_nan": tf.math.is_nan(x),
            "is_finite": tf.math.is_finite(x),
            "difference": x - x,
            "cleaned": tf.where(tf.math.is_nan(x), 0.0, x * 3.0),
        }

    return xg.Program(run, [np.array([1.5, np.nan, -0.3, np.inf, -np.inf, 0.0], np.float32)])
