"""Scientific programs: long chains of arithmetic in loops."""

import _partitioner as partitioner
import numpy as np
import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["numerics"], params=["float32", "float64"])
def runge_kutta(dtype):
    """Twelve fourth-order steps of a damped pendulum, too few for errors to grow much."""

    def slope(state):
        return tf.stack([state[1], -tf.sin(state[0]) - 0.25 * state[1]])

    def run(state, h):
        for _ in tf.range(12):
            a = slope(state)
            b = slope(state + h / 2 * a)
            c = slope(state + h / 2 * b)
            state += h / 6 * (a + 2 * b + 2 * c + slope(state + h * c))
        return state

    return xg.Program(run, [xg.normal((2, 5), dtype), np.array(0.2, dtype)])


@xg.case(tags=["numerics"])
def n_body():
    """All pairwise differences, broadcast and reduced in one fusion."""

    def run(position, velocity, mass):
        for _ in tf.range(3):
            offset = position[None] - position[:, None]
            inverse = tf.math.rsqrt(tf.reduce_sum(offset * offset, -1, keepdims=True) + 0.1)
            velocity += 0.1 * tf.reduce_sum(mass * offset * inverse**3, 1)
            position += 0.1 * velocity
        return {"position": position, "velocity": velocity}

    return xg.Program(run, [xg.normal((7, 3)), xg.normal((7, 3)), xg.uniform((7, 1), 0.5, 2)])


@xg.case(tags=["numerics"])
def heat_stencil():
    """Shifted slices of a grid that is the loop's own state."""

    def run(grid):
        for _ in tf.range(4):
            g = tf.pad(grid, [[1, 1], [1, 1]], "SYMMETRIC")
            grid += 0.1 * (g[2:, 1:-1] + g[:-2, 1:-1] + g[1:-1, 2:] + g[1:-1, :-2] - 4 * grid)
        return grid

    return xg.Program(run, [xg.normal((6, 7))])


@xg.case(tags=["numerics"])
def shortest_paths():
    """Floyd-Warshall in integers: a row and a column that the loop's counter picks."""

    def run(distance):
        for k in tf.range(7):
            distance = tf.minimum(distance, distance[:, k][:, None] + distance[k])
        return distance

    return xg.Program(run, [xg.integers((7, 7), 1, 60)])


@xg.case(tags=["numerics"], known=partitioner.INT64_SCATTER)
def k_means():
    """An argmin that decides where a scatter lands."""

    def run(points):
        centres = points[:3]
        for _ in range(2):
            distances = tf.reduce_sum(tf.square(points[:, None] - centres), -1)
            nearest = tf.argmin(distances, 1)
            centres = tf.math.unsorted_segment_mean(points, nearest, 3)
        return {"centres": centres, "nearest": nearest, "distances": distances}

    return xg.Program(run, [xg.normal((17, 2))])
