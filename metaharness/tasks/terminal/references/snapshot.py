"""The paper's discovered harness, from its description: KIRA, with a look at the machine before the first turn."""

import json
import shlex
from pathlib import PurePath
from typing import Any, Literal

from metaharness.harness import Context, ModelError

TURNS = 200
SHOWN_BYTES: Literal[10_000, 30_000] = 30_000  # The model sees this much of the screen: its start and its end.

ERROR_CHARACTERS = 500
MIN_WAIT_SECONDS = 0.1
MAX_WAIT_SECONDS = 60  # The longest wait for one command.
SPARE_SECONDS = 30  # Time for tmux itself, on top of the waits.
SPECIAL_KEYS = ("C-c", "C-d", "C-z", "Escape")  # These are pressed, not typed letter by letter.

START_TMUX = "tmux -u new-session -d -s main -x 160 -y 40 bash"
# Prints the screen and the lines that have scrolled off it, without the end markers.
READ_SCREEN = "tmux capture-pane -p -J -S - -t main | sed -E \"s/(echo )?__END_('')?[0-9]+__//\""
CLEAR_HISTORY = "tmux clear-history -t main"  # So that the next look does not repeat what has scrolled off.

# Lists what the model would otherwise spend its first turns finding out: files, languages, package managers, memory.
SNAPSHOT = """echo "Working folder: $PWD"; echo "In /app:"; ls -A /app | head -20
for each in python3 gcc g++ node java rustc; do command -v $each >/dev/null && $each --version | head -1; done
go version 2>/dev/null; echo "Package managers:"; command -v pip pip3 apt-get apk npm cargo; grep ^Mem /proc/meminfo"""
SNAPSHOT_SECONDS = 15

CHECKLIST = """Before you finish, read the task again:
{task}

- As a tester: does the result meet every requirement, also for other inputs than those you tried?
- As a QA engineer: did you check it by running it, and leave no stray file or change?
- As the user: is this what was asked for?

Mend what falls short. If nothing does, call finish again."""


def define_tool(name: str, description: str, **parameters: Any) -> dict[str, Any]:
    """Describe a tool in the OpenAI shape. Each keyword gives the JSON schema of a required parameter."""
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TEXT_SCHEMA = {"type": "string"}
COMMAND_SCHEMA = {"type": "object", "properties": {"keystrokes": TEXT_SCHEMA, "duration": {"type": "number"}}}
TOOLS = [
    define_tool(
        "run_commands",
        "Type into a lasting terminal. End a command with a newline; C-c alone is that key. "
        "It returns when the command ends, or after `duration` seconds, at most 60.",
        analysis=TEXT_SCHEMA,
        plan=TEXT_SCHEMA,
        commands={"type": "array", "items": COMMAND_SCHEMA},
    ),
    define_tool(
        "read_image",
        "Look at an image file, and answer a question about it.",
        path=TEXT_SCHEMA,
        question=TEXT_SCHEMA,
    ),
    define_tool("finish", "Say that the task is done."),
]

Message = dict[str, Any]


class Harness:
    """Runs the model's tool calls until it calls `finish` in two turns in a row. The first gets the checklist."""

    def solve(self, input: str, ctx: Context) -> str:
        terminal = Terminal(ctx)
        terminal.start()
        opening = [
            {"role": "system", "content": f"{ctx.task.instruction} Change no more than the task needs."},
            {"role": "user", "content": input + take_snapshot(ctx)},
        ]
        history: list[Message] = []
        saw_checklist = False

        for _ in range(TURNS):
            try:
                reply = ctx.llm(opening + history, tools=TOOLS)
            except ModelError:  # The model's window is full, so the older half of the turns is dropped.
                turn_starts = [index for index, message in enumerate(history) if message["role"] == "assistant"]
                if len(turn_starts) < 2:
                    raise
                middle = turn_starts[len(turn_starts) // 2]
                history = history[middle:]
                continue

            wants_to_finish = any(call["function"]["name"] == "finish" for call in reply.tool_calls)
            if wants_to_finish and saw_checklist:
                return reply.text
            saw_checklist = wants_to_finish

            history.append(reply.message)
            for call in reply.tool_calls:
                result = run_tool(call, input, terminal, ctx)
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            if not reply.tool_calls:
                history.append({"role": "user", "content": "Go on by calling a tool."})
        return "out of turns"


def take_snapshot(ctx: Context) -> str:
    """Return a description of the machine to put after the task, or an empty string if looking takes too long."""
    result = ctx.shell.run(SNAPSHOT, timeout=SNAPSHOT_SECONDS)
    if result.timed_out:
        return ""
    return f"\n\nThe machine, as it is now:\n{result.output}"


class Terminal:
    """A tmux session that lasts for the whole task.

    After each command it types `echo __END_N__`. The shell prints that end marker only when the command has ended,
    so waiting for the marker wastes less time than sleeping for the duration that the model guessed.
    """

    def __init__(self, ctx: Context) -> None:
        self.shell = ctx.shell
        self.marker_count = 0

    def start(self) -> None:
        result = self.shell.run(START_TMUX)
        if result.exit_code != 0:
            raise RuntimeError(f"tmux did not start: {result.output[-ERROR_CHARACTERS:]}")

    def run_commands(self, commands: list[dict[str, Any]]) -> str:
        """Type each command and wait for it. Return the screen, with what scrolled off since the last look."""
        script = []
        for command in commands:
            script += self.script_for(command)
        script += [READ_SCREEN, CLEAR_HISTORY]

        result = self.shell.run("\n".join(script), timeout=SPARE_SECONDS + MAX_WAIT_SECONDS * len(commands))
        screen = shorten(result.output.rstrip())
        return screen or "[the screen is empty]"

    def script_for(self, command: dict[str, Any]) -> list[str]:
        """Return the lines of shell that type one command, and then wait for at most its duration."""
        keys = str(command["keystrokes"])
        duration = float(command.get("duration", 1))
        seconds = min(MAX_WAIT_SECONDS, max(MIN_WAIT_SECONDS, duration))
        sleep = f"sleep {seconds}"
        if not keys:
            return [sleep]
        if keys in SPECIAL_KEYS:
            return [f"tmux send-keys -t main {keys}", sleep]
        if not keys.endswith("\n"):  # No command is entered, so there is no end to wait for.
            return [paste_command(keys), sleep]

        self.marker_count += 1
        # The empty quotes keep the typed line, which is on the screen too, from looking like the marker that it prints.
        echo_marker = f"echo __END_''{self.marker_count}__\n"
        poll = f"until tmux capture-pane -p -t main | grep -q __END_{self.marker_count}__; do sleep 0.05; done"
        return [paste_command(keys + echo_marker), f"timeout {seconds} bash -c {shlex.quote(poll)}"]


def paste_command(text: str) -> str:
    """Return the line of shell that pastes `text` into the tmux session."""
    return f"printf %s {shlex.quote(text)} | tmux load-buffer - && tmux paste-buffer -d -t main"


def shorten(screen: str) -> str:
    """Cut the middle out of a screen that is longer than SHOWN_BYTES."""
    content = screen.encode()
    if len(content) > SHOWN_BYTES:
        content = content[: SHOWN_BYTES // 2] + b"\n[output left out]\n" + content[-SHOWN_BYTES // 2 :]
    return content.decode(errors="ignore")  # A cut may fall inside a character.


def run_tool(call: dict[str, Any], task: str, terminal: Terminal, ctx: Context) -> str:
    """Carry out one tool call. Return its result, or what was wrong with it, for the model to read."""
    try:
        name = call["function"]["name"]
        arguments = json.loads(call["function"]["arguments"] or "{}")
        if name == "finish":
            return CHECKLIST.format(task=task)
        if name == "read_image":
            return read_image(arguments["path"], arguments["question"], ctx)
        return terminal.run_commands(arguments["commands"])
    except (ValueError, LookupError, TypeError, ModelError) as error:
        return f"The call failed: {error!r}"


def read_image(path: str, question: str, ctx: Context) -> str:
    """Ask the model about an image in a call of its own, so that only the answer enters the conversation."""
    encoded = ctx.shell.run(f"base64 -w0 -- {shlex.quote(path)}")
    if encoded.exit_code != 0:
        return encoded.output[:ERROR_CHARACTERS]
    if "left out]" in encoded.output:  # `ctx.shell` cuts an output to 1 MB, and marks the cut in this way.
        return "The image is over 750 KB: make a smaller copy."

    image_format = PurePath(path).suffix.removeprefix(".").lower().replace("jpg", "jpeg")
    content = [
        {"type": "text", "text": question},
        {"type": "image_url", "image_url": {"url": f"data:image/{image_format};base64,{encoded.output}"}},
    ]
    return ctx.llm([{"role": "user", "content": content}]).text
