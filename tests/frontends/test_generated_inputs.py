"""The inputs that `from_hlo` makes up are ones on which each op is defined."""

import numpy as np
import pytest

from xla_golden.frontends.hlo_files import generated, interface
from xla_golden.frontends.hlo_files.propagation import parameter_needs
from xla_golden.native import toolbox
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos import proto

V = "f32[64]"
HELPERS = """
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    times { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] multiply(a, b) }
    second { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }
    root { a = f32[64] parameter(0)  ROOT b = f32[64] sqrt(a) }
    same { ROOT a = f32[64] parameter(0) }
"""


def inputs(body, *shapes, before=HELPERS):
    """For each of a few seeds, the arrays for parameters x, y and z."""
    parameters = (f"{'xyz'[n]} = {shape} parameter({n})" for n, shape in enumerate(shapes))
    module = toolbox.parse("\n".join([before, "ENTRY e {", *parameters, body, "}"]))
    interface.standardize(module, None)
    needs = parameter_needs(module)
    for seed in range(0, 50, 10):
        made = (
            generated.input_for(
                tuple(shape.dimensions), proto.numpy_dtype(shape.element_type), needs[n], seed + n
            )
            for n, shape in enumerate(module.host_program_shape.parameters)
        )
        yield [generate(each) if isinstance(each, Recipe) else each for each in made]


def constant(value, kind="f32"):
    return f"s = {kind}[] constant({value})  c = {kind}[64] broadcast(s), dimensions={{}}\n"


@pytest.mark.parametrize(
    ("body", "holds"),
    [
        (f"r = {V} log(x)", lambda x, y: x > 0),
        (f"r = {V} acosh(x)", lambda x, y: x > 1),
        (f"r = {V} atanh(x)", lambda x, y: abs(x) < 1),
        (f"r = {V} divide(x, y)", lambda x, y: abs(y) > 0.1),
        (f"r = {V} power(x, y)", lambda x, y: x > 0),
        (f"{constant(-7)} d = {V} subtract(c, x)  r = {V} rsqrt(d)", lambda x, y: x < -7),
        (f"{constant(-50)} d = {V} multiply(c, x)  r = {V} asin(d)", lambda x, y: abs(x) < 0.02),
        (f"d = {V} add(x, y)  r = {V} acosh(d)", lambda x, y: x + y > 1),
        (f"r = {V} fusion(x), kind=kLoop, calls=root", lambda x, y: x >= 0),
        (f"l = {V} log(x)  r = {V} acos(x)", lambda x, y: (x > 0) & (x < 1)),
    ],
)
def test_floats_stay_in_the_domain(body, holds):
    for x, y in inputs(body, V, V):
        assert holds(x, y).all()
        assert len(set(x)) > 50


@pytest.mark.parametrize(
    "body",
    [
        f"{constant(0.1)} g = {V} multiply(c, x)  q = {V} multiply(g, x)  r = {V} sqrt(q)",
        f"{constant(1e-7)} m = {V} maximum(x, c)  r = {V} log(m)",
        f"e = {V} exponential(x)  r = {V} log(e)",
        f"a = {V} call(x), to_apply=same  b = {V} call(y), to_apply=same  r = {V} log(b)",
    ],
)
def test_a_value_that_may_be_negative_is(body):
    assert all((x < 0).any() for x, _ in inputs(body, V, V))


def test_integer_divisors_shifts_and_labels():
    body = """q = s32[64] divide(x, x)  h = s32[64] shift-left(q, y)
        i = s32[64,5] iota(), iota_dimension=1  b = s32[64,5] broadcast(z), dimensions={0}
        r = pred[64,5] compare(b, i), direction=EQ"""
    for x, y, z in inputs(body, *["s32[64]"] * 3):
        assert (x.min() > 0, y.min() >= 0, 16 < y.max() < 32) == (True, True, True)
        assert set(z) == set(range(5))


def test_indices_that_wrap_around_fill_the_table():
    body = f"""{constant(50, "s32")} o = s32[] constant(0)
        zeros = s32[64] broadcast(o), dimensions={{}}
        negative = pred[64] compare(y, zeros), direction=LT  wrapped = s32[64] add(y, c)
        i = s32[64] select(negative, wrapped, y)  v = s32[64,1] reshape(i)
        r = f32[64] gather(x, v), offset_dims={{}}, collapsed_slice_dims={{0}},
          start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1}}
        part = f32[48] dynamic-slice(x, z), dynamic_slice_sizes={{48}}"""
    for _, y, z in inputs(body, "f32[50]", "s32[64]", "s32[]"):
        assert 0 <= y.min() < 10 < 40 < y.max() < 50
        assert z in (1, 2)


def test_a_scatter_that_overwrites_gets_windows_that_do_not_overlap():
    body = """r = f32[3,40] scatter(x, y, z), update_window_dims={1}, inserted_window_dims={0},
        scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, indices_are_sorted=true,
        to_apply=second"""
    for _, y, _ in inputs(body, "f32[3,40]", "s32[20,2]", "f32[20,4]"):
        hits = np.zeros((3, 40), int)
        for row, column in y:
            hits[row, column : column + 4] += 1
        assert (hits.sum(), hits.max()) == (80, 1)
        assert y.tolist() == sorted(y.tolist())


def test_initial_values_matrices_and_weights():
    body = """p = f32[] reduce(x, y), dimensions={0,1}, to_apply=times  c = f32[9,9] cholesky(x)
        r = f32[400,400] dot(z, z), lhs_contracting_dims={1}, rhs_contracting_dims={0}"""
    for x, y, z in inputs(body, "f32[9,9]", "f32[]", "f32[400,400]"):
        assert (y, (x == x.T).all(), np.linalg.eigvalsh(x).min() > 0.5) == (1, True, True)
        assert 0.9 < (z @ z.T).diagonal().mean() < 1.1


@pytest.mark.parametrize(
    ("test", "trips"),
    [
        ("compare(i, n), direction=LT", lambda i, n: n - i),
        ("compare(i, n), direction=NE", lambda i, n: n - i),
        ("compare(i, n), direction=GT", lambda i, n: i - n),
        ("compare(i, thousand), direction=LT", lambda i, n: 1000 - i),
        ("compare(i, zero), direction=NE", lambda i, n: i),
    ],
)
def test_a_loop_runs_a_few_times(test, trips):
    state = "(s32[], s32[])"
    before = f"""body {{ ROOT s = {state} parameter(0) }}
        more {{ s = {state} parameter(0)  zero = s32[] constant(0)  thousand = s32[] constant(1000)
          i = s32[] get-tuple-element(s), index=0  n = s32[] get-tuple-element(s), index=1
          ROOT c = pred[] {test} }}"""
    body = f"t = {state} tuple(x, y)  r = {state} while(t), condition=more, body=body"
    assert all(2 <= trips(i, n) <= 8 for i, n in inputs(body, "s32[]", "s32[]", before=before))


@pytest.mark.parametrize(
    ("step", "ends"), [("add", lambda y: y >= 1), ("multiply", lambda y: y > 2)]
)
def test_a_loop_steps_towards_its_end(step, ends):
    state = "(f32[], f32[])"
    parts = """i = f32[] get-tuple-element(s), index=0  k = f32[] get-tuple-element(s), index=1"""
    before = f"""body {{ s = {state} parameter(0)  {parts}
          j = f32[] {step}(i, k)  ROOT t = {state} tuple(j, k) }}
        more {{ s = {state} parameter(0)  {parts}  n = f32[] constant(100)
          ROOT c = pred[] compare(i, n), direction=LT }}"""
    body = f"t = {state} tuple(x, y)  r = {state} while(t), condition=more, body=body"
    assert all(0 < x < 100 and ends(y) for x, y in inputs(body, "f32[]", "f32[]", before=before))


@pytest.mark.parametrize(
    ("kind", "size"), [("bf16", 5000), ("f32", 50000), ("f64", 9), ("s8", 256)]
)
def test_an_unstable_sort_has_no_ties(kind, size):
    before = f"""less {{ a = {kind}[] parameter(0)  b = {kind}[] parameter(1)
        c = s32[] parameter(2)  d = s32[] parameter(3)
        ROOT l = pred[] compare(a, b), direction=LT }}"""
    shapes = f"{kind}[{size}]", f"s32[{size}]"
    body = f"r = ({', '.join(shapes)}) sort(x, y), dimensions={{0}}, to_apply=less"
    for x, _ in inputs(body, *shapes, before=before):
        assert np.isfinite(keys := x.astype(np.float64)).all()
        assert len(set(keys)) == size
