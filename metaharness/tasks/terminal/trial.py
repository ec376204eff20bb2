"""One Harbor trial as an episode."""

import asyncio
import math
import os
import secrets
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.trial.trial import Trial

from metaharness.errors import InfrastructureError, UserError
from metaharness.grading.grade import Grade
from metaharness.tasks.base import Episode
from metaharness.tasks.terminal.relay import Relay
from metaharness.tasks.terminal.shell import KEPT_BYTES, Shell

_A_YEAR = 365 * 86_400


@dataclass(frozen=True)
class Trials:
    folder: Path  # Its name starts that of each trial, and so of each container.
    environment: EnvironmentConfig
    leaderboard_clock: bool
    time_factor: float

    @asynccontextmanager
    async def running(self, task: Path, agent: AgentConfig) -> AsyncIterator[tuple[Any, asyncio.Task[Any]]]:
        """The trial, and what gives its result. When this ends, so has the trial, with its containers."""
        name = f"{self.folder.name}-{secrets.token_hex(4)}"  # Not the task's, since a container can read its mounts.
        config = TrialConfig(
            task=TaskConfig(path=task),
            trials_dir=self.folder,
            trial_name=name,
            agent=agent,
            environment=self.environment,
            agent_timeout_multiplier=self.time_factor,
        )
        try:
            trial = await Trial.create(config)
        except (ValueError, OSError, RuntimeError, ImportError) as error:
            raise UserError(f"Harbor cannot set up {task} ({_brief(error)}): mend it, or use data.exclude.") from error
        result = asyncio.create_task(trial.run())
        try:
            yield trial, result
        finally:
            result.cancel()
            await asyncio.wait([result])
            shutil.rmtree(self.folder / name, ignore_errors=True)

    @asynccontextmanager
    async def episode(self, task: Path, record: Callable[..., None], *, needs_tmux: bool) -> AsyncIterator[Episode]:
        seconds = None if self.leaderboard_clock else _A_YEAR
        agent = AgentConfig(
            import_path=Relay.import_path(), override_timeout_sec=seconds, kwargs={"needs_tmux": needs_tmux}
        )
        async with self.running(task, agent) as (trial, result):
            relay: Relay = trial.agent
            await asyncio.wait([relay.started, result], return_when=asyncio.FIRST_COMPLETED)
            if not relay.started.done():
                raise InfrastructureError(f"{task.name} did not start ({_fault(result.result())})")
            allowed = math.inf if self.leaderboard_clock else trial.task.config.agent.timeout_sec or math.inf
            shell = Shell(relay.ask, allowed * self.time_factor, record)

            async def grade(answer: str) -> Grade:
                if shell.out_of_time:
                    return Grade(0, "agent timeout", timed_out=True)
                if shell.named_the_reward:  # Harbor removes a planted file, but a process could write it again.
                    return Grade(0, "failed: it reached for the verifier's reward file")
                relay.finish()
                return self.verdict(trial, await asyncio.shield(result), record)

            yield Episode(grade, {"shell": shell})

    async def verifier_fault(self, task: Path) -> str:
        """Why the verifier is broken, or nothing. Without a solution, it only has to give some reward."""
        has_solution = (task / "solution").is_dir()
        async with self.running(task, AgentConfig(name="oracle" if has_solution else "nop")) as (trial, result):
            try:
                grade = self.verdict(trial, await asyncio.shield(result), lambda *_, **__: None)
            except InfrastructureError as fault:
                reached_the_verifier = fault.maybe_harness_fault
                return f"it gives no reward ({_fault(result.result())})" if reached_the_verifier else ""
        return "it fails the task's own solution" if has_solution and not (grade.score or grade.timed_out) else ""

    def verdict(self, trial: Any, result: Any, record: Callable[..., None]) -> Grade:
        error, rewards = result.exception_info, result.verifier_result and result.verifier_result.rewards
        if not rewards or (error and not error.policy.has_valid_reward):
            raise InfrastructureError(
                f"{trial.task.name} has no reward ({_fault(result)})",
                maybe_harness_fault=bool(result.agent_execution),
            )
        record("verifier", output=_output(trial.paths.test_stdout_path), rewards=rewards)
        score = float(rewards["reward"] if "reward" in rewards else sum(rewards.values()) / len(rewards))
        if error and error.exception_type == "AgentTimeoutError":
            return Grade(score if self.leaderboard_clock else 0, "agent timeout", timed_out=True)
        return Grade(score, "passed" if score >= 1 else "failed" + f": {_fault(result)}" * bool(error))


def _output(path: Path) -> str:
    """The container can write in this folder, so a link in it is not followed."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - KEPT_BYTES))
        return file.read().decode(errors="replace")


def _fault(result: Any) -> str:
    error = result.exception_info
    return f"{error.exception_type}: {_brief(error.exception_message)}" if error else "the verifier wrote none"


def _brief(message: object) -> str:
    return " ".join(str(message).split())[-400:]
