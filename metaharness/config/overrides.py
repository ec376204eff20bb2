"""Overrides, such as `budget.iterations=5`. They are parsed here, once."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from metaharness.errors import UserError

# Each setting that chooses a file in `conf/`, and the folder that it chooses from. Hydra calls these config groups.
GROUPS = {
    "task": "task",
    "data": "data",
    "corpus": "corpus",
    "model": "model",
    "embedder": "embedder",
    "proposer": "proposer",
    "budget": "budget",
    "sandbox": "sandbox",
    "executor": "executor",
    "profile": "profile",
    "proposer.model": "model",
    "task.judge": "model",
}

# Settings with these last names are always text, so that a file named 1.10 does not become the number 1.1.
_TEXT_SETTINGS = {
    *("run", "path", "name", "command", "encoding", "sheet", "subset", "api_key_env"),
    *("input", "target", "problem", "solution", "instruction", "rubric", "goal", "must_pass"),
    *("entry", "check", "python"),
}
# Under these settings the user chooses the keys, so a new key needs no `+`, and nothing says what type it has.
_HAS_FREE_KEYS = re.compile(r"(^|\.)(extra|ceilings|exclude|sample|\w+_options)\.")

_ASSIGNMENT = re.compile(r"(?P<prefix>\+{0,2})(?P<key>[\w.@/-]+)=(?P<value>.*)", re.DOTALL)
_DELETION = re.compile(r"~(?P<key>[\w.-]+)")
_LIST_ITEM = re.compile(
    r"""
    \s*'[^']*'      # In single quotes,
    | \s*"[^"]*"    # or in double quotes,
    | [^,]+         # or bare.
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Override:
    key: str
    value: str = ""  # As it was typed.
    prefix: str = ""  # As in Hydra: "+" adds a key, "++" adds or sets one, and "~" deletes one.

    @classmethod
    def parse(cls, word: str) -> Self:
        if assignment := _ASSIGNMENT.fullmatch(word):
            return cls(assignment["key"], assignment["value"], assignment["prefix"])
        if deletion := _DELETION.fullmatch(word):
            return cls(deletion["key"], prefix="~")
        raise UserError(f"{word!r} is not a setting: write KEY=VALUE, as in budget.iterations=5.")

    def __str__(self) -> str:
        if self.prefix == "~":
            return f"~{self.key}"
        return f"{self.prefix}{self.key}={self.value}"

    @property
    def text(self) -> str:
        """The value, without any quotes around it."""
        return unquoted(self.value)

    @property
    def items(self) -> list[str]:
        """The value as a list. `[a,b]` and `a,b` both give a and b, and an empty value gives nothing."""
        inner = self.value
        if inner.startswith("[") and inner.endswith("]"):
            inner = inner[1:-1]
        items = [unquoted(item.strip()) for item in _LIST_ITEM.findall(inner)]
        return [item for item in items if item]


@dataclass(frozen=True)
class Overrides:
    """Overrides in the order in which they were given. Where two have the same key, the later one counts."""

    _in_order: tuple[Override, ...] = ()

    @classmethod
    def of(cls, overrides: Iterable[Override]) -> Self:
        return cls(tuple(overrides))

    @classmethod
    def parse(cls, words: Iterable[str]) -> Self:
        return cls.of(Override.parse(word) for word in words)

    @classmethod
    def from_values(cls, values: Mapping[str, object]) -> Self:
        """Make overrides from Python values. `{"budget": {"usd": 5}}` and `{"budget.usd": 5}` give the same."""
        return cls.parse(f"{key}={_as_typed_for(key, value)}" for key, value in _flattened(values))

    def __iter__(self) -> Iterator[Override]:
        return iter(self._in_order)

    def __len__(self) -> int:
        return len(self._in_order)

    def __contains__(self, key: object) -> bool:
        return key in self.keys

    def __add__(self, later: "Overrides") -> "Overrides":
        return Overrides.of([*self, *later])

    @property
    def keys(self) -> list[str]:
        return [override.key for override in self]

    @property
    def words(self) -> list[str]:
        """The overrides as they are typed, and as a run stores them."""
        return [str(override) for override in self]

    def get(self, key: str) -> str | None:
        """Return the value that a key was last given, or None if it was given none, or an empty one."""
        values = {override.key: override.value for override in self}
        return values.get(key) or None

    def where(self, keep_key: Callable[[str], bool]) -> "Overrides":
        return Overrides.of(override for override in self if keep_key(override.key))

    def without(self, *keys: str) -> "Overrides":
        return self.where(lambda key: key not in keys)

    def updated_by(self, later: "Overrides") -> "Overrides":
        """Return these overrides with `later` on top. To choose another model, say, drops the old one's `model.*`."""
        changed_groups = [
            override.key for override in later if override.key in GROUPS and override not in self._in_order
        ]
        return self.where(lambda key: not is_inside(key, *changed_groups)).replaced_by(later)

    def replaced_by(self, later: "Overrides") -> "Overrides":
        """Return these overrides, with `later` in place of those of the same key. A key that `+` added stays added."""
        added_keys = {override.key for override in self if override.prefix in ("+", "++")}
        replacements = [
            replace(override, prefix="++") if override.key in added_keys and not override.prefix else override
            for override in later
        ]
        return self.without(*later.keys) + Overrides.of(replacements)


def is_inside(key: str, *groups: str) -> bool:
    """Return whether a key lies inside one of these groups, as `model.name` does in `model`."""
    return any(key.startswith(f"{group}.") for group in groups)


def is_text_setting(key: str) -> bool:
    _, _, last_name = key.rpartition(".")
    return last_name in _TEXT_SETTINGS and not key.endswith("price.input")


def has_free_key(key: str) -> bool:
    return _HAS_FREE_KEYS.search(key) is not None


def unquoted(text: str) -> str:
    has_quotes = re.fullmatch(r"'[^']*'|\"[^\"]*\"", text)
    return text[1:-1] if has_quotes else text


def _flattened(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _as_typed_for(key: str, value: object) -> str:
    """Return a Python value as it has to be typed after `key=`, if a string is to stay that very string."""
    if isinstance(value, str) and is_text_setting(key) and not has_free_key(key):
        would_change = value == "null" or unquoted(value) != value
        if would_change:
            return f'"{value}"' if value.startswith("'") else f"'{value}'"
        return value
    if has_free_key(key) and not key.startswith(("data.sample.", "smoke.sample.")):
        return _as_hydra_literal(value)
    return _as_typed(value)


def _as_hydra_literal(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_as_hydra_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_as_hydra_literal(item) for item in value) + "]"
    if isinstance(value, str | os.PathLike):
        from metaharness.config.hydra_syntax import quoted

        return quoted(str(os.fspath(value)))
    return json.dumps(value)


def _as_typed(value: object, *, inside_list: bool = False) -> str:
    """Return a Python value as a user would type it after `=`."""
    if isinstance(value, Mapping):
        entries = [f"{key}:{_as_typed(item, inside_list=True)}" for key, item in value.items()]
        return "{" + ",".join(entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_as_typed(item, inside_list=True) for item in value) + "]"
    if isinstance(value, str | os.PathLike):
        text = str(os.fspath(value))
        return f'"{text}"' if inside_list else text
    return json.dumps(value)
