"""The host's side of `ctx.shell`. It runs commands in a task's container, so that none can hang or flood an episode."""

import math
import os
import re
import secrets
import shlex
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import PositiveFloat

from metaharness.errors import InfrastructureError, Rejected
from metaharness.models.base import Sendable, Strict, checked
from metaharness.tasks.base import EpisodeEnded, RecordEvent

KEPT_BYTES = 1 << 20  # This much of a command's output is kept: half from its start, and half from its end.
_FLOOD_BYTES = 64 << 20  # A command that prints more is stopped.
_MAX_ARGUMENT_BYTES = 30_000  # A longer command is uploaded as a file.
_ERROR_CHARACTERS = 200

_MIN_COMMAND_SECONDS = 0.01  # To `timeout`, a limit of 0 would mean none.
_MAX_COMMAND_SECONDS = 24 * 60 * 60
_SPARE_SECONDS = 60  # Harbor waits this much longer than the command's own limit.
_TIMEOUT_EXIT_CODES = ("124", "137")  # What `timeout` exits with after it has sent SIGTERM, and after SIGKILL.

# The script around every command. In order, it:
# 1. starts the command under `timeout`. Output goes to a file, since a server left running would hold a pipe open.
# 2. starts a guard, which stops the command if that file grows beyond `flood` bytes.
# 3. waits for the command, and prints its output, without the middle if there is more than `kept` bytes.
# 4. prints `mark` and the exit code, which shows that the script ran to its end.
_WRAPPER = """exec 2>/dev/null; set -m; out=$(mktemp || echo /dev/shm/{mark})
timeout -k 2 {seconds} bash {program} >"$out" 2>&1 </dev/null & job=$!
(while sleep 0.2; do [ "$(wc -c <"$out")" -gt {flood} ] && kill $job; done) >/dev/null </dev/null & guard=$!
wait $job; code=$?; kill -- -$guard; size=$(wc -c <"$out")
if [ "$size" -gt {kept} ]; then
  head -c {half} "$out"; printf '\\n[%s bytes left out]\\n' $((size - {kept})); tail -c {half} "$out"
else head -c {kept} "$out"; fi
rm -f "$out"; printf '{mark} %s' $code"""

# Runs a command for at most some seconds, and returns the fields of a `ShellResult`.
RunCommand = Callable[[str, float], Awaitable[dict[str, Any]]]


class _ShellRequest(Strict):
    """The arguments of `ctx.shell.run`, as a harness sends them."""

    command: Sendable
    timeout: PositiveFloat


async def execute(environment: Any, command: str, seconds: float) -> dict[str, Any]:
    """Run a command in one of Harbor's environments, and return its `output`, `exit_code` and `timed_out`.

    Raise InfrastructureError if the container does not answer, which the harness may have brought about itself.
    """
    mark = secrets.token_hex(8)  # It is random, so that no output holds it by chance.
    start = time.monotonic()
    try:
        stdout = await _run_wrapped(environment, command, seconds, mark)
    except Exception as error:  # Each of Harbor's environments raises errors of its own.
        raise InfrastructureError(f"a command could not be run ({error})", maybe_harness_fault=True) from error

    output, found_mark, tail = stdout.rpartition(f"{mark} ")
    digits = re.match(r"\d+", tail)
    if not found_mark or digits is None:
        cause = tail.strip()[-_ERROR_CHARACTERS:]
        raise InfrastructureError(f"the container does not answer ({cause})", maybe_harness_fault=True)
    exit_code = digits.group()
    # A command can exit with one of these codes by itself, so the time must have passed too.
    timed_out = exit_code in _TIMEOUT_EXIT_CODES and time.monotonic() - start >= seconds
    return {"output": output, "exit_code": int(exit_code), "timed_out": timed_out}


async def _run_wrapped(environment: Any, command: str, seconds: float, mark: str) -> str:
    """Run a command inside `_WRAPPER`, and return all that the wrapper printed."""
    bash_arguments = f"-c {shlex.quote(command)}"
    if len(bash_arguments.encode()) > _MAX_ARGUMENT_BYTES:
        bash_arguments = f"/tmp/.command-{mark}"
        await _upload(environment, command, path=bash_arguments)
    script = _WRAPPER.format(
        mark=mark,
        seconds=f"{seconds:.2f}",
        program=bash_arguments,
        flood=_FLOOD_BYTES,
        kept=KEPT_BYTES,
        half=KEPT_BYTES // 2,
    )
    completed = await environment.exec(script, timeout_sec=math.ceil(seconds) + _SPARE_SECONDS)
    return completed.stdout or ""


async def _upload(environment: Any, text: str, path: str) -> None:
    """Write `text` to a file in the container that every user there can read."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(text.encode())
        os.fchmod(file.fileno(), 0o644)
        await environment.upload_file(file.name, path)


class Shell:
    """The service behind `ctx.shell` in one episode. It traces each command, and all of them share `seconds`."""

    def __init__(self, run: RunCommand, seconds: float, record: RecordEvent) -> None:
        self.out_of_time = False
        self.named_reward_file = False  # Whether a command mentioned the file in which the verifier puts its reward.
        self._run = run
        self._seconds_left = seconds
        self._record = record

    async def __call__(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run one command. Raise Rejected if it is malformed, and EpisodeEnded if it used up the episode's time."""
        request = checked(_ShellRequest, arguments)
        start = time.monotonic()
        if "\0" in request.command:
            raise Rejected("a command cannot hold a NUL character")
        if "logs/verifier" in request.command and "reward" in request.command:
            self.named_reward_file = True

        seconds = min(request.timeout, self._seconds_left, _MAX_COMMAND_SECONDS)
        result = await self._run(request.command, max(_MIN_COMMAND_SECONDS, seconds))
        self._record("shell", command=request.command, **result)

        self._seconds_left -= time.monotonic() - start
        if self._seconds_left <= 0:
            self.out_of_time = True
            raise EpisodeEnded
        return result
