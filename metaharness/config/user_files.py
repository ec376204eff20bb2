"""Reads the user's own files of settings, which `config=FILE.yaml` names, as overrides."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from metaharness.config.overrides import GROUPS, Override, Overrides, is_inside
from metaharness.errors import UserError

# For these, a `_target_` in the file chooses the option `own`, which has none of the shipped options' settings.
_GROUPS_WITH_OWN_OPTION = ("task", "proposer", "model")


def with_files_read(overrides: Overrides) -> Overrides:
    """Replace each `config=FILE` by the settings in that file. A later file wins, and any other override over all."""
    combined = Overrides()
    for override in overrides:
        if override.key == "config":
            combined = _layered(combined, _read(Path(override.text).expanduser()))
    return _layered(combined, overrides.without("config"))


def _layered(lower: Overrides, upper: Overrides) -> Overrides:
    """Put overrides on top of others. If they choose different models, say, the lower `model.*` are dropped."""
    replaced = [group for group in GROUPS if group in lower and group in upper and lower.get(group) != upper.get(group)]
    return lower.where(lambda key: not is_inside(key, *replaced)).replaced_by(upper)


def _read(path: Path) -> Overrides:
    values = _load_yaml(path)
    if values.get("run") is None:  # As an override, `run=null` would name a folder.
        values.pop("run", None)
    choices = _read_defaults_list(values.pop("defaults", None) or [], path)
    overrides = Overrides.from_values(choices) + Overrides.from_values(values)
    if "config" in overrides:
        raise UserError(f"{path} names another file in config: give config= once for each file instead.")
    for group in _GROUPS_WITH_OWN_OPTION:
        if f"{group}._target_" in overrides and overrides.get(group) in (None, "own"):
            overrides = _with_own_class(overrides, group)
    return Overrides.of(_with_target_located(override, path.parent) for override in overrides)


def _load_yaml(path: Path) -> dict[str, Any]:
    try:
        loaded = OmegaConf.create(path.read_text("utf-8-sig"))
        values = OmegaConf.to_container(loaded, resolve=True, throw_on_missing=True)
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}): correct config=.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML ({_describe(error)}): mend it.") from error
    except OmegaConfBaseException as error:
        raise UserError(f"{path} cannot be resolved ({str(error).splitlines()[0]}): mend it.") from error
    except AssertionError:  # OmegaConf's way to refuse a file that holds only a number or a truth value.
        values = None
    if not isinstance(values, dict) or any("=" in str(key) for key in values):
        raise UserError(f"{path} holds no settings: write each as KEY: VALUE, as in `budget.iterations: 5`.")
    return {str(key): value for key, value in values.items()}


def _describe(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).splitlines()[0]


def _read_defaults_list(entries: Any, path: Path) -> dict[str, Any]:
    """Return the choices in a Hydra defaults list, whose entries look like `override /model: openai`."""
    choices = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        if entry in ("_self_", "config", "/config"):
            continue  # These hold anyway: the file comes on top of conf/config.yaml.
        if not isinstance(entry, Mapping):
            raise UserError(f"{path} has {entry!r} in its defaults: write each as `- GROUP: OPTION`.")
        for written_group, option in entry.items():
            group = written_group.removeprefix("override ").strip().removeprefix("/")
            choices[group.rpartition("@")[2]] = option  # Hydra's `model@proposer.model` is our `proposer.model`.
    return choices


def _with_own_class(overrides: Overrides, group: str) -> Overrides:
    """Choose the option `own` for a group, and let the file add any setting to it, as an argument of the class."""
    changed = [Override(group, "own")]
    for override in overrides.without(group):
        is_argument = is_inside(override.key, group) and override.key not in GROUPS
        changed.append(replace(override, prefix="++") if is_argument else override)
    return Overrides.of(changed)


def _with_target_located(override: Override, folder: Path) -> Override:
    """Turn `_target_: shuffle.Shuffle` into `/full/path/shuffle.py:Shuffle` if that file lies next to the settings."""
    if not override.key.endswith("._target_") or ".py:" in override.text:
        return override
    module, _, name = override.text.rpartition(".")
    file = folder.absolute().joinpath(*module.split(".")).with_suffix(".py") if module else None
    if file and file.is_file():
        return replace(override, value=f"{file}:{name}")
    return override
