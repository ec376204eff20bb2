"""Tests that programs written for each release still run, and that what it stored opens with nothing paid twice."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from releases import RELEASES, each_release_with, paid_again, reports_and_exports, unpack
from support import DOWNLOADS

import metaharness
from metaharness.data.dataset import Item
from metaharness.models.base import Request


@each_release_with("program.py")
def test_a_program_that_uses_every_public_name(commit, server):
    program = RELEASES / commit / "program.py"
    done = subprocess.run([sys.executable, program, f"{server.url}/v1"], capture_output=True, text=True)
    assert done.stdout == "Every public name works.\n", done.stderr


@pytest.mark.fast
def test_the_programs_leave_out_no_public_name():
    words = {word for program in RELEASES.glob("*/program.py") for word in re.findall(r"\w+", program.read_text())}
    assert set(metaharness.__all__) <= words


@each_release_with("classification.tar.xz")
def test_a_tested_classification_run(commit, user):
    paid = unpack(commit, "classification", user.server)
    [run] = Path("runs").glob("file-*")
    verdict = json.loads((run / "private/test/report.json").read_text())
    command = ["search", *user.data, "seeds=[zero_shot,few_shot_2,ace,nearest_neighbour]", *user.model, "--json"]

    assert user(*command, "budget.iterations=1").json["run"] == str(run)
    again = user("test", "--json").json
    assert again["winner"] == verdict["winner"]
    assert again["gain"] == verdict["gain"]
    assert again["verdict"] == verdict["verdict"]
    assert len(user.server.requests) == again["drift"]["checked"] <= 20
    user.server.requests.clear()
    exported = reports_and_exports(user, "candidate=ace")
    assert user.server.requests == []

    for folder in ("export", exported):
        with metaharness.load(folder) as harness:
            assert harness.solve("ticket 7") in ("red", "green", "blue")
    assert user(*command, "budget.iterations=2").json["iterations"] == 2
    assert paid_again(paid, user.server) == []


@each_release_with("math.tar.xz")
def test_a_math_run_that_stopped_at_a_cap(commit, user):
    os.environ.update(DOWNLOADS)  # A tuned candidate may use the embedder.
    paid = unpack(commit, "math", user.server)
    before = user.top()
    assert "stopped" in [candidate["status"] for candidate in before.values()]

    done = user("search", "run=run", "budget.tokens=null", "--json").json
    assert done["stopped_at"] is None
    assert done["iterations"] == 1
    assert user.top()["bm25_1"] == before["bm25_1"]
    assert "stopped" not in [candidate["status"] for candidate in user.top().values()]
    assert user("test", "--json").json["verdict"] == "no clear gain"
    for folder in ("export", reports_and_exports(user, "candidate=bm25_1")):
        with metaharness.load(folder) as harness:
            assert harness.solve("Ann has 3 pens and buys 4. How many has she now?") == "hello"
    assert paid_again(paid, user.server) == []


@each_release_with("custom.tar.xz")
def test_a_custom_run_with_an_open_ask(commit, user):
    paid = unpack(commit, "custom", user.server)
    [candidate] = user("tell", "--json").json["candidates"]
    assert candidate["name"] == "handed"  # The archive has `handed.py` in its outbox.
    assert candidate["status"] == "complete"
    assert user("test", "--json").json["candidates"]
    Path("questions.csv").write_text("input\nHow many orders are there?\n")
    for folder in ("export", reports_and_exports(user, "candidate=seed")):
        done = user("predict", folder, "questions.csv", "task.path=task.py", f"to={folder}.csv", "--json").json
        assert done["rows"] == 1
        assert done["failed"] == 0
    assert paid_again(paid, user.server) == []


def test_a_run_and_an_export_keep_the_default_model_of_their_day(user):
    os.environ.update(DOWNLOADS)
    unpack("ebae428", "local", user.server)
    verdict = json.loads(Path("run/private/test/report.json").read_text())
    assert user("search", "run=run", "--json").code == 0
    assert user("test", "--json").json["spent_by"] == verdict["spent_by"]
    model = json.loads(Path("run/run.json").read_text())["config"]["model"]
    assert model["name"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert model["precision"] == "fp32"
    with metaharness.load("export") as harness:
        assert harness.solve("My card was charged twice.")
    assert not (Path.home() / ".cache/metaharness/models").exists()  # Nothing was converted to 8 bits.


def test_no_module_path_is_stored(user):
    assert user.search().code == 0
    assert user("export", "to=export").code == 0
    for file in ("run/run.json", "export/export.json"):
        assert not re.search(r"_target_|metaharness\.\w+\.", Path(file).read_text())


@pytest.mark.fast
def test_a_new_field_changes_a_key_only_where_it_is_set():
    class LaterRequest(Request):
        top_p: float = 1

    @dataclass(frozen=True)
    class LaterItem(Item):
        weight: int = 1

    fields = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 5, "temperature": 0}
    assert Request(**fields).key_fields() == LaterRequest(**fields).key_fields()
    assert Request(**fields).key_fields() != LaterRequest(**fields, top_p=0.5).key_fields()
    assert Item("1", "a", "b").key_fields() == LaterItem("1", "a", "b").key_fields()
    assert Item("1", "a", "b").key_fields() != LaterItem("1", "a", "b", weight=2).key_fields()


@each_release_with("application.tar.xz")
def test_a_run_of_an_application(commit, user):
    paid = unpack(commit, "application", user.server)
    assert user("test", "run", "--json").json["winner"] == "shots"
    assert user("export", "run", "to=better.patch").code == 0
    subprocess.run(["git", "apply", "../better.patch"], cwd="app", check=True)
    assert Path("app/prompt.txt").read_text().startswith("ticket 0")
    assert not Path("app/old.txt").exists()
    assert paid_again(paid, user.server) == []
