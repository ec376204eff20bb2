"""The host's end of a worker. It sends commands, and holds each to its time limit. `wire.py` describes the lines."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any, NoReturn, Protocol

from metaharness.errors import InfrastructureError, Outage
from metaharness.evaluation import wire
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure, TimeLimitExceeded
from metaharness.runs.trace import Trace
from metaharness.sandbox.base import Policy, Sandbox

# A fixed hash seed makes the order of sets repeatable. One thread for each library keeps forking safe and fair.
WORKER_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
_PING_SECONDS = 120
_INTERRUPT_SECONDS = 90  # Long enough for a machine that has gone silent to be reported as lost.
_SHORTEST_EXTENSION_SECONDS = 0.1
_STDERR_TAIL_BYTES = 8000
_MAX_WAITING_MESSAGES = 4  # A job that follows the protocol has at most a message, its CPU time and its end waiting.

# The messages of one job. None means that the worker has ended.
_Inbox = asyncio.Queue[bytes | None]


class Process(Protocol):
    """The part of `asyncio.subprocess.Process` that a connection uses."""

    @property
    def stdin(self) -> Any: ...

    @property
    def stdout(self) -> asyncio.StreamReader | None: ...

    @property
    def stderr(self) -> asyncio.StreamReader | None: ...

    def terminate(self) -> None: ...

    async def wait(self) -> int:
        """Return the exit code. Raise `NodeLost` if the process was on another machine, and that is gone."""


class NodeLost(Exception):
    """The machine that ran a worker is gone, so its work goes to another."""


class Connection:
    """Runs jobs on one worker, any number of them at a time."""

    def __init__(self, process: Process, *, reuses_forks: bool = False) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._reuses_forks = reuses_forks
        self._inboxes: dict[bytes, _Inbox] = {}  # By job id.
        self._job_numbers = count(1)
        self._stderr_reader = asyncio.create_task(read_tail(process.stderr))
        self._stdout_reader = asyncio.create_task(self._deliver_messages(process.stdout))

    async def run(self, job: Job, command: str, **arguments: Any) -> Any:
        """Have the worker carry out a command. Return its value, or raise `HarnessFailure`."""
        runs_in_fork = command == "solve"
        job_id = str(next(self._job_numbers)).encode() if runs_in_fork else wire.MAIN_JOB
        self._inboxes[job_id] = asyncio.Queue()
        message = {"command": command, **arguments}
        if runs_in_fork and self._reuses_forks:
            message["may_reuse"] = True
        last_word = wire.STOP
        try:
            self._send(job_id, json.dumps(message).encode())
            answer = await self._serve_until_done(job_id, job)
            if self._reuses_forks and answer.get("reusable"):
                last_word = wire.RELEASE
            return answer["value"]
        finally:
            del self._inboxes[job_id]
            if runs_in_fork:
                self._send(job_id, last_word)

    async def ping(self) -> None:
        """Raise `HarnessFailure` if the worker does not answer."""
        await self.run(Job(Trace(None), {}, _PING_SECONDS), "ping")

    async def is_alive(self) -> bool:
        """Ask the worker itself, since the news that it has ended may still be on the way."""
        try:
            await self.ping()
        except HarnessFailure:
            return False
        return True

    async def close(self) -> str:
        """End the worker and all that it started. Return the end of what it wrote to standard error."""
        closing = asyncio.create_task(self._end_process())
        try:
            return await asyncio.shield(closing)
        except asyncio.CancelledError:
            await asyncio.wait([closing])  # Otherwise its pipes would outlive the event loop.
            raise

    async def _end_process(self) -> str:
        with suppress(ProcessLookupError):
            self._process.terminate()
        await asyncio.shield(self._stdout_reader)
        with suppress(NodeLost):
            await self._process.wait()
        self._process.stdin.close()
        return await asyncio.shield(self._stderr_reader)

    async def _serve_until_done(self, job_id: bytes, job: Job) -> dict[str, Any]:
        """Answer a job's calls, and return its last message, which has its value."""
        sent_at = time.monotonic()
        elapsed = 0.0  # Without the time in which the host has served the job's calls.
        allowed = job.seconds  # It grows if the job turns out to have waited for a processor.
        is_asking_cpu_time = False
        while True:
            waiting_since = time.monotonic()
            try:
                message = await self._receive(job_id, _PING_SECONDS if is_asking_cpu_time else allowed - elapsed)
            except TimeoutError:
                if job_id == wire.MAIN_JOB or is_asking_cpu_time:
                    await self._raise_out_of_time(job_id, job)
                self._send(job_id, wire.CPU_TIME)
                is_asking_cpu_time = True
                continue
            finally:
                elapsed += time.monotonic() - waiting_since
            job.record_print(message.get("printed"))
            job.record_own_time(message.get("time"))
            match message:
                case {"call": str(service), "arguments": dict(arguments)}:
                    answer = await job.answer(service, arguments)
                    self._send(job_id, json.dumps(answer).encode())
                case {"cpu_seconds": int(cpu_seconds) | float(cpu_seconds), "age": float(age)} if is_asking_cpu_time:
                    is_asking_cpu_time = False
                    # A busy worker may have been slow to start the job, and slow to answer now.
                    worker_delay = min(time.monotonic() - sent_at - age, _PING_SECONDS)
                    seconds_left = job.seconds - job.own_seconds(elapsed - worker_delay, cpu_seconds)
                    if seconds_left <= 0:
                        await self._raise_out_of_time(job_id, job)
                    allowed = elapsed + max(seconds_left, _SHORTEST_EXTENSION_SECONDS)
                case {"machine_fault": str(cause)}:
                    raise InfrastructureError(cause)
                case {"value": value}:
                    job.count_output(value)
                    return message
                case _:
                    problem = message.get("error") or message.get("ended") or "it broke the worker's protocol"
                    raise HarnessFailure(str(problem))

    async def _raise_out_of_time(self, job_id: bytes, job: Job) -> NoReturn:
        job.cost.add(job.seconds)
        stack = await self._interrupt(job_id)
        raise TimeLimitExceeded(f"{stack}\nTimeoutError: still running after {job.seconds:g} seconds".strip()) from None

    async def _receive(self, job_id: bytes, seconds: float) -> dict[str, Any]:
        """Return a job's next message, or an empty one if that is not a JSON object."""
        inbox = self._inboxes[job_id]
        line = None
        if not (self._stdout_reader.done() and inbox.empty()):
            async with asyncio.timeout(seconds):
                line = await inbox.get()
        if line is None:
            stderr = await self.close()
            exit_code = await self._process.wait()
            raise HarnessFailure(f"{stderr}\nthe harness's process ended with code {exit_code}".strip())
        try:
            return dict(json.loads(line, parse_constant=str))  # NaN and Infinity become text, as traces are JSON.
        except (ValueError, TypeError, RecursionError):
            return {}

    async def _interrupt(self, job_id: bytes) -> str:
        """Stop a job that is out of time. Return what it printed last, which ends with its stack."""
        if job_id == wire.MAIN_JOB:
            stderr = await self.close()
            await self._process.wait()  # Raises `NodeLost` if the silence was the machine's fault.
            return stderr
        self._send(job_id, wire.INTERRUPT)
        try:
            last_message = await self._receive(job_id, _INTERRUPT_SECONDS)
        except (TimeoutError, HarnessFailure):
            return ""
        return str(last_message.get("printed", "")).strip()

    def _send(self, job_id: bytes, payload: bytes) -> None:
        if not self._process.stdin.is_closing():
            self._process.stdin.write(job_id + b" " + payload + b"\n")

    async def _deliver_messages(self, stdout: asyncio.StreamReader) -> None:
        """Put each line that the worker writes into the inbox of its job, until the worker ends."""
        while True:
            try:
                line = await stdout.readline()
            except ValueError:
                continue  # Only a harness writes a line this long. Its job will run out of time.
            if not line:
                break
            job_id, _, payload = line.partition(b" ")
            inbox = self._inboxes.get(job_id)
            if inbox is not None and inbox.qsize() < _MAX_WAITING_MESSAGES:
                inbox.put_nowait(payload)
        for inbox in self._inboxes.values():
            inbox.put_nowait(None)


async def spawn_worker(sandbox: Sandbox, policy: Policy) -> asyncio.subprocess.Process:
    """Start a worker on this machine."""
    mode = "confined" if sandbox.confines else "free"
    program = ["python", "-u", "-m", "metaharness.evaluation.worker", mode]
    return await asyncio.create_subprocess_exec(
        *sandbox.command(program, replace(policy, env=WORKER_ENVIRONMENT)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=wire.LINE_BYTES,
        start_new_session=True,
    )


@asynccontextmanager
async def connected(process: Process, *, reuses_forks: bool = False) -> AsyncIterator[Connection]:
    """Yield a connection to a worker that has just been started, and end the worker with the block."""
    connection = Connection(process, reuses_forks=reuses_forks)
    try:
        try:
            await connection.ping()
        except HarnessFailure as failure:  # No harness has run yet, so the machine is at fault.
            cause = " ".join(str(failure).splitlines()[-2:])
            raise Outage(f"A worker cannot start in the sandbox ({cause}).") from failure
        yield connection
    finally:
        await connection.close()


async def read_tail(stream: asyncio.StreamReader) -> str:
    """Read a stream to its end, and return the last of it."""
    tail = b""
    while chunk := await stream.read(1 << 16):
        tail = (tail + chunk)[-_STDERR_TAIL_BYTES:]
    return tail.decode(errors="replace").strip()
