"""Turns overrides, as users type them, into what Hydra's grammar takes."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from metaharness.data import hub
from metaharness.data.tables import SUFFIXES
from metaharness.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # In a wheel; in a checkout.

# Each setting that picks a file, and the folder that it picks from.
GROUPS = {
    **{
        name: name
        for name in (
            "task",
            "data",
            "corpus",
            "model",
            "embedder",
            "proposer",
            "budget",
            "sandbox",
            "executor",
            "profile",
        )
    },
    **dict.fromkeys(("proposer.model", "task.judge"), "model"),
}
_TEXT = {
    "run",
    "path",
    "name",
    "input",
    "target",
    "encoding",
    "instruction",
    "command",
    "problem",
    "solution",
    "sheet",
    "subset",
    "rubric",
}  # `1.10` stays `1.10`.
_PATH_LISTS = ("experience.runs", "experience.notes")
_OPEN = re.compile(r"(^|\.)(extra|ceilings|exclude|sample|\w+_options)\.")  # Settings whose keys are the user's.
_PLAIN = re.compile(r"null|true|false|[-+]?[\d_.]+(e[-+]?\d+)?|\{.*\}|'.*'|\".*\"", re.IGNORECASE | re.DOTALL)


def parts(override: str) -> tuple[str, str, str]:
    """Hydra's prefix, the key and the value."""
    match = re.fullmatch(r"(\+{0,2})([\w.@/-]+)=(.*)|(~)([\w.-]+)", override, re.DOTALL)
    if not match:
        raise UserError(f"{override!r} is not a setting: write KEY=VALUE, as in budget.iterations=5.")
    return (match[4], match[5], "") if match[4] else (match[1], match[2], match[3])


def anchored(override: str) -> str:
    """With its paths made absolute, so that a run can be resumed from any folder."""
    prefix, key, value = parts(override)
    if key == "data.path" and _is_on_the_hub(value):
        return f"{prefix}{key}={hub.PREFIX}{value.removeprefix(hub.PREFIX)}"
    if key.endswith(".path") and value not in ("", "null"):
        return f"{prefix}{key}={_absolute(_unquoted(value))}"
    if key in _PATH_LISTS:
        paths = [_absolute(each) if os.path.exists(_absolute(each)) else each for each in _items(value) if each]
        return f"{prefix}{key}=[{','.join(f'{chr(34)}{each}{chr(34)}' for each in paths)}]"
    if key == "proposer.command":
        with suppress(ValueError):  # The proposer says what is wrong with it.
            words = [value] if os.path.isfile(value) else shlex.split(_unquoted(value))
            command = shlex.join(_absolute(word) if os.path.isfile(_absolute(word)) else word for word in words)
            return f"{prefix}{key}={command}" if _unquoted(command) == command else f'{prefix}{key}="{command}"'
    return override


def _is_on_the_hub(path: str) -> bool:
    """OWNER/NAME is, unless OWNER is a folder here or NAME is a file's."""
    named = re.fullmatch(r"(\w[\w.-]*)/[\w.-]+(@[\w./-]+)?", path)
    return path.startswith(hub.PREFIX) or bool(
        named and not os.path.exists(named[1]) and not path.lower().endswith(SUFFIXES)
    )


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def combine(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """The later win. Choosing another model, say, also drops what was set for the old one."""
    keys = {parts(each)[1] for each in later}
    changed = tuple(f"{key}." for each in later if (key := parts(each)[1]) in GROUPS and each not in earlier)
    kept = [each for each in earlier if (key := parts(each)[1]) not in keys and not key.startswith(changed)]
    return kept + list(later)


def for_hydra(overrides: Sequence[str]) -> Iterator[str]:
    settings = {key: (prefix, value) for prefix, key, value in map(parts, overrides)}
    task = settings.get("task", ("", "classification"))[1]
    for key, (prefix, value) in settings.items():
        if prefix == "~":
            yield f"~{key}"
        elif key == "task.judge" and value in ("null", "none"):
            yield f"model@{key}=null"
        elif key in GROUPS:
            chosen = [option(key, name, task) for name in (_items(value) if key == "data" else [value])]
            group = key if key == GROUPS[key] else f"{GROUPS[key]}@{key}"
            yield f"{group}={chosen[0] if len(chosen) == 1 else '[' + ','.join(chosen) + ']'}"
        else:
            yield f"{'++' if _OPEN.search(key) else prefix}{key}={_value(key, value)}"


def option(key: str, name: str, task: str) -> str:
    """Where `name` is in its group: among the task's own, or else the shared."""
    folder = CONF / GROUPS[key]
    own = {file.stem: f"{task}/{file.stem}" for file in (folder / task).glob("*.yaml") if task}
    options = {file.stem: file.stem for file in folder.glob("*.yaml")} | own
    if name not in options:
        raise UserError(f"There is no {key}={name}: choose from {', '.join(sorted(options))}.")
    return options[name]


def _value(key: str, value: str) -> str:
    if key.rpartition(".")[2] in _TEXT and value != "null":
        return _quoted(_unquoted(value))
    if key == "seeds" or (value.startswith("[") and "{" not in value):
        return f"[{','.join(_quoted(item) for item in _items(value) if item)}]"
    return value if _PLAIN.fullmatch(value) or value.startswith("[") else _quoted(value)


def _items(value: str) -> list[str]:
    inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return [_unquoted(item.strip()) for item in re.findall(r"\s*'[^']*'|\s*\"[^\"]*\"|[^,]+", inner)] or [""]


def _unquoted(value: str) -> str:
    return value[1:-1] if re.fullmatch(r"'[^']*'|\"[^\"]*\"", value) else value


def _quoted(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # Not an interpolation.
    return QuotedString(literal, Quote.single).with_quotes()
