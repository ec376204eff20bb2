"""Runs Harbor trials, and presents one as an episode.

A trial is Harbor's unit of work: it starts a task's container, runs an agent in it, and then runs the task's verifier.
"""

import asyncio
import math
import os
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.trial.trial import Trial

from metaharness.errors import InfrastructureError, UserError
from metaharness.grading.grade import Grade
from metaharness.tasks.base import Episode, RecordEvent
from metaharness.tasks.terminal.relay import Relay
from metaharness.tasks.terminal.shell import KEPT_BYTES, Shell

_YEAR_SECONDS = 365 * 24 * 60 * 60
_ERROR_CHARACTERS = 400


@dataclass(frozen=True)
class Trials:
    """Starts the trials of one process, with the settings that they share."""

    folder: Path  # Its name starts that of each trial, and so of each container.
    environment: EnvironmentConfig
    # If true, Harbor times the whole agent, as the leaderboard does. If false, only a harness's commands are timed.
    leaderboard_clock: bool
    time_factor: float  # Multiplies each task's time limit.

    @asynccontextmanager
    async def running(self, task: Path, agent: AgentConfig) -> AsyncIterator[tuple[Trial, asyncio.Task[TrialResult]]]:
        """Start a trial, and yield it with the asyncio task that runs it. On exit it is ended, with its containers."""
        # The task's name is left out, since a container can read the paths of its mounts.
        name = f"{self.folder.name}-{secrets.token_hex(4)}"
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
            cause = _shorten(error)
            raise UserError(f"Harbor cannot set up {task} ({cause}): mend it, or use data.exclude.") from error
        trial_run = asyncio.create_task(trial.run())
        try:
            yield trial, trial_run
        finally:
            await _end(trial_run)
            shutil.rmtree(self.folder / name, ignore_errors=True)

    @asynccontextmanager
    async def episode(self, task: Path, record: RecordEvent, *, needs_tmux: bool) -> AsyncIterator[Episode]:
        """Start a trial for a harness, and yield an episode with a shell in its container.

        Raise InfrastructureError if the container does not start.
        """
        agent = AgentConfig(
            import_path=Relay.import_path(),
            # Where the shell keeps the time, Harbor's own limit is put out of reach.
            override_timeout_sec=None if self.leaderboard_clock else _YEAR_SECONDS,
            kwargs={"needs_tmux": needs_tmux},
        )
        async with self.running(task, agent) as (trial, trial_run):
            relay: Relay = trial.agent
            await asyncio.wait([relay.started, trial_run], return_when=asyncio.FIRST_COMPLETED)
            if not relay.started.done():
                raise InfrastructureError(f"{task.name} did not start ({_describe_failure(trial_run.result())})")
            shell = Shell(relay.run_command, self._seconds_for_commands(trial), record)

            async def grade(answer: str) -> Grade:
                if shell.out_of_time:
                    return Grade(0, "agent timeout", timed_out=True)
                if shell.named_reward_file:  # Harbor removes a planted file, but a process could write it again.
                    return Grade(0, "failed: it reached for the verifier's reward file")
                relay.finish()
                result = await asyncio.shield(trial_run)
                return grade_trial(trial, result, record, leaderboard_clock=self.leaderboard_clock)

            yield Episode(grade, services={"shell": shell})

    async def verifier_fault(self, task: Path) -> str:
        """Return what is wrong with a task's verifier, or an empty string.

        The verifier must pass the task's own solution. If the task has none, it only has to give some reward.
        """
        has_solution = (task / "solution").is_dir()
        agent = AgentConfig(name="oracle" if has_solution else "nop")
        async with self.running(task, agent) as (trial, trial_run):
            try:
                result = await asyncio.shield(trial_run)
                grade = grade_trial(trial, result, _record_nothing, leaderboard_clock=self.leaderboard_clock)
            except InfrastructureError as error:
                reached_the_verifier = error.maybe_harness_fault
                if not reached_the_verifier:
                    return ""
                return f"it gives no reward ({_describe_failure(trial_run.result())})"
        if has_solution and grade.score == 0 and not grade.timed_out:
            return "it fails the task's own solution"
        return ""

    def _seconds_for_commands(self, trial: Trial) -> float:
        """Return the time that a harness's commands share. It is unlimited where Harbor keeps the time."""
        task_limit: float | None = trial.task.config.agent.timeout_sec
        if self.leaderboard_clock or not task_limit:
            return math.inf
        return task_limit * self.time_factor


async def _end(trial_run: asyncio.Task[TrialResult]) -> None:
    """Cancel a trial, and wait until it has cleared up, even if this task is cancelled meanwhile.

    A trial that is left running is cancelled again when the event loop closes. If it is just starting a `docker`
    command then, asyncio can wait for that for ever.
    """
    trial_run.cancel()
    cancellation = None
    while not trial_run.done():
        try:
            await asyncio.wait([trial_run])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation


def grade_trial(trial: Trial, result: TrialResult, record: RecordEvent, *, leaderboard_clock: bool) -> Grade:
    """Trace the verifier's output and return its grade. Raise InfrastructureError if there is no valid reward.

    An agent that ran out of time keeps its reward only with `leaderboard_clock`.
    """
    error = result.exception_info
    rewards = result.verifier_result.rewards if result.verifier_result else None
    if not rewards or (error and not error.policy.has_valid_reward):
        raise InfrastructureError(
            f"{trial.task.name} has no reward ({_describe_failure(result)})",
            maybe_harness_fault=bool(result.agent_execution),
        )
    record("verifier", output=_read_verifier_output(trial.paths.test_stdout_path), rewards=rewards)

    score = _score_from(rewards)
    if error and error.exception_type == "AgentTimeoutError":
        return Grade(score if leaderboard_clock else 0, "agent timeout", timed_out=True)
    if score >= 1:
        return Grade(score, "passed")
    if error:
        return Grade(score, f"failed: {_describe_failure(result)}")
    return Grade(score, "failed")


def _score_from(rewards: dict[str, float]) -> float:
    """Return the reward that is named "reward", or else the mean of them all."""
    if "reward" in rewards:
        return float(rewards["reward"])
    return sum(rewards.values()) / len(rewards)


def _read_verifier_output(path: Path) -> str:
    """Return the last KEPT_BYTES of what the verifier printed."""
    if path.is_symlink() or not path.is_file():  # The container can write in this folder, so no link is followed.
        return ""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - KEPT_BYTES))
        return file.read().decode(errors="replace")


def _describe_failure(result: TrialResult) -> str:
    """Return the error that a trial ended with. If it had none, the only thing wrong is that the reward is missing."""
    error = result.exception_info
    if not error:
        return "the verifier wrote none"
    return f"{error.exception_type}: {_shorten(error.exception_message)}"


def _shorten(message: object) -> str:
    """Return the end of a message, on one line."""
    return " ".join(str(message).split())[-_ERROR_CHARACTERS:]


def _record_nothing(event: str, **fields: Any) -> None:
    """Take the place of a trace where none is kept."""
