"""Random ops with a seed or a state, which the interpreter must reproduce bit for bit."""

import numpy as np
import tensorflow as tf
from _dtypes import i32
from tensorflow import raw_ops as raw

import xla_golden as xg

SEED = i32([8, 21])


@xg.case(tags=["ops", "random"], params=["philox", "threefry"])
def bits(algorithm):
    """Both generators, as whole words and cut to a range."""

    def run(seed):
        def draw(dtype, low=None, high=None):
            return tf.random.stateless_uniform((11,), seed, low, high, dtype, alg=algorithm)

        return {
            "uint32": draw(tf.uint32),
            "uint64": draw(tf.uint64),
            "range": draw(tf.int32, -5, 90),
            "float32": draw(tf.float32, 0, 1),
        }

    return xg.Program(run, [SEED])


@xg.case(tags=["ops", "random"])
def distributions():
    """Uniform bits shaped by inverse error functions and logarithms."""

    def run(seed, logits):
        return {
            "normal": tf.random.stateless_normal((13,), seed),
            "truncated": tf.random.stateless_truncated_normal((13,), seed),
            "categorical": tf.random.stateless_categorical(logits, 9, seed),
            "bounded": tf.random.stateless_parameterized_truncated_normal(
                (13,), seed, 0.5, 2.0, -1.0, 3.0
            ),
        }

    return xg.Program(run, [SEED, xg.normal((2, 5))])


@xg.case(tags=["ops", "random"])
def first_versions():
    """The ops that take a seed directly, as older SavedModels hold them."""

    def run(seed):
        drawn = {"shape": [7], "seed": seed}
        key, counter, _ = raw.StatelessRandomGetKeyCounterAlg(seed=seed)
        return {
            "Uniform": raw.StatelessRandomUniform(**drawn),
            "UniformInt": raw.StatelessRandomUniformInt(**drawn, minval=3, maxval=50),
            "UniformFullInt": raw.StatelessRandomUniformFullInt(**drawn, dtype=tf.int32),
            "Normal": raw.StatelessRandomNormal(**drawn),
            "TruncatedNormal": raw.StatelessTruncatedNormal(**drawn),
            "GetKeyCounterAlg": tf.concat([key, counter], 0),
        }

    return xg.Program(run, [SEED])


@xg.case(tags=["ops", "random"])
def generator():
    """Each draw moves a counter in a variable, here across a carry into its upper word."""
    rng = tf.random.Generator.from_state(np.array([-300, 7, 12345], np.int64), "philox")

    def run(x):
        state = {"resource": rng.state.handle, "algorithm": np.int64(1), "shape": [5]}
        return {
            "normal": x + rng.normal((5,)),
            "Uniform": x + raw.StatefulUniform(**state),
            "Normal": x + raw.StatefulStandardNormalV2(**state),
            "TruncatedNormal": x + raw.StatefulTruncatedNormal(**state),
            "UniformInt": x + tf.cast(raw.StatefulUniformInt(**state, minval=2, maxval=9), x.dtype),
            "FullInt": x * tf.cast(raw.StatefulUniformFullInt(**state, dtype=tf.uint32), x.dtype),
        }

    return xg.Program(run, [xg.normal(5)])
