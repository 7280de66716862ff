"""Holds a call's arguments against its annotations, so that a wrong one is named before C reads it as a pointer."""

import ctypes
import functools
import inspect
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

import numpy as np

from ._handle import Handle
from ._library import invalid

P = ParamSpec("P")
R = TypeVar("R")
Test = Callable[[Any], bool]

_SIMPLE: dict[object, tuple[str, Test]] = {
    NoneType: ("None", lambda value: value is None),
    bool: ("True or False", lambda value: value is None or isinstance(value, Integral | np.bool_)),
    int: ("an integer", lambda value: hasattr(value, "__index__")),
    float: ("a number", lambda value: hasattr(value, "__float__")),
    # A name is looked up later, where the right ones are known.
    str: ("a name", lambda value: not isinstance(value, Handle | tuple | list)),
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    signature = inspect.signature(function)
    rules = {name: _rule(each.annotation) for name, each in signature.parameters.items()}
    positional = [name for name, each in signature.parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name, value in (*zip(positional, arguments, strict=False), *keywords.items()):
            if (rule := rules.get(name)) and not rule[1](value):
                # To the library, None is a descriptor: that of a tensor which is absent.
                is_absent = value is None and rule[0] == "a Desc"
                raise (invalid if is_absent else TypeError)(wrong_type(name, rule[0], value))
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            # With no frame below this one, the arguments did not fit the parameters.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            raise TypeError(f"{error}. It takes {_parameters(signature)}") from None

    return call


def require(kind: object, **values: object) -> None:
    """For values that no annotation stands for."""
    if rule := _rule(kind):
        for name, value in values.items():
            if not rule[1](value):
                raise TypeError(wrong_type(name, rule[0], value))


def wrong_type(name: str, wanted: str, value: object) -> str:
    if isinstance(value, np.ndarray):
        given = f"a NumPy array of shape {value.shape}"
    elif value is None or isinstance(value, str | int | float | tuple | list):
        given = reprlib.repr(value)
    else:
        given = _with_article(type(value).__name__)
    return f"{name} must be {wanted}, not {given}{_way_to(wanted, value)}"


def _way_to(wanted: str, value: object) -> str:
    if isinstance(value, list | tuple) and value and isinstance(value[0], Handle):
        return _way_to(wanted, value[0]).replace("its", "each one's")
    if type(value).__module__.startswith("pyopencl") and "pyopencl" not in wanted:
        return ": wrap it with from_pyopencl"
    if "tensor" in wanted.lower() and hasattr(value, "__dlpack__"):
        return ": use Tensor.from_numpy or Tensor.from_dlpack"
    for word, attribute in [("Desc", "desc"), ("Engine", "engine"), ("Stream", "stream"), ("integers", "shape")]:
        if word in wanted and (hasattr(type(value), attribute) or attribute in getattr(value, "__dict__", ())):
            return f": pass its .{attribute}"
    examples = {"a Desc": "Desc((2, 3), 'f32')", "a Stream": "Stream(engine)", "an Edge": "graph.edge('f32', (2, 3))"}
    return next((f": make one, as in {code}" for start, code in examples.items() if wanted.startswith(start)), "")


@functools.cache
def _rule(annotation: Any) -> tuple[str, Test] | None:
    """What is wanted, in words, and its test. None where anything may do."""
    origin, rules = get_origin(annotation), [_rule(each) for each in get_args(annotation)]
    parts = [rule for rule in rules if rule]
    if annotation in _SIMPLE:
        return _SIMPLE[annotation]
    if len(parts) < len(rules):
        return None
    if origin is UnionType:
        return " or ".join(words for words, _ in parts), lambda value: any(test(value) for _, test in parts)
    if origin is Mapping:
        return "a dict", lambda value: isinstance(value, Mapping)
    if origin in (Sequence, tuple):
        words, test = parts[0]
        is_pair, items = origin is tuple, f"items, each {words}" if " or " in words else f"{words.partition(' ')[2]}s"
        return f"a {'pair' if is_pair else 'sequence'} of {items}", functools.partial(_are_all, test, is_pair)
    if isinstance(annotation, type) and annotation.__module__.startswith(__package__):
        name = "Tensor" if annotation.__name__ == "Memory" else annotation.__name__
        # What `lib` made stands for a descriptor or attributes, which are only passed on to it.
        bare = (Handle, ctypes.c_void_p) if name in ("Desc", "Attributes") else ()
        return _with_article(name), lambda value: isinstance(value, annotation) or type(value) in bare
    return None


def _are_all(test: Test, is_pair: bool, values: Any) -> bool:
    if isinstance(values, Iterator):
        return True
    if isinstance(values, str) or not isinstance(values, Iterable | ctypes.Array):
        return False
    return all(map(test, values)) and (not is_pair or len(list(values)) == 2)


def _with_article(name: str) -> str:
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"


def _parameters(signature: inspect.Signature) -> str:
    bare = [each.replace(annotation=each.empty) for name, each in signature.parameters.items() if name != "self"]
    return str(inspect.Signature(bare))
