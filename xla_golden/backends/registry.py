"""The platforms by name: built in, from the settings, and from other packages."""

import functools
import importlib.metadata
import importlib.util
import json
import os
import pkgutil
import re
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from xla_golden.backends.base import Backend, Platform
from xla_golden.backends.cards import CARDS
from xla_golden.cache.files import cache_folder, digest
from xla_golden.cases import versions
from xla_golden.cases.declarations import ARCHITECTURES
from xla_golden.cases.frameworks import Framework, jax_target
from xla_golden.cases.settings import NAME, OfflineDevice, Plugin, Settings
from xla_golden.errors import UsageError, suggestion
from xla_golden.workers import protocol

#: Each entry is a `Platform` of the entry's own name.
ENTRY_POINTS = "xla_golden.platforms"

#: Where there is a TPU, importing JAX switches libtpu's telemetry on unless it is already set.
_NO_TELEMETRY = {"ENABLE_RUNTIME_UPTIME_TELEMETRY": "0"}
_TENSORFLOW = {
    **_NO_TELEMETRY,
    "TF_CPP_MIN_LOG_LEVEL": "1",
    # The same on every machine, so that results are; more than one, so that loops are split.
    "TF_NUM_INTRAOP_THREADS": "2",
    "TF_NUM_INTEROP_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",  # idle, its threads spin on the other workers' cores
    "JAX_PLATFORMS": "cpu",
}
#: JAX's own choice would load libtpu, which asks the network for a TPU. A backend picks anew.
_JAX = {**_NO_TELEMETRY, "JAX_PLATFORMS": "cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_INSTALL_TENSORFLOW = (
    "Run: pip install 'tensorflow>=2.19'. For JAX programs, which need only its interpreter, run "
    "this instead: xla-golden setup"
)
_PJRT = "xla_golden.backends.pjrt"

CPU = Platform(
    "cpu",
    "xla_golden.backends.tensorflow:cpu",
    traces=True,
    preload=("xla_golden.frontends.tensorflow.preload", "xla_golden.backends.tensorflow"),
    # With a card in sight, TensorFlow would put a builder's variables on it.
    environment={**_TENSORFLOW, "CUDA_VISIBLE_DEVICES": "-1"},
    install=_INSTALL_TENSORFLOW,
    targets=tuple(f"cpu-{name}" for name in ARCHITECTURES),
)
GPU = replace(
    CPU,
    name="gpu",
    backend="xla_golden.backends.tensorflow:gpu",
    environment={**_TENSORFLOW, "TF_FORCE_GPU_ALLOW_GROWTH": "true"},  # workers share the card
    uses_gpu=True,
    targets=("gpu-*",),
)
INTERPRETER = replace(
    CPU,
    name="interpreter",
    backend="xla_golden.reference.interpreter:Interpreter",
    traces=False,
    takes_flags=False,
    targets=(),
)
#: For `xla_snapshot`, which runs in the test's own process.
CPU_IN_PROCESS = replace(CPU, backend="xla_golden.backends.tensorflow:cpu_without_dumps")
PJRT_CPU = Platform(
    "pjrt-cpu",
    f"{_PJRT}.backend:cpu",
    preload=(f"{_PJRT}.backend",),
    environment=_JAX,
    install="Run: pip install 'xla-golden[pjrt]'",
    targets=tuple(f"pjrt-cpu-{name}" for name in ARCHITECTURES),
    partitions=True,
)
_BUILT_IN = (
    CPU,
    GPU,
    INTERPRETER,
    PJRT_CPU,
    replace(
        PJRT_CPU,
        name="pjrt-gpu",
        backend=f"{_PJRT}.backend:gpu",
        targets=("pjrt-gpu-*",),
        uses_gpu=True,
    ),
    replace(
        PJRT_CPU,
        name="pjrt-tpu",
        backend=f"{_PJRT}.backend:tpu",
        exclusive=True,
        targets=("pjrt-tpu*",),
    ),
    replace(PJRT_CPU, name="aot-cpu", backend=f"{_PJRT}.aot:AheadOfTime", partitions=False),
)
#: `cpu` and `gpu` as they are for JAX programs.
_CPU_FOR_JAX = Platform(
    "cpu",
    "xla_golden.backends.jax:cpu",
    traces=True,
    preload=("xla_golden.frontends.jax.preload", "xla_golden.backends.jax"),
    # From a persistent cache, an older executable would run in place of the one under test.
    environment={**CPU.environment, **_JAX, "JAX_ENABLE_COMPILATION_CACHE": "false"},
    install=PJRT_CPU.install,
    targets=tuple(map(jax_target, CPU.targets)),
    framework=Framework.JAX,
)
_GPU_FOR_JAX = replace(
    _CPU_FOR_JAX,
    name="gpu",
    backend="xla_golden.backends.jax:gpu",
    environment={**GPU.environment, **_JAX, "JAX_ENABLE_COMPILATION_CACHE": "false"},
    targets=tuple(map(jax_target, GPU.targets)),
    uses_gpu=True,
)
_started: dict[str, Backend] = {}
_OFFLINE = {"h100": OfflineDevice("gpu", "h100"), "tpu-v5e": OfflineDevice("tpu", "v5e:2x2")}


def names(settings: Settings | None = None) -> list[str]:
    """Loads no other package, so a broken one troubles only those who ask for it."""
    return list(dict.fromkeys([*_own(settings), *_entry_points()]))


def target_patterns(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Returns, by platform, globs for the names that its target can have."""
    patterns: dict[str, tuple[str, ...]] = {name: (f"{name}*",) for name in _entry_points()}
    for name, own in _own(settings).items():
        if isinstance(own, Platform):
            patterns[name] = own.targets
        else:
            patterns[name] = (f"{name}-*" if isinstance(own, Plugin) else name,)
    return patterns


def platform_named(name: str, settings: Settings | None = None) -> Platform:
    own, added = _own(settings), _entry_points()
    if name in own and name in added:
        raise UsageError(
            f"The platform '{name}' is xla-golden's own, and {added[name].value} claims that name "
            "too. Rename its entry point, or uninstall it."
        )
    if name in added:
        return _loaded(added[name])
    if name not in own:
        raise UsageError(f"There is no platform '{name}'. {suggestion(name, names(settings))}")
    found = own[name]
    if isinstance(found, Plugin):
        assert settings is not None
        return _plugin(name, found, settings)
    return found if isinstance(found, Platform) else _offline(name, found, settings)


def for_framework(platform: Platform, framework: Framework) -> Platform:
    """Returns `cpu` or `gpu` with that framework's XLA, and any other platform as it is."""
    for tensorflow, jax in ((CPU, _CPU_FOR_JAX), (GPU, _GPU_FOR_JAX)):
        if platform.name == tensorflow.name and platform.framework is not framework:
            return jax if framework is Framework.JAX else tensorflow
    return platform


def reference_folder() -> Path:
    """Returns where `setup` puts TensorFlow, for the environment in use."""
    return cache_folder().absolute() / "references" / digest(os.fsencode(sys.prefix))[:12]


def environment_of(platform: Platform) -> dict[str, str]:
    """Returns its workers' variables. Without a TensorFlow of the user's, they get `setup`'s."""
    environment = dict(platform.environment)
    if platform.preload == CPU.preload and not importlib.util.find_spec("tensorflow"):
        paths = str(reference_folder()), os.environ.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


def start(platform: Platform) -> Backend:
    """Imports the platform's compiler, so it belongs in a worker. That starts each only once."""
    if protocol.channel is None:
        return _start(platform)
    if repr(platform) not in _started:
        _started[repr(platform)] = _start(platform)
    return _started[repr(platform)]


def _start(platform: Platform) -> Backend:
    try:
        if platform.preload == CPU.preload:
            _require_recent_tensorflow()
        backend: Backend = pkgutil.resolve_name(platform.backend)(*platform.arguments)
    except ImportError as error:
        advice = platform.install
        frames = traceback.extract_tb(error.__traceback__)
        if error.name != "tensorflow" and any("keras/src/backend/" in f.filename for f in frames):
            advice = (
                "Keras' backend is missing. Set KERAS_BACKEND=tensorflow, or install JAX for jax."
            )
        raise UsageError(
            f"Platform '{platform.name}' is not available: {error}. {advice}"
        ) from error
    return backend


def _require_recent_tensorflow() -> None:
    """It is the user's own choice, so no installer has checked its version."""
    version = importlib.import_module("tensorflow").__version__
    if not versions.contains(">=2.19", f"tensorflow {version}"):
        raise ImportError(f"TensorFlow {version} is too old")


def _own(settings: Settings | None) -> dict[str, Platform | OfflineDevice | Plugin]:
    devices = {**_OFFLINE, **(settings.offline if settings else {})}
    return {
        **{platform.name: platform for platform in _BUILT_IN},
        **{f"offline-{name}": device for name, device in devices.items()},
        **{f"pjrt-{name}": each for name, each in (settings.plugins if settings else {}).items()},
    }


def _offline(name: str, device: OfflineDevice, settings: Settings | None) -> Platform:
    return replace(
        PJRT_CPU,
        name=name,
        backend=f"{_PJRT}.offline:{device.kind}",
        arguments=(name, _description(name, device, settings)),
        install="Run: pip install 'xla-golden[offline]'",
    )


def _plugin(name: str, plugin: Plugin, settings: Settings) -> Platform:
    library = settings.root / os.path.expandvars(os.path.expanduser(plugin.library))  # noqa: PTH111
    if not library.is_file():
        raise UsageError(
            f"Platform '{name}' is not available: there is no file {library}. Build it, or correct "
            "its path in [tool.xla-golden.plugins]."
        )
    device, status = plugin.offline, library.stat()
    described = (device.kind, _description(name, device, settings)) if device else ("", "")
    options = json.dumps(plugin.options)
    return replace(
        PJRT_CPU,
        name=name,
        backend=f"{_PJRT}.plugin:load",
        arguments=(name, str(library), options, plugin.precision or "", *described),
        exclusive=plugin.exclusive,
        build=f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}",
    )


def _description(name: str, device: OfflineDevice, settings: Settings | None) -> str:
    """A TPU's topology, or a GPU's target config."""
    description = device.description
    if device.kind == "gpu" and description in CARDS:
        description = CARDS[description].target_config()
    elif device.kind == "gpu":
        assert settings is not None
        try:
            description = (settings.root / description).read_text(errors="replace")
        except OSError as error:
            raise UsageError(
                f"Platform '{name}': '{description}' is neither a known card nor a file with a "
                f"target config. {suggestion(description, CARDS)}"
            ) from error
    return description


@functools.cache
def _entry_points() -> dict[str, importlib.metadata.EntryPoint]:
    return {entry.name: entry for entry in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def _loaded(entry: importlib.metadata.EntryPoint) -> Platform:
    try:
        platform = entry.load()
    except Exception as error:
        raise UsageError(
            f"Platform '{entry.name}' is not available: {entry.value} raised "
            f"{type(error).__name__}: {error}. Repair or uninstall its package."
        ) from error
    named_well = re.fullmatch(NAME, entry.name)
    if not isinstance(platform, Platform) or platform.name != entry.name or not named_well:
        raise UsageError(
            f"The entry point {entry.value} must be an xla_golden.backends.base.Platform with "
            f"the entry's name, '{entry.name}', made of letters, digits, - and _."
        )
    return platform
