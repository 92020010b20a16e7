"""Models from their files: `.keras`, Keras' `.h5`, and SavedModel."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import h5py
import keras
import tensorflow as tf

from xla_golden.cases import versions
from xla_golden.cases.paths import beside_caller
from xla_golden.cases.program import GeneratedWeights, Program, WeightsInFile
from xla_golden.errors import CaseError
from xla_golden.frontends.model_files import signatures
from xla_golden.native import messages

PathLike = str | os.PathLike[str]
#: The first that applies `safe_mode` to `.h5` files.
_SAFE_KERAS = "3.11.3"
_UNSAFE = (
    "Loading it would run Python code from the file, which Keras' safe mode forbids. If you trust "
    "the file, pass --unsafe to `init`, or safe_mode=False."
)
_KERAS_2 = (
    "It was written by Keras 2. Where that Keras is installed, run "
    'tf.saved_model.save(keras.models.load_model(FILE), "exported"), and use that folder instead.'
)
_CUSTOM = (
    "If it has layers of your own, pass --import MODULE to `init` for the module that defines "
    "them, or custom_objects={...}."
)
_H5_OPERATORS = "An .h5 file cannot hold operators such as `x + y`: save the model as .keras."


class SavedFunction:
    """One signature of a SavedModel. Takes a dict of its inputs, or its only input."""

    def __init__(self, loaded: Any, function: Any) -> None:
        self._loaded, self._function = loaded, function  # the first keeps the variables alive
        self.specs: dict[str, Any] = dict(function.structured_input_signature[1])

    def __call__(self, inputs: Any = None) -> Any:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(self.specs, [] if inputs is None else [inputs], strict=True))
        return self._function(**inputs)


def load_model(
    path: PathLike,
    *,
    custom_objects: Mapping[str, Any] | None = None,
    safe_mode: bool = True,
    signature: str | None = None,
) -> Callable[..., Any]:
    """A Keras model, or a SavedModel's signature, for `Program`.

    A relative path is looked for beside the calling file, and then in the current folder.
    """
    file = beside_caller(path)
    if file.name == "saved_model.pb" or (file / "saved_model.pb").is_file():
        return _saved_function(file if file.is_dir() else file.parent, signature)
    if not file.exists():
        raise CaseError(f"There is no model at {path}. Check the path.")
    version = _keras_version(file)
    if safe_mode and not versions.contains(f">={_SAFE_KERAS}", f"keras {keras.__version__}"):
        raise CaseError(
            f"{file.name} was not loaded: Keras {keras.__version__} can run code from a model's "
            f"file even in safe mode. Run: pip install 'keras>={_SAFE_KERAS}'. Or, if you trust "
            "the file, pass --unsafe to `init`, or safe_mode=False."
        )
    try:
        model: Callable[..., Any] = keras.saving.load_model(
            file, custom_objects=custom_objects, compile=False, safe_mode=safe_mode
        )
    except Exception as error:
        cause = messages.summary(_root_cause(error), limit=200)
        raise CaseError(
            f"{file.name} cannot be loaded: {cause} {_advice(file, version, error)}"
        ) from error
    return model


def from_model(
    path: PathLike,
    inputs: Sequence[Any] | PathLike | None = None,
    *,
    weights: Literal["stored", "generated", "file"] | GeneratedWeights = "stored",
    custom_objects: Mapping[str, Any] | None = None,
    safe_mode: bool = True,
    signature: str | None = None,
) -> Program:
    """A program from a model's file.

    `inputs` is as for `Program`, or a `.npy` or `.npz` file; by default it is generated from the
    model's signature. With `weights="file"`, the golden holds only the weights' digests.
    """
    file = beside_caller(path)
    model = load_model(
        file, custom_objects=custom_objects, safe_mode=safe_mode, signature=signature
    )
    if inputs is None:
        inputs = signatures.generated_inputs(model, specs_of(model), {})
    elif isinstance(inputs, str | os.PathLike):
        inputs = signatures.inputs_from_file(specs_of(model), beside_caller(inputs))
    folder = file.parent if file.name == "saved_model.pb" else file
    return Program(model, inputs, weights=WeightsInFile(folder) if weights == "file" else weights)


def specs_of(model: Any) -> list[Any] | None:
    """The model's arguments, as nests of named `tf.TensorSpec`; None if its file does not say."""
    if isinstance(model, SavedFunction):
        named = {k: tf.TensorSpec(s.shape, s.dtype, k) for k, s in model.specs.items()}
        return [named] if len(named) > 1 else list(named.values())
    if getattr(model, "inputs", None):
        given = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return [keras.tree.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name), given)]
    shape = (model.get_build_config() or {}).get("input_shape")
    if isinstance(shape, list | tuple) and all(isinstance(size, int | None) for size in shape):
        return [tf.TensorSpec(shape, model.compute_dtype, "input")]
    return None


def _saved_function(folder: Path, signature: str | None) -> SavedFunction:
    try:
        loaded = tf.saved_model.load(str(folder))
    except Exception as error:
        cause = messages.summary(error, limit=200)
        raise CaseError(f"{folder.name} cannot be loaded: {cause} Export it again.") from error
    names = list(loaded.signatures)
    name = signature or (names[0] if len(names) == 1 else "serving_default")
    if name not in names:
        raise CaseError(
            f"{folder.name} has no signature '{name}'. "
            + (
                f"Choose one of {names} with --signature, or signature=."
                if names
                else "Export it with signatures=."
            )
        )
    return SavedFunction(loaded, loaded.signatures[name])


def _keras_version(file: Path) -> str:
    """Also refuses what is no model file at all, which Keras would call "not found"."""
    try:
        if file.is_dir():
            return str(json.loads((file / "metadata.json").read_bytes())["keras_version"])
        if zipfile.is_zipfile(file) and file.suffix == ".keras":
            with zipfile.ZipFile(file) as archive:
                return str(json.loads(archive.read("metadata.json"))["keras_version"])
        with h5py.File(file, "r") as stored:
            if "model_config" not in stored.attrs:
                raise CaseError(
                    f"{file.name} holds only weights. Save the whole model: model.save(...)."
                )
            if file.suffix not in (".h5", ".hdf5"):
                raise CaseError(f"{file.name} is in the HDF5 format. Rename it to end in .h5.")
            return str(tf.compat.as_str(stored.attrs.get("keras_version", "2")))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise CaseError(
            f"{file.name} is not a whole .keras file, Keras .h5 file or SavedModel folder. "
            "If it is a Git LFS pointer, run `git lfs pull`; else save the model again."
        ) from error


def _root_cause(error: BaseException) -> BaseException:
    while error.__context__ is not None:
        error = error.__context__
    return error


def _advice(file: Path, version: str, error: Exception) -> str:
    if "safe_mode" in str(error) or "safe_mode" in str(_root_cause(error)):
        return _UNSAFE
    if version.startswith("2"):
        return f"{_KERAS_2} {_CUSTOM}"
    return _CUSTOM if file.suffix == ".keras" else f"{_H5_OPERATORS} {_CUSTOM}"
