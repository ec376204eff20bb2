"""A user's application: its original files, how it is run, and what it has been granted."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from metaharness.apps import work_tree
from metaharness.apps.changes import Editable
from metaharness.apps.interpreter import Interpreter, find_interpreter, find_programs, folders_of_program, modules_in
from metaharness.apps.settings import AppSettings
from metaharness.apps.work_tree import WorkTree
from metaharness.errors import UserError
from metaharness.plurals import counted
from metaharness.runs import folder as run_folders
from metaharness.runs.snapshot import Snapshot
from metaharness.sandbox.base import Policy, visible_parts

# Clients of HTTP and TLS read these as they start.
_SYSTEM_FILES = (
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/tls/openssl.cnf"),
    *("/etc/pki/ca-trust", "/etc/crypto-policies", "/etc/mime.types", "/etc/os-release", "/etc/debian_version"),
    *("/etc/hosts", "/etc/timezone"),
)
KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
OPENAI_URL_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
ANTHROPIC_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
GATEWAY_VARIABLES = (*KEY_VARIABLES, *OPENAI_URL_VARIABLES, *ANTHROPIC_URL_VARIABLES, *PROXY_VARIABLES)
_READ_OF_A_VARIABLE = re.compile(
    r"""
    (?: environ\.get\( | environ\[ | getenv\( | process\.env[.\[] )
    \s* ["']? ([A-Z][A-Z0-9_]+)
    """,
    re.VERBOSE,
)
_KINDS_THAT_MAY_BE_GRANTED = (work_tree.REPOSITORY, work_tree.OUTWARD_LINK, work_tree.ENVIRONMENT)


@dataclass(frozen=True)
class Application:
    settings: AppSettings
    tree: WorkTree
    original: Snapshot

    @cached_property
    def editable(self) -> Editable:
        return Editable(self.settings.editable)

    @cached_property
    def interpreter(self) -> Interpreter:
        return find_interpreter(self.settings.python, self.tree.path)

    @cached_property
    def programs(self) -> list[Path]:
        """The programs that `app.command` and `app.check` start."""
        return find_programs([self.settings.command, self.settings.check])

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that must stay the same for a run's scores to be comparable."""
        return self.settings.model_dump(include={"entry", "command"})

    @cached_property
    def variables(self) -> dict[str, str]:
        """The granted variables, with their values."""
        available = self._dotenv | dict(os.environ)
        for name in self.settings.env:
            if name in GATEWAY_VARIABLES:
                raise UserError(
                    f"{name} leads the application to the gateway, so it is set for you: remove it from app.env."
                )
            if name not in available:
                raise UserError(f"app.env grants {name}, which is not set: export it, or put it into .env.")
        return {name: available[name] for name in self.settings.env}

    @cached_property
    def variables_not_granted(self) -> list[str]:
        """The variables that the application's code is seen to read, and that it does not get."""
        texts = (self.original.text_of(path) or "" for path in self.original.files)
        names = {name for text in texts for name in _READ_OF_A_VARIABLE.findall(text)}
        return sorted(names - {*self.settings.env, *GATEWAY_VARIABLES, "HOME", "PATH", "TMPDIR", "LANG"})

    @cached_property
    def granted_paths(self) -> list[Path]:
        paths = [Path(path).expanduser().absolute() for path in self.settings.readable]
        for path in paths:
            if not path.exists():
                raise UserError(f"app.readable grants {path}, which does not exist: correct it.")
        return paths

    @property
    def node_modules(self) -> list[Path]:
        return [folder for folder in [self.tree.path / "node_modules"] if folder.is_dir()]

    def granted_paths_inside(self) -> dict[str, str]:
        """Return what is granted inside the work tree, by its relative path. A candidate finds it at the same path."""
        paths = [*self.granted_paths, *self.node_modules]
        places = [path.parent.resolve() / path.name for path in paths]
        inside = [place for place in places if self.tree.path in place.parents]
        return {str(place.relative_to(self.tree.path)): str(place.resolve()) for place in inside}

    def with_programs(self, policy: Policy) -> Policy:
        """Add to a policy the interpreter, the programs and the packages that the application runs on."""
        folders = [*self.interpreter.folders, *self.node_modules]
        for program in self.programs:
            folders += folders_of_program(program)
        policy = replace(policy, listable=[*policy.listable, *self.interpreter.editable_installs])
        return self._with_readable(policy, [*folders, *self._installed_modules, *map(Path, _SYSTEM_FILES)])

    def with_grants(self, policy: Policy) -> Policy:
        """Add to a policy the granted variables and folders."""
        return self._with_readable(replace(policy, env={**self.variables, **policy.env}), self.granted_paths)

    def write_tools(self, workspace: Path) -> None:
        """Give a proposer's folder `bin/app-python`, which imports from the current folder as a candidate does."""
        import_path = ":".join(f'"$PWD"/{shlex.quote(path)}' for path in self.interpreter.import_paths)
        program = shlex.quote(self.interpreter.program)
        script = workspace / "bin" / "app-python"
        script.parent.mkdir(exist_ok=True)
        script.write_text(
            '#!/bin/sh\nPATH="$(dirname "$0"):$PATH"\n'
            f'PYTHONPATH={import_path} PYTHONDONTWRITEBYTECODE=1 exec {program} "$@"\n'
        )
        script.chmod(0o755)
        for packages in self.node_modules:  # Node looks for them in each folder above a script.
            (workspace / packages.name).symlink_to(packages)

    def describe(self) -> str:
        """Say what may change, what is granted, and what the user may not expect to be missing."""
        files = self.original.files
        editable = [path for path in files if path in self.editable and self.original.text_of(path) is not None]
        sentences = [
            f"The application has {counted(len(files), 'file')}, of which candidates may change {len(editable)}."
        ]
        if not editable:
            sentences.append("Warning: app.editable matches none of them.")
        granted = [name for names in self.settings.grants().values() for name in names]
        if granted:
            sentences.append(f"It is granted {', '.join(granted)}.")
        surprising = (work_tree.COPY_OF_DATA, work_tree.REPOSITORY, work_tree.OUTWARD_LINK)
        left_out = [f"{path} ({kind})" for path, kind in self.original.left_out.items() if kind in surprising]
        left_out += [f"{path} ({kind})" for path, kind in self._private_paths.items() if kind in surprising]
        withheld = [name for name in self.variables_not_granted if name in os.environ or name in self._dotenv]
        if withheld:
            sentences.append(
                f"Warning: it reads {', '.join(withheld)}, which you have set but not granted with app.env."
            )
        if left_out:
            sentences.append(f"Left out: {', '.join(left_out)}.")
        return " ".join(sentences)

    def describe_changes_since(self) -> str:
        """Say how the work tree differs from the original, or return an empty string if it does not."""
        try:
            paths = self.original.paths_that_differ_from(self.tree.snapshot())
        except UserError as error:
            return f"The application cannot be compared with what the search began from. {error}"
        if not paths:
            return ""
        more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        return f"The application has changed since the search began, in {', '.join(paths[:5])}{more}."

    @cached_property
    def _installed_modules(self) -> list[Path]:
        """The user's other packages. One that holds the application itself is not among them."""
        modules = [module for folder in self.interpreter.editable_installs for module in modules_in(folder)]
        return [module for module in modules if not self.tree.path.is_relative_to(module.resolve())]

    @cached_property
    def _private_paths(self) -> dict[Path, str]:
        """What stays hidden inside the granted folders and the user's other packages, with what each is."""
        roots = [*self.granted_paths, *self._installed_modules]
        return {path: kind for root in roots for path, kind in self.tree.private_paths_in(root.resolve()).items()}

    @cached_property
    def _dotenv(self) -> dict[str, str]:
        """The variables in the application's own `.env`."""
        values = dotenv_values(self.tree.path / ".env", encoding="utf-8-sig")
        return {name: value for name, value in values.items() if value is not None}

    def _with_readable(self, policy: Policy, roots: Sequence[Path]) -> Policy:
        hidden = self._hidden_paths(policy, roots)
        readable = []
        for root in dict.fromkeys(roots):
            if any(root.resolve().is_relative_to(path) for path in hidden):
                continue
            parts = list(visible_parts(root.resolve(), hidden))
            readable += [root] if parts == [root.resolve()] else parts
        return replace(policy, readable=[*policy.readable, *readable], listable=[*policy.listable, *roots])

    def _hidden_paths(self, policy: Policy, roots: Sequence[Path]) -> list[Path]:
        """Return what stays unreadable inside `roots`."""
        left_out = [path for path, kind in self.original.left_out.items() if kind not in _KINDS_THAT_MAY_BE_GRANTED]
        paths = [*policy.hidden, *self.tree.task_files, run_folders.RUNS, *(self.tree.path / path for path in left_out)]
        paths += self._private_paths
        for folder in (self.tree.path, *self.tree.path.parents, *roots):
            paths += [folder / ".git", folder / ".env"]
        for root in roots:  # Where the application's environment has metaharness, that has data and graders too.
            paths += [
                *root.glob("*/site-packages/metaharness/tasks"),
                *root.glob("*/site-packages/metaharness/grading"),
            ]
        resolved = {path.resolve() for path in paths if os.path.exists(path)}
        # These two may hold the environment or a granted folder. The rest of them is under no root, and so unreadable.
        return sorted(resolved - {Path.cwd().resolve(), self.tree.path})
