"""`setup`: installs the reference for a project that has no TensorFlow."""

import importlib.util
import shutil
import sys

from xla_golden.backends import registry
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands import _uv
from xla_golden.commands._environments import NUMPY_FOR_TENSORFLOW, installed_version
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.workers import temporary

#: A record imports these from the reference's folder, and a check from the user's environment.
_SHARED = ("ml_dtypes", "keras")


def command() -> None:
    """Install XLA's interpreter, which `record` needs, outside your environment.

    It comes with TensorFlow, which goes into xla-golden's cache. Run it again to upgrade that.
    """
    with output.progress_bar() as progress:
        if importlib.util.find_spec("tensorflow") is None:
            progress("Installing the reference", 0, 0)
            _install()
        progress("Loading the interpreter (its first use builds it)", 0, 0)
        with Runner(options.settings_with()) as runner:
            runner.require_interpreter()
    output.show("The reference is ready. Next, run: xla-golden record")


def _install() -> None:
    """Installs aside and then renames, so that an interruption leaves the earlier one."""
    folder = registry.reference_folder()
    pins = [f"{name}=={version}" for name in _SHARED if (version := installed_version(name))]
    pins.append(f"{NUMPY_FOR_TENSORFLOW},<={installed_version('numpy')}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with temporary.folder(folder.parent) as scratch:
            place = "--python", sys.executable, "--target", str(scratch / "new")
            _uv.run("pip", "install", *place, "--compile-bytecode", "tensorflow>=2.19", *pins)
            shutil.rmtree(folder, ignore_errors=True)
            (scratch / "new").rename(folder)
    except OSError as error:
        raise UsageError(
            f"Cannot install into {folder}: {error}. Set XLA_GOLDEN_CACHE to a folder with room."
        ) from error
    except _uv.UvError as error:
        raise UsageError(
            f"uv cannot install TensorFlow for this Python, beside {', '.join(pins)}. Check the "
            f"package index, or use a Python that TensorFlow supports.\n{error}"
        ) from error
