"""BERT-base's encoder, as PyTorch exports it, in f32 or as ONNX Runtime's `quantize_dynamic` leaves it."""

import numpy as np
from onnx import TensorProto

from .builder import Builder, Model

HEAD_SIZE = 64


def bert(
    batch: int, tokens: int = 128, layers: int = 12, width: int = 768, vocabulary: int = 30522, quantized: bool = False
) -> Model:
    graph = Builder()

    def scalar(value: float) -> str:
        return graph.constant(np.float32(value))

    def reshape(x: str, *shape: int) -> str:
        return graph.op("Reshape", x, graph.constant(np.array(shape, np.int64)))

    def linear(x: str, inputs: int, outputs: int) -> str:
        weights = graph.normal((inputs, outputs), inputs**-0.5)
        if quantized:
            # Seven bits, as with `reduce_range`: on a CPU without VNNI, the CPU provider's sums saturate with eight.
            step = np.abs(weights).max() / 63
            x, scale, zero_point = graph.op_with_outputs(3, "DynamicQuantizeLinear", x)
            integers = graph.constant(np.rint(weights / step).astype(np.int8))
            y = graph.op("MatMulInteger", x, integers, zero_point, graph.constant(np.int8(0)))
            y = graph.op("Mul", graph.op("Cast", y, to=TensorProto.FLOAT), graph.op("Mul", scale, scalar(step)))
        else:
            y = graph.op("MatMul", x, graph.constant(weights))
        return graph.op("Add", y, graph.weights((outputs,), 0.1))

    def add_and_normalize(x: str, y: str) -> str:
        scale, shift = graph.weights((width,), 0.1, mean=1), graph.weights((width,), 0.1)
        return graph.op("LayerNormalization", graph.op("Add", x, y), scale, shift, epsilon=1e-12)

    def heads(x: str, *order: int) -> str:
        split = reshape(linear(x, width, width), batch, tokens, width // HEAD_SIZE, HEAD_SIZE)
        return graph.op("Transpose", split, perm=order)

    def attention(x: str, mask: str) -> str:
        scores = graph.op("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1))
        scores = graph.op("Add", graph.op("Div", scores, scalar(HEAD_SIZE**0.5)), mask)
        y = graph.op("MatMul", graph.op("Softmax", scores, axis=-1), heads(x, 0, 2, 1, 3))
        return linear(reshape(graph.op("Transpose", y, perm=(0, 2, 1, 3)), batch, tokens, width), width, width)

    def gelu(x: str) -> str:
        gate = graph.op("Add", graph.op("Erf", graph.op("Div", x, scalar(2**0.5))), scalar(1))
        return graph.op("Mul", graph.op("Mul", x, gate), scalar(0.5))

    ids = graph.input("input_ids", graph.random.integers(vocabulary, size=(batch, tokens)))
    lengths = graph.random.integers(tokens // 2, tokens, size=(batch, 1))
    is_token = graph.input("attention_mask", (np.arange(tokens) < lengths).astype(np.int64))
    is_token = graph.op("Cast", reshape(is_token, batch, 1, 1, tokens), to=TensorProto.FLOAT)
    mask = graph.op("Mul", graph.op("Sub", scalar(1), is_token), scalar(-10000))
    words = graph.op("Gather", graph.weights((vocabulary, width), 1), ids)
    x = add_and_normalize(words, graph.weights((1, tokens, width), 1))
    for _ in range(layers):
        x = add_and_normalize(attention(x, mask), x)
        x = add_and_normalize(linear(gelu(linear(x, width, 4 * width)), 4 * width, width), x)
    return graph.finish(x)
