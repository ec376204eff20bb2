"""Turns the events of a trace into a trajectory in ATIF, Harbor's Agent Trajectory Interchange Format."""

import json
from typing import Any

from metaharness.storage import json_line

_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens")

# The source of an ATIF step, by the role of a message. A reply and a command's output come from their own events.
_SOURCE_BY_ROLE = {"system": "system", "developer": "system", "user": "user"}


class Trajectory:
    """The steps of one episode, which grow as the events of its trace arrive."""

    def __init__(self, instruction: str, model: str) -> None:
        self._model = model
        self._steps: list[dict[str, Any]] = [{"source": "user", "message": instruction}]

    def add_event(self, event: str, fields: dict[str, Any]) -> None:
        """Add one event of the trace. All but answered model calls and shell commands are ignored."""
        if event == "llm" and "reply" in fields:
            self._add_model_call(fields)
        elif event == "shell":
            self._add_command(fields)

    def total(self, kind: str) -> int:
        """Return the sum of "prompt_tokens" or of "completion_tokens" over the model's replies."""
        return sum(step["metrics"][kind] for step in self._steps if "metrics" in step)

    def to_bytes(self) -> bytes:
        """Return the trajectory as the content of a JSON file."""
        trajectory = {
            "schema_version": "ATIF-v1.8",
            "agent": {"name": "metaharness", "version": "1", "model_name": self._model},
            "steps": [{"step_id": number, **step} for number, step in enumerate(self._steps, start=1)],
            "final_metrics": {f"total_{kind}": self.total(kind) for kind in _TOKEN_COUNTS},
        }
        return json_line(trajectory, indent=1)

    def _add_model_call(self, fields: dict[str, Any]) -> None:
        for message in fields["messages"]:
            source = _SOURCE_BY_ROLE.get(message["role"])
            if source:
                self._steps.append({"source": source, "message": _content_as_text(message.get("content"))})
        self._steps.append(_agent_step(fields["reply"]))

    def _add_command(self, fields: dict[str, Any]) -> None:
        """Attach a command's output to the last step, or to a new one if the last is the user's."""
        if self._steps[-1]["source"] == "user":
            self._steps.append({"source": "system", "message": "The harness ran commands of its own."})
        extra = {"command": fields["command"], "exit_code": fields["exit_code"]}
        observation = self._steps[-1].setdefault("observation", {"results": []})
        observation["results"].append({"content": fields["output"], "extra": extra})


def _agent_step(reply: dict[str, Any]) -> dict[str, Any]:
    """Return a model's reply as an ATIF step."""
    tool_calls = [_convert_tool_call(call) for call in reply.get("tool_calls", ())]
    return {
        "source": "agent",
        "message": reply["text"],
        "reasoning_content": reply.get("reasoning"),
        "tool_calls": tool_calls or None,
        "metrics": {kind: reply.get(kind, 0) for kind in _TOKEN_COUNTS},
    }


def _convert_tool_call(call: dict[str, Any]) -> dict[str, Any]:
    """Convert a tool call from the OpenAI shape. Arguments that are not a JSON object are kept as "unparsed"."""
    function = call.get("function") or {}
    try:
        arguments = dict(json.loads(function.get("arguments", "")))
    except (ValueError, TypeError):
        arguments = {"unparsed": function.get("arguments")}
    return {"tool_call_id": str(call.get("id")), "function_name": str(function.get("name")), "arguments": arguments}


def _content_as_text(content: Any) -> str:
    """Return a message's content as one string, with "[image]" for each part that has no text."""
    if isinstance(content, list):
        return "".join(part.get("text") or "[image]" for part in content)
    return content or ""
