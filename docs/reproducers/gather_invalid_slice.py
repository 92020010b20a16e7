"""A gather whose table and indices share a mesh axis is partitioned into invalid HLO.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(table, rows):
    return table[rows].sum(-1)


inputs = [np.ones((24, 16), np.float32), np.ones((2, 7), np.int32)]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(
    lambda table, rows: compute(split(table, None, "x"), split(rows, "y", "x")), out_shardings=whole
)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
