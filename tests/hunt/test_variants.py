"""Variants are valid, repeatable and varied, and have one right answer."""

import contextlib
import random

import numpy as np
import pytest
from harness import REPO

from xla_golden.commands.hunt import pieces, repair, undefined, variants
from xla_golden.errors import CaseError
from xla_golden.native import toolbox
from xla_golden.protos import proto

STARTS = [
    ("jax_programs/ops/indexing", "scatter"),
    ("jax_programs/ops/indexing", "gather"),
    ("jax_programs/ops/ordering", "sort"),
    ("jax_programs/networks/decoder", "dot"),
    ("vision/unet", "convolution"),
    ("ops/windows/pooling-float32", "reduce-window"),
    ("ops/windows/pooling-float32", "select-and-scatter"),
]


def origin(number):
    case, opcode = STARTS[number % len(STARTS)]
    return variants.Origin(REPO / "goldens" / case / "golden.h5", opcode)


def test_every_edit_is_repaired_to_valid_hlo(monkeypatch):
    refused, opcodes, types, sizes, ranks = [], set(), set(), set(), set()
    flatten = toolbox.flatten

    def verified(module):
        try:
            toolbox.stablehlo_of(proto.dump(module))
            return flatten(module)
        except CaseError as error:
            refused.append(error)
            raise

    wholes = [variants._flat(origin(number).golden) for number in range(len(STARTS))]
    monkeypatch.setattr(toolbox, "flatten", verified)
    for seed in range(300):
        rng = random.Random(seed)
        with contextlib.suppress(CaseError):
            piece = pieces.cut(wholes[seed % len(STARTS)], origin(seed).opcode, rng)
            for each in proto.entry(pieces.edited(piece, rng)).instructions:
                opcodes.add(each.opcode)
                types.add(proto.type_name(each.shape))
                sizes.update(each.shape.dimensions)
                ranks.add(len(each.shape.dimensions))
    assert refused == []
    assert {name for name in repair.RULES if pieces.weight_of(name) > 1} <= opcodes
    assert {"U8", "S64", "BF16", "C64", "PRED"} <= types and {1, 2, 3, 4, 5, 6, 7} <= ranks
    for step in (-1, 0, 1):
        assert sizes & {2**power + step for power in range(10, 18)}


def test_a_seed_gives_the_same_variant():
    first, again, other = (
        [each.sample for n in range(4) for each in variants.make(origin(n), f"{seed} {n}")]
        for seed in (0, 0, 1)
    )
    data = [[a.tobytes() for s in side for a in s.arrays.values()] for side in (first, again)]
    assert len(first) == 4 and data[0] == data[1]
    assert [e.lowered for e in first] == [e.lowered for e in again] != [e.lowered for e in other]


SCATTER = """
take {{
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT c = s32[] {}(a, b)
}}
"""
WINDOWS = (
    "s32[5] scatter(table, x, rows), update_window_dims={1}, inserted_window_dims={}, "
    "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=take"
)


@pytest.mark.parametrize(
    ("op", "defined", "open_"),
    [
        ("s32[2,1] divide(x, x)", [1, -1], [1, 0]),
        ("s32[2,1] shift-left(x, x)", [0, 31], [0, 32]),
        ("s32[2,1] power(x, x)", [0, 3], [2, -1]),
        ("u8[2,1] convert(real)", [0, 254], [0, 256]),
        ("f16[2,1] convert(real)", [0, 65000], [0, 66000]),
        ("f32[2,1] log(real)", [1, -1], [1, 0]),
        ("f32[2,1] atan2(real, real)", [1, -1], [1, 0]),
        (WINDOWS, [1, 9], [1, 4]),
        (f"{WINDOWS}, unique_indices=true", [0, 2], [0, 1]),
    ],
)
def test_what_the_specification_leaves_open_is_no_variant(op, defined, open_):
    module = toolbox.parse(f"""HloModule m {SCATTER.format("add")}
        ENTRY main {{
          x = s32[2,1] parameter(0)
          real = f32[2,1] convert(x)
          table = s32[5] iota(), iota_dimension=0
          rows = s32[2,2] iota(), iota_dimension=1
          ROOT result = {op}
        }}""")
    proto.renumber(module)
    found = [undefined.first_undefined(module, [np.int32(e)[:, None]]) for e in (defined, open_)]
    assert found[0] == "" and found[1].startswith(op.split()[1].partition("(")[0])
