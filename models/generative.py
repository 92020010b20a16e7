"""Generative models. Their noise is an input, so that eager TensorFlow can be compared too."""

import keras
import tensorflow as tf
from keras import layers

import xla_golden as xg


@xg.case(tags=["generative"])
def variational_autoencoder():
    """The reparameterized sample, and both terms of the loss."""
    encoder = keras.Sequential([keras.Input((10,)), layers.Dense(12, "softplus"), layers.Dense(6)])
    decoder = keras.Sequential([keras.Input((3,)), layers.Dense(12, "selu"), layers.Dense(10)])

    def run(x, noise):
        mean, log_variance = tf.split(encoder(x), 2, 1)
        logits = decoder(mean + tf.exp(log_variance / 2) * noise)
        divergence = tf.exp(log_variance) + mean * mean - 1 - log_variance
        return {
            "logits": logits,
            "reconstruction": tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(x, logits), 1),
            "divergence": tf.reduce_sum(divergence, 1) / 2,
        }

    return xg.Program(run, [xg.uniform((4, 10)), xg.normal((4, 3))], weights="generated")


@xg.case(tags=["generative", "vision"])
def diffusion_step():
    """One denoising step: a sinusoidal time embedding modulates a group-normalized block."""
    image, time = keras.Input((6, 6, 2)), keras.Input((8,))
    scale, shift = keras.ops.split(
        layers.Reshape((1, 1, 16))(layers.Dense(16, "silu")(time)), 2, -1
    )
    x = layers.GroupNormalization(2)(layers.Conv2D(8, 3, padding="same")(image))
    x = layers.Activation("silu")(x * (1 + scale) + shift)
    denoiser = keras.Model([image, time], layers.Conv2D(2, 3, padding="same")(x))

    def step(x, t, frequencies, betas):
        angles = tf.cast(t, tf.float32) * frequencies
        noise = denoiser([x, tf.concat([tf.sin(angles), tf.cos(angles)], 1)])
        now, before = (tf.gather(tf.math.cumprod(1 - betas), i) for i in (t, t - 1))
        clean = tf.clip_by_value((x - tf.sqrt(1 - now) * noise) * tf.math.rsqrt(now), -2, 2)
        return {"noise": noise, "next": tf.sqrt(before) * clean + tf.sqrt(1 - before) * noise}

    inputs = [xg.normal((1, 6, 6, 2)), tf.constant(5), xg.uniform((1, 4)), xg.uniform(8, 0.02, 0.2)]
    return xg.Program(step, inputs, weights="generated")
