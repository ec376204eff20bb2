"""Loads the settings that a command works with: fresh ones, or those of an existing run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from metaharness.config import kinds
from metaharness.config.compose import Values, compose
from metaharness.config.overrides import GROUPS, Override, Overrides
from metaharness.config.paths import with_absolute_paths
from metaharness.config.resume import merge_values
from metaharness.config.settings import Settings, errors_named_by_setting
from metaharness.runs import folder
from metaharness.runs.moved import relocated


@dataclass(frozen=True, kw_only=True)
class Config:
    settings: Settings
    values: Values  # The same settings as plain dicts, which is how they are stored and printed.
    overrides: Overrides  # All that lead to these settings, including those of a run's earlier commands.
    given: Overrides = field(default_factory=Overrides)  # Those of this command alone.
    run_path: Path | None = None  # The run folder that the command works on, if that is settled. It may be new.

    @classmethod
    def from_values(cls, values: Values, overrides: Overrides) -> Self:
        """Check the values, or raise a `UserError` that names the setting at fault."""
        with errors_named_by_setting(""):
            settings = Settings(**values)
        settings.app.check_complete()
        return cls(settings=settings, values=values, overrides=overrides, given=overrides)


def new_config(given: Overrides) -> Config:
    """Return the defaults, with these overrides on top."""
    overrides = _as_stored(given.without("run"))
    return Config.from_values(compose(overrides), overrides)


def run_config(given: Overrides) -> Config:
    """Return the settings of the run that `run=` names, or else of the latest, with the other overrides on top."""
    path = folder.find_run(given.get("run"))
    return replace(stored_config(relocated(folder.read_header(path), path), given), run_path=path)


def stored_config(header: Mapping[str, Any], given: Overrides) -> Config:
    """Return the settings that a header stores under "overrides" and "config", with more overrides on top."""
    given = Overrides.of(with_absolute_paths(override) for override in given.without("run"))
    earlier = _as_stored(Overrides.parse(header["overrides"]))
    overrides = _as_stored(earlier.updated_by(given))
    values = merge_values(
        stored={"reader_version": 1, **kinds.from_stored(header["config"])},
        before=compose(earlier),
        after=compose(overrides),
        given_keys=set(given.keys) - GROUPS.keys(),
    )
    return replace(Config.from_values(values, overrides), given=given)


def search_config(given: Overrides) -> Config:
    """Return the settings of a search: those of the run that `run=` names if that exists, and otherwise new ones."""
    run_name = given.get("run")
    if run_name is None:
        return new_config(given)
    path = folder.path_for(run_name)
    if folder.is_run(path):
        return run_config(given)
    return replace(new_config(given), run_path=path)


def in_existing_folder(config: Config, path: Path) -> Config:
    """Return new settings for the run at `path`, which they name by default. It keeps its own `reader_version`."""
    if folder.is_run(path):
        version = folder.read_header(path)["config"].get("reader_version", 1)
        if version != config.settings.reader_version:
            overrides = config.overrides.updated_by(Overrides.from_values({"reader_version": version}))
            config = replace(new_config(overrides), given=config.given)
    return replace(config, run_path=path)


def _as_stored(overrides: Overrides) -> Overrides:
    """Return overrides that mean the same from any folder."""
    if overrides.get("task") == "custom" and "task.path" not in overrides:
        overrides += Overrides.of([Override("task.path", "task.py")])
    return Overrides.of(with_absolute_paths(override) for override in overrides)
