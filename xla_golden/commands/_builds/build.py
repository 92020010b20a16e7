"""A build of a compiler, as the command line names it: a version, `nightly` or a wheel."""

import enum
import importlib.metadata
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from xla_golden.backends import registry
from xla_golden.backends.base import Platform
from xla_golden.commands._builds import uv
from xla_golden.errors import UsageError

NIGHTLY, INSTALLED = "nightly", "installed"
_FLAVOUR = re.compile(r"(.*?)(?:\[([\w-]+)\])?\Z", re.DOTALL)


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

    def __str__(self) -> str:
        return f"{self.compiler.shown} {self.label}"

    def requirements(self) -> list[str]:
        """Returns what to install. The first is the compiler itself."""
        extras = f"[{','.join(self.flavours)}]" if self.flavours else ""
        name = self.compiler.package(self.version.is_devrelease)
        source = f"=={self.version}"
        if self.wheel:
            name, source = parse_wheel_filename(self.wheel.name)[0], f" @ {self.wheel.as_uri()}"
        if self.compiler is Compiler.TENSORFLOW:
            return [f"{name}{extras}{source}"]
        return [f"{name}{source}", f"jax{extras}{'' if self.wheel else source}"]

    def for_platforms(self, platforms: Sequence[Platform]) -> "Build":
        """Returns it in the flavours that these platforms need, unless one was chosen."""
        backends = (each.backend.removeprefix("xla_golden.backends.") for each in platforms)
        needed = sorted({_NEEDED_FLAVOURS[each] for each in backends if each in _NEEDED_FLAVOURS})
        return replace(self, flavours=self.flavours or tuple(needed))


def listed(texts: Sequence[str] | None) -> list[str]:
    """Splits the values of an option that takes commas and can be repeated."""
    return [each.strip() for text in texts or () for each in text.split(",")]


def named(compiler: Compiler, text: str) -> Build:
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


def between(older: Build, newer: Build, nights: bool) -> Iterator[Build]:
    """Yields the releases or the nightly builds between two builds, the newest first."""
    package, limit = older.compiler.package(nights), newer.version
    while limit > older.version:
        # "<2.22.0" would leave out the nights of 2.22.0.
        limits = f">{older.version.public},<={limit.public},!={limit.public}"
        if (found := uv.newest(package, limits, prereleases=nights)) is None:
            return
        if (limit := found).is_devrelease == nights:
            yield Build(older.compiler, found, str(found), flavours=older.flavours)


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
    found = uv.newest(package, "", prereleases=True)
    if found is None or not found.is_devrelease:
        remedy = _NO_NIGHTLY if compiler is Compiler.JAXLIB else "Name a version or a wheel."
        raise UsageError(
            f"The package index has no nightly build of {package} for this Python that is newer "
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
