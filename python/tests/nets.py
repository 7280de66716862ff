"""Graphs that run on arrays, and inputs whose sums are exact."""

import numpy as np

from anydnn import Desc, Tensor
from anydnn.graph import Graph

UNTOUCHED = 99


class Net:
    """A graph, and the arrays of its inputs."""

    def __init__(self, stream):
        self.stream, self.graph, self.tensors = stream, Graph(stream.engine), {}

    def input(self, array, dtype, order=None):
        """In memory, its axes are in `order`."""
        order = list(order or range(array.ndim))
        stored = array.transpose(order)
        strides = [int(np.prod(stored.shape[order.index(axis) + 1 :])) for axis in range(array.ndim)]
        edge = self.graph.edge(dtype, array.shape, strides)
        self.tensors[edge] = Tensor.from_numpy(self.stream, stored.ravel(), Desc([stored.size], dtype), usm=True)
        return edge

    def run(self, *outputs, fuse=True):
        self.partitions, made = self.graph.partitions(fuse=fuse), {}
        for partition in self.partitions:
            for edge in partition.compile(*made.values()):
                junk, desc = np.full(edge.shape, UNTOUCHED), Desc(edge.shape, edge.dtype)
                made[edge.id], self.tensors[edge] = edge, Tensor.from_numpy(self.stream, junk, desc, usm=True)
            partition.bind(self.stream, self.tensors)()
        tensors = [self.tensors[made[edge.id]] for edge in outputs]
        return [each.to(Desc(each.shape, "s32" if each.desc.dtype == "s32" else "f32")).numpy() for each in tensors]


def integers(*shape, bound=4):
    return np.random.default_rng(shape).integers(-bound, bound + 1, shape).astype(np.float32)
