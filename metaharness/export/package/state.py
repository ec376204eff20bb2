"""Saves and restores what the harness has learned, with `pickle`."""

import importlib
import io
import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

_PACKAGE = __name__.rpartition(".")[0]
_SAVED_AS = "exported"  # The package's name when its state was saved. It may have any other now.
_PROTOCOL = 5


def save(harness: object, module: ModuleType, before_learning: dict[str, bytes]) -> bytes:
    """Return a harness as bytes, with the variables of its module and its class that learning has changed."""
    now = pickled_variables(module)
    changed = {name: value for name, value in _variables(module) if now.get(name) != before_learning.get(name)}
    return dumps({"harness": harness, "variables": changed})


def restore(saved: bytes, module: ModuleType) -> Any:
    """Set the saved variables in the harness's module, and return the harness."""
    state = loads(saved)
    for name, value in state["variables"].items():
        class_name, _, attribute = name.rpartition(".")
        setattr(getattr(module, class_name) if class_name else module, attribute, value)
    return state["harness"]


def pickled_variables(module: ModuleType) -> dict[str, bytes]:
    pickled = {}
    for name, value in _variables(module):
        with suppress(Exception):  # A lock or a module, for example, holds nothing that was learned.
            pickled[name] = dumps(value)
    return pickled


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, _PROTOCOL).dump(value)
    return buffer.getvalue()


def loads(saved: bytes) -> Any:
    return _Unpickler(io.BytesIO(saved)).load()


def _variables(module: ModuleType) -> Iterator[tuple[str, object]]:
    for prefix, owner in (("", module), ("Harness.", module.Harness)):
        for name, value in vars(owner).items():
            if not name.startswith("__"):
                yield prefix + name, value


class _Pickler(pickle.Pickler):
    """Can also save the harness's lambdas and inner functions, as in `defaultdict(lambda: 0)`, by their place."""

    def reducer_override(self, value: Any) -> Any:
        is_inner_function = isinstance(value, FunctionType) and "<" in value.__qualname__
        if not is_inner_function or value.__module__ != f"{_PACKAGE}.harness":
            return NotImplemented
        line = value.__code__.co_firstlineno
        number = _code_on_line(line, value.__code__.co_name).index(value.__code__)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return _inner_function, (line, value.__code__.co_name, number, value.__defaults__, cells)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, dot, rest = module.partition(".")
        return super().find_class(_PACKAGE + dot + rest if package == _SAVED_AS else module, name)


def _inner_function(line: int, name: str, number: int, defaults: Any, cells: list[Any]) -> FunctionType:
    namespace = vars(importlib.import_module(f"{_PACKAGE}.harness"))
    closure = tuple(CellType(content) for content in cells)
    return FunctionType(_code_on_line(line, name)[number], namespace, name, defaults, closure)


@cache
def _code_on_line(line: int, name: str) -> list[CodeType]:
    """Return the code of the functions of this name that begin on a line of `harness.py`."""
    file = Path(__file__).with_name("harness.py")
    found = []
    unvisited = [compile(file.read_bytes(), file, "exec")]
    while unvisited:
        code = unvisited.pop()
        if (code.co_firstlineno, code.co_name) == (line, name):
            found.append(code)
        unvisited += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found
