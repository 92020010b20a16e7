"""A sketch shows a fault in any element, and excuses whatever the elements' budgets do."""

import numpy as np
import pytest

import xla_golden as xg
from xla_golden.numerics import budget, sketch
from xla_golden.numerics.compare import Expected, Outliers
from xla_golden.numerics.generate import generate


def judge(values, limit):
    sketches = sketch.choose({"y": values})
    limits = {"y": sketches["y"].limits(np.broadcast_to(limit, values.shape), values)}
    expected = Expected(sketch.applied(sketches, {"y": values}), limits, sketches=sketches)
    return lambda got: [
        m.message for m in expected.mismatches(sketch.applied(sketches, {"y": got}))
    ]


@pytest.mark.parametrize(
    ("dtype", "step"), [("float32", 1e-4), ("float64", 1e-4), ("complex64", 1e-4j), ("bfloat16", 1)]
)
def test_any_one_element_counts_and_rounding_does_not(dtype, step):
    values, draw = generate(xg.normal((701, 999), dtype, seed=0)), np.random.default_rng(0)
    wrong_in = judge(values, 4e-6)
    assert (
        wrong_in(values + draw.uniform(-1e-6, 1e-6, values.shape).astype(dtype) * (step != 1)) == []
    )
    for position in (0, values.size - 1, *draw.integers(values.size, size=8)):
        got = values.copy()
        got.flat[position] += np.asarray(step, values.dtype)
        assert wrong_in(got)


def test_an_exchange_a_nan_and_a_shape_count_even_beside_a_mask():
    values = generate(xg.normal((700, 1000), seed=0))
    values[:, ::2] = -np.inf
    wrong_in = judge(values, 0.0)
    assert wrong_in(values) == []
    exchanged, nan = values.copy(), values.copy()
    exchanged[5, 1:9:2], nan[9, 4] = values[5, 7::-2], np.nan
    assert "of [5, " in wrong_in(exchanged)[0]
    assert wrong_in(nan)
    assert wrong_in(values.T) == ["is float32[1000,700], expected float32[700,1000]"]


def test_the_lowest_bit_of_a_large_integer_counts():
    values = generate(xg.integers(300_000, -(2**62), 2**62, "int64", seed=0))
    got = values.copy()
    got[12345] ^= 1
    assert judge(values, 0.0)(got)


def test_only_the_largest_outputs_of_a_large_case_are_sketched():
    assert sketch.choose({"y": np.zeros(250_000)}) == {}
    chosen = sketch.choose(
        {"small": np.zeros(5000), **{f"y{i}": np.zeros(10**5) for i in range(9)}}
    )
    assert "small" not in chosen
    assert sum(each.length for each in chosen.values()) < 160_000


def test_a_few_outliers_are_allowed_only_within_their_reach():
    expected = Expected(
        {"w": np.zeros(100)}, {"w": np.full(100, 1e-6)}, outliers={"w": Outliers(10, 2e-3)}
    )

    def wrong(count, size):
        return bool(expected.mismatches({"w": size * (np.arange(100) < count)}))

    assert [wrong(10, 2e-3), wrong(11, 1e-5), wrong(1, 3e-3)] == [False, True, True]


def test_outliers_are_a_tenth_of_what_the_step_moved_beyond_weight_decay():
    before = np.full(8000, 0.03)
    after = before * (1 - 4e-6) + 1e-3 * (np.arange(8000) < 500)
    assert budget.most_outliers(before, after) == 50
    assert budget.most_outliers(before, before) == 0


@pytest.mark.parametrize("rows", [600, 4000])
def test_a_tolerance_that_every_element_uses_holds_for_a_sketch(rows):
    values = np.random.default_rng(0).standard_normal((rows, 500))
    sketches = sketch.choose({"y": values})
    stored = sketch.applied(sketches, {"y": values})
    limits = {"y": Expected(stored, {}, sketches=sketches).fixed_limit("y", 1e-3, 0.0)}
    expected = Expected(stored, limits, sketches=sketches)
    assert not expected.mismatches(sketch.applied(sketches, {"y": values * 1.00099}))
    assert expected.mismatches(sketch.applied(sketches, {"y": values * 1.0011}))
