"""Jobs that need a process in which no device has been started."""

import contextlib
import os
import sys
import time
import types
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import xla_golden as xg
from xla_golden.backends import flags, registry
from xla_golden.errors import UsageError

held = []


def count_holders(folder, crash):
    """Yields how many such workers are alive. Like one with a device open, it is slow to exit."""
    Path(folder, f"{os.getpid()}.pid").touch()
    yield sum(psutil.pid_exists(int(each.stem)) for each in Path(folder).glob("*.pid"))
    held.append(np.ones(2 * 10**7))
    time.sleep(0.1)
    if crash:
        os.kill(os.getpid(), 9)


def gpu_settings(platform):
    """Yields the flags and the share of memory with which the framework would open a card."""
    if platform.backend.endswith("tensorflow:gpu"):
        import tensorflow as tf
        from tensorflow.python.eager import context

        with (
            mock.patch.object(tf.config, "list_physical_devices", return_value=["a card"]),
            mock.patch.object(tf.config.experimental, "get_device_details", return_value={}),
        ):
            registry.start(platform)
        assert tf.add(1, 1) == 2
        share = context.context().config.gpu_options.per_process_gpu_memory_fraction
    else:
        from jaxlib import xla_client

        with contextlib.suppress(UsageError):
            registry.start(platform)
        share = xla_client.generate_pjrt_gpu_plugin_options()["memory_fraction"]
    yield from (flags.in_force(), share)


def count_on_another_device(dtype):
    """A second logical CPU stands for the card, and takes the variables that a GPU would."""
    import tensorflow as tf

    from xla_golden import frontends
    from xla_golden.frontends.base import CPU
    from xla_golden.frontends.tensorflow import private

    card, has_kernel = CPU.replace("CPU:0", "CPU:1"), private.has_kernel
    backend = replace(registry.start(registry.CPU), device=card)
    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
    count = tf.Variable(3, dtype=dtype, name="count")
    with tf.device(card):
        scale = tf.Variable([2.0, 4.0], name="scale")

    def step(x):
        return scale.assign_add(x) * tf.cast(count.assign_add(1), tf.float32)

    with mock.patch.object(private, "has_kernel", lambda op, _: has_kernel(op, "GPU")):
        program = frontends.trace(xg.Program(step, [np.float32([1, 2])]), "m/step", card)
    arrays = program.data.arrays
    _, executable = backend.run_first(program, arrays) or (None, None)
    executable = executable or backend.compile(program.lower(), program.function)
    outputs = {name: values.tolist() for name, values in executable.run(arrays).items()}
    yield from (program.function.device, outputs, executable.optimized().hlo.text)


def tpu_compiler(site, name):
    """Yields what a TPU platform calls its compiler, with JAX's CPU in place of the chip."""
    import jax
    from jax.experimental import topologies

    from xla_golden.backends.pjrt import backend, private

    chip = jax.devices("cpu")[0]
    sys.modules.pop("libtpu", None)
    sys.path.insert(0, site)
    topologies.get_topology_desc = lambda *_: types.SimpleNamespace(devices=[chip])
    private.tpu_chips, backend.first_device = lambda: 1, lambda *_: chip
    yield registry.start(registry.platform_named(name)).target


def jax_case_on_a_gpu():
    """The CPU stands in for the card. Yields the text of what is compiled, and of the golden's."""
    import jax

    import xla_golden as xg
    from xla_golden import frontends
    from xla_golden.backends.pjrt import backend
    from xla_golden.cases.frameworks import Framework
    from xla_golden.frontends.base import GPU

    card = backend.cpu()
    with (
        mock.patch.object(backend, "gpu", return_value=card),
        mock.patch.object(jax, "devices", return_value=[card.pjrt_device]),
        mock.patch.object(jax, "default_backend", return_value="gpu"),
    ):
        registry.start(registry.for_framework(registry.GPU, Framework.JAX))
        jax.config.update("jax_num_cpu_devices", 3)  # as a case's file may

        def choose(x):
            cudnn = jax.ffi.ffi_call("cudnn", jax.typeof(x))
            return cudnn(x) if jax.default_backend() == "gpu" else jax.numpy.tanh(x)

        program = frontends.trace(xg.Program(jax.jit(choose), [xg.normal(2)]), "f", GPU)
        program.lower()
    yield from (program.function.lowered.as_text(), program.lowered_text().text)
