"""Training steps, whose updated variables are outputs."""

import keras
import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["training", "smoke"])
def adam_step():
    """Gradients, and donated buffers for the weights and both of Adam's moments."""
    model = keras.Sequential(
        [keras.Input((6,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(3)]
    )
    optimizer = keras.optimizers.Adam(0.01)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step(x, labels):
        with tf.GradientTape() as tape:
            value = loss(labels, model(x, training=True))
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
        return {"loss": value}

    # Adam's first step is the gradient's sign, whatever its size; the second shows more.
    step(tf.random.normal((5, 6)), tf.constant([0, 1, 2, 1, 0]))
    return xg.Program(step, [xg.normal((5, 6)), xg.integers((5,), 0, 3)])
