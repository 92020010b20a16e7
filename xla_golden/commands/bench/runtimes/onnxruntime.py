"""ONNX Runtime, by way of tf2onnx."""

import os
from typing import Any

import numpy as np

from xla_golden.commands.bench.runtimes import tensorflow
from xla_golden.commands.bench.runtimes.base import Loaded, Subject

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import

import onnxruntime
import tf2onnx


def load(subject: Subject) -> Loaded:
    trace, (function, _) = subject.traced, tensorflow.frozen(subject)
    specs = tensorflow.specs(trace)
    with subject.timed("lower"):
        model, _ = tf2onnx.convert.from_function(
            function, specs, opset=17, custom_op_handlers={"Erfc": (_one_minus_erf, [])}
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = subject.threads
    with subject.timed("compile"):
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    taken = {each.name for each in session.get_inputs()}
    feeds = {
        spec.name: trace.data.inputs[name]
        for spec, name in zip(specs, trace.input_names, strict=True)
        if spec.name in taken
    }
    return Loaded(
        f"onnxruntime {onnxruntime.__version__}",
        lambda: session.run(None, feeds),
        lambda returned: trace.outputs_of(returned, ()),
    )


def _one_minus_erf(graph: Any, node: Any, *_: Any) -> None:
    """ONNX has no Erfc, which Keras' GELU uses."""
    erf = graph.make_node("Erf", [node.input[0]])
    dtype = tf2onnx.utils.map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one = graph.make_const(tf2onnx.utils.make_name("one"), np.ones((), dtype))
    node.type, node.domain = "Sub", ""
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
