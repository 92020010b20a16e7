"""Acts on a library once it is imported, without importing it."""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any


def after_import(name: str, action: Callable[[], object]) -> None:
    """Calls `action` now if the module is imported, and else as soon as it is."""
    if sys.modules.get(name):
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action))


class _Finder:
    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action, self._searching = name, action, False

    def find_spec(self, name: str, *_: object) -> Any:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                self._action()

            spec.loader.exec_module = execute_and_act
        return spec
