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
_SKILL = Path(__file__).with_name("agent_skill.md")
_SKILL_FOLDERS = (".claude/skills", ".agents/skills")  # Where Claude Code and Codex look.


def init(invocation: Invocation) -> Output:
    if "skill" in invocation.flags:
        return _write_skill(Path(*invocation.arguments).expanduser())
    if not invocation.arguments:
        raise UserError("the arguments do not fit: write `metaharness init DIR`, or `metaharness init --skill`.")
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


def _write_skill(project: Path) -> Output:
    skill = _SKILL.read_bytes()
    files = [project / folder / "metaharness" / "SKILL.md" for folder in _SKILL_FOLDERS]
    for file in files:
        if file.exists() and file.read_bytes() != skill:
            raise UserError(f"{file} exists, and differs from this release's skill: remove it to get that.")
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(skill)
    lines = [
        f"Wrote the skill to {files[0]} and {files[1]}.",
        "Start Claude Code or Codex in that project, and ask it to improve your program with metaharness.",
    ]
    return Output({"files": [str(file) for file in files]}, partial(print_lines, *lines))
