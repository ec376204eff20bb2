"""Completes commands, settings and their values in bash, zsh and fish."""

import glob
import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import click
from click import shell_completion

from metaharness.cli.catalogue import COMMANDS, Command
from metaharness.cli.invocation import Invocation, Output, is_setting
from metaharness.config.overrides import GROUPS, Overrides
from metaharness.errors import UserError

VARIABLE = "_METAHARNESS_COMPLETE"  # A shell's script sets it when it calls the program to ask for completions.
_SHELLS = ("bash", "zsh", "fish")


class _Bash(shell_completion.ShellComplete):
    """Bash splits its words at `=`, which Click's own script does not allow for. So this one sends the whole line."""

    name = "bash"
    source_template = """\
%(complete_func)s() {
    local IFS=$'\\n'
    COMPREPLY=($(COMP_LINE="${COMP_LINE:0:COMP_POINT}" %(complete_var)s=bash_complete "$1" 2>/dev/null))
    if [[ ${COMPREPLY[0]} == *[=/] ]]; then compopt -o nospace 2>/dev/null; fi
}
complete -F %(complete_func)s %(prog_name)s
"""

    def get_completion_args(self) -> tuple[list[str], str]:
        line = os.environ["COMP_LINE"]
        _program, *words = shell_completion.split_arg_string(line)
        if line.endswith(" ") and not line.endswith("\\ "):
            words.append("")
        return words[:-1], words[-1]

    def format_completion(self, item: Any) -> str:
        """Bash replaces only what follows the last `=` that has been typed."""
        _, typed = self.get_completion_args()
        return str(item.value[typed.rfind("=") + 1 :].replace(" ", "\\ "))


def print_script(invocation: Invocation) -> Output:
    [shell] = invocation.arguments
    script = _completer_for(shell, click.get_current_context().find_root().command).source()
    return Output({"script": script}, lambda: click.echo(script, nl=False))


def answer_shell(program: click.Command) -> None:
    """Print what the shell's script has asked for: the completions of a line, or that script itself."""
    shell, _, request = os.environ[VARIABLE].partition("_")
    completer = _completer_for(shell, program)
    click.echo(completer.source() if request == "source" else completer.complete())


def complete_word(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Return the words that start with what has been typed of an argument or a setting."""
    command = COMMANDS[str(context.command.name)]
    earlier_words = context.params.get("words") or ()
    words: Iterable[str] = []
    with suppress(UserError):  # The line so far is at fault, which running it will report.
        words = _possible_words(command, earlier_words, typed)
    return sorted({word for word in words if word.startswith(typed)})


def _completer_for(shell: str, program: click.Command) -> shell_completion.ShellComplete:
    if shell not in _SHELLS:
        raise UserError(f"There is no completion for {shlex.quote(shell)}: choose from {', '.join(_SHELLS)}.")
    completer_class = _Bash if shell == "bash" else shell_completion.get_completion_class(shell)
    assert completer_class
    return completer_class(program, {}, "metaharness", VARIABLE)


def _possible_words(command: Command, earlier_words: Sequence[str], typed: str) -> list[str]:
    if command.name == "completion":
        return list(_SHELLS)
    overrides = Overrides.parse(word for word in earlier_words if is_setting(word))
    key, equals_sign, value = typed.partition("=")
    if equals_sign:
        return [f"{key}={choice}" for choice in _possible_values(key, value, overrides)]
    words = [f"{key}=" for key in _possible_keys(command, overrides)]
    if command.arguments or command.takes_run:
        words += _paths_starting_with(typed)
    return words


def _possible_keys(command: Command, overrides: Overrides) -> list[str]:
    keys = [setting.partition("=")[0] for setting in command.own_settings]
    if command.settings_from:
        from metaharness.config.compose import known_keys

        all_keys = known_keys(overrides)
        parents = {key.rpartition(".")[0] for key in all_keys}
        keys += ["config", *GROUPS, *(key for key in all_keys if key not in parents)]
    return keys


def _possible_values(key: str, typed_value: str, overrides: Overrides) -> list[str]:
    if key in GROUPS:
        from metaharness.config.hydra_syntax import DEFAULT_TASK, options_of

        return list(options_of(key, overrides.get("task") or DEFAULT_TASK))
    if key in ("run", "config", "to") or key.endswith(".path"):
        return _paths_starting_with(typed_value)
    return []


def _paths_starting_with(typed: str) -> list[str]:
    return [f"{path}/" if os.path.isdir(path) else path for path in glob.glob(f"{glob.escape(typed)}*")]
