"""The `init` command."""

import shlex
import shutil
from functools import partial
from pathlib import Path

from metaharness.cli.invocation import Invocation, Output
from metaharness.errors import UserError
from metaharness.report.terminal import print_lines
from metaharness.sandbox.local import PACKAGE

_TEMPLATE = PACKAGE / "tasks" / "custom" / "project"


def init(invocation: Invocation) -> Output:
    folder = Path(invocation.arguments[0]).expanduser()
    files = [file for file in _TEMPLATE.iterdir() if file.is_file()]
    for file in files:
        if (folder / file.name).exists():
            raise UserError(f"{folder} already holds {file.name}: give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
    lines = [
        f"Wrote a text-to-SQL project to {folder}. Edit task.py and seed.py, or try it as it is:",
        f"  cd {shlex.quote(str(folder))}",
        "  metaharness search task=custom 'seeds=[seed.py]'",
        "That runs the local model, which needs the [local] extra. Or name another, as in model=gpt-5.4-mini.",
    ]
    return Output({"folder": str(folder)}, partial(print_lines, *lines))
