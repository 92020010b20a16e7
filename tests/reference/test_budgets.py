"""Budgets must excuse rounding and nothing else. Each pair is a program and a twin of it."""

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from direct import Answers
from random_programs import random_program

import xla_golden as xg
from xla_golden.reference import budgets
from xla_golden.reference import measure as reference


def f32(*values):
    return np.array(values, np.float32)


def norm(x, epsilon):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + epsilon)


def gradient(x, scale):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = scale * tf.reduce_sum(tf.tanh(x))
    return tape.gradient(y, x)


def running_sum(x):
    return tf.foldl(tf.add, tf.transpose(x))


def cut(x, bits):
    """Truncates a float32 to `bits` of mantissa."""
    return tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32), -1 << 23 - bits), tf.float32)


def rounded(x, bits):
    return cut(tf.bitcast(tf.bitcast(x, tf.int32) + (1 << 22 - bits), tf.float32), bits)


def wide(x):
    return tf.cast(x, tf.float32)


ROWS, WIDE_ROWS = xg.normal((8, 64), seed=1), xg.normal((4, 768), seed=2)
SMALL_CHANGES = {
    "layer norm's epsilon": (lambda x: norm(x, 1e-5), lambda x: norm(x, 1e-6), ROWS),
    "a wide layer norm's epsilon": (lambda x: norm(x, 1e-5), lambda x: norm(x, 1e-12), WIDE_ROWS),
    "GELU's flavour": (tf.nn.gelu, lambda x: tf.nn.gelu(x, approximate=True), ROWS),
    "a wide softmax's temperature": (
        tf.nn.softmax,
        lambda x: tf.nn.softmax(x / 1.0001),
        xg.normal((2, 30000), seed=3),
    ),
    "a tiny gradient's scale": (
        lambda x: gradient(x, 1e-12),
        lambda x: gradient(x, 1.0001e-12),
        ROWS,
    ),
    "float64 through float32": (
        tf.exp,
        lambda x: tf.exp(tf.cast(wide(x), tf.float64)),
        xg.normal(16, "float64", seed=4),
    ),
    "a small value beside a large one": (
        lambda x: x * f32(1.1, 1.1),
        lambda x: x * f32(1.1, 1.1001),
        f32(1e20, 1e-20),
    ),
    "TF32 on a CPU": (
        lambda x: tf.matmul(x, x, transpose_b=True),
        lambda x: tf.matmul(rounded(x, 10), rounded(x, 10), transpose_b=True),
        WIDE_ROWS,
    ),
    "a cast that truncates": (
        lambda x: tf.cast(x, tf.bfloat16),
        lambda x: tf.cast(cut(x, 7), tf.bfloat16),
        ROWS,
    ),
    "one ulp in a sort": (tf.sort, lambda x: tf.sort(x) * (1 + 2**-23), ROWS),
    "the sign of a zero": (
        lambda x: x * tf.constant(f32(-0.0)),
        lambda x: x * tf.constant(f32(0)),
        ROWS,
    ),
    "an overflow that is hidden": (lambda x: tf.math.log(tf.exp(x)), lambda x: x, f32(1, 100)),
    "a bfloat16 mean over half of the elements": (
        lambda x: tf.reduce_mean(x, 1),
        lambda x: tf.reduce_mean(x[:, :2048], 1),
        xg.uniform((4, 4096), dtype="bfloat16", seed=9),
    ),
    "a biased variance": (
        lambda x: tf.math.reduce_variance(x, 1),
        lambda x: tf.math.reduce_variance(x, 1) * (768 / 767),
        WIDE_ROWS,
    ),
}
OTHER_ROUNDING = {
    "a running sum": (lambda x: tf.reduce_sum(x, 1), running_sum, WIDE_ROWS),
    "a running sum of positive terms": (
        lambda x: tf.reduce_sum(x, 1),
        running_sum,
        xg.uniform((64, 2000), seed=5),
    ),
    "a dot as a running sum": (
        lambda x: tf.linalg.matvec(x, x[0]),
        lambda x: running_sum(x * x[0]),
        xg.normal((64, 2000), seed=6),
    ),
    "fused multiply-add": (
        lambda x: x * x - 1.0,
        lambda x: wide(tf.cast(x, tf.float64) ** 2 - 1.0),
        xg.uniform(4096, 0.999, 1.001, seed=7),
    ),
    "a reciprocal for a division": (
        lambda x: tf.floor(x / 7),
        lambda x: tf.floor(x * f32(1 / 7)),
        np.arange(999, dtype="float32"),
    ),
    "a complex logarithm from the rounded modulus": (
        lambda x: tf.math.real(tf.math.log(tf.complex(x, x / 64))),
        lambda x: tf.math.log(tf.abs(tf.complex(x, x / 64))),
        xg.uniform(256, 0.99, 1.01, seed=7),
    ),
    "a float16 sigmoid whose exponential overflows": (
        tf.sigmoid,
        lambda x: 1 / (1 + tf.exp(-x)),
        np.float16([-14, -12, -3, 0.5, 4]),
    ),
    "sigmoid by another formula": (tf.sigmoid, lambda x: tf.exp(x) / (1 + tf.exp(x)), ROWS),
    "excess precision": (
        lambda x: (x + 3) * x - x,
        lambda x: tf.cast((wide(x) + 3) * wide(x) - wide(x), x.dtype),
        xg.normal(4096, "bfloat16", seed=8),
    ),
    "excess range": (
        lambda x: x * x / 512,
        lambda x: tf.cast(wide(x) * wide(x) / 512, x.dtype),
        np.array([2, 300], "float16"),
    ),
}


@pytest.mark.parametrize("name", SMALL_CHANGES)
def test_a_small_change_is_caught(name):
    original, changed, x = SMALL_CHANGES[name]
    answers = Answers(original, x)
    assert answers.alarms() == []
    assert answers.mismatches(Answers(changed, x).compiled)


@pytest.mark.parametrize("name", OTHER_ROUNDING)
def test_other_rounding_is_excused(name):
    original, twin, x = OTHER_ROUNDING[name]
    answers, got = Answers(original, x), Answers(twin, x).compiled
    assert answers.alarms() == []
    assert answers.mismatches(got) == []


@pytest.mark.parametrize("seed", range(30))
def test_no_false_alarm_on_a_random_healthy_program(seed):
    program, inputs, description = random_program(seed)
    assert Answers(program, *inputs).alarms() == [], description


def test_a_million_elements():
    def fn(x, w):
        y = tf.tanh(tf.matmul(x, w) * 0.3 + 0.1)
        return y, tf.floor(y * 1000)

    answers = Answers(fn, xg.normal((1000, 16)), xg.normal((16, 1000)))
    assert answers.alarms() == []
    assert 0 < np.count_nonzero(answers.budget("output.1")) < 5000


@pytest.mark.parametrize(
    ("fn", "inputs"),
    [
        (
            lambda n: tf.math.lgamma(wide(n) / 7) + tf.math.digamma(wide(n)),
            [xg.integers(500, 1, 90)],
        ),
        (lambda: tf.scan(lambda a, x: tf.math.erf(a * 0.37 + x), tf.range(-2, 2, 0.04)), []),
    ],
)
def test_programs_without_a_float_input_have_budgets_too(fn, inputs):
    answers = Answers(fn, *inputs)
    assert answers.alarms() == []
    assert 0 < np.median(answers.budget()) < 1e-4


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: tf.gather(tf.sort(x), [2, 0], axis=1),
        lambda x: tf.reduce_max(tf.abs(x), 1),
        lambda x: tf.floor(x * 4),
        lambda x: tf.cast(tf.reduce_sum(wide(x > 0), 1), tf.int32),
        lambda x: tf.matmul(tf.round(x), tf.round(x), transpose_b=True),
    ],
)
def test_what_never_rounds_has_no_budget(fn):
    assert not Answers(fn, ROWS).budget().any()


def test_zeros_nans_and_infinities_are_not_nudged():
    budget = Answers(lambda x: tf.sinh(x) * 0.3, f32(0, np.nan, np.inf, 1)).budget()
    assert (budget > 0).tolist() == [False, False, False, True]


def test_every_flip_of_a_16_bit_program_is_foreseen():
    def program(cast):
        def fn(x):
            y = cast(x)
            for _ in range(4):
                y = tf.sin(y * 3 + 1) - y
            return tf.floor(y * 4), y > 0, tf.argmax(y, 1)

        return Answers(fn, xg.normal((5000, 8), "bfloat16"))

    answers, got = program(tf.identity), program(wide).compiled
    got["output.0"] = got["output.0"].astype(answers.expected["output.0"].dtype)
    assert answers.mismatches(got) == []
    assert np.count_nonzero(got["output.1"] != answers.expected["output.1"]) > 100
    assert np.mean(answers.budget("output.1") == 0) > 0.5


def test_subnormals_may_be_flushed_in_arithmetic_but_not_in_a_copy():
    answers = Answers(lambda x: (x * 1e30, tf.reduce_max(x), x * 1e-3, x[::-1]), f32(3e-41, -1e-37))
    assert answers.alarms() == []
    assert answers.compiled["output.0"][0] == 0 != answers.expected["output.0"][0]
    assert not answers.budget("output.3").any()


@pytest.mark.parametrize(
    ("precision", "coarsen", "finer"),
    [
        ("tf32", lambda x: rounded(x, 10), "full"),
        ("tf32", lambda x: cut(x, 10), "full"),
        ("bfloat16", lambda x: rounded(x, 7), "tf32"),
    ],
)
def test_each_matmul_precision_has_its_own_budget(precision, coarsen, finer):
    def network(coarsen):
        def fn(x, w):
            y = x
            for layer in range(4):
                y = tf.nn.gelu(tf.matmul(coarsen(y), coarsen(w[layer])))
            return {"y": y, "best": tf.argmax(y, 1), "no matmul": tf.tanh(x)}

        return Answers(fn, xg.normal((128, 64)), xg.normal((4, 64, 64), stddev=0.2))

    answers, got = network(tf.identity), network(coarsen).compiled
    assert answers.mismatches(got, precision) == []
    assert answers.mismatches(got, finer)
    assert (answers.budget("no matmul", precision) == answers.budget("no matmul")).all()


def test_recording_takes_fifteen_runs_and_a_large_model_fewer(monkeypatch):
    runs, evaluate = [], reference.binding.evaluate
    monkeypatch.setattr(
        reference.binding, "evaluate", lambda *a, **k: runs.append(1) or evaluate(*a, **k)
    )
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(40, "tanh")])
    assert "large" not in Answers(model, ROWS).reference.budgets.method
    assert len(runs) == 15
    monkeypatch.setattr(budgets, "_LARGE_WORK", 1000)
    large = Answers(model, ROWS)
    assert "fewer, for a large model" in large.reference.budgets.method
    assert len(runs) == 15 + 6
    assert large.alarms() == []


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda x: tf.nn.softmax(x * 1e-12), "does not respond to the inputs"),
        (lambda x: tf.nn.relu(x - 1000), "does not respond to the inputs"),
        (lambda x: tf.sqrt(-1 - x * x), "is all NaN"),
        (lambda x: tf.exp(x) * tf.exp(-x) - 1, "has a budget as large as its values"),
    ],
)
def test_a_weak_output_is_named_and_a_lively_one_is_not(fn, cause):
    (weak,) = Answers(lambda x: {"weak": fn(x), "tiny": x * 1e-20}, ROWS).reference.weak
    assert (weak.kind, weak.severity, weak.output) == ("weak-golden", "warning", "weak")
    assert cause in weak.message


def test_a_bitcast_after_a_transpose_reads_each_elements_own_bits():
    """A transposed value has another layout, which a nudge must keep for the bitcast."""
    x = np.arange(1, 13, dtype=np.float32).reshape(3, 4) / 7
    answers = Answers(lambda x: cut(tf.transpose(x) * 1.1, 22), x)
    assert answers.alarms() == []
    assert (answers.budget() < 1e-5 * answers.expected["output"]).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_running_sum_raises_no_alarm_and_a_wrong_one_does(dtype):
    x = np.full((10_000, 3), 0.1, dtype)
    assert Answers(lambda x: tf.reduce_sum(x, 0), x).alarms() == []
    short = Answers(lambda x: tf.reduce_sum(x[2 * tf.executing_eagerly() :], 0), x)
    assert "disagree on output" in "".join(short.alarms())


def test_a_matrix_vector_product_may_be_summed_into_its_bias():
    rng = np.random.default_rng(0)
    x, w, bias = (np.float32(rng.normal(0, *e)) for e in [(1, 300), (1e-3, (300, 200)), (1, 200)])
    answers = Answers(lambda x, w, bias: x[None] @ w + bias, x, w, bias)
    as_jaxlib_may = np.cumsum([bias, *(x[:, None] * w)], 0, dtype=np.float32)[-1:]
    assert answers.mismatches({"output": as_jaxlib_may}) == []
    assert answers.mismatches({"output": as_jaxlib_may * np.float32(1.00002)})


def test_constants_may_be_added_first():
    a, b = f32(1.3156505, -np.inf, 1), f32(0.68918335, 1, 2)
    for fn in (lambda x: x + a + b, lambda x: b - (-a - x), lambda x: x - -a + 0.5 + (b - 0.5)):
        answers = Answers(fn, x := f32(-1.3, 1, 3))
        assert answers.mismatches({"output": x + (a + b)}) == []
        assert answers.budget()[0] < 1e-5 and not answers.budget()[1:].any()


@pytest.mark.parametrize(
    ("fn", "x"),
    [
        (lambda x: x[0] / tf.sqrt(x[1]), f32(3, 4)),
        (tf.sigmoid, np.full(4, -0.1, "float16")),
    ],
)
def test_what_xla_expands_may_be_three_ulps_off_in_every_element(fn, x):
    right = np.asarray(fn(x))
    assert Answers(fn, x).mismatches({"output": right + 3 * np.spacing(right)}) == []


def test_a_narrow_sum_may_round_each_partial_sum():
    answers = Answers(
        jax.jit(lambda x: jax.lax.reduce_sum(x, [1])), xg.normal((9999, 22), "bfloat16")
    )
    running = np.add.accumulate(answers.trace.arguments()[0], 1)[:, -1]
    assert answers.mismatches({"output": running}) == []
    assert answers.mismatches({"output": running + np.array(0.5, running.dtype)})


def test_a_bias_gradient_over_many_pixels_raises_no_alarm():
    layers = [
        keras.layers.Conv2D(8, 1),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(1),
    ]
    model = keras.Sequential([keras.Input((64, 64, 1)), *layers])

    def gradients(images):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(images) - 1.3) ** 2)
        return tape.gradient(loss, model.trainable_variables)

    assert Answers(gradients, xg.normal((4, 64, 64, 1))).alarms() == []


@pytest.mark.parametrize(
    "fn",
    [
        tf.pow,
        lambda x, _: tf.tanh(x),
        lambda x, _: tf.math.expm1(x),
        lambda x, _: tf.math.expm1(1e-6 * x),
    ],
)
def test_complex_functions_have_a_reference_and_raise_no_alarm(fn):
    answers = Answers(fn, *(xg.normal((100, 200), "complex64", stddev=3, seed=i) for i in (1, 2)))
    assert answers.alarms() == []
    assert np.median(answers.budget() / abs(answers.expected["output"])) < 2e-5


def test_generated_embeddings_do_not_hide_a_layer_norms_epsilon():
    def embedded(epsilon):
        layers = [keras.layers.Embedding(50, 768), keras.layers.LayerNormalization(epsilon=epsilon)]
        return Answers(keras.Sequential(layers), xg.integers((1, 8), 50), weights="generated")

    assert embedded(1e-12).budget_used(embedded(1e-5).compiled) > 1000


def test_a_complex_output_that_is_only_passed_on_keeps_the_signs_of_its_zeros():
    answers = Answers(jax.jit(lambda a: (a + 1, a)), np.complex64([1 + 2j, 0]))
    assert answers.mismatches(answers.expected) == []
    flipped = np.complex64([1 + 2j, complex(0, -0.0)])
    assert answers.mismatches({**answers.expected, "output.1": flipped})


def test_a_window_with_more_results_than_terms_gets_budgets():
    def products(x):
        return jax.lax.reduce_window(x, 1.0, jax.lax.mul, (2,), (1,), [(0, 300_000)])

    assert 0 < Answers(jax.jit(products), xg.normal(3)).budget()[0] < 1e-4
