"""Harbor's own agents, as fixed comparisons. Their calls go through the gateway, and are metered but not replayed."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from harbor.models.trial.config import AgentConfig

from metaharness.grading.grade import Grade
from metaharness.models.gateway import Gateway
from metaharness.models.relay import Relay, serve
from metaharness.tasks.base import Episode, ModelUse
from metaharness.tasks.terminal.trial import Trials


@asynccontextmanager
async def episode(
    trials: Trials,
    task: Path,
    name: str,
    options: Mapping[str, Any],
    gateway: Gateway,
    address: str,
    record: Callable[..., None],
) -> AsyncIterator[Episode]:
    async with (
        serve(gateway, gateway.payer, address) as relay,
        trials.running(task, _config(name, options, gateway, relay)) as (trial, result),
    ):

        async def work() -> ModelUse:
            await asyncio.wait([result, relay.fault], return_when=asyncio.FIRST_COMPLETED)
            if relay.fault.done():
                raise relay.fault.result()
            path = trial.paths.agent_dir / "trajectory.json"
            if path.is_file() and not path.is_symlink():
                record("trajectory", atif=json.loads(path.read_text("utf-8").replace(relay.token, "")))
            read, written = (
                sum(getattr(u, f"{kind}_tokens") for u in relay.usages) for kind in ("prompt", "completion")
            )
            return ModelUse(len(relay.usages), read, written)

        async def grade(answer: str) -> Grade:
            return trials.verdict(trial, result.result(), record)

        yield Episode(grade, agent=work)


def _config(name: str, options: Mapping[str, Any], gateway: Gateway, relay: Relay) -> AgentConfig:
    if name in ("oracle", "nop"):  # They call no model.
        return AgentConfig(name=name)
    provider = gateway.provider
    vendor, url = (
        ("anthropic", relay.url) if "/messages" in provider.endpoint().paths else ("openai", f"{relay.url}/v1")
    )
    if name == "terminus-2":
        window = {"max_input_tokens": 128_000, "max_output_tokens": provider.settings.max_tokens}
        unlisted = {} if provider.vendor else {"model_info": window}
        options = {"record_terminal_session": False, **unlisted, **options}
    return AgentConfig(
        name=name,
        model_name=f"{vendor}/{provider.settings.name}",
        base_url=url,
        env={f"{vendor.upper()}_API_KEY": relay.token},
        kwargs=dict(options),
    )
