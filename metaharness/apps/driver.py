"""Runs an application inside the sandbox, on the application's own interpreter.

That may be as old as Python 3.8 and need not have metaharness, so this file uses only the standard library.
It reads one command from each line of standard input, as JSON, and answers each with one line on standard output.
"""

from __future__ import annotations

import dataclasses
import enum
import faulthandler
import importlib
import inspect
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from typing import IO, Any

_MAX_PRINTED_BYTES = (1 << 20) + 1  # Just over the host's cap, so that it knows when that is passed.
_ERROR_CHARACTERS = 4000
_BACKGROUND_SECONDS = 2
_POLL_SECONDS = 0.01


class CommandFailed(Exception):
    """A program of the application's has ended with an error."""


class Driver:
    def __init__(self) -> None:
        self._folder = os.path.abspath("app")
        self._loop: Any = None

    def prepare(self, files: str, links: dict[str, str], import_paths: list[str], program_paths: list[str]) -> None:
        """Copy the candidate's files to a folder that it may write to, and start to work there."""
        _copy_folder(files, self._folder)
        for path, target in links.items():
            _link_what_is_missing(os.path.join(self._folder, path), target)
        os.chdir(self._folder)
        # The sandbox lets nothing change a file's mode, and `shutil.copy` would fail on that.
        vars(shutil).update(copymode=_do_nothing, copystat=_do_nothing)
        folders = [os.path.abspath(path) for path in import_paths if os.path.isdir(path)]
        sys.path[:1] = folders
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)
        first_on_the_path = [os.path.dirname(sys.executable), os.path.abspath("node_modules/.bin"), *program_paths]
        os.environ["PATH"] = os.pathsep.join([*first_on_the_path, os.environ["PATH"]])

    def load(self, entry: str) -> None:
        module_name, _, function_path = entry.partition(":")
        random.seed(0)
        function: Any = importlib.import_module(module_name)
        for name in function_path.split("."):
            function = getattr(function, name)
        if not callable(function):
            raise TypeError(f"{entry} is not a function")
        self._function = function

    def call(self, input: Any, seed: int) -> Any:
        """Return the entry function's answer."""
        random.seed(seed)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(seed)
        answer = self._function(input)
        if inspect.isawaitable(answer) or inspect.isasyncgen(answer):
            answer = self._event_loop().run_until_complete(_awaited(answer))
        if inspect.isgenerator(answer):
            answer = "".join(map(str, answer))
        if answer is None:
            raise TypeError("the function returned None, and not an answer")
        return json.loads(json.dumps(answer, default=_as_plain_value, allow_nan=False))

    def run(self, line: str, stdin: str) -> str:
        """Run a line of shell, and return what it writes to standard output."""
        # With pipes in place of files, a child that it leaves running would keep this waiting.
        with tempfile.TemporaryFile() as output_file, tempfile.TemporaryFile() as errors_file:
            process = subprocess.Popen(
                line, shell=True, stdin=subprocess.PIPE, stdout=output_file, stderr=errors_file, start_new_session=True
            )
            process.communicate(stdin.encode(errors="replace"))
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            output = _text_of(output_file)
            errors = _text_of(errors_file)
        if process.returncode != 0:
            end_of_output = f"{output}{errors}".strip()[-_ERROR_CHARACTERS:]
            raise CommandFailed(f"{end_of_output}\n`{line}` ended with code {process.returncode}".strip())
        sys.stderr.write(errors)
        return output

    def background_work(self) -> set[Any]:
        """Return the running tasks, and the threads that Python would wait for at its exit, but not a pool's."""
        pool_threads = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", ())
        work: set[Any] = {
            thread for thread in threading.enumerate() if not thread.daemon and thread not in pool_threads
        }
        return work | (sys.modules["asyncio"].all_tasks(self._loop) if self._loop else set())

    def finish_background_work(self, older_work: set[Any]) -> None:
        """Give what an example has left running some time to end, so that its calls count for that example."""
        give_up_at = time.monotonic() + _BACKGROUND_SECONDS
        while self.background_work() - older_work and time.monotonic() < give_up_at:
            if self._loop:
                self._loop.run_until_complete(sys.modules["asyncio"].sleep(_POLL_SECONDS))
            else:
                time.sleep(_POLL_SECONDS)

    def describe(self, error: BaseException) -> str:
        """Return a traceback that has no frame of ours, and the application's paths as its user knows them."""
        if isinstance(error, CommandFailed):
            return self.with_relative_paths(str(error))
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not _is_our_frame(frame.filename)]
        return self.with_relative_paths("".join(report.format()).strip())

    def with_relative_paths(self, text: str) -> str:
        return text.replace(self._folder + os.sep, "")

    def _event_loop(self) -> Any:
        """All examples share one loop, since a client that was made on import stays bound to the first."""
        if self._loop is None:
            import asyncio

            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop


async def _awaited(answer: Any) -> Any:
    if inspect.isasyncgen(answer):
        return "".join([str(piece) async for piece in answer])
    return await answer


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_MAX_PRINTED_BYTES).decode(errors="replace")


def _do_nothing(*arguments: Any, **named: Any) -> None:
    pass


def _as_plain_value(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    if isinstance(value, os.PathLike) or type(value).__name__ in ("UUID", "Decimal"):
        return str(value)
    if hasattr(value, "model_dump"):  # A pydantic model.
        return value.model_dump(mode="json")
    for method in ("tolist", "isoformat", "dict"):  # NumPy's values, dates, and the models of pydantic 1.
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"an answer is text, JSON, a dataclass or a pydantic model, and not a {type(value).__name__}")


def _is_our_frame(filename: str) -> bool:
    return filename in (__file__, importlib.__file__) or filename.startswith("<frozen importlib")


def _copy_folder(original: str, copy: str) -> None:
    """Each file gets its mode as it is made, since the sandbox allows no `chmod`."""
    os.mkdir(copy)
    for entry in os.scandir(original):
        destination = os.path.join(copy, entry.name)
        if entry.is_symlink():
            os.symlink(os.readlink(entry.path), destination)
        elif entry.is_dir():
            _copy_folder(entry.path, destination)
        else:
            descriptor = os.open(destination, os.O_WRONLY | os.O_CREAT, entry.stat().st_mode)
            with open(entry.path, "rb") as reader, open(descriptor, "wb") as writer:
                writer.write(reader.read())


def _link_what_is_missing(path: str, target: str) -> None:
    """Git may track a part of a granted folder. The candidate's own copy of that part stays."""
    if not os.path.lexists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(target, path)
    elif os.path.isdir(target) and not os.path.islink(path):
        for name in os.listdir(target):
            _link_what_is_missing(os.path.join(path, name), os.path.join(target, name))


def _read_clocks() -> dict[str, float]:
    """Return the seconds that have passed, that were spent computing, and that were spent waiting for a processor."""
    times = os.times()
    waited = 0.0
    with suppress(OSError, IndexError), open("/proc/self/schedstat") as statistics:
        waited = int(statistics.read().split()[1]) / 1e9
    cpu = time.process_time() + times.children_user + times.children_system
    return {"elapsed": time.monotonic(), "cpu": cpu, "waited": waited}


def main() -> None:
    # The host's streams move to other descriptors, so that the application's `input` and `print` do not reach them.
    commands = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "w")
    host_stderr = os.dup(2)
    faulthandler.enable(host_stderr)
    faulthandler.register(signal.SIGTERM, host_stderr, all_threads=False, chain=True)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    prints_writer = os.open(".prints", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    prints_reader = os.open(".prints", os.O_RDONLY)
    os.dup2(prints_writer, 1)
    os.dup2(prints_writer, 2)

    driver = Driver()
    for line in commands:
        arguments = json.loads(line)
        older_work = driver.background_work()
        before = _read_clocks()
        try:
            answer = {"value": getattr(driver, arguments.pop("command"))(**arguments)}
        except BaseException as error:
            answer = {"error": driver.describe(error)}
        after = _read_clocks()
        driver.finish_background_work(older_work)
        answer["time"] = {name: after[name] - before[name] for name in after}
        answer["printed"] = os.read(prints_reader, _MAX_PRINTED_BYTES).decode(errors="replace")
        os.ftruncate(prints_writer, 0)
        os.lseek(prints_reader, 0, os.SEEK_SET)
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
