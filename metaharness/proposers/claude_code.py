"""`proposer=claude-code`: the paper's proposer. It runs in the sandbox, and can reach nothing but the gateway."""

import shlex
import tempfile
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, validate_call

from metaharness.errors import UserError, require_extra
from metaharness.models.base import Provider
from metaharness.models.relay import Relay
from metaharness.proposers.base import Proposer, supervised
from metaharness.proposers.workspace import Workspace

Effort = Literal["low", "medium", "high", "xhigh", "max"] | None

_TOOLS = ["Bash", "Read", "Write", "Edit", "Glob", "Grep"]
_ARGUMENT_THAT_NAMES_FILES = {"Read": "file_path", "Grep": "path", "Bash": "command"}  # By tool.


class ClaudeCode(Proposer):
    name = "claude-code"
    is_agent = True
    confined = True
    model: Provider

    def __init__(self, model: Provider, effort: Effort, timeout: float) -> None:
        self.model = model
        self._configure(effort=effort, timeout=timeout)

    @validate_call
    def _configure(self, effort: Effort, timeout: PositiveFloat) -> None:
        self._effort = effort
        self._timeout = timeout

    def check(self, sources: Sequence[str]) -> None:
        require_extra("claude-code", "claude_agent_sdk")
        if not _bundled_binary().is_file():
            raise UserError("This claude-agent-sdk has no Claude Code binary: install its wheel for this platform.")
        if "/messages" not in self.model.endpoint().paths:
            raise UserError("Claude Code speaks Anthropic's Messages API: set proposer.model=anthropic.")

    async def propose(self, workspace: Workspace) -> str:
        async with workspace.relay() as relay:
            # The SDK would start the binary outside the sandbox, with our environment. So it is given this launcher.
            with tempfile.TemporaryDirectory(prefix=".launcher-", dir=workspace.folder.parent) as folder:
                launcher = Path(folder, "claude")
                launcher.write_text(f'#!/bin/sh\nexec {shlex.join(self._confined_command(workspace, relay))} "$@"\n')
                launcher.chmod(0o700)
                return await supervised(self._run(workspace, launcher), relay, self._timeout)

    def _confined_command(self, workspace: Workspace, relay: Relay | None) -> list[str]:
        env = {
            "CLAUDE_CONFIG_DIR": str(workspace.folder / "scratch" / ".claude"),  # A repair continues from there.
            "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "SHELL": "/bin/bash",
        }
        if workspace.smoke:  # The cap is small, and a call is admitted only if its longest reply would fit under it.
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = "16000"
        binary = _bundled_binary()
        return workspace.sandbox.command([str(binary)], workspace.policy([binary], env, relay))

    async def _run(self, workspace: Workspace, launcher: Path) -> str:
        import claude_agent_sdk as sdk

        options = sdk.ClaudeAgentOptions(
            cli_path=launcher,
            cwd=workspace.folder,
            model=self.model.settings.name,
            effort=self._effort,
            system_prompt={"type": "preset", "preset": "claude_code"},
            tools=_TOOLS,
            allowed_tools=_TOOLS,
            permission_mode="dontAsk",  # The sandbox sets the limits. `bypassPermissions` would refuse to run as root.
            setting_sources=[],
            strict_mcp_config=True,
            verbatim_prompts=True,
            continue_conversation=workspace.repair,
            max_buffer_size=64 << 20,
            stderr=lambda line: workspace.transcript.add("stderr", text=line),
        )
        workspace.transcript.add("prompt", text=workspace.prompt)
        problem = ""
        try:
            async with aclosing(sdk.query(prompt=workspace.prompt, options=options)) as messages:
                async for message in messages:
                    _record(message, workspace)
                    if isinstance(message, sdk.ResultMessage) and message.is_error:
                        problem = f"Claude Code failed: {message.result or message.subtype}"
        except sdk.ClaudeSDKError as error:
            if not problem:
                problem = f"Claude Code failed: {error}"
        return problem


def _record(message: Any, workspace: Workspace) -> None:
    """Add a message of the SDK's to the transcript, and note the files that its tool calls read."""
    import claude_agent_sdk as sdk

    kind = type(message).__name__.removesuffix("Message").lower()
    workspace.transcript.add(kind, **asdict(message))
    if not isinstance(message, sdk.AssistantMessage):
        return
    for block in message.content:
        if isinstance(block, sdk.ToolUseBlock) and block.name in _ARGUMENT_THAT_NAMES_FILES:
            workspace.note_reads(str(block.input.get(_ARGUMENT_THAT_NAMES_FILES[block.name], "")))


def _bundled_binary() -> Path:
    """Return the SDK's own copy of Claude Code. One that the user installed would bring their login and settings."""
    package = find_spec("claude_agent_sdk")
    assert package and package.origin
    return Path(package.origin).with_name("_bundled") / "claude"
