"""The tests that every proposer which writes code must pass. Each proposer is made to run the same shell commands."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from scripted import Http, Say, calling_tools, text_of
from support import harness, read_lines

from metaharness.report.page.transcripts import steps_of_turn

GOOD = harness("return ctx.llm(' '.join([input] * 9)).text")
FIRST_ITERATION = Path("run/experience/iterations/01")
TRACE = "experience/candidates/0001-zero_shot/traces/file/0001.jsonl"
# The name of each agent's shell tool, and of the argument that takes the command.
SHELLS = {"agent": ("shell", "command"), "codex": ("exec_command", "cmd"), "claude-code": ("Bash", "command")}
AGENTS = ["agent", "agent on anthropic", "codex", "claude-code"]


def writing(name, code):
    """Return a shell command that puts a harness in the outbox."""
    return f"cat > outbox/{name}.py <<'END'\n{code}END\n"


@pytest.fixture
def propose(user, mind):
    """Return a function that runs one iteration, in which a proposer runs `commands`, and `repair` if it must repair.

    The function returns the JSON of the search, and the output that the proposer saw.
    """

    def propose(kind, commands, repair="true"):
        name = kind.split()[0]
        if name == "ask":
            _, *arguments = user.search_words("budget.iterations=1")
            folder = user("ask", *arguments).json["folder"]
            output = subprocess.run(["bash", "-c", commands], cwd=folder, capture_output=True, text=True).stdout
            return user("tell", "--json").json, output
        if name == "command":
            Path("propose.sh").write_text(f"if [ -e ERRORS.md ]; then\n{repair}\nelse\n{commands}\nfi")
            done = user.search("proposer=command", "proposer.command=bash propose.sh", "budget.iterations=1").json
            return done, "".join(event["text"] for event in read_lines(FIRST_ITERATION / "transcript.jsonl"))
        tool, argument = SHELLS[name]
        mind.script = calling_tools((tool, {argument: commands}), None, (tool, {argument: repair}))
        model = mind.openai if kind in ("agent", "codex") else mind.anthropic
        done = user.search(f"proposer={name}", *model, "budget.iterations=1").json
        return done, text_of(mind.requests[-1])

    return propose


@pytest.mark.parametrize("kind", [*AGENTS, "command", "ask"])
def test_a_proposer_reads_experience_and_its_files_become_candidates(user, mind, propose, kind):
    commands = f"head -3 SKILL.md; cat {TRACE}; echo Try ten. > outbox/notes.md\n"
    done, output = propose(kind, commands + writing("nine", GOOD) + writing("crash", harness("1 / 0")))
    assert "Propose better harnesses" in output
    assert "ticket 6000" in output
    assert done["best"]["name"] == "nine"
    assert done["best"]["origin"] == kind.split()[0]
    assert "ZeroDivisionError" in user.top()["crash"]["reason"]
    assert (FIRST_ITERATION / "notes.md").read_text() == "Try ten.\n"
    iteration = json.loads((FIRST_ITERATION / "iteration.json").read_text())
    assert iteration["confined"] == (kind != "ask")
    assert iteration["cost"]["calls"] == len(mind.requests)
    if kind in AGENTS:
        steps = list(steps_of_turn(FIRST_ITERATION))
        assert any(step.kind == "tool" and "head -3 SKILL.md" in str(step.content) for step in steps)
        assert any(step.kind == "tool output" and "ticket 6000" in step.content for step in steps)
        [files_read] = user("reads", "--json").json
        assert files_read["traces"] == 1
        assert files_read["other"] == 1
        assert files_read["code"] == 0


@pytest.mark.parametrize("kind", [*AGENTS, "command"])
def test_a_proposer_is_confined_and_gets_one_repair(user, propose, kind):
    forbidden = f"cat {Path('tickets/test.jsonl').absolute()}; echo x >> {TRACE}; env\n"
    repair = "cat ERRORS.md\n" + writing("nine", GOOD)
    _, output = propose(kind, forbidden + writing("nine", harness("oops")), repair)
    assert output.count("Permission denied") == 2
    assert "ticket 9000" not in output
    assert "dummy-key" not in output
    assert "NameError" in output
    assert user.top()["nine"]["score"] == 1


@pytest.mark.parametrize("name", ["agent", "codex"])
def test_an_agent_that_never_ends_is_stopped_by_the_budget(user, mind, name):
    tool, argument = SHELLS[name]
    mind.script = lambda body: Say("", [(tool, {argument: "seq 3000"})])
    done = user.search(f"proposer={name}", *mind.openai, "budget.iterations=1", "budget.tokens=100000").json
    assert done["stopped_at"] == "budget.tokens=100000"
    assert done["iterations"] == 0
    assert 0 < done["spent_by"]["proposer"]["tokens"] < 100_000


def test_the_built_in_agent_goes_on_when_its_window_is_full(user, mind):
    tool_calls = [
        ("write", {"path": "scratch/deep/long.txt", "content": "word " * 4000}),
        *[("read", {"path": "scratch/deep/long.txt", "offset": offset}) for offset in range(4)],
        ("fly", {}),  # There is no such tool.
        ("write", {"path": "outbox/nine.py", "content": GOOD}),
    ]

    def script(body):
        if len(text_of(body)) > 40_000:
            return Http(400, "This model's maximum context length is 10000 tokens")
        if not tool_calls:
            return "Done."
        return Say("A thought.", [tool_calls.pop(0)])

    mind.script = script
    assert user.search("proposer=agent", *mind.openai, "budget.iterations=1").json["best"]["name"] == "nine"
    conversation = text_of(mind.requests[-1])
    assert "Propose better harnesses" in conversation
    assert "no longer fit" in conversation
    assert "long.txt" in conversation
    assert "No tool has" in conversation


def test_ask_keeps_a_draft_and_tell_needs_one(user):
    assert user.search().code == 0
    assert "ask` first" in user("tell").mistake
    folder = Path(user("ask").out.strip())
    assert sorted(os.listdir(folder)) == ["SKILL.md", "bin", "experience", "outbox", "scratch"]
    assert "holds no .py file" in user("tell").mistake
    (folder / "outbox/nine.py").write_text(GOOD)
    (folder / "experience/candidates/0001-zero_shot/scores.jsonl").write_text("forged")
    assert user("ask", "run").out.strip() == str(folder)
    commands = 'PATH=$PWD/bin:$PATH; python -c "import sklearn, metaharness.harness" && metaharness top --json'
    assert len(json.loads(subprocess.check_output(["sh", "-c", commands], cwd=folder))) == 2
    assert [candidate["status"] for candidate in user("tell", "--json").json["candidates"]] == ["complete"]
    assert "forged" not in Path("run/experience/candidates/0001-zero_shot/scores.jsonl").read_text()
    assert Path(user("ask").out.strip(), "experience/candidates/0003-nine").is_dir()


@pytest.mark.parametrize("racing", [True, False])
def test_the_skill_warns_of_early_stopping_only_if_there_is_racing(user, racing):
    folder = user("ask", *user.data, *user.model, "seeds=[zero_shot]", f"racing={racing}", "--json").json["folder"]
    assert ("may be stopped early" in Path(folder, "SKILL.md").read_text()) == racing


def test_in_a_chain_tune_tunes_what_the_agent_wrote(user):
    head = "from typing import Literal\nTIMES: Literal[1, 5, 9] = 1"
    code = harness("return ctx.llm(f'{input} ' * TIMES).text", head=head)
    proposer = user.proposer(f"assert '## Tuning' in open('SKILL.md').read(); write('times', {code!r})")
    best = user.search(*proposer, "then_tune=1", "budget.iterations=2").json["best"]
    assert best["origin"] == "tune"
    assert best["hypothesis"] == "0003-times with TIMES=9."
