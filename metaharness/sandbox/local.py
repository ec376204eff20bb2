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

# Every command may read these, since ordinary programs need them.
_SYSTEM_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system/cpu", "/proc/cpuinfo", "/proc/meminfo"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/dev/zero", "/dev/random", "/dev/urandom", "/etc/bash.bashrc"),
)
# No command may read these. They hold the starter data, the graders and the reference harnesses.
_HIDDEN_PACKAGE_FOLDERS = (PACKAGE / "tasks", PACKAGE / "grading")


class Unconfined(Sandbox):
    """`sandbox=none`. A command gets a clean environment and the supervisor's limits, but keeps the user's rights."""

    name = "none"
    confines = False

    def check(self, *, gateway: bool) -> None:
        pass

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        return supervised_command(argv, policy, abi=None)


class Landlock(Sandbox):
    """`sandbox=landlock`. Landlock restricts files, ports and signals, and seccomp denies what Landlock leaves open."""

    name = "landlock"
    confines = True

    def __init__(self) -> None:
        """Raise UserError if this machine lacks Landlock or libseccomp."""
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
                "This kernel cannot hold a proposer or an application to the gateway's port: "
                "use Linux 6.7 or later, or sandbox=docker."
            )

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        return supervised_command(argv, policy, abi=self.abi)


def best_available() -> Sandbox:
    """Return `Landlock` where it works, and `Unconfined` elsewhere. This is `sandbox=auto`.

    The caller decides what may run when the result does not confine.
    """
    try:
        return Landlock()
    except UserError:
        return Unconfined()


def write_launcher_scripts(folder: Path, cache: Path | None = None) -> None:
    """Create `folder` with scripts that run this Python and `metaharness`, for a shell that has neither on its path.

    With `cache`, they use that cache folder, whichever the shell's own variables would choose.
    """
    folder.mkdir(parents=True, exist_ok=True)
    exports = f"export METAHARNESS_CACHE={shlex.quote(str(cache))}\n" if cache else ""
    arguments_by_name = {"python": "", "python3": "", "metaharness": "-m metaharness"}
    for name, arguments in arguments_by_name.items():
        script = folder / name
        script.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        script.chmod(0o755)


def supervised_command(argv: Sequence[str], policy: Policy, abi: int | None) -> list[str]:
    """Prepare a temporary folder for one run of `argv`, and return the command line that starts its supervisor.

    `abi` is the version of Landlock to use. With 0 only seccomp is used, and with None the kernel confines nothing.
    """
    folder = Path(tempfile.mkdtemp(prefix="metaharness-"))
    scratch = folder / "scratch"
    scratch.mkdir()
    tools = folder / "tools"
    write_launcher_scripts(tools / "bin")
    # A checkout holds `.env` and runs, so it cannot be on Python's path. This link stands in for it.
    (tools / "metaharness").symlink_to(PACKAGE)

    launch = asdict(policy) | {
        "abi": abi,
        "parent": os.getpid(),
        "cwd": policy.cwd or scratch,
        "env": _base_environment(scratch=scratch, tools=tools) | dict(policy.env),
        "system": [*_SYSTEM_PATHS, *_python_paths()],
        "hidden": [*_HIDDEN_PACKAGE_FOLDERS, *policy.hidden],
        "readable": [tools, *policy.readable],
        "writable": [scratch, "/dev/null", *policy.writable],
    }
    (folder / "launch.json").write_text(json.dumps(launch, default=os.path.abspath))
    return [sys.executable, "-P", "-m", "metaharness.sandbox.supervisor", str(folder), *argv]


def _base_environment(*, scratch: Path, tools: Path) -> dict[str, str]:
    """Return the variables that every command gets. Of the host's own, only LD_LIBRARY_PATH is passed on."""
    env = {
        "PATH": f"{tools}/bin:/usr/local/bin:/usr/bin:/bin",
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(tools),
        "PYTHONUSERBASE": site.getuserbase() if site.ENABLE_USER_SITE else str(scratch),
        "PYTHONUTF8": "1",
        "JOBLIB_MULTIPROCESSING": "0",  # Without this, scikit-learn warns that it has no shared memory.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if "LD_LIBRARY_PATH" in os.environ:
        env["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    return env


def _python_paths() -> list[str]:
    """Return the paths that a command must read to run this Python, with its packages and with this one."""
    paths = []
    for prefix in {sys.prefix, sys.base_prefix}:  # They differ in a virtual environment.
        paths += [f"{prefix}/{name}" for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    paths.append(sysconfig.get_path("stdlib"))
    paths += site.getsitepackages()
    if site.ENABLE_USER_SITE:
        paths.append(site.getusersitepackages())
    paths.append(str(PACKAGE))
    return paths
