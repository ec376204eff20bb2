"""The `init` command."""

import shlex
import shutil
from functools import partial
from pathlib import Path

from metaharness.cli.invocation import Invocation, Output
from metaharness.errors import UserError
from metaharness.report.terminal import print_lines
from metaharness.sandbox.local import PACKAGE

_TEMPLATES = PACKAGE / "tasks" / "custom" / "projects"
# For each template: what it is, and the settings that its search needs.
_PROJECTS = {
    "sql": ("a text-to-SQL project", ""),
    "extraction": ("a project that extracts JSON from documents", " task.judge=local"),
    "support": ("a project in which an agent helps a simulated customer", ""),
}


def init(invocation: Invocation) -> Output:
    folder = Path(invocation.arguments[0]).expanduser()
    template = invocation.own_settings.get("template") or "sql"
    if template not in _PROJECTS:
        raise UserError(f"There is no template={template}: choose from {', '.join(_PROJECTS)}.")
    files = [file for file in (_TEMPLATES / template).iterdir() if file.is_file()]
    for file in files:
        if (folder / file.name).exists():
            raise UserError(f"{folder} already holds {file.name}: give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
    description, settings = _PROJECTS[template]
    lines = [
        f"Wrote {description} to {folder}. Edit task.py and seed.py, or try it as it is:",
        f"  cd {shlex.quote(str(folder))}",
        f"  metaharness search task=custom 'seeds=[seed.py]'{settings}",
        "That runs the local model, which needs the [local] extra. Or name another, as in model=gpt-5.4-mini.",
    ]
    return Output({"folder": str(folder)}, partial(print_lines, *lines))
