"""Translates overrides, as users type them, into Hydra's stricter grammar."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from metaharness.config.overrides import GROUPS, Override, Overrides, has_free_key, is_text_setting
from metaharness.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package, and a checkout holds it next to the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

DEFAULT_TASK = "classification"

_NEEDS_NO_QUOTES = re.compile(
    r"""
    null | true | false
    | [-+]?[\d_.]+ (e[-+]?\d+)?     # A number.
    | \{.*\} | \[.*                 # A dict or a list.
    | '.*' | ".*"                   # Text that has its quotes already.
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def for_hydra(overrides: Overrides) -> list[str]:
    task = overrides.get("task") or DEFAULT_TASK
    latest_by_key = {override.key: override for override in overrides}
    return [_translate(override, task) for override in latest_by_key.values()]


def options_of(group: str, task: str) -> dict[str, str]:
    """Return the path, within its folder, of each option of a group. A task's own options hide the shared ones."""
    folder = CONF / GROUPS[group]
    options = {file.stem: file.stem for file in folder.glob("*.yaml")}
    if task:
        options |= {file.stem: f"{task}/{file.stem}" for file in (folder / task).glob("*.yaml")}
    return options


def find_option(group: str, name: str, task: str = "") -> str:
    options = options_of(group, task)
    if name not in options:
        raise UserError(f"There is no {group}={name}: choose from {', '.join(sorted(options))}.")
    return options[name]


def _translate(override: Override, task: str) -> str:
    if override.prefix == "~":
        return str(override)
    if override.key in GROUPS:
        return _translate_choice(override, task)
    is_dict_of_free_keys = override.value.startswith("{") and has_free_key(f"{override.key}.")
    prefix = "++" if has_free_key(override.key) or is_dict_of_free_keys else override.prefix
    return f"{prefix}{override.key}={_translate_value(override)}"


def _translate_choice(override: Override, task: str) -> str:
    """Translate an override that chooses a file. `proposer.model=openai` becomes `model@proposer.model=openai`."""
    folder = GROUPS[override.key]
    group = folder if folder == override.key else f"{folder}@{override.key}"
    if override.key == "task.judge" and override.value in ("null", "none"):
        return f"{group}=null"
    names = override.items if override.key == "data" and override.items else [override.value]
    options = [find_option(override.key, name, task) for name in names]
    if len(options) == 1:
        return f"{group}={options[0]}"
    return f"{group}=[{','.join(options)}]"


def _translate_value(override: Override) -> str:
    if is_text_setting(override.key) and not has_free_key(override.key) and override.value != "null":
        return quoted(override.text)
    is_plain_list = override.value.startswith("[") and "{" not in override.value and not has_free_key(override.key)
    if is_plain_list or override.key == "seeds":
        return "[" + ",".join(quoted(item) for item in override.items) + "]"
    if _NEEDS_NO_QUOTES.fullmatch(override.value):
        return override.value
    return quoted(override.value)


def quoted(text: str) -> str:
    """Quote text so that Hydra takes it literally."""
    return QuotedString(escape_interpolations(text), Quote.single).with_quotes()


def escape_interpolations(text: str) -> str:
    """Put a backslash before each `${`, and double those that are there already."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
