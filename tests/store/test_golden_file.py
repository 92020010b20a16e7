import random
from dataclasses import replace

import h5py
import numpy as np
import pytest

import xla_golden as xg
from xla_golden.cases.declarations import Declarations
from xla_golden.errors import BadGoldenError
from xla_golden.numerics import dtypes, sketch
from xla_golden.numerics.compare import Budgets, Candidates
from xla_golden.numerics.data import Data
from xla_golden.numerics.generate import generate
from xla_golden.protos.lowered import Lowered
from xla_golden.store import checksum
from xla_golden.store.golden import Golden
from xla_golden.store.golden_file import read_golden, write_golden
from xla_golden.verdict.finding import Finding

DTYPES = "bool int4 uint64 float8_e4m3fn float8_e5m2 bfloat16 float16 float64 complex64".split()


@pytest.fixture
def golden():
    outputs = {name: np.arange(6).reshape(2, 3).astype(dtypes.resolve(name)) for name in DTYPES}
    outputs |= {"a/b": np.array(-0.0), "a.b": np.zeros((0, 3)), ".": np.ones(2000), "é": np.ones(1)}
    zeros = {name: np.zeros(values.shape, "float32") for name, values in outputs.items()}
    full = zeros | {"float16": np.full((2, 3), 0.5, "float32")}
    coarse = full | {"float16": np.full((2, 3), np.inf, "float32")}
    recipe = xg.normal((300, 300), seed=4)
    return Golden(
        Data({"input.0": np.ones(2)}, {"dense/kernel": generate(recipe)}, {"dense/kernel": recipe}),
        Lowered(b"\x00proto\x00", ("input.0", "dense/kernel"), tuple(outputs), {"é": "input.0"}),
        "HloModule module\n",
        outputs,
        Budgets({"full": full, "tf32": full, "bfloat16": coarse}, ("a/b",), "how"),
        (Finding("lowering", "they differ", output="é"),),
        Declarations.of("tag", xg.Known("lowering", "why", outputs="é"), weak="meant"),
        {
            "architecture": "x86_64",
            "compiler": "tensorflow 2.22.0",
            "keras": "3",
            "eager": "compared",
        },
    )


@pytest.fixture
def path(golden, tmp_path):
    write_golden(tmp_path / "golden.h5", golden)
    return tmp_path / "golden.h5"


def exactly(arrays):
    return [(name, a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()]


def test_everything_comes_back_bit_for_bit(golden, path):
    read = read_golden(path)
    assert exactly(read.outputs) == exactly(golden.outputs)
    assert exactly(read.data.arrays) == exactly(golden.data.arrays)
    for precision, limits in golden.budgets.limits.items():
        assert exactly(read.budgets.limits[precision]) == exactly(limits)
    for field in ("lowered", "hlo", "findings", "declarations", "provenance"):
        assert getattr(read, field) == getattr(golden, field)
    write_golden(path.with_name("again.h5"), read)
    assert path.with_name("again.h5").read_bytes() == path.read_bytes()


def test_plain_h5py_reads_it(golden, path):
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 1
        assert len(file["outputs"]) == len(golden.outputs)
        assert file["outputs/float64"][1, 2] == 5
        assert file["hlo/lowered"][0].decode() == golden.hlo


def test_candidates_and_sketches_come_back_in_format_3(golden, path):
    large = np.linspace(1, 1e9, 300_000, dtype="float32")
    tied = {"bfloat16": Candidates(np.array([1, 1]), golden.outputs["bfloat16"][0, 1:])}
    limits = {name: {**own, "large": large * 1e-6} for name, own in golden.budgets.limits.items()}
    budgets = Budgets(limits, candidates={"tf32": tied})
    whole = replace(golden, outputs={**golden.outputs, "large": large}, budgets=budgets)
    stored = whole.sketched(sketch.choose(whole.outputs, limits["full"]))
    write_golden(path, stored)
    read = read_golden(path)
    assert read.sketches["large"].weighs_as(stored.sketches["large"])
    assert read.expected("tf32").candidates["bfloat16"].values.tolist() == [1, 2]
    assert not read.expected("full").candidates
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 3


def test_generated_weights_take_no_room(golden, path):
    assert path.stat().st_size < golden.data.weights["dense/kernel"].nbytes / 10


def test_a_recipe_that_gives_other_bits_is_refused(golden, path):
    wrong = {"dense/kernel": xg.normal((300, 300), seed=5)}
    write_golden(path, replace(golden, data=replace(golden.data, recipes=wrong)))
    with pytest.raises(BadGoldenError, match="does not give the recorded bits"):
        read_golden(path)


def test_any_flipped_bit_or_truncation_is_found(path):
    whole, choose = path.read_bytes(), random.Random(0)
    for _ in range(60):
        at = choose.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 1 << choose.randrange(8)]) + whole[at + 1 :]
        for damaged in (flipped, whole[:at]):
            path.write_bytes(damaged)
            with pytest.raises(BadGoldenError, match=r"golden\.h5"):
                read_golden(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<<<<<<< HEAD\n", "merge-conflict"),
        (b"", "not an HDF5 file"),
    ],
)
def test_other_files_in_its_place_are_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(BadGoldenError, match=message):
        read_golden(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(BadGoldenError, match=r"format version 99.*Upgrade"):
        read_golden(path)


@pytest.mark.parametrize("trick", ["link", "external storage", "claims"])
def test_a_resealed_file_cannot_reach_outside_or_ask_for_all_memory(path, trick):
    other = path.with_name("other.h5")
    other.write_bytes(path.read_bytes())
    with h5py.File(path, "r+") as file:
        del file["inputs/input.0"]
        if trick == "link":
            file["inputs/input.0"] = h5py.ExternalLink(other, "inputs/input.0")
        elif trick == "external storage":
            file.create_dataset("inputs/input.0", (2,), "f8", external=[(other, 0, 16)])
        else:
            file.create_dataset("inputs/input.0", (10**9,), "f8", chunks=(1000,))
    checksum.seal(path)
    with pytest.raises(BadGoldenError, match=trick):
        read_golden(path)
