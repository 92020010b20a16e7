"""Starts to watch a framework as soon as the command has imported it. Imports none itself."""

import functools
import importlib
import os

from xla_golden.workers.imports import after_import

#: Names the folder that the command's processes write into.
SPOOL = "XLA_GOLDEN_SPOOL"
#: For each module, the one of ours whose `watch` is called after its import.
_WATCHERS = {"jax": "jax", "tensorflow": "tensorflow", "unittest": "places"}


def watch() -> None:
    for name, watcher in _WATCHERS.items() if SPOOL in os.environ else ():
        after_import(name, functools.partial(_start, watcher))


def _start(watcher: str) -> None:
    importlib.import_module(f"{__package__}.{watcher}").watch()
