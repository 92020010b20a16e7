"""Fully connected networks."""

import keras

import xla_golden as xg


@xg.case(
    tags=["smoke", "accelerator"],
    params=["float32", "mixed_bfloat16"],
    expect=[
        xg.Count("dot", exactly=3, stage="lowered"),
        xg.Count("*", dtype="float64", exactly=0),
        xg.Count("copy", exactly=0, platforms="cpu", configs="default"),
    ],
)
def mlp(policy):
    """Dots with bias adds and activations: the fusions that every model relies on."""
    model = keras.Sequential(
        [
            keras.Input((12,)),
            keras.layers.Dense(32, "relu", bias_initializer="random_normal", dtype=policy),
            keras.layers.Dense(16, "tanh", bias_initializer="random_normal", dtype=policy),
            keras.layers.Dense(5, "softmax", bias_initializer="random_normal"),
        ]
    )
    return xg.Program(model, [xg.normal((4, 12))])
