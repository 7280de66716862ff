"""Reads the executions out of an `ONEDNN_VERBOSE` log, in the forms that oneDNN 3's releases have printed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..._desc import Desc

Dims = Sequence[int]

# The format's version, the timestamp and the component came one after another. Launchers add prefixes of their own.
_EXECUTION = re.compile(r"onednn_verbose,(?:v\d+,)?(?:[\d.]+,)?(?:(\w+),)?(exec|create(?=:\w*cache|,))(?::\w+)?,(.*?)(?=onednn_verbose,|$)")
_LOOKS_LIKE_ONE = re.compile(r"onednn_verbose\W.*\bexec\b", re.IGNORECASE)
# A program that has set its locale may print a decimal comma. Other output may follow, but not more of a number.
_MILLISECONDS = re.compile(r"[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?(?![.,]?\d|[eE][-+]?\d)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_TYPE = r"undef|[fsu]\d+|bf16|f\d_e\dm\d|e8m0|boolean"
_TENSOR = re.compile(
    rf"(\w+?)[:_]({_TYPE}):(\w*):(\w*):(grouped:[01]:\d+|[\w*]*)(?::([\dx]*))?:(?:f\d+)?.*?(?:_mask(\d+))?"
)
_FIELDS = 8


@dataclass(frozen=True)
class LoggedTensor:
    label: str
    dtype: str
    was_any: bool
    format: str
    layout: str
    strides: Dims
    mask: int

    @property
    def groups(self) -> int:
        """0 unless it is grouped."""
        return int(self.layout.split(":")[2]) if self.layout.startswith("grouped:") else 0

    def desc(self, dims: Dims, *, may_choose: bool = True) -> Desc:
        """Where the program left the layout to the library, so does the replay, unless it may not choose."""
        if self.groups:
            return Desc.grouped(dims, self.dtype, self.groups, axis=int(self.layout.split(":")[1]))
        if self.format == "sparse":
            raise ValueError(f"{self.label} is sparse, and a log does not say how many entries it has")
        if self.format == "blocked" and (rank := len(re.split(r"\d", self.layout)[0])) != len(dims):
            raise ValueError(f"the layout of {self.label} has {rank} dims, but the line gives {len(dims)}")
        if self.was_any and may_choose:
            return Desc(dims, self.dtype, "any")
        if self.format != "blocked":  # One of oneDNN's opaque formats.
            return Desc(dims, self.dtype)
        if self.strides and self.layout.isalpha():
            return Desc(dims, self.dtype, strides=self.strides)
        return Desc(dims, self.dtype, self.layout)


@dataclass(frozen=True)
class Problem:
    """The fields of a line that decide what runs."""

    # "cpu", "gpu", or for a reorder between the two, "cpu2gpu" or "gpu2cpu".
    engine: str
    kind: str
    propagation: str
    descs: str
    attributes: str
    auxiliary: str
    shape: str

    @property
    def transfer(self) -> str:
        return self.engine if "2" in self.engine else ""

    @property
    def is_backward(self) -> bool:
        return self.propagation.startswith("backward")

    @property
    def is_training(self) -> bool:
        return self.propagation != "forward_inference"

    def tensors(self, *labels: str) -> list[LoggedTensor]:
        """Those with one of these labels, or with no labels all, that are not absent."""
        found = []
        for word in self.descs.split():
            if not (match := _TENSOR.fullmatch(word)):
                raise ValueError(f"{word!r} does not describe a tensor")
            label, dtype, marks, form, layout, strides, mask = match.groups()
            if dtype != "undef" and (label in labels or not labels):
                found.append(LoggedTensor(label, dtype, "a" in marks, form, layout, dims_of(strides), int(mask or 0)))
        return found

    def tensor(self, *labels: str) -> LoggedTensor:
        """The tensor of the first label that has one."""
        for label in labels:
            if found := self.tensors(label):
                return found[0]
        raise ValueError(f"the line has no tensor {labels[0]}")

    def word(self, name: str, default: str | None = None) -> str:
        """A value among the auxiliary ones, such as that of `axis:1`."""
        value = dict(word.partition(":")[::2] for word in self.auxiliary.split()).get(name, default)
        if value is None:
            raise ValueError(f"the line has no {name}")
        return value

    @property
    def algorithm(self) -> str:
        return self.word("alg").removeprefix(f"{self.kind}_")

    def shapes(self, count: int = 1) -> list[Dims]:
        """From a shape such as `2x3:3x4`, which must have at least `count`."""
        shapes = [dims_of(each) for each in self.shape.split(":")]
        if len(shapes) < count:
            raise ValueError(f"{self.shape!r} does not give {count} shapes")
        return shapes

    def size(self, name: str, default: float | None = None) -> int:
        """From a shape such as `mb1_ic3oc8`."""
        match = re.search(rf"(?<![a-z]){name}(-?\d+)", self.shape)
        if not match and default is None:
            raise ValueError(f"the shape {self.shape!r} has no {name}")
        return int(match[1] if match else default or 0)

    def spatial(self, prefix: str, default: int | None = None) -> list[int]:
        """A size for each spatial axis: those of `kh3` and `kw5` for "k"."""
        return [self.size(prefix + axis, default) for axis in "dhw" if self.size(f"i{axis}", -1) >= 0]


@dataclass
class Calls:
    """The lines that have one problem."""

    # The one that the first line names.
    implementation: str
    numbers: list[int] = field(default_factory=list)
    logged_seconds: float = 0.0


@dataclass
class Log:
    problems: dict[Problem, Calls] = field(default_factory=dict)
    # By cause, the numbers of lines that show an execution but give no problem.
    unreadable: dict[str, list[int]] = field(default_factory=dict)

    def failures(self) -> list[tuple[list[int], str]]:
        return [(numbers, cause) for cause, numbers in self.unreadable.items()]


def load_log(path: str, *, with_creations: bool = False) -> Log:
    """`-` is standard input."""
    with open(0 if path == "-" else path, encoding="utf-8", errors="replace") as file:
        log = read_log(file, with_creations=with_creations)
    if not log.problems and not log.unreadable:
        raise ValueError(f"{path} shows no execution: it must be the UTF-8 output of a run with ONEDNN_VERBOSE=1")
    return log


def read_log(lines: Iterable[str], *, with_creations: bool = False) -> Log:
    log = Log()
    for number, line in enumerate((_COLOUR.sub("", line) for line in lines), 1):
        executions = _EXECUTION.findall(line)
        if not executions and _LOOKS_LIKE_ONE.search(line):
            log.unreadable.setdefault("it is not in oneDNN's form, with plain commas", []).append(number)
        for component, operation, rest in executions:
            # Run-time dims have no kernels until an execution fills them in.
            if operation == "create" and (not with_creations or "*" in rest):
                continue
            try:
                problem, implementation, seconds = _execution(component, rest.split(","))
            except ValueError as error:
                log.unreadable.setdefault(str(error), []).append(number)
            else:
                calls = log.problems.setdefault(problem, Calls(implementation))
                calls.numbers.append(number)
                calls.logged_seconds += seconds
    return log


def _execution(component: str, fields: list[str]) -> tuple[Problem, str, float]:
    if component not in ("", "primitive"):
        raise ValueError(f"only primitives are replayed, and this is an execution of oneDNN's {component} API")
    if not (time := _MILLISECONDS.match(",".join(fields[_FIELDS:]).strip())):
        raise ValueError("it is cut short or has other output in it, since no time follows the shape")
    engine, kind, implementation, *others = (" ".join(each.split()) for each in fields[:_FIELDS])
    seconds = float(time[0].replace(",", ".")) / 1e3
    return Problem(engine if engine in ("cpu", "cpu2gpu", "gpu2cpu") else "gpu", kind, *others), implementation, seconds


def dims_of(text: str | None) -> Dims:
    if text and not re.fullmatch(r"\d+(x\d+)*", text):
        raise ValueError(f"{text!r} is not a shape such as 2x3")
    return tuple(map(int, text.split("x"))) if text else ()


def masked(dims: Dims, mask: int) -> Dims:
    """Keeps the dims whose bit is set, and makes the others 1."""
    return [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dims)]
