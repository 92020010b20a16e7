import numpy as np
import pytest

import xla_golden as xg
from xla_golden.cases.case import CASES


def cases_of(**options):
    def build(value=None):
        return value

    return getattr(xg.case(**options)(build), CASES)


def test_params_name_their_cases_and_reach_the_builder():
    cases = cases_of(params=["bfloat16", np.float32, (2, 3), "a/b"])
    assert [c.name for c in cases] == ["build-bfloat16", "build-float32", "build-2-3", "build-a_b"]
    assert cases[2].build() == (2, 3)


def test_a_declaration_can_be_for_one_param():
    known = xg.Known("outputs", "why")
    cases = cases_of(params={"x": 1, "y": 2}, known={"y": known})
    assert [c.declarations.known for c in cases] == [(), (known,)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cases_of(params=[object()]), "has no name"),
        (lambda: cases_of(params=[1, "1"]), r"called '1', as another is; give each a name"),
        (lambda: cases_of(params=[{"size": 1}]), r"has no name; give each a name, as in params="),
        (lambda: cases_of(params={"a b": 1, "a/b": 2}), "'a/b' is called 'a_b'.* give it a key"),
        (lambda: cases_of(params={(1, object()): 1}), "has no name; give it a key"),
        (lambda: cases_of(params=[]), "is empty"),
        (lambda: cases_of(params=["a"], weak={"b": "why"}), "not among params"),
        (lambda: cases_of(known=["outputs"]), "takes an xg.Known"),
        (lambda: xg.Known("outputs", " "), "needs a reason"),
        (lambda: xg.Tolerance(rtol=1e-3, reason=""), "needs a reason"),
        (lambda: xg.Tolerance(atol=float("inf"), reason="why"), "must be finite"),
        (lambda: xg.Program(abs, np.ones(3)), r"write \[x\], not x"),
        (lambda: xg.Program(abs, [], weights="random"), "'stored' or 'generated'"),
        (lambda: xg.normal((None, 3)), "needs every size"),
        (lambda: xg.normal(3, "int32"), "use xg.integers"),
        (lambda: xg.integers(3, 0, 300, "uint8"), "does not fit uint8"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
