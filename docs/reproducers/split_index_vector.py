"""A gather whose indices are split within each index does not compile.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 and 0.12.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def compute(x, places):
    return jax.lax.gather(x, places, jax.lax.GatherDimensionNumbers((), (0, 1), (0, 1)), (1, 1))


inputs = [np.arange(16.0).reshape(4, 4), np.int32([[0, 1], [3, 2], [2, 2]])]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
split = tuple(jax.NamedSharding(mesh, each) for each in (jax.P("x"), jax.P(None, "x")))
got = jax.jit(lambda *given: compute(*jax.lax.with_sharding_constraint(given, split)))(*inputs)
np.testing.assert_array_equal(got, expected)
