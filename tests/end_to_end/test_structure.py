"""The tree in which a program returns its outputs is part of them."""

from dataclasses import replace

import pytest

from xla_golden.frontends.structure import describe
from xla_golden.store.golden_file import write_golden

JAX = """
import dataclasses, equinox, functools, jax
from jax.tree_util import register_dataclass, register_pytree_node_class

@functools.partial(register_dataclass, data_fields=["value"], meta_fields=["unit"])
@dataclasses.dataclass
class Length:
    value: object
    unit: str
    sharding = None

@register_pytree_node_class
class Node:
    def __init__(self, value, unit=None):
        self.value, self.unit = value, unit
    def tree_flatten(self):
        return [self.value], self.unit
    @classmethod
    def tree_unflatten(cls, unit, children):
        return cls(*children, unit)

class Model(equinox.Module):
    value: object
    unit: str
    def __call__(self, x):
        return {"y": x * self.value, "unit": self.unit}

@register_pytree_node_class
class Table(dict):
    def tree_flatten(self):
        return [self["value"]], self.unit
    @classmethod
    def tree_unflatten(cls, unit, children):
        (made := cls(value=children[0])).unit = unit
        return made

class Options:
    __slots__ = "unit", "convert"
    def __init__(self, unit):
        self.unit, self.convert = unit, lambda x: x
"""
TENSORFLOW = """
class Length(tf.experimental.ExtensionType):
    value: tf.Tensor
    unit: str
"""
PROGRAMS = {
    "dataclass": (JAX, "jax.jit(lambda x: Length(x * 2, 'm'))", "output.unit = 'km'"),
    "node": (JAX, "jax.jit(lambda x: [Node(x * 2, Options('m'))])", "0.static.unit = 'km'"),
    "dict": (JAX, "jax.jit(lambda x: Table.tree_unflatten('m', [-x]))", "output.static = 'km'"),
    "model": (JAX, "Model(jax.numpy.ones(3), 'm')", "output.unit = 'km'"),
    "extension_type": (TENSORFLOW, "lambda x: Length(x * 2, 'm')", "output.unit = 'km'"),
}


def recorded(project, name):
    head, fn, _ = PROGRAMS[name]
    write = project.jax_cases if head is JAX else project.cases
    write(f"{head}\n@xg.case\ndef f():\n    return xg.Program({fn}, [xg.normal(3)])")
    run = project.run("record")
    assert run.code == 0, run.text


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_changed_static_field_fails_until_it_is_recorded(project, name):
    recorded(project, name)
    project.edit("'m'", "'km'")
    run = project.run("check", "--hlo=off")
    assert run.code == 1 and PROGRAMS[name][2] in run.message("outputs"), run.text
    assert project.run("record").code == project.run("check").code == 0


def test_a_list_is_no_tuple(project):
    project.cases("@xg.case\ndef f():\n    return xg.Program(lambda x: (x, -x), [xg.normal(3)])")
    project.run("record")
    project.edit("(x, -x)", "[x, -x]")
    assert "+ output: list" in project.run("check").message("outputs")


def test_record_gives_an_older_golden_its_static_fields(project):
    recorded(project, "dataclass")
    golden = project.golden("m/f")
    write_golden(project.goldens / "m/f/golden.h5", replace(golden, structure=""))
    run = project.run("check", "-v")
    assert (run.code, "static fields are not compared until" in run.text) == (0, True)
    project.run("record")
    assert project.golden("m/f").structure == golden.structure


def test_the_order_of_a_set_inside_a_static_value_is_no_change():
    sets = frozenset([0, 8]), frozenset([8, 0]), frozenset([0, 16])
    assert repr(sets[0]) != repr(sets[1])
    same, again, other = (describe(slice(e), lambda _: False, lambda _: None) for e in sets)
    assert same == again != other
