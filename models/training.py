"""Training steps, whose updated variables are outputs."""

import keras
import tensorflow as tf
from _dtypes import NO_F16C
from _layers import warmed
from keras import layers, optimizers

import xla_golden as xg


def _classifier(*hidden, dtype=None):
    first = layers.Dense(8, "tanh", dtype=dtype)
    return keras.Sequential([keras.Input((6,)), first, *hidden, layers.Dense(3)])


def _step(model, optimizer, features=(6,)):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step(x, labels):
        with tf.GradientTape() as tape:
            value = loss(labels, model(x, training=True))
            scaled = optimizer.scale_loss(value)
        optimizer.apply(tape.gradient(scaled, model.trainable_variables), model.trainable_variables)
        return {"loss": value}

    warmed(optimizer, model.trainable_variables)
    inputs = [xg.normal((5, *features)), xg.integers((5,), 0, 3)]
    return xg.Program(step, inputs, weights="generated")


@xg.case(tags=["training", "smoke", "accelerator"])
def adam_step():
    """Gradients, and donated buffers for the weights and both of Adam's moments."""
    return _step(_classifier(), optimizers.Adam(0.01))


@xg.case(
    tags=["training"],
    params={
        "sgd": lambda: optimizers.SGD(0.1, momentum=0.9, nesterov=True),
        "adamw": lambda: optimizers.AdamW(0.1, weight_decay=0.1, amsgrad=True),
        "rmsprop": lambda: optimizers.RMSprop(0.05, momentum=0.5),
        "global_clipping": lambda: optimizers.SGD(0.5, global_clipnorm=0.2),
        "value_clipping": lambda: optimizers.Adagrad(0.5, clipvalue=0.1),
    },
)
def step(optimizer):
    """Other update rules; a global norm makes every update wait for every gradient."""
    return _step(_classifier(), optimizer())


@xg.case(tags=["training", "vision"])
def batch_norm_step():
    """Moving statistics are updated beside the weights. A bias would have no gradient here."""
    model = keras.Sequential(
        [
            keras.Input((4, 4, 2)),
            layers.Conv2D(3, 2, use_bias=False),
            layers.BatchNormalization(momentum=0.8),
            layers.ReLU(),
            layers.Flatten(),
            layers.Dense(3),
        ]
    )
    return _step(model, optimizers.SGD(0.3), (4, 4, 2))


@xg.case(tags=["training", "random"])
def dropout_step():
    """The backward pass must use the forward pass's mask, and the seed must advance."""
    return _step(_classifier(layers.Dropout(0.4)), optimizers.SGD(0.3))


@xg.case(tags=["training"], known=NO_F16C)
def loss_scaling_step():
    """Float16 gradients, and an update inside a conditional on their being finite."""
    optimizer = optimizers.LossScaleOptimizer(optimizers.SGD(0.5), 256.0, dynamic_growth_steps=4)
    program = _step(_classifier(dtype="mixed_float16"), optimizer)
    optimizer.step_counter.assign(3)  # so that this step doubles the scale
    return program


@xg.case(tags=["training", "sparse"])
def embedding_step():
    """A sparse gradient with repeated rows, scattered into the table."""
    table = layers.Embedding(9, 4)
    table.build()
    optimizer = warmed(optimizers.SGD(0.3), table.trainable_variables)

    def step(ids, targets):
        with tf.GradientTape() as tape:
            loss = keras.losses.huber(targets, table(ids))
        optimizer.apply(tape.gradient(loss, table.trainable_variables))
        return {"loss": loss}

    return xg.Program(step, [xg.integers(7, 0, 9), xg.normal((7, 4))], weights="generated")
