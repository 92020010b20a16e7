"""Which changes of weights' names count as a renaming."""

import numpy as np
import pytest
from review.histories import golden

from xla_golden import hlo
from xla_golden.numerics import data
from xla_golden.numerics.data import Data
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import Lowered
from xla_golden.store import renames


def chain(layers, numbers=None):
    """A golden that multiplies by each layer's kernel in turn. `numbers` orders the parameters."""
    names = [f"{layer}/kernel" for layer in layers.split()]
    numbers = numbers or range(len(names))
    lines = ["HloModule m", "ENTRY %main {", "  %v0 = f32[2]{0} parameter(0)"]
    for i, number in enumerate(numbers):
        lines.append(f"  %w{i} = f32[2]{{0}} parameter({number + 1})")
        lines.append(f"  %v{i + 1} = f32[2]{{0}} multiply(%v{i}, %w{i})")
    parameters = ("input.0", *(name for _, name in sorted(zip(numbers, names, strict=True))))
    ones = np.ones(2, "float32")
    return golden(
        data=Data({"input.0": ones}, dict.fromkeys(sorted(names), ones)),
        lowered=Lowered(b"", parameters, ("y",)),
        hlo=hlo.review_form("\n".join([*lines, "}"]), parameters=parameters).text,
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a b", "a c"),
        ("a b", "z y"),
        ("fc_1 fc_2", "fc_9 fc_2"),
        ("dense dense_1 dense_2", "stem dense dense_1"),
        ("stem dense dense_1", "dense dense_1 dense_2"),
        ("dense_9 dense_10 dense_11", "stem dense_9 dense_10"),
        ("net/a net/b", "mlp/a mlp/b"),
        ("a b", "block/a b"),
        ("a b", 'é"% b'),
    ],
)
def test_a_renaming_gives_the_new_program(before, after):
    new = chain(after)
    renamed = renames.find(chain(before), new.data, new.hlo).golden
    assert (renamed.hlo, renamed.lowered) == (new.hlo, new.lowered)
    assert list(renamed.data.weights) == list(new.data.weights)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a b", "b a"),
        ("net/a net/b", "mlp/b mlp/a"),
        ("a b", "a b c"),
    ],
)
def test_layers_that_trade_places_are_no_renaming(before, after):
    new = chain(after)
    assert renames.find(chain(before), new.data, new.hlo) is None


@pytest.mark.parametrize(
    ("before", "after", "gone", "come"),
    [
        ("a b head", "b a out", "head", "out"),
        ("a b", "b c", "a", "c"),
        ("dense dense_1 head", "dense_1 dense out", "head", "out"),
        ("dense dense_1 dense_2", "stem dense_1 dense", "dense_2", "stem"),
    ],
)
def test_layers_that_trade_places_beside_a_renaming_keep_their_weights(before, after, gone, come):
    new = chain(after)
    renamed = renames.find(chain(before), new.data, new.hlo)
    assert renamed.weights == {f"{gone}/kernel": f"{come}/kernel"}
    assert not hlo.same_program(renamed.golden.hlo, new.hlo)


def test_weights_are_paired_by_use_where_parameters_are_sorted_by_name():
    new = chain("z b", numbers=[1, 0])
    assert renames.find(chain("a b"), new.data, new.hlo).weights == {"a/kernel": "z/kernel"}


def test_a_new_weight_does_not_repeat_the_one_that_had_its_name():
    def generated(**seeds):
        recipes = {name: Recipe("normal", (9,), "float32", (0, 1), n) for name, n in seeds.items()}
        return Data({}, {name: generate(each) for name, each in recipes.items()}, recipes)

    stored = generated(stem=1)
    first = data.with_recorded_recipes(generated(stem=2, dense=1), stored)
    assert (first.weights["stem"] == stored.weights["stem"]).all()
    assert (first.weights["dense"] != stored.weights["stem"]).all()
    assert data.with_recorded_recipes(generated(stem=2, dense=1), first).recipes == first.recipes
