"""Writes python/anydnn/_declarations.py from the C headers: pycparser reads them, and the C compiler gives the values.

With --check, it only fails if that file is stale.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast, c_generator

CHECKOUT = Path(__file__).resolve().parents[1]
INCLUDE = CHECKOUT / "include"
OUTPUT = CHECKOUT / "python/anydnn/_declarations.py"
COMMAND = "python scripts/bindings.py"

# pycparser cannot read the system's headers, and only needs to know which of their names are types.
_STUBS = {
    "stddef.h": ["size_t"],
    "stdint.h": [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)],
    "CL/cl.h": [f"cl_{handle}" for handle in ("command_queue", "context", "device_id", "event", "mem")],
}

# Prints a constant's name and value, if it is an integer or an address.
_SHOW = """
#include <stdio.h>
static void as_signed(const char *name, long long value) { printf("%s %lld\\n", name, value); }
static void as_unsigned(const char *name, unsigned long long value) { printf("%s %llu\\n", name, value); }
static void as_address(const char *name, void *value) { as_unsigned(name, (uintptr_t)value); }
static void as_nothing(const char *name, ...) {}
#define SHOW(x) _Generic((x), unsigned: as_unsigned, unsigned long: as_unsigned, void *: as_address, \\
    float: as_nothing, char *: as_nothing, default: as_signed)(#x, x);
"""

_PREAMBLE = f'''"""What the C headers declare. Written by `{COMMAND}`: do not edit.

A type is a C type's name, with a `*` for each pointer. An array is its element's type and its length.
"""

# fmt: off
Type = str | tuple[str, int]
'''


def _compile(source: str, *options: str | Path) -> str:
    command: list[str | Path] = [os.environ.get("CC", "cc"), "-std=c11", "-I", INCLUDE, *options, "-x", "c", "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def _macro_names(definitions: str) -> list[str]:
    """Of those that stand for a value, from the preprocessor's list."""
    names = [words[1] for words in map(str.split, definitions.splitlines()) if len(words) > 2]
    return sorted(name for name in names if name.startswith(("DNNL_", "ANYDNN_")) and name.isidentifier())


def _values(source: str, names: Iterable[str], stubs: Path) -> dict[str, int]:
    program = stubs / "values"
    # The system's own stdint.h comes first here.
    _compile(
        f"{source}{_SHOW}int main(void) {{ {' '.join(f'SHOW({name})' for name in names)} }}",
        "-idirafter",
        stubs,
        "-DCL_TARGET_OPENCL_VERSION=300",
        "-o",
        program,
    )
    lines = subprocess.check_output([program], text=True).splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


def _type(node: Any) -> Any:
    match node:
        case c_ast.TypeDecl(type=c_ast.IdentifierType(names=names)):
            return " ".join(names)
        case c_ast.TypeDecl(type=c_ast.Struct(decls=None)) | c_ast.FuncDecl():
            return "void"  # So that a handle or a callback is a `void*`.
        case c_ast.PtrDecl(type=pointee):
            return _type(pointee) + "*"
        case c_ast.ArrayDecl(type=element, dim=None):
            return _type(element) + "*"
        case c_ast.ArrayDecl(type=element, dim=c_ast.Constant(value=length)):
            return (_type(element), int(length, 0))
    raise ValueError(f"{node.coord}: ctypes is given no type like `{c_generator.CGenerator().visit(node)}`")


def _table(name: str, annotation: str, rows: dict[str, Any]) -> Iterator[str]:
    yield f"\n{name}: dict[str, {annotation}] = {{"
    for key, value in rows.items():
        if name == "ENUMS":
            yield from (
                f'    "{key}": {{',
                *(f'        "{each}": {number},' for each, number in value.items()),
                "    },",
            )
        else:
            yield f'    "{key}": {value!r},'.replace("'", '"')
    yield "}"


def generate() -> str:
    source = "".join(f"#include <{path.relative_to(INCLUDE)}>\n" for path in sorted(INCLUDE.rglob("*.h")))
    with tempfile.TemporaryDirectory() as folder:
        stubs = Path(folder)
        for header, names in _STUBS.items():
            (stubs / header).parent.mkdir(exist_ok=True)
            (stubs / header).write_text("#pragma once\n" + "".join(f"typedef int {name};\n" for name in names))
        standard_c: list[str | Path] = ["-E", "-nostdinc", "-U__GNUC__", "-I", stubs]
        macros = _macro_names(_compile(source, *standard_c, "-dM"))
        tree = CParser().parse(_compile(source, *standard_c))
        nodes = [node for node in tree.ext if Path(node.coord.file).is_relative_to(INCLUDE)]
        enums = {
            node.name: [each.name for each in node.type.type.values.enumerators]
            for node in nodes
            if isinstance(node.type.type, c_ast.Enum)
        }
        values = _values(source, [*macros, *(name for names in enums.values() for name in names)], stubs)

    def members(declarations: Iterable[Any]) -> dict[str, Any]:
        return {each.name: _type(each.type) for each in declarations if _type(each.type) != "void"}

    aliases, structs, unions, functions = {}, {}, {}, {}
    for node in nodes:
        match node:
            case c_ast.Decl(type=c_ast.FuncDecl(type=result, args=parameters)):
                functions[node.name] = (_type(result), members(parameters.params))
            case c_ast.Typedef(type=c_ast.TypeDecl(type=c_ast.Struct(decls=list(fields)))):
                structs[node.name] = members(fields)
            case c_ast.Typedef(type=c_ast.TypeDecl(type=c_ast.Union(decls=list(fields)))):
                unions[node.name] = members(fields)
            case c_ast.Typedef() if node.name not in enums:
                aliases[node.name] = _type(node.type)
    lines = [
        *_table("MACROS", "int", {name: values[name] for name in macros if name in values}),
        *_table("ENUMS", "dict[str, int]", {enum: {n: values[n] for n in names} for enum, names in enums.items()}),
        *_table("ALIASES", "Type", aliases),
        *_table("STRUCTS", "dict[str, Type]", structs),
        *_table("UNIONS", "dict[str, Type]", unions),
        *_table("FUNCTIONS", "tuple[Type, dict[str, Type]]", functions),
    ]
    return _PREAMBLE + "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        OUTPUT.write_text(generate())
    elif OUTPUT.read_text() != generate():
        sys.exit(f"{OUTPUT.relative_to(CHECKOUT)} is stale: run `{COMMAND}`")
