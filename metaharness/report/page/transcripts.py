"""Reads what a proposer thought, said and did from its transcript."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from metaharness.runs.trace import read_trace

_OUTPUT_CHARACTERS = 4000  # Of what one tool has shown. The transcript's own file has all of it.


@dataclass(frozen=True)
class Step:
    kind: Literal["prompt", "thought", "said", "tool", "tool output", "output", "repair", "notes"]
    content: Any  # Text, or the arguments of a tool.
    name: str = ""  # Of the tool.


def steps_of_turn(iteration_folder: Path) -> Iterator[Step]:
    """Yield the steps of one turn. Each kind of proposer writes events of its own."""
    for event in read_trace(iteration_folder / "transcript.jsonl"):
        match event:
            case {"event": "assistant" | "user", "content": list(blocks)}:
                yield from _steps_of_claude_code(blocks)
            case {"event": "reply", "text": _, "reasoning": _, "tool_calls": _}:
                yield from _steps_of_own_agent(event)
            case {"event": "tool", "text": str(text)}:
                yield _tool_output(text)
            case {"event": "codex", "told": {"type": "item.completed", "item": dict(item)}}:
                yield from _steps_of_codex(item)
            case {"event": "tuned", "harness": harness, "values": values}:
                yield Step("tool", values, f"tunes {harness}")
            case {"event": "prompt" | "output" | "repair" as kind, "text": str(text)}:
                yield Step(kind, _shortened(text))
    notes = iteration_folder / "notes.md"
    if notes.exists():
        yield Step("notes", notes.read_text("utf-8"))


def _steps_of_claude_code(blocks: Sequence[Mapping[str, Any]]) -> Iterator[Step]:
    for block in blocks:
        match block:
            case {"thinking": str(text)} if text:
                yield Step("thought", text)
            case {"text": str(text)} if text:
                yield Step("said", text)
            case {"name": str(name), "input": arguments}:
                yield Step("tool", arguments, name)
            case {"tool_use_id": _, "content": str(text)}:
                yield _tool_output(text)
            case {"tool_use_id": _, "content": list(pieces)}:
                yield _tool_output("\n".join(piece.get("text", f"[{piece.get('type')}]") for piece in pieces))


def _steps_of_own_agent(reply: Mapping[str, Any]) -> Iterator[Step]:
    if reply["reasoning"]:
        yield Step("thought", reply["reasoning"])
    if reply["text"]:
        yield Step("said", reply["text"])
    for call in reply["tool_calls"]:
        function = call.get("function") or {}
        arguments = function.get("arguments", "")
        with suppress(ValueError, TypeError):  # A model's arguments need not be JSON.
            arguments = json.loads(arguments)
        yield Step("tool", arguments, str(function.get("name")))


def _steps_of_codex(item: Mapping[str, Any]) -> Iterator[Step]:
    match item:
        case {"type": "reasoning", "text": str(text)}:
            yield Step("thought", text)
        case {"text": str(text)}:
            yield Step("said", text)
        case {"command": command}:
            yield Step("tool", command, "shell")
            yield _tool_output(item.get("aggregated_output") or "")
        case _:
            details = {name: value for name, value in item.items() if name not in ("id", "type")}
            yield Step("tool", details, str(item.get("type")))


def _tool_output(text: str) -> Step:
    return Step("tool output", _shortened(text))


def _shortened(text: str) -> str:
    if len(text) <= _OUTPUT_CHARACTERS:
        return text
    return f"{text[:_OUTPUT_CHARACTERS]}\n[{len(text) - _OUTPUT_CHARACTERS:,} more characters are in transcript.jsonl]"
