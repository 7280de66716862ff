"""anyDNN from Python: `lib` is the C API itself, and the classes are a thin layer over it."""

from . import graph, primitives
from ._attention import Attention
from ._attention.append import Append
from ._attributes import Attributes
from ._desc import Desc, numpy_dtype
from ._engine import Engine, Stream
from ._grouped import Grouped
from ._library import Error, check, lib, library_path
from ._pinned import pinned_array
from ._primitive import Primitive
from ._tensor import Tensor

__all__ = [
    "Append",
    "Attention",
    "Attributes",
    "Desc",
    "Engine",
    "Error",
    "Grouped",
    "Primitive",
    "Stream",
    "Tensor",
    "check",
    "graph",
    "lib",
    "library_path",
    "numpy_dtype",
    "pinned_array",
    "primitives",
]
