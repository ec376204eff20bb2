"""Decides whose settings each command works with: new ones, a run's or an export's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from metaharness.cli.catalogue import Command
from metaharness.config.environment import read_dotenv
from metaharness.config.loading import Config, new_config, run_config, search_config
from metaharness.config.overrides import Overrides
from metaharness.config.user_files import with_files_read
from metaharness.errors import UserError
from metaharness.runs.folder import find_run, path_for


def load(command: Command, arguments: Sequence[str], overrides: Overrides) -> Config:
    read_dotenv()  # Settings may refer to its variables.
    overrides = with_files_read(overrides)
    match command.settings_from:
        case "search":
            return search_config(overrides)
        case "run":
            return run_config(overrides)
        case "evaluation":
            return run_config(overrides) if overrides.get("run") else new_config(overrides)
        case "ask":
            return _for_ask(overrides)
        case "smoke test":
            return _for_smoke_test(overrides)
        case "study":
            return _for_study(overrides)
        case "corpus":
            return new_config(Overrides.from_values({"task": "math"}) + overrides.without("task"))
        case "server":
            return new_config(Overrides.from_values({"model.max_tokens": 256}) + overrides)
        case "export":
            from metaharness.export.stored import export_config

            return export_config(Path(arguments[0]), overrides)
    raise ValueError(f"{command.name} has no settings")


def _for_ask(overrides: Overrides) -> Config:
    """Go on with the latest run, unless the overrides describe a search of their own."""
    if all(key.startswith(("budget", "racing")) for key in overrides.keys):
        with suppress(UserError):
            overrides += Overrides.from_values({"run": find_run(None)})
    return search_config(overrides)


def _for_study(overrides: Overrides) -> Config:
    """Here `run=` names the folder that holds the study's runs."""
    folder_name = overrides.get("run")
    return replace(new_config(overrides), run_path=path_for(folder_name) if folder_name else None)


def _for_smoke_test(overrides: Overrides) -> Config:
    if overrides.get("run"):
        raise UserError("A smoke test has a folder of its own: remove run=, and give the settings of the search.")
    return new_config(overrides)
