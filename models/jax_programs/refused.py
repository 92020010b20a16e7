"""Programs that the interpreter cannot run."""

import jax
import jax.numpy as jnp
import numpy as np

import xla_golden as xg

TAGS = ["jax", "refused"]


@xg.case(tags=TAGS, known=xg.Known("no-reference", "it runs Python", match="pure_callback"))
def callback():
    """The finding must name the callback."""
    return xg.Program(jax.jit(lambda x: jax.pure_callback(np.sin, x, x)), [xg.normal(4)])


@xg.case(tags=TAGS, known=xg.Known("no-reference", "only LAPACK has it", match="lapack_sgeev"))
def eig():
    """The finding must name the custom call."""
    return xg.Program(jax.jit(jnp.linalg.eigvals), [xg.normal((4, 4))])
