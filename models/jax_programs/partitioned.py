"""Programs with a mesh of four devices. Their reference is the same program on one."""

import _transformer as transformer
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

import xla_golden as xg

TAGS = ["jax", "partitioned"]


def mesh(**sizes):
    return Mesh(np.reshape(jax.devices()[:4], list(sizes.values())), list(sizes))


def training(devices, batch, weight):
    """`weight` gives the split of each matrix, by its name."""
    weights = transformer.parameters()
    split = jax.tree.map_with_path(lambda p, _: NamedSharding(devices, weight(p[-1].key)), weights)
    step = jax.jit(
        transformer.step,
        in_shardings=(split, NamedSharding(devices, batch)),
        out_shardings=(split, None),
        donate_argnums=0,
    )
    return xg.Program(step, [weights, transformer.tokens()], steps=2)


@xg.case(tags=[*TAGS, "training"], expect=xg.Count("all-to-all", exactly=0))
def data_parallel():
    """Every device has all the weights and one example, and the gradients are all-reduced."""
    return training(mesh(data=4), Spec("data"), lambda _: Spec())


@xg.case(tags=[*TAGS, "training"])
def tensor_parallel():
    """Every device has one head and a quarter of each hidden layer."""
    by_rows = {"out": Spec("model"), "down": Spec("model"), "embedding": Spec()}
    return training(mesh(model=4), Spec(), lambda name: by_rows.get(name, Spec(None, "model")))


@xg.case(tags=TAGS)
def constraints():
    """A change of sharding between two matmuls."""
    devices = mesh(x=2, y=2)

    def run(a, b):
        a = jax.lax.with_sharding_constraint(a, NamedSharding(devices, Spec("x", "y")))
        h = jax.lax.with_sharding_constraint(a @ b, NamedSharding(devices, Spec(None, ("y", "x"))))
        return jax.nn.softmax(h) @ b.T

    return xg.Program(jax.jit(run), [xg.normal((6, 10)), xg.normal((10, 8), stddev=0.3)])


@xg.case(tags=TAGS)
def collectives():
    """Each explicit collective, over one or both axes of the mesh."""

    def on_a_device(x):
        return {
            "psum": jax.lax.psum(x, "y"),
            "pmax": jax.lax.pmax(x, ("x", "y")),
            "all_gather": jax.lax.all_gather(x, "x", axis=1, tiled=True),
            "psum_scatter": jax.lax.psum_scatter(x, "y", tiled=True),
            "all_to_all": jax.lax.all_to_all(x, "x", 0, 1, tiled=True),
            "ppermute": jax.lax.ppermute(x, "y", [(0, 1)]),
            "axis_index": x * jax.lax.axis_index(("y", "x")),
        }

    whole = Spec("x", "y")
    run = jax.shard_map(on_a_device, mesh=mesh(x=2, y=2), in_specs=whole, out_specs=whole)
    return xg.Program(jax.jit(run), [xg.normal((8, 6))])


@xg.case(tags=TAGS)
def ring_attention():
    """Keys and values go round the devices in a loop, and their gradients the other way."""
    ring = [(i, (i + 1) % 4) for i in range(4)]

    def on_a_device(q, k, v):
        def turn(passed, _):
            weights = jnp.exp(q @ passed[0].T / 2)
            return jax.lax.ppermute(passed, "ring", ring), (weights @ passed[1], weights.sum(1))

        sums, totals = jax.lax.scan(turn, (k, v), length=4)[1]
        return sums.sum(0) / totals.sum(0)[:, None]

    attend = jax.shard_map(
        on_a_device, mesh=mesh(ring=4), in_specs=Spec("ring"), out_specs=Spec("ring")
    )
    run = jax.value_and_grad(lambda *qkv: jnp.sum(jnp.sin(attend(*qkv))), (0, 1, 2))
    return xg.Program(jax.jit(run), [xg.normal((8, 4))] * 3)


@xg.case(tags=TAGS)
def bfloat16_partial_sums():
    """Each device rounds its part of a matmul to bfloat16, and the budgets must allow for that."""
    devices = mesh(model=4)
    split = [NamedSharding(devices, each) for each in (Spec(None, "model"), Spec("model"))]
    inputs = [xg.normal((8, 32), "bfloat16"), xg.normal((32, 16), "bfloat16")]
    return xg.Program(jax.jit(jnp.matmul, in_shardings=split), inputs)
