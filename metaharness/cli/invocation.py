"""One use of a command: its words, sorted into arguments and settings."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from metaharness.cli.catalogue import Command
from metaharness.config.overrides import Override, Overrides
from metaharness.errors import UserError
from metaharness.storage import json_line

if TYPE_CHECKING:
    from metaharness.config.loading import Config


@dataclass(frozen=True, kw_only=True)
class Invocation:
    command: Command
    arguments: Sequence[str]
    overrides: Overrides  # The argument RUN is among them, as `run=`.
    own_settings: Overrides  # Those that are the command's alone, such as `to=`.
    as_json: bool = False
    flags: Sequence[str] = ()  # Those of the command's own options that were given.
    swept: Overrides = field(default_factory=Overrides)  # In a sweep, what sets this job apart from the others.

    @classmethod
    def parse(cls, command: Command, words: Sequence[str], *, as_json: bool = False, flags: Sequence[str] = ()) -> Self:
        """Sort the words of a command, or raise `UserError` if they do not fit it."""
        own_keys = [setting.partition("=")[0] for setting in command.own_settings]

        def is_setting_of_command(word: str) -> bool:
            return is_setting(word) and (not command.takes_text or word.partition("=")[0] in own_keys)

        arguments = [word for word in words if not is_setting_of_command(word)]
        settings = Overrides.parse(word for word in words if is_setting_of_command(word))
        most_arguments = len(command.arguments) + (1 if command.optional_argument else 0)
        may_end_with_run = command.takes_run and len(arguments) > len(command.arguments)
        if may_end_with_run and (len(arguments) > most_arguments or _names_a_run(arguments[-1], settings)):
            settings += Overrides.of([Override("run", arguments.pop())])
        if not len(command.arguments) <= len(arguments) <= most_arguments:
            raise UserError(f"the arguments do not fit: write `metaharness {command.name} {command.usage}`.")

        overrides = settings.without(*own_keys)
        if command.settings_from is None:
            _refuse_overrides(overrides.without("run") if command.takes_run else overrides, command)
        return cls(
            command=command,
            arguments=arguments,
            overrides=overrides,
            own_settings=settings.where(lambda key: key in own_keys),
            as_json=as_json,
            flags=flags,
        )

    @cached_property
    def config(self) -> "Config":
        """The command's settings, composed and checked. This imports Hydra, but no model and no task."""
        from metaharness.cli import configs

        return configs.load(self.command, self.arguments, self.overrides)

    def check_settings(self) -> None:
        """Raise `UserError` if a setting is mistyped, or has a value that it cannot take."""
        _ = self.config

    def port(self, *, default: int) -> int:
        port = self.own_settings.get("port") or str(default)
        if not port.isdecimal() or int(port) > 65535:
            raise UserError(f"port={port} is not the number of a port: write one, as in port=8000.")
        return int(port)

    def sweep_jobs(self) -> list[Self]:
        """Return an invocation for each combination of the swept values."""
        from metaharness.config.sweep import expand

        jobs = []
        for job in expand(self.overrides):
            overrides = job.overrides
            if self.command.name == "search":
                overrides = overrides.without("run") + Overrides.from_values({"run": job.run_path})
            jobs.append(replace(self, overrides=overrides, swept=job.swept))
        return jobs


@dataclass(frozen=True)
class Output:
    """What a command has to show, in both of its forms."""

    json: Any
    print_text: Callable[[], object] | None = None  # None if the text has been printed already.
    error: UserError | None = None  # It is raised once the output has been shown.

    def show(self, *, as_json: bool) -> None:
        if as_json:
            sys.stdout.buffer.write(json_line(self.json))
        elif self.print_text:
            self.print_text()
        sys.stdout.flush()
        if self.error:
            raise self.error


def is_setting(word: str) -> bool:
    """Return whether a word is `KEY=VALUE` or `~KEY`, and not an argument. The name of a file is always an argument."""
    deletes_a_key = word.startswith("~") and "/" not in word
    return ("=" in word or deletes_a_key) and not os.path.exists(word)


def _names_a_run(word: str, settings: Overrides) -> bool:
    """Tell a run from a candidate. A word that could be either is a candidate."""
    if "/" in word:
        return True
    is_a_run = any(os.path.isfile(f"{parent}{word}/run.json") for parent in ("", "runs/"))
    if not is_a_run or word.isdecimal() or settings.get("run"):
        return False
    from metaharness.runs.folder import find_experience

    try:
        find_experience(None).find(word)
    except UserError:
        return True
    return False


def _refuse_overrides(overrides: Overrides, command: Command) -> None:
    if not overrides:
        return
    problem = f"{overrides.words[0]} does not apply to {command.name}"
    if command.own_settings:
        raise UserError(f"{problem}, which takes {', '.join(command.own_settings)}: correct it.")
    raise UserError(f"{problem}: remove it.")
