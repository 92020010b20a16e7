"""Programs that the interpreter cannot run."""

import jax
import jax.numpy as jnp

import xla_golden as xg

TAGS = ["jax", "refused"]


@xg.case(tags=TAGS, known=xg.Known("no-reference", "only LAPACK has it", match="lapack_sgeev"))
def eig():
    """The finding must name the custom call."""
    return xg.Program(jax.jit(jnp.linalg.eigvals), [xg.normal((4, 4))])
