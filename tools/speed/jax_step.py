"""Times `record` and `check` of a Flax training step, against plain JAX on the same step.

With the argument `plain`, it is that peer: it imports, compiles and runs three steps. A number is
the count of rounds.
"""

import functools
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen

STEPS, ROUNDS = 3, 3
CASE = """\
import jax_step
import xla_golden as xg

@xg.case
def step():
    return xg.Program(*jax_step.program(), steps=jax_step.STEPS)
"""


class Block(linen.Module):
    @linen.compact
    def __call__(self, x: Any) -> Any:
        x += linen.MultiHeadDotProductAttention(2, use_bias=False)(linen.LayerNorm()(x))
        hidden = linen.gelu(linen.Dense(32)(linen.LayerNorm()(x)))
        return x + linen.Dropout(0.1, deterministic=False)(linen.Dense(16)(hidden))


class Model(linen.Module):
    """Two blocks under remat, with 5,400 parameters."""

    @linen.compact
    def __call__(self, tokens: Any) -> Any:
        x = linen.Embed(32, 16)(tokens)
        for _ in range(2):
            x = linen.remat(Block)()(x)
        return linen.Dense(32)(x)


def program() -> tuple[Any, list[Any]]:
    model, optimizer = Model(), optax.adamw(1e-3)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state: Any, tokens: Any, key: Any) -> Any:
        def loss(weights: Any) -> Any:
            logits = model.apply(weights, tokens, rngs={"dropout": key})
            following = jnp.roll(tokens, -1, 1)
            return optax.softmax_cross_entropy_with_integer_labels(logits, following).mean()

        value, gradients = jax.value_and_grad(loss)(state[0])
        updates, moments = optimizer.update(gradients, state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), value

    # From NumPy, since `model.init` would add the same seconds to each side.
    key, generator = jax.random.key(0), np.random.default_rng(0)
    tokens = generator.integers(0, 32, (4, 8), "int32")
    shapes = jax.eval_shape(model.init, key, tokens)
    weights = jax.tree.map(lambda e: generator.normal(0, 0.25, e.shape).astype(e.dtype), shapes)
    moments = jax.eval_shape(optimizer.init, shapes)
    moments = jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), moments)
    return step, [(weights, moments), tokens, key]


def cpu_seconds(command: list[str], folder: Path, status: int = 0) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def one_round(folder: Path) -> dict[str, float]:
    source, copy = Path(__file__).read_text(), folder / "jax_step.py"
    (folder / "models").mkdir()
    (folder / "models/m.py").write_text(CASE)
    (folder / "pyproject.toml").write_text("[tool.xla-golden]\n")
    copy.write_text(source)
    times = {"plain JAX": cpu_seconds([copy.name, "plain"], folder)}
    for command in ("record", "check"):
        times[command] = cpu_seconds(["-m", "xla_golden", command], folder)
    edits = {
        "check, outputs changed": ("Dropout(0.1", "Dropout(0.2"),
        "check, only HLO changed": ("return x + linen.Dropout", "return -(-x) + linen.Dropout"),
    }
    for name, edit in edits.items():
        copy.write_text(source.replace(*edit, 1))
        times[name] = cpu_seconds(["-m", "xla_golden", "check"], folder, status=1)
    times["the same, with --hlo off"] = cpu_seconds(
        ["-m", "xla_golden", "check", "--hlo=off"], folder
    )
    return times


if __name__ == "__main__" and sys.argv[1:] == ["plain"]:
    compiled, (state, *others) = program()
    for _ in range(STEPS):
        state, _ = jax.block_until_ready(compiled(state, *others))
elif __name__ == "__main__":
    rounds = []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append(one_round(Path(scratch)))
    medians = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    for name, seconds in medians.items():
        print(f"{name:24} {seconds:5.1f} CPU seconds, {seconds / medians['plain JAX']:.2f} times")
