"""Runs Harbor's own agents, as fixed comparisons for a harness.

Their model calls go through the gateway, so they are metered. They are never replayed from the cache.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from harbor.models.trial.config import AgentConfig

from metaharness.grading.grade import Grade
from metaharness.models.gateway import Gateway
from metaharness.models.relay import Relay, serve
from metaharness.tasks.base import Episode, ModelUse, RecordEvent
from metaharness.tasks.terminal.trial import Trials, grade_trial

_AGENTS_WITHOUT_A_MODEL = ("oracle", "nop")
_ASSUMED_WINDOW_TOKENS = 128_000


@asynccontextmanager
async def episode(
    trials: Trials,
    task: Path,
    *,
    agent: str,
    options: Mapping[str, Any],
    gateway: Gateway,
    address: str,
    record: RecordEvent,
) -> AsyncIterator[Episode]:
    """Start a trial of `task` with one of Harbor's agents, whose model calls reach the gateway at `address`."""
    async with (
        serve(gateway, gateway.payer, address) as relay,
        trials.running(task, _agent_config(agent, options, gateway, relay)) as (trial, trial_run),
    ):

        async def wait_for_agent() -> ModelUse:
            await asyncio.wait([trial_run, relay.fatal_error], return_when=asyncio.FIRST_COMPLETED)
            if relay.fatal_error.done():
                raise relay.fatal_error.result()
            _record_trajectory(trial.paths.agent_dir / "trajectory.json", relay.token, record)
            return ModelUse(
                calls=len(relay.usages),
                context_tokens=sum(usage.prompt_tokens for usage in relay.usages),
                completion_tokens=sum(usage.completion_tokens for usage in relay.usages),
            )

        async def grade(answer: str) -> Grade:
            return grade_trial(trial, trial_run.result(), record, leaderboard_clock=trials.leaderboard_clock)

        yield Episode(grade, agent=wait_for_agent)


def _record_trajectory(path: Path, token: str, record: RecordEvent) -> None:
    """Put the agent's own trajectory, if it left one, in the trace, without the gateway's token."""
    if path.is_file() and not path.is_symlink():  # The container could leave a link to one of the host's files.
        text = path.read_text("utf-8").replace(token, "")
        record("trajectory", atif=json.loads(text))


def _agent_config(agent: str, options: Mapping[str, Any], gateway: Gateway, relay: Relay) -> AgentConfig:
    """Return Harbor's settings for an agent, with the relay in place of the model's provider."""
    if agent in _AGENTS_WITHOUT_A_MODEL:
        return AgentConfig(name=agent)

    provider = gateway.provider
    if "/messages" in provider.endpoint().paths:
        vendor = "anthropic"
        base_url = relay.url
    else:
        vendor = "openai"
        base_url = f"{relay.url}/v1"

    defaults: dict[str, Any] = {}
    if agent == "terminus-2":
        defaults["record_terminal_session"] = False
        if not provider.vendor:  # The agent cannot look up the window of a model that no vendor lists.
            defaults["model_info"] = {
                "max_input_tokens": _ASSUMED_WINDOW_TOKENS,
                "max_output_tokens": provider.settings.max_tokens,
            }

    return AgentConfig(
        name=agent,
        model_name=f"{vendor}/{provider.settings.name}",
        base_url=base_url,
        env={f"{vendor.upper()}_API_KEY": relay.token},
        kwargs={**defaults, **options},
    )
