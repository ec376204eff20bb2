"""Gives a process a folder for its trials, and removes what it, or a process that was killed, left in Docker.

The folder's name starts the name of each of its trials, and so of their containers, networks, volumes and images.
Beside the folder lies a lock file, which its owner holds for as long as it lives.
"""

import fcntl
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from metaharness.storage import cache_folder

# The options with which `docker KIND ls` prints names alone. Containers come first, since they use the others.
_LIST_OPTIONS_BY_KIND = {
    "container": ["--all", "--format", "{{.Names}}"],
    "network": ["--format", "{{.Name}}"],
    "volume": ["--format", "{{.Name}}"],
    "image": ["--format", "{{.Repository}}"],
}


@contextmanager
def trials_folder(*, docker: bool) -> Iterator[Path]:
    """Yield the path of a folder for this process's trials, and clean up after them at the end.

    `docker` says whether the trials run in Docker. If so, what dead processes left there is removed first.
    """
    parent = cache_folder() / "trials"
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"metaharness-{secrets.token_hex(5)}"
    # The file is named `.lock` only once it is held, or another process could take it for an abandoned one.
    new_lock_file = folder.with_suffix(".new")
    with new_lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        new_lock_file.rename(folder.with_suffix(".lock"))
        if docker:
            _clean_up_abandoned(parent)
        try:
            yield folder
        finally:
            _clean_up(folder, docker=docker)


def bridge_address() -> str:
    """Return the address at which a container reaches this machine, or an empty string if Docker does not say."""
    return "".join(_run_docker("network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Gateway}}"))


def _clean_up_abandoned(parent: Path) -> None:
    """Clean up after every folder of trials whose owner has died."""
    for lock_file in parent.glob("*.lock"):
        with suppress(BlockingIOError, FileNotFoundError), lock_file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # This raises unless its owner is gone.
            _clean_up(lock_file.with_suffix(""), docker=True)


def _clean_up(folder: Path, *, docker: bool) -> None:
    """Remove a folder of trials, its lock file and, with `docker`, whatever its trials left in Docker."""
    if docker and folder.exists():
        prefix = f"{folder.name}-"
        _kill_compose_processes(prefix)
        _remove_from_docker(prefix)
        if not _engine_answers():
            return  # The lock file stays, so a later run tries again.
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)


def _kill_compose_processes(prefix: str) -> None:
    """Kill `docker compose` for the projects whose names start with `prefix`. A cancelled trial leaves it running."""
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        if "--project-name" in arguments and any(argument.startswith(prefix) for argument in arguments):
            with suppress(psutil.Error):
                process.kill()


def _remove_from_docker(prefix: str) -> None:
    """Remove the containers, networks, volumes and images whose names start with `prefix`."""
    for kind, list_options in _LIST_OPTIONS_BY_KIND.items():
        names = [name for name in _run_docker(kind, "ls", *list_options) if name.startswith(prefix)]
        if names:
            remove_options = ["--force"] if kind == "container" else []
            _run_docker(kind, "rm", *remove_options, *names)


def _engine_answers() -> bool:
    return bool(_run_docker("version", "--format", "{{.Server.Version}}"))


def _run_docker(*arguments: str) -> list[str]:
    """Run Docker, and return the words that it printed, or none if it failed."""
    # In a session of its own, Ctrl-C at the terminal does not interrupt it.
    completed = subprocess.run(["docker", *arguments], capture_output=True, text=True, start_new_session=True)
    if completed.returncode != 0:
        return []
    return completed.stdout.split()
