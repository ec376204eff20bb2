"""Bad input gets one line with the cause and the fix, before anything is spent."""

import json
import socket
from pathlib import Path

import pytest
from scripted import Http
from support import config_of, write_lines


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data.path=nowhere.csv", "nowhere.csv does not exist"),
        ("data.input=body", "set data.input to one of 'input', 'target'"),
        ("data.grader=kind", "one of label"),
        ("budget.iteration=3", "did you mean budget.iterations?"),
        ("+budget.coffee=3", "no setting budget.coffee"),
        ("+proposer.coffee=3", "no setting proposer.coffee"),
        ("budget.iterations=many", "budget.iterations=many is not valid"),
        ("budget.usd=-1", "budget.usd=-1 is not valid"),
        ("model.concurrency=0", "model.concurrency=0 is not valid"),
        ("model.base_url=localhost:8000", "write the whole address"),
        ("task=poetry", "choose from classification"),
        ("corpus=open", "This task has no corpus"),
        ("task.protocol=sideways", "'offline' or 'online'"),
        ("proposer=oracle", "choose from"),
        ("proposer=command", "add proposer.command=..."),
        ("proposer=command proposer.command=./missing budget.iterations=1", "is not a program"),
        ("proposer=command proposer.command=propse.py budget.iterations=1", "propse.py, which does not exist"),
        ("proposer=claude-code budget.iterations=1", "ANTHROPIC_API_KEY is not set"),
        ("seeds=[one_shot]", "no seed 'one_shot'"),
        ("seeds=[missing.py]", "Cannot read missing.py"),
        ("seeds=[]", "seeds is empty"),
        ("run=tickets", "holds something other than a run"),
        ("verbose", "arguments do not fit"),
        ("--fast", "--fast"),
    ],
)
def test_a_bad_setting(user, settings, message):
    assert message in user.search(*settings.split()).mistake
    assert user.server.requests == []
    assert not Path("run").exists()


def test_a_missing_key(user):
    search = user("search", "model=anthropic", f"model.base_url={user.server.url}")
    assert "ANTHROPIC_API_KEY is not set" in search.mistake


def test_a_dead_server(user):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        _, port = unused.getsockname()
        address = f"http://127.0.0.1:{port}/v1"
        assert f"No server answers at {address}" in user.search(f"model.base_url={address}").mistake


def test_a_refused_key_stops_the_run_and_is_not_echoed(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    user.server.script = lambda body: Http(401, '{"error": "dummy-key is wrong"}')
    search = user.search()
    assert search.code == 3
    assert "Check the key" in search.err
    assert "dummy-key" not in search.err


def test_a_file_that_is_no_harness(user):
    assert "no class named Harness" in user.eval("print('hello')").mistake


@pytest.mark.parametrize("command", ["top", "test", "show 1"])
def test_no_run_yet(user, command):
    assert "There is no run here" in user(*command.split()).mistake


def test_a_damaged_download(user, monkeypatch):
    folder = config_of("data=uspto").values["data"]["sets"]["uspto"]["folder"]
    write_lines(f"mirror/{folder}/train.jsonl", [{"question": "C", "target": "C"}])
    monkeypatch.setenv("METAHARNESS_MIRROR", "mirror")
    assert "does not match its checksum" in user("search", "data=uspto", *user.model).mistake


@pytest.mark.parametrize("name", ["données (1), v=2; #3 & o'neil", "1.10", "${HOME}", "a\\b", "[x]", "null.d"])
def test_paths_are_taken_as_typed(user, name):
    Path("tickets").rename(name)
    assert user.search(f"data.path={name}", f"run={name}-run", "seeds=[zero_shot]").json["run"] == f"{name}-run"
    assert user("test", f"{name}-run").code == 0


def test_the_doctor_names_each_fault_with_its_fix(user):
    checks = user("doctor", *user.data, *user.model, "--json").json
    assert {check["status"] for check in checks} <= {"ok", "not needed"}

    missing_data = ["data=file", "data.path=nowhere"]
    model_without_a_key = ["model=anthropic", f"model.base_url={user.server.url}"]
    doctor = user("doctor", *missing_data, *model_without_a_key, "--json")
    faults = {check["check"]: check["detail"] for check in json.loads(doctor.out) if check["status"] == "fault"}
    assert doctor.code == 2
    assert sorted(faults) == ["data", "model"]
    assert "put it in .env" in faults["model"]
