"""Finds the programs that run an application, and the folders that they need."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from metaharness.errors import UserError

_PROBE = "import json, sys; print(json.dumps([[sys.prefix, sys.base_prefix], sys.path[1:]]))"
_PROBE_SECONDS = 60


@dataclass(frozen=True)
class Interpreter:
    program: str  # In a sandbox, "python" is our own.
    folders: Sequence[Path]  # What it has to read. A sandbox has our own interpreter's anyway.
    editable_installs: Sequence[Path]  # The user's other folders that it imports from.
    import_paths: Sequence[str]  # The folders of the application that it imports from, as relative paths.


def find_interpreter(setting: str | None, app_path: Path) -> Interpreter:
    """Return the interpreter that `app.python` names, or else that of the application's `.venv`, or else ours."""
    own_venv = app_path / ".venv"
    named = setting or (str(own_venv) if own_venv.is_dir() else sys.executable)
    program = shutil.which(f"{named}/bin/python" if os.path.isdir(named) else named)
    if program is None:
        raise UserError(f"{named} is not a Python interpreter: set app.python to the application's interpreter.")
    prefixes, search_path = _probe(program)

    folders = [Path(prefix, name) for prefix in prefixes for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    import_paths = [".", "src"]
    editable_installs = []
    for entry in (Path(entry).resolve() for entry in search_path):
        if any(entry.is_relative_to(folder.resolve()) for folder in folders):
            continue
        if entry.is_relative_to(app_path):  # It is installed in editable mode. The candidate's copy takes its place.
            import_paths.append(str(entry.relative_to(app_path)))
        elif entry.is_dir():
            editable_installs.append(entry)
    import_paths = list(dict.fromkeys(import_paths))
    if prefixes[0] == sys.prefix:
        return Interpreter("python", [], [], import_paths)
    return Interpreter(
        os.path.abspath(program), [folder for folder in folders if folder.exists()], editable_installs, import_paths
    )


def modules_in(folder: Path) -> list[Path]:
    """Return what can be imported from a folder. The rest of it may be a whole repository, with data and secrets."""
    return [path for path in folder.iterdir() if path.suffix in (".py", ".so") or (path / "__init__.py").is_file()]


def find_programs(commands: Sequence[str | None]) -> list[Path]:
    """Return where this machine has the program that each command starts with, unless that is Python."""
    programs = []
    for command in commands:
        try:
            words = shlex.split(command or "")
        except ValueError as error:
            raise UserError(f"The command {command} cannot be split into words ({error}): close its quotes.") from error
        found = shutil.which(words[0]) if words and not words[0].startswith(("python", ".")) else None
        if found and os.path.isabs(found):
            programs.append(Path(found))
    return programs


def folders_of_program(program: Path) -> list[Path]:
    """Return what a program has to read, as far as the usual layout of an installation tells."""
    folders = [program.resolve()]
    if program.parent.name == "bin":
        folders += [program.parent, program.parent.with_name("lib"), program.resolve().parent.with_name("lib")]
    return [folder for folder in folders if folder.exists()]


def _probe(program: str) -> tuple[list[str], list[str]]:
    """Ask an interpreter for its prefixes, with that of its virtual environment first, and for its `sys.path`."""
    try:
        finished = subprocess.run(
            [program, "-B", "-E", "-c", _PROBE], capture_output=True, check=True, cwd="/", timeout=_PROBE_SECONDS
        )
        prefixes, search_path = json.loads(finished.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, LookupError) as error:
        raise UserError(f"{program} does not run as Python: set app.python to the application's.") from error
    return prefixes, search_path
