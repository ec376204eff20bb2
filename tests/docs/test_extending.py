"""The files and commands of docs/extending.md and docs/command-line.md, as they stand there."""

import json
import re
import shlex
from pathlib import Path

import pytest
from scripted import COLOURS, text_of
from support import ROOT, read_lines


def save_files_of(page):
    """Write each code block that starts with a file's name in a comment. Return the page's commands."""
    text = (ROOT / "docs" / page).read_text()
    for content, name in re.findall(r"```(?:python|yaml)\n(# (\S+)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(content)
    return [shlex.split(line) for line in re.findall(r"^metaharness (\w+ .*=.*)$", text, re.MULTILINE)]


@pytest.fixture
def commands():
    return save_files_of("extending.md")


def test_a_proposer_of_one_s_own(user, commands):
    assert user(*commands[0], *user.data, *user.model, "seeds=[zero_shot]", "run=run").code == 0
    assert set(user.top()) == {"zero_shot", "hint-1-1", "hint-1-2", "hint-2-1"}
    assert {candidate["status"] for candidate in user.top().values()} == {"complete"}
    assert "every hint has been tried" in user("search", "run=run", "budget.iterations=3").err


def test_a_task_of_one_s_own_from_another_folder(user, commands, monkeypatch):
    user.server.script = lambda body: re.findall(r"Input: (\w+)", text_of(body))[-1][-1]  # The first letter is right.
    searched = user(*commands[1], *user.model, "run=run", "--json").json
    assert searched["best"]["score"] == 0.25
    [trace, *_] = Path("run").glob("experience/candidates/0001-zero_shot/traces/own/0*.jsonl")
    assert read_lines(trace)[-1]["feedback"] == "1 letters are in their place."
    monkeypatch.chdir("tickets")
    assert user("test", "../run", "--json").json["verdict"] == "no clear gain"
    assert user("export", "../run", "to=winner").code == 0
    Path("new.csv").write_text("input\nabcd\n")
    assert user("predict", "winner", "new.csv").code == 0
    assert "abcd,d" in Path("new.predictions.csv").read_text()


def test_both_in_one_search_with_an_argument_changed(user, commands):
    both = ["config=backwards.yaml", "config=hints.yaml", "task.letters=6", "budget.iterations=1"]
    assert user("search", *both, *user.model, "run=run").code == 0
    assert "hint-1-1" in user.top()
    assert len(read_lines("run/experience/train/own.jsonl")[0]["input"]) == 6


def test_a_proposer_that_calls_a_model_of_its_own(user, mind):
    Path("thinker.py").write_text(
        "from metaharness.proposers.base import Brief, Proposer\n"
        "from metaharness.tasks.base import Host, Occasion  # Like Brief, these are names of the first release.\n"
        "class Thinker(Proposer):\n"
        "    name = 'thinker'\n"
        "    def __init__(self, model):\n"
        "        self.model = model\n"
        "    async def propose(self, workspace: Brief):\n"
        "        reply = await workspace.gateway.sample({'messages': [{'role': 'user', 'content': 'Write one.'}]})\n"
        "        (workspace.outbox / 'thought.py').write_text(reply.text)\n"
        "        return ''\n"
    )
    Path("thinker.yaml").write_text("proposer:\n  _target_: thinker.Thinker\n")
    mind.script = lambda body: "class Harness:\n    def solve(self, input, ctx):\n        return ctx.llm(input).text\n"
    searched = user.search("config=thinker.yaml", *mind.openai, "budget.iterations=1").json
    assert user.top()["thought"]["status"] == "complete"
    assert searched["spent_by"]["proposer"]["calls"] == 1
    assert json.loads(Path("run/experience/iterations/01/iteration.json").read_text())["cost"]["calls"] == 1


def test_a_proposer_in_the_host_cannot_spoil_the_run_through_its_copy(user, commands):
    spoil = '        for file in experience.path.glob("candidates/*/scores.jsonl"):\n            file.write_text("")\n'
    Path("hints.py").write_text(Path("hints.py").read_text().replace("        tried = ", spoil + "        tried = "))
    assert user.search("config=hints.yaml", "budget.iterations=1").code == 0
    assert len(read_lines("run/experience/candidates/0001-zero_shot/scores.jsonl")) == 6
    assert not json.loads(Path("run/experience/iterations/01/iteration.json").read_text())["confined"]


def test_the_printed_settings_of_one_s_own_classes_can_be_read_back(user, commands):
    printed = user("search", "config=backwards.yaml", "config=hints.yaml", "--cfg").out
    Path("all.yaml").write_text(printed)
    assert user("search", "config=all.yaml", "--cfg").out == printed


def test_a_task_s_identity_may_be_assigned_and_binds_the_run(user, commands):
    code = Path("backwards.py").read_text()
    Path("backwards.py").write_text(code.replace("= letters\n", "= letters\n        self.identity = {'k': 1}\n"))
    assert user(*commands[1], *user.model, "run=run").code == 0
    assert json.loads(Path("run/run.json").read_text())["binding"]["task"]["k"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('f"{number:04}"', '"same"', "have the id 'same'"),
        ('f"{number:04}"', 'f"../{number}"', "cannot be the id"),
        ("target=word[::-1]", "target=4", "give it as a string"),
        ("return Grade(", "return 1 or Grade(", "return a Grade"),
    ],
)
def test_a_mistake_in_a_task_gets_one_line(user, commands, old, new, message):
    Path("backwards.py").write_text(Path("backwards.py").read_text().replace(old, new))
    assert message in user(*commands[1], *user.model).mistake


def test_a_grade_out_of_range_fails_its_example_and_the_cause_is_printed(user, commands):
    Path("backwards.py").write_text(Path("backwards.py").read_text().replace("Grade(right /", "Grade(100 + right /"))
    assert "not a score from 0 to 1" in user(*commands[1], *user.model).err


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("hints.yaml", "hints.Hints", "hints.Hint", "defines no Hint"),
        ("hints.yaml", "hints.Hints", "hnits.Hints", "cannot be imported"),
        ("hints.yaml", "  hints:", "  hint:", "no setting proposer.hint"),
        ("hints.py", 'name = "hints"', "", "has no `name`"),
        ("hints.py", "async def propose", "async def suggest", "propose"),
        ("hints.py", "async def propose", "def propose", "async def"),
        ("hints.py", "import Workspace", "import Worksapce", "hints.py, line 3: ImportError"),
    ],
)
def test_a_mistake_in_those_files_gets_one_line(user, commands, file, old, new, message):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert message in user.search("config=hints.yaml", "budget.iterations=1").mistake
    assert user.server.requests == []


def test_the_file_and_the_sweep_of_the_page_on_the_command_line(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{user.server.url}/v1")
    Path("tickets.csv").write_text("text,label\n" + "".join(f"ticket {n},{COLOURS[n % 3]}\n" for n in range(30)))
    search, sweep = save_files_of("command-line.md")
    assert user(*search, "--json").json["iterations"] == 1
    assert user(*sweep, "budget.iterations=0").code == 0
    assert Path("runs/views/seed-1_view-full/run.json").exists()
