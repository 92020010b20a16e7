"""Starts to watch a framework as soon as the command has imported it. Imports none itself."""

import importlib
import importlib.util
import os
import sys
from typing import Any

#: Names the folder that the command's processes write into.
SPOOL = "XLA_GOLDEN_SPOOL"
#: For each module, the one of ours whose `watch` is called after its import.
_WATCHERS = {"jax": "jax", "tensorflow": "tensorflow", "unittest": "places"}


def watch() -> None:
    if SPOOL in os.environ:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, *_: object) -> Any:
        if name not in _WATCHERS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                importlib.import_module(f"{__package__}.{_WATCHERS[name]}").watch()

            spec.loader.exec_module = execute_and_watch
        return spec
