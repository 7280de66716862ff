"""The ctypes types of what the C headers declare. Each is made when it is first asked for."""

import ctypes
from functools import cache
from typing import Any

from ._declarations import ALIASES, ENUMS, FUNCTIONS, STRUCTS, UNIONS, Type

_types: dict[Type, Any] = {
    "void": None,
    "void*": ctypes.c_void_p,
    "char": ctypes.c_char,
    "char*": ctypes.c_char_p,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"cl_{handle}": ctypes.c_void_p for handle in ("command_queue", "context", "device_id", "event", "mem")},
    **dict.fromkeys(ENUMS, ctypes.c_int),
}


def ctype(declared: Type) -> Any:
    # Threads that each kept their own class would get types that ctypes tells apart.
    return _types[declared] if declared in _types else _types.setdefault(declared, _make(declared))


def _make(declared: Type) -> Any:
    if isinstance(declared, tuple):
        return ctype(declared[0]) * declared[1]
    if declared.endswith("*"):
        return ctypes.POINTER(ctype(declared[:-1]))
    if declared in ALIASES:
        return ctype(ALIASES[declared])
    base, members = (ctypes.Union, UNIONS[declared]) if declared in UNIONS else (ctypes.Structure, STRUCTS[declared])
    return type(declared, (base,), {"_fields_": [(name, ctype(member)) for name, member in members.items()]})


def signature(function: str) -> tuple[Any, list[Any]]:
    """A function's result type and parameter types."""
    result, parameters = FUNCTIONS[function]
    return ctype(result), [_parameter(declared) for declared in parameters.values()]


def _parameter(declared: Type) -> Any:
    made = ctype(declared)
    # A callback is a `void *` too, but its name ends in `_f`.
    if made is ctypes.c_void_p and isinstance(declared, str) and declared in ALIASES and declared.endswith("_t"):
        return _handle_parameter(declared.removeprefix("const_"))
    return ctypes.POINTER(made._type_) if issubclass(made, ctypes.Array) else made


@cache
def _handle_parameter(c_type: str) -> Any:
    """A `void *` that refuses an object whose `_c_type` is another handle's, which the library would crash on."""

    def from_param(value: Any) -> Any:
        if (given := getattr(value, "_c_type", None)) and given != c_type:
            raise TypeError(f"a {c_type} is needed, but this {type(value).__name__} is a {given}")
        if isinstance(value, str):
            raise TypeError(f"a {c_type} is needed, but {value!r} is a str")
        return ctypes.c_void_p.from_param(value)

    return type(c_type, (ctypes.c_void_p,), {"from_param": staticmethod(from_param)})
