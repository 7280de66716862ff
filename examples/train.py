"""Trains a small convolutional network on scikit-learn's 8x8 digits.

The forward pass, the backward pass and the update of the weights all run on anyDNN. The host only picks the batches.

    python examples/train.py
    mpirun -n 2 python examples/train.py

Under MPI, which needs mpi4py, each rank takes its share of every batch, and the ranks average their gradients.
"""

import argparse
import math
import os
import sys
import traceback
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


class Ranks:
    """The processes that train together: those of an MPI job, or else this one alone."""

    def __init__(self) -> None:
        self.rank, self.count, self.rank_on_machine = 0, 1, 0
        if {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"} & os.environ.keys():
            from mpi4py import MPI

            self.world = MPI.COMM_WORLD
            self.rank, self.count = self.world.rank, self.world.size
            self.rank_on_machine = self.world.Split_type(MPI.COMM_TYPE_SHARED).rank
            sys.excepthook = self.abort

    def abort(self, _kind: object, error: BaseException, _traceback: object) -> None:
        """Or the other ranks would wait for this one for ever."""
        traceback.print_exception(error)
        self.world.Abort(1)

    def mean(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        total = values.copy()
        if self.count > 1:
            self.world.Allreduce(values, total)
        return total / np.float32(self.count)

    def say(self, text: str) -> None:
        if self.rank == 0:
            print(text, flush=True)


class Network:
    """Two convolutions, each with ReLU and max pooling, then a linear classifier.

    A layer adds its forward pass to one list of executions, and its backward pass to another that runs in reverse.
    """

    def __init__(self, stream: Stream, random: np.random.Generator, ranks: Ranks) -> None:
        self.stream, self.engine, self.random, self.ranks = stream, stream.engine, random, ranks
        self.batch = BATCH // ranks.count
        self.parameters: list[Tensor] = []
        self.forward: list[Execution] = []
        self.backward: list[Execution] = []
        self.update: list[Execution] = []
        self.gradient: dict[Tensor, Tensor] = {}
        self.images = Tensor(stream, Desc((self.batch, 1, 8, 8), "f32", "nhwc"))
        self.targets = Tensor(stream, Desc((self.batch, CLASSES), "f32"))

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
        y = self.variable(Desc((self.batch, outputs), "f32"))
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
        mean = Attributes().then_eltwise("linear", alpha=1 / self.batch)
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
        self.parameters.append(value)
        step = Tensor.from_numpy(self.stream, np.zeros_like(initial), desc)
        rate = Tensor.from_numpy(self.stream, np.full([1] * initial.ndim, -LEARNING_RATE, np.float32))
        momentum = Attributes().then_sum(MOMENTUM)
        accelerate = primitives.binary(self.engine, "mul", desc, rate.desc, desc, attributes=momentum)
        move = primitives.binary(self.engine, "add", desc, desc, desc)
        self.update.append(accelerate.bind(self.stream, src_0=self.gradient[value], src_1=rate, dst=step))
        self.update.append(move.bind(self.stream, src_0=value, src_1=step, dst=value))
        return value

    def learn(self, images: Images, labels: Labels) -> float:
        """Takes one step on this rank's share of a batch, and returns the whole batch's loss before it."""
        probabilities = self.predict(images)
        self.targets.write(np.eye(CLASSES, dtype=np.float32)[labels])
        for execution in reversed(self.backward):
            execution()
        if self.ranks.count > 1:
            self.average_gradients()
        for execution in self.update:
            execution()
        return float(self.ranks.mean(-np.log(probabilities[np.arange(self.batch), labels])).mean())

    def average_gradients(self) -> None:
        for gradient in (self.gradient[value] for value in self.parameters):
            stored = np.empty(math.prod(gradient.desc.shape), np.float32)
            gradient.read_bytes(stored)
            gradient.write_bytes(self.ranks.mean(stored))

    def predict(self, images: Images) -> NDArray[np.float32]:
        """The probabilities for a batch, which may be a short one."""
        self.images.write(np.resize(images, self.images.desc.shape))
        for execution in self.forward:
            execution()
        return self.probabilities.numpy()[: len(images)]

    def accuracy(self, images: Images, labels: Labels) -> float:
        batches = [self.predict(images[start : start + self.batch]) for start in range(0, len(images), self.batch)]
        return float((np.concatenate(batches).argmax(axis=1) == labels).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=EPOCHS, help=f"passes over the images (default: {EPOCHS})")
    epochs, ranks = parser.parse_args().epochs, Ranks()
    if BATCH % ranks.count:
        sys.exit(f"error: {ranks.count} ranks cannot take equal shares of a batch of {BATCH}")
    digits = load_digits()
    pixels = (digits.images[:, None] / 16).astype(np.float32)
    images, held_out_images, labels, held_out_labels = train_test_split(
        pixels, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )
    stream = Stream(Engine("gpu", ranks.rank_on_machine % max(Engine.count(), 1)))
    print(f"Device: {stream.engine.device_name}", flush=True)
    random = np.random.default_rng(0)  # Every rank draws the same weights and the same batches.
    network = Network(stream, random, ranks)
    for epoch in range(1, epochs + 1):
        batches = random.permutation(len(images))[: len(images) // BATCH * BATCH].reshape(-1, BATCH)
        shares = batches[:, ranks.rank :: ranks.count]
        loss = np.mean([network.learn(images[share], labels[share]) for share in shares])
        ranks.say(f"Epoch {epoch:2}: loss {loss:.4f}")
    accuracy = network.accuracy(held_out_images, held_out_labels)
    ranks.say(f"Accuracy on {len(held_out_images)} held-out images: {accuracy:.1%}")


if __name__ == "__main__":
    main()
