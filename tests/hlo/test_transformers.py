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
    ("blocks", "edit", "opcode"),
    [
        (2, tool.Edit("tanh", 0, "branch"), "tanh"),
        (2, tool.Edit("scale", 1, "normed"), "multiply"),
        (2, tool.Edit("relu", 0, "end"), "maximum"),  # XLA repeats it in four fusions
        (10, tool.Edit("relu", 4, "middle"), "maximum"),
    ],
)
def test_one_new_op_is_a_small_diff(blocks, edit, opcode):
    for stage, limit in tool.LIMITS.items():
        old, new = (
            tool.snapshot(lowered(blocks), stage),
            tool.snapshot(lowered(blocks, edit), stage),
        )
        assert tool.changed_lines(old, new) <= limit
        assert compare(old, new).changes[0].text.startswith(f"1 new {opcode} (")


def test_a_second_build_renders_the_same_file():
    first, second = lowered(2), tool.lower_transformer(2)
    for stage in tool.STAGES:
        assert first.texts[stage] != second.texts[stage]
        assert tool.snapshot(first, stage).render() == tool.snapshot(second, stage).render()
