"""`proposer=codex`: OpenAI's Codex. It runs in the sandbox, and can reach nothing but the gateway."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import PositiveFloat, validate_call

from metaharness.errors import UserError, require_extra
from metaharness.models.base import Provider
from metaharness.models.relay import Relay
from metaharness.proposers.base import Proposer, supervised
from metaharness.proposers.workspace import Workspace


class Codex(Proposer):
    name = "codex"
    is_agent = True
    confined = True
    model: Provider

    def __init__(self, model: Provider, effort: str | None, timeout: float) -> None:
        self.model = model
        self._configure(effort=effort, timeout=timeout)

    @validate_call
    def _configure(self, effort: str | None, timeout: PositiveFloat) -> None:
        self._effort = effort
        self._timeout = timeout

    def check(self, sources: Sequence[str]) -> None:
        require_extra("codex", "codex_cli_bin")
        if "/responses" not in self.model.endpoint().paths:
            raise UserError("Codex speaks OpenAI's Responses API: set proposer.model=openai.")

    async def propose(self, workspace: Workspace) -> str:
        async with workspace.relay() as relay:
            assert relay
            return await supervised(self._run(workspace, relay), relay, self._timeout)

    def _command(self, workspace: Workspace, relay: Relay) -> list[str]:
        from codex_cli_bin import bundled_codex_path  # The package's copy. The user's own would bring their login.

        settings: dict[str, Any] = {
            "model_providers.gateway.name": "gateway",
            "model_providers.gateway.base_url": f"{relay.url}/v1",
            "model_providers.gateway.env_key": "OPENAI_API_KEY",
            "model_provider": "gateway",
            "model": self.model.settings.name,
            "web_search": "disabled",
            "analytics.enabled": False,
            "check_for_update_on_startup": False,
            "allow_login_shell": False,
        }
        if self._effort:
            settings["model_reasoning_effort"] = self._effort
        command = [str(bundled_codex_path()), "exec"]
        if workspace.repair:
            command += ["resume", "--last"]
        command += ["--json", "--skip-git-repo-check", "--ignore-user-config"]
        command += ["--dangerously-bypass-approvals-and-sandbox"]  # Its own sandbox cannot start inside ours.
        command += [f"--config={key}={json.dumps(value)}" for key, value in settings.items()]
        return [*command, workspace.prompt]

    async def _run(self, workspace: Workspace, relay: Relay) -> str:
        home = workspace.folder / "scratch" / ".codex"  # A repair continues from there.
        with suppress(FileExistsError):
            home.mkdir()
        policy = workspace.policy([], {"CODEX_HOME": str(home), "SHELL": "/bin/bash"}, relay)
        workspace.transcript.add("prompt", text=workspace.prompt)
        last_error = ""
        async with workspace.process(self._command(workspace, relay), policy) as process:
            assert process.stdout
            async for line in process.stdout:
                error = _record(line.decode(errors="replace").rstrip(), workspace)
                if error:
                    last_error = error
            exit_code = await process.wait()
        if exit_code:
            return f"Codex failed with code {exit_code}: {last_error[-300:]}"
        return ""


def _record(line: str, workspace: Workspace) -> str:
    """Add a line of Codex's output to the transcript. Return the error that it reports, or ""."""
    try:
        event = dict(json.loads(line))
    except (ValueError, TypeError):
        workspace.transcript.add("stderr", text=line)
        return line
    workspace.transcript.add("codex", told=event)  # The name of this field is part of the run folder's format.
    match event:
        case {"type": "item.completed", "item": {"command": str(command)}}:
            workspace.note_reads(command)
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            return message
    return ""
