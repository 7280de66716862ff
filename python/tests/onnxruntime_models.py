"""Runs a small model on both providers, in ONNX Runtime's Python: `onnxruntime_models.py NAME RESULTS.npz`."""

import copy
import sys

import numpy as np
from onnx import helper

from bench.onnxruntime.bert import bert
from bench.onnxruntime.builder import Array, Model, declare
from bench.onnxruntime.resnet import resnet
from bench.onnxruntime.session import CPU, DNNL, Session

SMALL_BERT = {"batch": 2, "tokens": 24, "layers": 2, "width": 128, "vocabulary": 50}
MODELS = {
    "resnet": lambda: resnet(2, blocks=(2, 1), width=8, pixels=36, classes=10),
    "bert": lambda: bert(**SMALL_BERT),
    "quantized_bert": lambda: bert(**SMALL_BERT, quantized=True),
}


def expose_quantizers(model: Model) -> None:
    """Makes outputs of what each takes and gives. That parts the layers, and leaves the fusions inside each."""
    graph = model.proto.graph
    quantizers = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    names = dict.fromkeys(name for node in quantizers for name in (*node.input, *node.output))
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))


def layer_by_layer(model: Model, given: dict[str, Array]) -> Model:
    """The model in which each node reads the `given` value of an output, and not its own model's."""
    proto = copy.deepcopy(model.proto)
    inputs = {f"given {name}": given[name] for node in proto.graph.node for name in node.input if name in given}
    proto.graph.input.extend(declare(name, value) for name, value in inputs.items())
    for node in proto.graph.node:
        node.input[:] = [f"given {name}" if name in given else name for name in node.input]
    return Model(proto, model.inputs | inputs)


def main(name: str, results: str) -> None:
    model = MODELS[name]()
    expose_quantizers(model)
    names = [output.name for output in model.proto.graph.output]
    session = Session(model, DNNL)
    session.run()  # The second run reuses the first's primitives and weights.
    got = dict(zip(names, session.run(), strict=True))
    want = dict(zip(names, Session(layer_by_layer(model, got), CPU).run(), strict=True))
    sources = {node.output[0]: got[node.input[0]] for node in model.proto.graph.node if len(node.output) == 3}
    sides = {"got": got, "want": want, "source": sources}
    np.savez(results, **{f"{side} {name}": value for side, values in sides.items() for name, value in values.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
