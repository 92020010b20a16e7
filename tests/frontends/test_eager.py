"""The third answer: each test is one kind of difference between eager TensorFlow and XLA."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from direct import Answers
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

import xla_golden as xg
from xla_golden.frontends.tensorflow import eager, eager_ops

WITH_NAN = np.array([4, 9, 1, np.nan], "float32")
SEED = np.array([1, 2], "int32")


def findings(answers):
    assert {each.kind for each in answers.eager.findings} <= {"lowering"}
    return [(each.severity, each.output) for each in answers.eager.findings]


def eager_run(answers):
    return eager.run_eagerly(answers.trace, list(answers.lowered.aliases))


def assert_agrees(answers, borrowed=()):
    """Eager was compared and found nothing, and XLA ran just these ops and the random ones."""
    assert (answers.eager.provenance, answers.eager.findings) == ("compared", ())
    assert eager_run(answers).borrowed == borrowed


def with_gradient(fn):
    def run(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x, *others)
            loss = y * y
        return y, tape.gradient(loss, x)

    return run


def ramp(*shape):
    return np.linspace(-1, 1, np.prod(shape), dtype="float32").reshape(shape)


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


@pytest.mark.parametrize(("bound", "severities"), [(0.0, ["warning"]), (9.0, ["error"])])
def test_a_dropped_assert_warns_and_is_an_error_once_it_would_fire(bound, severities):
    @tf.function
    def inner(x):
        tf.debugging.assert_greater(x, bound)
        return x + 1

    answers = Answers(lambda x: inner(x), np.ones(2, "float32"))
    assert [severity for severity, _ in findings(answers)] == severities
    said = "did not hold" if bound else "drops the program's Assert"
    assert said in answers.eager.findings[-1].message


def test_a_random_op_in_a_loop_agrees_and_hides_nothing():
    @tf.function(jit_compile=True)
    def inner(x, seed):
        return tf.random.stateless_uniform([4], seed, alg="philox"), tf.argmax(x)

    def fn(x, seed):
        _, noise, index = tf.while_loop(
            lambda i, *_: i < 2, lambda i, *_: (i + 1, *inner(x, seed)), (0, x, np.int64(0))
        )
        return {"noise": 2 * noise, "index": index}

    assert findings(Answers(fn, WITH_NAN, SEED)) == [("error", "index")]


def test_dropout_matches_the_compiled_result():
    layer = keras.layers.Dropout(0.5, seed=3)
    answers = Answers(lambda x: layer(x, training=True), xg.normal((4, 8)))
    assert answers.alarms() == []
    assert 0 < np.count_nonzero(answers.expected["output"]) < 32


def test_eager_starts_from_the_same_variables():
    total = tf.Variable(1.0)
    answers = Answers(lambda x: total.assign_add(x), np.float32(2))
    assert answers.compiled["output"] == 3
    assert answers.alarms() == []


def test_a_disagreement_after_dropout_is_an_error():
    layer = keras.layers.Dropout(0.1, seed=3)

    def fn(x, offset):
        kept = layer(x, training=True)
        return {"index": tf.argmax(kept + offset), "kept": kept}

    assert findings(Answers(fn, ramp(4), WITH_NAN)) == [("error", "index")]


def test_a_training_step_with_dropout_and_noise_has_no_finding():
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input([5]), layers.Dense(8), layers.Dropout(0.4), layers.GaussianNoise(0.3)]
    )
    optimizer = keras.optimizers.SGD(0.3)
    optimizer.build(model.trainable_variables)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x, training=True) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    assert_agrees(Answers(step, xg.normal((4, 5))))


@pytest.mark.parametrize("algorithm", ["philox", "threefry"])
def test_a_generator_draws_and_advances_as_under_xla(algorithm):
    generator = tf.random.Generator.from_seed(5, algorithm)
    answers = Answers(lambda x: x + generator.normal([6]) * generator.uniform([6]), ramp(6))
    assert len(answers.lowered.aliases) == 1
    assert_agrees(answers)


@pytest.mark.parametrize("algorithm", ["auto_select", "philox", "threefry"])
def test_a_draw_from_a_constant_seed_agrees(algorithm):
    def fn(x):
        return x + tf.random.stateless_normal(tf.shape(x), [1, 2], alg=algorithm)

    assert_agrees(Answers(fn, ramp(6)))


def test_a_random_op_still_rejects_its_values():
    def fn(seed, high):
        return tf.random.stateless_uniform([3], seed, 5, high, tf.int32)

    assert "minval < maxval" in eager_run(Answers(fn, SEED, np.int32(2))).raised


def test_a_disagreement_beside_an_op_without_a_kernel_is_an_error():
    def fn(x):
        sums = tf.raw_ops.SegmentSumV2(data=x[:3], segment_ids=[0, 0, 1], num_segments=2)
        return {"index": tf.argmax(x), "sums": sums}

    answers = Answers(fn, WITH_NAN)
    assert findings(answers) == [("error", "index")]
    assert eager_run(answers).borrowed == ("SegmentSumV2",)


def test_only_the_dtype_without_a_kernel_is_borrowed():
    assert_agrees(Answers(tf.math.rint, ramp(5)))
    assert_agrees(Answers(tf.math.rint, ramp(5).astype("float16")), ("Rint",))


def test_an_xla_op_is_borrowed_with_its_function():
    scalar = tf.TensorSpec((), tf.float32)
    add = tf.function(tf.add).get_concrete_function(scalar, scalar)
    answers = Answers(lambda x: 2 * xla.reduce_window(x, 0.0, add, [2]), ramp(5))
    assert_agrees(answers, ("XlaReduceWindow",))


def test_a_tape_works_through_a_borrowed_op():
    fn = with_gradient(lambda x: tf.nn.depth_to_space(x, 2, "NCHW"))
    assert_agrees(Answers(fn, ramp(1, 4, 2, 3)), ("DepthToSpace", "SpaceToDepth"))


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ((2, 2, 4, 3), {"data_format": "NCHW"}),
        ((2, 2, 4, 3), {"dilations": 2}),
        ((2, 2, 2, 4), {}),
        ((2, 2, 2, 4, 3), {"data_format": "NCDHW"}),
        ((2, 2, 2, 4, 3), {"dilations": [1, 2, 2, 2, 1]}),
        ((2, 2, 2, 2, 4), {}),
    ],
    ids=["NCHW", "dilated", "grouped", "NCDHW", "dilated-3d", "grouped-3d"],
)
def test_a_convolution_that_the_cpu_kernels_lack_is_compared(kernel, options):
    convolve = tf.nn.conv2d if len(kernel) == 4 else tf.nn.conv3d
    fn = with_gradient(lambda x, w: convolve(x, w, [1] * len(kernel), "SAME", **options))
    answers = Answers(fn, xg.normal((1, *[4] * (len(kernel) - 1))), xg.normal(kernel))
    assert (answers.eager.provenance, answers.eager.findings) == ("compared", ())
    # Which of them are missing depends on whether TensorFlow uses oneDNN on this machine.
    assert all(each.startswith("Conv") for each in eager_run(answers).borrowed)


@pytest.mark.parametrize(
    "error",
    [
        NotImplementedError("this is not yet supported"),
        RuntimeError("not supported when eager execution is enabled"),
        tf.errors.UnimplementedError(None, None, "No OpKernel"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_of_the_program_is_an_error_whatever_it_says(error):
    def fn(x):
        if tf.executing_eagerly():
            raise error
        return x + 1

    answers = Answers(fn, ramp(2))
    assert findings(answers) == [("error", None)]
    assert eager_run(answers).raised.startswith(type(error).__name__)


def test_a_branch_that_only_eager_takes_is_compared():
    answers = Answers(lambda x: x + (1 if tf.executing_eagerly() else 2), ramp(2))
    assert findings(answers) == [("error", "output")]


def test_code_that_needs_a_graph_is_compared():
    total = tf.Variable(1.0)

    def fn(x, offset, seed):
        total.assign_add(1.0)
        y = x * x * total * tf.random.stateless_normal([4], seed)
        slope = tf.cond(x[0] < 0, lambda: tf.gradients(y, x)[0], lambda: x)
        return {"slope": slope, "index": tf.argmax(offset)}

    assert findings(Answers(fn, ramp(4), WITH_NAN, SEED)) == [("error", "index")]


@pytest.mark.parametrize(
    "fn",
    [lambda x: tf.gradients(x * x, x)[0], lambda x: x * len(x.op.type)],
    ids=["gradients", "op"],
)
def test_a_layer_that_needs_a_graph_is_compared(fn):
    class Layer(keras.Layer):
        def call(self, x):
            return fn(x)

    model = keras.Sequential([keras.layers.Dense(3), Layer()])
    assert_agrees(Answers(model, ramp(2, 3)))


def test_a_concrete_function_that_compiles_itself_is_not_compared_with_itself():
    inner = tf.function(tf.argmax, jit_compile=True).get_concrete_function(WITH_NAN)
    answers = Answers(lambda x: inner(x), WITH_NAN)
    assert findings(answers) == [("error", "output")]
    assert eager_run(answers).calls_compiled


def test_an_op_in_a_concrete_function_raises_the_same_message_every_time():
    def message():
        specs = tf.TensorSpec([4]), tf.TensorSpec([1], tf.int32)
        inner = tf.function(lambda x, i: tf.gather(x, i)).get_concrete_function(*specs)
        return eager_run(Answers(inner, WITH_NAN, np.array([-7], "int32"))).raised

    first = message()
    assert first.startswith("InvalidArgumentError: indices[0] = -7 is not in [0, 4)")
    assert message() == first


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_saved_model_is_run_op_by_op(tmp_path, jit_compile):
    module = tf.Module()
    module.scale, module.calls = tf.Variable(ramp(4)), tf.Variable(0)

    @tf.function(jit_compile=jit_compile)
    def noisy(x, seed):
        module.calls.assign_add(1)
        for i in tf.range(3):
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            x = x * module.scale + tf.random.stateless_normal([4], seed + i)
        x = tf.cond(seed[0] > 0, lambda: tf.sin(x), lambda: tf.cos(x))
        return tf.switch_case(seed[1], [lambda: -x, lambda: 3 * x])

    module.noisy, module.index = noisy, tf.function(lambda x: tf.argmax(x), jit_compile=jit_compile)
    module.noisy(ramp(4), SEED)
    module.index(WITH_NAN)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))

    def fn(x, seed, offset):
        y = loaded.noisy(x, seed)
        return {"y": y, "index": loaded.index(y + offset)}

    answers = Answers(fn, ramp(4), SEED, WITH_NAN)
    assert findings(answers) == [("error", "index")]
    assert eager_run(answers).borrowed == ()


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_tape_works_through_a_concrete_function(jit_compile):
    def noisy(x, seed):
        x = tf.cond(seed[0] > 0, lambda: tf.sin(x), lambda: x)
        return tf.while_loop(
            lambda _: True,
            lambda x: [x * x + tf.random.stateless_normal([4], seed)],
            [x],
            maximum_iterations=2,
        )[0]

    specs = tf.TensorSpec([4]), tf.TensorSpec([2], tf.int32)
    inner = tf.function(noisy, jit_compile=jit_compile).get_concrete_function(*specs)
    assert_agrees(Answers(with_gradient(inner), ramp(4), SEED))


def test_an_op_that_needs_xla_and_cannot_run_alone_is_named():
    def fn(x):
        return tf.TensorArray(x.dtype, 3).unstack(x).stack()

    rows = ramp(3, 2).astype(tf.dtypes.experimental.float8_e5m2.as_numpy_dtype)
    run = eager_run(Answers(tf.function(fn).get_concrete_function(rows), rows))
    assert (run.outputs, run.raised) == (None, "")
    assert run.unavailable.startswith("its TensorListFromTensor op needs XLA")


@pytest.mark.parametrize("kind", ["python", "concrete", "graph-only"])
def test_explain_sees_the_ops_with_the_same_numbers(tmp_path, kind):
    def noisy(x, seed):
        if kind == "graph-only":
            (x,) = tf.gradients(x * x, x)
        return x + tf.random.stateless_normal([4], seed)

    fn = tf.function(noisy).get_concrete_function(ramp(4), SEED) if kind == "concrete" else noisy
    answers = Answers(fn, ramp(4), SEED)
    ops, raised = eager_ops.eager_ops(answers.trace, ["output"], tmp_path)
    assert (raised, ops[-1].type) == (None, "AddV2")
    assert answers.mismatches({"output": ops[-1].outputs[0]}) == []
    assert np.array_equal(ops[-1].function(*ops[-1].inputs), ops[-1].outputs)


@pytest.mark.parametrize("index", [0, -7], ids=["returns", "raises"])
def test_tensorflow_is_left_as_it_was(index):
    def state():
        return (
            pywrap_tfe.TFE_Py_FastPathExecute,
            pywrap_tfe.TFE_Py_Execute,
            tf.config.functions_run_eagerly(),
            tf.debugging.is_traceback_filtering_enabled(),
            {name for name in context.context().list_function_names() if "_alone_" in name},
        )

    def fn(seed, i):
        return tf.gather(tf.random.stateless_normal([4], seed), i)

    before = state()
    assert bool(eager_run(Answers(fn, SEED, np.int32(index))).raised) == (index < 0)
    assert state() == before


def test_a_miscompiled_op_with_no_eager_kernel_is_no_fault_of_the_lowering():
    add = tf.function(lambda a, b: a + b).get_concrete_function(*2 * [tf.TensorSpec(())])
    x = np.random.default_rng(0).standard_normal((96, 96)).astype("float32")
    # TensorFlow 2.22's CPU compiler forgets this dilation.
    answers = Answers(
        lambda x: xla.reduce_window(x, 0.0, add, [2, 1], [2, 1], base_dilations=[1, 2]), x
    )
    assert not answers.expected["output"][:, 1::2].any()
    assert findings(answers) == []
