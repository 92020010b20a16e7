"""Prints the path of a Python that can install the newest release of a package."""

import sys

from xla_golden.commands import _uv
from xla_golden.errors import UsageError

try:
    print(_uv.python_that_takes(f"{sys.argv[1]}=={_uv.newest(sys.argv[1], prereleases=False)}"))
except UsageError as error:
    sys.exit(str(error))
