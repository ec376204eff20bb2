"""An answer is correct when its grader reads the same from it as from the target."""

import ast
import json
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from fractions import Fraction
from typing import Any

from metaharness.data.splits import normalise


def label_set(text: str) -> frozenset[str]:
    parts = re.split("[;；]", text)
    with suppress(
        ValueError, SyntaxError, TypeError, RecursionError, MemoryError
    ):  # A list, as JSON or pandas writes it.
        parts = list(map(str, ast.literal_eval(text.strip()))) if text.lstrip().startswith("[") else parts
    return frozenset(filter(None, map(normalise, parts)))


def charges(text: str) -> frozenset[str]:
    """LawBench, bare or in its own `[罪名]...<eoa>` form. `、` belongs to a charge's name."""
    return label_set(re.split(r"\[罪名\]|罪名[:：]", text)[-1].partition("<eoa>")[0].strip().removesuffix("。"))


def reactants(text: str) -> frozenset[str]:
    """SMILES joined by dots. Case matters: `c1ccccc1` is benzene and `C1CCCCC1` is cyclohexane."""
    return frozenset(filter(None, map(str.strip, text.split("."))))


_NUMBER = re.compile(r"(?<![\w.])-?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,3}\b|/\d+)?")


def _numbers(text: str) -> list[str]:
    return _NUMBER.findall(text.replace("\u2212", "-"))


def number(text: str) -> str:
    """The last number in it, with no regard to its form: `1,250.0`, `1250` and `2500/2` are one."""
    try:
        return str(Fraction(re.sub("[,$]", "", _numbers(text)[-1])))
    except (IndexError, ValueError, ZeroDivisionError):
        return ""


def is_one_number(text: str) -> bool:
    """`3,5`, `1 000` and `1 1/2` are not, and must not pass for their last part."""
    return len(_numbers(text)) == 1 and bool(number(text))


def fields(text: str) -> frozenset[tuple[str, str]]:
    """Those of the JSON object in it. Values are compared as labels or as numbers."""

    def read(value: Any) -> Any:
        if isinstance(value, dict):
            return sorted((normalise(name), read(each)) for name, each in value.items())
        if isinstance(value, list):
            return [read(each) for each in value]
        text = value if isinstance(value, str) else json.dumps(value)
        return number(text) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", text.strip()) else normalise(text)

    try:
        found = json.JSONDecoder().raw_decode(text[text.index("{") :])[0]
        return frozenset((normalise(name), repr(read(value))) for name, value in found.items())
    except (ValueError, TypeError, RecursionError):
        return frozenset()


GRADERS: dict[str, Callable[[str], Hashable]] = {
    "label": normalise,
    "label_set": label_set,
    "exact": str.strip,
    "numeric": number,
    "json": fields,
    "charges": charges,
    "reactants": reactants,
    "reactants_any_case": lambda text: reactants(text.lower()),
}
