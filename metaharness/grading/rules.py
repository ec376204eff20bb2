"""Graders that need no model.

Each is a function that reads a value from a text. An answer is correct if it gives the same value as the target.
"""

import ast
import json
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from metaharness.data.dataset import READER_VERSION
from metaharness.data.splits import comparable
from metaharness.grading import math_answers, numbers
from metaharness.harness.values import read_json

# A run that began with the first release keeps the examples in whose target this found one number.
_NUMBER_OF_FIRST_RELEASE = re.compile(
    r"""
    (?<![\w.]) -? \$?
    (?: \d{1,3}(?:,\d{3})+(?!\d) | \d+ | (?=\.\d) )     # The whole part, as in 1,250 or 1250 or .5.
    (?: \.\d+ )?
    (?: [eE][-+]?\d{1,3}\b | /\d+ )?                    # An exponent or a denominator.
    """,
    re.VERBOSE,
)
_AND_IN_A_MIXED_NUMBER = re.compile(r"(?<=\d) and (?=\d+/\d)")
_ASIDE = re.compile(r"(?<=\w) \([^()]*\)$")
_IRRATIONAL = re.compile(r"[√π]|\\(sqrt|pi|log|ln|exp|sin|cos|tan)(?![a-z])")
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")


def label_set(text: str) -> frozenset[str]:
    """Read labels that are joined by semicolons, or are in a list as JSON or pandas writes it."""
    parts = re.split("[;；]", text)
    if text.lstrip().startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parts = [str(element) for element in ast.literal_eval(text.strip())]
    labels = [comparable(part) for part in parts]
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


def number(text: str) -> str:
    """Read the number that a text gives as its answer, or return an empty string. `1,250.0` and `2500/2` read alike.

    It is the text's final answer, as the math grader finds that. If that holds no number, it is the last in the whole
    text. A final answer with several numbers, or with a root or another function, is no number.
    """
    text = _AND_IN_A_MIXED_NUMBER.sub(" ", text)
    final_answer = math_answers.final_answer(text)[: math_answers.MAX_ANSWER_CHARACTERS + 1]
    result = _ASIDE.sub("", math_answers.tidy(final_answer)).rpartition("=")[2]
    values = numbers.numbers_in(result)
    if len(values) > 1 or _IRRATIONAL.search(result):
        return ""
    if not values:
        values = numbers.numbers_in(text.rpartition("</think>")[2])
    return str(values[-1]) if values and values[-1] is not None else ""


def is_one_number(text: str, reader_version: int = READER_VERSION) -> bool:
    """Return whether a text holds exactly one number, so that it can be a target."""
    if reader_version == 1:
        found = _NUMBER_OF_FIRST_RELEASE.findall(text.replace("\u2212", "-"))
        return len(found) == 1 and not re.search("/0+$", found[0])
    values = numbers.numbers_in(text)
    return len(values) == 1 and values[0] is not None


def fields(text: str) -> frozenset[tuple[str, str]]:
    """Read the names and values of the JSON object in a text. The set is empty if there is no such object."""
    try:
        record, _ = json.JSONDecoder().raw_decode(text[text.index("{") :])
        return frozenset((comparable(name), repr(_value_to_compare(value))) for name, value in record.items())
    except (ValueError, TypeError, RecursionError):
        return frozenset()


def is_same_value(answer: Any, target: Any) -> bool:
    """Compare JSON values as the `json` grader compares fields. An answer may also be the value's text."""
    if isinstance(answer, str):
        answer = read_json(answer)
    return bool(_value_to_compare(answer) == _value_to_compare(target))


def _value_to_compare(value: Any) -> Any:
    """Return a form of a JSON value in which numbers compare as numbers, and other values as labels."""
    if isinstance(value, dict):
        return sorted(((comparable(name), _value_to_compare(member)) for name, member in value.items()), key=repr)
    if isinstance(value, list):
        return [_value_to_compare(element) for element in value]
    text = value if isinstance(value, str) else json.dumps(value)
    return number(text) if _JSON_NUMBER.fullmatch(text.strip()) else comparable(text)


GRADERS: dict[str, Callable[[str], Hashable]] = {
    "label": comparable,
    "label_set": label_set,
    "exact": str.strip,
    "numeric": number,
    "json": fields,
    "charges": charges,
    "reactants": reactants,
    "reactants_any_case": lambda text: reactants(text.lower()),
}
