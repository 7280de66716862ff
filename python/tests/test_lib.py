import ctypes
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from anydnn import lib, library_path
from anydnn._library import Library

HEADERS = "\n".join(path.read_text() for path in (Path(__file__).parents[2] / "include").rglob("*.h"))
CODE = re.sub(r"/\*.*?\*/|//[^\n]*", "", HEADERS, flags=re.DOTALL)


def test_every_declared_function_is_bound():
    names = set(re.findall(r"\b((?:dnnl|anydnn)_\w+)\s*\((?!\s*\*)", CODE))
    assert len(names) > 100
    for name in names:
        assert getattr(lib, name).argtypes is not None, name


def test_every_enumerator_has_a_value():
    bodies = re.findall(r"enum\s*\w*\s*\{([^}]*)\}", re.sub(r"(?m)^ *#.*$", "", CODE))
    names = [name for body in bodies for name in re.findall(r"(?:^|,)\s*(\w+)", body)]
    assert len(names) > 1800
    for name in names:
        assert isinstance(getattr(lib, name), int), name


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dnnl_bf16", 2),
        ("dnnl_nchw", 5),
        ("dnnl_eltwise_gelu_erf", 0x31),
        ("DNNL_ARG_DST", 17),
        ("DNNL_RUNTIME_DIM_VAL", -(2**63)),
        ("DNNL_RUNTIME_SIZE_VAL", 2**63),
        ("DNNL_MEMORY_ALLOCATE", 2**64 - 1),
    ],
)
def test_constants(name, value):
    assert getattr(lib, name) == value


def test_signatures_and_structs():
    handle, dims = ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64)
    create = lib.dnnl_memory_desc_create_with_strides
    assert create.argtypes == [ctypes.POINTER(handle), ctypes.c_int, dims, ctypes.c_int, dims]
    assert lib.dnnl_memory_desc_get_size.restype is ctypes.c_size_t
    assert lib.dnnl_exec_arg_t._fields_ == [("arg", ctypes.c_int), ("memory", handle)]
    version = lib.dnnl_version().contents
    assert (version.major, version.minor, version.patch) == (3, 13, 4)


def test_threads_that_ask_at_once_get_the_same_struct():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(5):
            fresh = Library()
            with ThreadPoolExecutor(8) as pool:
                assert len(set(pool.map(getattr, [fresh] * 8, ["dnnl_graph_logical_tensor_t"] * 8))) == 1
    finally:
        sys.setswitchinterval(interval)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="dnnl_nonsense"):
        _ = lib.dnnl_nonsense


def test_the_environment_chooses_the_library(monkeypatch, tmp_path):
    chosen = tmp_path / "libdnnl.so"
    monkeypatch.setenv("ANYDNN_LIBRARY", str(chosen))
    with pytest.raises(FileNotFoundError, match="ANYDNN_LIBRARY"):
        library_path()
    chosen.touch()
    assert library_path() == chosen
