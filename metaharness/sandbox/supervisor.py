"""Runs one command, from outside its confinement, and clears up after it even if the host is killed.

    python -m metaharness.sandbox.supervisor FOLDER COMMAND...

FOLDER is a temporary folder, which is removed at the end. In it, `local.supervised_command` has written `launch.json`:
the command's policy, the version of Landlock, and the id of the host process.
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
_MEGABYTE = 1 << 20
_MAX_OPEN_FILES = 16384
_PIPE_BYTES = 1 << 16

_POLL_SECONDS = 0.2
_RECOUNT_SECONDS = 2
_GRACE_SECONDS = 0.3  # After SIGTERM, the command has this long to print where it was.

# The exit codes are those that a shell would give.
_EXIT_CANNOT_START = 127
_EXIT_BY_SIGNAL = 128  # The signal's number is added to it.


def main(folder: Path, argv: list[str]) -> int:
    """Run `argv` in a child, and return its exit code. No descendant is left afterwards, and `folder` is gone."""
    stop_signals: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda received, _frame: stop_signals.append(received))
    with suppress(PermissionError):  # This process already leads a process group.
        os.setsid()
    if sys.platform == "linux":  # Orphans become this process's children, so a daemon cannot slip away.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        launch = json.loads((folder / "launch.json").read_text())
        child_pid = os.fork()
        if child_pid == 0:
            _confine_and_exec(argv, launch)
        return _supervise(child_pid, launch, stop_signals)
    finally:
        _kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)


def _confine_and_exec(argv: list[str], launch: dict[str, Any]) -> NoReturn:
    """Put the limits and the confinement on this process, which is the child, and replace it with the command."""
    try:
        os.setsid()
        os.chdir(launch["cwd"])
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
        _set_limit(resource.RLIMIT_CORE, 0)
        _set_limit(resource.RLIMIT_FSIZE, launch["file_mb"] * _MEGABYTE)
        _set_limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
        if launch["abi"] is not None:
            from metaharness.sandbox import kernel  # It needs libseccomp, which `sandbox=none` does without.

            kernel.confine(
                abi=launch["abi"],
                system=launch["system"],
                hidden=launch["hidden"],
                listable=launch["listable"],
                readable=launch["readable"],
                writable=launch["writable"],
                port=launch["port"],
            )
        if launch["memory_mb"] and sys.platform == "linux":
            kind = resource.RLIMIT_DATA if launch["may_reserve_memory"] else resource.RLIMIT_AS
            _set_limit(kind, launch["memory_mb"] * _MEGABYTE)
        os.execvpe(argv[0], argv, launch["env"])
    except Exception as error:
        print(f"cannot start {argv[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(_EXIT_CANNOT_START)  # The child must never return into the supervisor's code.


def _set_limit(kind: int, value: int) -> None:
    """Set both the soft and the hard limit of a resource to `value`, or to the present hard limit if that is lower."""
    _, hard_limit = resource.getrlimit(kind)
    if hard_limit != resource.RLIM_INFINITY:
        value = min(value, hard_limit)
    resource.setrlimit(kind, (value, value))


def _supervise(child_pid: int, launch: dict[str, Any], stop_signals: list[int]) -> int:
    """Return an exit code once the child ends or has too many processes, a stop signal comes, or the host dies."""
    wakeup_pipe = _open_wakeup_pipe()
    last_stamp = _recount_stamp()
    while True:
        exit_code = _reap_and_get_exit_code(child_pid)
        if exit_code is not None:
            return exit_code

        host_died = os.getppid() != launch["parent"]
        if stop_signals or host_died:
            with suppress(psutil.Error):
                os.kill(child_pid, signal.SIGTERM)
                psutil.Process(child_pid).wait(_GRACE_SECONDS)
            return _EXIT_BY_SIGNAL + signal.SIGTERM

        # RLIMIT_NPROC counts all of a user's processes and does not apply to root, so they are counted here instead.
        stamp = _recount_stamp()
        if stamp != last_stamp and len(_descendants()) > launch["processes"]:
            print(f"stopped: over the cap of {launch['processes']} processes", file=sys.stderr, flush=True)
            return _EXIT_BY_SIGNAL + signal.SIGKILL
        last_stamp = stamp

        ready, _, _ = select.select([wakeup_pipe], [], [], _POLL_SECONDS)
        if ready:
            os.read(wakeup_pipe, _PIPE_BYTES)


def _open_wakeup_pipe() -> int:
    """Return the end of a pipe that becomes readable when a stop signal comes or a child ends."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Only a signal that has a handler is written to the pipe.
    return read_end


def _reap_and_get_exit_code(child_pid: int) -> int | None:
    """Reap the children that have ended, orphans included. Return the exit code of `child_pid` if it is among them."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child_pid:
            exit_code = os.waitstatus_to_exitcode(status)
            if exit_code < 0:  # A signal ended it, and this is the negative of that signal's number.
                return _EXIT_BY_SIGNAL + abs(exit_code)
            return exit_code


def _recount_stamp() -> tuple[float, str]:
    """Return a value that changes when a process starts anywhere on the machine, and after a while in any case.

    Counting the descendants reads all of /proc, so it is done only when this value has changed.
    """
    try:
        period = time.monotonic() // _RECOUNT_SECONDS
        newest_pid = Path("/proc/loadavg").read_text().split()[-1]
    except OSError:  # Without /proc, they are counted at every poll.
        return time.monotonic() // _POLL_SECONDS, ""
    return period, newest_pid


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _kill_descendants() -> None:
    """Kill and reap this process's descendants, again and again until there are none."""
    while processes := _descendants():
        for process in processes:
            with suppress(OSError, psutil.Error):
                group = os.getpgid(process.pid)
                if group != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)  # A whole group dies at once, which a fork bomb cannot outrun.
                process.kill()
        _reap_all()


def _reap_all() -> None:
    """Reap every child that has ended, without waiting for the others."""
    with suppress(ChildProcessError):  # There are no children at all.
        while True:
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
