"""Graders that need no model.

Each is a function that reads a value from a text. An answer is correct if it gives the same value as the target.
"""

import ast
import json
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from fractions import Fraction
from typing import Any

from metaharness.data.splits import normalise

_NUMBER = re.compile(
    r"""
    (?<![\w.]) -? \$?
    (?: \d{1,3}(?:,\d{3})+(?!\d) | \d+ | (?=\.\d) )     # The whole part, as in 1,250 or 1250 or .5.
    (?: \.\d+ )?
    (?: [eE][-+]?\d{1,3}\b | /\d+ )?                    # An exponent or a denominator.
    """,
    re.VERBOSE,
)
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")


def label_set(text: str) -> frozenset[str]:
    """Read labels that are joined by semicolons, or are in a list as JSON or pandas writes it."""
    parts = re.split("[;；]", text)
    if text.lstrip().startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parts = [str(element) for element in ast.literal_eval(text.strip())]
    labels = [normalise(part) for part in parts]
    return frozenset(label for label in labels if label)


def charges(text: str) -> frozenset[str]:
    """Read LawBench's criminal charges, bare or in its own `[罪名]...<eoa>` form. `、` is part of a charge's name."""
    after_heading = re.split(r"\[罪名\]|罪名[:：]", text)[-1]
    listed = after_heading.partition("<eoa>")[0]
    return label_set(listed.strip().removesuffix("。"))


def reactants(text: str) -> frozenset[str]:
    """Read SMILES strings that are joined by dots. Case matters: `c1ccccc1` is benzene, and `C1CCCCC1` cyclohexane."""
    molecules = [part.strip() for part in text.split(".")]
    return frozenset(molecule for molecule in molecules if molecule)


def _find_numbers(text: str) -> list[str]:
    return _NUMBER.findall(text.replace("\u2212", "-"))


def number(text: str) -> str:
    """Read the last number in a text, or return an empty string. `1,250.0`, `1250` and `2500/2` all read the same."""
    numbers = _find_numbers(text)
    if not numbers:
        return ""
    try:
        return str(Fraction(re.sub("[,$]", "", numbers[-1])))
    except (ValueError, ZeroDivisionError):
        return ""


def is_one_number(text: str) -> bool:
    """Return whether a text holds exactly one number. `3,5`, `1 000` and `1 1/2` must not pass for their last part."""
    return len(_find_numbers(text)) == 1 and bool(number(text))


def fields(text: str) -> frozenset[tuple[str, str]]:
    """Read the names and values of the JSON object in a text. The set is empty if there is no such object."""
    try:
        record, _ = json.JSONDecoder().raw_decode(text[text.index("{") :])
        return frozenset((normalise(name), repr(_comparable(value))) for name, value in record.items())
    except (ValueError, TypeError, RecursionError):
        return frozenset()


def _comparable(value: Any) -> Any:
    """Return a form of a JSON value in which numbers compare as numbers, and other values as labels."""
    if isinstance(value, dict):
        return sorted((normalise(name), _comparable(member)) for name, member in value.items())
    if isinstance(value, list):
        return [_comparable(element) for element in value]
    text = value if isinstance(value, str) else json.dumps(value)
    return number(text) if _JSON_NUMBER.fullmatch(text.strip()) else normalise(text)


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
