"""The third answer: each test is one kind of difference between eager TensorFlow and XLA."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from direct import Answers

import xla_golden as xg

WITH_NAN = np.array([4, 9, 1, np.nan], "float32")
SEED = np.array([1, 2], "int32")


def findings(answers):
    assert {each.kind for each in answers.eager.findings} <= {"lowering"}
    return [(each.severity, each.output) for each in answers.eager.findings]


def test_a_different_value_is_an_error_on_that_output_alone():
    answers = Answers(lambda x: {"index": tf.argmax(x), "twice": 2 * x}, WITH_NAN)
    assert findings(answers) == [("error", "index")]
    assert "got 1, expected 3" in answers.eager.findings[0].detail


def test_a_different_shape_is_an_error():
    def fill(x):
        rows = tf.TensorArray(x.dtype, 0, dynamic_size=True)
        for i in tf.range(2):
            rows = rows.write(i, x)
        return rows.stack()

    assert findings(Answers(fill, np.ones(3, "float32"))) == [("error", "output")]


def test_eager_alone_raising_is_an_error():
    (finding,) = Answers(tf.gather, WITH_NAN, np.array([-7], "int32")).eager.findings
    assert finding.severity == "error"
    assert "raises where XLA gives an answer: InvalidArgumentError" in finding.message


@pytest.mark.parametrize(("bound", "severities"), [(0.0, ["warning"]), (9.0, ["error", "warning"])])
def test_a_dropped_assert_warns_and_is_an_error_once_it_would_fire(bound, severities):
    @tf.function
    def inner(x):
        tf.debugging.assert_greater(x, bound)
        return x + 1

    answers = Answers(lambda x: inner(x), np.ones(2, "float32"))
    assert [severity for severity, _ in findings(answers)] == severities
    assert "drops the program's Assert" in answers.eager.findings[-1].message


def test_a_random_stream_excuses_only_what_depends_on_it():
    @tf.function(jit_compile=True)
    def inner(x, seed):
        return tf.random.stateless_uniform([4], seed, alg="philox"), tf.argmax(x)

    def fn(x, seed):
        _, noise, index = tf.while_loop(
            lambda i, *_: i < 2, lambda i, *_: (i + 1, *inner(x, seed)), (0, x, np.int64(0))
        )
        return {"noise": 2 * noise, "index": index}

    assert findings(Answers(fn, WITH_NAN, SEED)) == [("error", "index"), ("warning", "noise")]


def test_dropout_matches_the_compiled_result():
    layer = keras.layers.Dropout(0.5, seed=3)
    answers = Answers(lambda x: layer(x, training=True), xg.normal((4, 8)))
    assert answers.alarms() == []
    assert 0 < np.count_nonzero(answers.expected["output"]) < 32


def test_a_concrete_function_that_compiles_itself_makes_eager_unavailable():
    inner = tf.function(tf.argmax, jit_compile=True).get_concrete_function(WITH_NAN)
    answers = Answers(lambda x: inner(x), WITH_NAN)
    assert answers.eager.eager.startswith("not available")
    assert not tf.config.functions_run_eagerly()


def test_a_kernel_that_eager_lacks_is_no_fault():
    answers = Answers(lambda x: tf.gradients(x * x, x)[0], xg.normal(3))
    assert (findings(answers), answers.eager.eager[:13]) == ([], "not available")


def test_eager_starts_from_the_same_variables():
    total = tf.Variable(1.0)
    answers = Answers(lambda x: total.assign_add(x), np.float32(2))
    assert answers.compiled["output"] == 3
    assert answers.alarms() == []
