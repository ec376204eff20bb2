"""Examples as the host holds them, and the data sets that they make up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.storage import digest

SPLITS = ("train", "search", "select", "test")

# How files and replies are read. A run keeps the version that it began with, so that its data and its harnesses'
# behaviour never change under it. Version 1 is the first release's.
READER_VERSION = 2

_RELEASED_FIELDS = ("id", "input", "target", "reference", "judged")


@dataclass(frozen=True)
class Item:
    """One example, with the parts that a harness never sees. Its id is unique only within its split."""

    id: str
    input: str
    target: str
    reference: str = ""  # A worked solution or guidelines, for a judge.
    judged: bool = False  # Whether a judge must grade it, because no rule can.
    also_accepted: tuple[str, ...] = ()  # Other answers that are as right as the target.

    def __post_init__(self) -> None:
        for name in ("id", "input", "target"):
            if not isinstance(getattr(self, name), str):
                raise UserError(f"The {name} of an example is {getattr(self, name)!r}: give it as a string.")

    @property
    def accepted_answers(self) -> tuple[str, ...]:
        return (self.target, *self.also_accepted)

    def key_fields(self) -> list[Any]:
        """Return the values that identify this example in a data set's fingerprint.

        A field that was added after the first release counts only where it is set, so that old runs still open.
        """
        values = [getattr(self, name) for name in _RELEASED_FIELDS]
        defaults = vars(type(self)(self.id, self.input, self.target))
        newer_fields = {
            name: value
            for name, value in vars(self).items()
            if name not in _RELEASED_FIELDS and value != defaults[name]
        }
        if newer_fields:
            values.append(newer_fields)
        return values


@dataclass(frozen=True)
class Dataset:
    """Examples by split, and what a harness is told about them."""

    name: str
    splits: Mapping[str, Sequence[Item]]
    instruction: str = ""
    labels: Sequence[str] = ()
    grader: str = ""
    notes: Sequence[str] = ()  # What the user should know about how it was read.
    ungraded: Mapping[str, int] = field(default_factory=dict)  # How many examples were left out, by split.
    folders: Mapping[str, Path] = field(default_factory=dict)  # The folder of each example that has one, by id.
    held_out: bool = True  # False if the test split is the search split.
    reader_version: int = READER_VERSION

    def items(self, split: str) -> Sequence[Item]:
        return self.splits.get(split, ())

    def fingerprint(self) -> str:
        """Return a hash of everything in the data that can change a score."""
        rows = [[item.key_fields() for item in self.items(split)] for split in SPLITS]
        return digest(rows, self.instruction, list(self.labels), self.grader)
