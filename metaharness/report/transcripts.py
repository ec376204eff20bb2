"""Reads what a proposer thought, said and did from its transcript. What its tools showed it is left out."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from metaharness.report.words import one_line
from metaharness.runs.trace import read_trace

Step = tuple[str, str]  # Its kind, such as "thought" or the name of a tool, and its text.


def steps_of_turn(iteration_folder: Path) -> Iterator[Step]:
    """Yield the steps of one turn. Each kind of proposer writes events of its own."""
    for event in read_trace(iteration_folder / "transcript.jsonl"):
        match event:
            case {"event": "assistant", "content": list(blocks)}:
                yield from _steps_of_claude_code(blocks)
            case {"event": "reply", "text": _, "reasoning": _, "tool_calls": _}:
                yield from _steps_of_own_agent(event)
            case {"event": "codex", "told": {"type": "item.completed", "item": dict(item)}}:
                yield _step_of_codex(item)
            case {"event": "tuned", "harness": harness, "values": values}:
                yield "tuned", f"{harness}: {_shortened(values)}"
            case {"event": "output" | "repair" as kind, "text": text}:
                yield kind, text[:4000]
    notes = iteration_folder / "notes.md"
    if notes.exists():
        yield "notes", notes.read_text("utf-8")


def _steps_of_claude_code(blocks: Sequence[Mapping[str, Any]]) -> Iterator[Step]:
    for block in blocks:
        if block.get("thinking"):
            yield "thought", block["thinking"]
        if block.get("text"):
            yield "said", block["text"]
        if "input" in block:
            yield block["name"], _shortened(block["input"])


def _steps_of_own_agent(reply: Mapping[str, Any]) -> Iterator[Step]:
    if reply["reasoning"]:
        yield "thought", reply["reasoning"]
    if reply["text"]:
        yield "said", reply["text"]
    for call in reply["tool_calls"]:
        yield "did", _shortened(call.get("function"))


def _step_of_codex(item: Mapping[str, Any]) -> Step:
    kind = str(item.get("type"))
    if item.get("text"):
        return kind, str(item["text"])
    return kind, _shortened(item.get("command") or item)


def _shortened(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return one_line(text, 400)
