"""The worker: the process in which a harness runs, inside the sandbox.

It loads the harness and lets it learn, once. Then it forks for each example, so that every example starts from the
same learned state and none can affect another. Under `isolation=worker`, a fork whose example raised no error goes on
to another example. `wire.py` describes how it talks to the host.
"""

import faulthandler
import gc
import json
import os
import resource
import selectors
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from metaharness.evaluation import harness_runner, wire
from metaharness.evaluation.harness_runner import HarnessRunner
from metaharness.evaluation.own_time import OwnTime
from metaharness.evaluation.wire import Pipe
from metaharness.harness import ModelError

_MAX_FILE_BYTES = 16 << 20  # For each file that an example writes.
_SECONDS_TO_PRINT_STACK = 0.05


class PrintCapture:
    """Collects what a process prints, in a file with no name. Unlike a pipe, a file never blocks a print."""

    def __init__(self, folder: str) -> None:
        path = os.path.join(folder, ".prints")
        self.writer = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.reader = os.open(path, os.O_RDONLY)
        os.unlink(path)

    def capture_this_process(self) -> None:
        os.dup2(self.writer, 1)
        os.dup2(self.writer, 2)
        os.close(self.writer)

    def read_new(self) -> str:
        """Return what was printed since the last call, up to just over the cap on output."""
        unread_bytes = os.fstat(self.reader).st_size - os.lseek(self.reader, 0, os.SEEK_CUR)
        if unread_bytes <= 0:
            return ""
        return os.read(self.reader, min(unread_bytes, wire.OUTPUT_BYTES + 1)).decode(errors="replace")

    def forget_all(self) -> None:
        """Empty the file of a process that is captured, which would otherwise grow to its limit."""
        if os.lseek(self.reader, 0, os.SEEK_CUR):
            os.ftruncate(1, 0)
            os.lseek(self.reader, 0, os.SEEK_SET)


@dataclass
class JobChannel:
    """The way from one job to the host. Each message also carries what the harness has printed since the last."""

    pipe: Pipe
    prints: PrintCapture
    own_time: OwnTime
    prefix: bytes = b""  # The job id. A fork leaves it out, and the worker adds it.
    lock: Any = field(default_factory=threading.RLock)  # With it, each of a harness's threads gets its own answers.
    has_ended: bool = False

    def send(self, **message: Any) -> None:
        with self.lock:
            message["printed"] = self.prints.read_new()
            self.pipe.write(self.prefix + json.dumps(message, default=_as_json).encode())

    def send_last(self, **message: Any) -> None:
        """End the job. A thread that the harness has left running must not talk to the host after that."""
        with self.lock:
            self.has_ended = True
            self.send(**message, time=self.own_time.read())

    def call_host(self, service: str, arguments: dict[str, Any]) -> Any:
        with self.lock:
            if self.has_ended:
                raise RuntimeError("this ctx belongs to a call of learn or solve that has returned")
            with self.own_time.waiting_for_host():
                self.send(call=service, arguments=arguments)
                line = self.pipe.read_line()
        answer = json.loads(line.removeprefix(self.prefix))
        if "refused" in answer:
            raise ModelError(answer["refused"])
        return answer["value"]


@dataclass(eq=False)
class Fork:
    """A child process that solves one example at a time."""

    pid: int
    pipe: Pipe
    prints: PrintCapture
    folder: str
    job_id: bytes | None = None  # It has none while it waits for an example.
    job_began_at: float = 0
    cpu_seconds_before: float = 0  # Of its earlier examples.


class Worker:
    def __init__(self, confine_fork: Callable[[str], None] | None) -> None:
        """`confine_fork` restricts the calling process to writing in one folder. It is None outside a sandbox."""
        self._confine_fork = confine_fork
        self._scratch_folder = os.getcwd()
        self._runner = HarnessRunner(self._scratch_folder)
        self._own_time = OwnTime()
        self._forks: dict[bytes, Fork] = {}  # By job id.
        self._idle_forks: list[Fork] = []

        # The host's streams move to other descriptors, so that the harness's `input` and `print` do not reach them.
        self._host = Pipe(incoming=os.dup(0), outgoing=os.dup(1))
        self._host_stderr = os.dup(2)
        _print_stack_on_death(self._host_stderr)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._prints = PrintCapture(self._scratch_folder)
        self._prints.capture_this_process()

        self._selector = selectors.DefaultSelector()
        self._selector.register(self._host.incoming, selectors.EVENT_READ)

    def serve(self) -> None:
        """Handle the lines of the host and of the forks. Raises `EOFError` when the host is gone."""
        while True:
            for ready, _ in self._selector.select():
                if ready.data:
                    self._pass_on_to_host(ready.data)
                    continue
                for line in self._host.read():
                    job_id, payload = line.split(b" ", 1)
                    self._handle_host_line(job_id, payload)
                break  # Forks may have begun or ended, so the rest of this selection is out of date.

    def _handle_host_line(self, job_id: bytes, payload: bytes) -> None:
        if job_id == wire.MAIN_JOB:
            message = json.loads(payload)
            while self._idle_forks and message["command"] != "ping":  # They would not know what it learns now.
                self._end_fork(self._idle_forks[-1])
            self._run_command(message, JobChannel(self._host, self._prints, self._own_time, prefix=job_id + b" "))
            gc.freeze()  # Otherwise the garbage collector would make each fork copy the learned state.
        elif job_id in self._forks:
            self._handle_line_for(self._forks[job_id], job_id, payload)
        elif payload.startswith(b'{"command"'):  # Anything else is for a fork that has ended meanwhile.
            try:
                self._start_job(job_id, payload)
            except OSError as error:
                self._send_for(job_id, machine_fault=f"no process can be started for it: {error}")

    def _handle_line_for(self, fork: Fork, job_id: bytes, payload: bytes) -> None:
        if payload in (wire.STOP, wire.INTERRUPT):
            self._end_fork(fork, print_stack=payload == wire.INTERRUPT)
        elif payload == wire.RELEASE:
            del self._forks[job_id]
            fork.job_id = None
            self._idle_forks.append(fork)
        elif payload == wire.CPU_TIME:
            cpu_seconds = _cpu_seconds_of(fork.pid) - fork.cpu_seconds_before
            self._send_for(job_id, cpu_seconds=cpu_seconds, age=time.monotonic() - fork.job_began_at)
        else:  # It is the answer to a call.
            with suppress(ConnectionError):
                fork.pipe.write(payload)

    def _start_job(self, job_id: bytes, payload: bytes) -> None:
        fork = self._give_to_idle_fork(payload) or self._start_fork(job_id, json.loads(payload))
        fork.job_id = job_id
        fork.job_began_at = time.monotonic()
        self._forks[job_id] = fork

    def _give_to_idle_fork(self, payload: bytes) -> Fork | None:
        while self._idle_forks:
            fork = self._idle_forks[-1]
            fork.cpu_seconds_before = _cpu_seconds_of(fork.pid)
            try:
                fork.pipe.write(payload)
            except ConnectionError:
                self._end_fork(fork)
            else:
                return self._idle_forks.pop()
        return None

    def _send_for(self, job_id: bytes, **message: Any) -> None:
        self._host.write(job_id + b" " + json.dumps(message).encode())

    def _run_command(self, message: dict[str, Any], channel: JobChannel) -> None:
        self._own_time.start()
        try:
            value = self._runner.run(message, channel.call_host)
        except BaseException as error:
            channel.send_last(error=_format_without_our_frames(error))
        else:
            # A thread that the harness has left running could disturb the next example.
            channel.send_last(value=value, reusable=threading.active_count() == 1)

    def _start_fork(self, job_id: bytes, message: dict[str, Any]) -> Fork:
        worker_end, fork_end = (end.detach() for end in socket.socketpair())
        prints = PrintCapture(self._scratch_folder)
        folder = f"{self._scratch_folder}/example-{job_id.decode()}"
        pid = os.fork()
        if pid == 0:
            os.close(worker_end)
            self._solve_and_exit(message, Pipe(fork_end, fork_end), prints, folder)
        os.close(fork_end)
        os.close(prints.writer)
        fork = Fork(pid, Pipe(worker_end, worker_end), prints, folder)
        self._selector.register(worker_end, selectors.EVENT_READ, data=fork)
        return fork

    def _solve_and_exit(self, message: dict[str, Any], pipe: Pipe, prints: PrintCapture, folder: str) -> NoReturn:
        """Run in a new fork: cut it off from the worker and the other forks, and solve its examples."""
        channel = JobChannel(pipe, prints, self._own_time)
        try:
            try:
                self._set_up_fork(prints, folder)
            except (OSError, ValueError) as error:
                channel.send_last(machine_fault=f"its process cannot be set up: {error}")
            else:
                self._run_command(message, channel)
                while message.get("may_reuse"):
                    message = json.loads(pipe.read_line())
                    prints.forget_all()
                    self._run_command(message, JobChannel(pipe, prints, self._own_time))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    def _set_up_fork(self, prints: PrintCapture, folder: str) -> None:
        prints.capture_this_process()
        _print_stack_on_death(2)
        self._close_inherited_descriptors()
        os.setpgid(0, 0)  # So that whatever it starts can be killed with it.
        _, allowed_file_bytes = resource.getrlimit(resource.RLIMIT_FSIZE)  # The supervisor has set a finite one.
        file_bytes = min(_MAX_FILE_BYTES, allowed_file_bytes)
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
        _move_into_new_folder(folder)
        if self._confine_fork:
            self._confine_fork(folder)

    def _close_inherited_descriptors(self) -> None:
        self._selector.close()
        for descriptor in (self._host.incoming, self._host.outgoing, self._prints.reader, self._host_stderr):
            os.close(descriptor)
        for other_fork in [*self._forks.values(), *self._idle_forks]:
            os.close(other_fork.pipe.incoming)
            os.close(other_fork.prints.reader)

    def _pass_on_to_host(self, fork: Fork) -> None:
        try:
            lines = fork.pipe.read()
        except (EOFError, ConnectionError):
            self._end_fork(fork)
            return
        if fork.job_id is None:  # An idle fork must send nothing.
            self._end_fork(fork)
        elif any(len(line) > wire.MESSAGE_BYTES for line in [fork.pipe.unfinished_line, *lines]):
            self._end_fork(fork, reason=f"it sent a message of over {wire.MESSAGE_BYTES >> 20} MB")
        else:
            for line in lines:
                self._host.write(fork.job_id + b" " + line)

    def _end_fork(self, fork: Fork, *, print_stack: bool = False, reason: str = "") -> None:
        """Kill a fork and all that it started, tell the host, and clear up."""
        if print_stack:
            os.kill(fork.pid, signal.SIGTERM)
            time.sleep(_SECONDS_TO_PRINT_STACK)
        with suppress(OSError):
            os.killpg(fork.pid, signal.SIGKILL)
        with suppress(OSError):
            os.kill(fork.pid, signal.SIGKILL)
            _, wait_status = os.waitpid(fork.pid, 0)
            if not reason:
                reason = f"its process ended with code {os.waitstatus_to_exitcode(wait_status)}"
        if fork.job_id is None:
            self._idle_forks.remove(fork)
        else:
            del self._forks[fork.job_id]
            self._send_for(fork.job_id, ended=reason, printed=fork.prints.read_new())
        self._selector.unregister(fork.pipe.incoming)
        os.close(fork.pipe.incoming)
        os.close(fork.prints.reader)
        shutil.rmtree(fork.folder, ignore_errors=True)


def _cpu_seconds_of(pid: int) -> float:
    """Return the CPU time that a process has used, or 0 where the system does not say."""
    clock_of_process = (~pid << 3) | 2  # What `clock_getcpuclockid` returns on Linux. Python does not offer that.
    try:
        return time.clock_gettime(clock_of_process)
    except OSError:
        return 0


def _print_stack_on_death(descriptor: int) -> None:
    """Have a crash, or SIGTERM, write where the process was. A timeout's message then shows the slow line."""
    faulthandler.enable(descriptor)
    faulthandler.register(signal.SIGTERM, descriptor, chain=True)


def _move_into_new_folder(folder: str) -> None:
    """Make a folder this process's current, home and temporary folder."""
    os.mkdir(folder)
    os.chdir(folder)
    os.environ.update(HOME=folder, TMPDIR=folder)
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None  # It may have remembered the worker's folder.


def _format_without_our_frames(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    our_files = (__file__, harness_runner.__file__, wire.__file__)
    report.stack[:] = [frame for frame in report.stack if frame.filename not in our_files]
    return "".join(report.format()).strip()


def _as_json(value: Any) -> Any:
    """Convert a value that a harness logs or sends, and that JSON has no form for."""
    if hasattr(value, "tolist"):  # A NumPy array or number.
        return value.tolist()
    if isinstance(value, set):
        return sorted(value, key=repr)
    return repr(value)


def main() -> NoReturn:
    confine_fork = None
    if sys.argv[1] == "confined":
        from metaharness.sandbox import kernel

        confine_fork = kernel.prepare_example_confinement()
    with suppress(EOFError, BrokenPipeError):
        Worker(confine_fork).serve()
    os._exit(0)


if __name__ == "__main__":
    main()
