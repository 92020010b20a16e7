"""FLOPs and bytes, counted from the text."""

import jax
import jax.numpy as jnp
import pytest

from xla_golden import hlo
from xla_golden.hlo import work


def compiled(function, *shapes):
    return jax.jit(function).lower(*(jax.ShapeDtypeStruct(e, "float32") for e in shapes)).compile()


def counted(program):
    return work.of(hlo.parse(hlo.review_form(program.as_text()).text))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: jnp.maximum(x @ w, 0).sum(0), [(64, 32), (32, 48)]),
        (lambda x, w: jax.lax.conv(x, w, (2, 2), "VALID"), [(2, 3, 17, 17), (8, 3, 3, 3)]),
        (lambda x, y: x * y + x[::-1], [(999,), (999,)]),
    ],
)
def test_without_a_loop_it_agrees_with_xla(function, shapes):
    theirs = (program := compiled(function, *shapes)).cost_analysis()
    assert counted(program) == pytest.approx((theirs["flops"], theirs["bytes accessed"]), rel=0.1)


def test_a_scan_costs_what_its_layers_do_unrolled():
    def layers(unroll):
        return lambda x, w: jax.lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, w, unroll=unroll)

    rolled, unrolled = (counted(compiled(layers(n), (64, 64), (6, 64, 64))) for n in (1, True))
    assert rolled.flops == pytest.approx(unrolled.flops, rel=0.01)
    assert rolled.bytes_accessed == pytest.approx(unrolled.bytes_accessed, rel=0.3)
