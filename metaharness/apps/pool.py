"""Keeps the long-lived processes in which one candidate of an application runs."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from metaharness.apps.application import Application
from metaharness.apps.calls import AllowedModels, AnswerCall, AppCalls
from metaharness.apps.process import AppProcess
from metaharness.apps.server import AppServer
from metaharness.errors import Outage
from metaharness.evaluation import wire
from metaharness.evaluation.connection import WORKER_ENVIRONMENT
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.executor import Node
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure, Limits
from metaharness.evaluation.workers import Workers
from metaharness.harness.values import as_json_text, read_json
from metaharness.runs.harness_files import AppChange, HarnessFiles
from metaharness.runs.trace import Trace, redacted
from metaharness.sandbox.base import Policy
from metaharness.storage import digest

_DRIVER = Path(__file__).with_name("driver.py")
_PREPARE_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class AppWorkers(Workers):
    """Starts a pool of an application's processes where a harness would get one worker."""

    application: Application
    server: AppServer
    models: AllowedModels
    start_limit: asyncio.Semaphore  # Limits the processes that import the application at once.

    @asynccontextmanager
    async def start(self, node: Node, memory_mb: int) -> AsyncIterator["Pool"]:
        with tempfile.TemporaryDirectory(prefix="metaharness-app-") as folder:
            pool = Pool(self, Path(folder), memory_mb)
            try:
                yield pool
            finally:
                closing = asyncio.create_task(pool.close())
                try:
                    await asyncio.shield(closing)
                finally:
                    await asyncio.wait([closing])

    async def run_check(self, change: HarnessFiles, limits: Limits) -> str | None:
        """Run `app.check` in a candidate's files, with no model. Return what it printed if it fails."""
        if not self.application.settings.check:
            return None
        async with self.start(self.live_nodes[0], limits.memory_mb) as pool:
            try:
                await pool.check(change, Job(Trace(None), {}, limits.learn_seconds))
            except HarnessFailure as failure:
                return str(redacted(str(failure), self.secrets))
        return None


def app_workers_of(evaluator: Evaluator) -> AppWorkers | None:
    """Return None if the evaluator's candidates are harnesses, and not changes to an application."""
    return evaluator.workers if isinstance(evaluator.workers, AppWorkers) else None


class Pool:
    """Takes the commands that a worker takes. It adds a process when examples wait, up to `app.workers`."""

    def __init__(self, workers: AppWorkers, folder: Path, memory_mb: int) -> None:
        self._workers = workers
        self._application = workers.application
        self._settings = workers.application.settings
        self._folder = folder
        self._memory_mb = memory_mb
        self._tokens: dict[AppProcess, str] = {}  # Of every process that is running.
        self._idle: asyncio.Queue[AppProcess | Exception] = asyncio.Queue()  # With the errors of failed starts.
        self._starts: set[asyncio.Task[None]] = set()
        self._process_count = 0  # Those that are running or starting.
        self._examples_waiting = 0
        self._answers_on_import: dict[str, dict[str, Any]] = {}  # By the hash of the call.

    async def run(self, job: Job, command: str, **arguments: Any) -> Any:
        try:
            if command == "load":
                return await self._load(job, arguments)
            return await self._solve(job, arguments["input"], arguments["seed"])
        except HarnessFailure as failure:  # Its text can become a candidate's reason, which proposers read.
            raise type(failure)(redacted(str(failure), self._workers.secrets)) from None

    async def is_alive(self) -> bool:
        return True  # It replaces its own processes.

    async def check(self, change: HarnessFiles, job: Job) -> None:
        async def refuse(service: str, arguments: dict[str, Any]) -> dict[str, Any]:
            return {"refused": "app.check cannot call a model"}

        self._write_files(change)
        process = await self._start_process()
        await process.run(self._calls_for(job, refuse), "run", line=self._settings.check, stdin="")

    async def close(self) -> None:
        for start in self._starts:
            start.cancel()
        await asyncio.gather(*self._starts, return_exceptions=True)
        await asyncio.gather(*(self._end(process) for process in list(self._tokens)))

    async def _load(self, job: Job, arguments: dict[str, Any]) -> bool:
        self._write_files(HarnessFiles.from_json(arguments))
        self._load_job = job
        self._may_answer_json = arguments["json_answers"]
        async with self._workers.start_limit:
            self._idle.put_nowait(await self._start_and_import())
        self._process_count = 1
        return False  # An application has no `learn`.

    async def _solve(self, job: Job, input: Any, seed: int) -> Any:
        process = await self._take_process()
        try:
            if self._settings.entry:
                answer = await process.run(self._calls_for(job), "call", input=input, seed=seed)
            else:
                stdin = as_json_text(input)
                output = await process.run(self._calls_for(job), "run", line=self._settings.command, stdin=stdin)
                answer = _answer_in(output)
        finally:
            if process.is_usable:
                self._idle.put_nowait(process)
            else:
                await self._replace(process)
        return answer if self._may_answer_json else as_json_text(answer)

    async def _take_process(self) -> AppProcess:
        with self._waiting():
            while True:
                self._grow_if_needed()
                taken = await self._idle.get()
                if isinstance(taken, Exception):
                    raise taken
                if not taken.has_ended:
                    return taken
                await self._replace(taken)  # It died between two examples, so this one is not to blame.

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._examples_waiting += 1
        try:
            yield
        finally:
            self._examples_waiting -= 1
            self._grow_if_needed()

    def _grow_if_needed(self) -> None:
        is_needed = self._examples_waiting > self._idle.qsize() + len(self._starts)
        if is_needed and self._process_count < self._settings.workers:
            self._process_count += 1
            self._starts.add(asyncio.create_task(self._add_process()))

    async def _add_process(self) -> None:
        added: AppProcess | Exception | None = None
        async with self._workers.start_limit:
            if self._examples_waiting > self._idle.qsize():  # Otherwise the others have done the work meanwhile.
                try:
                    added = await self._start_and_import()
                except Exception as error:
                    added = error
        self._starts -= {asyncio.current_task()}
        if not isinstance(added, AppProcess):
            self._process_count -= 1
        if added:
            self._idle.put_nowait(added)
        self._grow_if_needed()

    async def _replace(self, process: AppProcess) -> None:
        await self._end(process)
        self._process_count -= 1
        self._grow_if_needed()

    async def _start_and_import(self) -> AppProcess:
        process = await self._start_process()
        if self._settings.entry:
            try:
                calls = self._calls_for(self._load_job, self._answer_on_import)
                await process.run(calls, "load", entry=self._settings.entry)
            except Exception:
                await self._end(process)
                raise
        return process

    async def _answer_on_import(self, service: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Calls that are made on import are paid for once, and every process gets the same answers."""
        call = digest(service, arguments)
        if call not in self._answers_on_import:
            self._answers_on_import[call] = await self._load_job.answer(service, arguments)
        return self._answers_on_import[call]

    async def _start_process(self) -> AppProcess:
        application = self._application
        server = self._workers.server
        token = server.new_token()
        policy = Policy(
            readable=[self._folder],
            hidden=self._workers.hidden,
            env={**WORKER_ENVIRONMENT, **server.variables_for(token)},
            port=server.port,
            memory_mb=self._memory_mb,
            may_reserve_memory=True,
        )
        if application.interpreter.program != "python":
            policy = replace(policy, env={**policy.env, "PYTHONPATH": ""})
        policy = application.with_grants(application.with_programs(policy))
        program = [application.interpreter.program, "-u", str(self._folder / _DRIVER.name)]
        process = AppProcess(
            await asyncio.create_subprocess_exec(
                *self._workers.sandbox.command(program, policy),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=wire.LINE_BYTES,
                start_new_session=True,
            )
        )
        self._tokens[process] = token
        server.calls_by_token[token] = lambda: process.calls
        try:
            await process.run(
                self._calls_for(Job(Trace(None), {}, _PREPARE_SECONDS)),
                "prepare",
                files=str(self._folder / "files"),
                links=application.granted_paths_inside(),
                import_paths=application.interpreter.import_paths,
                program_paths=[str(program.parent) for program in application.programs],
            )
        except HarnessFailure as failure:  # None of the application has run yet, so the machine is at fault.
            cause = " ".join(str(failure).splitlines()[-2:])
            raise Outage(f"The application's interpreter cannot start in the sandbox ({cause}).") from failure
        return process

    async def _end(self, process: AppProcess) -> None:
        await process.close()
        self._workers.server.calls_by_token.pop(self._tokens.pop(process, ""), None)

    def _write_files(self, change: HarnessFiles) -> None:
        assert isinstance(change, AppChange)
        self._application.original.write_to(self._folder / "files", change)
        shutil.copyfile(_DRIVER, self._folder / _DRIVER.name)
        self._folder.chmod(0o755)  # A container's user has to read it.

    def _calls_for(self, job: Job, answer: AnswerCall | None = None) -> AppCalls:
        return AppCalls(job, answer or job.answer, self._workers.models)


def _answer_in(output: Any) -> Any:
    """Return what a program has printed, as a value if all of it is a JSON object or list, and otherwise as text."""
    text = str(output).strip()
    is_bracketed = text.startswith(("{", "[")) and text.endswith(("}", "]"))
    return read_json(text) if is_bracketed else text
