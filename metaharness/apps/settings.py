"""The `app.*` settings, which conf/config.yaml explains."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveInt

from metaharness.errors import UserError
from metaharness.models.base import Strict, Text

ORIGINAL = "original"  # The name of an application's only seed.

_ENTRY = re.compile(r"[\w.-]+:[\w.]+")
_HOST = re.compile(r"(\*\.)?[\w.-]+(:\d{1,5})?")


def _as_list(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


_Names = Annotated[list[Text], BeforeValidator(_as_list)]


class AppSettings(Strict):
    path: Path | None
    entry: Text | None
    command: Text | None
    python: Text | None
    editable: _Names | None
    check: Text | None
    models: Annotated[list[Text | dict[str, Any]], BeforeValidator(_as_list)]
    env: _Names
    readable: _Names
    hosts: _Names
    workers: PositiveInt

    def grants(self) -> dict[str, list[str]]:
        """Return the names of what the application may use beyond its own files, by setting."""
        grants = {"env": self.env, "readable": self.readable, "hosts": self.hosts}
        return {setting: names for setting, names in grants.items() if names}

    def check_complete(self) -> None:
        """Raise `UserError` unless these settings describe one application, or none."""
        if self.path is None:
            if self.entry or self.command or self.check or self.editable:
                raise UserError(
                    "The app.* settings need app.path: set it to the application's folder, as in app.path=."
                )
            return
        if bool(self.entry) == bool(self.command):
            raise UserError("Say how the application is called: give either app.entry=MODULE:FUNCTION or app.command.")
        if self.entry and not _ENTRY.fullmatch(self.entry):
            raise UserError(f"app.entry={self.entry} is not MODULE:FUNCTION: write it like triage.pipeline:route.")
        for host in self.hosts:
            if not _HOST.fullmatch(host):
                raise UserError(f"{host} in app.hosts is not a host: write NAME, *.NAME or NAME:PORT, with no path.")
