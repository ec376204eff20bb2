"""An export, as the set-up that runs it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaharness.config import kinds
from metaharness.config.compose import Config, changed, compose
from metaharness.config.overrides import parts
from metaharness.config.setup import Setup
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.export.folder import read

_SAMPLING = ("max_tokens", "temperature", "cache_prompts")


def setup_of(folder: Path, overrides: Sequence[str] = ()) -> Setup:
    """Settings that later releases add take their defaults. Another model samples as the first did, if it can."""
    facts = read(folder)
    given = {parts(each)[1]: each for each in overrides}
    if odd := [key for key in given if not key.startswith(("model", "embedder", "budget", "sandbox"))]:
        raise UserError(f"{odd[0]} does not apply to an export: only model, embedder, budget and sandbox do.")
    settings = _merged(compose([]).settings, kinds.from_stored(facts["settings"]))
    for group in ("model", "embedder", "sandbox", "budget"):
        own = [each for key, each in given.items() if key.partition(".")[0] == group]
        if group in given:
            kept = {name: settings[group][name] for name in _SAMPLING if group == "model" and name in settings[group]}
            kept = {name: value for name, value in kept.items() if f"model.{name}" not in given}
            settings[group] = compose(own).settings[group] | kept
        else:
            settings[group] = changed(settings[group], group, own)
    if "model.name" in given and "model.precision" not in given and "precision" in settings["model"]:
        settings["model"]["precision"] = "auto"  # The stored one was worked out for the stored model.
    setup = Setup(Config(list(overrides), settings))
    setup.whole_datasets = setup.datasets = [Dataset(splits={}, **each) for each in facts["datasets"]]
    return setup


def _merged(defaults: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    plain = [name for name, value in defaults.items() if isinstance(value, dict) and "_target_" not in value]
    return defaults | stored | {name: defaults[name] | stored.get(name, {}) for name in plain if name != "proposer"}
