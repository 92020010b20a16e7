"""Builds a C++ binding on first use, once per TensorFlow build."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from xla_golden.cache.files import cache_folder
from xla_golden.errors import UsageError

#: A generous time limit for a build.
BUILD_SECONDS = 900.0
_HERE = Path(__file__).parent
#: Globs in the wheel's `include/external`. From 2.23 on, a name starts with its Bazel module.
_VENDORED_HEADERS = (
    "*highwayhash",
    "*farmhash_archive/src",
    "*llvm-project/llvm/include",
    "*llvm-project/mlir/include",
    "*ml_dtypes_py",
    "protobuf+/third_party/utf8_range",
)
#: XLA moves its passes between these folders, so a binding includes a pass by its file name alone.
_FOLDERS_OF_PASSES = (
    "xla/hlo/transforms/expanders",
    "xla/hlo/transforms/simplifiers",
    "xla/hlo/transforms",
    "xla/service",
)
#: Among TensorFlow's compile flags if it is built against libc++, which takes clang.
_LIBCXX = "-stdlib=libc++"
#: The library that holds most of XLA, and how to link it.
if sys.platform == "darwin":
    _TENSORFLOW_CC, _LINK_CC = "libtensorflow_cc.2.dylib", ["-ltensorflow_cc.2"]
else:
    _TENSORFLOW_CC = "libtensorflow_cc.so.2"
    # The linker would drop a library of which only weak symbols are used.
    _LINK_CC = ["-Wl,--push-state,--no-as-needed", f"-l:{_TENSORFLOW_CC}", "-Wl,--pop-state"]


def library_path(source: Path) -> Path:
    """Where the binding for this TensorFlow build is cached; it may not exist yet."""
    import tensorflow as tf

    # The size tells apart the tensorflow and tensorflow-cpu wheels of one version.
    size = (Path(tf.sysconfig.get_lib()) / _TENSORFLOW_CC).stat().st_size
    identity = f"{tf.version.GIT_VERSION} {size} {os.uname().machine}".encode()
    sources = [source, *sorted({*_HERE.glob("*.h"), *source.parent.rglob("*.h")})]
    key = hashlib.sha256(identity + b"".join(each.read_bytes() for each in sources))
    return cache_folder() / f"{source.stem}-{tf.__version__}-{key.hexdigest()[:16]}.so"


def ensure_built(source: Path) -> Path:
    """The cached binding. Of several processes that miss it at once, one builds and all wait."""
    library = library_path(source)
    if library.exists():
        return library
    from filelock import FileLock  # slow to import

    compiler = _compiler()
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):
            if not library.exists():
                _compile(compiler, source, library)
    except OSError as error:
        raise UsageError(
            f"Cannot build the interpreter in {library.parent}: {error}. "
            "Set XLA_GOLDEN_CACHE to a writable folder."
        ) from error
    return library


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    usual = [["clang++"]] if _uses_libcxx() else [["c++"], ["g++"], ["clang++"]]
    for command in [chosen] if chosen else usual:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names '{chosen[0]}', which was not found" if chosen else "none is on PATH"
    raise UsageError(
        f"Running XLA's interpreter needs {'clang++' if _uses_libcxx() else 'a C++ compiler'} "
        f"once, and {missing}. {_what_to_install()} or point CXX at one. `check` needs none."
    )


def _uses_libcxx() -> bool:
    import tensorflow as tf

    return _LIBCXX in tf.sysconfig.get_compile_flags()


def _what_to_install() -> str:
    if sys.platform == "darwin":
        return "Install Apple's command line tools (xcode-select --install)"
    if _uses_libcxx():
        return "Install clang and libc++, version 16 or later (apt install clang libc++-dev)"
    return "Install g++ 10 or later (apt install g++, or dnf install gcc-c++)"


def _compile(compiler: list[str], source: Path, library: Path) -> None:
    import tensorflow as tf

    partial = library.with_suffix(".partial")  # the lock allows one builder at a time
    external = Path(tf.sysconfig.get_include()) / "external"
    command = [
        *compiler,
        *("-O2", "-DNDEBUG", "-shared", "-fPIC", "-w", "-fno-strict-aliasing"),
        # Loops are vectorized, but every operation still rounds as it is written.
        *("-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
        *tf.sysconfig.get_compile_flags(),
        *(f"-I{folder}" for pattern in _VENDORED_HEADERS for folder in external.glob(pattern)),
        *(f"-iquote{external.parent / folder}" for folder in _FOLDERS_OF_PASSES),
        f"-I{_HERE}",
        str(source),
        *("-o", str(partial)),
        # No run path: both libraries are already loaded, wherever TensorFlow is installed.
        *tf.sysconfig.get_link_flags(),
        *_LINK_CC,
        # TensorFlow exports its own copy of libc++, and a second one would be mixed with it.
        *(["-nostdlib++"] if _uses_libcxx() else []),
    ]
    try:
        built = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if built.returncode:
            lines = built.stderr.splitlines()
            errors = [line for line in lines if "error" in line] or lines
            raise UsageError(
                f"The C++ compiler '{compiler[0]}' could not build the interpreter for TensorFlow "
                f"{tf.__version__}. {_what_to_install()}; CXX chooses among compilers. If that is "
                "done, this TensorFlow may be too new: 2.19 to 2.22 work.\n"
                + "\n".join(errors[:10])
            )
        partial.replace(library)
    finally:
        partial.unlink(missing_ok=True)
