"""Python imports this as it starts, since a capture puts this folder on PYTHONPATH."""

import importlib
import os
import sys

_HERE = os.path.dirname(__file__)  # noqa: PTH120 (every process would pay for pathlib)
sys.path[:] = [each for each in sys.path if each != _HERE]
if sys.version_info >= (3, 11):  # noqa: UP036 (the command may start any Python)
    # By its path, since the package may not be installed for this Python.
    sys.path.insert(0, _HERE.rsplit(os.sep, 3)[0])
    importlib.import_module("xla_golden")
    del sys.path[0]
    importlib.import_module("xla_golden.capturing.imports").watch()

_ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)  # the one that this file hides
except ModuleNotFoundError as error:
    sys.modules[__name__] = _ours
    if error.name != __name__:
        raise
