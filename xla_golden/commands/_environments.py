"""Builds of TensorFlow and jaxlib: names them, and installs each in an environment with uv."""

import contextlib
import enum
import hashlib
import importlib.metadata
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from xla_golden.backends import registry
from xla_golden.backends.base import Platform
from xla_golden.cache.files import cache_folder
from xla_golden.commands import _uv
from xla_golden.errors import UsageError
from xla_golden.workers import temporary

NIGHTLY, INSTALLED = "nightly", "installed"
_FLAVOUR = re.compile(r"(.*?)(?:\[([\w-]+)\])?\Z", re.DOTALL)
PACKAGE = Path(__file__).parents[1]
#: A check needs none of these.
_LEFT_OUT = ("uv", "pytest", "syrupy")
#: tf-nightly asks for keras-nightly, whose files would be mixed with those of Keras.
_NO_NIGHTLY_KERAS = 'keras-nightly; sys_platform == "none"\n'
_FINISHED = "finished"
#: TensorFlow 2.22 and earlier cannot be imported with a later one, and do not say so.
NUMPY_FOR_TENSORFLOW = "numpy<2.6"


class Compiler(enum.StrEnum):
    """A package that ships XLA. Its name is also that of its option."""

    TENSORFLOW = "tensorflow"
    JAXLIB = "jaxlib"

    @classmethod
    def of(cls, platform: Platform) -> "Compiler":
        return cls.TENSORFLOW if platform.preload == registry.CPU.preload else cls.JAXLIB

    @property
    def shown(self) -> str:
        return "TensorFlow" if self is Compiler.TENSORFLOW else "jaxlib"

    @property
    def default_platform(self) -> str:
        return "cpu" if self is Compiler.TENSORFLOW else "pjrt-cpu"

    def package(self, nightly: bool) -> str:
        return "tf-nightly" if self is Compiler.TENSORFLOW and nightly else self.value


_OLDEST = {Compiler.TENSORFLOW: (2, 19), Compiler.JAXLIB: (0, 10)}
#: The packages that hold each compiler, as a wheel's name starts.
_PACKAGES = {
    Compiler.TENSORFLOW: ("tensorflow", "tensorflow-cpu", "tf-nightly", "tf-nightly-cpu"),
    Compiler.JAXLIB: ("jaxlib",),
}
#: The flavour without which a platform cannot start, by the platform's backend.
_NEEDED_FLAVOURS = {
    "tensorflow:gpu": "and-cuda",
    "pjrt.backend:gpu": "cuda12",
    "pjrt.backend:tpu": "tpu",
    "pjrt.offline:gpu": "cuda12",
    "pjrt.offline:tpu": "tpu",
}
_NO_NIGHTLY = (
    "JAX keeps its nightly builds in an index of its own, which its installation guide names: "
    "set UV_INDEX to that."
)


@dataclass(frozen=True)
class Build:
    compiler: Compiler
    version: Version
    #: How reports name it.
    label: str
    wheel: Path | None = None
    #: Extras of TensorFlow's package or of JAX's, such as "and-cuda".
    flavours: tuple[str, ...] = ()
    #: The name that it was asked for by, if that stands for another build tomorrow.
    alias: str = ""
    #: Whether its platforms trace the cases, which may then need the other framework too.
    traces: bool = False

    def __str__(self) -> str:
        return f"{self.compiler.shown} {self.label}"

    @property
    def package(self) -> str:
        if self.wheel:
            return parse_wheel_filename(self.wheel.name)[0]
        return self.compiler.package(self.version.is_devrelease)

    @property
    def is_installed(self) -> bool:
        """The label is no bare version for a wheel, or for a flavour that the user chose."""
        return self.alias == INSTALLED or installed_version(self.package) == self.label

    def requirements(self) -> list[str]:
        """Returns what to install. The first is the compiler itself."""
        extras = f"[{','.join(self.flavours)}]" if self.flavours else ""
        source = f" @ {self.wheel.as_uri()}" if self.wheel else f"=={self.version}"
        if self.compiler is Compiler.TENSORFLOW:
            return [f"{self.package}{extras}{source}"]
        return [f"{self.package}{source}", f"jax{extras}{'' if self.wheel else source}"]

    def for_platforms(self, platforms: Sequence[Platform]) -> "Build":
        """Returns it in the flavours that these platforms need, unless one was chosen."""
        backends = (each.backend.removeprefix("xla_golden.backends.") for each in platforms)
        needed = sorted({_NEEDED_FLAVOURS[each] for each in backends if each in _NEEDED_FLAVOURS})
        traces = any(each.traces for each in platforms)
        return replace(self, flavours=self.flavours or tuple(needed), traces=traces)


def split_commas(texts: Sequence[str] | None) -> list[str]:
    """Splits the values of an option that takes commas and can be repeated."""
    return [each.strip() for text in texts or () for each in text.split(",")]


def parse_build(compiler: Compiler, text: str) -> Build:
    """Reads one build's name. For `nightly`, it asks the package index for the newest."""
    name, flavour = _FLAVOUR.findall(text)[0]
    if name.endswith(".whl"):
        build = _of_wheel(compiler, Path(name).expanduser())
    elif name == INSTALLED:
        if (version := installed(compiler)) is None:
            raise UsageError(f"{compiler.shown} is not installed here. Name a version instead.")
        build = Build(compiler, version, str(version), alias=INSTALLED)
    else:
        version = _newest_night(compiler) if name == NIGHTLY else _version(compiler, name)
        build = Build(compiler, version, str(version), alias=NIGHTLY if name == NIGHTLY else "")
    if build.version.release[:2] < (oldest := _OLDEST[compiler]):
        raise UsageError(f"{build} is too old. Choose {oldest[0]}.{oldest[1]}.0 or later.")
    if flavour:
        return replace(build, flavours=(flavour,), label=f"{build.label}[{flavour}]")
    return build


def builds_between(older: Build, newer: Build, nights: bool) -> Iterator[Build]:
    """Yields the releases or the nightly builds between two builds, the newest first."""
    package, limit = older.compiler.package(nights), newer.version
    while limit > older.version:
        # "<2.22.0" would leave out the nights of 2.22.0.
        limits = f">{older.version.public},<={limit.public},!={limit.public}"
        if (found := _uv.newest(package, limits, prereleases=nights)) is None:
            return
        if (limit := found).is_devrelease == nights:
            yield replace(older, version=found, label=str(found), wheel=None, alias="")


def installed(compiler: Compiler) -> Version | None:
    found = filter(None, map(installed_version, _PACKAGES[compiler]))
    return next(map(Version, found), None)


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _version(compiler: Compiler, text: str) -> Version:
    try:
        if len((version := Version(text)).release) >= 3:
            return version
    except InvalidVersion:
        pass
    example = "2.22.0" if compiler is Compiler.TENSORFLOW else "0.10.2"
    raise UsageError(
        f"--{compiler} takes versions such as {example}, '{NIGHTLY}', '{INSTALLED}' and the paths "
        f"of wheels, not '{text}'."
    )


def _newest_night(compiler: Compiler) -> Version:
    package = compiler.package(nightly=True)
    found = _uv.newest(package)
    if found is None or not found.is_devrelease:
        remedy = _NO_NIGHTLY if compiler is Compiler.JAXLIB else "Name a version or a wheel."
        raise UsageError(
            f"The package index has no nightly build of {package} that is newer "
            f"than its releases. {remedy}"
        )
    return found


def _of_wheel(compiler: Compiler, path: Path) -> Build:
    if not path.is_file():
        raise UsageError(f"There is no wheel {path}. Build it, or correct its path.")
    try:
        package, version, *_ = parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise UsageError(f"{error}. Give the wheel the name that its build gave it.") from error
    if package not in _PACKAGES[compiler]:
        raise UsageError(f"--{compiler} needs a wheel of {compiler.shown}, and not of {package}.")
    return Build(compiler, version, str(path), path.resolve(), alias=str(path.resolve()))


def requirements(build: Build, extras: Sequence[str] = ()) -> list[str]:
    """Keras stays at the version in use unless `extras` names it, so that one thing changes."""
    own = [each for each in _dependencies() if _name(each) not in _LEFT_OUT]
    keras = installed_version("keras")
    theirs = not {"keras", "keras-nightly"}.isdisjoint(map(_name, extras))
    held = [] if theirs or build.compiler is Compiler.JAXLIB else [f"keras=={keras or '3.*'}"]
    if build.compiler is Compiler.TENSORFLOW and build.version.release < (2, 23):
        held.append(NUMPY_FOR_TENSORFLOW)
    return [*build.requirements(), *held, *own, *extras]


@contextlib.contextmanager
def python_for(build: Build, extras: Sequence[str], spare: Path | None = None) -> Iterator[Path]:
    """Gives the Python of an environment with this build, and keeps others from changing it.

    A new environment is cached. One for `nightly` or for a wheel's path is updated in place, so
    that a daily job fills no disk. With a `spare` folder, nothing is added to the cache: the
    build takes the place of the one that was last installed there.
    """
    from filelock import FileLock  # slow to import

    packages = requirements(build, extras)
    digests = [_digest(each) for each in (build.wheel or "", *extras)]
    content = "\n".join([*packages, *digests])
    folder = _folder(build, packages)
    if spare and not _holds(folder, content):
        folder = spare
    with contextlib.ExitStack() as lock:
        with _in_the_cache():
            lock.enter_context(FileLock(f"{folder}.lock"))
            if not _holds(folder, content):
                _install(folder, build, packages, kept=folder != spare)
                (folder / _FINISHED).write_text(content, "utf-8")
        if not (build.alias or any(digests)):
            lock.close()  # this one never changes again, so runs can share it
        yield folder / "bin" / "python"


@contextlib.contextmanager
def spare_folder() -> Iterator[Path]:
    """Gives a place for builds that are needed once. The temporary folder may be too small."""
    with contextlib.ExitStack() as stack:
        with _in_the_cache():
            parent = stack.enter_context(temporary.folder(_cache()))
        yield parent / "environment"


@contextlib.contextmanager
def _in_the_cache() -> Iterator[None]:
    try:
        _cache().mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot build an environment in {_cache()}: {error}. "
            "Set XLA_GOLDEN_CACHE to a writable folder with room."
        ) from error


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
        options += ["--reinstall-package", build.package]
    try:
        base = _uv.python_that_takes(packages[0])
        if (folder / _FINISHED).is_file() and Path(python).resolve() == Path(base).resolve():
            (folder / _FINISHED).unlink()
        else:
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
            _uv.run("venv", "--no-project", "--python", base, str(folder))
        (folder / "overrides.txt").write_text(_NO_NIGHTLY_KERAS)
        _uv.run("pip", "install", *options, "--", *packages)
    except _uv.UvError as error:
        shutil.rmtree(folder, ignore_errors=True)
        if build.wheel:
            remedy = "Check that the wheel is for this machine, and give --with any that it needs."
        elif _uv.newest(build.package, f"=={build.version}"):  # raises if the index is out of reach
            remedy = "The package index has it, but not all that goes with it."
        else:
            remedy = "The package index has no such version."
        raise UsageError(f"uv cannot install {build}. {remedy}\n{error}") from error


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
