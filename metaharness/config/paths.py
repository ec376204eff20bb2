"""Makes the paths in overrides absolute, so that a run can be resumed from any folder."""

import os
import re
import shlex
from dataclasses import replace

from metaharness.config.overrides import Override, unquoted
from metaharness.data import hub
from metaharness.data.tables import SUFFIXES

_LISTS_OF_PATHS = ("experience.runs", "experience.notes", "test.also", "proposer.readable", "app.readable")
_HUB_ID = re.compile(r"(?P<owner>\w[\w.-]*)/[\w.-]+(@[\w./-]+)?")  # OWNER/NAME, or OWNER/NAME@REVISION.


def with_absolute_paths(override: Override) -> Override:
    if override.key == "data.path" and _is_on_the_hub(override.value):
        return replace(override, value=hub.PREFIX + override.value.removeprefix(hub.PREFIX))
    is_for_the_provider = ".extra." in override.key
    if (
        override.key.endswith((".path", "data.must_pass"))
        and not is_for_the_provider
        and override.value not in ("", "null")
    ):
        return replace(override, value=_absolute(override.text))
    if override.key == "app.python" and os.path.exists(_absolute(override.text)):  # Or else it is on the PATH.
        return replace(override, value=_absolute(override.text))
    if override.key in _LISTS_OF_PATHS:
        # An item that is no path here stays as it is. It may be the name of a run under runs/.
        paths = [_absolute(item) if os.path.exists(_absolute(item)) else item for item in override.items]
        return replace(override, value="[" + ",".join(f'"{path}"' for path in paths) + "]")
    if override.key == "proposer.command":
        return replace(override, value=_command_with_absolute_paths(override.value))
    return override


def _command_with_absolute_paths(value: str) -> str:
    try:
        words = [value] if os.path.isfile(value) else shlex.split(unquoted(value))
    except ValueError:
        return value  # The proposer will say what is wrong with it.
    command = shlex.join(_absolute(word) if os.path.isfile(_absolute(word)) else word for word in words)
    if unquoted(command) != command:
        return f'"{command}"'  # One pair of quotes is taken off when the value is read, and these must stay.
    return command


def _is_on_the_hub(path: str) -> bool:
    """OWNER/NAME is a hub id, unless OWNER is a folder here or NAME ends like a data file."""
    if path.startswith(hub.PREFIX):
        return True
    hub_id = _HUB_ID.fullmatch(path)
    return hub_id is not None and not os.path.exists(hub_id["owner"]) and not path.lower().endswith(SUFFIXES)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
