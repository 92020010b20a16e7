"""LiteRT, with its built-in ops and its default XNNPACK delegate."""

from importlib import metadata
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from xla_golden.commands.bench.runtimes import tensorflow
from xla_golden.commands.bench.runtimes.base import Loaded, Subject


def load(subject: Subject) -> Loaded:
    trace, (_, function) = subject.traced, tensorflow.frozen(subject)
    with subject.timed("lower"):
        # Given the model as well, the converter silently leaves its weights out.
        model = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
    with subject.timed("compile"):
        interpreter = Interpreter(model_content=model, num_threads=subject.threads)
        interpreter.allocate_tensors()
    slots = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    feeds = [
        (slots[spec.name], trace.data.inputs[name])
        for spec, name in zip(tensorflow.specs(trace), trace.input_names, strict=True)
        if spec.name in slots
    ]
    results = [each["index"] for each in interpreter.get_output_details()]

    def call() -> list[Any]:
        for slot, array in feeds:  # a run may reuse an input's memory
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot) for slot in results]

    version = f"ai-edge-litert {metadata.version('ai-edge-litert')}"
    return Loaded(version, call, lambda returned: trace.outputs_of(returned, ()))
