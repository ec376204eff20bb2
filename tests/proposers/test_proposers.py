"""The conformance suite. Every proposer that writes code is made to run the same shell commands."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from scripted import Http, Say, text_of
from support import harness, read_lines

GOOD = harness("return ctx.llm(' '.join([input] * 9)).text")
FILED = Path("run/experience/iterations/01")
TRACE = "experience/candidates/0001-zero_shot/traces/file/0001.jsonl"
SHELLS = {"agent": ("shell", "command"), "codex": ("exec_command", "cmd"), "claude-code": ("Bash", "command")}
AGENTS = ["agent", "agent on anthropic", "codex", "claude-code"]


def writing(name, code):
    return f"cat > outbox/{name}.py <<'END'\n{code}END\n"


def steps(*turns):
    def script(body):
        done = sum(message["role"] == "assistant" for message in body["messages"])
        return Say("", [turns[done]]) if done < len(turns) and turns[done] else "Done."

    return script


@pytest.fixture
def propose(user, mind):
    """One iteration that runs `first`, and on a repair `second`. Returns the search's JSON, and what it printed."""

    def propose(kind, first, second="true", *more):
        name, more = kind.split()[0], ["budget.iterations=1", *more]
        if name == "ask":
            folder = user("ask", *user.search_words(*more)[1:]).json["folder"]
            saw = subprocess.run(["bash", "-c", first], cwd=folder, capture_output=True, text=True).stdout
            return user("tell", "--json").json, saw
        if name == "command":
            Path("propose.sh").write_text(f"if [ -e ERRORS.md ]; then\n{second}\nelse\n{first}\nfi")
            done = user.search("proposer=command", "proposer.command=bash propose.sh", *more).json
            return done, "".join(event["text"] for event in read_lines(FILED / "transcript.jsonl"))
        tool, argument = SHELLS[name]
        mind.script = steps((tool, {argument: first}), None, (tool, {argument: second}))
        model = mind.openai if kind in ("agent", "codex") else mind.anthropic
        return user.search(f"proposer={name}", *model, *more).json, text_of(mind.requests[-1])

    return propose


@pytest.mark.parametrize("kind", [*AGENTS, "command", "ask"])
def test_a_proposer_reads_experience_and_its_files_become_candidates(user, mind, propose, kind):
    first = f"head -3 SKILL.md; cat {TRACE}; echo Try ten. > outbox/notes.md\n"
    done, saw = propose(kind, first + writing("nine", GOOD) + writing("crash", harness("1 / 0")))
    assert "Propose better harnesses" in saw
    assert "ticket 6000" in saw
    assert (done["best"]["name"], done["best"]["origin"]) == ("nine", kind.split()[0])
    assert "ZeroDivisionError" in user.top()["crash"]["reason"]
    assert (FILED / "notes.md").read_text() == "Try ten.\n"
    account = json.loads((FILED / "iteration.json").read_text())
    assert (account["confined"], account["cost"]["calls"]) == (kind != "ask", len(mind.requests))
    if kind in AGENTS:
        assert "ticket 6000" in (FILED / "transcript.jsonl").read_text()
        [read] = user("reads", "--json").json
        assert (read["traces"], read["other"], read["code"]) == (1, 1, 0)


@pytest.mark.parametrize("kind", [*AGENTS, "command"])
def test_a_proposer_is_confined_and_gets_one_repair(user, propose, kind):
    nosy = f"cat {Path('tickets/test.jsonl').absolute()}; echo x >> {TRACE}; env\n"
    _, saw = propose(kind, nosy + writing("nine", harness("oops")), "cat ERRORS.md\n" + writing("nine", GOOD))
    assert (saw.count("Permission denied"), "ticket 9000" in saw, "dummy-key" in saw) == (2, False, False)
    assert ("NameError" in saw, user.top()["nine"]["score"]) == (True, 1)


@pytest.mark.parametrize("name", ["agent", "codex"])
def test_an_agent_that_never_ends_is_stopped_by_the_budget(user, mind, name):
    mind.script = lambda body: Say("", [(SHELLS[name][0], {SHELLS[name][1]: "seq 3000"})])
    done = user.search(f"proposer={name}", *mind.openai, "budget.iterations=1", "budget.tokens=100000").json
    assert (done["stopped_at"], done["iterations"]) == ("budget.tokens=100000", 0)
    assert 0 < done["spent_by"]["proposer"]["tokens"] < 100_000


def test_our_agent_goes_on_when_its_window_is_full(user, mind):
    turns = [("write", {"path": "scratch/deep/long.txt", "content": "word " * 4000})]
    turns += [("read", {"path": "scratch/deep/long.txt", "offset": at}) for at in range(4)] + [("fly", {})]
    turns = iter([*turns, ("write", {"path": "outbox/nine.py", "content": GOOD})])

    def script(body):
        if len(text_of(body)) > 40_000:
            return Http(400, "This model's maximum context length is 10000 tokens")
        return Say("A thought.", [turn]) if (turn := next(turns, None)) else "Done."

    mind.script = script
    assert user.search("proposer=agent", *mind.openai, "budget.iterations=1").json["best"]["name"] == "nine"
    last = text_of(mind.requests[-1])
    assert all(text in last for text in ("Propose better harnesses", "no longer fit", "long.txt", "No tool has"))


def test_ask_keeps_a_draft_and_tell_needs_one(user):
    assert user.search().code == 0
    assert "ask` first" in user("tell").mistake
    folder = Path(user("ask").out.strip())
    assert sorted(os.listdir(folder)) == ["SKILL.md", "bin", "experience", "outbox", "scratch"]
    assert "holds no .py file" in user("tell").mistake
    (folder / "outbox/nine.py").write_text(GOOD)
    (folder / "experience/candidates/0001-zero_shot/scores.jsonl").write_text("forged")
    assert user("ask", "run").out.strip() == str(folder)
    as_told = 'PATH=$PWD/bin:$PATH; python -c "import sklearn, metaharness.harness" && metaharness top --json'
    assert len(json.loads(subprocess.check_output(["sh", "-c", as_told], cwd=folder))) == 2
    assert [each["status"] for each in user("tell", "--json").json["candidates"]] == ["complete"]
    assert "forged" not in Path("run/experience/candidates/0001-zero_shot/scores.jsonl").read_text()
    assert Path(user("ask").out.strip(), "experience/candidates/0003-nine").is_dir()


def test_in_a_chain_tune_tunes_what_the_agent_wrote(user):
    head = "from typing import Literal\nTIMES: Literal[1, 5, 9] = 1"
    code = harness("return ctx.llm(f'{input} ' * TIMES).text", head=head)
    proposer = user.proposer(f"assert '## Tuning' in open('SKILL.md').read(); write('times', {code!r})")
    best = user.search(*proposer, "then_tune=1", "budget.iterations=2").json["best"]
    assert (best["origin"], best["hypothesis"]) == ("tune", "0003-times with TIMES=9.")
