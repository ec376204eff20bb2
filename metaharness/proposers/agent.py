"""`proposer=agent`: a small coding agent of our own, which works with any model that can call tools."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import PositiveFloat, PositiveInt, validate_call

from metaharness.errors import Rejected
from metaharness.models.base import Provider
from metaharness.models.failures import is_too_long
from metaharness.proposers import tools
from metaharness.proposers.base import Proposer, supervised
from metaharness.proposers.workspace import Workspace, candidates_in_outbox

_GO_ON = "outbox/ holds no candidate yet. Go on, with the tools."
_CUT_OFF = "Your reply was cut off. Go on, in smaller steps."
_MAX_REPLIES_WITHOUT_TOOLS = 3  # In a row. The turn then ends.
_WARNING_STEPS = 10  # The agent is warned when this many steps are left.
_LOG_CHARACTERS = 6000
_LONG_OUTPUT_CHARACTERS = 2000

Message = dict[str, Any]


@dataclass
class Conversation:
    """The agent's messages. When they no longer fit the window, older steps are replaced by a short log of them."""

    skill: str
    steps: list[list[Message]] = field(default_factory=list)  # Each is a reply, and the messages that answered it.
    log: str = ""

    @property
    def messages(self) -> list[Message]:
        opening = "Begin. SKILL.md is above."
        if self.log:
            opening += f"\n\nYour earlier steps no longer fit. Files that you wrote remain. In short:\n{self.log}"
        messages = [{"role": "system", "content": self.skill}, {"role": "user", "content": opening}]
        for step in self.steps:
            messages += step
        return messages

    def shorten(self) -> bool:
        """Make the conversation about half as long. Return False if there is nothing left to remove."""
        if not self.steps:
            if not self.log:
                return False
            self.log = self.log[len(self.log) // 2 + 1 :]
        elif len(self.steps) > 1 or not self._cut_long_outputs(self.steps[0]):
            self._log_older_steps()
        return True

    def _cut_long_outputs(self, step: list[Message]) -> bool:
        """Halve each long output of a tool in a step. Return whether there was one."""
        long_outputs = [
            message
            for message in step
            if message["role"] == "tool" and len(message["content"]) > _LONG_OUTPUT_CHARACTERS
        ]
        for message in long_outputs:
            message["content"] = message["content"][: len(message["content"]) // 2] + "\n[cut to fit the window]"
        return bool(long_outputs)

    def _log_older_steps(self) -> None:
        count = max(1, len(self.steps) // 2)
        for reply, *_answers in self.steps[:count]:
            lines = [reply["content"][:1000]] if reply["content"] else []
            for call in reply.get("tool_calls", ()):
                lines.append(json.dumps(call.get("function"), ensure_ascii=False)[:200])
            self.log += "\n".join(lines) + "\n"
        self.steps = self.steps[count:]
        self.log = self.log[-_LOG_CHARACTERS:]


class Agent(Proposer):
    name = "agent"
    is_agent = True
    confined = True
    model: Provider

    def __init__(self, model: Provider, steps: int, timeout: float) -> None:
        self.model = model
        self._configure(steps=steps, timeout=timeout)

    @validate_call
    def _configure(self, steps: PositiveInt, timeout: PositiveFloat) -> None:
        self._max_steps = steps
        self._timeout = timeout

    def check(self, sources: Sequence[str]) -> None:
        self.model.endpoint()  # Raises `UserError` for the local model, which cannot call tools.

    async def propose(self, workspace: Workspace) -> str:
        if workspace.repair:
            self._conversation.steps.append([{"role": "user", "content": workspace.prompt}])
        else:
            self._conversation: Conversation = Conversation((workspace.folder / "SKILL.md").read_text("utf-8"))
            workspace.note_reads("SKILL.md")
        workspace.transcript.add("prompt", text=workspace.prompt)
        return await supervised(self._work(workspace, self._conversation), None, self._timeout)

    async def _work(self, workspace: Workspace, conversation: Conversation) -> str:
        assert workspace.gateway
        gateway = workspace.gateway
        replies_without_tools = 0
        for steps_left in reversed(range(self._max_steps)):
            try:
                reply = await gateway.sample({"messages": conversation.messages, "tools": tools.TOOLS})
            except Rejected as error:
                if is_too_long(error) and conversation.shorten():
                    workspace.transcript.add("shortened", steps_kept=len(conversation.steps))
                    continue
                return f"the proposer's model refused a call: {error}"
            workspace.transcript.add("reply", text=reply.text, reasoning=reply.reasoning, tool_calls=reply.tool_calls)
            # vLLM does not refuse a prompt that nearly fills the window. It ends the reply early.
            reached_end_of_window = reply.truncated and reply.completion_tokens < self.model.settings.max_tokens
            if reached_end_of_window and conversation.shorten():
                continue

            is_done = False
            if reply.tool_calls:
                replies_without_tools = 0
                answers = [await _run_tool(call, workspace) for call in reply.tool_calls]
                if steps_left == _WARNING_STEPS:
                    warning = f"You have {steps_left} steps left. Write your candidates now."
                    answers.append({"role": "user", "content": warning})
            else:
                replies_without_tools += 1
                is_done = not reply.truncated and bool(candidates_in_outbox(workspace.folder))
                answers = [] if is_done else [{"role": "user", "content": _CUT_OFF if reply.truncated else _GO_ON}]
            conversation.steps.append([_with_valid_arguments(reply.message), *answers])
            if is_done or replies_without_tools == _MAX_REPLIES_WITHOUT_TOOLS:
                return ""
        return f"stopped at proposer.steps={self._max_steps}"


async def _run_tool(call: dict[str, Any], workspace: Workspace) -> Message:
    output = await tools.run(call, workspace)
    workspace.transcript.add("tool", text=output)
    return {"role": "tool", "tool_call_id": call.get("id", ""), "content": output}


def _with_valid_arguments(message: Message) -> Message:
    """Replace any tool call whose arguments are not JSON, since servers refuse a conversation that holds one."""
    for call in message.get("tool_calls", ()):
        try:
            json.loads(call["function"]["arguments"])
        except (ValueError, LookupError, TypeError):
            call["function"] = {"name": "shell", "arguments": "{}"}
    return message
