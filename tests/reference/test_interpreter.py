import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import tensorflow as tf
from direct import Answers

import xla_golden as xg
from xla_golden.errors import NoReferenceError, UsageError, WorkLimitError
from xla_golden.native import build, toolbox
from xla_golden.numerics import dtypes
from xla_golden.protos import proto
from xla_golden.reference import binding
from xla_golden.reference.interpreter import Interpreter

SQUARE = np.array([[4, 1, 0], [1, 3, 1], [0, 1, 2]], "float32")


def interpret(fn, *inputs):
    answers = Answers(fn, *inputs)
    return Interpreter().compile(answers.lowered).run(answers.trace.data.arrays)["output"]


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (tf.linalg.cholesky, np.linalg.cholesky),
        (tf.linalg.inv, np.linalg.inv),
        (tf.linalg.eigvalsh, np.linalg.eigvalsh),
        (lambda a: tf.abs(tf.linalg.qr(a)[1]), lambda a: np.abs(np.linalg.qr(a)[1])),
        (lambda a: tf.math.top_k(a, 2).values, lambda a: -np.sort(-a)[:, :2]),
        (lambda a: tf.image.rot90(a[..., None])[..., 0], np.rot90),
        (
            lambda a: tf.einsum("ij,ik,il->jkl", a, a, a),
            lambda a: np.einsum("ij,ik,il->jkl", a, a, a),
        ),
    ],
)
def test_ops_that_need_a_pass_first(fn, expected):
    np.testing.assert_allclose(interpret(fn, SQUARE), expected(SQUARE), rtol=1e-5, atol=1e-6)


def test_it_keeps_subnormals_and_the_sign_of_a_constant_zero():
    x = np.array([1e-30], "float32")
    assert interpret(lambda x: x * 1e-10, x) == np.float32(1e-40)
    assert np.signbit(interpret(lambda x: x * tf.constant(np.float32(-0.0)), x))


def test_the_module_is_verified():
    module = proto.load(Answers(tf.tanh, SQUARE).lowered.module)
    next(e for e in proto.instructions(module) if e.opcode == "tanh").shape.dimensions[0] = 2
    with pytest.raises(NoReferenceError, match="shape"):
        binding.prepare(proto.dump(module))


def test_arguments_of_another_shape_are_refused():
    with pytest.raises(NoReferenceError, match="the module takes"):
        binding.evaluate(binding.prepare(Answers(tf.tanh, SQUARE).lowered.module), [SQUARE[:1]])


def test_an_endless_loop_stops_at_the_work_limit():
    answers = Answers(lambda x: tf.while_loop(lambda x: x > 0, lambda x: [x * 1], [x]), np.int32(1))
    with pytest.raises(WorkLimitError):
        Interpreter().compile(answers.lowered).measure(answers.trace.data.arrays, limit=10**6)


def test_arguments_are_not_copied():
    """In a process of its own, whose peak memory is not yet anybody else's."""
    answers = Answers(lambda x, unused: x + 1, np.float32(1), xg.normal(2))
    module = binding.prepare(answers.lowered.module)

    def enlarge(shape):
        shape.dimensions[0] = 10**8

    entry = proto.entry(module)
    (big,) = [e for e in entry.instructions if e.opcode == "parameter" and e.parameter_number == 1]
    kept = [e for e in entry.instructions if big.id not in e.operand_ids]
    for shape in (
        big.shape,
        entry.program_shape.parameters[1],
        module.host_program_shape.parameters[1],
    ):
        enlarge(shape)
    entry.CopyFrom(
        type(entry)(name=entry.name, id=entry.id, root_id=entry.root_id, instructions=kept)
    )
    script = (
        "import resource, sys, numpy as np\n"
        "from xla_golden.reference.binding import evaluate, library, proto\n"
        "peak = lambda: resource.getrusage(0).ru_maxrss * 1024\n"
        "module, big = proto.load(sys.stdin.buffer.read()), np.ones(10**8, 'float32')\n"
        "library(); before = peak()\n"
        "print(evaluate(module, [np.float32(1), big]).results[0], (peak() - before) / big.nbytes)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=proto.dump(module), capture_output=True
    )
    result, growth = map(float, done.stdout.split())
    assert result == 2
    assert growth < 0.25


def test_without_a_compiler_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("XLA_GOLDEN_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(UsageError, match=r"needs a C\+\+ compiler.*apt install g\+\+"):
        build.ensure_built(binding.SOURCE)


def test_workers_that_start_at_once_build_once(monkeypatch, tmp_path):
    """The compiler here is a slow script that copies the real library, and counts its calls."""
    real, script = build.ensure_built(binding.SOURCE), tmp_path / "cxx"
    script.write_text(
        f'#!/bin/sh\necho call >> "{tmp_path}/calls"\nwhile [ "$1" != -o ]; do shift; done\n'
        f'head -c 99 "{real}" > "$2"; sleep 0.5; cp "{real}" "$2"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    monkeypatch.setenv("XLA_GOLDEN_CACHE", str(tmp_path / "cache"))
    with ThreadPoolExecutor(4) as threads:
        sizes = set(
            threads.map(lambda _: build.ensure_built(binding.SOURCE).stat().st_size, range(4))
        )
    assert sizes == {real.stat().st_size}
    assert (tmp_path / "calls").read_text() == "call\n"


@pytest.mark.parametrize(
    ("dtype", "large", "wrapped", "saturated"),
    [("int8", 100, -56, 127), ("uint8", 200, 144, 255), ("int32", 2**30, -(2**31), 2**31 - 1)],
)
def test_an_integer_convolution_may_wrap_or_saturate(dtype, large, wrapped, saturated):
    convolve = jax.jit(lambda x, k: jax.lax.conv(x, k, (1,), "VALID"))
    answers = Answers(convolve, np.array([[[large, 3]]], dtype), np.array([[[2]]], dtype))
    assert answers.expected["output"].tolist() == [[[wrapped, 6]]]
    tried = [saturated, wrapped, saturated - 1, 0]
    wrong = [bool(answers.mismatches({"output": np.array([[[e, 6]]], dtype)})) for e in tried]
    assert wrong == [False, False, True, True]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("padding", "dilation", "expected"),
    [
        ((1, 1), 1, [np.nan, np.inf, np.inf, np.inf]),
        ((-1, 3), 1, [np.inf, np.inf, np.inf, np.nan]),
        ((0, 0), 2, [np.inf, np.nan, np.inf, np.nan, np.inf]),
    ],
)
def test_a_convolution_multiplies_its_padding_by_the_kernel(dtype, padding, dilation, expected):
    convolve = jax.jit(
        lambda x, k: jax.lax.conv_general_dilated(x, k, (1,), [padding], (dilation,))
    )
    dtype = dtypes.resolve(dtype)
    answers = Answers(convolve, np.ones((1, 1, 4), dtype), np.array([[[np.inf, 1, 1]]], dtype))
    np.testing.assert_array_equal(answers.expected["output"].astype("float32"), [[expected]])


def test_an_unsigned_index_beyond_the_sign_bit_is_past_the_end():
    module = toolbox.parse("""HloModule m
        ENTRY main {
          x = s32[3] constant({5, 6, 7})
          i = u64[] parameter(0)
          ROOT y = s32[1] dynamic-slice(x, i), dynamic_slice_sizes={1}
        }""")
    prepared = binding.prepare(proto.dump(module))
    got = [binding.evaluate(prepared, [np.array(i, "uint64")]).results[0] for i in (1, 2**64 - 1)]
    assert [each.item() for each in got] == [6, 7]
