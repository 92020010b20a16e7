"""The size of a diff, on Keras models that TensorFlow really compiles."""

import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from xla_golden.hlo import compare

tool = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "tools/measure_hlo.py")))
lowered = cache(tool.lower_transformer)


@pytest.mark.parametrize(
    ("blocks", "norm", "edit", "opcode"),
    [
        (2, "pre", tool.Edit("tanh", 0, "branch"), "tanh"),
        (2, "pre", tool.Edit("scale", 1, "entering"), "multiply"),
        (2, "pre", tool.Edit("relu", 0, "end"), "maximum"),  # XLA repeats it in four fusions
        (2, "post", tool.Edit("tanh", 0, "end"), "tanh"),  # XLA stops repeating all before it
        (10, "pre", tool.Edit("relu", 4, "middle"), "maximum"),
        (10, "post", tool.Edit("tanh", 4, "middle"), "tanh"),  # 16 fusions lose a scalar operand
    ],
)
def test_one_new_op_is_a_small_diff(blocks, norm, edit, opcode):
    for stage, limit in tool.LIMITS.items():
        old, new = (tool.snapshot(lowered(blocks, each, norm), stage) for each in (None, edit))
        assert tool.changed_lines(old, new) <= limit
        assert compare(old, new).changes[0].text.startswith(f"1 new {opcode} (")


def test_a_second_build_renders_the_same_file():
    first, second = lowered(2, None, "pre"), tool.lower_transformer(2)
    for stage in tool.STAGES:
        assert first.texts[stage] != second.texts[stage]
        assert tool.snapshot(first, stage).render() == tool.snapshot(second, stage).render()
