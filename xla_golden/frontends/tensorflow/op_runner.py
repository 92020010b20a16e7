"""Decides for each op of an eager run whether TensorFlow's kernel runs it, or XLA.

XLA runs only random ops, whose numbers it draws in its own way, and ops that eager TensorFlow
cannot run. Each is compiled alone. Graph functions are taken apart, so their ops are decided too.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from xla_golden.errors import XlaGoldenError
from xla_golden.frontends.base import CPU, Interpret
from xla_golden.frontends.tensorflow import graph_functions, lower, private, sums
from xla_golden.frontends.tensorflow.graph_functions import GraphFunction
from xla_golden.frontends.tensorflow.private import OpCall
from xla_golden.frontends.tensorflow.tensors import is_numeric, to_array, to_tensor
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import proto

#: Matches the types of the ops that draw from a seed or a generator, or prepare such a draw.
_RANDOM = re.compile(
    r"Stateless(Random|TruncatedNormal|ParameterizedTruncatedNormal|Multinomial|Shuffle)"
    r"|Stateful(Uniform|StandardNormal|TruncatedNormal)|Rng(ReadAnd)?Skip|StochasticCast|XlaRng"
)
#: Kernels that report a missing feature as InvalidArgumentError: their op types, and their words.
_MISSING_FEATURES = {
    r"Conv[23]D|DepthwiseConv|(Avg|Max)Pool|BiasAdd|DepthToSpace|SpaceToDepth": (
        r"only supports?|not (yet )?support"
    ),
    # These lack grouped convolution, and report its filter as having the wrong shape.
    r"Conv2DBackpropFilter": r"filter_size does not have enough elements",
    r"Conv3D": r"Number of channels in filter|must have the same (depth|number of channels)",
    r"GatherNd|\w*Scatter": r"Only indices\.shape\[-1\] values between",
    # These have only the Philox algorithm. ThreeFry's counter is one word shorter.
    r"Stateless|StochasticCast": r"Unsupported algorithm|counter must be a vector with length",
}


class OpRunner:
    """Runs the ops of one eager run, and notes what it had to do differently."""

    def __init__(
        self, trace: Trace, compiled: Callable[[OpCall], OpCall], interpret: Interpret | None
    ) -> None:
        self._trace, self._compiled, self._interpret = trace, compiled, interpret
        self._function = functools.cache(GraphFunction)
        #: The types of the ops that XLA ran, apart from the random ones.
        self.borrowed: set[str] = set()
        #: Whether one of the graph functions has `jit_compile=True`.
        self.calls_compiled = False
        #: Why the run gives no answer. It is kept here because a program may catch exceptions.
        self.unavailable = ""

    def run(self, op: OpCall) -> list[Any]:
        """Runs one op or graph function, and returns its results."""
        if private.op_definition(op.type) is None:
            return self._run_function(op)
        if op.type in graph_functions.CONTROL_FLOW:
            return graph_functions.CONTROL_FLOW[op.type](op)
        if _RANDOM.match(op.type):
            return self._draw(op)
        if (results := _run_kernel_if_able(op)) is not None:
            precise = self._interpret and op.type in sums.OP_TYPES
            return sums.precisely(op, results) if precise else results
        self.borrowed.add(op.type)
        return self._run_through_xla(op)

    def _draw(self, op: OpCall) -> list[Any]:
        """Runs a random op so that it gives the numbers that it gives in the lowered program."""
        if not private.op_definition(op.type).is_stateful:
            results = _run_kernel_if_able(op)  # only the kernel rejects values, such as min >= max
            # Before it lowers a program, TensorFlow's own kernel makes a constant of a draw whose
            # inputs are all constants.
            if results is not None and op.type not in self._lowered_op_types:
                return results
        return self._run_through_xla(op)

    @functools.cached_property
    def _lowered_op_types(self) -> set[str]:
        module = proto.load(lower.stage(self._trace, "hlo_serialized"))
        return {each.metadata.op_type for each in proto.instructions(module)}

    def _run_through_xla(self, op: OpCall) -> list[Any]:
        alone = self._compiled(op)
        # XLA reaches only the variables on its own device.
        homes = (each.device for each in op.inputs if each.dtype == tf.resource)
        try:
            with tf.device(next(homes, self._trace.device)):
                results = private.run_kernel(alone)
        except tf.errors.OpError as error:
            self.unavailable = (
                f"its {op.type} op needs XLA, which cannot run it apart from the rest of the "
                f"program ({type(error).__name__})"
            )
            raise
        return _interpreted(alone, results, self._interpret) if self._interpret else results

    def _run_function(self, op: OpCall) -> list[Any]:
        function = self._function(op.type)
        self.calls_compiled |= function.is_compiled
        # A gradient tape needs each result to be a new tensor, even an argument passed through.
        return [_copy(each) for each in function.run(op.inputs)]


@contextlib.contextmanager
def installed(trace: Trace, interpret: Interpret | None) -> Iterator[OpRunner]:
    """Has a new `OpRunner` run the eager ops inside the `with` block."""
    with private.compiling_ops() as compiled:
        runner = OpRunner(trace, compiled, interpret)
        summing = sums.OP_TYPES if interpret else frozenset()

        def wanted(op_type: str, error: Exception | None) -> bool:
            return op_type in summing or _needs_runner(op_type, error)

        with private.intercepting_ops(runner.run, wanted):
            yield runner


def _interpreted(call: OpCall, compiled: list[Any], interpret: Interpret) -> list[Any]:
    """Runs a compiled function again in the interpreter. Where that cannot be, `compiled` stays."""
    if not all(map(is_numeric, [*call.inputs, *compiled])):
        return compiled
    signature = private.function_definition(call.type).signature
    module = private.compiler_ir(signature, call.inputs, [], CPU, "hlo_serialized")
    # The inputs that XLA needs as constants are no parameters.
    inputs = map(to_array, call.inputs)
    arguments: list[Array] = []
    for shape in proto.load(module).host_program_shape.parameters:
        wanted = tuple(shape.dimensions), proto.numpy_dtype(shape.element_type)
        arguments += itertools.islice((a for a in inputs if (a.shape, a.dtype) == wanted), 1)
    try:
        results = interpret(module, arguments)
    except XlaGoldenError:
        return compiled
    if len(results) != len(compiled):
        return compiled
    return [to_tensor(new, old.dtype) for new, old in zip(results, compiled, strict=True)]


def _needs_runner(op_type: str, error: Exception | None) -> bool:
    """Whether an `OpRunner` must see an op: before it runs, or after it failed with `error`."""
    if error is not None:
        return _lacks_feature(op_type, error)
    if op_type in graph_functions.CONTROL_FLOW:
        return True
    return op_type.startswith("Xla") or bool(_RANDOM.match(op_type))


def _run_kernel_if_able(op: OpCall) -> list[Any] | None:
    """The results of an op's eager kernel, or None if no eager kernel can run this op."""
    if op.type.startswith("Xla"):  # some have a CPU kernel, but it only calls XLA
        return None
    try:
        return private.run_kernel(op)
    except tf.errors.OpError as error:
        # A kernel that exists may also raise NotFoundError, for a missing resource.
        from_kernel = isinstance(error, tf.errors.NotFoundError) and private.has_kernel(op)
        if from_kernel or not _lacks_feature(op.type, error):
            raise
    return None


def _lacks_feature(op_type: str, error: Exception) -> bool:
    """Whether an op failed for want of a kernel or a feature, and not because of its values."""
    if isinstance(error, tf.errors.InvalidArgumentError):
        return any(
            re.match(ops, op_type) and re.search(words, error.message)
            for ops, words in _MISSING_FEATURES.items()
        )
    return isinstance(error, tf.errors.NotFoundError | tf.errors.UnimplementedError)


def _copy(tensor: Any) -> Any:
    return private.dispatch(OpCall("Identity", [tensor], {"T": tensor.dtype}, 1))[0]
