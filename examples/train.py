"""Trains a small convolutional network on scikit-learn's 8x8 digits.

The forward pass, the backward pass and the update of the weights all run on anyDNN. The host only picks the batches.
Usage, in the checkout: PYTHONPATH=python python3 examples/train.py
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from anydnn import Attributes, Desc, Engine, Primitive, Stream, Tensor, primitives

BATCH = 32
CLASSES = 10
EPOCHS = 10
LEARNING_RATE = 0.04
MOMENTUM = 0.9

Execution = Callable[[], None]
Images = NDArray[np.float32]
Labels = NDArray[np.int64]


class Network:
    """Two convolutions, each with ReLU and max pooling, then a linear classifier.

    A layer adds its forward pass to one list of executions, and its backward pass to another that runs in reverse.
    """

    def __init__(self, stream: Stream, random: np.random.Generator) -> None:
        self.stream, self.engine, self.random = stream, stream.engine, random
        self.forward: list[Execution] = []
        self.backward: list[Execution] = []
        self.update: list[Execution] = []
        self.gradient: dict[Tensor, Tensor] = {}
        self.images = Tensor(stream, Desc((BATCH, 1, 8, 8), "f32", "nhwc"))
        self.targets = Tensor(stream, Desc((BATCH, CLASSES), "f32"))

        x = self.max_pool(self.relu(self.convolution(self.images, channels=16)))
        x = self.max_pool(self.relu(self.convolution(x, channels=32)))
        self.probabilities = self.softmax_with_cross_entropy(self.linear(x, outputs=CLASSES))

    def convolution(self, x: Tensor, channels: int) -> Tensor:
        batch, inputs, height, width = x.desc.shape
        y = self.variable(Desc((batch, channels, height, width), "f32", "nhwc"))
        weights, bias = self.weights_and_bias(channels, inputs, 3, 3)
        forward = primitives.convolution(self.engine, x.desc, weights.desc, bias.desc, y.desc, padding=1, training=True)
        passes = primitives.convolution_backward_data, primitives.convolution_backward_weights
        return self.weighted_layer(forward, *passes, x, weights, bias, y)

    def linear(self, x: Tensor, outputs: int) -> Tensor:
        y = self.variable(Desc((BATCH, outputs), "f32"))
        weights, bias = self.weights_and_bias(outputs, *x.desc.shape[1:])
        forward = primitives.inner_product(self.engine, x.desc, weights.desc, bias.desc, y.desc, training=True)
        passes = primitives.inner_product_backward_data, primitives.inner_product_backward_weights
        return self.weighted_layer(forward, *passes, x, weights, bias, y)

    def weighted_layer(
        self,
        forward: Primitive,
        backward_data: Callable[..., Primitive],
        backward_weights: Callable[..., Primitive],
        x: Tensor,
        weights: Tensor,
        bias: Tensor,
        y: Tensor,
    ) -> Tensor:
        stream, d = self.stream, self.gradient
        self.forward.append(forward.bind(stream, src=x, weights=weights, bias=bias, dst=y))
        backward = backward_weights(self.engine, forward, x.desc, weights.desc, bias.desc, y.desc)
        self.backward.append(backward.bind(stream, src=x, diff_dst=d[y], diff_weights=d[weights], diff_bias=d[bias]))
        if x is not self.images:
            backward = backward_data(self.engine, forward, x.desc, weights.desc, y.desc)
            self.backward.append(backward.bind(stream, diff_dst=d[y], weights=weights, diff_src=d[x]))
        return y

    def relu(self, x: Tensor) -> Tensor:
        y, d = self.variable(x.desc), self.gradient
        forward = primitives.eltwise(self.engine, "relu", x.desc, y.desc, training=True)
        backward = primitives.eltwise_backward(self.engine, forward, x.desc, y.desc, x.desc)
        self.forward.append(forward.bind(self.stream, src=x, dst=y))
        self.backward.append(backward.bind(self.stream, src=x, diff_dst=d[y], diff_src=d[x]))
        return y

    def max_pool(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.desc.shape
        y, d = self.variable(Desc((batch, channels, height // 2, width // 2), "f32", "nhwc")), self.gradient
        forward = primitives.pooling(self.engine, "max", x.desc, y.desc, window=2, stride=2, training=True)
        backward = primitives.pooling_backward(self.engine, forward, x.desc, y.desc)
        winners = Tensor(self.stream, forward.desc("workspace"))
        self.forward.append(forward.bind(self.stream, src=x, dst=y, workspace=winners))
        self.backward.append(backward.bind(self.stream, diff_dst=d[y], workspace=winners, diff_src=d[x]))
        return y

    def softmax_with_cross_entropy(self, logits: Tensor) -> Tensor:
        """The gradient of the mean loss is (probabilities - targets) / batch."""
        desc, y = logits.desc, Tensor(self.stream, logits.desc)
        forward = primitives.softmax(self.engine, desc, desc, axis=1)
        mean = Attributes().then_eltwise("linear", alpha=1 / BATCH)
        backward = primitives.binary(self.engine, "sub", desc, desc, desc, attributes=mean)
        self.forward.append(forward.bind(self.stream, src=logits, dst=y))
        self.backward.append(backward.bind(self.stream, src_0=y, src_1=self.targets, dst=self.gradient[logits]))
        return y

    def variable(self, desc: Desc) -> Tensor:
        """A tensor that has a gradient."""
        tensor = Tensor(self.stream, desc)
        self.gradient[tensor] = Tensor(self.stream, desc)
        return tensor

    def weights_and_bias(self, outputs: int, *inputs: int) -> tuple[Tensor, Tensor]:
        weights = self.random.normal(scale=math.sqrt(2 / math.prod(inputs)), size=(outputs, *inputs))
        return self.parameter(weights.astype(np.float32), "ohwi"), self.parameter(np.zeros(outputs, np.float32), "x")

    def parameter(self, initial: NDArray[np.float32], layout: str) -> Tensor:
        """A variable that learns: step = MOMENTUM * step - LEARNING_RATE * gradient, then value += step."""
        desc = Desc(initial.shape, "f32", layout)
        value = self.variable(desc)
        value.write(initial)
        step = Tensor.from_numpy(self.stream, np.zeros_like(initial), desc)
        rate = Tensor.from_numpy(self.stream, np.full([1] * initial.ndim, -LEARNING_RATE, np.float32))
        momentum = Attributes().then_sum(MOMENTUM)
        accelerate = primitives.binary(self.engine, "mul", desc, rate.desc, desc, attributes=momentum)
        move = primitives.binary(self.engine, "add", desc, desc, desc)
        self.update.append(accelerate.bind(self.stream, src_0=self.gradient[value], src_1=rate, dst=step))
        self.update.append(move.bind(self.stream, src_0=value, src_1=step, dst=value))
        return value

    def learn(self, images: Images, labels: Labels) -> float:
        """Takes one step on a batch, and returns the loss before it."""
        probabilities = self.predict(images)
        self.targets.write(np.eye(CLASSES, dtype=np.float32)[labels])
        for execution in (*reversed(self.backward), *self.update):
            execution()
        return float(-np.log(probabilities[np.arange(BATCH), labels]).mean())

    def predict(self, images: Images) -> NDArray[np.float32]:
        """The probabilities for a batch, which may be a short one."""
        self.images.write(np.resize(images, self.images.desc.shape))
        for execution in self.forward:
            execution()
        return self.probabilities.numpy()[: len(images)]

    def accuracy(self, images: Images, labels: Labels) -> float:
        batches = [self.predict(images[start : start + BATCH]) for start in range(0, len(images), BATCH)]
        return float((np.concatenate(batches).argmax(axis=1) == labels).mean())


def main() -> None:
    digits = load_digits()
    pixels = (digits.images[:, None] / 16).astype(np.float32)
    images, held_out_images, labels, held_out_labels = train_test_split(
        pixels, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )
    stream, random = Stream(Engine()), np.random.default_rng(0)
    print(f"Device: {stream.engine.device_name}", flush=True)
    network = Network(stream, random)
    for epoch in range(1, EPOCHS + 1):
        batches = random.permutation(len(images))[: len(images) // BATCH * BATCH].reshape(-1, BATCH)
        loss = np.mean([network.learn(images[batch], labels[batch]) for batch in batches])
        print(f"Epoch {epoch:2}: loss {loss:.4f}", flush=True)
    accuracy = network.accuracy(held_out_images, held_out_labels)
    print(f"Accuracy on {len(held_out_images)} held-out images: {accuracy:.1%}")


if __name__ == "__main__":
    main()
