"""Trains a small CNN with Flax NNX, on new random data each time. capture.py measures it."""

import numpy as np
import optax
from flax import nnx


class CNN(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.norm = nnx.Conv(1, 16, (3, 3), rngs=rngs), nnx.BatchNorm(16, rngs=rngs)
        self.drop, self.dense = nnx.Dropout(0.1, rngs=rngs), nnx.Linear(16 * 14 * 14, 10, rngs=rngs)

    def __call__(self, x):
        x = nnx.avg_pool(nnx.relu(self.norm(self.conv(x))), (2, 2), (2, 2))
        return self.dense(self.drop(x.reshape(len(x), -1)))


@nnx.jit
def train_step(model, optimizer, x, y):
    def loss_of(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(x), y).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


@nnx.jit
def predict(model, x):
    return model(x)


rng, model = np.random.default_rng(), CNN(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)
for _ in range(1000):
    loss = train_step(model, optimizer, rng.random((32, 28, 28, 1), "f"), rng.integers(0, 10, 32))
model.eval()
print(loss, predict(model, rng.random((32, 28, 28, 1), "f")).shape)
