"""Examples as the host holds them, and the data sets that they make up."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from metaharness.errors import UserError
from metaharness.harness.values import as_json_text
from metaharness.storage import digest

SPLITS = ("train", "search", "select", "test")
MUST_PASS = "must_pass"  # A data set keeps these cases as one more split.

# How files and replies are read. A run keeps the version that it began with, so that its data and its harnesses'
# behaviour never change under it. Version 1 is the first release's.
READER_VERSION = 2

_RELEASED_FIELDS = ("id", "input", "target", "reference", "judged")
_FIELDS_IN_NO_KEY = ("notes", "images")


@dataclass(frozen=True)
class Item:
    """One example, with the parts that a harness never sees. Its id is unique only within its split."""

    id: str
    input: str
    target: str
    reference: str = ""  # A worked solution or guidelines, for a judge.
    judged: bool = False  # Whether a judge must grade it, because no rule can.
    also_accepted: tuple[str, ...] = ()  # Other answers that are as right as the target.
    # A JSON value is held as its text, so that examples can be compared and hashed alike.
    input_is_json: bool = False
    target_is_json: bool = False  # An empty target then stands for None: the example has none.
    hidden_hash: str = ""  # Of hidden fields that shape the episode, such as what a simulated customer wants.
    notes: Mapping[str, Any] = field(default_factory=dict, compare=False)  # The user's hidden fields.
    images: Mapping[str, Path] = field(default_factory=dict, compare=False)  # The files that the input names.

    @classmethod
    def of(cls, id: str, input: Any, target: Any) -> Self:
        """Make an example whose input and target may be any JSON value."""
        return cls(
            id=id,
            input=_stored_text(input),
            target=_stored_text(target),
            input_is_json=not isinstance(input, str),
            target_is_json=not isinstance(target, str),
        )

    def __post_init__(self) -> None:
        for name in ("id", "input", "target"):
            if not isinstance(getattr(self, name), str):
                raise UserError(f"The {name} of an example is {getattr(self, name)!r}: give it as a string.")

    @property
    def input_value(self) -> Any:
        return json.loads(self.input or "null") if self.input_is_json else self.input

    @property
    def target_value(self) -> Any:
        return json.loads(self.target or "null") if self.target_is_json else self.target

    @property
    def whole_input(self) -> str:
        """All that a harness can meet in this example. Two examples for which it is the same are copies."""
        return self.input + self.hidden_hash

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
            if name not in _RELEASED_FIELDS + _FIELDS_IN_NO_KEY and value != defaults[name]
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
    training_images: Mapping[str, Path] = field(default_factory=dict)  # By the path that an input has.

    @cached_property
    def has_json_inputs(self) -> bool:
        return any(item.input_is_json for items in self.splits.values() for item in items)

    @cached_property
    def has_json_targets(self) -> bool:
        return any(item.target_is_json and item.target for items in self.splits.values() for item in items)

    def items(self, split: str) -> Sequence[Item]:
        return self.splits.get(split, ())

    def fingerprint(self) -> str:
        """Return a hash of everything in the data that can change a score."""
        rows = [[item.key_fields() for item in self.items(split)] for split in SPLITS]
        if self.items(MUST_PASS):
            rows.append([item.key_fields() for item in self.items(MUST_PASS)])
        return digest(rows, self.instruction, list(self.labels), self.grader)


def _stored_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return as_json_text(value).encode(errors="replace").decode()  # JSON can spell half an emoji, which no model takes.
