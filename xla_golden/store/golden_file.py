"""`golden.h5`. docs/reference/format.md is its specification."""

import contextlib
import functools
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import h5py
import msgspec
import numpy as np

from xla_golden.cases.declarations import Declarations
from xla_golden.errors import BadGoldenError, NewerFormatError
from xla_golden.numerics import dtypes
from xla_golden.numerics.compare import PRECISIONS, Budgets, Candidates, Outliers, Precision
from xla_golden.numerics.data import Data, Pin, has_key
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import digest, seed_of, shared
from xla_golden.numerics.recipe import Recipe
from xla_golden.numerics.sketch import Sketch
from xla_golden.protos.lowered import Lowered
from xla_golden.store import checksum, datasets
from xla_golden.store.datasets import dataset_names, read_array, read_text, write_array, write_text
from xla_golden.store.golden import Golden
from xla_golden.verdict.finding import Finding

#: The newest that is read. A golden is written in the oldest version that can hold it.
FORMAT_VERSION = 4
#: Generated inputs below this size are stored too, so that other tools can read them.
_SMALL_INPUT = 16 << 10
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class _Manifest(msgspec.Struct):
    inputs: list[str]
    weights: list[str]
    outputs: list[str]
    parameters: tuple[str, ...]
    aliases: dict[str, str]
    signed_zeros: tuple[str, ...]
    budget_method: str
    findings: tuple[Finding, ...]
    declarations: Declarations
    provenance: dict[str, str]
    pins: dict[str, Pin] = {}
    notes: tuple[str, ...] = ()
    seed: str = ""
    structure: str = ""
    formats: dict[str, dict[str, str]] = {}
    # From version 2.
    results: tuple[str, ...] | None = None
    steps: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1
    more: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = 0
    sketches: dict[str, Sketch] = {}
    outliers: dict[str, Outliers] = {}
    # From version 3.
    candidates: dict[Precision, list[str]] = {}
    # From version 4.
    shapes_only: bool = False


def write_golden(path: Path, golden: Golden) -> None:
    """The same golden always gives the same bytes."""
    data = golden.data
    generated = {
        name: recipe
        for name, recipe in data.recipes.items()
        if name in data.weights
        or data.inputs[name].nbytes > _SMALL_INPUT
        or (has_key(name) and recipe.seed != seed_of(golden.seed, name))  # as after a renaming
    }
    with h5py.File(path, "w", libver="earliest", locking=False) as file:
        file.attrs["checksum"] = np.bytes_(checksum.PLACEHOLDER)
        file.attrs["format_version"] = _version_for(golden)
        write_text(file, "manifest", json.dumps(_manifest(golden), indent=0, sort_keys=True))
        arrays = data.arrays
        # A training step has hundreds of outputs, and each dataset costs kilobytes.
        write_group = functools.partial(_write_group, packed=bool(golden.sketches))
        table = [
            {"name": name, **asdict(recipe), "digest": digest(arrays[name])}
            for name, recipe in sorted(generated.items())
        ]
        write_text(file, "generated", "\n".join(map(json.dumps, table)))
        write_text(file.create_group("hlo"), "lowered", golden.hlo)
        write_array(file, "module", np.frombuffer(golden.lowered.module, np.uint8))
        write_group(file, "inputs", data.inputs, set(generated))
        held = {name: array for name, array in data.weights.items() if name not in data.pins}
        write_group(file, "weights", held, set(generated))
        write_group(file, "outputs", golden.outputs, set())
        finer: Arrays = {}
        for precision in PRECISIONS:
            limits = golden.budgets.limits[precision]
            same = {name for name in limits if (limits[name] == finer.get(name, 0)).all()}
            write_group(file, f"budgets/{precision}", limits, same)
            finer = limits
            if tied := golden.budgets.candidates.get(precision):
                for index, part in enumerate(Candidates._fields):
                    arrays = {name: each[index] for name, each in tied.items()}
                    write_group(file, f"candidates/{precision}/{part}", arrays, set())
        if levels := _levels(golden):
            # Most are 0. A bit for each, and then the others, compress best.
            bits = {name: np.packbits(each != 0) for name, each in levels.items()}
            write_group(file, "levels/bits", bits, set())
            write_group(file, "levels/values", {n: e[e != 0] for n, e in levels.items()}, set())
    checksum.seal(path)


def read_golden(path: Path) -> Golden:
    with _opened(path) as (file, manifest):
        rows = [json.loads(line) for line in read_text(file, "generated").splitlines()]
        recipes = {row["name"]: msgspec.convert(row, Recipe) for row in rows}
        made = _regenerate(recipes, {row["name"]: row["digest"] for row in rows})
        inputs = _read_group(file, "inputs", manifest.inputs, made)
        weights = _read_group(file, "weights", manifest.weights, made)
        data = Data(inputs, weights, recipes, manifest.pins, shapes_only=manifest.shapes_only)
        outputs = _read_group(file, "outputs", manifest.outputs, {})
        module = read_array(file, "module").tobytes()
        results = manifest.results or tuple(outputs)
        lowered = Lowered(
            module,
            manifest.parameters,
            results,
            manifest.aliases,
            manifest.steps,
            manifest.more,
            manifest.formats,
        )
        if any(outputs[name].shape != (each.length,) for name, each in manifest.sketches.items()):
            raise ValueError("an output does not fit its sketch")
        is_whole = outputs and set(lowered.parameters) <= {*data.arrays, *data.pins}
        if not is_whole and not data.shapes_only:
            raise ValueError("it lacks outputs, or data for a parameter")
        return Golden(
            data,
            lowered,
            read_text(file, "hlo", "lowered"),
            outputs,
            Budgets(
                _read_limits(file, outputs),
                manifest.signed_zeros,
                manifest.budget_method,
                manifest.outliers,
                _read_candidates(file, manifest, outputs),
            ),
            manifest.findings,
            manifest.declarations,
            {"architecture": "", **manifest.provenance},
            _read_sketches(file, manifest),
            manifest.notes,
            manifest.seed,
            manifest.structure,
        )


def read_declarations(path: Path) -> Declarations:
    """Reads them without loading any array."""
    with _opened(path) as (_, manifest):
        return manifest.declarations


def read_module(path: Path) -> bytes:
    """Reads `Lowered.module` without loading any other array."""
    with _opened(path) as (file, _):
        return read_array(file, "module").tobytes()


def read_seed(path: Path) -> str:
    """Reads `Golden.seed` without loading any array."""
    with _opened(path) as (_, manifest):
        return manifest.seed


def require_known_format(path: Path, version: int, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise NewerFormatError(
            f"{path.name} has format version {version}, and this xla-golden reads version "
            f"{newest}. Upgrade xla-golden."
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")


def stored_fields(finding: Finding) -> dict[str, Any]:
    """Leaves out the finding's remedy and detail, which may hold paths and raw eager values."""
    return {key: getattr(finding, key) for key in ("kind", "message", "severity", "output")}


def _version_for(golden: Golden) -> int:
    if not golden.has_data or golden.declarations.capacities or golden.declarations.flags:
        return 4
    if _levels(golden) or any(golden.budgets.candidates.values()):
        return 3
    several_runs = golden.lowered.more or golden.lowered.steps > 1
    has_other_results = golden.lowered.results != tuple(golden.outputs)
    return (
        2 if several_runs or has_other_results or golden.sketches or golden.budgets.outliers else 1
    )


def _levels(golden: Golden) -> Arrays:
    return {name: each.levels for name, each in golden.sketches.items() if each.levels is not None}


def _manifest(golden: Golden) -> dict[str, Any]:
    version_2 = {
        "results": golden.lowered.results,
        "steps": golden.lowered.steps,
        "more": golden.lowered.more,
        "outliers": dict(golden.budgets.outliers),
        "sketches": {n: vars(each) | {"levels": None} for n, each in golden.sketches.items()},
    }
    tied = {precision: list(own) for precision, own in golden.budgets.candidates.items() if own}
    return {
        **(version_2 if _version_for(golden) > 1 else {}),
        **({"candidates": tied} if tied else {}),
        **({} if golden.has_data else {"shapes_only": True}),
        **({"notes": golden.notes} if golden.notes else {}),
        **({"seed": golden.seed} if golden.seed else {}),
        **({"structure": golden.structure} if golden.structure else {}),
        **({"formats": golden.lowered.formats} if golden.lowered.formats else {}),
        "inputs": list(golden.data.inputs),
        "weights": [name for name in golden.data.weights if name not in golden.data.pins],
        "pins": {name: asdict(pin) for name, pin in golden.data.pins.items()},
        "outputs": list(golden.outputs),
        "parameters": golden.lowered.parameters,
        "aliases": dict(golden.lowered.aliases),
        "signed_zeros": golden.budgets.signed_zeros,
        "budget_method": golden.budgets.method,
        "findings": [stored_fields(finding) for finding in golden.findings],
        "declarations": golden.declarations.stored(),
        "provenance": dict(golden.provenance),
    }


def _write_group(
    file: h5py.File, path: str, arrays: Arrays, omitted: set[str], packed: bool
) -> None:
    group = file.create_group(path)
    held = {dataset: arrays[n] for n, dataset in dataset_names(arrays).items() if n not in omitted}
    if packed:
        datasets.write_packed(group, held)
    else:
        for dataset, array in held.items():
            write_array(group, dataset, array)


def _read_group(file: h5py.File, group: str, names: list[str], made: Arrays) -> dict[str, Array]:
    stored = datasets.read_arrays(file, *group.split("/"))
    return {
        n: made[n] if n in made else stored[dataset] for n, dataset in dataset_names(names).items()
    }


def _read_limits(file: h5py.File, outputs: Arrays) -> dict[Precision, Arrays]:
    """Reads the budgets. An absent one is that of the next finer precision, or else zero."""
    limits: dict[Precision, Arrays] = {}
    current = {name: np.zeros(values.shape, np.float32) for name, values in outputs.items()}
    for precision in PRECISIONS:
        stored = datasets.read_arrays(file, "budgets", precision)
        for name, dataset in dataset_names(outputs).items():
            if dataset in stored:
                current[name] = limit = stored[dataset]
                if limit.shape != outputs[name].shape or not (limit >= 0).all():
                    raise ValueError(f"the budget of '{name}' does not fit that output")
        limits[precision] = dict(current)
    return limits


def _read_candidates(
    file: h5py.File, manifest: _Manifest, outputs: Arrays
) -> dict[Precision, dict[str, Candidates]]:
    found: dict[Precision, dict[str, Candidates]] = {}
    for precision, names in manifest.candidates.items():
        groups = (f"candidates/{precision}/{part}" for part in Candidates._fields)
        positions, values = (_read_group(file, group, names, {}) for group in groups)
        found[precision] = {name: Candidates(positions[name], values[name]) for name in names}
        for name in names:
            own = outputs[name].reshape(-1)[positions[name]]
            if (own.dtype, own.shape) != (values[name].dtype, values[name].shape):
                raise ValueError(f"the candidates of '{name}' do not fit that output")
    return found


def _read_sketches(file: h5py.File, manifest: _Manifest) -> dict[str, Sketch]:
    # In the order in which they were written, which decides the names of their datasets.
    sketches = {n: manifest.sketches[n] for n in manifest.outputs if n in manifest.sketches}
    names = [name for name, each in sketches.items() if each.exponent is not None]
    if names:
        bits, values = (_read_group(file, f"levels/{e}", names, {}) for e in ("bits", "values"))
    for name in names:
        shape = sketches[name].shape
        levels = np.unpackbits(bits[name])[: math.prod(shape)].reshape(shape).astype(np.int8)
        levels[levels != 0] = values[name]
        sketches[name] = replace(sketches[name], levels=levels)
    return sketches


def _regenerate(recipes: dict[str, Recipe], digests: dict[str, str]) -> Arrays:
    size = sum(abs(math.prod(r.shape)) * dtypes.resolve(r.dtype).itemsize for r in recipes.values())
    if size > datasets.MAX_BYTES:
        raise ValueError(f"its recipes ask for {size:,} bytes")
    made = {name: shared(recipe) for name, recipe in recipes.items()}
    for name, array in made.items():
        if digest(array) != digests[name]:
            raise ValueError(f"the recipe of '{name}' does not give the recorded bits")
    return made


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[h5py.File, _Manifest]]:
    """Turns every way in which a file can be wrong into `BadGoldenError`."""
    try:
        with path.open("rb") as raw:
            _require_hdf5(path, raw.read(1024))
        if not checksum.is_intact(path) and not _version(path) > FORMAT_VERSION:
            raise ValueError("its checksum does not match: it was truncated, damaged or edited")
        with h5py.File(path, "r", locking=False) as file:
            require_known_format(path, int(file.attrs["format_version"]))
            yield file, msgspec.convert(json.loads(read_text(file, "manifest")), _Manifest)
    except BadGoldenError:
        raise
    except Exception as error:
        raise BadGoldenError(
            f"{path.name} cannot be read: {error}. Restore it from git, or record the case again."
        ) from error


def _version(path: Path) -> int:
    with contextlib.suppress(Exception), h5py.File(path, "r", locking=False) as file:
        return int(file.attrs["format_version"])
    return 0


def _require_hdf5(path: Path, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise BadGoldenError(f"{path.name} is a Git LFS pointer. Run `git lfs pull`.")
    if b"<<<<<<< " in start:
        raise BadGoldenError(
            f"{path.name} holds merge-conflict markers. Take either side, then record the case."
        )
    if not start.startswith(_HDF5_SIGNATURE):
        raise ValueError("it is not an HDF5 file")
