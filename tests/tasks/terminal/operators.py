"""Scripted models that solve the starter tasks, each in the way that one agent asks for."""

import base64
import json

from scripted import Say, text_of

from metaharness.tasks.terminal.data import STARTER


def solution(body):
    [task] = [task for task in STARTER.iterdir() if (task / "instruction.md").read_text().strip() in text_of(body)]
    return f"echo {base64.b64encode((task / 'solution/solve.sh').read_bytes()).decode()} | base64 -d | bash\n"


def operator(body):
    turn = sum(message["role"] == "assistant" for message in body["messages"])
    commands = [] if turn else [{"keystrokes": solution(body), "duration": 2}]
    if body.get("tools"):
        return Say(
            "", [("run_commands", {"analysis": "", "plan": "", "commands": commands}) if commands else ("finish", {})]
        )
    if "task_complete" in text_of(body):
        return json.dumps({"analysis": "a", "plan": "p", "commands": commands, "task_complete": bool(turn)})
    return "DONE" if turn else f"```bash\n{solution(body)}```"
