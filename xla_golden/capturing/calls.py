"""What both frameworks' watchers do with a call: they name it, and decide which data to keep."""

import contextlib
import functools
import math
import re
import sys
import threading
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from xla_golden.backends import flags
from xla_golden.capturing import lookalikes, places, spool
from xla_golden.capturing.spool import LeftOut, Seen
from xla_golden.errors import CaseError, XlaGoldenError
from xla_golden.frontends.captured import DIGEST, Compiled, Values
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import digest, seed_of
from xla_golden.workers.reads import INSTALLED

#: In a test, the values of an array of up to this many elements are stored.
SMALL = 1024
#: Of real values, those of this call in each test are taken. In the first, a state is often zeros.
LAST_CALL = 3
#: So few whole numbers, if they are below this, are sizes or axes, and no data.
_FEW, _LARGEST_SIZE = 4, 1 << 16
_PATH = re.compile(r"(?<![\w/])/[^\s'\"]+")
_thread = threading.local()
_logged_imports: set[str] = set()


def is_busy() -> bool:
    """Whether it is we who are calling the framework, and not the command."""
    return getattr(_thread, "busy", False)


@contextlib.contextmanager
def unnoticed(stem: str) -> Iterator[None]:
    """Keeps our own work from the command. If it fails, the program is left out with the reason."""
    _thread.busy = True
    try:
        # Only the main thread may change the filters, which all threads share.
        is_main = threading.current_thread() is threading.main_thread()
        quiet = warnings.catch_warnings(action="ignore") if is_main else contextlib.nullcontext()
        with quiet, np.errstate(all="ignore"):
            yield
    except Exception as error:
        kind = "" if isinstance(error, XlaGoldenError) else f"{type(error).__name__}: "
        problem = kind + str(error).strip().partition("\n")[0][:300]
        spool.log(Seen(stem, spool.digest(stem, problem), LeftOut.UNUSABLE, problem))
    finally:
        _thread.busy = False


@functools.cache
def own_flags() -> tuple[str, ...]:
    """Returns the XLA_FLAGS that the command has added, and that may change a program.

    XLA reads them once, so call it at the first program.
    """
    return flags.to_store(each for each in flags.in_force() if each not in spool.request().flags)


def stem_of(function: str) -> str:
    """A function's name has no dash, so that a variant's number can be told from it."""
    return places.current() + (
        re.sub(r"[\W_]+", "_", function, flags=re.ASCII).strip("_")[:80] or "f"
    )


def is_too_small(stem: str, ops: int) -> bool:
    return ops < spool.request().capture.min_ops and stem not in spool.request().recorded


def is_too_long(stem: str, ops_in_a_run: int) -> bool:
    return ops_in_a_run > spool.request().capture.max_ops and stem not in spool.request().recorded


def may_store(size: int = 0) -> bool:
    """Whether a golden may hold the real values of an array with so many elements."""
    return spool.request().capture.keep_data or (bool(places.current()) and size <= SMALL)


def must_leave_the_program(constant: Array) -> bool:
    """Whether a constant that is compiled in may be data, and has to become a parameter."""
    flat = constant.reshape(-1)
    if may_store(flat.size) and spool.request().capture.constants == "program":
        return False
    if flat.size < 2 or (flat == flat[0]).all():
        return False
    if dtypes.is_inexact(flat.dtype):
        return True
    whole = flat.astype(np.int64)
    is_range = flat.size > 2 and np.ptp(np.diff(whole)) == 0
    return not (is_range or (flat.size <= _FEW and abs(whole).max() < _LARGEST_SIZE))


def values_of(arrays: Arrays) -> Values:
    return {
        name: array if may_store(array.size) else lookalikes.like(array, name)
        for name, array in arrays.items()
    }


def constant_name(number: int) -> str:
    return f"constant.{number}"


def digests_of(constants: Mapping[str, Array]) -> Values:
    """A check runs on the golden's values, so only these can show that a constant has changed."""
    if spool.request().capture.constants == "data":
        return {}
    return {DIGEST + n: np.array(seed_of(digest(each)), np.int32) for n, each in constants.items()}


def structure_to_store(structure: str) -> str:
    """Its static fields may be data too, or paths, which differ in each run."""
    structure = _PATH.sub("…", structure)
    return structure if may_store() or not structure else f"digest {spool.digest(structure)}"


def is_new(key: str) -> bool:
    return not (spool.folder() / key).exists()


def keep_program(key: str, compiled: Compiled) -> None:
    for name in (*compiled.lowered.parameters, *compiled.lowered.results):
        if any(Path(*Path(each).parts[:2]).is_dir() for each in _PATH.findall(name)):
            raise CaseError("a key of its arguments or results is a path of this machine")
    spool.write(key, compiled)


def keep_first(
    stem: str,
    key: str,
    ops: int,
    arrays: Arrays,
    closed_over: Collection[str],
    xla_flags: tuple[str, ...],
) -> Seen:
    """Takes a program whose own file is written already.

    `closed_over` names the parameters that the user did not pass, and so takes for the program's.
    """
    if with_a_path := [each.partition("=")[0] for each in xla_flags if "/" in each]:
        raise CaseError(
            f"its flag {with_a_path[0]} has a path, which no golden may hold. Set that flag in "
            "XLA_FLAGS before you start xla-golden"
        )
    capture = spool.request().capture
    seen = Seen(
        stem, key, order=spool.next_order(), is_small=ops < capture.min_ops, flags=xla_flags
    )
    own = {name: arrays[name] for name in closed_over if capture.constants == "program"}
    hidden = {name: each for name, each in own.items() if not may_store(each.size)}
    values = values_of(arrays) | digests_of(hidden)
    spool.write(seen.file, (key, values, frozenset(own.keys() - hidden.keys())))
    spool.log(seen)
    _log_imports()
    return seen


def keep_later(seen: Seen, arrays: Arrays) -> None:
    floats = (each for each in arrays.values() if dtypes.is_inexact(each.dtype))
    if all(math.isfinite(np.abs(dtypes.widened(each)).sum()) for each in floats):
        spool.write(seen.file, (seen.key, values_of(arrays), frozenset()))


def _log_imports() -> None:
    names = sys.modules.keys() - _logged_imports
    _logged_imports.update(names)
    files = (str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__")) for name in names)
    own = (f for f in files if f.startswith(str(spool.request().root)))
    if found := tuple(file for file in own if not file.startswith(INSTALLED)):
        spool.log(spool.Imported(found))
