"""Reads back the settings that an export stores, with the user's overrides on top."""

from pathlib import Path

from metaharness.config import kinds
from metaharness.config.compose import Values, apply_to_group, compose
from metaharness.config.data import RunData
from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config
from metaharness.config.overrides import Overrides, is_inside
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.export.folder import read_manifest

_CHANGEABLE_GROUPS = ("model", "embedder", "sandbox", "budget")
_SAMPLING_SETTINGS = ("max_tokens", "temperature", "cache_prompts")


def export_config(folder: Path, given: Overrides) -> Config:
    """Return an export's settings. One that a later release has added takes its default."""
    stored = {"reader_version": 1, **kinds.from_stored(read_manifest(folder)["settings"])}
    for key in given.keys:
        if key not in _CHANGEABLE_GROUPS and not is_inside(key, *_CHANGEABLE_GROUPS) and not _is_about_the_judge(key):
            raise UserError(
                f"{key} does not apply to an export: only model, embedder, budget, sandbox and task.judge do."
            )
    values = _with_defaults(stored, compose(Overrides()))
    for group in _CHANGEABLE_GROUPS:
        values[group] = _overridden_group(group, values[group], given)
    if any(_is_about_the_judge(key) for key in given.keys):  # An environment may call that model.
        values["task"]["judge"] = compose(given.where(_is_about_the_judge))["task"]["judge"]
    if "model.name" in given and "model.precision" not in given and "precision" in values["model"]:
        values["model"]["precision"] = "auto"  # The stored precision was worked out for the stored model.
    return Config.from_values(values, given)


def export_experiment(folder: Path, config: Config) -> Experiment:
    """Build an export's experiment. Its data sets have their instructions and labels, but no examples."""
    datasets = [Dataset(splits={}, **fields) for fields in read_manifest(folder)["datasets"]]
    return Experiment.build(config, RunData(whole=datasets, prepared=datasets, sampled=datasets))


def _is_about_the_judge(key: str) -> bool:
    return key == "task.judge" or is_inside(key, "task.judge")


def _overridden_group(group: str, stored: Values, given: Overrides) -> Values:
    overrides = given.where(lambda key: key == group or is_inside(key, group))
    if group not in given:
        return apply_to_group(stored, group, overrides)
    values: Values = compose(overrides)[group]
    if group == "model":  # Another model samples as the stored one did, unless the user says otherwise.
        for name in _SAMPLING_SETTINGS:
            if name in stored and f"model.{name}" not in given:
                values[name] = stored[name]
    return values


def _with_defaults(stored: Values, defaults: Values) -> Values:
    """Fill in the settings that an export lacks. The arguments of a `_target_` are left to the defaults in its code."""
    values = defaults | stored
    for name, default in defaults.items():
        if isinstance(default, dict) and "_target_" not in default:
            values[name] = default | stored.get(name, {})
    return values
