"""Tests of the `claude-code` proposer. They run the real binary in its sandbox, against a scripted model."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Http, Server, calling_tools, text_of
from support import harness, read_lines

GOOD = harness("return ctx.llm(' '.join([input] * 9)).text")
FIRST_ITERATION = Path("run/experience/iterations/01")


@pytest.fixture
def agent(monkeypatch):
    """Serve the agent's model from a script. Its `settings` hold the overrides for one iteration with that agent."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    with closing(Server()) as server:
        server.settings = ["proposer=claude-code", f"proposer.model.base_url={server.url}", "budget.iterations=1"]
        yield server


def test_it_reads_prototypes_proposes_and_repairs(user, agent):
    folder = Path("run/workspace").absolute()
    trace = "experience/candidates/0001-zero_shot/traces/file/0001.jsonl"
    agent.script = calling_tools(
        ("Read", {"file_path": f"{folder}/SKILL.md"}),
        ("Grep", {"pattern": "ticket 6000", "path": f"{folder}/{trace}", "output_mode": "content"}),
        ("Bash", {"command": "metaharness top; python -c 'import sklearn; print(6 * 7, \"in python\")'; env"}),
        ("Bash", {"command": f"cat {Path('tickets/test.jsonl').absolute()}; echo x > experience/index.jsonl"}),
        ("Write", {"file_path": f"{folder}/outbox/nine.py", "content": GOOD.replace("ctx.llm", "ctx.lm")}),
        None,  # The agent's turn ends here. The remaining calls are its repair.
        ("Bash", {"command": "cat ERRORS.md"}),
        ("Read", {"file_path": f"{folder}/outbox/nine.py"}),
        ("Edit", {"file_path": f"{folder}/outbox/nine.py", "old_string": "ctx.lm", "new_string": "ctx.llm"}),
    )
    done = user.search(*agent.settings, "budget.candidates=1").json
    assert done["best"]["name"] == "nine"
    assert done["best"]["score"] == 1

    conversation = text_of(agent.requests[-1])
    for text in ("Propose better harnesses", "ticket 6000", "few_shot_2", "42 in python", "no attribute 'lm'"):
        assert text in conversation
    assert conversation.count("Permission denied") == 2
    assert "dummy-key" not in conversation
    assert "ticket 9000" not in conversation
    assert {headers["x-api-key"] for headers in agent.headers} == {"dummy-key"}
    assert {tool["name"] for tool in agent.requests[0]["tools"]} == {"Bash", "Read", "Write", "Edit", "Glob", "Grep"}

    iteration = json.loads((FIRST_ITERATION / "iteration.json").read_text())
    assert {"SKILL.md", trace} <= set(iteration["files_read"])
    assert iteration["cost"]["calls"] == len(agent.requests)
    assert iteration["cost"]["usd"] > 0
    assert "42 in python" in json.dumps(read_lines(FIRST_ITERATION / "transcript.jsonl"))


def test_a_refused_key_stops_the_run_and_uses_up_no_iteration(user, agent):
    agent.script = lambda body: Http(401)
    done = user.search(*agent.settings)
    assert done.code == 3
    assert "Check the key" in done.err
    assert len(agent.requests) == 1
    agent.script = calling_tools()
    assert user.search(*agent.settings).json["barren_iterations"] == [1]


def test_it_is_stopped_at_its_timeout(user, agent):
    agent.script = calling_tools(("Bash", {"command": "python -c 'import time; time.sleep(100)'"}))
    assert user.search(*agent.settings, "proposer.timeout=8").code == 0
    assert "proposer.timeout=8" in json.loads((FIRST_ITERATION / "iteration.json").read_text())["problem"]
