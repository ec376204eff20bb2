"""Reads and edits a harness's source without running it."""

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import decode_source

from metaharness.harness import Range
from metaharness.storage import digest

MAX_BYTES = 512_000

Value = str | int | float | bool | None


class InvalidSource(Exception):
    """The file cannot be a harness."""


@dataclass(frozen=True)
class Constant:
    """A module-level constant whose annotation declares the values that it may take."""

    value: Value
    choices: tuple[Value, ...] | Range


@dataclass(frozen=True)
class _Declaration:
    """A constant, and the expression that gives its value in the source."""

    constant: Constant
    value_node: ast.expr


@dataclass(frozen=True)
class _Edit:
    """The text that replaces one node of the source."""

    node: ast.expr | ast.stmt
    text: str


def decode(content: bytes) -> str:
    """Return the text of a harness's file. Raise `InvalidSource` if it is too large or is not text."""
    if len(content) > MAX_BYTES:
        raise InvalidSource(f"the file is over the limit of {MAX_BYTES:,} bytes")
    try:
        return decode_source(content)
    except (SyntaxError, ValueError, LookupError) as error:
        raise InvalidSource(f"the file is not UTF-8 text ({error})") from error


def parse(source: str) -> ast.Module:
    """Return the syntax tree. Raise `InvalidSource` unless the source is Python that defines a class `Harness`."""
    try:
        source.encode()  # This raises on a lone surrogate, which could not be written to a file.
        tree = ast.parse(source, "harness.py")
        ast.dump(tree)  # This raises on code that is nested too deeply for the functions below.
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InvalidSource(f"{type(error).__name__}: {error}") from error
    if not any(isinstance(node, ast.ClassDef) and node.name == "Harness" for node in ast.walk(tree)):
        raise InvalidSource("the file defines no class named Harness")
    return tree


def hypothesis(source: str) -> str:
    """Return the module's docstring, in which a harness states its hypothesis, or an empty string."""
    return ast.get_docstring(parse(source)) or ""


@lru_cache(maxsize=4096)
def fingerprint(source: str) -> str:
    """Return a hash that is equal for files that differ only in layout, comments or hypothesis."""
    tree = parse(source)
    statements = tree.body[1:] if _has_docstring(tree) else tree.body
    return digest([ast.dump(statement) for statement in statements])


def constants(source: str) -> dict[str, Constant]:
    """Return the constants that can be tuned, by name."""
    return {name: declaration.constant for name, declaration in _declarations(parse(source)).items()}


def rewrite(source: str, values: Mapping[str, Value], docstring: str) -> str:
    """Return the source with new `values` for its constants, and with `docstring` as its hypothesis."""
    tree = parse(source)
    declarations = _declarations(tree)
    edits = [_Edit(declarations[name].value_node, _literal(value)) for name, value in values.items()]
    triple_quoted = f'""{_literal(docstring)}""'
    if _has_docstring(tree):
        return _apply(source, [*edits, _Edit(tree.body[0], triple_quoted)])
    return f"{triple_quoted}\n\n{_apply(source, edits)}"


def _has_docstring(tree: ast.Module) -> bool:
    return ast.get_docstring(tree) is not None


def _apply(source: str, edits: list[_Edit]) -> str:
    """Return the source with the edits made."""
    lines = source.encode().splitlines(keepends=True)  # The parser counts columns in bytes.
    # Going from the end backwards keeps the positions of the remaining edits valid.
    for edit in sorted(edits, key=lambda edit: (edit.node.lineno, edit.node.col_offset), reverse=True):
        node = edit.node
        first_line = node.lineno - 1
        last_line = (node.end_lineno or node.lineno) - 1
        before = lines[first_line][: node.col_offset]
        after = lines[last_line][node.end_col_offset :]
        lines[first_line : last_line + 1] = [before + edit.text.encode() + after]
    return b"".join(lines).decode()


def _literal(value: Value) -> str:
    """Return a value as Python source. A string gets double quotes."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _declarations(tree: ast.Module) -> dict[str, _Declaration]:
    """Return the module-level assignments of a literal whose annotation declares its choices, by name."""
    declarations = {}
    for node in tree.body:
        if not (isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and node.value):
            continue
        try:
            value = ast.literal_eval(node.value)
            choices = _choices(node.annotation)
        except (ValueError, TypeError):
            continue  # It is computed at run time, so it is ordinary code.
        if choices and isinstance(value, Value):
            declarations[node.target.id] = _Declaration(Constant(value, choices), node.value)
    return declarations


def _choices(annotation: ast.expr) -> tuple[Value, ...] | Range | None:
    """Return the values that `bool`, `Literal[...]` or `Annotated[int, Range(...)]` allows, or None for other types."""
    match annotation:
        case ast.Name("bool"):
            return (False, True)
        case ast.Subscript(value=generic, slice=members) if _unqualified_name(generic) == "Literal":
            values = ast.literal_eval(members)
            if not isinstance(values, tuple):
                values = (values,)
            return values if all(isinstance(value, Value) for value in values) else None
        case ast.Subscript(slice=ast.Tuple([ast.Name(type_name), ast.Call() as call])):
            if _unqualified_name(call.func) == "Range":
                return _range(call, int if type_name == "int" else float)
    return None


def _range(call: ast.Call, number_type: type[int] | type[float]) -> Range:
    """Return the `Range` that a call in the source would make, with its arguments converted to `number_type`."""
    arguments = [number_type(ast.literal_eval(argument)) for argument in call.args]
    keywords = {str(keyword.arg): number_type(ast.literal_eval(keyword.value)) for keyword in call.keywords}
    return Range(*arguments, **keywords)


def _unqualified_name(node: ast.expr) -> str:
    """Return the last part of a dotted name, such as "Literal" for `typing.Literal`."""
    return ast.unparse(node).split(".")[-1]
