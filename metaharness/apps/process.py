"""The host's end of one process of an application. It works on one example at a time, so each call has its example."""

import asyncio
import json
from contextlib import suppress
from typing import Any, NoReturn

import psutil

from metaharness.apps.calls import AppCalls
from metaharness.errors import InfrastructureError
from metaharness.evaluation.connection import read_tail
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure, TimeLimitExceeded

_SHORTEST_WAIT_SECONDS = 0.1


class AppProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        self.calls: AppCalls | None = None  # Serves the calls of the command that is in progress.
        self.is_usable = True
        self._process = process
        self._stderr_reader = asyncio.create_task(read_tail(process.stderr))
        self._cpu_seconds_before = 0.0  # Of the commands that have ended.

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    async def run(self, calls: AppCalls, command: str, **arguments: Any) -> Any:
        """Have the driver carry out a command. Return its value, or raise `HarnessFailure`."""
        assert self._process.stdin
        self.is_usable = False  # Whatever cuts a command short leaves the process in the middle of it.
        self.calls = calls
        self._process.stdin.write(json.dumps({"command": command, **arguments}).encode() + b"\n")
        reading = asyncio.create_task(self._read_answer())
        try:
            await self._wait_within_time_limit(reading, calls)
            answer = reading.result()
            has_left_calls_behind = calls.in_flight > 0
            await calls.wait_for_calls_in_flight()
        finally:
            self.calls = None
            reading.cancel()
            await asyncio.wait([reading])
        if answer is None:
            stderr = await self.close()
            raise HarnessFailure(
                f"{stderr}\nthe application's process ended with code {self._process.returncode}".strip()
            )

        self.is_usable = "value" in answer or "error" in answer
        job = calls.job
        self._record_time(answer.get("time"), calls, runs_a_program=command == "run")
        job.record_print(answer.get("printed"))
        if "error" in answer and has_left_calls_behind and command != "load":
            # Its client may have timed out on a slow provider, or in our queue. The next try finds the reply stored.
            raise InfrastructureError(
                "the application failed while a model call was in flight", maybe_harness_fault=True
            )
        if "value" not in answer:
            raise HarnessFailure(str(answer.get("error", "it broke the worker's protocol")))
        job.count_output(answer["value"])
        return answer["value"]

    async def close(self) -> str:
        """End the process and all that it started. Return the end of what it wrote to standard error."""
        self.is_usable = False
        with suppress(ProcessLookupError):
            self._process.terminate()
        assert self._process.stdin and self._process.stdout
        await self._process.stdout.read()
        await self._process.wait()
        self._process.stdin.close()
        return await asyncio.shield(self._stderr_reader)

    async def _read_answer(self) -> dict[str, Any] | None:
        """Return None if the process has ended, and an empty answer if it wrote no JSON object."""
        assert self._process.stdout
        try:
            line = await self._process.stdout.readline()
            if not line:
                await self._process.wait()
                return None
            return dict(json.loads(line, parse_constant=str))
        except (ValueError, TypeError, RecursionError):
            return {}

    async def _wait_within_time_limit(self, reading: "asyncio.Task[Any]", calls: AppCalls) -> None:
        job = calls.job
        while not reading.done():
            own_seconds = calls.seconds_between_calls
            if own_seconds >= job.seconds:
                own_seconds = job.own_seconds(own_seconds, self._cpu_seconds() - self._cpu_seconds_before)
            if own_seconds >= job.seconds:
                reading.cancel()
                await asyncio.wait([reading])
                await self._raise_out_of_time(job)
            seconds_left = max(job.seconds - own_seconds, _SHORTEST_WAIT_SECONDS)
            await asyncio.wait([reading, calls.fatal_error], timeout=seconds_left, return_when=asyncio.FIRST_COMPLETED)
            calls.raise_any_fatal_error()

    async def _raise_out_of_time(self, job: Job) -> NoReturn:
        job.cost.add(job.seconds)
        stack = await self.close()
        raise TimeLimitExceeded(f"{stack}\nTimeoutError: still running after {job.seconds:g} seconds".strip())

    def _cpu_seconds(self) -> float:
        """Return the CPU time of all the processes under the supervisor."""
        total = 0.0
        with suppress(psutil.Error):
            for process in psutil.Process(self._process.pid).children(recursive=True):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def _record_time(self, reported: Any, calls: AppCalls, *, runs_a_program: bool) -> None:
        match reported:
            case {"elapsed": float(elapsed), "cpu": float(cpu), "waited": float(waited_for_a_processor)}:
                self._cpu_seconds_before += cpu
                between_calls = max(0.0, elapsed - calls.seconds_in_calls)
                # The driver cannot see how long a program of its own has waited for a processor.
                slept = 0.0 if runs_a_program else max(0.0, between_calls - cpu - waited_for_a_processor)
                calls.job.record_own_time({"cpu": cpu, "slept": slept, "between_calls": between_calls})
