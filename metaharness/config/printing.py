"""Writes settings as the YAML that `--cfg` prints, which `config=` can read back."""

import re
from typing import Any

import yaml

from metaharness.config.compose import unresolved
from metaharness.config.hydra_syntax import escape_interpolations
from metaharness.config.loading import Config
from metaharness.config.overrides import GROUPS

_COPY_OF_A_SETTING = re.compile(r"\$\{[\w.]+\}")  # As in `${seed}`.


def as_yaml(config: Config) -> str:
    """Return the resolved settings, under a `defaults` list of the files in `conf/` that they come from."""
    written = unresolved(config.overrides)
    choices = {group: written["hydra"]["runtime"]["choices"][group] for group in ("task", "model", "proposer")}
    choices |= {override.key: override.value for override in config.overrides if override.key in GROUPS}
    document = {"defaults": [{group: option} for group, option in choices.items()]}
    document |= _printable(config.values, written, path="")
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)


def _printable(value: Any, written: Any, path: str) -> Any:
    """Leave out what only copies another setting. If it were read back, the copy would no longer follow that one."""
    if isinstance(value, str):
        return escape_interpolations(value)
    if isinstance(value, list):
        return [_printable(item, None, path) for item in value]
    if not isinstance(value, dict):
        return value
    printable = {}
    for key, inner in value.items():
        inner_written = written.get(key) if isinstance(written, dict) else None
        is_copy = isinstance(inner_written, str) and _COPY_OF_A_SETTING.fullmatch(inner_written)
        is_unchosen_group = inner is None and f"{path}{key}" in GROUPS
        if not is_copy and not is_unchosen_group:
            printable[key] = _printable(inner, inner_written, f"{path}{key}.")
    return printable
