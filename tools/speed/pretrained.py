"""Cases for two pretrained models, for `measure.py pretrained`.

Building them downloads the weights from Hugging Face, and needs huggingface_hub and safetensors.
"""

from typing import Any

import tensorflow as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import xla_golden as xg


def _variables(model: str) -> dict[str, Any]:
    arrays = load_file(hf_hub_download(model, "model.safetensors"))
    return {name: tf.Variable(array, name=name) for name, array in arrays.items()}


@xg.case
def resnet50() -> xg.Program:
    weights = _variables("timm/resnet50.a1_in1k")

    def convolve(x: Any, name: str, norm: str, stride: int = 1) -> Any:
        kernel = tf.transpose(weights[f"{name}.weight"], (2, 3, 1, 0))
        edge = [kernel.shape[0] // 2] * 2
        x = tf.nn.conv2d(x, kernel, stride, [[0, 0], edge, edge, [0, 0]])
        parts = (
            weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "bias", "weight")
        )
        return tf.nn.batch_normalization(x, *parts, 1e-5)

    def classify(image: Any) -> Any:
        x = tf.nn.relu(convolve(image, "conv1", "bn1", 2))
        x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
        for stage, blocks in enumerate((3, 4, 6, 3), 1):
            for block in range(blocks):
                at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
                y = tf.nn.relu(convolve(x, f"{at}.conv1", f"{at}.bn1"))
                y = tf.nn.relu(convolve(y, f"{at}.conv2", f"{at}.bn2", stride))
                if block == 0:
                    x = convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
                x = tf.nn.relu(x + convolve(y, f"{at}.conv3", f"{at}.bn3"))
        pooled = tf.reduce_mean(x, (1, 2))
        return tf.matmul(pooled, weights["fc.weight"], transpose_b=True) + weights["fc.bias"]

    return xg.Program(classify, [xg.normal((1, 224, 224, 3))])


@xg.case
def gpt2() -> xg.Program:
    weights, tokens = _variables("openai-community/gpt2"), 128

    def normalized(x: Any, name: str) -> Any:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        shift, scale = weights[f"{name}.bias"], weights[f"{name}.weight"]
        return tf.nn.batch_normalization(x, mean, variance, shift, scale, 1e-5)

    def dense(x: Any, name: str) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def predict(ids: Any) -> Any:
        x = tf.gather(weights["wte.weight"], ids) + weights["wpe.weight"][:tokens]
        visible = tf.range(tokens)[:, None] >= tf.range(tokens)
        for block in (f"h.{number}" for number in range(12)):
            projected = dense(normalized(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
            query, key, value = tf.unstack(tf.reshape(projected, (tokens, 3, 12, 64)), axis=1)
            scores = tf.where(visible, tf.einsum("qhd,khd->hqk", query, key) / 8, -1e9)
            attended = tf.einsum("hqk,khd->qhd", tf.nn.softmax(scores), value)
            x += dense(tf.reshape(attended, (tokens, 768)), f"{block}.attn.c_proj")
            hidden = dense(normalized(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
            x += dense(tf.nn.gelu(hidden, approximate=True), f"{block}.mlp.c_proj")
        return tf.matmul(normalized(x, "ln_f"), weights["wte.weight"], transpose_b=True)

    return xg.Program(predict, [xg.integers(tokens, 50257)])
