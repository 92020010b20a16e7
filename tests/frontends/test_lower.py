"""Each program is run by name in the interpreter, and held against values from NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from direct import Answers

import xla_golden as xg
from xla_golden.errors import CaseError, CompileError
from xla_golden.numerics import dtypes
from xla_golden.protos import proto


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def agreed(answers):
    """The reference's outputs as lists, once eager and compiled have agreed with them."""
    assert answers.alarms() == []
    return {name: values.tolist() for name, values in answers.expected.items()}


def test_nested_and_unused_inputs_and_nested_outputs():
    def fn(batch, unused, pair):
        return {"z": batch["b"] - batch["a"], "parts": (pair[1], None, [pair[0] * 2])}

    answers = Answers(fn, {"b": f32(5), "a": f32(1)}, f32(9), (f32(2), f32(3)))
    assert answers.lowered.parameters == (
        "input.0.a",
        "input.0.b",
        "input.1",
        "input.2.0",
        "input.2.1",
    )
    assert agreed(answers) == {"parts.0": [3], "parts.2.0": [4], "z": [4]}


@pytest.mark.parametrize("shape_first", [True, False])
def test_a_shape_like_input_is_told_from_a_twin_that_is_data(shape_first):
    def fn(a, b, empty, x):
        shape, data = (a, b) if shape_first else (b, a)
        return tf.reshape(tf.concat([x, empty], 0), shape), data + 1

    answers = Answers(fn, i32(2, 1), i32(1, 2), f32(), f32(7, 8))
    assert answers.lowered.parameters == ("input.1" if shape_first else "input.0", "input.3")
    assert agreed(answers) == (
        {"output.0": [[7], [8]], "output.1": [2, 3]}
        if shape_first
        else {"output.0": [[7, 8]], "output.1": [3, 2]}
    )


def test_captures_are_named_by_age_and_not_by_order_of_use():
    first, second = tf.Variable(1.0), tf.Variable(10.0)
    table = tf.range(200.0)
    answers = Answers(lambda x: (second - first) * x + table[3], f32(2))
    assert answers.lowered.parameters == ("input.0", "Variable#2", "Variable", "captured")
    assert agreed(answers) == {"output": [21]}
    arrays = {**answers.trace.data.arrays, "captured": np.zeros(200, "float32")}
    answers.trace.load(arrays | {"Variable": np.float32(4)})
    assert answers.trace.run_compiled([])["output"].tolist() == [12]
    answers.trace.restore()
    assert first.numpy() == 1


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.astype(">f4"), tf.constant])
def test_any_memory_layout_of_an_input(layout):
    x = layout(np.arange(6, dtype="float32").reshape(2, 3))
    assert agreed(Answers(tf.transpose, x)) == {"output": [[0, 3], [1, 4], [2, 5]]}


def test_dynamic_result_shapes():
    def fn(x):
        return tf.unique(x).y, tf.reduce_sum(tf.unique(x).y + 1), tf.where(x[:, None] > [1, 9])

    assert agreed(Answers(fn, i32(2, 1, 2, 1, 1))) == {
        "output.0": [2, 1],
        "output.1": 5,
        "output.2": [[0, 0], [2, 0]],
    }


def test_nested_functions_and_control_flow():
    count = tf.Variable(0, name="count")

    @tf.function(jit_compile=True)
    def halve(x):
        count.assign_add(1)
        return x / 2

    def fn(x, limit):
        while tf.reduce_max(x) > limit:
            x = halve(x) if x[0] > 0 else -x
        return x

    assert agreed(Answers(fn, f32(8, 2), 1.5)) == {"output": [1, 0.25], "count": 3}


def test_a_variable_that_is_used_only_by_its_handle():
    total = tf.Variable([1.0], name="total")

    def add(x):
        tf.raw_ops.AssignAddVariableOp(resource=total.handle, value=x)

    assert agreed(Answers(add, f32(2))) == {"total": [3]}


def test_the_module_is_the_one_that_the_users_own_call_gets():
    fn = tf.function(lambda x, shape: tf.tanh(tf.reshape(x, shape)), jit_compile=True)
    x, shape = tf.ones(4), tf.constant([2, 2])
    theirs = proto.load(fn.experimental_get_compiler_ir(x, shape)(stage="hlo_serialized"))
    ours = proto.load(Answers(fn, x, shape).lowered.module)
    opcodes = [[each.opcode for each in proto.instructions(m)] for m in (ours, theirs)]
    assert opcodes[0] == opcodes[1]


def training_step():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3), keras.layers.Dense(1)])
    optimizer = keras.optimizers.Adam(0.5)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return Answers(step, xg.normal((4, 2), seed=1))


def test_a_training_step_has_its_updated_variables_as_outputs():
    outputs = agreed(training_step())
    assert outputs["adam/iteration"] == 1
    assert outputs["sequential/dense_1/bias"] == pytest.approx([-0.5], abs=1e-4)
    assert outputs["adam/sequential_dense_1_bias_momentum"] == pytest.approx([0.4])
    assert "adam/learning_rate" not in outputs


def test_the_module_does_not_depend_on_what_the_process_built_before():
    first, second = training_step(), training_step()
    assert first.lowered == second.lowered
    assert b"sequential/dense_1/MatMul" in first.lowered.module
    assert b".py" not in first.lowered.module


def test_a_large_baked_constant_stays_in_the_program():
    table = np.arange(300_000, dtype="float32")
    answers = Answers(lambda i: tf.gather(table, i), i32(5, 299_999))
    assert answers.trace.data.weights == {}
    assert agreed(answers) == {"output": [5, 299_999]}


@pytest.mark.parametrize(
    "name",
    "bool int4 uint4 int8 uint8 int16 uint16 int32 uint32 int64 uint64 float8_e4m3fn float8_e5m2 "
    "bfloat16 float16 float32 float64 complex64 complex128".split(),
)
def test_every_dtype_goes_in_and_comes_out(name):
    x = np.array([1, 0, 6]).astype(dtypes.resolve(name))
    through = "int8" if "int4" in name else "float32"
    answers = Answers(lambda x: tf.cast(tf.reverse(tf.cast(x, through), [0]), x.dtype), x)
    # TensorFlow holds one 4-bit integer a byte, and hands that to code that expects two.
    if "int4" not in name:
        assert answers.mismatches() == []
    assert answers.expected["output"].dtype == x.dtype
    assert answers.expected["output"].tolist() == x[::-1].tolist()


def test_stateful_random_ops_are_refused_with_advice():
    with pytest.raises(CaseError, match=r"stateful random op.*tf\.random\.stateless_"):
        Answers(lambda x: x + tf.random.normal([2]), f32(1, 2))


def test_a_refusal_names_the_op_and_no_path_or_counter():
    def refusal():
        with pytest.raises(CompileError, match="PyFunc") as caught:
            Answers(lambda x: tf.numpy_function(np.sin, [x], tf.float32), f32(1))
        return str(caught.value)

    assert "inference" not in refusal()
    assert "site-packages" not in refusal()


def test_the_text_has_a_digest_for_each_constant_that_it_elides():
    def digests(last):
        answers = Answers(lambda x: x * f32(*range(20), last), np.ones(21, "float32"))
        text = answers.program.lowered_text()
        assert "{...}" in text.text
        return set(text.constants.values())

    assert digests(0.0) == digests(0.0) != digests(-0.0)


def test_generated_weights_keep_a_deep_network_lively():
    layers = [keras.layers.Dense(32, "relu") for _ in range(30)]
    model = keras.Sequential([keras.Input((32,)), *layers, keras.layers.Dense(8)])
    answers = Answers(model, xg.normal((2, 32)), weights="generated")
    assert set(answers.trace.data.recipes) == set(answers.trace.data.arrays)
    assert 0.01 < answers.expected["output"].std() < 100
    assert answers.reference.weak == ()
