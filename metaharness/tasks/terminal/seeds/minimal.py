"""The least that works: the model writes one shell command at a time, and sees its output."""

import math
import re
from typing import Any, Literal

from metaharness.harness import Context, ModelError

TURNS: Literal[4, 25, 100] = 100
SHOWN_CHARACTERS: Literal[500, 4000, 16000] = 4000  # The model sees this much of the end of a command's output.
SHOW_EXAMPLE: bool = False

COMMAND_SECONDS = 180
SHELL_BLOCK = re.compile(r"```(?:bash|sh|shell)?\n(?P<command>.*?)```", re.DOTALL)

RULES = "Each reply has one ```bash block, which is run in a new shell. When the task is done, reply DONE."
EXAMPLE = [
    {"role": "user", "content": "Write the word hi to the file /tmp/greeting.txt."},
    {"role": "assistant", "content": "```bash\necho hi > /tmp/greeting.txt\n```"},
]


class Harness:
    """Runs the shell block of each reply, and stops at the first reply that has none."""

    def solve(self, input: str, ctx: Context) -> str:
        opening = [{"role": "system", "content": f"{ctx.task.instruction} {RULES}"}]
        if SHOW_EXAMPLE:
            opening += EXAMPLE
        opening.append({"role": "user", "content": input})

        history: list[dict[str, Any]] = []
        for _ in range(TURNS):
            try:
                reply = ctx.llm(opening + history)
            except ModelError:  # The model's window is full.
                if not history:
                    raise
                history = drop_older_half(history)
                continue

            block = SHELL_BLOCK.search(reply.text)
            if block is None:
                return reply.text
            result = ctx.shell.run(block["command"], timeout=COMMAND_SECONDS)
            observation = f"{result.output[-SHOWN_CHARACTERS:]}\n[exit code {result.exit_code}]"
            history += [reply.message, {"role": "user", "content": observation}]
        return "out of turns"


def drop_older_half(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the newer half of the turns. A turn is two messages: a reply, and its command's output."""
    turns = len(history) // 2
    dropped_turns = math.ceil(turns / 2)
    return history[2 * dropped_turns :]
