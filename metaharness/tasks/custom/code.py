"""Reads the source of a user's functions, so that a run can tell when they have changed."""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from metaharness.storage import digest


def source_of(given: Any) -> str:
    """Return the source of a function or of a class's methods, with that of the functions in its file that it names."""
    sources = []
    seen: set[FunctionType] = set()
    waiting = _functions_of(given)
    while waiting:
        function = waiting.pop(0)
        if function in seen:
            continue
        seen.add(function)
        sources.append(_text_of(function))
        for name in _names_in(function.__code__):
            named = function.__globals__.get(name)
            if isinstance(named, FunctionType) and named.__code__.co_filename == function.__code__.co_filename:
                waiting.append(named)
    return "\n".join(sources)


def _functions_of(given: Any) -> list[FunctionType]:
    if hasattr(given, "func"):  # A partial.
        given = given.func
    elif inspect.ismethod(given):
        given = given.__func__
    given = inspect.unwrap(given)
    if isinstance(given, FunctionType):
        return [given]
    owner = given if inspect.isclass(given) else type(given)
    return [function for _, function in inspect.getmembers(owner, inspect.isfunction)]


def _text_of(function: FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # It was typed at a prompt, and has no file.
        code = function.__code__
        constants = [repr(value) for value in code.co_consts if not isinstance(value, CodeType | frozenset)]
        return f"# {function.__name__}: {digest(code.co_code.hex(), constants, code.co_names)[:12]}\n"


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
