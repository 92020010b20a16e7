import numpy as np
import pytest

from xla_golden.numerics import compare, data
from xla_golden.numerics.data import Data

NAN, INF = np.nan, np.inf


def messages(got, expected, limit=0.0, dtype="float32", signed=False):
    got, expected = np.array(got, dtype), np.array(expected, dtype)
    limits = {"y": np.broadcast_to(limit, expected.shape)}
    found = compare.Expected({"y": expected}, limits, ("y",) * signed).mismatches({"y": got})
    return [each.message for each in found]


def test_a_mismatch_counts_elements_and_shows_the_worst_first():
    (message,) = messages([[1, 2.5], [3, 14]], [[1, 2], [3, 4]], 0.25)
    assert message.splitlines() == [
        "differs in 2 of 4 elements, up to 40 times over budget",
        "  [1, 1] got 14.0, expected 4.0 (40 times the budget of 0.25)",
        "  [0, 1] got 2.5, expected 2.0 (2 times the budget of 0.25)",
    ]


@pytest.mark.parametrize(
    ("got", "expected"), [(NAN, 1), (1, NAN), (INF, -INF), (INF, NAN), (3e38, INF)]
)
def test_no_finite_budget_excuses_a_nan_or_an_infinity(got, expected):
    assert messages(got, expected, 1e300)
    assert not messages(expected, expected)
    assert not messages(got, expected, INF)


def test_each_part_of_a_complex_number_must_match_in_kind():
    assert messages(complex(NAN, 1), complex(NAN, 2), 0.5, "complex64")
    assert messages(complex(NAN, 1), complex(1, NAN), 0.5, "complex64")


@pytest.mark.parametrize(("dtype", "large"), [("int64", 2**63 - 2), ("uint64", 2**64 - 2)])
def test_large_integers_are_exact(dtype, large):
    assert messages(large, large + 1, dtype=dtype)
    assert messages(np.iinfo(dtype).min, large + 1, 5, dtype=dtype)


def test_the_sign_of_zero_counts_only_where_it_is_certain():
    assert messages(-0.0, 0.0, signed=True)
    assert not messages(-0.0, 0.0)


def test_shapes_dtypes_and_names_are_exact():
    one, limits = np.ones(2, "float32"), dict.fromkeys("abc", np.full(2, INF))
    got = {"a": one.astype("float64"), "b": one[:1], "d": one}
    assert [
        m.message for m in compare.Expected(dict.fromkeys("abc", one), limits).mismatches(got)
    ] == [
        "is float64[2], expected float32[2]",
        "is float32[1], expected float32[2]",
        "is no longer produced",
        "is new, and has no expected value",
    ]


@pytest.mark.parametrize(
    ("stored", "fresh", "stale"),
    [
        ([0.5, -0.4, 1e-9], [0.5000001, -0.4000001, 2e-7], False),
        ([0.5, -0.4, 1e-6], [0.5, -0.4, 1e-7], True),
        ([0.5, -0.4, 0.1], [0.5, -0.4, 0.10001], True),
        ([1e30, 1.0, 2.0], [1e30, 1.5, 2.0], True),
        ([1.0, NAN], [1.0, 0.0], True),
        ([1.0, 0.0], [1.0, 1e-6], True),
        ([-1e9, -1e9, 0.0], [-1e9, -1e9, 5.0], True),
        ([1.0, 0.0], [1.0, -0.0], True),
        ([10**9, 1], [10**9 + 1, 1], True),
    ],
)
def test_data_is_stale_beyond_initializer_rounding(stored, fresh, stale):
    old, new = (
        Data({}, {"w": np.float32(values) if isinstance(values[0], float) else np.array(values)})
        for values in (stored, fresh)
    )
    assert bool(data.differences(new, old)) is stale
    assert data.overlay(new, old)["w"] is old.weights["w"]
