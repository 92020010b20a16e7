"""Python environments, each with one build of a compiler."""

import contextlib
import fcntl
import hashlib
import importlib.metadata
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from xla_golden.cache.files import cache_folder
from xla_golden.commands._builds import uv
from xla_golden.commands._builds.build import INSTALLED, Build, Compiler, installed_version
from xla_golden.errors import UsageError
from xla_golden.workers import temporary

PACKAGE = Path(__file__).parents[2]
#: A check needs none of these.
_LEFT_OUT = ("uv", "pytest", "syrupy")
#: tf-nightly asks for keras-nightly, whose files would be mixed with those of Keras.
_NO_NIGHTLY_KERAS = 'keras-nightly; sys_platform == "none"\n'
_FINISHED = "finished"


class InstallError(UsageError):
    """A build does not install."""


def requirements(build: Build, extras: Sequence[str] = ()) -> list[str]:
    """Keras stays at the version in use unless `extras` names it, so that one thing changes."""
    own = [each for each in _dependencies() if _name(each) not in _LEFT_OUT]
    keras = installed_version("keras")
    theirs = not {"keras", "keras-nightly"}.isdisjoint(map(_name, extras))
    held = [] if theirs or build.compiler is Compiler.JAXLIB else [f"keras=={keras or '3.*'}"]
    return [*build.requirements(), *held, *own, *extras]


@contextlib.contextmanager
def python_for(build: Build, extras: Sequence[str], spare: Path | None = None) -> Iterator[Path]:
    """Gives the Python of an environment with this build, and keeps others from changing it.

    A new environment is cached. One for `nightly` or for a wheel's path is updated in place, so
    that a daily job fills no disk. With a `spare` folder, nothing is added to the cache: the
    build takes the place of the one that was last installed there.
    """
    if _is_in_use(build) and not extras:
        yield Path(sys.executable)
        return
    packages = requirements(build, extras)
    content = "\n".join([*packages, *map(_digest, [build.wheel or "", *extras])])
    folder = _folder(build, packages)
    if spare and not _holds(folder, content):
        folder = spare
    with contextlib.ExitStack() as stack:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(folder.with_name(f"{folder.name}.lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_SH)
            while not _holds(folder, content):
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _holds(folder, content):
                    _install(folder, build, packages, kept=folder != spare)
                    (folder / _FINISHED).write_text(content, "utf-8")
                fcntl.flock(lock, fcntl.LOCK_SH)
        except OSError as error:
            raise UsageError(
                f"Cannot build an environment in {folder.parent}: {error}. "
                "Set XLA_GOLDEN_CACHE to a folder with room."
            ) from error
        yield folder / "bin" / "python"


@contextlib.contextmanager
def spare_folder() -> Iterator[Path]:
    """Gives a place for builds that are needed once. The temporary folder may be too small."""
    with contextlib.ExitStack() as stack:
        try:
            _cache().mkdir(parents=True, exist_ok=True)
            parent = stack.enter_context(temporary.folder(_cache()))
        except OSError as error:
            raise UsageError(f"{error}. Set XLA_GOLDEN_CACHE to a writable folder.") from error
        yield Path(parent, "environment")


def _is_in_use(build: Build) -> bool:
    """The environment in use stands for its own version: it is what an upgrade starts from."""
    if build.alias == INSTALLED:
        return True
    own = installed_version(build.compiler.package(build.version.is_devrelease))
    return own == build.label  # which is not so for a wheel, or a flavour that the user chose


def _folder(build: Build, packages: Sequence[str]) -> Path:
    name = build.alias or str(build.version)
    others = packages[len(build.requirements()) :]
    identity = [sys.version, str(Path(sys.executable).resolve()), name, *build.flavours, *others]
    key = hashlib.sha256("\n".join(identity).encode()).hexdigest()[:12]
    return _cache() / f"{build.compiler}-{'wheel' if build.wheel else name}-{key}"


def _holds(folder: Path, content: str) -> bool:
    marker = folder / _FINISHED
    whole = marker.is_file() and (folder / "bin" / "python").exists()
    return whole and marker.read_text("utf-8") == content


def _install(folder: Path, build: Build, packages: Sequence[str], kept: bool) -> None:
    """Changes a finished environment, and otherwise starts anew."""
    python = str(folder / "bin" / "python")
    options = ["--exact", "--python", python, *["--compile-bytecode"] * kept]
    if build.alias or not kept:
        options.append("--no-cache")  # uv would keep a gigabyte or two of each for ever
    if not any(_name(each) == "keras-nightly" for each in packages):
        options += ["--override", str(folder / "overrides.txt")]
    if build.wheel:  # a rebuilt one has the same version
        options += ["--reinstall-package", _name(packages[0])]
    try:
        if (folder / _FINISHED).is_file() and Path(python).exists():
            (folder / _FINISHED).unlink()
        else:
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
            uv.run("venv", "--no-project", "--python", sys.executable, str(folder))
        (folder / "overrides.txt").write_text(_NO_NIGHTLY_KERAS)
        uv.run("pip", "install", *options, "--", *packages)
    except uv.UvError as error:
        shutil.rmtree(folder, ignore_errors=True)
        remedy = "Check that the version exists for this Python."
        if build.wheel:
            remedy = "Check that the wheel is for this Python, and give --with any that it needs."
        raise InstallError(f"uv cannot install {build}. {remedy}\n{error}") from error


def _digest(requirement: Path | str) -> str:
    """Tells a rebuilt wheel from the last one of its name. Empty for anything but a wheel."""
    if not str(requirement).endswith(".whl") or not Path(requirement).is_file():
        return ""
    with Path(requirement).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cache() -> Path:
    return cache_folder().absolute() / "environments"


def _dependencies() -> list[str]:
    """From the checkout that this runs from, or else from the installed package."""
    if (file := PACKAGE.parent / "pyproject.toml").is_file():
        project = tomllib.loads(file.read_text("utf-8")).get("project", {})
        if project.get("name") == "xla-golden":
            return sorted(project["dependencies"])
    if installed_version("xla-golden") is None:
        raise UsageError("xla-golden is neither installed nor in its checkout. Install it.")
    return sorted(r for r in importlib.metadata.requires("xla-golden") or () if "extra ==" not in r)


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0].lower().replace("_", "-")
