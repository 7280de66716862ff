"""Finds and loads the shared library, and turns its statuses into exceptions."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from ._declarations import ENUMS, FUNCTIONS, MACROS, STRUCTS, UNIONS
from ._exit import gate
from ._lazy import lazy
from ._spelling import choices
from ._types import ctype, signature

_PACKAGE = Path(__file__).parent
_CHECKOUT = _PACKAGE.parent.parent
# A wheel carries the headers and the library. Without them, this is a checkout.
if (_PACKAGE / "include").is_dir():
    _BUILDS = [_PACKAGE / "libdnnl.so.3"]
else:
    _BUILDS = [_CHECKOUT / "target" / each / "libdnnl.so" for each in ("release", "debug")]


class Error(Exception):
    """A call that the library refused or could not finish. `status` is its `dnnl_status_t`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


def library_path() -> Path:
    """The shared library's file: `ANYDNN_LIBRARY`, or else the wheel's, or a checkout's release or debug build."""
    chosen = os.environ.get("ANYDNN_LIBRARY")
    if chosen and not Path(chosen).is_file():
        raise FileNotFoundError(f"ANYDNN_LIBRARY is {chosen}, which is not a file")
    for path in [Path(chosen)] if chosen else _BUILDS:
        if path.is_file():
            return path.absolute()
    raise FileNotFoundError(f"anyDNN is not built: run `cargo build --release` in {_CHECKOUT}, or set ANYDNN_LIBRARY")


class _Function(ctypes._CFuncPtr):  # type: ignore[name-defined,misc]
    _flags_ = ctypes.CDLL._func_flags_
    _restype_ = ctypes.c_int

    def __call__(self, *arguments: object) -> Any:
        return gate.call(super().__call__, arguments)


class Library:
    """The C API under its C names: functions with their signatures, enumerators, integer macros and structs."""

    @lazy
    def _binary(self) -> ctypes.CDLL:
        return ctypes.CDLL(str(library_path()))

    def _bare(self, name: str) -> Callable[..., int]:
        """A function for `gate.call`, without its signature, whose conversions cost a fifth of a launch."""
        return cast(Callable[..., int], getattr(self._binary, name))

    def __getattr__(self, name: str) -> Any:
        # Without a lock, for the reason that `lazy` gives.
        return vars(self).setdefault(name, self._look_up(name))

    def _look_up(self, name: str) -> Any:
        if name in FUNCTIONS:
            function = _Function((name, self._binary))
            function.restype, function.argtypes = signature(name)
            return function
        if name in STRUCTS or name in UNIONS:
            return ctype(name)
        for constants in (MACROS, *ENUMS.values()):
            if name in constants:
                return constants[name]
        raise AttributeError(f"anyDNN's headers have no function, struct or integer named {name}")


lib = Library()


def check(status: int) -> None:
    """Raises the calling thread's last error unless `status` is success."""
    if status:
        raise Error(lib.anydnn_last_error().decode(errors="replace"), status)


def invalid(message: str) -> Error:
    """For a call that the library would refuse, where the layer can better say why."""
    return Error(message, lib.dnnl_invalid_arguments)


def words_of(enum: str | None, prefix: str) -> list[str]:
    """What follows `prefix` in the enumerators, or with no `enum` the macros, that a caller may mean."""
    words = [name.removeprefix(prefix) for name in (ENUMS[enum] if enum else MACROS) if name.startswith(prefix)]
    limits = ("undef", "_max", "last_symbol")
    return [word for word in words if not word.lower().endswith(limits) or "_lp_" in word or word == "reduce_max"]


def constant(enum: str | None, prefix: str, word: str, meaning: str, argument: str = "") -> int:
    """The enumerator, or with no `enum` the macro, that a caller's word stands for: `dnnl_nhwc` for "nhwc"."""
    value = (ENUMS[enum] if enum else MACROS).get(f"{prefix}{word}")
    if value is None:
        raise ValueError(f"{argument} {word!r} is not {meaning}.{choices(word, words_of(enum, prefix))}".lstrip())
    return value


def data_type(word: str, argument: str = "dtype") -> int:
    return constant("dnnl_data_type_t", "dnnl_", word, "a data type", argument)


def fpmath_mode(word: str, argument: str = "fpmath") -> int:
    return constant("dnnl_fpmath_mode_t", "dnnl_fpmath_mode_", word, "an fpmath mode", argument)


def algorithm_of(primitive: str, word: str, argument: str = "algorithm") -> int:
    return constant("dnnl_alg_kind_t", f"dnnl_{primitive}_", word, f"an algorithm of {primitive}", argument)
