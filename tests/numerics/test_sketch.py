"""A sketch shows a fault in any element, and excuses whatever the elements' budgets do."""

import numpy as np
import pytest

import xla_golden as xg
from xla_golden.numerics import sketch
from xla_golden.numerics.compare import Expected, Outliers
from xla_golden.numerics.generate import generate


def judge(values, limit, signed=()):
    limit = np.broadcast_to(limit, values.shape)
    sketches = sketch.choose({"y": values}, {"y": limit}, signed)
    limits = {"y": sketches["y"].limits(limit, values)}
    expected = Expected(sketch.applied(sketches, {"y": values}), limits, sketches=sketches)
    return lambda got: [
        m.message for m in expected.mismatches(sketch.applied(sketches, {"y": got}))
    ]


def chosen(outputs):
    return sketch.choose(outputs, {name: 1e-6 * abs(values) for name, values in outputs.items()})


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
    assert "to [5, " in wrong_in(exchanged)[0]
    assert wrong_in(nan)
    assert wrong_in(values.T) == ["is float32[1000,700], expected float32[700,1000]"]


def test_the_lowest_bit_of_a_large_integer_counts():
    values = generate(xg.integers(300_000, -(2**62), 2**62, "int64", seed=0))
    got = values.copy()
    got[12345] ^= 1
    assert judge(values, 0.0)(got)


def test_only_the_largest_outputs_of_a_large_case_are_sketched():
    assert chosen({"y": np.zeros(250_000)}) == {}
    made = chosen({"small": np.zeros(5000), **{f"y{i}": np.zeros(10**5) for i in range(9)}})
    assert "small" not in made
    assert sum(each.length for each in made.values()) < 200_000


def test_the_outliers_of_format_2_are_allowed_only_within_their_reach():
    expected = Expected(
        {"w": np.zeros(100)}, {"w": np.full(100, 1e-6)}, outliers={"w": Outliers(10, 2e-3)}
    )

    def wrong(count, size):
        return bool(expected.mismatches({"w": size * (np.arange(100) < count)}))

    assert [wrong(10, 2e-3), wrong(11, 1e-5), wrong(1, 3e-3)] == [False, True, True]


@pytest.mark.parametrize(("dtype", "limit"), [("int32", 0), ("float32", 0), ("float32", 1e-6)])
def test_every_exchange_shows(dtype, limit):
    values = np.random.default_rng(0).permutation(300_000).astype(dtype).reshape(500, 600)
    wrong_in = judge(values, limit * values)
    for first in range(1000, 1010):
        for second in (first + 1, first + 2, first + 5):
            got = values.copy()
            got.flat[[first, second]] = values.flat[[second, first]]
            assert wrong_in(got)


def test_an_exact_output_keeps_its_last_bit_and_the_sign_of_a_zero():
    values = np.tile(np.float32([1e30, 1e-30, 0, np.nan]), 70_000)
    wrong_in = judge(values, 0.0, ("y",))
    for position, value in [(5, np.nextafter(values[5], 1)), (6, -0.0)]:
        got = values.copy()
        got[position] = value
        assert "digest of [" in wrong_in(got)[0]
    assert wrong_in(np.where(np.isnan(values), -values, values)) == []


def test_loose_and_free_elements_hide_no_fault_beside_them():
    draw = np.random.default_rng(0)
    values = np.exp(10 * draw.standard_normal(300_000)).astype("float32")
    limit = np.where(draw.random(values.size) < 0.1, np.inf, 1e-6 * values)
    wrong_in = judge(values, limit)
    assert wrong_in(np.where(np.isinf(limit), np.nan, values * np.float32(1 + 2e-7))) == []
    for position in np.flatnonzero(values < 1e-6)[:20]:
        got = values.copy()
        got[position] *= np.float32(1 + 1e-4)
        assert bool(wrong_in(got)) == np.isfinite(limit[position])


@pytest.mark.parametrize("rows", [600, 4000])
def test_a_tolerance_that_every_element_uses_holds_for_a_sketch(rows):
    values = np.random.default_rng(0).standard_normal((rows, 500))
    sketches = chosen({"y": values})
    stored = sketch.applied(sketches, {"y": values})
    limits = {"y": Expected(stored, {}, sketches=sketches).fixed_limit("y", 1e-3, 0.0)}
    expected = Expected(stored, limits, sketches=sketches)
    assert not expected.mismatches(sketch.applied(sketches, {"y": values * 1.00099}))
    assert expected.mismatches(sketch.applied(sketches, {"y": values * 1.0011}))


def test_an_infinity_that_trades_places_with_its_neighbour_shows():
    values = np.zeros(300_000, "float32")
    values[::2] = -np.inf
    (own,) = sketch.choose({"y": values}, {"y": np.full(values.shape, 1e-6)}).values()
    for position in range(0, 2000, 100):
        moved = values.copy()
        moved[position : position + 2] = 0, -np.inf
        assert (own.of(moved) != own.of(values))[own.samples :].any()
