"""PyOpenCL's objects, in the C API's terms. It is never imported here: whoever has one of its objects has done that."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._borrowed import Borrowed
from ._checked import wrong_type
from ._desc import dtype_of
from ._strided import Strided


def _module(kind: str, **values: object) -> Any:
    """PyOpenCL, once each value is known to be of `kind`, such as "pyopencl.Context"."""
    module, _, name = kind.rpartition(".")
    for argument, value in values.items():
        if not isinstance(value, getattr(sys.modules.get(module), name, ())):
            raise TypeError(wrong_type(argument, f"a {kind}", value))
    return sys.modules["pyopencl"]


def device_of(context: Any, device: Any) -> Any:
    _module("pyopencl.Context", context=context)
    devices, names = context.devices, ", ".join(each.name for each in context.devices)
    if device is None:
        if len(devices) > 1:
            raise ValueError(f"device is None, but must choose among the context's {len(devices)}: {names}")
        return devices[0]
    _module("pyopencl.Device", device=device)
    if device not in devices:
        raise ValueError(f"device is {device.name}, but must be one of the context's: {names}")
    return device


def is_out_of_order(queue: Any) -> bool:
    cl = _module("pyopencl.CommandQueue", queue=queue)
    return bool(queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)


def queue_at(handle: int) -> Any:
    return sys.modules["pyopencl"].CommandQueue.from_int_ptr(handle)


def borrow(array: Any) -> Borrowed:
    cl = _module("pyopencl.array.Array", array=array)
    dtype, data, item_size = dtype_of(array.dtype), array.base_data, array.dtype.itemsize
    if not array.dtype.isnative:
        raise TypeError(f"array has the type {array.dtype}, but must be in this machine's byte order")
    try:
        strided = Strided.of_bytes(array.shape, array.strides, array.offset, item_size)
    except ValueError as error:
        raise ValueError(f"array cannot be shared: {error}") from None
    # An empty array has no storage.
    size = 0 if data is None else data.size
    if size is not None and (reach := (strided.offset + strided.span) * item_size) > size:
        raise ValueError(f"array reaches {reach} bytes, but its storage has only {size}")
    is_svm = hasattr(data, "svm_ptr")
    return Borrowed(
        handle=0 if data is None else data.svm_ptr if is_svm else data.int_ptr,
        is_buffer=not is_svm,
        dtype=dtype,
        strided=strided,
        read_only=data is not None and not is_svm and bool(data.flags & cl.mem_flags.READ_ONLY),
        owner=data,
        outlasts_work=data is None or isinstance(data, cl.Buffer) and not data.flags & cl.mem_flags.USE_HOST_PTR,
    )


def between_barriers(execute: Callable[..., int], queue: Any, arrays: Sequence[Any]) -> Callable[..., int]:
    """Has `execute` follow the queue's earlier work and the arrays' events, and what comes later on either follow it."""
    barrier, needs_first = sys.modules["pyopencl"].enqueue_barrier, is_out_of_order(queue)

    def in_turn(*arguments: object) -> int:
        if needs_first:
            barrier(queue)
        if events := [event for array in arrays for event in array.events]:
            # A queue may wait only for work that has been submitted. A user event has no queue.
            for other in {event.command_queue for event in events} - {None}:
                other.flush()
            barrier(queue, wait_for=events)
        status = execute(*arguments)
        end = barrier(queue)
        if arrays:
            queue.flush()
        for array in arrays:
            # It follows them all. `add_event` would wait for the oldest.
            array.events[:] = [end]
        return status

    return in_turn
