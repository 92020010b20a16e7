"""`init`."""

import enum
import os
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.init import project
from xla_golden.commands.init.request import ModelRequest
from xla_golden.errors import UsageError
from xla_golden.reports.text import printable


class Weights(enum.StrEnum):
    stored = enum.auto()
    generated = enum.auto()
    file = enum.auto()


def command(
    model: Annotated[
        Path | None, typer.Argument(help="A .keras file, a Keras .h5 file or a SavedModel.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The case file's name.")] = None,
    shape: Annotated[
        list[str] | None, typer.Option(help="An input's sizes, as NAME=2,64,64,3. Repeatable.")
    ] = None,
    inputs: Annotated[Path | None, typer.Option(help="Read inputs from a .npy or .npz.")] = None,
    signature: Annotated[str | None, typer.Option(help="Which of a SavedModel's.")] = None,
    imports: Annotated[
        list[str] | None, typer.Option("--import", help="A module that defines custom layers.")
    ] = None,
    unsafe: Annotated[bool, typer.Option("--unsafe", help="Turn Keras' safe mode off.")] = False,
    weights: Annotated[
        Weights | None, typer.Option(help="Where they are kept. By default, file above 5 MB.")
    ] = None,
    workflow: Annotated[bool, typer.Option("--workflow", help="Add a GitHub workflow.")] = False,
) -> None:
    """Set a project up, with an example case or the case for MODEL. Overwrites nothing."""
    if model is None and (name or shape or inputs or signature or imports or unsafe or weights):
        raise UsageError("Those options describe a model. Name its file: xla-golden init MODEL")
    request = None
    if model:
        request = ModelRequest(
            model.absolute(),
            name,
            dict(map(_sizes, shape or ())),
            inputs and inputs.absolute(),
            signature,
            tuple(imports or ()),
            unsafe,
            weights and weights.value,
        )
    with output.progress_bar() as progress:
        progress("Looking into the model" if model else "Writing", 0, 0)
        done = project.initialize(settings := options.settings_with(), request, workflow)
    for what, path in done:
        output.show(printable(f"{what:10} {os.path.relpath(path)}"))
    for each in project.still_ignored(settings):
        output.show(printable(f"{'warning':10} {each.message}. {each.remedy}"))
    output.show("Next, run: xla-golden record")


def _sizes(given: str) -> tuple[str, list[int]]:
    name, _, sizes = given.rpartition("=")
    parts = sizes.strip("()[] ").replace("x", ",").split(",")
    if not all(part.strip().isdecimal() for part in parts):
        raise UsageError(f"--shape {given} is not NAME=SIZES, such as image=2,64,64,3.")
    return name, list(map(int, parts))
