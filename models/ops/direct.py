"""TensorFlow's direct wrappers of HLO instructions, for opcodes that no other op emits."""

import _partitioner as partitioner
import tensorflow as tf
from _dtypes import i32
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import op_def_library

import xla_golden as xg

SCALAR = tf.TensorSpec((), tf.float32)


@xg.case(tags=["ops"])
def barriers():
    """Two ways of telling the compiler what it may not simplify."""

    def run(x, y):
        (total,) = gen_xla_ops.xla_optimization_barrier([x + y])
        return {"barrier": total - y, "reduce_precision": xla.reduce_precision(x, 5, 7)}

    return xg.Program(run, [xg.normal(11), xg.normal(11)])


@xg.case(tags=["ops"], known=partitioner.NEGATIVE_PAD)
def windows_and_slices():
    """Dilated windows, negative and interior padding, and starts that must be clamped."""
    add = tf.function(lambda a, b: a + b, autograph=False)

    def run(x, start):
        return {
            "reduce_window": xla.reduce_window(
                x,
                0.0,
                add.get_concrete_function(SCALAR, SCALAR),
                window_dimensions=(2, 2),
                base_dilations=(2, 1),
                window_dilations=(1, 2),
                padding=((1, 0), (0, 1)),
            ),
            "pad": xla.pad(x, 0.5, (-1, 2), (1, -2), (1, 2)),
            "dynamic_slice": xla.dynamic_slice(x, start, (2, 3)),
            "dynamic_update_slice": xla.dynamic_update_slice(x, -x[:2, :2], start),
            "key_value_sort": xla.key_value_sort(x[0], x[1]),
        }

    return xg.Program(run, [xg.normal((4, 5)), i32([1, 9])])


@xg.case(tags=["ops"])
def embedded_stablehlo():
    """Instructions that TensorFlow emits only for a module from elsewhere, as from jax2tf."""
    whole = [xg.integers(13, -9, 10, "float32"), xg.integers(13, -500, 5000)]
    return xg.from_hlo("rare.mlir", [xg.normal(13, stddev=9), *whole])


@xg.case(tags=["ops"])
def partitions():
    """Splitting a tensor into tiles, with padding, and joining them again in another order."""

    def run(x):
        tiles = tf.raw_ops.XlaSplitND(input=x, N=4, num_splits=[2, 2], paddings=[1, 0])
        joined = tf.raw_ops.XlaConcatND(inputs=tiles[::-1], num_concats=[2, 2], paddings=[0, 1])
        return {"tiles": tiles, "joined": joined}

    return xg.Program(run, [xg.normal((3, 4))])


@xg.case(tags=["ops", "random"])
def stochastic_cast():
    """Rounding up or down by random bits. The op has no Python wrapper."""

    @tf.function(input_signature=[tf.TensorSpec(19), tf.TensorSpec(2, tf.int32)])
    def cast(x, seed):
        key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
        drawn = {"key": key, "counter": counter, "alg": 1, "Tout": tf.int32}
        return op_def_library.apply_op("StochasticCastToInt", input=x, **drawn)

    return xg.Program(cast.get_concrete_function(), [xg.normal(19, stddev=5), i32([3, 11])])
