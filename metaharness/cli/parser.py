"""Builds Click's commands from the catalogue, and runs the one that a command line names."""

import importlib
import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import click

from metaharness.cli import completion
from metaharness.cli.catalogue import COMMANDS, Command
from metaharness.cli.invocation import Invocation, Output
from metaharness.errors import UserError

_PROGRAM = "metaharness"
_ABOUT = """Finds better harnesses for a frozen language model.

Settings follow a command as KEY=VALUE, as in Hydra. `metaharness COMMAND --help` lists a command's main ones.
"""
_ABBREVIABLE_FLAGS = ("--json", "--watch", "--help")  # The first release took any beginning of these.
_HYDRAS_CONFIG_FLAGS = ("--config", "--config-name", "--config-path", "--config-dir", "-cn", "-cp", "-cd")


def run(argv: Sequence[str]) -> None:
    """Run a command line. Every mistake in it is raised as a `UserError`."""
    program = _build_program()
    if completion.VARIABLE in os.environ:
        completion.answer_shell(program)
        return
    try:
        with program.make_context(_PROGRAM, _in_clicks_form(argv)) as context:
            program.invoke(context)
    except click.exceptions.Exit:
        return  # Click has printed the help or the version.
    except click.UsageError as error:
        command_path = error.ctx.command_path if error.ctx else _PROGRAM
        raise UserError(f"{error.format_message()} See `{command_path} --help`.") from error


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the catalogue's order, which follows the order of use.

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.summary) for name, command in COMMANDS.items() if not command.hidden])


class _Subcommand(click.Command):
    def __init__(self, command: Command) -> None:
        self._command = command
        super().__init__(
            command.name,
            callback=self._run,
            params=_parameters_of(command),
            help=f"{command.summary} {command.details}",
            short_help=command.summary,
            hidden=command.hidden,
            context_settings={"ignore_unknown_options": command.takes_text},  # An answer may be -5.
        )

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [self._command.usage, "[OPTIONS]"]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        command = self._command
        arguments = []
        if "CANDIDATE" in command.usage:
            arguments.append(("CANDIDATE", "A candidate's id or name."))
        if command.takes_run:
            arguments.append(("RUN", "A run's folder, or its name under runs/. By default it is the latest run."))
        if arguments:
            with formatter.section("Arguments"):
                formatter.write_dl(arguments)
        settings = {**command.own_settings, **command.main_settings}
        if settings:
            with formatter.section("Settings"):
                formatter.write_dl(list(settings.items()))
                if command.settings_from:
                    formatter.write_paragraph()
                    formatter.write_text("--cfg prints all of them, and docs/configuration.md explains them.")
        super().format_options(ctx, formatter)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {_PROGRAM} {self._command.example}\n")  # In one line, so that it can be pasted.

    def _run(self, words: Sequence[str], as_json: bool, **flags: Any) -> None:
        if self._command.name == "servers":
            _print_servers(words, sweep=flags["multirun"], only_settings=flags["cfg"])
            return
        own_flags = [name for name in self._command.flags if flags[name]]
        invocation = Invocation.parse(self._command, words, as_json=as_json, flags=own_flags)
        carry_out = _settings_of if flags.get("cfg") else _carry_out
        output: Output | None
        if flags.get("multirun"):
            from metaharness.cli.sweeping import sweep

            output = sweep(invocation, carry_out)
        else:
            output = carry_out(invocation)
        if output:  # A server has none.
            output.show(as_json=as_json)


def _build_program() -> click.Group:
    def help_if_no_command(as_json: bool = False) -> None:
        context = click.get_current_context()
        if context.invoked_subcommand is None:
            click.echo(context.get_help())

    program = _Program(
        _PROGRAM,
        commands=[_Subcommand(command) for command in COMMANDS.values()],
        callback=help_if_no_command,
        params=[click.Option(["--json", "as_json"], is_flag=True, hidden=True)],
        invoke_without_command=True,
        help=_ABOUT,
        options_metavar="",
        subcommand_metavar="COMMAND [ARGUMENTS] [KEY=VALUE ...] [OPTIONS]",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    return click.version_option(package_name="metaharness", message="%(prog)s %(version)s")(program)


def _parameters_of(command: Command) -> list[click.Parameter]:
    def flag(*names: str, help: str, hidden: bool = False) -> click.Option:
        return click.Option(names, is_flag=True, help=help, hidden=hidden)

    parameters: list[click.Parameter] = [
        click.Argument(["words"], nargs=-1, shell_complete=completion.complete_word),
        flag("--json", "as_json", help="Print one JSON value, and nothing else, on standard output."),
    ]
    passes_on_any_flag = command.name == "servers"
    if command.settings_from or passes_on_any_flag:
        parameters.append(flag("-c", "--cfg", help="Print the resolved settings, and do nothing else."))
        parameters.append(flag("--resolve", help="Hydra needs this to resolve them, and we do not.", hidden=True))
    if command.can_sweep or passes_on_any_flag:
        parameters.append(flag("-m", "--multirun", help="Sweep over settings with several values, as in seed=0,1,2."))
    return parameters + [flag(f"--{name}", help=purpose) for name, purpose in command.flags.items()]


def _in_clicks_form(argv: Sequence[str]) -> list[str]:
    """Rewrite the spellings that Click would refuse: Hydra's `--cfg job`, `--js`, and a flag before the command."""
    words = []
    for previous, word in pairwise(["", *argv]):
        if previous in ("-c", "--cfg") and word == "job":
            continue
        if word.partition("=")[0] in _HYDRAS_CONFIG_FLAGS:
            raise UserError(f"There is no option {word}: name a file of settings with config=FILE.yaml.")
        words.append("--cfg" if word == "--cfg=job" else _unabbreviated(word))
    for index, word in enumerate(words):
        if not word.startswith("-"):
            return [word, *words[:index], *words[index + 1 :]]
    return words


def _unabbreviated(word: str) -> str:
    for flag in _ABBREVIABLE_FLAGS:
        if len(word) > len("--") and flag.startswith(word):
            return flag
    return word


def _carry_out(invocation: Invocation) -> Output | None:
    if invocation.command.settings_from:
        invocation.check_settings()  # Before the command's own module is imported, which may take seconds.
    module_name, function_name = invocation.command.function.split(".")
    function = getattr(importlib.import_module(f"metaharness.cli.{module_name}"), function_name)
    output: Output | None = function(invocation)
    return output


def _settings_of(invocation: Invocation) -> Output:
    from metaharness.config.printing import as_yaml

    config = invocation.config
    return Output(config.values, lambda: click.echo(as_yaml(config), nl=False))


def _print_servers(words: Sequence[str], *, sweep: bool, only_settings: bool) -> None:
    from metaharness.cli.servers import print_servers

    if not words:
        raise UserError("servers needs a command: write, for example, `metaharness servers search`.")
    if not only_settings:
        print_servers(words[0], words[1:], sweep=sweep)
