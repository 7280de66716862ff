"""ResNet-50 as a list of anyDNN primitives, from weights named as in Hugging Face's `microsoft/resnet-50`."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Attributes, Desc, Primitive, Stream, Tensor, primitives

BLOCKS_PER_STAGE = (3, 4, 6, 3)
BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Layer:
    name: str
    primitive: Primitive
    arguments: dict[str, Tensor]


class ResNet50:
    """Write `images`, call `run`, then read `logits` or `probabilities`. Both are f32, whatever `dtype` is."""

    def __init__(self, stream: Stream, weights: Mapping[str, NDArray[Any]], shape: tuple[int, ...], dtype: str) -> None:
        self._stream, self._engine, self._weights, self._dtype = stream, stream.engine, weights, dtype
        self._executions: list[Callable[[], None]] = []
        self.layers: list[Layer] = []
        self.images = Tensor(stream, Desc(shape, dtype, "nhwc"))

        x = self._convolution("resnet.embedder.embedder", self.images, stride=2)
        x = self._pooling("max", x, window=(3, 3), stride=2, padding=1)
        for stage, blocks in enumerate(BLOCKS_PER_STAGE):
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                x = self._bottleneck(f"resnet.encoder.stages.{stage}.layers.{block}", x, stride, project=block == 0)
        x = self._pooling("avg_include_padding", x, window=x.shape[2:], stride=1, padding=0)
        self.logits = self._classifier("classifier.1", x)
        softmax = primitives.softmax(self._engine, self.logits.desc, self.logits.desc, axis=1)
        self.probabilities = self._add("softmax", softmax, self.logits)

    def compile(self) -> Iterator[Layer]:
        """Builds the kernels on several threads, and yields each layer when it is ready."""
        with ThreadPoolExecutor() as pool:
            builds = [pool.submit(layer.primitive.compile) for layer in self.layers]
            for layer, build in zip(self.layers, builds, strict=True):
                build.result()
                yield layer

    def run(self) -> None:
        """Queues one forward pass."""
        if not self._executions:
            self._executions = [layer.primitive.bind(self._stream, **layer.arguments) for layer in self.layers]
        for execution in self._executions:
            execution()

    def _bottleneck(self, name: str, x: Tensor, stride: int, project: bool) -> Tensor:
        shortcut = self._convolution(f"{name}.shortcut", x, stride, relu=False) if project else x
        x = self._convolution(f"{name}.layer.0", x)
        x = self._convolution(f"{name}.layer.1", x, stride)
        return self._convolution(f"{name}.layer.2", x, add_to=shortcut)

    def _convolution(
        self, name: str, x: Tensor, stride: int = 1, *, relu: bool = True, add_to: Tensor | None = None
    ) -> Tensor:
        """Convolution, batch normalization, the residual add (in place) and ReLU, as one primitive."""
        weights, bias = self._fold_batch_norm(name)
        window, padding = weights.shape[2:], weights.shape[2] // 2
        post_ops = Attributes()
        if add_to:
            post_ops.then_sum()
        if relu:
            post_ops.then_eltwise("relu")
        convolution = primitives.convolution(
            self._engine,
            src=self._any(x.shape),
            weights=self._any(weights.shape),
            bias=Desc(bias.shape, "f32"),
            dst=add_to.desc if add_to else self._any(_slid(x, len(weights), window, stride, padding)),
            stride=stride,
            padding=padding,
            attributes=post_ops,
        )
        return self._add(name, convolution, x, add_to, weights=weights, bias=bias)

    def _fold_batch_norm(self, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        gain, shift, mean, variance = (
            self._parameter(f"{name}.normalization.{part}")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        return self._parameter(f"{name}.convolution.weight") * scale[:, None, None, None], shift - mean * scale

    def _pooling(self, algorithm: str, x: Tensor, window: tuple[int, ...], stride: int, padding: int) -> Tensor:
        dst = self._any(_slid(x, x.shape[1], window, stride, padding))
        pooling = primitives.pooling(
            self._engine, algorithm, x.desc, dst, window=window, stride=stride, padding=padding
        )
        return self._add(f"pooling.{algorithm}", pooling, x)

    def _classifier(self, name: str, x: Tensor) -> Tensor:
        weights, bias = self._parameter(f"{name}.weight")[:, :, None, None], self._parameter(f"{name}.bias")
        logits = Desc((x.shape[0], len(weights)), "f32")
        product = primitives.inner_product(
            self._engine, self._any(x.shape), self._any(weights.shape), Desc(bias.shape, "f32"), logits
        )
        return self._add(name, product, x, weights=weights, bias=bias)

    def _add(
        self, name: str, primitive: Primitive, src: Tensor, dst: Tensor | None = None, **constants: NDArray[np.float32]
    ) -> Tensor:
        """Appends a layer, with its src and its constants in the layouts that the primitive chose."""
        if src.desc != primitive.desc("src"):
            src = self._add(f"{name}.reorder", primitives.reorder(self._engine, src.desc, primitive.desc("src")), src)
        dst = dst or Tensor(self._stream, primitive.desc("dst"))
        uploaded = {
            key: Tensor.from_numpy(self._stream, array, primitive.desc(key)) for key, array in constants.items()
        }
        self.layers.append(Layer(name, primitive, {"src": src, "dst": dst, **uploaded}))
        return dst

    def _any(self, shape: tuple[int, ...]) -> Desc:
        return Desc(shape, self._dtype, "any")

    def _parameter(self, name: str) -> NDArray[np.float32]:
        if name not in self._weights:
            raise ValueError(f"the model is not a ResNet-50: its weights have no {name}")
        return np.asarray(self._weights[name], np.float32)


def _slid(x: Tensor, channels: int, window: tuple[int, ...], stride: int, padding: int) -> tuple[int, ...]:
    """The shape that a window gives as it slides over `x`."""
    batch, _, *image = x.shape
    return (
        batch,
        channels,
        *((size + 2 * padding - taps) // stride + 1 for size, taps in zip(image, window, strict=True)),
    )
