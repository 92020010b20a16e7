"""Lets a case's file make a mesh of any size on a CPU."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import mesh_utils

from xla_golden.backends.pjrt import private


def provide() -> None:
    jax.make_mesh = _with_enough_devices(jax.make_mesh)
    mesh_utils.create_device_mesh = _with_enough_devices(mesh_utils.create_device_mesh)


def _with_enough_devices(make: Callable[..., Any]) -> Callable[..., Any]:
    """`make` takes the mesh's sizes first, and has the option `devices`."""

    @functools.wraps(make)
    def with_devices(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(make).bind(*arguments, **options).arguments
        count = math.prod(next(iter(given.values())))
        is_short = jax.default_backend() == "cpu" and count > jax.device_count()
        if is_short and given.get("devices") is None:
            given["devices"] = private.host_devices(count)
        return make(**given)

    return with_devices
