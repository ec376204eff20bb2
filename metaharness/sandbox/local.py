"""The back ends that run a command on this machine, under a supervisor."""

import importlib
import json
import os
import shlex
import site
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from metaharness.errors import UserError
from metaharness.sandbox import landlock
from metaharness.sandbox.base import Policy, Sandbox

PACKAGE = Path(__file__).resolve().parents[1]
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system/cpu", "/proc/cpuinfo", "/proc/meminfo"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/dev/zero", "/dev/random", "/dev/urandom", "/etc/bash.bashrc"),
)


class Unconfined(Sandbox):
    """`sandbox=none`: a clean environment and the supervisor's limits, with all of the user's rights."""

    name = "none"
    confines = False

    def check(self, *, gateway: bool) -> None:
        pass

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        return supervised_command(argv, policy, abi=None)


class Landlock(Sandbox):
    """Landlock for files, ports and signals, and seccomp for what Landlock leaves open."""

    name = "landlock"
    confines = True

    def __init__(self) -> None:
        try:
            importlib.import_module("pyseccomp")  # This fails off Linux, and without libseccomp.
            self.abi = landlock.abi()
        except (ImportError, OSError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise UserError(
                f"Landlock with seccomp does not work here ({cause}): it needs Linux 5.13 or later and libseccomp."
            ) from error

    def check(self, *, gateway: bool) -> None:
        if gateway and self.abi < landlock.ABI_WITH_PORTS:
            raise UserError(
                "This kernel cannot hold a proposer to the gateway's port: use Linux 6.7 or later, or sandbox=docker."
            )

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        return supervised_command(argv, policy, self.abi)


def best_available() -> Sandbox:
    """`sandbox=auto`. The caller decides what may run when the result does not confine."""
    try:
        return Landlock()
    except UserError:
        return Unconfined()


def _python_folders() -> list[str]:
    prefixes = {sys.prefix, sys.base_prefix}
    parts = [f"{prefix}/{part}" for prefix in prefixes for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    return [*parts, sysconfig.get_path("stdlib"), *_site_folders(), str(PACKAGE)]


def _site_folders() -> list[str]:
    return [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]


def write_commands(folder: Path) -> None:
    """This Python, and `metaharness`, for a shell that has neither on its path."""
    folder.mkdir(parents=True)
    for name, arguments in {"python": "", "python3": "", "metaharness": "-m metaharness"}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (folder / name).chmod(0o755)


def supervised_command(argv: Sequence[str], policy: Policy, abi: int | None) -> list[str]:
    """With no `abi`, the kernel confines nothing."""
    cell = Path(tempfile.mkdtemp(prefix="metaharness-"))
    scratch, tools = cell / "scratch", cell / "tools"
    scratch.mkdir()
    write_commands(tools / "bin")
    # A checkout holds `.env` and runs, so it cannot be on the path. This link stands in for it.
    (tools / "metaharness").symlink_to(PACKAGE)
    env = {
        "PATH": f"{tools}/bin:/usr/local/bin:/usr/bin:/bin",
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(tools),
        "PYTHONUSERBASE": site.getuserbase() if site.ENABLE_USER_SITE else str(scratch),
        "PYTHONUTF8": "1",
        "JOBLIB_MULTIPROCESSING": "0",  # Or scikit-learn warns that it has no shared memory.
        "PYTHONDONTWRITEBYTECODE": "1",
        **{name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
    }
    orders = asdict(policy) | {
        "abi": abi,
        "parent": os.getpid(),
        "cwd": policy.cwd or scratch,
        "env": env | dict(policy.env),
        "system": [*_SYSTEM, *_python_folders()],
        "hidden": [
            PACKAGE / "tasks",
            PACKAGE / "grading",
            *policy.hidden,
        ],  # Starter data, graders and reference harnesses.
        "readable": [tools, *policy.readable],
        "writable": [scratch, "/dev/null", *policy.writable],
    }
    (cell / "orders.json").write_text(json.dumps(orders, default=os.path.abspath))
    return [sys.executable, "-P", "-m", "metaharness.sandbox.supervisor", str(cell), *argv]
