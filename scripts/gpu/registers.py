"""Finds kernels whose PTX may read a register that nothing has written.

That is legal where the value is then dropped. But ptxas may take such a register for any equal value that is computed
later, also on the paths where it was never written. So a kernel gives each variable a value on every path.
"""

import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from .test import Result

# The compiler's own. Those of inline PTX have other names.
_REGISTER = re.compile(r"%(?:rd|rs|r|fd|f|p|hh|h)\d+\b")
_LABEL_OR_INSTRUCTION = re.compile(
    r"(?P<label>[$\w]+):\s|(?P<guard>@\S+\s+)?(?P<opcode>[.\w][^\s;]*)\s*(?P<first>\{[^}]*\}|[^,;]*)(?P<others>[^;]*);"
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENDS_BLOCK = ("bra", "brx", "ret", "exit", "trap")
_READS_FIRST_OPERAND = ("bar.sync", "bar.arrive", "bar.warp", "barrier.", "brx", "nanosleep")


@dataclass
class _Block:
    # Before they are written, here or in a block that may follow.
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    targets: list[str] = field(default_factory=list)
    falls_through: bool = True


def _blocks(body: str) -> tuple[list[_Block], dict[str, _Block]]:
    """In order, and by their labels."""
    blocks, labels = [_Block()], dict[str, _Block]()
    for match in _LABEL_OR_INSTRUCTION.finditer(body):
        label, guard, opcode, first, others = match.groups("")
        if label:
            assert label not in labels, f"the label {label} repeats"
            labels[label] = _Block()
            blocks.append(labels[label])
            continue
        block, is_result = blocks[-1], not first.startswith("[") and not opcode.startswith(_READS_FIRST_OPERAND)
        block.read |= set(_REGISTER.findall(guard + others + ("" if is_result else first))) - block.written
        if is_result and not guard:
            block.written.update(_REGISTER.findall(first))
        if opcode.startswith(("bra", ".branchtargets")):
            block.targets = (first + others).replace(",", " ").split()
        if opcode.startswith(_ENDS_BLOCK):
            block.falls_through = bool(guard)
            blocks.append(_Block())
    return blocks, labels


def unwritten(ptx: str) -> set[str]:
    """But for wgmma's accumulators, which equal no other value. To zero them would cost time and spills."""
    body = _COMMENT.sub("", ptx[ptx.index("{", ptx.index(".entry")) :])
    blocks, labels = _blocks(body)
    following = [
        [labels[target] for target in block.targets] + (blocks[number + 1 : number + 2] if block.falls_through else [])
        for number, block in enumerate(blocks)
    ]
    has_grown = True
    while has_grown:
        has_grown = False
        for block, nexts in zip(reversed(blocks), reversed(following), strict=True):
            for each in nexts:
                if more := each.read - block.read - block.written:
                    block.read |= more
                    has_grown = True
    accumulators = "".join(re.findall(r"wgmma\.mma_async\S*\s*(\{[^}]*\})", body))
    return blocks[0].read - set(_REGISTER.findall(accumulators))


def _faults(entry: Path) -> list[str] | None:
    """None unless the entry is for NVIDIA's GPUs. The emulator makes PTX for other makers' too."""
    text = entry.read_text(encoding="latin-1")
    if not (name := re.search(r"\.entry (\w+)", text)) or "// A stand-in" in text:
        return None
    registers = sorted(unwritten(text))
    return [f"{name[1]} may read {', '.join(registers[:4])} unwritten, in {entry}"] if registers else []


def check(cache: Path) -> Result:
    """Of all kernels in a disk cache."""
    with ProcessPoolExecutor() as pool:
        kernels = [each for each in pool.map(_faults, cache.glob("*.anydnn-kernel"), chunksize=8) if each is not None]
    result, faults = Result("registers", "passed"), sorted(fault for each in kernels for fault in each)
    if faults:
        counts = Counter(fault.split()[0] for fault in faults)
        result.verdict, result.output = "failed", "\n".join(faults)
        result.reason = "a variable lacks a value on some path of " + ", ".join(f"{n} {it}" for it, n in counts.items())
    elif kernels:
        result.reason = f"{len(kernels)} kernels write each register before they read it"
    else:
        result.verdict, result.reason = "skipped", "no kernel is PTX"
    return result
