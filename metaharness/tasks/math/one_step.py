"""Word problems of one step, with worked solutions, generated from model-written templates."""

import random

from metaharness.retrieval.store import Entry
from metaharness.storage import digest

_NAMES = "Ana Ben Chloe Dev Elif Femi Gus Hana Ivo Jun Kira Leo Mona Nils Omar Pia Raj Sara Tom Uma Vik Wen Yara Zoe"
_THINGS = "apples marbles stamps pencils shells stickers books coins buttons cards beads cookies plums toys cups hats"

# Each template is an operation, a problem, and the sentence that explains its one step. `a` and `b` are the operands,
# `N` and `M` are two names, and `t` is a kind of thing.
_TEMPLATES = [
    ("+", "{N} has {a} {t}. {M} gives {N} {b} more. How many {t} does {N} have now?", "{N} gets more, so add."),
    (
        "+",
        "A bus carries {a} people, and {b} get on as {N} counts {t}. How many ride with {M}?",
        "People get on, so add.",
    ),
    (
        "+",
        "After losing {b} {t}, {N} shows {M} the {a} that remain. How many were there at first?",
        "Put the lost ones back.",
    ),
    ("+", "{N} owns {a} {t}, which is {b} fewer than {M}. How many does {M} own?", "{M} owns more, so add."),
    ("+", "{N} sold {a} {t} on Monday, and {M} sold {b} on Tuesday. What is the total sold?", "Add the two days."),
    ("+", "{N} is {a} years old and collects {t} with {M}. What age will {N} be in {b} years?", "Add the years."),
    ("-", "{N} had {a} {t} and gave {b} of them to {M}. How many {t} are left?", "{N} gives some away, so subtract."),
    ("-", "{N} needs {a} {t} for {M} and already has {b}. How many more are needed?", "Subtract what is there."),
    ("-", "{N} found {a} {t}, while {M} found {b}. What is the difference?", "Subtract the smaller number."),
    ("-", "{N} pays {M} {a} dollars for {t} that cost {b} dollars. How much change is due?", "Subtract the cost."),
    ("-", "Together {N} and {M} packed {a} {t}. {N} packed {b}. How many did {M} pack?", "Subtract {N}'s part."),
    ("-", "{N} won {b} {t} from {M} and ended with {a}. How many did {N} start with?", "Take the winnings away."),
    ("*", "{N} fills {a} boxes for {M}, with {b} {t} in each box. How many {t} is that?", "Multiply boxes by {t}."),
    ("*", "{N} buys {a} {t} from {M} at {b} dollars apiece. What is the price of all?", "Multiply by the price."),
    ("*", "{N} makes {a} {t} every day for {M}. How many are made in {b} days?", "Multiply by the days."),
    (
        "*",
        "{N} keeps {a} {t}. {M} keeps {b} times as many. How many does {M} keep?",
        "{M} has a multiple, so multiply.",
    ),
    (
        "*",
        "{N} and {M} lay out {t} in {a} rows and {b} columns. How many are in the grid?",
        "Multiply rows by columns.",
    ),
    ("*", "{N} walks {a} miles an hour for {b} hours, taking {t} to {M}. How far is it?", "Multiply speed by time."),
    (
        "/",
        "{N} shares {a} {t} from {M} equally among {b} friends. How many does each get?",
        "Sharing equally is dividing.",
    ),
    ("/", "A bag holds {b} {t}. How many bags do {N} and {M} need for {a} {t}?", "Divide by the size of a bag."),
    ("/", "{N} spent {a} dollars on {b} {t} for {M}. What did a single one cost?", "Divide the money by the number."),
    ("/", "{N} sorts {a} {t} with {M} in {b} minutes. What is the rate per minute?", "Divide by the minutes."),
    ("/", "{N} saved {a} {t}, which is {b} times what {M} saved. How many did {M} save?", "{M} saved less, so divide."),
    (
        "/",
        "{N} cuts a ribbon of {a} inches into {b} equal pieces for {M}'s {t}. How long is one?",
        "Divide the length.",
    ),
]
_TOPICS = {"+": "Addition", "-": "Subtraction", "*": "Multiplication", "/": "Division"}
VERSION = digest(_TEMPLATES, _NAMES, _THINGS)  # Identifies these problems in the key of a corpus.


def corpus() -> list[Entry]:
    """Return the solved problems that a harness can retrieve."""
    return _generate("corpus", rounds=40)


def problems(seed: int) -> list[Entry]:
    """Return problems to evaluate on. Every 24 in a row hold each template once."""
    return _generate(f"problems {seed}", rounds=9)


def _generate(seed: str, rounds: int) -> list[Entry]:
    rng = random.Random(seed)
    entries = []
    for operation, problem, explanation in _TEMPLATES * rounds:
        a, b, result = _draw_numbers(operation, rng)
        first_name, second_name = rng.sample(_NAMES.split(), 2)
        words = {"N": first_name, "M": second_name, "t": rng.choice(_THINGS.split()), "a": a, "b": b}
        solution = rf"{explanation.format(**words)} {a} {operation} {b} = {result}. The answer is \boxed{{{result}}}."
        entry = Entry(
            problem=problem.format(**words),
            solution=solution,
            answer=str(result),
            source="starter",
            topic=_TOPICS[operation],
            difficulty=1,
        )
        entries.append(entry)
    return entries


def _draw_numbers(operation: str, rng: random.Random) -> tuple[int, int, int]:
    """Return two operands and their result. To subtract or divide, the result is drawn, so it is positive and whole."""
    number = rng.randint(3, 30 if operation in "+-" else 12)
    b = rng.randint(2, 9)
    if operation == "+":
        return number, b, number + b
    if operation == "-":
        return number + b, b, number
    if operation == "*":
        return number, b, number * b
    return number * b, b, number
