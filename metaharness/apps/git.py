"""Runs git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from metaharness.errors import UserError


class GitError(UserError):
    """A git command failed."""


def git(folder: Path, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Return what a git command prints, without the last newline."""
    try:
        finished = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=os.fsencode(stdin),
            env=os.environ | dict(env or {}),
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise UserError(f"An application's files are listed with git, which cannot run ({error}).") from error
    if finished.returncode != 0:
        cause = " ".join(os.fsdecode(finished.stderr).split())
        raise GitError(f"`git {arguments[0]}` failed in {folder}: {cause}")
    return os.fsdecode(finished.stdout).removesuffix("\n")


def head_commit(folder: Path) -> str | None:
    """Return the commit that is checked out, or None if the folder is in no repository that has one."""
    try:
        return git(folder, "rev-parse", "--verify", "HEAD")
    except GitError:
        return None


def split_paths(listing: str) -> list[str]:
    """Return the paths that a command has printed with `-z`."""
    return [path for path in listing.split("\0") if path]
