"""A chain of integer ops on a split array never finishes, though on one device it takes no time.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import signal

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x):
    y = x[::-1]
    for step in range(500):
        x, y = y ^ (x >> 7), x * np.uint32(2 * step + 3) + y
    return x, y


inputs = [np.arange(5, dtype=np.uint32)]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
signal.alarm(60)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(lambda x: compute(split(x, ("x", "y"))), out_shardings=whole)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
