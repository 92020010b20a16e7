"""Shortening a module's axes, held against XLA's verifier and its interpreter."""

import numpy as np
import pytest
from random_modules import COMPLEX, REALS, dtype_of

from xla_golden.native import toolbox
from xla_golden.protos import array_literals, proto, shrinking

MODULE = """HloModule m
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT s = f32[] add(a, b)
}
ENTRY main {
  x = f32[8,6] parameter(0)
  w = f32[6,8] parameter(1)
  rows = f32[8] constant({1, 2, 3, 4, 5, 6, 7, 8})
  scale = f32[8,6] broadcast(rows), dimensions={0}
  scaled = f32[8,6] multiply(x, scale)
  product = f32[8,8] dot(scaled, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  twice = f32[16,8] concatenate(product, product), dimensions={0}
  inner = f32[14,8] slice(twice), slice={[1:15], [0:8]}
  zero = f32[] constant(0)
  pooled = f32[7,8] reduce-window(inner, zero), window={size=2x1 stride=2x1}, to_apply=add
  ROOT flat = f32[56] reshape(pooled)
}
"""


def test_axes_of_one_size_shrink_apart_unless_an_op_ties_them():
    sizes = shrinking.shrinkable(toolbox.parse(MODULE))
    assert sorted(sizes.values()) == [6, 8, 8]
    signatures = set()
    for group in sizes:
        module = toolbox.parse(MODULE)
        assert shrinking.shrink(module, group, 3)
        shapes = toolbox.flatten(module).host_program_shape  # which verifies it
        signatures.add(tuple(tuple(s.dimensions) for s in (*shapes.parameters, shapes.result)))
    assert signatures == {
        ((3, 6), (6, 8), (16,)),
        ((8, 3), (3, 8), (56,)),
        ((8, 6), (6, 3), (21,)),
    }


@pytest.mark.parametrize(("keep_end", "kept"), [(False, "{1, 2, 3}"), (True, "{6, 7, 8}")])
def test_a_constant_keeps_one_end(keep_end, kept):
    module = toolbox.parse(MODULE)
    rows = min(shrinking.shrinkable(module))
    assert shrinking.shrink(module, rows, 3, keep_end)
    assert f"constant({kept})" in toolbox.text_of(proto.dump(module))


@pytest.mark.parametrize("kind", [*REALS, *COMPLEX, "f8e4m3fn"])
def test_literals_are_read_and_written_as_xla_does(kind):
    values = np.array([[1, 0, 1], [0, 0, 1]]).astype(dtype_of(kind))
    elements = "{{1,0,1},{0,0,1}}"
    if kind in COMPLEX:
        elements = elements.replace("0", "(0,0)").replace("1", "(1,0)")
    text = f"HloModule m\nENTRY e {{ ROOT c = {kind}[2,3]{{0,1}} constant({elements}) }}"
    (constant,) = proto.instructions(toolbox.parse(text))
    np.testing.assert_array_equal(array_literals.read(constant.literal), values, strict=True)
    array_literals.write(written := proto.new_literal(), constant.literal.shape, values)
    assert written == constant.literal
