"""In the style of Terminus 2: the model types into tmux, answers in JSON, and summarises when its window fills."""

import json
import math
import shlex
from typing import Any, Literal

from metaharness.harness import Context, ModelError

TURNS = 200
SUMMARISE_AT: Literal[24_000, 60_000, 120_000] = 120_000  # The prompt tokens beyond which the work is summarised.

SHOWN_CHARACTERS = 10_000  # The model sees this much of the end of the screen.
ERROR_CHARACTERS = 500
MAX_WAIT_SECONDS = 60  # The longest wait after one command.
SPARE_SECONDS = 30  # Time for tmux itself, on top of the waits.
SPECIAL_KEYS = ("C-c", "C-d", "C-z", "Escape")  # These are pressed, not typed letter by letter.

START_TMUX = "tmux -u new-session -d -s main -x 160 -y 40 bash"
# Clearing the history means that the next look does not repeat the lines that have scrolled off the screen.
READ_SCREEN = "tmux capture-pane -p -J -S - -t main; tmux clear-history -t main"

RULES = """You type into a terminal, and see its screen. Reply with one JSON object:
{"analysis": "what the screen shows", "plan": "what comes next",
 "commands": [{"keystrokes": "ls\\n", "duration": 0.5}], "task_complete": false}
Keystrokes are typed as they are, so end a command with \\n. C-c or C-d alone is that key. `duration` is the seconds to
wait afterwards, at most 60. To wait longer, send empty keystrokes."""
ASK_TO_CONFIRM = "This ends the task for good. If you are sure, set task_complete again."
ASK_FOR_SUMMARY = "Summarise for a successor what was done, what was learned and what is left. Use prose, not JSON."

Message = dict[str, Any]


class Harness:
    """Types each reply's commands and shows the screen, until the model says twice in a row that it is done."""

    def solve(self, input: str, ctx: Context) -> str:
        start_tmux(ctx)
        task = f"{ctx.task.instruction}\n\n{RULES}\n\nTask:\n{input}"
        messages = [user_message(f"{task}\n\n{read_screen(ctx)}")]
        token_limit = min(SUMMARISE_AT, ctx.window * 3 // 4)
        asked_to_confirm = False

        for _ in range(TURNS):
            try:
                reply = ctx.llm(messages)
            except ModelError:  # The model's window is full.
                messages = restart_from_summary(task, messages, ctx)
                continue

            try:
                action = parse_action(reply.text)
                observation = type_commands(action.get("commands", []), ctx)
            except (ValueError, LookupError, TypeError) as error:
                action = {}
                observation = f"That was not the JSON object asked for ({error!r}). Reply again."

            says_complete = bool(action.get("task_complete"))
            if says_complete and asked_to_confirm:
                return str(action.get("analysis", ""))
            if says_complete:
                observation += f"\n\n{ASK_TO_CONFIRM}"
            asked_to_confirm = says_complete

            messages += [reply.message, user_message(observation)]
            if reply.prompt_tokens > token_limit:
                messages = restart_from_summary(task, messages, ctx)
        return "out of turns"


def user_message(text: str) -> Message:
    return {"role": "user", "content": text}


def parse_action(text: str) -> dict[str, Any]:
    """Return the JSON object that starts at the first brace in a reply. Raise ValueError if there is none."""
    decoder = json.JSONDecoder(strict=False)  # Models often write a raw newline inside a string.
    action, _end = decoder.raw_decode(text, text.index("{"))
    return dict(action)


def start_tmux(ctx: Context) -> None:
    """Start the terminal session that lasts for the whole task."""
    result = ctx.shell.run(START_TMUX)
    if result.exit_code != 0:
        raise RuntimeError(f"tmux did not start: {result.output[-ERROR_CHARACTERS:]}")


def type_commands(commands: list[dict[str, Any]], ctx: Context) -> str:
    """Type each command and wait for its duration. Return the screen, with what scrolled off since the last look."""
    script = []
    for command in commands:
        keys = str(command["keystrokes"])
        if keys.strip() in SPECIAL_KEYS:
            script.append(f"tmux send-keys -t main {keys.strip()}")
        elif keys:
            script.append(f"printf %s {shlex.quote(keys)} | tmux load-buffer - && tmux paste-buffer -d -t main")
        duration = float(command.get("duration", 1))
        seconds = min(MAX_WAIT_SECONDS, max(0, duration))
        script.append(f"sleep {seconds}")
    script.append(READ_SCREEN)

    result = ctx.shell.run("\n".join(script), timeout=SPARE_SECONDS + MAX_WAIT_SECONDS * len(commands))
    return "Screen:\n" + result.output.rstrip()[-SHOWN_CHARACTERS:]


def read_screen(ctx: Context) -> str:
    """Return the screen without typing anything."""
    return type_commands([], ctx)


def restart_from_summary(task: str, messages: list[Message], ctx: Context) -> list[Message]:
    """Return a new conversation of one message: the task, the model's summary of its work, and the screen."""
    opening = messages[0]
    history = messages[1:]
    while True:
        try:
            summary = ctx.llm([opening, *history, user_message(ASK_FOR_SUMMARY)]).text
            return [user_message(f"{task}\n\nThe work so far:\n{summary}\n\n{read_screen(ctx)}")]
        except ModelError:  # Even the request for a summary is too long for the window.
            if not history:
                raise
            history = drop_older_half(history)


def drop_older_half(history: list[Message]) -> list[Message]:
    """Return the newer half of the turns. A turn is two messages: a reply, and the screen that followed it."""
    turns = len(history) // 2
    dropped_turns = math.ceil(turns / 2)
    return history[2 * dropped_turns :]
