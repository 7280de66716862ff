"""The demos, the examples and the benchmark use only what any other program may."""

import ast
import importlib
import importlib.util
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PACKAGE = CHECKOUT / "python" / "anydnn"
FOLDERS = [PACKAGE / "_demo", PACKAGE / "models", CHECKOUT / "examples", CHECKOUT / "bench"]
CLIENTS = [path for folder in FOLDERS for path in sorted(folder.rglob("*.py"))]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined_in(tree):
    """The names that it gives to functions, classes, variables and attributes."""
    nodes = list(ast.walk(tree))
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return names | {getattr(node, "attr", getattr(node, "id", "")) for node in stored}


@pytest.fixture(scope="module")
def private_names():
    """The package's, and those that the clients give to things of their own."""

    def names_in(paths):
        return {name for path in paths for name in defined_in(ast.parse(path.read_text())) if is_private(name)}

    return names_in(set(PACKAGE.rglob("*.py")) - set(CLIENTS)), names_in(CLIENTS)


def imports_of(tree, package):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_public(name):
    """With no private part, and listed by its module if that keeps a list."""
    module, _, last = name.rpartition(".")
    if module in ("anydnn", "anydnn.graph", "anydnn.primitives") and name != "anydnn.models":
        return last in importlib.import_module(module).__all__
    return not any(map(is_private, name.split(".")))


def private_uses(source, package, private_names):
    tree = ast.parse(source)
    imported = [name for name in imports_of(tree, package) if name.startswith("anydnn.")]
    uses = [name for name in imported if not is_public(name) and not name.startswith(f"{package}.")]
    (ours, theirs), local = private_names, defined_in(tree)
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute) or not is_private(node.attr):
            continue
        base = ast.unparse(node.value)
        is_own = node.attr in theirs if base == "self" else node.attr in local and isinstance(node.ctx, ast.Load)
        if base.partition(".")[0] == "anydnn" or node.attr in ours and not is_own:
            uses.append(ast.unparse(node))
    return uses


def test_no_client_uses_a_private_name(private_names):
    found = {}
    for path in CLIENTS:
        root = PACKAGE.parent if PACKAGE in path.parents else CHECKOUT
        found[str(path)] = private_uses(path.read_text(), ".".join(path.relative_to(root).parent.parts), private_names)
    assert found
    assert {path: uses for path, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import anydnn._library",
        "from anydnn._demo.text import FILES",
        "from anydnn.graph import Handle",
        "from .. import _tensor",
        "from .._desc import NUMPY_TYPES",
        "anydnn._tensor.Tensor",
        "primitive._desc_if_any('src')",
        "desc._as_parameter_ = 0",
    ],
)
def test_a_private_name_is_found(private_names, source):
    assert private_uses(source, "anydnn.models", private_names)
