"""ResNet-50, as PyTorch exports it: each batch normalization is folded into its convolution."""

from collections.abc import Sequence

from .builder import Builder, Model

EXPANSION = 4


def resnet(
    batch: int, blocks: Sequence[int] = (3, 4, 6, 3), width: int = 64, pixels: int = 224, classes: int = 1000
) -> Model:
    graph = Builder()

    def convolution(x: str, channels: int, filters: int, window: int, stride: int = 1, gain: float = 2) -> str:
        weights = graph.weights((filters, channels, window, window), (gain / (channels * window**2)) ** 0.5)
        geometry = {"kernel_shape": [window] * 2, "strides": [stride] * 2, "pads": [window // 2] * 4}
        return graph.op("Conv", x, weights, graph.weights((filters,), 0.1), **geometry)

    def bottleneck(x: str, channels: int, inner: int, stride: int) -> str:
        y = graph.op("Relu", convolution(x, channels, inner, 1))
        y = graph.op("Relu", convolution(y, inner, inner, 3, stride))
        # A small gain, or the values would grow with every block.
        y = convolution(y, inner, inner * EXPANSION, 1, gain=0.2)
        if channels != inner * EXPANSION:
            x = convolution(x, channels, inner * EXPANSION, 1, stride, gain=1)
        return graph.op("Relu", graph.op("Add", y, x))

    x = graph.input("images", graph.normal((batch, 3, pixels, pixels)))
    x = graph.op("Relu", convolution(x, 3, width, 7, 2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = width
    for stage, count in enumerate(blocks):
        inner = width << stage
        for block in range(count):
            x = bottleneck(x, channels, inner, 2 if stage and not block else 1)
            channels = inner * EXPANSION
    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    weights, bias = graph.weights((classes, channels), channels**-0.5), graph.weights((classes,), 0.1)
    return graph.finish(graph.op("Gemm", x, weights, bias, transB=1))
