"""Faults that `xla-golden hunt` found, and of which there seems to be no public report."""

import _partitioner as partitioner
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_golden as xg

CPUS = ("cpu", "pjrt-cpu", "aot-cpu")


def _fault(kind, reason, also_eagerly=False, **limits):
    """Even op by op, JAX compiles with XLA."""
    kinds = [kind, "lowering"] if also_eagerly else [kind]
    known = [xg.Known(each, reason, platforms=CPUS, **limits) for each in kinds]
    return xg.case(tags=["jax", "known"], known=known)


def _sharding(*axes):
    mesh = jax.sharding.Mesh(np.reshape(jax.devices()[:4], (2, 2)), ["x", "y"])
    return jax.NamedSharding(mesh, jax.P(*axes))


def _split(array, *axes):
    return lax.with_sharding_constraint(array, _sharding(*axes))


@_fault("outputs", "constant folding takes a start of 2**63 or more for a negative one")
def folded_update_start():
    """A start past the end should be clamped to the end. It is, if it is an argument."""

    def run(x):
        start = [jnp.uint64(2**63)]
        table, update = jnp.float32([1, 2, 3]), jnp.float32([9])
        return x + lax.dynamic_update_slice(table, update, start, allow_negative_indices=False)

    return xg.Program(jax.jit(run), [xg.normal(3, "float64")])


@_fault(
    "outputs",
    "constant folding gives a negative number -32 leading zeros",
    configs="!mesh-4",
    versions="jaxlib<0.11",
)
def folded_leading_zeros():
    """It has none. On a mesh the constant is split, and so is not folded."""
    return xg.Program(jax.jit(lambda x: x + lax.clz(jnp.int32([-90, 5]))), [np.int32([1, 2])])


@xg.case(tags=["jax", "known"], known=partitioner.NARROW_INDICES)
def narrow_indices():
    """With indices of 32 bits, the same gather is partitioned."""
    numbers = lax.GatherDimensionNumbers((1,), (0,), (0,))
    gather = jax.jit(lambda x, rows: lax.gather(x, rows, numbers, (1, 4)))
    return xg.Program(gather, [xg.normal((8, 4)), np.int8([[1], [5], [2]])])


@_fault(
    "compile-error",
    "a gather whose indices are split within each index is partitioned into an invalid broadcast",
    also_eagerly=True,
    match="hlo verifier.*broadcast",
)
def split_index_vector():
    """The operand must be split too."""
    numbers = lax.GatherDimensionNumbers((), (0, 1), (0, 1))
    gather = jax.jit(
        lambda x, at: lax.gather(_split(x, "x"), _split(at, None, "x"), numbers, (1, 1))
    )
    return xg.Program(gather, [xg.normal((4, 4)), np.int32([[0, 1], [3, 2], [2, 2]])])


@_fault("outputs", "a split array has its neighbours' elements in the place of interior padding")
def split_interior_pad():
    """Each of four devices has the whole operand, and one element of the result."""
    padded = jax.jit(lambda x: _split(lax.pad(_split(x), 0.0, [(1, 0, 1)]), ("x", "y")))
    return xg.Program(padded, [np.float32([7, 8])])


@_fault("outputs", "a padded window as long as a split axis sums the whole axis", also_eagerly=True)
def split_padded_window():
    """The padding pushes the last element out of the window."""

    def pooled(x):
        return lax.reduce_window(_split(x, ("x", "y")), 0.0, lax.add, (4,), (4,), [(1, 0)])

    return xg.Program(jax.jit(pooled), [np.float32([1, 2, 4, 8])])


@_fault(
    "compile-error",
    "a pad whose operand is shorter than a device's part of its result gets an invalid slice",
    match="Slice dim size",
)
def split_short_pad():
    """Interior padding changes nothing for one element, and the fault needs it all the same."""
    return xg.Program(jax.jit(lambda x: _split(lax.pad(x, 0.0, [(0, 3, 3)]), "x")), [xg.normal(1)])


@_fault("crash", "a dilated window with a split result of odd length aborts", match="compiling")
def split_dilated_window():
    """Each device has the whole operand. The partitioner makes its part one element too short."""

    def dilated(x):
        return _split(lax.reduce_window(_split(x), 0.0, lax.add, (1,), (1,), "VALID", (2,)), "x")

    return xg.Program(jax.jit(dilated), [xg.normal(4)])


@_fault("outputs", "a split array that is made whole gets the value of its first element's slice")
def split_first_element():
    """Each device has one element. The whole result then has only one too, whatever its shape."""

    def both(x):
        x = _split(x, "y")
        return _split(x[:1]), x

    return xg.Program(jax.jit(both, out_shardings=_sharding()), [np.float32([2.5, 7])])
