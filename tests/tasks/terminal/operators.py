"""A scripted model that solves the starter tasks, in whichever format the calling harness asks for."""

import base64
import json

from scripted import Say, replies_so_far, text_of

from metaharness.tasks.terminal.data import STARTER


def solution(body):
    """Return a shell command that runs the solution of the task whose instruction is in the request."""
    [task] = [task for task in STARTER.iterdir() if (task / "instruction.md").read_text().strip() in text_of(body)]
    encoded = base64.b64encode((task / "solution/solve.sh").read_bytes()).decode()
    return f"echo {encoded} | base64 -d | bash\n"


def operator(body):
    """Run the task's solution in the first reply, and finish in the next. Reply with a tool call, JSON or Markdown."""
    is_finished = replies_so_far(body) > 0
    commands = [] if is_finished else [{"keystrokes": solution(body), "duration": 2}]
    if body.get("tools"):
        if is_finished:
            return Say("", [("finish", {})])
        return Say("", [("run_commands", {"analysis": "", "plan": "", "commands": commands})])
    if "task_complete" in text_of(body):
        return json.dumps({"analysis": "a", "plan": "p", "commands": commands, "task_complete": is_finished})
    if is_finished:
        return "DONE"
    return f"```bash\n{solution(body)}```"
