"""Reads the executions out of an `ONEDNN_VERBOSE` log, in the forms that oneDNN's releases have printed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from .problem import Problem

_MARK = r"(?:one|mkl)?dnnl?_verbose"
# The format's version, the timestamp and the component came one after another. Launchers add prefixes of their own.
_RECORD = re.compile(
    rf"{_MARK},(?:v\d+,)?(?:\d+(?:[.,]\d+)*,)?(?:(\w+),)?"
    rf"(exec|create)(?::external|:\w*cache_\w+)?,(.*?)(?={_MARK},|$)"
)
_LOOKS_LIKE_ONE = re.compile(rf"{_MARK}\W.*\bexec\b(?!:)", re.IGNORECASE)
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\^\[)\[[\d;?]*[a-zA-Z]")
_OLD_VERSION = re.compile(rf"{_MARK},(?:[\d.]+,)?info,[\w ()-]*v([012]\.\d+)")
_OLD_WORDS = re.compile(
    r"(?:mkldnn|dnnl)_verbose|oscale:|post_ops:'|scratchpad_mode:|,(?:pooling_v2|softmax_v2|logsoftmax),"
)

# A program that has set its locale prints decimal commas. The auxiliary words never start with a digit, but a
# shape and a time do, so the fields before those take a comma in only where the line is unreadable without.
_ATTRIBUTES = r"(?:[^,]*\d,(?=\d))*[^,]*"
_AUXILIARY = r"(?:[^,]*:-?\d+,(?=\d))*?[^,]*"
_SHAPE = r"\s*[^,\s]*(?:beta\d+,\d+)??\s*"
# Other output may follow the time, but not more of a number or of a shape.
_MILLISECONDS = r"\s*([0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?)(?![.,x:]?\d|[eE][-+]?\d)"
_PRIMITIVE = re.compile(
    r"([^,]*),([^,]*),([^,]*),([^,]*),([^,]*),"
    rf"({_ATTRIBUTES}),({_AUXILIARY}),({_SHAPE}),{_MILLISECONDS}"
)
_PARTITION = re.compile(
    rf"([^,]*),\d+,(\w*),[^,]*,[^,]*,([^,]*),(fpm:[^,]*),(?:scratchpad:[^,]*,)?((?:[^,]*,)?)\w+_backend,{_MILLISECONDS}"
)
_PORT = re.compile(r"(in|out)\d+_(\w+):\d+:\w+:\w+:([\dx]*):(\w*)")
_CUT_SHORT = "it is cut short or has other output in it, since no time follows the shape"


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
    # Those of partitions whose work is in other lines too.
    repeats: list[int] = field(default_factory=list)
    # Such as "2.6", if the log is from before oneDNN 3.
    old_version: str = ""

    def failures(self) -> list[tuple[list[int], str]]:
        return [(numbers, cause) for cause, numbers in self.unreadable.items()]


def load_log(path: str, *, with_creations: bool = False) -> Log:
    """`-` is standard input."""
    with open(0 if path == "-" else path, encoding="utf-8", errors="replace", closefd=path != "-") as file:
        log = read_log(file, with_creations=with_creations)
    if not log.problems and not log.unreadable:
        raise ValueError(f"{path} shows no execution: it must be the UTF-8 output of a run with ONEDNN_VERBOSE=1")
    return log


def read_log(lines: Iterable[str], *, with_creations: bool = False) -> Log:
    # The kind of the latest primitive to run since oneDNN's last line for a partition.
    log, latest = Log(), ""
    for number, line in enumerate((_COLOUR.sub("", line) for line in lines), 1):
        if header := _OLD_VERSION.search(line):
            log.old_version = header[1]
        records = _RECORD.findall(line)
        if records and not log.old_version and _OLD_WORDS.search(line):
            log.old_version = "2 or older"
        if not records and _LOOKS_LIKE_ONE.search(line):
            log.unreadable.setdefault("it is not in oneDNN's form, with plain commas", []).append(number)
        for component, operation, fields in records:
            # Run-time dims have no kernels until an execution fills them in.
            if operation == "create" and (not with_creations or component == "graph" or "runtime" in fields):
                continue
            try:
                if component == "graph":
                    inner, latest = latest, ""
                    found = _partition(fields, inner)
                else:
                    found = _primitive(component, fields)
                    latest = found[0].kind if found and operation == "exec" else latest
            except ValueError as error:
                log.unreadable.setdefault(str(error), []).append(number)
                continue
            if not found:
                log.repeats.append(number)
                continue
            problem, implementation, milliseconds = found
            calls = log.problems.setdefault(problem, Calls(implementation))
            calls.numbers.append(number)
            calls.logged_seconds += float(milliseconds.replace(",", ".")) / 1e3
    return log


def _primitive(component: str, fields: str) -> tuple[Problem, str, str] | None:
    """With its implementation and its time. None for the copies of a partition's constants, which come with it."""
    if component not in ("", "primitive"):
        raise ValueError(f"executions of oneDNN's {component} API are not replayed")
    # Its first releases printed one empty field too few.
    fields = re.sub(r"(,gemm_api,,undef,[^,]*,[^,]*,)(?=\d+x)", r"\1,", fields)
    if not (match := _PRIMITIVE.match(fields)):
        raise ValueError(_CUT_SHORT)
    engine, kind, implementation, *others, time = (" ".join(each.split()) for each in match.groups())
    propagation, descs, attributes, auxiliary, shape = (each.replace(",", ".") for each in others)
    problem = Problem(_engine(engine), kind, propagation, descs, attributes, auxiliary, shape)
    return None if problem.word("ops", "") == "constants" else (problem, implementation, time)


def _partition(fields: str, inner: str) -> tuple[Problem, str, str] | None:
    """oneDNN's line names no ops. But it follows the lines of the partition's primitives, of which `inner` is the last."""
    if not (match := _PARTITION.match(fields)):
        raise ValueError(_CUT_SHORT)
    engine, kind, ports, fpmath, implementation, time = match.groups()
    # Before 3.12, its sdpa primitive printed no line from inside a partition.
    if inner == "sdpa" or (inner and not implementation.startswith("sdp_primitive")):
        return None
    if kind != "sdp":
        raise ValueError(
            f"oneDNN does not log the ops of a {kind} partition, and no lines of its primitives precede it"
        )
    descs, shapes = [], []
    for side, dtype, dims, strides in _PORT.findall(ports):
        steps = strides.replace("s", "x") if re.fullmatch(r"\d+(s\d+)*", strides) else ""
        descs.append(f"{'src' if side == 'in' else 'dst'}:{dtype}::blocked::{steps}:f0")
        shapes.append(dims)
    problem = Problem(_engine(engine), kind, "undef", " ".join(descs), "", fpmath, ":".join(shapes))
    return problem, implementation.rstrip(","), time


def _engine(label: str) -> str:
    return label if label in ("cpu", "cpu2gpu", "gpu2cpu") else "gpu"
