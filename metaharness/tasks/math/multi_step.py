"""Word problems of two to four steps, with worked solutions, generated from the templates in `multi_step.toml`."""

import operator
import random
import tomllib
from fractions import Fraction
from pathlib import Path
from typing import Any

from metaharness.retrieval.store import Entry
from metaharness.storage import digest

_FILE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
VERSION = digest(_FILE)  # Identifies these problems in the key of a corpus.


def corpus() -> list[Entry]:
    """Return the solved problems that a harness can retrieve."""
    return _generate("corpus", rounds=24)


def problems(seed: int, rounds: int) -> list[Entry]:
    """Return problems to evaluate on. Each round holds every template once, and no problem comes twice."""
    return _generate(f"problems {seed}", rounds)


def _generate(seed: str, rounds: int) -> list[Entry]:
    rng = random.Random(seed)
    by_problem: dict[str, Entry] = {}
    for template in _FILE["template"] * rounds:
        entry = _fill_in(template, rng)
        while entry is None or entry.problem in by_problem:
            entry = _fill_in(template, rng)
        by_problem[entry.problem] = entry
    return list(by_problem.values())


def _fill_in(template: dict[str, Any], rng: random.Random) -> Entry | None:
    """Draw one problem from a template. Return None if one of its steps would not give a positive whole number."""
    numbers = {name: _draw_number(rng, *bounds) for name, bounds in template["numbers"].items()}
    first_name, second_name = rng.sample(_FILE["names"], 2)
    words = {"A": first_name, "B": second_name, "things": rng.choice(_FILE["things"]), "day": rng.choice(_FILE["days"])}

    def value_of(operand: str) -> int:
        return numbers[operand] if operand in numbers else int(operand)

    sentences = []
    for step in template["steps"]:  # A step is written as "Notebooks: n = a * b".
        description, equation = step.split(": ")
        result_name, _, left_operand, sign, right_operand = equation.split()
        left = value_of(left_operand)
        right = value_of(right_operand)
        result = _OPERATIONS[sign](Fraction(left), right)
        if result <= 0 or result.denominator != 1:
            return None
        numbers[result_name] = int(result)
        sentences.append(f"{description.format(**words)}: {left} {sign} {right} = {result}.")
    return Entry(
        problem=template["problem"].format(**words, **numbers),
        solution=" ".join([*sentences, rf"The answer is \boxed{{{result}}}."]),
        answer=str(result),
        source="starter",
        topic=template["topic"],
        difficulty=len(sentences),
    )


def _draw_number(rng: random.Random, lowest: int, highest: int, step: int = 1) -> int:
    return rng.randrange(lowest, highest + 1, step)
