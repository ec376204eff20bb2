"""The real Claude Code binary, in its sandbox, against a scripted model."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Http, Say, Server, text_of
from support import harness, read_lines

GOOD = harness("return ctx.llm(' '.join([input] * 9)).text")
FILED = Path("run/experience/iterations/01")


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    with closing(Server()) as server:
        server.settings = ["proposer=claude-code", f"proposer.model.base_url={server.url}", "budget.iterations=1"]
        yield server


def steps(*turns):
    def script(body):
        done = sum(message["role"] == "assistant" for message in body["messages"])
        return Say("", [turns[done]]) if done < len(turns) and turns[done] else "Done."

    return script


def test_it_reads_prototypes_proposes_and_repairs(user, agent):
    folder = Path("run/workspace").absolute()
    trace = "experience/candidates/0001-zero_shot/traces/file/0001.jsonl"
    agent.script = steps(
        ("Read", {"file_path": f"{folder}/SKILL.md"}),
        ("Grep", {"pattern": "ticket 6000", "path": f"{folder}/{trace}", "output_mode": "content"}),
        ("Bash", {"command": "metaharness top; python -c 'import sklearn; print(6 * 7, \"in python\")'; env"}),
        ("Bash", {"command": f"cat {Path('tickets/test.jsonl').absolute()}; echo x > experience/index.jsonl"}),
        ("Write", {"file_path": f"{folder}/outbox/nine.py", "content": GOOD.replace("ctx.llm", "ctx.lm")}),
        None,
        ("Bash", {"command": "cat ERRORS.md"}),
        ("Read", {"file_path": f"{folder}/outbox/nine.py"}),
        ("Edit", {"file_path": f"{folder}/outbox/nine.py", "old_string": "ctx.lm", "new_string": "ctx.llm"}),
    )
    done = user.search(*agent.settings, "budget.candidates=1").json
    assert (done["best"]["name"], done["best"]["score"]) == ("nine", 1)

    seen = text_of(agent.requests[-1])
    for text in ("Propose better harnesses", "ticket 6000", "few_shot_2", "42 in python", "no attribute 'lm'"):
        assert text in seen
    assert seen.count("Permission denied") == 2
    assert "dummy-key" not in seen
    assert "ticket 9000" not in seen
    assert {headers["x-api-key"] for headers in agent.headers} == {"dummy-key"}
    assert {tool["name"] for tool in agent.requests[0]["tools"]} == {"Bash", "Read", "Write", "Edit", "Glob", "Grep"}

    account = json.loads((FILED / "iteration.json").read_text())
    assert {"SKILL.md", trace} <= set(account["files_read"])
    assert (account["cost"]["calls"], account["cost"]["usd"] > 0) == (len(agent.requests), True)
    assert "42 in python" in json.dumps(read_lines(FILED / "transcript.jsonl"))


def test_a_refused_key_stops_the_run_and_uses_up_no_iteration(user, agent):
    agent.script = lambda body: Http(401)
    done = user.search(*agent.settings)
    assert (done.code, "Check the key" in done.err, len(agent.requests)) == (3, True, 1)
    agent.script = steps()
    assert user.search(*agent.settings).json["barren_iterations"] == [1]


def test_it_is_stopped_at_its_timeout(user, agent):
    agent.script = steps(("Bash", {"command": "python -c 'import time; time.sleep(100)'"}))
    assert user.search(*agent.settings, "proposer.timeout=8").code == 0
    assert "proposer.timeout=8" in json.loads((FILED / "iteration.json").read_text())["problem"]
