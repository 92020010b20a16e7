"""Ops that JAX lowers in its own way."""

import _partitioner as partitioner
import jax
import jax.numpy as jnp

import xla_golden as xg

TAGS = ["jax", "ops"]


@xg.case(tags=TAGS, known=partitioner.only(partitioner.UNEVEN_SCATTER, "add", "segments"))
def indexing():
    """Indices past the end are clamped in a gather, and dropped in a scatter."""

    def run(x, rows):
        return {
            "gather": x[rows],
            "add": x.at[rows].add(x[:5]),
            "max": x.at[rows, 1].max(0.25),
            "segments": jax.ops.segment_sum(x[:5], rows, 6),
            "window": jax.lax.dynamic_slice(x, (rows[0], 1), (3, 2)),
        }

    return xg.Program(jax.jit(run), [xg.normal((6, 4)), xg.integers(5, 0, 9)])


@xg.case(tags=TAGS, known=partitioner.only(partitioner.PAD_VALUE, "cumsum"))
def ordering():
    """Sorts and scans; `top_k` is an opcode that TensorFlow never emits."""

    def run(x):
        return {
            "argsort": jnp.argsort(x, descending=True),
            "top_k": jax.lax.top_k(x, 3),
            "median": jnp.median(x, 0),
            "cummax": jax.lax.cummax(x, 1),
            "cumsum": jnp.cumsum(x, 1),
            "associative": jax.lax.associative_scan(jnp.logaddexp, x, axis=1),
        }

    return xg.Program(jax.jit(run), [xg.normal((4, 12))])


@xg.case(tags=TAGS)
def special_functions():
    """JAX expands most of these itself, and leaves `erf`, `asinh` and `cosh` to XLA."""

    def run(x):
        special = jax.scipy.special
        functions = (special.erf, special.erfinv, special.gammaln, special.i0e, special.ndtri)
        return {each.__name__: each(x) for each in (*functions, jnp.arcsinh, jnp.cosh, jnp.expm1)}

    return xg.Program(jax.jit(run), [xg.uniform((4, 8), 0.05, 0.95)])


@xg.case(tags=TAGS, known=partitioner.only(partitioner.DOUBLED, "output.0"))
def convolution_gradients():
    """A strided, dilated and grouped convolution, then an average over windows."""

    def loss(kernel, x):
        y = jax.lax.conv_general_dilated(
            x, kernel, (2, 1), "SAME", rhs_dilation=(1, 2), feature_group_count=2
        )
        pooled = jax.lax.reduce_window(y, 0.0, jax.lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        return jnp.sum(jnp.tanh(pooled / 4))

    inputs = [xg.normal((4, 2, 3, 3), stddev=0.3), xg.normal((2, 4, 8, 8))]
    return xg.Program(jax.jit(jax.grad(loss, (0, 1))), inputs)


@xg.case(tags=TAGS)
def spectrum():
    """Real and complex FFTs."""

    def run(x):
        return jnp.fft.irfft(jnp.fft.rfft(x) * jnp.fft.rfft(x[::-1])), jnp.fft.fft2(x)

    return xg.Program(jax.jit(run), [xg.normal((4, 16))])
