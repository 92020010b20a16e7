"""A grouped convolution whose groups are split unevenly does not compile.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x, kernel):
    def convolve(x, kernel, layout, **window):
        numbers = ("NHWC", layout, "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, dimension_numbers=numbers, feature_group_count=3, **window
        )

    y = convolve(x, kernel.reshape(3, 2, 1, 6), "HWIO", window_strides=(2, 2), padding="SAME")
    back = {"window_strides": (1, 1), "padding": [(1, 1), (1, 1)], "lhs_dilation": (2, 2)}
    return convolve(y, kernel, "HWOI", **back)


inputs = [np.ones((2, 5, 6, 3), np.float32), np.ones((3, 2, 3, 2), np.float32)]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(
    lambda x, kernel: compute(split(x, None, "x", "y"), split(kernel, None, None, "y", "x")),
    out_shardings=whole,
)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
