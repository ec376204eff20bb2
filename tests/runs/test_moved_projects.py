"""A run goes on after its project has been moved, and from any folder."""

import shutil
from pathlib import Path

import pytest
from support import harness

PLAIN = harness("return ctx.llm(input).text")


@pytest.fixture
def project(user, monkeypatch):
    """Work in a folder of its own, which has the data and a seed."""
    Path("project").mkdir()
    shutil.move("tickets", "project")
    Path("project/seed.py").write_text(PLAIN)
    monkeypatch.chdir("project")
    return Path.cwd()


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_tell_reads_the_outbox_in_the_new_place(user, project, monkeypatch, transfer):
    asked = Path(user("ask", *user.data, *user.model, "seeds=[seed.py]", "--json").json["folder"])
    new_place = project.with_name("new place")
    monkeypatch.chdir(project.parent)
    transfer(project, new_place)
    monkeypatch.chdir(new_place)
    (new_place / asked.relative_to(project) / "outbox/new.py").write_text(PLAIN.replace("(input)", "(input * 2)"))
    [candidate] = user("tell", "--json").json["candidates"]
    assert candidate["status"] == "complete"
    assert user("test").code == 0


def test_a_moved_search_finds_its_data_and_its_proposer(user, project, monkeypatch):
    proposer = user.proposer(f"write('new', {PLAIN!r} + f'X = {{iteration}}')")
    assert user.search("seeds=[seed.py]", *proposer).code == 0
    monkeypatch.chdir(project.parent)
    project.rename("moved")
    assert user("search", "run=moved/run", "budget.iterations=2", "--json").json["barren_iterations"] == []


def test_eval_uses_a_run_s_settings_from_another_folder(user, project, monkeypatch):
    assert user.search("seeds=[seed.py]").code == 0
    monkeypatch.chdir(project.parent)
    assert (
        user("eval", "project/seed.py", "run=project/run", "--json").json["score"]
        == user.top("project/run")["seed"]["score"]
    )
