"""`ctx.shell`: one command in a task's container, which can neither hang the episode nor flood it."""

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
from metaharness.tasks.base import EpisodeEnded

KEPT_BYTES = 1 << 20  # Of a command's output: half from its start, and half from its end.
_FLOOD_BYTES = 64 << 20  # A command that prints more is stopped.
_ARGUMENT_BYTES = 30_000  # A longer command travels as a file.

# Output goes to a file, since a server that the command leaves running would hold a pipe open.
_WRAPPER = """exec 2>/dev/null; set -m; out=$(mktemp || echo /dev/shm/{mark})
timeout -k 2 {seconds} bash {program} >"$out" 2>&1 </dev/null & job=$!
(while sleep 0.2; do [ "$(wc -c <"$out")" -gt {flood} ] && kill $job; done) >/dev/null </dev/null & guard=$!
wait $job; code=$?; kill -- -$guard; size=$(wc -c <"$out")
if [ "$size" -gt {kept} ]; then
  head -c {half} "$out"; printf '\\n[%s bytes left out]\\n' $((size - {kept})); tail -c {half} "$out"
else head -c {kept} "$out"; fi
rm -f "$out"; printf '{mark} %s' $code"""


class _Command(Strict):
    command: Sendable
    timeout: PositiveFloat


async def execute(environment: Any, command: str, seconds: float) -> dict[str, Any]:
    """Run a command in one of Harbor's environments."""
    mark, program, start = secrets.token_hex(8), f"-c {shlex.quote(command)}", time.monotonic()
    try:
        if len(program.encode()) > _ARGUMENT_BYTES:
            program = f"/tmp/.command-{mark}"
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(command.encode())
                os.fchmod(file.fileno(), 0o644)
                await environment.upload_file(file.name, program)
        sizes = {"flood": _FLOOD_BYTES, "kept": KEPT_BYTES, "half": KEPT_BYTES // 2}
        script = _WRAPPER.format(mark=mark, seconds=f"{seconds:.2f}", program=program, **sizes)
        done = await environment.exec(script, timeout_sec=math.ceil(seconds) + 60)
    except Exception as error:  # Each environment raises its own.
        raise InfrastructureError(f"a command could not be run ({error})", maybe_harness_fault=True) from error
    output, found, code = (done.stdout or "").rpartition(f"{mark} ")
    if not found or not (digits := re.match(r"\d+", code)):
        raise InfrastructureError(f"the container does not answer ({code.strip()[-200:]})", maybe_harness_fault=True)
    timed_out = digits[0] in ("124", "137") and time.monotonic() - start >= seconds
    return {"output": output, "exit_code": int(digits[0]), "timed_out": timed_out}


class Shell:
    """One episode's commands: traced, and together held to `seconds`."""

    def __init__(
        self, run: Callable[[str, float], Awaitable[dict[str, Any]]], seconds: float, record: Callable[..., None]
    ) -> None:
        self.out_of_time = self.named_the_reward = False
        self._run, self._left, self._record = run, seconds, record

    async def __call__(self, arguments: dict[str, Any]) -> dict[str, Any]:
        asked, start = checked(_Command, arguments), time.monotonic()
        if "\0" in asked.command:
            raise Rejected("a command cannot hold a NUL character")
        self.named_the_reward |= "logs/verifier" in asked.command and "reward" in asked.command
        result = await self._run(asked.command, max(0.01, min(asked.timeout, self._left, 86_400)))
        self._record("shell", command=asked.command, **result)
        self._left -= time.monotonic() - start
        if self._left <= 0:
            self.out_of_time = True
            raise EpisodeEnded
        return result
