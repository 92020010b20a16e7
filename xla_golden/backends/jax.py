"""JAX's own XLA: compiles a JAX program as the user's call would."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
from jax.extend.mlir import ir

from xla_golden.backends import flags
from xla_golden.backends.base import Executable, Target
from xla_golden.backends.pjrt import backend as pjrt
from xla_golden.backends.pjrt import execution, private, route, sharded
from xla_golden.cases.frameworks import jax_target
from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends.base import CPU, GPU
from xla_golden.frontends.captured import EFFORTS, JaxModule
from xla_golden.frontends.jax.already_lowered import AlreadyLowered
from xla_golden.frontends.jax.private import allow_setting_cpu_devices, kept_arguments, tokens_of
from xla_golden.frontends.jax.trace import REFUSALS, Trace
from xla_golden.native import messages
from xla_golden.protos.lowered import Lowered


def cpu() -> "JaxBackend":
    """Starts no device yet, so that a case's file can still choose how many there are."""
    pjrt.require_recent_jaxlib()
    return JaxBackend(CPU, Target(jax_target(f"cpu-{os.uname().machine}"), pjrt.COMPILER), pjrt.cpu)


def gpu() -> "JaxBackend":
    with_x64 = jax.config.jax_enable_x64
    card = pjrt.gpu("gpu", "cuda,cpu")  # callbacks run on the CPU
    allow_setting_cpu_devices()
    jax.config.update("jax_enable_x64", with_x64)
    name = jax_target(str(card.target.name).removeprefix("pjrt-"))
    return JaxBackend(GPU, replace(card.target, name=name), lambda: card)


@dataclass(frozen=True)
class JaxBackend:
    device: str
    target: Target
    #: Gives what compiles a bare module for the same device.
    for_modules: Callable[[], pjrt.PjrtBackend]
    #: Those that bear on code, as they were before any case's file was imported.
    given: list[str] = field(default_factory=lambda: flags.affecting_code(flags.user_flags()))

    def self_test(self) -> None:
        self.for_modules().self_test()

    def require_devices(self, lowered: Lowered) -> None:
        """Raises `UnsupportedError` where the case's builder would find too few cards."""
        if self.device != CPU:
            self.for_modules().devices(sharded.devices_needed(lowered.module))

    def compile(self, lowered: Lowered, trace: Any = None) -> Executable:
        if isinstance(trace, JaxModule) and (trace.hardware == "cpu") == (self.device == CPU):
            return self._compile_captured(lowered, trace)
        if not isinstance(trace, Trace | AlreadyLowered) or trace.has_no_devices:
            return self.for_modules().compile(lowered)
        if lost := set(self.given) - set(flags.split(flags.user_flags())):
            raise CaseError(
                f"the case replaces XLA_FLAGS, and so drops {min(lost)}. Append to that variable"
            )
        try:
            executable = trace.compiled().runtime_executable()
        except REFUSALS as error:
            raise CompileError(f"XLA refuses it: {messages.summary(error)}") from error
        devices = private.devices_of(executable)
        own = tuple(trace.argument_names[each] for each in kept_arguments(trace.lowered))
        signature = execution.Signature.of(lowered)
        signature = replace(signature, parameters=own, tokens=tokens_of(trace.lowered))
        trace.rewind_generators()
        return pjrt.Compiled(executable, devices, signature)

    def _compile_captured(self, lowered: Lowered, own: JaxModule) -> Executable:
        def options() -> Any:
            made, given = private.jax_options(), dict(own.options)
            for name in given.keys() & EFFORTS:
                setattr(made.executable_build_options, name, given.pop(name))
            made.env_option_overrides = list(given.items())
            return made

        private.load_lapack_for(own.code)
        with private.mlir_context():
            module = ir.Module.parse(own.code)
        signature, devices = execution.Signature.of(lowered), sharded.devices_needed(lowered.module)
        backend = replace(self.for_modules(), compile_options=options)
        return backend.compile_routed(route.Routed(module, signature, devices, own.shardy))
