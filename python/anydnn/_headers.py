"""Reads constants, structs and function signatures out of the library's C headers."""

import ctypes
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

_C_TYPES: dict[str, Any] = {
    "void": None,
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "unsigned": ctypes.c_uint,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"cl_{handle}": ctypes.c_void_p for handle in ("command_queue", "context", "device_id", "event", "mem")},
}
_C_LIMITS = {"NULL": 0, "SIZE_MAX": ctypes.c_size_t(-1).value, "INT32_MIN": -(2**31), "INT64_MIN": -(2**63)}

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_MACRO = re.compile(r"^# *define +((?:DNNL|ANYDNN)_\w+)[ \t]+(\S.*)$", re.MULTILINE)
_DIRECTIVE = re.compile(r"^ *#.*$", re.MULTILINE)
_QUALIFIER = re.compile(r"\b(?:const|struct|enum(?=\s+\w+\s*[\w*])|DNNL_API|(?<=unsigned )int)\b")
_ENUM = re.compile(r"typedef enum\s*\w*\s*\{([^{}]*)\}\s*(\w+);")
_STRUCT = re.compile(r"typedef\s*\w*\s*\{([^{}]*)\}\s*(\w+);")
_UNION = re.compile(r"typedef union\s*\{[^{}]*\}\s*(\w+);")
_ALIAS = re.compile(r"typedef\s+([^;{}()]+);")
_CALLBACK = re.compile(r"typedef[^;{}()]+\(\s*\*\s*(\w+)\s*\)")
_FUNCTION = re.compile(r"(\w+[\s*]+)((?:dnnl|anydnn)_\w+)\s*\(([^()]*)\)\s*;")
_DECLARATION = re.compile(r"\s*(\w+)([\s*]*)(\w*)\s*(?:\[(\w*)\])?\s*")
_CAST = re.compile(r"\((size_t|void \*)\)")
_INTEGER_SUFFIX = re.compile(r"\b(0x[0-9a-f]+|\d+)[ul]+\b", re.IGNORECASE)


class Headers:
    """What a set of headers declares. A name is worked out when it is asked for, so their order does not matter."""

    def __init__(self, files: Iterable[Path]) -> None:
        text = _COMMENT.sub("", "\n".join(file.read_text("utf-8") for file in files)).replace("\\\n", " ")
        self._expressions = dict(_MACRO.findall(text))
        text = _QUALIFIER.sub("", _DIRECTIVE.sub("", text))
        self._types = _C_TYPES | dict.fromkeys(_CALLBACK.findall(text), ctypes.c_void_p)
        self.enum_of: dict[str, str] = {}
        for body, name in _ENUM.findall(text):
            self._types[name] = ctypes.c_int
            self._add_enumerators(name, body)
        self.structs = {name: body for body, name in _STRUCT.findall(text) if name not in self._types}
        self._unions = set(_UNION.findall(text))
        self._aliases = {_parts(alias)[2]: alias for alias in _ALIAS.findall(text) if len(set(alias.split())) > 1}
        self.functions = {name: (result, parameters) for result, name, parameters in _FUNCTION.findall(text)}

    def _add_enumerators(self, enum: str, body: str) -> None:
        base, distance = "0", 0
        for enumerator in filter(str.strip, body.split(",")):
            name, _, value = enumerator.partition("=")
            if value:
                base, distance = value.strip(), 0
            self._expressions[name.strip()] = f"({base}) + {distance}"
            self.enum_of[name.strip()] = enum
            distance += 1

    def constant(self, name: str) -> int:
        """The value of an enumerator or an integer macro. Raises KeyError for any other name."""
        return _C_LIMITS[name] if name in _C_LIMITS else self._evaluate(self._expressions[name])

    def _evaluate(self, expression: str) -> int:
        # A template in place of the lambda would import `re`, which fails in a finalizer at exit.
        python = _INTEGER_SUFFIX.sub(lambda match: match[1], _CAST.sub("", expression))
        names = {name: self.constant(name) for name in re.findall(r"\b[A-Za-z_]\w*", python)}
        value: int = eval(python, {"__builtins__": {}}, names)
        return ctypes.c_size_t(value).value if _CAST.search(expression) else value

    def type(self, name: str) -> Any:
        """The ctypes type of a C type, or None for void and for a struct that is only declared."""
        if name not in self._types:
            if name in self.structs:
                members = filter(str.strip, self.structs[name].split(";"))
                fields = [(_parts(member)[2], self._declared(member)) for member in members]
                base = ctypes.Union if name in self._unions else ctypes.Structure
                # Threads that each kept their own class would get types that ctypes tells apart.
                self._types.setdefault(name, type(name, (base,), {"_fields_": fields}))
            elif name in self._aliases:
                self._types[name] = self._declared(self._aliases[name])
        return self._types.get(name)

    def signature(self, name: str) -> tuple[Any, list[Any]]:
        """A function's result type and parameter types."""
        result, parameters = self.functions[name]
        types = [self._parameter(each) for each in parameters.split(",") if each.strip() not in ("", "void")]
        return self._declared(result), types

    def _parameter(self, declaration: str) -> Any:
        declared, (base, stars, _, _) = self._declared(declaration), _parts(declaration)
        if declared is ctypes.c_void_p and base in self._aliases and "*" not in stars:
            return handle_parameter(base.removeprefix("const_"))
        return ctypes.POINTER(declared._type_) if issubclass(declared, ctypes.Array) else declared

    def _declared(self, declaration: str) -> Any:
        base, stars, _, length = _parts(declaration)
        declared = self.type(base)
        for _ in range(stars.count("*")):
            declared = {None: ctypes.c_void_p, ctypes.c_char: ctypes.c_char_p}.get(declared) or ctypes.POINTER(declared)
        return declared if length is None else declared * self._evaluate(length or "0")


@cache
def handle_parameter(c_type: str) -> Any:
    """A `void *` that refuses an object whose `_c_type` is another handle's, which the library would crash on."""

    def from_param(value: Any) -> Any:
        if (given := getattr(value, "_c_type", None)) and given != c_type:
            raise TypeError(f"a {c_type} is needed, but this {type(value).__name__} is a {given}")
        return ctypes.c_void_p.from_param(value)

    return type(c_type, (ctypes.c_void_p,), {"from_param": staticmethod(from_param)})


def _parts(declaration: str) -> tuple[str, ...]:
    """Splits `int *name[4]` into its base type, stars, name and length."""
    match = _DECLARATION.fullmatch(declaration)
    if not match:
        raise ValueError(f"cannot read the C declaration {declaration!r}")
    return match.groups()
