"""Runs one command, from outside its confinement, and clears up after it even if the host is killed.

    python -m metaharness.sandbox.supervisor CELL COMMAND...

CELL is a temporary folder that holds `orders.json`.
"""

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_TICK = 0.2
_RECOUNT_SECONDS = 2


def main(cell: Path, argv: list[str]) -> int:
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: stops.append(number))
    with suppress(PermissionError):  # Already a leader.
        os.setsid()
    if sys.platform == "linux":  # Orphans become our children, so a daemon cannot slip away.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        orders = json.loads((cell / "orders.json").read_text())
        child = os.fork() or _become(argv, orders)
        return _watch(child, orders, stops)
    finally:
        _kill_descendants()
        shutil.rmtree(cell, ignore_errors=True)


def _become(argv: list[str], orders: dict[str, Any]) -> NoReturn:
    try:
        os.setsid()
        os.chdir(orders["cwd"])
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_FSIZE, orders["file_mb"] << 20)
        _limit(resource.RLIMIT_NOFILE, 16384)
        if orders["abi"] is not None:
            from metaharness.sandbox import kernel

            kernel.confine(
                **{name: orders[name] for name in ("abi", "system", "hidden", "readable", "writable", "port")}
            )
        if orders["memory_mb"] and sys.platform == "linux":
            _limit(resource.RLIMIT_AS, orders["memory_mb"] << 20)
        os.execvpe(argv[0], argv, orders["env"])
    except Exception as error:
        print(f"cannot start {argv[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _limit(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _watch(child: int, orders: dict[str, Any], stops: list[int]) -> int:
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Only a signal with a handler wakes us.
    counted = _moment()
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if stops or os.getppid() != orders["parent"]:
            break
        # RLIMIT_NPROC counts all of a user's processes and does not bind root, so we count.
        if (now := _moment()) != counted and len(psutil.Process().children(recursive=True)) > orders["processes"]:
            print(f"stopped: over the cap of {orders['processes']} processes", file=sys.stderr, flush=True)
            return 128 + signal.SIGKILL
        counted = now
        if select.select([woken], [], [], _TICK)[0]:
            os.read(woken, 1 << 16)
    with suppress(psutil.Error):  # A moment in which to say where it was.
        os.kill(child, signal.SIGTERM)
        psutil.Process(child).wait(0.3)
    return 128 + signal.SIGTERM


def _moment() -> tuple[float, str]:
    """A count reads all of /proc, so it waits until this changes: at a new process anywhere, or after a while."""
    with suppress(OSError):
        return time.monotonic() // _RECOUNT_SECONDS, Path("/proc/loadavg").read_text().split()[-1]
    return time.monotonic() // _TICK, ""


def _kill_descendants() -> None:
    while left := psutil.Process().children(recursive=True):
        for process in left:
            with suppress(OSError, psutil.Error):
                if (group := os.getpgid(process.pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)  # At one stroke, which a fork bomb cannot outrun.
                process.kill()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
