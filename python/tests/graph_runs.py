"""What the tests of whole graphs share."""

import ctypes

from anydnn import Tensor, check, lib


def in_place_pairs(program):
    """The ids of each input and output, in the order of the partitions."""
    ids = []
    for partition in program.partitions:
        count, pairs = ctypes.c_size_t(), ctypes.POINTER(lib.dnnl_graph_inplace_pair_t)()
        check(lib.dnnl_graph_compiled_partition_get_inplace_ports(partition._compiled, count, pairs))
        ids += [(pair.input_id, pair.output_id) for pair in pairs[: count.value]]
    return ids


def tensors(stream, *arrays):
    return [Tensor.from_numpy(stream, array, usm=True) for array in arrays]


def run(program, values):
    for execution in program.bind(values):
        execution()
