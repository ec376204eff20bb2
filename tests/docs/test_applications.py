"""The tutorial in docs/applications.md works as it is written there, with the real Claude Code on a scripted model."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

from scripted import calling_tools, text_of
from support import ROOT
from tutorials import follow

EDIT = "metaharness checkout original firm && cd outbox/firm && echo 'Be exact.' >> triage/prompt.txt"


def test_the_example_is_improved_and_scores_the_same_outside(server, mind, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("runs", ".venv"))
    tickets = Path("examples/triage/tickets.csv")
    tickets.write_text("".join(tickets.read_text().splitlines(keepends=True)[::4]))
    rows = list(csv.DictReader(tickets.open()))
    labels = {row["text"]: row["label"] for row in rows}
    server.script = lambda body: labels[body["messages"][-1]["content"]] if "Be exact." in text_of(body) else "Sorry."
    mind.script = calling_tools(("Bash", {"command": f"{EDIT} && ../../bin/app-python -m unittest"}))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", mind.url)

    output = follow("applications.md", "From the original to a patch", server)
    assert "Verdict: gain." in output
    assert "Ran 2 tests" in json.dumps(mind.requests[-1])
    environment = {"OPENAI_API_KEY": "dummy-key", "OPENAI_BASE_URL": f"{server.url}/v1"}
    score = subprocess.check_output([sys.executable, "score.py", "tickets.csv"], cwd=tickets.parent, env=environment)
    assert score.decode() == f"{len(rows)} of {len(rows)} tickets, or 100.0%\n"
