"""An element may differ only in a way that the reference shows: this index, or this weight."""

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
from direct import Answers

import xla_golden as xg
from xla_golden.reference import budgets

NEAR_TIE = np.float32([[1, 1.0000001, 0], [0, 1, 2]])
#: In bfloat16, the first five are within rounding of each other, and some are equal.
CROWDED = np.array([[1, 1.0078125, 1, 1.015625, 1, 0, -1, 2.5, -3]], jnp.bfloat16)


def allowed(answers, position, values, name="output"):
    """Returns those of the values that pass in one element of an output."""
    expected, passing = answers.golden.expected(), []
    for value in values:
        got = {**answers.expected, name: answers.expected[name].copy()}
        got[name].flat[position] = value
        passing += [] if expected.mismatches(got) else [value]
    return passing


def in_a_loop(x):
    return tf.map_fn(lambda row: tf.argmax(tf.exp(row)), x, fn_output_signature=tf.int64)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: tf.argmax(tf.exp(x), 1),
        lambda x: tf.argmin(-tf.exp(tf.transpose(x)), 0),
        lambda x: tf.math.top_k(tf.exp(x), 1).indices,
        lambda x: tf.cast(tf.argmax(tf.exp(x), 1), tf.float32),
        lambda x: tf.where(tf.reduce_max(tf.exp(x), 1) > 2, tf.argmax(tf.exp(x), 1), -1),
        in_a_loop,
        lambda x: jnp.argmax(jnp.exp(x), 1),
        lambda x: jax.lax.top_k(jnp.exp(x), 1)[1],
    ],
)
def test_an_index_may_be_a_tied_candidate_and_nothing_else(fn):
    answers = Answers(jax.jit(fn) if "jnp" in fn.__code__.co_names else fn, NEAR_TIE)
    assert allowed(answers, 0, range(-2, 5)) == [0, 1]
    assert allowed(answers, 1, range(-2, 5)) == [2]


@pytest.mark.parametrize(
    ("fn", "position"),
    [
        (lambda x: tf.argmax(tf.exp(x[:, :7]), 1), 0),
        (lambda x: tf.math.top_k(tf.exp(x), 3).indices, 1),
        (lambda x: tf.argsort(tf.exp(x)), 5),
        (jax.jit(lambda x: jax.lax.top_k(jnp.exp(x), 3)[1]), 2),
        (jax.jit(lambda x: jnp.argsort(jnp.exp(x))), 3),
    ],
)
def test_each_of_many_tied_keys_may_take_the_rank(fn, position):
    assert allowed(Answers(fn, CROWDED), position, range(-1, 10)) == [0, 1, 2, 3, 4]


def test_a_value_that_a_tied_index_selects_may_be_nothing_in_between():
    answers = Answers(lambda x: tf.gather([10.0, 20.0, 30.0], tf.argmax(tf.exp(x), 1)), NEAR_TIE)
    assert allowed(answers, 0, [0, 10, 15, 20, 30]) == [10, 20]


def test_keys_that_are_never_rounded_have_no_ties():
    assert allowed(Answers(lambda x: tf.argmax(x, 1), CROWDED[:, [0, 2]]), 0, [0, 1]) == [0]


def test_a_mismatch_names_the_candidates():
    answers = Answers(lambda x: tf.argmax(tf.exp(x), 1), NEAR_TIE)
    assert "got 2, expected one of [0, 1]" in answers.mismatches({"output": np.int64([2, 2])})[0]


def test_every_ranking_of_a_16_bit_program_is_foreseen():
    def program(cast):
        def fn(x):
            y = tf.sin(cast(x) * 3 + 1) - cast(x)
            order, token, tokens = tf.argsort(y), tf.zeros(9, tf.int64), []
            for _ in range(6):
                rows = token + tf.range(9, dtype="int64")
                tokens.append(token := tf.argmax(tf.gather(y, rows), 1))
            return order, tf.argsort(order), tf.math.top_k(y, 4).indices, tf.stack(tokens)

        return Answers(fn, xg.normal((24, 16), "bfloat16"))

    answers, got = program(tf.identity), program(lambda x: tf.cast(x, "float32")).compiled
    assert answers.mismatches(got) == answers.alarms() == []
    assert (got["output.0"] != answers.expected["output.0"]).any()
    assert not any(answers.budget(name).any() for name in got)


def test_an_index_with_too_many_candidates_to_find_makes_the_golden_weak(monkeypatch):
    monkeypatch.setattr(budgets, "_TIE_WORK", 0)
    x = np.ones((3, 500), "float32") + np.float32([[0], [1], [1]]) * np.eye(3, 500, dtype="float32")
    answers = Answers(lambda x: tf.argmax(tf.exp(x), 1), x)
    assert answers.budget().tolist() == [np.inf, 0, 0]
    assert "1 elements that may be anything" in answers.reference.weak[0].message


def test_a_threshold_that_rounds_with_its_operand_gives_no_slack():
    def at_least_the_largest(x):
        return (y := tf.exp(x)) >= tf.reduce_max(y, 1, keepdims=True)

    assert not Answers(at_least_the_largest, xg.normal((8, 8))).budget().any()


def test_an_element_at_the_edge_may_become_nan_but_not_large():
    answers = Answers(lambda x: tf.sqrt(tf.exp(x) - np.float32(np.e)), np.float32([1, 2, 0]))
    assert str(allowed(answers, 0, [np.nan, 0, 5e-4, 1])) == "[nan, 0, 0.0005]"
    assert allowed(answers, 1, [np.nan]) == allowed(answers, 2, [0]) == []


@pytest.fixture(scope="module")
def erratic():
    layers, policy = keras.layers, {"dtype": "mixed_bfloat16"}
    keras.utils.set_random_seed(0)
    hidden = [layers.Dense(64, name="first", **policy), layers.BatchNormalization(**policy)]
    model = keras.Sequential(
        [keras.Input((64,)), *hidden, layers.ReLU(**policy), layers.Dense(4, **policy)], name="net"
    )
    model.compile("adam", "mse")
    program = xg.training(model, xg.normal((32, 64)), xg.normal((32, 4)), steps=2)
    return Answers(program)


def test_an_erratic_step_raises_no_alarm(erratic):
    assert erratic.alarms() == []
    assert not erratic.reference.budgets.outliers


@pytest.mark.parametrize("name", ["step1.net/first/kernel", "net/first/kernel"])
def test_only_weights_whose_gradient_is_near_zero_may_go_the_wrong_way(erratic, name):
    before, after = erratic.trace.data.arrays["net/first/kernel"], erratic.expected[name]
    wrong = erratic.golden.expected().times_over(name, 2 * before - after) > 1
    assert wrong.any(axis=1).all()
    assert 0.5 < wrong.mean() < 0.99


def test_a_variable_that_jumps_loosens_no_other():
    jumpy, calm = tf.Variable(tf.zeros(100), name="jumpy"), tf.Variable(tf.ones(100), name="calm")

    def step(x):
        noise = tf.exp(x) * tf.exp(-x) - 1
        jumpy.assign_sub(noise / (tf.sqrt(noise * noise) + 1e-12))
        return calm.assign_sub(0.1 * x)

    answers = Answers(step, xg.normal(100), steps=2)
    assert answers.alarms() == []
    assert answers.budget("jumpy").min() > 1
    assert answers.budget("calm").max() < 1e-5


def test_a_gradient_that_no_nudge_flips_is_still_pushed_across_zero():
    """Its margin is more than any nudge, and less than its budget."""
    weight = tf.Variable(tf.zeros(400), name="weight")

    def step(x):
        gradient = tf.exp(x) - np.float32(np.e)
        return weight.assign_sub(gradient / (tf.sqrt(0.1 * gradient * gradient) + 1e-12))

    steps = np.arange(400, dtype="float32")
    can_jump = Answers(step, 1 + steps * 2**-23).budget("weight") > 1
    assert can_jump[:7].all()
    assert not can_jump[40:].any()


def test_an_adaptive_solver_keeps_a_tight_budget():
    def step(state):
        t, size, y = state
        size = jnp.minimum(size, 1 - t)
        whole, half = y - size * y * y, y - size / 2 * y * y
        halves = half - size / 2 * half * half
        error = jnp.abs(whole - halves).max() / 1e-3
        t, y = jax.lax.cond(error < 1, lambda: (t + size, 2 * halves - whole), lambda: (t, y))
        return t, size * 0.9 / jnp.sqrt(error), y

    def solve(y):
        return jax.lax.while_loop(lambda state: state[0] < 1, step, (0.0, 0.1, y))[2]

    answers = Answers(jax.jit(solve), xg.uniform(4, 0.5, 2))
    assert answers.budget().max() < 1e-4
    assert not answers.mismatches(
        {"output": np.asarray(jax.jit(solve)(*answers.trace.arguments()))}
    )


ENDS_TIED = np.float32([1, 0, 0, 0, 1.0000001])


def test_an_index_from_comparisons_alone_is_a_candidate_too():
    def first_maximum(x):
        return jnp.where((y := jnp.exp(x)) == y.max(), jnp.arange(5), 5).min()

    assert set(allowed(Answers(jax.jit(first_maximum), ENDS_TIED), 0, range(5))) == {0, 4}


@pytest.mark.parametrize(
    "fn", ["jax.jit(lambda x: jax.lax.top_k(jnp.exp(x), 2)[1])", "lambda x: tf.argsort(-tf.exp(x))"]
)
def test_two_tied_ranks_may_trade_their_indices_but_not_share_one(project, fn):
    project.cases(f"""
        import jax, jax.numpy as jnp

        @xg.case
        def f():
            return xg.Program({fn}, [np.float32({ENDS_TIED.tolist()})])
    """)
    assert project.run("record").code == 0
    golden = project.golden("m/f")
    for first_two, passes in (([0, 4], True), ([4, 0], True), ([0, 0], False), ([4, 4], False)):
        got = golden.outputs["output"].copy()
        got[:2] = first_two
        assert (not golden.expected().mismatches({"output": got})) is passes


def test_the_floor_and_the_ceiling_of_one_value_flip_together():
    def interpolate(table, x):
        position = x * np.float32(1 / 3)
        below, above = tf.floor(position), tf.math.ceil(position)
        low, high = (tf.gather(table, tf.cast(each, tf.int32)) for each in (below, above))
        return low + (high - low) * (position - below)

    answers = Answers(interpolate, xg.normal(40), np.arange(3, 99, dtype="float32"))
    assert answers.alarms() == []
    assert answers.budget().max() < 1e-3


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_floor_may_flip_only_to_its_near_side(dtype):
    x = np.float32([6, 7.5])
    answers = Answers(lambda x: tf.cast(tf.floor(x * np.float32(1 / 3)), dtype), x)
    passes = [not answers.mismatches({"output": np.array([v, 2], dtype)}) for v in range(5)]
    assert passes == [False, True, True, False, False]


def test_complex_numbers_that_a_sort_moves_are_no_indices():
    def by_real_part(z):
        return jax.lax.sort(((z := z * z).real, z), num_keys=1)[1]

    assert Answers(jax.jit(by_real_part), xg.normal(9, "complex64")).budget().all()
