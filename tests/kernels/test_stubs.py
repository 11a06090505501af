"""Each gmcrf/_kernels/NAME.pyi describes the kernel that cython_ext/*/NAME.pyx builds."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from gmcrf import _kernels

SOURCES = Path(__file__).parents[2] / "cython_ext"
STUBS = Path(_kernels.__file__).parent
KERNELS = {path.stem: path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("*/*.pyx"))}
VECTORISED = {name for name, source in KERNELS.items() if "_kernels.simd cimport" in source}


def parsed(file):
    return ast.parse((STUBS / file).read_text(encoding="utf-8"))


def declared(scope):
    """The public definitions of a stub, or of one of its classes, by name."""
    nodes = {getattr(node, "name", ""): node for node in scope.body}
    nodes |= {node.target.id: node for node in scope.body if isinstance(node, ast.AnnAssign)}
    return {name: node for name, node in nodes.items() if name and not name.startswith("_")}


def signature(function):
    """A stub's parameters and defaults, written as `inspect` writes them."""
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(function.args)})"


def constructor(source, name):
    """The same for an extension type, from its source: the compiled type keeps no signature."""
    body = re.search(rf"^(?:cdef )?class {name}\b.*?(?=^\S|\Z)", source, re.MULTILINE | re.DOTALL)[0]
    found = re.search(r"def __c?init__\((.*?)\):", body, re.DOTALL)
    parameters = (found[1] if found else "self").replace(" not None", "").split(",")
    return f"({', '.join(parameter.split()[-1] for parameter in parameters if parameter.strip())})"


def assert_same_members(stub, compiled):
    for name, node in declared(stub).items():
        member = getattr(compiled, name)
        assert callable(member) != isinstance(node, ast.AnnAssign), name
        if isinstance(node, ast.FunctionDef):
            assert signature(node) == str(inspect.signature(member)).replace("(self, /", "(self"), name


def test_there_is_one_stub_for_each_kernel():
    assert {path.stem for path in STUBS.glob("*.pyi")} == {*KERNELS, "arrays"}


def test_no_two_folders_have_a_source_of_the_same_name():
    names = [path.name for path in SOURCES.glob("*/*")]
    assert len(names) == len(set(names))


def test_type_checkers_see_the_vectorised_kernels_as_attributes():
    imports = [node for node in ast.walk(parsed("__init__.py")) if isinstance(node, ast.ImportFrom)]
    assert {alias.asname for node in imports if node.module == _kernels.__name__ for alias in node.names} == VECTORISED


@pytest.mark.parametrize("name", KERNELS)
def test_a_stub_matches_its_kernel(name):
    module = getattr(_kernels, name) if name in VECTORISED else import_module(f"gmcrf._kernels.{name}")
    stub = parsed(f"{name}.pyi")
    # A class that only kernels use needs no stub, and mypy objects as soon as Python names it.
    functions = {
        key
        for key, value in inspect.getmembers(module, inspect.isroutine)
        if module.__name__.startswith(value.__module__)
    }
    assert {key for key in functions if not key.startswith("_")} <= declared(stub).keys()
    assert_same_members(stub, module)
    for key, node in declared(stub).items():
        if isinstance(node, ast.ClassDef):
            compiled = getattr(module, key)
            assert declared(node).keys() == {member for member in vars(compiled) if not member.startswith("_")}
            assert_same_members(node, compiled)
            initialisers = [signature(member) for member in node.body if getattr(member, "name", "") == "__init__"]
            assert (initialisers or ["(self)"]) == [constructor(KERNELS[name], key)], key
