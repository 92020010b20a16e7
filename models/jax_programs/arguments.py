"""What `jax.jit` takes and gives."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

import xla_golden as xg


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Affine:
    matrix: jax.Array
    offset: jax.Array


@xg.case(tags=["jax", "calls"])
def pytrees():
    """Dicts, tuples, None and a class of one's own, going in and coming out."""

    def run(layer, batch):
        y = batch["x"] @ layer.matrix + layer.offset
        return {"layer": Affine(layer.matrix.T, y.mean(0)), "rest": (y * batch["scale"][0], None)}

    layer = Affine(xg.normal((5, 3)), xg.normal(3))
    return xg.Program(jax.jit(run), [layer, {"x": xg.normal((4, 5)), "scale": (xg.normal(3),)}])


@xg.case(tags=["jax", "calls"])
def static_and_unused():
    """A static argument is compiled in, a number is weakly typed data, and `unused` is dropped."""

    @functools.partial(jax.jit, static_argnames="axis")
    def run(unused, x, axis, temperature):
        return jax.nn.softmax(x / temperature, axis)

    return xg.Program(run, [xg.normal(9), xg.normal((4, 6), "float16"), 0, 0.7])


@xg.case(tags=["jax", "random"], params=["threefry2x32", "rbg"])
def keys(generator):
    """Typed keys as an input and as an output."""

    def run(key, x):
        key, first, second = jax.random.split(key, 3)
        kept = jax.random.bernoulli(first, 0.7, x.shape)
        return {"key": key, "x": jnp.where(kept, x, 0) + jax.random.normal(second, x.shape)}

    return xg.Program(jax.jit(run), [jax.random.key(7, impl=generator), xg.normal((4, 8))])


@xg.case(tags=["jax", "numerics"])
def x64():
    """In 32 bits, the small step and the large count would be lost."""

    def run(x, count):
        return (jnp.exp(x + 1e-7) - jnp.exp(x)) * 1e7, count * count

    return xg.Program(jax.jit(run), [xg.normal(8, "float64"), np.arange(2**31, 2**31 + 4)])


@xg.case(tags=["jax", "calls"])
def donation():
    """Each step's state takes over the buffers of the one before."""

    def run(state, gradient):
        velocity = 0.9 * state["velocity"] + gradient
        new = {"position": state["position"] - 0.1 * velocity, "velocity": velocity}
        return new, jnp.vdot(velocity, gradient)

    state = {"position": xg.normal((4, 4)), "velocity": xg.normal((4, 4))}
    return xg.Program(jax.jit(run, donate_argnums=0), [state, xg.normal((4, 4))], steps=3)
