"""Whole models on one device."""

import _transformer as transformer
import jax
import jax.numpy as jnp

import xla_golden as xg

#: With --xla_gpu_enable_triton_gemm=false, it compiles.
NO_TILES = xg.Known(
    "compile-error",
    "a matmul is fused for Triton, and the default tile sizes do not fit that fusion",
    match="output tile sizes",
    platforms="offline-h100",
    versions="jaxlib<0.11",
)


@xg.case(tags=["jax", "text", "smoke"], known=NO_TILES)
def decoder():
    """Causal attention, from tokens to logits."""
    return xg.Program(jax.jit(transformer.logits), [transformer.parameters(), transformer.tokens()])


@xg.case(tags=["jax", "training"])
def mixed_precision():
    """Matmuls in bfloat16 that accumulate in float32, and their gradients."""

    def loss(weights, x):
        for w in weights:
            product = jnp.dot(
                x.astype("bfloat16"), w.astype("bfloat16"), preferred_element_type="f"
            )
            x = jax.nn.silu(product)
        return jnp.mean(x * x)

    weights = [xg.normal((8, 8), stddev=0.5)] * 2
    return xg.Program(jax.jit(jax.value_and_grad(loss)), [weights, xg.normal((4, 8))])
