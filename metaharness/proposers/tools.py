"""The tools of our own agent. Each runs as a command in the sandbox, so the host never opens a path for the agent."""

import asyncio
import json
from typing import Any

from metaharness.proposers.workspace import Workspace

_SHOWN_BYTES = 24_000
_MAX_OUTPUT_BYTES = 8 << 20
_MAX_SECONDS = 300

_WRITE_SCRIPT = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1" && echo Written.'


def _describe_tool(name: str, description: str, **argument_types: str) -> dict[str, Any]:
    """Return a tool as the Chat Completions API takes it. Its string arguments are required."""
    parameters = {
        "type": "object",
        "properties": {argument: {"type": json_type} for argument, json_type in argument_types.items()},
        "required": [argument for argument, json_type in argument_types.items() if json_type == "string"],
    }
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    _describe_tool(
        "shell", f"Run a command in a new bash, in your folder, for up to {_MAX_SECONDS} seconds.", command="string"
    ),
    _describe_tool("read", "Read a file, from the byte `offset` if you give one.", path="string", offset="integer"),
    _describe_tool("write", "Write a whole file, in outbox/ or scratch/.", path="string", content="string"),
]


async def run(call: dict[str, Any], workspace: Workspace) -> str:
    """Carry out a tool call, and return the text that the model gets back."""
    try:
        name = call["function"]["name"]
        arguments = json.loads(call["function"]["arguments"])
    except (ValueError, LookupError, TypeError):
        return "The arguments are not JSON. If your reply was cut off, write less at once."
    match name, arguments:
        case "shell", {"command": str(command)}:
            workspace.note_reads(command)
            return await _run_bash(workspace, 'eval "$(cat)"', stdin=command)
        case "read", {"path": str(path)}:
            workspace.note_reads(path)
            offset = arguments.get("offset")
            first_byte = offset + 1 if type(offset) is int else 1
            return await _run_bash(workspace, f'tail -c +{first_byte} -- "$(cat)"', stdin=path)
        case "write", {"path": str(path), "content": str(content)} if path.isprintable() and len(path) < 4096:
            return await _run_bash(workspace, _WRITE_SCRIPT, stdin=content, argument=path)
    return "No tool has that name and those arguments. The tools are shell, read and write."


async def _run_bash(workspace: Workspace, script: str, *, stdin: str, argument: str = "") -> str:
    """What the model wrote goes in on standard input, which takes any length and any character."""
    command = ["bash", "-c", script, "bash", argument]
    output = bytearray()
    async with workspace.process(command, workspace.policy([], {}, None), stdin=asyncio.subprocess.PIPE) as process:
        assert process.stdin
        process.stdin.write(stdin.encode(errors="replace"))
        process.stdin.close()
        exit_code = await _collect_output(process, output)

    lines = [output[:_SHOWN_BYTES].decode(errors="replace")] if output else []
    if len(output) > _SHOWN_BYTES:
        lines.append(f"[only the first {_SHOWN_BYTES} of {len(output)} bytes are shown]")
    if exit_code is None:
        lines.append("[stopped: it ran or printed for too long]")
    elif exit_code != 0:
        lines.append(f"[exit code {exit_code}]")
    return "\n".join(lines) if lines else "[no output]"


async def _collect_output(process: asyncio.subprocess.Process, output: bytearray) -> int | None:
    """Add what a process prints to `output`. Return its exit code, or None if it ran or printed for too long."""
    assert process.stdout
    try:
        async with asyncio.timeout(_MAX_SECONDS):
            while chunk := await process.stdout.read(1 << 16):
                output += chunk
                if len(output) >= _MAX_OUTPUT_BYTES:
                    return None
            return await process.wait()
    except TimeoutError:
        return None
